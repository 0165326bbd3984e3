//! Decides from a caller's token what the caller may ask.

mod rights;

use hexrank_engine::Role;
use hexrank_protocol::{Code, Id, Refusal, Token};
use serde::{Deserialize, Serialize};
use subtle::{ConditionallySelectable, ConstantTimeEq};

pub use rights::Rights;

/// The server keeps only a token's digest, so a config file holds no secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenRecord {
    pub name: Id,
    pub roles: Vec<Role>,
    #[serde(with = "hex")]
    sha256: [u8; 32],
}

impl TokenRecord {
    pub fn new(name: Id, roles: Vec<Role>, token: &str) -> Self {
        Self { name, roles, sha256: digest(token) }
    }
}

fn digest(token: &str) -> [u8; 32] {
    let digest = ring::digest::digest(&ring::digest::SHA256, token.as_bytes());
    digest.as_ref().try_into().expect("SHA-256 is 32 bytes long")
}

/// Makes a random token, and the text that admits it when added to the end of a config file.
pub fn new_token(name: Id, roles: Vec<Role>) -> (Token, String) {
    let token = format!("hxr_{}", hex::encode(rand::random::<[u8; 32]>()));
    let record = toml::to_string(&TokenRecord::new(name, roles, &token));
    let text = format!("\n[[access.tokens]]\n{}", record.expect("a record is a flat table"));
    (Token::new(token).expect("it is ASCII"), text)
}

/// A server without tokens lets anybody do anything.
pub fn authenticate(records: &[TokenRecord], token: Option<&str>) -> Result<Rights, Refusal> {
    if records.is_empty() {
        return Ok(Rights::ALL);
    }
    let refusal = |message| Refusal::new(Code::Unauthenticated, message);
    let presented = digest(token.ok_or_else(|| refusal("the server needs a token"))?);
    // Every digest is compared, whole, so the time taken says nothing of which one matched.
    let bits = records.iter().fold(0, |bits, record| {
        let granted = Rights::of(&record.roles).0;
        u8::conditional_select(&bits, &granted, record.sha256.ct_eq(&presented))
    });
    (bits != 0).then_some(Rights(bits)).ok_or_else(|| refusal("the server does not know the token"))
}
