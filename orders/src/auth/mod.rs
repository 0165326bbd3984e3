//! Who is calling, and whether they are calling too often.

mod accepted_tokens;
mod claims;
mod issuer_keys;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::{DefaultKeyedRateLimiter, Quota};
use hexrank_client::{Id, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::config::{AuthSettings, Config};
use crate::error::{Error, Failure, Result, require_text};
use crate::support::jwt::{self, Key, Token};
use accepted_tokens::{AcceptedTokens, TokenDigest};
use claims::{EXPIRED, Signer, read_caller};
use issuer_keys::IssuerKeys;

/// Each cause of refusal is logged at most this often in a second.
const LOG_RATE: NonZeroU32 = NonZeroU32::new(5).unwrap();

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
    /// A collector of metrics may read `/metrics`, and nothing else.
    Metrics,
}

display_by_name!(Role);

impl std::str::FromStr for Role {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

/// Whoever a valid token stands for.
#[derive(Debug, Clone)]
pub struct Caller {
    pub id: Id,
    pub role: Role,
    /// A shipper with a shop reaches only that shop's shipments.
    pub shop: Option<Id>,
    pub stripe_customer: Option<String>,
    /// When the token stops being accepted, in Unix milliseconds.
    end_ms: f64,
}

/// The claims that only some tokens have.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ExtraClaims {
    /// Confines a shipper to this shop's shipments.
    pub shop: Option<Id>,
    /// The id of a customer's own Customer at Stripe, whose saved payment methods they may use.
    pub stripe_customer: Option<Id>,
}

/// Makes a JSON Web Token, signed with HS256. An identity service can make the same from the claims
/// `sub`, `role` and `exp`.
pub fn token(secret: &str, role: Role, subject: Id, life: Duration) -> Result<String, Error> {
    token_with_claims(secret, role, subject, life, &ExtraClaims::default())
}

/// Makes a [`token`] that has more claims.
pub fn token_with_claims(
    secret: &str,
    role: Role,
    subject: Id,
    life: Duration,
    extra: &ExtraClaims,
) -> Result<String, Error> {
    check_secret(secret)?;
    require_text("the subject", subject.as_str(), Id::MAX_LEN)?;
    let exp = (Timestamp::now().unix_ms() as u64 / 1000).saturating_add(life.as_secs());
    let mut claims = json!({ "sub": subject, "role": role, "exp": exp });
    for (name, value, only_for) in [
        ("shop", &extra.shop, Role::Shipper),
        ("stripe_customer", &extra.stripe_customer, Role::Customer),
    ] {
        let Some(value) = value else { continue };
        if role != only_for {
            return Err(Error::Config(format!("the claim {name} is only for the role {only_for}")));
        }
        require_text(name, value.as_str(), Id::MAX_LEN)?;
        claims[name] = value.as_str().into();
    }
    Ok(jwt::sign(secret, &claims))
}

fn check_secret(secret: &str) -> Result<(), Error> {
    let advice =
        "set HEXRANK_JWT_SECRET to a long random text, such as `openssl rand -hex 32` prints";
    if secret.is_empty() { Err(Error::Config(advice.to_owned())) } else { Ok(()) }
}

pub struct Auth {
    secrets: Vec<Key>,
    issuer_keys: Option<Arc<IssuerKeys>>,
    settings: AuthSettings,
    accepted: AcceptedTokens,
    rates: DefaultKeyedRateLimiter<(Role, Id)>,
    log_rates: DefaultKeyedRateLimiter<&'static str>,
}

impl Auth {
    pub fn new(config: &Config, http_client: reqwest::Client) -> Result<Self, Error> {
        let Config { jwt_secret, previous_jwt_secret, auth: settings, limits, .. } = config;
        if settings.jwks_url.is_none() {
            check_secret(jwt_secret)?;
        }
        if (1..32).contains(&jwt_secret.len()) {
            tracing::warn!(
                "HEXRANK_JWT_SECRET is under 32 bytes, so anybody with a token may be able to guess it"
            );
        }
        let secrets = [jwt_secret].into_iter().chain(previous_jwt_secret);
        let secrets = secrets.filter(|secret| !secret.is_empty());
        let [rate, burst] = [limits.requests_per_s, limits.burst]
            .map(|limit| NonZeroU32::new(limit).expect("it is checked"));
        Ok(Self {
            secrets: secrets.map(|secret| Key::from_secret(secret)).collect(),
            issuer_keys: settings.jwks_url.clone().map(|url| IssuerKeys::new(http_client, url)),
            settings: settings.clone(),
            accepted: AcceptedTokens::new(),
            rates: DefaultKeyedRateLimiter::keyed(Quota::per_second(rate).allow_burst(burst)),
            log_rates: DefaultKeyedRateLimiter::keyed(Quota::per_second(LOG_RATE)),
        })
    }

    pub async fn authenticate(&self, token: Option<&str>) -> Result<Caller> {
        let token = token.ok_or(Failure::Unauthenticated("this needs a bearer token"))?;
        let keys_version = self.issuer_keys.as_ref().map_or(0, |keys| keys.version());
        let digest = TokenDigest::new(token, keys_version);
        let caller = match self.accepted.get(&digest, Timestamp::now()) {
            Some(caller) => caller,
            None => {
                let caller = Box::pin(self.check(token)).await?;
                self.accepted.insert(digest, caller.clone());
                caller
            }
        };
        if !matches!(caller.role, Role::Operator | Role::Shipper)
            && self.rates.check_key(&(caller.role, caller.id.clone())).is_err()
        {
            return Err(Failure::RateLimited("requests"));
        }
        Ok(caller)
    }

    /// Checks the token's signature and its claims.
    async fn check(&self, token: &str) -> Result<Caller> {
        let token = Token::parse(token).ok_or_else(|| self.refuse("it is not a signed JWT"))?;
        let (signer, claims) = match &self.issuer_keys {
            _ if token.header.alg == jwt::HS256 => (
                Signer::Secret,
                token.verify(&self.secrets).ok_or("it is signed with another secret"),
            ),
            Some(keys) => {
                let claims = keys.verify(&token).await?;
                (Signer::Issuer, claims.ok_or("no key at auth.jwks_url has signed it"))
            }
            None => (Signer::Issuer, Err("its alg is not HS256, and auth.jwks_url is not set")),
        };
        claims
            .and_then(|claims| read_caller(&claims, signer, &self.settings, Timestamp::now()))
            .map_err(|cause| self.refuse(cause))
    }

    /// Logs the cause. The caller learns only whether a fresh token would help.
    fn refuse(&self, cause: &'static str) -> Failure {
        if self.log_rates.check_key(&cause).is_ok() {
            tracing::info!(cause, "a token was refused");
        }
        Failure::Unauthenticated(if cause == EXPIRED { EXPIRED } else { "the token is not valid" })
    }

    /// Reads the identity provider's keys again, so that one that it has withdrawn stops working.
    pub async fn refresh_keys(&self) -> Result<()> {
        match &self.issuer_keys {
            Some(keys) => keys.refresh().await,
            None => Ok(()),
        }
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
        const YEAR_MS: f64 = 366.0 * 86_400e3;
        Duration::from_millis((self.end_ms - Timestamp::now().unix_ms() as f64).min(YEAR_MS) as u64)
    }
}
