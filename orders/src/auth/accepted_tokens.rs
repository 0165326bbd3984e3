//! Remembers whom the lately accepted tokens stand for. An app sends the same token with every request,
//! and checking it anew would be a large part of a read's cost.

use std::time::Duration;

use hexrank_client::Timestamp;
use moka::sync::Cache;
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};

use super::Caller;

const MAX_TOKENS: u64 = 100_000;
const REMEMBER_FOR: Duration = Duration::from_secs(300);

pub struct AcceptedTokens(Cache<TokenDigest, Caller>);

/// A token's digest, with the version of the keys that it is checked against. So no token stays in
/// memory, and each is checked again once the keys may have changed.
#[derive(PartialEq, Eq, Hash)]
pub struct TokenDigest([u8; SHA256_OUTPUT_LEN], u64);

impl TokenDigest {
    pub fn new(token: &str, keys_version: u64) -> Self {
        let digest = digest(&SHA256, token.as_bytes());
        Self(digest.as_ref().try_into().expect("it has that length"), keys_version)
    }
}

impl AcceptedTokens {
    pub fn new() -> Self {
        Self(Cache::builder().max_capacity(MAX_TOKENS).time_to_live(REMEMBER_FOR).build())
    }

    pub fn get(&self, token: &TokenDigest, now: Timestamp) -> Option<Caller> {
        self.0.get(token).filter(|caller| now.unix_ms() as f64 <= caller.end_ms)
    }

    pub fn insert(&self, token: TokenDigest, caller: Caller) {
        self.0.insert(token, caller);
    }
}

#[cfg(test)]
mod tests {
    use hexrank_client::Id;

    use super::*;
    use crate::auth::Role;

    #[test]
    fn a_token_is_known_until_it_expires_or_the_keys_change() {
        let (tokens, id) = (AcceptedTokens::new(), Id::new("ana").unwrap());
        let caller =
            Caller { id, role: Role::Customer, shop: None, stripe_customer: None, end_ms: 2000.0 };
        tokens.insert(TokenDigest::new("token", 1), caller);
        let is_known = |token, keys_version, now_ms| {
            let digest = TokenDigest::new(token, keys_version);
            tokens.get(&digest, Timestamp::from_unix_ms(now_ms)).is_some()
        };
        assert!(is_known("token", 1, 2000));
        assert!(!is_known("token", 1, 2001));
        assert!(!is_known("token", 2, 0));
        assert!(!is_known("other", 1, 0));
    }
}
