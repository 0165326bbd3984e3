//! Counts the connections of one port.

use hexrank_protocol::{Code, Refusal};
use prometheus_client::metrics::gauge::Gauge;
use rustix::process::{Resource, getrlimit};

use crate::Config;

/// So many over the limit are kept long enough to be told why. Any more are closed at once.
const MAX_TURNING_AWAY: i64 = 16;

pub struct ConnectionLimit {
    open: Gauge,
    turning_away: Gauge,
    limit: i64,
}

/// A connection's place, which is given up when this is dropped.
pub struct ConnectionPermit {
    counted_in: Gauge,
    is_over_limit: bool,
}

impl ConnectionLimit {
    /// Callers must not be able to take the descriptors that the log needs, so each of the two
    /// ports gets at most half of the rest.
    pub fn new(open: Gauge, config: &Config) -> Self {
        let kept_back = 64 + 2 * config.io_threads() as u64 + 2 * MAX_TURNING_AWAY as u64;
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let affordable = (descriptors.saturating_sub(kept_back) / 2).max(1);
        let limit = affordable.min(config.limits.connections.get().into()) as i64;
        Self { open, turning_away: Gauge::default(), limit }
    }

    pub fn limit(&self) -> i64 {
        self.limit
    }

    /// Only one thread may call it.
    pub fn admit(&self) -> Option<ConnectionPermit> {
        let is_over_limit = self.open.get() >= self.limit;
        let counted_in = match is_over_limit {
            true if self.turning_away.get() >= MAX_TURNING_AWAY => return None,
            true => self.turning_away.clone(),
            false => self.open.clone(),
        };
        counted_in.inc();
        Some(ConnectionPermit { counted_in, is_over_limit })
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
        self.counted_in.dec();
    }
}
