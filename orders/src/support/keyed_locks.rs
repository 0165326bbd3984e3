//! Makes requests with the same key wait for each other, so that they do not each reserve
//! something. Between instances, the database's unique key decides.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

/// A lock lives for as long as somebody holds it or waits for it.
pub struct KeyedLocks<K>(parking_lot::Mutex<HashMap<K, Weak<Mutex<()>>>>);

impl<K> Default for KeyedLocks<K> {
    fn default() -> Self {
        Self(parking_lot::Mutex::default())
    }
}

impl<K: Hash + Eq> KeyedLocks<K> {
    pub async fn lock(&self, key: K) -> OwnedMutexGuard<()> {
        self.find_or_add(key).lock_owned().await
    }

    fn find_or_add(&self, key: K) -> Arc<Mutex<()>> {
        let mut locks = self.0.lock();
        // The keys of ended locks go when the table is full. Leaving it half empty keeps that rare.
        if locks.len() == locks.capacity() {
            locks.retain(|_, lock| lock.strong_count() > 0);
            let len = locks.len();
            locks.reserve(len);
        }
        let entry = locks.entry(key).or_default();
        let lock = entry.upgrade().unwrap_or_default();
        *entry = Arc::downgrade(&lock);
        lock
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_held_lock_stays_and_ended_ones_are_forgotten() {
        let locks = KeyedLocks::default();
        let held = locks.lock(0).now_or_never().unwrap();
        (1..10_000).for_each(|key| drop(locks.lock(key).now_or_never().unwrap()));
        assert!(locks.lock(0).now_or_never().is_none() && locks.0.lock().len() < 100);
        drop(held);
        assert!(locks.lock(0).now_or_never().is_some());
    }
}
