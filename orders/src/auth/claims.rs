//! Checks the claims of a token whose signature is good, and reads its caller from them.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use hexrank_client::{Id, Timestamp};
use ring::digest;
use serde::Deserialize;
use serde_json::Value;

use super::{Caller, Role};
use crate::config::AuthSettings;
use crate::error::require_text;

pub const EXPIRED: &str = "the token has expired";
/// OpenID Connect allows a subject of this many bytes.
const MAX_SUBJECT_LEN: usize = 255;
const DIGEST_PREFIX: &str = "sha256:";
const DIGEST_ID_LEN: usize = DIGEST_PREFIX.len() + 43;

#[derive(Clone, Copy, PartialEq)]
pub enum Signer {
    /// The token was signed with the shared secret. The command line makes such tokens, and knows
    /// nothing of the `[auth]` settings.
    Secret,
    Issuer,
}

/// Returns the caller, or else why the token is refused.
pub fn read_caller(
    claims: &Value,
    signer: Signer,
    settings: &AuthSettings,
    now: Timestamp,
) -> Result<Caller, &'static str> {
    let (now_ms, leeway_ms) = (now.unix_ms() as f64, settings.leeway_s.get() as f64);
    let end_ms = claims["exp"].as_f64().ok_or("exp is not a number")? * 1e3 + leeway_ms;
    if end_ms < now_ms {
        return Err(EXPIRED);
    }
    let nbf = claims.get("nbf").map_or(Some(0.0), Value::as_f64).ok_or("nbf is not a number")?;
    if nbf * 1e3 - leeway_ms > now_ms {
        return Err("nbf is in the future");
    }
    check_origin(claims, signer, settings)?;

    let role = match find_claim(claims, &settings.role_claim) {
        None if signer == Signer::Secret => only_role(&claims["role"])?,
        found => only_role(found.unwrap_or(&Value::Null))?,
    };
    // A shop that is null or cannot be read is refused, since passing over it would widen the reach.
    let shop = claims.get("shop").filter(|_| role == Role::Shipper);
    let shop = shop.map(|shop| read_id(shop).ok_or("shop is not 1 to 64 bytes of text"));
    Ok(Caller {
        id: subject(&claims["sub"]).ok_or("sub is not 1 to 255 bytes of text")?,
        role,
        shop: shop.transpose()?,
        stripe_customer: read_id(&claims["stripe_customer"]).map(|id| id.as_str().to_owned()),
        end_ms,
    })
}

fn check_origin(
    claims: &Value,
    signer: Signer,
    settings: &AuthSettings,
) -> Result<(), &'static str> {
    let may_omit = |claim: &Value| claim.is_null() && signer == Signer::Secret;
    let (issuer, audience) = (&claims["iss"], &claims["aud"]);
    if settings.issuer.as_ref().is_some_and(|ours| issuer != ours && !may_omit(issuer)) {
        return Err("iss is not auth.issuer");
    }
    match &settings.audience {
        None if audience.is_null() => Ok(()),
        // Such a token may be meant for another service.
        None => Err("the token has an aud, and auth.audience is not set"),
        Some(ours) if may_omit(audience) || as_list(audience).iter().any(|it| it == ours) => Ok(()),
        Some(_) => Err("aud does not have auth.audience"),
    }
}

/// Finds a claim by its whole name, which may be a URL, or else by a path with dots.
fn find_claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| name.split('.').try_fold(claims, |object, part| object.get(part)))
}

fn as_list(claim: &Value) -> &[Value] {
    claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice)
}

/// A list may also have the roles of other services.
fn only_role(claim: &Value) -> Result<Role, &'static str> {
    let mut roles = as_list(claim).iter().filter_map(|name| name.as_str()?.parse::<Role>().ok());
    let role = roles.next().ok_or("auth.role_claim names no role of this API")?;
    if roles.any(|other| other != role) {
        return Err("auth.role_claim names several roles of this API");
    }
    Ok(role)
}

fn read_id(claim: &Value) -> Option<Id> {
    Id::deserialize(claim).ok().filter(|id| require_text("", id.as_str(), Id::MAX_LEN).is_ok())
}

/// A subject that is too long for an id stands as its digest. So does one that looks like a digest,
/// which could otherwise pass for somebody else.
fn subject(claim: &Value) -> Option<Id> {
    let looks_like_digest =
        |text: &str| text.len() == DIGEST_ID_LEN && text.starts_with(DIGEST_PREFIX);
    match claim.as_str() {
        Some(text) if text.len() > Id::MAX_LEN || looks_like_digest(text) => {
            require_text("", text, MAX_SUBJECT_LEN).ok()?;
            let digest = BASE64.encode(digest::digest(&digest::SHA256, text.as_bytes()));
            Id::new([DIGEST_PREFIX, &digest].concat()).ok()
        }
        _ => read_id(claim),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Reads a customer's token with these changes, 1,000 s after 1970.
    fn read(settings: &str, signer: Signer, changes: Value) -> Result<Caller, &'static str> {
        let mut claims = json!({ "sub": "ana", "role": "customer", "exp": 2000 });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let now = Timestamp::from_unix_ms(1_000_000);
        read_caller(&claims, signer, &toml::from_str(settings).unwrap(), now)
    }

    #[test]
    fn a_token_holds_from_its_nbf_to_its_exp_with_some_leeway() {
        for (changes, refusal) in [
            (json!({ "nbf": 1010 }), None),
            (json!({ "nbf": 1010.5 }), Some("nbf is in the future")),
            (json!({ "nbf": "0" }), Some("nbf is not a number")),
            (json!({ "exp": 990.25 }), None),
            (json!({ "exp": 989.75 }), Some(EXPIRED)),
            (json!({ "exp": null }), Some("exp is not a number")),
            (json!({ "exp": "2000" }), Some("exp is not a number")),
        ] {
            assert_eq!(read("", Signer::Secret, changes.clone()).err(), refusal, "{changes}");
        }
    }

    #[test]
    fn the_issuer_and_the_audience_must_be_ours_and_only_the_secrets_tokens_may_lack_them() {
        let ours = "issuer = 'us'\naudience = 'orders'";
        for (settings, changes, by_secret, by_issuer) in [
            ("", json!({ "iss": "any" }), true, true),
            ("", json!({ "aud": "orders" }), false, false),
            (ours, json!({ "iss": "us", "aud": "orders" }), true, true),
            (ours, json!({ "iss": "us", "aud": ["account", "orders"] }), true, true),
            (ours, json!({ "iss": "us", "aud": ["account"] }), false, false),
            (ours, json!({ "iss": "them", "aud": "orders" }), false, false),
            (ours, json!({ "iss": "us" }), true, false),
            (ours, json!({ "aud": "orders" }), true, false),
        ] {
            let holds = [Signer::Secret, Signer::Issuer]
                .map(|signer| read(settings, signer, changes.clone()).is_ok());
            assert_eq!(holds, [by_secret, by_issuer], "{settings:?} {changes}");
        }
    }

    #[test]
    fn the_role_comes_from_the_configured_claim() {
        let role = |claim: &str, signer, changes| {
            read(&format!("role_claim = '{claim}'"), signer, changes).ok().map(|caller| caller.role)
        };
        let (url, courier) = ("https://shop.example/role", Some(Role::Courier));
        assert_eq!(role(url, Signer::Issuer, json!({ url: "courier" })), courier);
        let realm = |roles: &[&str]| json!({ "realm": { "roles": roles } });
        assert_eq!(role("realm.roles", Signer::Issuer, realm(&["offline", "courier"])), courier);
        assert_eq!(role("realm.roles", Signer::Issuer, realm(&["operator", "courier"])), None);
        assert_eq!(role("realm.roles", Signer::Issuer, json!({})), None);
        assert_eq!(role("realm.roles", Signer::Secret, json!({})), Some(Role::Customer));
        assert_eq!(role("role", Signer::Secret, json!({ "role": "admin" })), None);
    }

    #[test]
    fn a_long_subject_gets_an_id_that_no_other_subject_has() {
        let id =
            |sub: &str| read("", Signer::Issuer, json!({ "sub": sub })).map(|caller| caller.id);
        assert_eq!(id(&"a".repeat(64)).unwrap().as_str(), "a".repeat(64));
        let long = id(&"a".repeat(65)).unwrap();
        assert_eq!(long.as_str(), "sha256:Y1NhxIu56rFBmOduqKt_GkFoXWrWKqkUbTAdTxfrCuA");
        assert_ne!(id(long.as_str()).unwrap(), long);
        assert!(id(&"a".repeat(256)).is_err() && id("").is_err() && id("a\n").is_err());
    }

    #[test]
    fn a_shop_that_cannot_be_read_refuses_the_token() {
        for shop in [json!(""), json!(["a"]), json!("a".repeat(65)), json!(false), Value::Null] {
            assert!(read("", Signer::Secret, json!({ "role": "shipper", "shop": shop })).is_err());
        }
    }
}
