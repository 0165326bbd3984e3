//! The shared counts on which admission is decided.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

/// How much of something is in use. Clones share one count, which lives apart from its owner so
/// that writing it does not evict the fields that every request reads.
#[derive(Clone, Default)]
pub struct Count(Arc<AtomicI64>);

/// A count with a limit. Checking and adding are separate steps, so threads that race may pass the
/// limit by one each.
pub struct BoundedCount {
    pub used: Count,
    pub limit: i64,
}

impl Count {
    #[inline]
    pub fn get(&self) -> i64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn add(&self, amount: i64) {
        self.0.fetch_add(amount, Relaxed);
    }

    #[inline]
    pub fn subtract(&self, amount: i64) {
        self.0.fetch_sub(amount, Relaxed);
    }
}

impl BoundedCount {
    pub fn new(limit: i64) -> Self {
        Self { used: Count::default(), limit }
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.used.get() < self.limit
    }
}
