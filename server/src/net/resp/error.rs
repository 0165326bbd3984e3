//! Errors, each with the prefix by which Redis's clients tell its kind.

use std::fmt::Display;

use hexrank_protocol::{Code, Refusal};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub fn new(prefix: impl Display, message: impl Display) -> Self {
        Self(format!("{prefix} {message}"))
    }

    pub fn syntax() -> Self {
        error("syntax error")
    }
}

pub fn error(message: impl Display) -> Error {
    Error::new("ERR", message)
}

pub fn require(holds: bool, message: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(error(message)) }
}

impl From<Refusal> for Error {
    fn from(Refusal { code, message, .. }: Refusal) -> Self {
        match code {
            Code::Invalid | Code::TooLarge => error(message),
            Code::Unauthenticated => {
                Self::new("NOAUTH", format_args!("Authentication required: {message}"))
            }
            Code::Forbidden => Self::new("NOPERM", message),
            Code::Overloaded | Code::Unavailable | Code::NotLeader => {
                Self::new("TRYAGAIN", message)
            }
            _ => Self::new(code.to_string().to_uppercase(), message),
        }
    }
}
