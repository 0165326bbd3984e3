use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};

/// A bearer token. It cannot be displayed, and debug output leaves it out.
///
/// ```
/// let token = hexrank_protocol::Token::new("hxr_secret\n")?;
/// assert_eq!((token.expose(), format!("{token:?}").as_str()), ("hxr_secret", "Token(..)"));
/// # Ok::<(), hexrank_protocol::InvalidToken>(())
/// ```
#[derive(Clone, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Token(String);

/// The text cannot be a [`Token`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a token must be 1 to {} visible ASCII characters", Token::MAX_LEN)]
#[non_exhaustive]
pub struct InvalidToken;

impl Token {
    const MAX_LEN: usize = 1024;

    /// Checks the text. White space around it is dropped, such as the line end of a file that held it.
    pub fn new(text: impl AsRef<str>) -> Result<Self, InvalidToken> {
        let text = text.as_ref().trim();
        let is_sound = (1..=Self::MAX_LEN).contains(&text.len())
            && text.bytes().all(|byte| byte.is_ascii_graphic());
        is_sound.then(|| Self(text.to_owned())).ok_or(InvalidToken)
    }

    /// The secret itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Token(..)")
    }
}
