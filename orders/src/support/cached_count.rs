//! Caches a count that is needed far more often than it is worth fetching.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::error::Result;

#[derive(Default)]
pub struct CachedCount {
    /// The count, and the time at which it expires.
    cached: Mutex<Option<(u64, Instant)>>,
    fetching: tokio::sync::Mutex<()>,
}

impl CachedCount {
    pub fn get(&self, now: Instant) -> Option<u64> {
        self.cached.lock().filter(|(_, until)| now < *until).map(|(count, _)| count)
    }

    /// Returns the count, and fetches it if it has expired. Of several callers, one fetches while
    /// the others wait. If that fails, each tries for itself.
    pub async fn get_or_fetch(
        &self,
        ttl: Duration,
        fetch: impl Future<Output = Result<u64>>,
    ) -> Result<u64> {
        let _guard = match self.fetching.try_lock() {
            Ok(guard) => Some(guard),
            Err(_) => {
                drop(self.fetching.lock().await);
                None
            }
        };
        let now = Instant::now();
        if let Some(count) = self.get(now) {
            return Ok(count);
        }
        fetch.await.inspect(|count| *self.cached.lock() = Some((*count, now + ttl)))
    }

    pub fn invalidate(&self) {
        *self.cached.lock() = None;
    }
}
