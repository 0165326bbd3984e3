//! Whether several fleets compete for a thread, which then serves each for only a moment at a time.

use hexrank_engine::{FleetKey, Tick};

/// Fleets compete until one has had the thread to itself for this long.
const ALONE_FOR_MS: Tick = 10_000;

#[derive(Default)]
pub struct Contention {
    last_served: FleetKey,
    ends_at: Tick,
}

impl Contention {
    /// Notes that the thread has work for this fleet.
    #[inline]
    pub fn note(&mut self, fleet: FleetKey, uptime: Tick) {
        if std::mem::replace(&mut self.last_served, fleet) != fleet {
            self.ends_at = uptime + ALONE_FOR_MS;
        }
    }

    pub fn is_on(&self, uptime: Tick) -> bool {
        uptime < self.ends_at
    }
}
