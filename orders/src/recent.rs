//! A figure from elsewhere that is asked for far more often than it is worth fetching.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::problem::Result;

#[derive(Default)]
pub struct Recent {
    /// The figure, and until when it will do.
    known: Mutex<Option<(u64, Instant)>>,
    fetching: tokio::sync::Mutex<()>,
}

impl Recent {
    pub fn at(&self, now: Instant) -> Option<u64> {
        self.known.lock().filter(|(_, until)| now < *until).map(|(figure, _)| figure)
    }

    /// Of those who find it outdated together, one fetches it. If that fails, each tries for itself.
    pub async fn or_fetch(
        &self,
        life: Duration,
        fetch: impl Future<Output = Result<u64>>,
    ) -> Result<u64> {
        let _turn = match self.fetching.try_lock() {
            Ok(turn) => Some(turn),
            Err(_) => {
                drop(self.fetching.lock().await);
                None
            }
        };
        let now = Instant::now();
        if let Some(figure) = self.at(now) {
            return Ok(figure);
        }
        fetch.await.inspect(|figure| *self.known.lock() = Some((*figure, now + life)))
    }

    pub fn forget(&self) {
        *self.known.lock() = None;
    }
}
