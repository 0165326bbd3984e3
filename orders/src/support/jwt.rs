//! Signs and verifies JSON Web Tokens in their compact form, `header.claims.signature` (RFC 7515).
//! What the claims must say is for the caller to check.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::hmac;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

/// A shared secret for HS256. The key decides the algorithm, and a token cannot choose another.
pub struct Key(hmac::Key);

#[derive(Deserialize)]
struct Header {
    alg: String,
    /// The extensions that a reader must understand. This one understands none.
    crit: Option<IgnoredAny>,
}

impl Key {
    pub fn from_secret(secret: &str) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()))
    }

    pub fn sign(&self, claims: &impl Serialize) -> String {
        let claims = serde_json::to_vec(claims).expect("the names of claims are text");
        self.sign_parts(br#"{"typ":"JWT","alg":"HS256"}"#, &claims)
    }

    fn sign_parts(&self, header: &[u8], claims: &[u8]) -> String {
        let message = [BASE64.encode(header), BASE64.encode(claims)].join(".");
        let signature = BASE64.encode(hmac::sign(&self.0, message.as_bytes()));
        [message, signature].join(".")
    }

    /// The claims of `token`, if it is well formed and was signed with this key.
    pub fn verify<Claims: DeserializeOwned>(&self, token: &str) -> Option<Claims> {
        let (message, signature) = token.rsplit_once('.')?;
        hmac::verify(&self.0, message.as_bytes(), &BASE64.decode(signature).ok()?).ok()?;
        let (header, claims) = message.split_once('.')?;
        let header: Header = decode(header)?;
        if header.alg != "HS256" || header.crit.is_some() {
            return None;
        }
        decode(claims)
    }
}

fn decode<Part: DeserializeOwned>(part: &str) -> Option<Part> {
    serde_json::from_slice(&BASE64.decode(part).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Python's `hmac` and `base64` modules made it, with the secret `secret`.
    const TOKEN: &str = "eyJ0eXAiOiJKV1QiLCJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhbmEifQ.\
        9Uh0ZPI1FaUU98y5g7JSnKHB9CPwSkNN_HNIutG2dpM";

    #[test]
    fn a_token_is_the_one_that_another_implementation_makes() {
        let (key, claims) = (Key::from_secret("secret"), json!({ "sub": "ana" }));
        assert_eq!(key.sign(&claims), TOKEN);
        assert_eq!(key.verify(TOKEN), Some(claims));
    }

    #[test]
    fn a_token_that_is_changed_cut_short_or_signed_with_another_key_is_refused() {
        assert_eq!(Key::from_secret("other").verify::<Value>(TOKEN), None);
        let key = Key::from_secret("secret");
        for at in 0..TOKEN.len() {
            let other = if &TOKEN[at..=at] == "A" { "B" } else { "A" };
            let changed = [&TOKEN[..at], other, &TOKEN[at + 1..]].concat();
            assert_eq!(key.verify::<Value>(&changed), None, "{changed}");
            assert_eq!(key.verify::<Value>(&TOKEN[..at]), None, "the first {at} bytes");
        }
    }

    #[test]
    fn the_header_must_name_the_algorithm_of_the_key_and_no_extension() {
        let key = Key::from_secret("secret");
        let is_accepted =
            |header: &str| key.verify::<Value>(&key.sign_parts(header.as_bytes(), b"{}")).is_some();
        assert!(is_accepted(r#"{"alg":"HS256","kid":"1"}"#));
        for header in
            [r#"{"alg":"none"}"#, r#"{"alg":"RS256"}"#, r#"{"alg":"HS256","crit":["x"]}"#, "{}"]
        {
            assert!(!is_accepted(header), "{header}");
        }
    }
}
