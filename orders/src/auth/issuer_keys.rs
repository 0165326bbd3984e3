//! Keeps the public keys of the identity provider, and follows their rotation.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::error::{Failure, Result};
use crate::support::jwt::{Key, Token};

const WHAT: &str = "the identity provider";
const TIMEOUT: Duration = Duration::from_secs(3);
/// However many tokens name an unknown key, the keys are fetched no more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

pub struct IssuerKeys {
    http_client: reqwest::Client,
    url: String,
    /// The keys that were last fetched. They stay in use while the provider is down.
    keys: RwLock<Option<Arc<[Key]>>>,
    version: AtomicU64,
    /// When the last fetch began. The lock is held during a fetch.
    last_fetch: Mutex<Option<Instant>>,
}

impl IssuerKeys {
    pub fn new(http_client: reqwest::Client, url: String) -> Arc<Self> {
        let (keys, version, last_fetch) = Default::default();
        Arc::new(Self { http_client, url, keys, version, last_fetch })
    }

    /// A number that rises each time that the keys have been replaced.
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    /// Returns the token's claims, or `None` if no key of the provider has signed it. It fails only
    /// if the keys have never been read.
    pub async fn verify(self: &Arc<Self>, token: &Token<'_>) -> Result<Option<Value>> {
        let known = self.keys.read().clone().unwrap_or_default();
        let claims = token.verify(&known);
        let names_known_key =
            || known.iter().any(|key| key.id.is_some() && key.id == token.header.kid);
        if claims.is_some() || names_known_key() {
            return Ok(claims);
        }
        let failure = self.refresh().await.err();
        let keys = self.keys.read().clone().ok_or_else(|| {
            failure.unwrap_or_else(|| Failure::unavailable(WHAT, "its keys cannot be read"))
        })?;
        Ok(token.verify(&keys))
    }

    /// Fetches the keys in a task of its own, since others rely on the fetch even if the caller who
    /// began it hangs up.
    pub async fn refresh(self: &Arc<Self>) -> Result<()> {
        let task = tokio::spawn(self.clone().fetch_unless_begun_since(Instant::now()));
        task.await.map_err(|error| Failure::unavailable(WHAT, error))?
    }

    async fn fetch_unless_begun_since(self: Arc<Self>, called_at: Instant) -> Result<()> {
        let mut last_fetch = self.last_fetch.lock().await;
        match *last_fetch {
            Some(began) if began >= called_at => return Ok(()),
            Some(began) => tokio::time::sleep_until(began + SHORTEST_PAUSE).await,
            None => {}
        }
        *last_fetch = Some(Instant::now());
        let keys = self.fetch().await?;
        *self.keys.write() = Some(keys);
        self.version.fetch_add(1, Ordering::Release);
        Ok(())
    }

    async fn fetch(&self) -> Result<Arc<[Key]>> {
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<Value>,
        }
        let download = async {
            let response = self.http_client.get(&self.url).timeout(TIMEOUT).send().await?;
            response.error_for_status()?.bytes().await
        };
        let body = download
            .await
            .map_err(|error| Failure::unavailable(WHAT, format!("{:?}", error.without_url())))?;
        let KeySet { keys } = serde_json::from_slice(&body).map_err(|error| {
            Failure::unavailable(WHAT, format!("auth.jwks_url does not give a key set: {error}"))
        })?;
        Ok(keys.iter().filter_map(Key::from_jwk).collect())
    }
}
