//! Whether this node leads its cluster, and how fresh its state is. The cluster's thread writes
//! this, and the threads that serve requests read it without a lock.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::watch;
use tokio::time::Instant;

use super::contacts::Contacts;

pub struct Leadership {
    /// The other times are microseconds after this one, and 0 means never.
    opened_at: Instant,
    leads_until: AtomicU64,
    fresh_at: AtomicU64,
    /// This number rises whenever this node may have stopped being the leader.
    generation: watch::Sender<u64>,
    addresses: ArcSwap<Vec<String>>,
    pub contacts: Contacts,
}

impl Leadership {
    pub fn new(addresses: Vec<String>) -> Self {
        Self {
            opened_at: Instant::now(),
            leads_until: AtomicU64::new(0),
            fresh_at: AtomicU64::new(0),
            generation: watch::Sender::new(0),
            addresses: ArcSwap::from_pointee(addresses),
            contacts: Contacts::default(),
        }
    }

    /// Whether this node holds the lease, during which a majority elects nobody else. A process
    /// that wakes from a pause finds that its lease has run out.
    pub fn is_leading(&self) -> bool {
        self.leads_until.load(Acquire) > self.micros(Instant::now())
    }

    pub fn staleness(&self) -> Option<Duration> {
        if self.is_leading() {
            return Some(Duration::ZERO);
        }
        let fresh_at = Some(self.fresh_at.load(Acquire)).filter(|fresh_at| *fresh_at > 0)?;
        Some(Duration::from_micros(self.micros(Instant::now()).saturating_sub(fresh_at)))
    }

    /// Returns the addresses of all nodes, with the leader's first.
    pub fn addresses(&self) -> Vec<String> {
        Vec::clone(&self.addresses.load())
    }

    pub fn set_addresses(&self, addresses: Vec<String>) {
        self.addresses.store(Arc::new(addresses));
    }

    /// Notes that this node has everything that any leader had acknowledged by `time`.
    pub fn note_fresh(&self, time: Instant) {
        self.fresh_at.fetch_max(self.micros(time), Release);
    }

    pub fn generation(&self) -> u64 {
        *self.generation.borrow()
    }

    /// Extends the lease, unless the node has resigned since `generation` was read. Only the
    /// cluster's thread calls this and [`resign`](Self::resign), so the two cannot race.
    pub fn extend(&self, generation: u64, until: Instant) {
        if self.generation() == generation {
            self.leads_until.store(self.micros(until), Release);
        }
    }

    pub fn resign(&self) {
        self.leads_until.store(0, Release);
        self.generation.send_modify(|generation| *generation += 1);
    }

    pub async fn ended(&self, generation: u64) {
        let _ = self.generation.subscribe().wait_for(|current| *current != generation).await;
    }

    fn micros(&self, time: Instant) -> u64 {
        (time - self.opened_at).as_micros() as u64
    }
}
