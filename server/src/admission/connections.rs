//! Limits the connections of one port.

use std::time::Duration;

use hexrank_protocol::{Code, Refusal};
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};

use super::count::{BoundedCount, Count};
use crate::metrics::Metrics;

/// An accept that fails, for example for lack of descriptors, raises no new event. It is tried
/// again after this long.
pub const RETRY_ACCEPT_AFTER: Duration = Duration::from_millis(100);
/// This many connections over the limit are kept long enough to be told why they are refused. Any
/// more are closed at once.
const MAX_TURNING_AWAY: i64 = 16;

pub struct ConnectionLimit {
    open: BoundedCount,
    turning_away: BoundedCount,
}

/// Counts one connection until it is dropped.
pub struct ConnectionPermit {
    counted_in: Count,
    is_over_limit: bool,
}

impl ConnectionLimit {
    /// Callers must not be able to take the descriptors that the log needs, so each of the two
    /// ports gets at most half of the rest, even if that is less than `wanted`.
    pub fn new(wanted: u32, io_threads: usize) -> Self {
        let kept_back = 64 + 2 * io_threads as u64 + 2 * MAX_TURNING_AWAY as u64;
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let affordable = (descriptors.saturating_sub(kept_back) / 2).max(1);
        Self {
            open: BoundedCount::new(affordable.min(wanted.into()) as i64),
            turning_away: BoundedCount::new(MAX_TURNING_AWAY),
        }
    }

    pub fn limit(&self) -> i64 {
        self.open.limit
    }

    pub fn open(&self) -> i64 {
        self.open.used.get()
    }

    /// Returns `None` if the connection must be closed at once. Each further thread that calls this
    /// may let in one connection too many.
    pub fn admit(&self) -> Option<ConnectionPermit> {
        let is_over_limit = !self.open.has_room();
        let counted_in = match is_over_limit {
            true if !self.turning_away.has_room() => return None,
            true => self.turning_away.used.clone(),
            false => self.open.used.clone(),
        };
        counted_in.add(1);
        Some(ConnectionPermit { counted_in, is_over_limit })
    }

    /// Waits for the next connection that gets a permit, on a port that tokio serves. Cancelling
    /// the wait loses no connection.
    pub async fn accept(
        &self,
        listener: &TcpListener,
        metrics: &Metrics,
    ) -> (TcpStream, ConnectionPermit) {
        loop {
            match listener.accept().await.map(|(socket, _)| (socket, self.admit())) {
                Ok((socket, Some(permit))) => return (socket, permit),
                Ok((_, None)) => metrics.count_refusal(Code::Overloaded),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(RETRY_ACCEPT_AFTER).await;
                }
            }
        }
    }
}

impl ConnectionPermit {
    pub fn check(&self) -> Result<(), Refusal> {
        match self.is_over_limit {
            true => Err(Refusal::new(Code::Overloaded, "limits.connections is reached")),
            false => Ok(()),
        }
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        self.counted_in.subtract(1);
    }
}
