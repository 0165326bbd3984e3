//! Who is calling, and whether they are calling too often.

use std::num::NonZeroU32;
use std::time::Duration;

use axum::http::StatusCode;
use governor::{DefaultKeyedRateLimiter, Quota};
use hexrank_client::{Id, Timestamp};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};

use crate::problem::{Problem, Result, require_text};
use crate::{Config, Error};

/// Whom a token is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Searches, places orders, and follows and cancels their own.
    Customer,
    /// Answers its own orders, and says what is closed or sold out. The subject is its id.
    Restaurant,
    /// Pings, answers offers and delivers. The subject is their id on the state server.
    Courier,
    /// Manages restaurants, and sees and mends any order.
    Operator,
    /// A service that has parcels routed, and reports their picks and deliveries.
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
    /// In Unix seconds.
    exp: u64,
}

/// A JSON Web Token, signed with HS256. An identity service can make the same, from the claims
/// `sub`, `role` and `exp`.
pub fn token(secret: &str, role: Role, subject: Id, life: Duration) -> Result<String, Error> {
    check_secret(secret)?;
    require_text("the subject", subject.as_str(), Id::MAX_LEN)?;
    let caller = Caller { id: subject, role, exp: now_s().saturating_add(life.as_secs()) };
    let key = EncodingKey::from_secret(secret.as_bytes());
    key.and_then(|key| jsonwebtoken::encode(&Header::default(), &caller, &key)).map_err(bad_secret)
}

fn bad_secret(error: jsonwebtoken::errors::Error) -> Error {
    Error::Config(format!("cannot use HEXRANK_JWT_SECRET: {error}"))
}

fn check_secret(secret: &str) -> Result<(), Error> {
    let advice =
        "set HEXRANK_JWT_SECRET to a long random text, such as `openssl rand -hex 32` prints";
    if secret.is_empty() { Err(Error::Config(advice.to_owned())) } else { Ok(()) }
}

fn now_s() -> u64 {
    Timestamp::now().unix_ms() as u64 / 1000
}

pub struct Auth {
    key: DecodingKey,
    validation: Validation,
    rates: DefaultKeyedRateLimiter<(Role, Id)>,
}

impl Auth {
    pub fn new(Config { jwt_secret, limits, .. }: &Config) -> Result<Self, Error> {
        check_secret(jwt_secret)?;
        if jwt_secret.len() < 32 {
            tracing::warn!(
                "HEXRANK_JWT_SECRET is under 32 bytes, so anybody with a token may be able to guess it"
            );
        }
        let mut validation = Validation::new(Algorithm::HS256);
        (validation.leeway, validation.validate_nbf) = (0, true);
        let [rate, burst] = [limits.requests_per_s, limits.burst]
            .map(|it| NonZeroU32::new(it).expect("it is checked"));
        let rates = DefaultKeyedRateLimiter::keyed(Quota::per_second(rate).allow_burst(burst));
        Ok(Self {
            key: DecodingKey::from_secret(jwt_secret.as_bytes()).map_err(bad_secret)?,
            validation,
            rates,
        })
    }

    pub fn admit(&self, token: Option<&str>) -> Result<Caller> {
        let stranger = |detail| Problem::new(StatusCode::UNAUTHORIZED, "unauthenticated", detail);
        let token = token.ok_or_else(|| stranger("this needs a bearer token"))?;
        let caller: Caller = match jsonwebtoken::decode(token, &self.key, &self.validation) {
            Ok(decoded) => decoded.claims,
            Err(error) if *error.kind() == ErrorKind::ExpiredSignature => {
                return Err(stranger("the token has expired"));
            }
            Err(_) => return Err(stranger("the token is not valid")),
        };
        require_text("the subject", caller.id.as_str(), Id::MAX_LEN)?;
        if !matches!(caller.role, Role::Operator | Role::Shipper)
            && self.rates.check_key(&(caller.role, caller.id.clone())).is_err()
        {
            return Err(too_many("requests"));
        }
        Ok(caller)
    }

    pub fn forget_idle_callers(&self) {
        self.rates.retain_recent();
    }
}

pub fn too_many(what: &str) -> Problem {
    Problem::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", format!("too many {what}"))
        .retry_after(1)
}

impl Caller {
    pub fn require(&self, roles: &[Role]) -> Result<()> {
        if roles.contains(&self.role) {
            return Ok(());
        }
        Err(Problem::new(
            StatusCode::FORBIDDEN,
            "forbidden",
            format!("the role {} may not do this", self.role),
        ))
    }

    pub fn is(&self, role: Role, id: &Id) -> bool {
        self.role == role && self.id == *id
    }

    /// What is left of the token's life, which a stream must not outlast.
    pub fn time_left(&self) -> Duration {
        const YEAR_S: u64 = 366 * 86_400;
        Duration::from_secs(self.exp.saturating_sub(now_s()).min(YEAR_S))
    }
}
