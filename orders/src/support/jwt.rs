//! Signs and verifies JSON Web Tokens in their compact form, `header.claims.signature` (RFC 7515).
//! What the claims must say is for the caller to check.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::hmac;
use ring::signature::{self, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const HS256: &str = "HS256";

/// A key has one algorithm, and a token cannot choose another.
pub struct Key {
    /// The name by which a token may refer to the key.
    pub id: Option<String>,
    algorithm: String,
    material: Material,
}

enum Material {
    Secret(hmac::Key),
    Rsa(RsaPublicKeyComponents<Vec<u8>>, &'static RsaParameters),
    Curve(UnparsedPublicKey<Vec<u8>>),
}

/// A token whose signature has not been checked.
pub struct Token<'a> {
    pub header: Header,
    message: &'a str,
    claims: &'a str,
    signature: Vec<u8>,
}

#[derive(Deserialize)]
pub struct Header {
    pub alg: String,
    pub kid: Option<String>,
    /// The extensions that a reader must understand. This one understands none.
    crit: Option<IgnoredAny>,
}

pub fn sign(secret: &str, claims: &impl Serialize) -> String {
    let claims = serde_json::to_vec(claims).expect("the names of claims are text");
    sign_parts(secret, br#"{"typ":"JWT","alg":"HS256"}"#, &claims)
}

fn sign_parts(secret: &str, header: &[u8], claims: &[u8]) -> String {
    let message = [BASE64.encode(header), BASE64.encode(claims)].join(".");
    let signature = BASE64.encode(hmac::sign(&hmac_key(secret), message.as_bytes()));
    [message, signature].join(".")
}

fn hmac_key(secret: &str) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())
}

impl Key {
    pub fn from_secret(secret: &str) -> Self {
        Self { id: None, algorithm: HS256.to_owned(), material: Material::Secret(hmac_key(secret)) }
    }

    /// Reads a public key for signatures (RFC 7517). Returns `None` for any other kind of key.
    pub fn from_jwk(jwk: &Value) -> Option<Self> {
        let bytes = |name: &str| BASE64.decode(jwk[name].as_str()?.trim_end_matches('=')).ok();
        // Some issuers write a zero before the number, which ring does not take.
        let number = |name| Some(bytes(name)?.into_iter().skip_while(|byte| *byte == 0).collect());
        let rsa = |parameters| {
            let components = RsaPublicKeyComponents { n: number("n")?, e: number("e")? };
            Some(Material::Rsa(components, parameters))
        };
        let ecdsa = |curve: &'static signature::EcdsaVerificationAlgorithm| {
            let uncompressed = [vec![4], bytes("x")?, bytes("y")?].concat();
            Some(Material::Curve(UnparsedPublicKey::new(curve, uncompressed)))
        };
        let usual = match (jwk["kty"].as_str()?, jwk["crv"].as_str()) {
            ("RSA", _) => "RS256",
            ("EC", Some("P-256")) => "ES256",
            ("EC", Some("P-384")) => "ES384",
            ("OKP", Some("Ed25519")) => "EdDSA",
            _ => return None,
        };
        let algorithm = jwk["alg"].as_str().unwrap_or(usual);
        let material = match (usual, algorithm) {
            _ if jwk["use"].as_str().is_some_and(|purpose| purpose != "sig") => return None,
            ("RS256", "RS256") => rsa(&signature::RSA_PKCS1_2048_8192_SHA256)?,
            ("RS256", "RS384") => rsa(&signature::RSA_PKCS1_2048_8192_SHA384)?,
            ("RS256", "RS512") => rsa(&signature::RSA_PKCS1_2048_8192_SHA512)?,
            ("RS256", "PS256") => rsa(&signature::RSA_PSS_2048_8192_SHA256)?,
            ("RS256", "PS384") => rsa(&signature::RSA_PSS_2048_8192_SHA384)?,
            ("RS256", "PS512") => rsa(&signature::RSA_PSS_2048_8192_SHA512)?,
            ("ES256", "ES256") => ecdsa(&signature::ECDSA_P256_SHA256_FIXED)?,
            ("ES384", "ES384") => ecdsa(&signature::ECDSA_P384_SHA384_FIXED)?,
            ("EdDSA", "EdDSA" | "Ed25519") => {
                Material::Curve(UnparsedPublicKey::new(&signature::ED25519, bytes("x")?))
            }
            _ => return None,
        };
        let id = jwk["kid"].as_str().map(str::to_owned);
        Some(Self { id, algorithm: algorithm.to_owned(), material })
    }

    fn has_signed(&self, Token { header, message, signature, .. }: &Token) -> bool {
        let message = message.as_bytes();
        let verify = || match &self.material {
            Material::Secret(key) => hmac::verify(key, message, signature),
            Material::Rsa(key, parameters) => key.verify(parameters, message, signature),
            Material::Curve(key) => key.verify(message, signature),
        };
        let is_named = self.id.is_none() || header.kid.is_none() || self.id == header.kid;
        is_named && header.alg == self.algorithm && verify().is_ok()
    }
}

impl<'a> Token<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (message, signature) = text.rsplit_once('.')?;
        let (header, claims) = message.split_once('.')?;
        let header = decode(header).filter(|header: &Header| header.crit.is_none())?;
        Some(Self { header, message, claims, signature: BASE64.decode(signature).ok()? })
    }

    /// Returns the claims, if one of the keys has signed them. Claims that are not JSON are null.
    pub fn verify(&self, keys: &[Key]) -> Option<Value> {
        keys.iter().any(|key| key.has_signed(self)).then(|| decode(self.claims).unwrap_or_default())
    }
}

fn decode<Part: DeserializeOwned>(part: &str) -> Option<Part> {
    serde_json::from_slice(&BASE64.decode(part).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Python's `hmac` and `base64` modules made it, with the secret `secret`.
    const TOKEN: &str = "eyJ0eXAiOiJKV1QiLCJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhbmEifQ.\
        9Uh0ZPI1FaUU98y5g7JSnKHB9CPwSkNN_HNIutG2dpM";

    fn verify(secret: &str, token: &str) -> Option<Value> {
        Token::parse(token)?.verify(&[Key::from_secret(secret)])
    }

    #[test]
    fn a_token_is_the_one_that_another_implementation_makes() {
        let claims = json!({ "sub": "ana" });
        assert_eq!(sign("secret", &claims), TOKEN);
        assert_eq!(verify("secret", TOKEN), Some(claims));
    }

    #[test]
    fn a_token_that_is_changed_cut_short_or_signed_with_another_key_is_refused() {
        assert_eq!(verify("other", TOKEN), None);
        for at in 0..TOKEN.len() {
            let other = if &TOKEN[at..=at] == "A" { "B" } else { "A" };
            let changed = [&TOKEN[..at], other, &TOKEN[at + 1..]].concat();
            assert_eq!(verify("secret", &changed), None, "{changed}");
            assert_eq!(verify("secret", &TOKEN[..at]), None, "the first {at} bytes");
        }
    }

    #[test]
    fn the_header_must_name_the_algorithm_of_the_key_and_no_extension() {
        let is_accepted = |header: &str| {
            verify("secret", &sign_parts("secret", header.as_bytes(), b"{}")).is_some()
        };
        assert!(is_accepted(r#"{"alg":"HS256","kid":"1"}"#));
        for header in
            [r#"{"alg":"none"}"#, r#"{"alg":"RS256"}"#, r#"{"alg":"HS256","crit":["x"]}"#, "{}"]
        {
            assert!(!is_accepted(header), "{header}");
        }
    }

    #[test]
    fn only_a_public_key_for_signatures_is_read() {
        let rsa = |name: &str, value: &str| {
            Key::from_jwk(&json!({ "kty": "RSA", "n": "AQAB", "e": "AQAB", name: value }))
        };
        assert_eq!(rsa("use", "sig").unwrap().algorithm, "RS256");
        assert!(rsa("use", "enc").is_none() && rsa("alg", "HS256").is_none());
        assert!(Key::from_jwk(&json!({ "kty": "oct", "alg": "HS256", "k": "AQAB" })).is_none());
    }
}
