//! Decides whether the server has room for one more connection, request, subscriber or buffer.
//!
//! The counts here are the truth. `/metrics` copies them when it is read.

mod connections;
mod contention;
mod count;
mod memory;

pub use connections::{ConnectionLimit, ConnectionPermit, RETRY_ACCEPT_AFTER};
pub use contention::Contention;
pub use count::Count;
pub use memory::{ALLOWANCE, MemoryBudget, MemoryCharge};

use crate::config::Config;
use count::BoundedCount;

pub struct Admission {
    /// The requests that the writer or the cluster has been given and has not yet answered.
    pub backlog: BoundedCount,
    /// The requests for events that the feed has been given and has not yet answered.
    pub subscriptions: BoundedCount,
    pub memory: MemoryBudget,
    pub binary_connections: ConnectionLimit,
    pub http_connections: ConnectionLimit,
}

impl Admission {
    pub fn new(config: &Config) -> Self {
        let limits = &config.limits;
        let connections = || ConnectionLimit::new(limits.connections.get(), config.io_threads());
        Self {
            backlog: BoundedCount::new(limits.backlog.get().into()),
            subscriptions: BoundedCount::new(limits.subscriptions.get().into()),
            memory: MemoryBudget::new(limits.buffers_mb.get()),
            binary_connections: connections(),
            http_connections: connections(),
        }
    }

    /// Whether the backlog has room for a request of a fleet that has `own` in it already.
    #[inline]
    pub fn has_room_for_commands(&self, own: &Count) -> bool {
        self.has_room(own, self.backlog.limit)
    }

    /// Pings are shed once the backlog is half full, which leaves the other half for commands.
    #[inline]
    pub fn has_room_for_pings(&self, own: &Count) -> bool {
        self.has_room(own, (self.backlog.limit + 1) / 2)
    }

    /// Each fleet has a small share beyond the limit, so that one fleet cannot shut out the others.
    #[inline]
    fn has_room(&self, own: &Count, limit: i64) -> bool {
        const SHARES: i64 = 256;
        self.backlog.used.get() < limit || own.get() < limit / SHARES
    }
}
