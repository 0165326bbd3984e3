//! Decides from a caller's token what the caller may ask.

mod allowance;
mod rights;
mod tokens;

use std::num::NonZeroU32;

use hexrank_engine::Role;
use hexrank_protocol::{Id, Token};
use serde::{Deserialize, Serialize};

pub use allowance::Allowance;
pub use rights::Rights;
pub use tokens::{Grant, Tokens};

/// The SHA-256 of a token.
pub type Digest = [u8; 32];

/// The server keeps only a token's digest, so a config file holds no secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenRecord {
    pub name: Id,
    pub roles: Vec<Role>,
    /// Without it, the token may use every fleet.
    pub fleets: Option<Vec<Id>>,
    pub requests_per_s: Option<NonZeroU32>,
    #[serde(with = "hex")]
    sha256: Digest,
}

pub fn digest(token: &str) -> Digest {
    let digest = ring::digest::digest(&ring::digest::SHA256, token.as_bytes());
    digest.as_ref().try_into().expect("SHA-256 is 32 bytes long")
}

/// Makes a random token, and the text that admits it when added to the end of a config file.
pub fn new_token(name: Id, roles: Vec<Role>) -> (Token, String) {
    new_confined_token(name, roles, Vec::new())
}

/// Does what [`new_token`] does, for a token that may use only these fleets. With none, it may use all.
pub fn new_confined_token(name: Id, roles: Vec<Role>, fleets: Vec<Id>) -> (Token, String) {
    let token = format!("hxr_{}", hex::encode(rand::random::<[u8; 32]>()));
    let fleets = Some(fleets).filter(|fleets| !fleets.is_empty());
    let record = TokenRecord { name, roles, fleets, requests_per_s: None, sha256: digest(&token) };
    let record = toml::to_string(&record).expect("a record is a flat table");
    (Token::new(token).expect("it is ASCII"), format!("\n[[access.tokens]]\n{record}"))
}
