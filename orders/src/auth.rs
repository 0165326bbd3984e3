//! Who is calling, and whether they are calling too often.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::{DefaultKeyedRateLimiter, Quota};
use hexrank_client::{Id, Timestamp};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::config::LimitSettings;
use crate::error::{Error, Failure, Result, require_text};
use crate::support::jwt;

/// Whom a token is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// A customer searches, places orders, and follows and cancels their own.
    Customer,
    /// A restaurant answers its own orders, and says what is closed or sold out. The token's
    /// subject is the restaurant's id.
    Restaurant,
    /// A courier pings, answers offers and delivers. The token's subject is their id on the state
    /// server.
    Courier,
    /// An operator manages restaurants, and sees and repairs any order.
    Operator,
    /// A shipper is a service that has parcels routed, and reports their picks and deliveries.
    Shipper,
}

display_by_name!(Role);

impl std::str::FromStr for Role {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

/// The claims of a token.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Caller {
    #[serde(rename = "sub")]
    pub id: Id,
    pub role: Role,
    /// When the token expires, in Unix seconds.
    exp: u64,
}

/// Makes a JSON Web Token, signed with HS256. An identity service can make the same from the claims
/// `sub`, `role` and `exp`.
pub fn token(secret: &str, role: Role, subject: Id, life: Duration) -> Result<String, Error> {
    check_secret(secret)?;
    require_text("the subject", subject.as_str(), Id::MAX_LEN)?;
    let caller = Caller { id: subject, role, exp: now_s().saturating_add(life.as_secs()) };
    Ok(jwt::Key::from_secret(secret).sign(&caller))
}

fn check_secret(secret: &str) -> Result<(), Error> {
    let advice =
        "set HEXRANK_JWT_SECRET to a long random text, such as `openssl rand -hex 32` prints";
    if secret.is_empty() { Err(Error::Config(advice.to_owned())) } else { Ok(()) }
}

fn now_s() -> u64 {
    Timestamp::now().unix_ms() as u64 / 1000
}

/// Every claim that is read from a token. Its times are in Unix seconds.
#[derive(Deserialize)]
struct Claims {
    sub: Id,
    role: Role,
    exp: u64,
    #[serde(default)]
    nbf: f64,
    /// This API has no name as an audience, so a token that names one is meant for another service.
    aud: Option<IgnoredAny>,
}

/// The caller whom `token` stands for at `now_s`, or else why it is refused.
fn read_caller(key: &jwt::Key, token: &str, now_s: u64) -> Result<Caller, &'static str> {
    const INVALID: &str = "the token is not valid";
    let Claims { sub, role, exp, nbf, aud } = key.verify(token).ok_or(INVALID)?;
    if exp < now_s {
        return Err("the token has expired");
    }
    if !(0.0..=now_s as f64).contains(&nbf.round()) || aud.is_some() {
        return Err(INVALID);
    }
    Ok(Caller { id: sub, role, exp })
}

pub struct Auth {
    key: jwt::Key,
    rates: DefaultKeyedRateLimiter<(Role, Id)>,
}

impl Auth {
    pub fn new(jwt_secret: &str, limits: &LimitSettings) -> Result<Self, Error> {
        check_secret(jwt_secret)?;
        if jwt_secret.len() < 32 {
            tracing::warn!(
                "HEXRANK_JWT_SECRET is under 32 bytes, so anybody with a token may be able to guess it"
            );
        }
        let [rate, burst] = [limits.requests_per_s, limits.burst]
            .map(|limit| NonZeroU32::new(limit).expect("it is checked"));
        let rates = DefaultKeyedRateLimiter::keyed(Quota::per_second(rate).allow_burst(burst));
        Ok(Self { key: jwt::Key::from_secret(jwt_secret), rates })
    }

    pub fn authenticate(&self, token: Option<&str>) -> Result<Caller> {
        let token = token.ok_or(Failure::Unauthenticated("this needs a bearer token"))?;
        let caller = read_caller(&self.key, token, now_s()).map_err(Failure::Unauthenticated)?;
        require_text("the subject", caller.id.as_str(), Id::MAX_LEN)?;
        if !matches!(caller.role, Role::Operator | Role::Shipper)
            && self.rates.check_key(&(caller.role, caller.id.clone())).is_err()
        {
            return Err(Failure::RateLimited("requests"));
        }
        Ok(caller)
    }

    pub fn forget_idle_callers(&self) {
        self.rates.retain_recent();
    }
}

impl Caller {
    pub fn require(&self, roles: &[Role]) -> Result<()> {
        if roles.contains(&self.role) {
            return Ok(());
        }
        Err(Failure::Forbidden(format!("the role {} may not do this", self.role)))
    }

    pub fn is(&self, role: Role, id: &Id) -> bool {
        self.role == role && self.id == *id
    }

    /// Returns the time until the token expires, which a stream must not outlast.
    pub fn time_left(&self) -> Duration {
        const YEAR_S: u64 = 366 * 86_400;
        Duration::from_secs(self.exp.saturating_sub(now_s()).min(YEAR_S))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_token_holds_from_its_nbf_to_its_exp_and_only_without_an_audience() {
        let key = jwt::Key::from_secret("secret");
        let refusal = |name: &str, value: Value| {
            let mut claims = json!({ "sub": "ana", "role": "customer", "exp": 1000 });
            claims[name] = value;
            read_caller(&key, &key.sign(&claims), 1000).err()
        };
        for (name, value) in [("nbf", json!(1000)), ("nbf", json!(999.5)), ("iss", json!("any"))] {
            assert_eq!(refusal(name, value), None, "{name}");
        }
        assert_eq!(refusal("exp", json!(999)), Some("the token has expired"));
        for (name, value) in [
            ("exp", Value::Null),
            ("exp", json!("2000")),
            ("nbf", json!(1001)),
            ("nbf", json!("2000")),
            ("aud", json!("shop")),
            ("aud", json!([])),
            ("role", json!("admin")),
        ] {
            assert_eq!(refusal(name, value), Some("the token is not valid"), "{name}");
        }
    }
}
