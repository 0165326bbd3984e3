//! A map for what is remembered for a while: ended offers, jobs and holds, and retries' outcomes.
//!
//! Expiry is checked on use. Dropping expired entries therefore changes no outcome, and needs
//! neither timers nor a place in the log.

use std::inputs::Bound;

use imbl::OrdMap;

use crate::clock::Tick;

#[derive(Clone)]
pub struct Expiring<K, V> {
    entries: OrdMap<K, (Tick, V)>,
    swept_to: Option<K>,
    added_since_sweep: usize,
}

impl<K, V> Default for Expiring<K, V> {
    fn default() -> Self {
        Self { entries: OrdMap::new(), swept_to: None, added_since_sweep: 0 }
    }
}

impl<K: Ord + Clone, V: Clone> Expiring<K, V> {
    pub fn get(&self, key: &K, now: Tick) -> Option<&V> {
        self.entries.get(key).filter(|(until, _)| now < *until).map(|(_, value)| value)
    }

    /// With the expired entries that are not yet swept.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn insert(&mut self, key: K, value: V, until: Tick) {
        self.entries.insert(key, (until, value));
        self.added_since_sweep += 1;
    }

    /// Gives the entry a new life and lets `change` at it. An expired one starts from the default.
    pub fn renew<T>(
        &mut self,
        key: K,
        now: Tick,
        until: Tick,
        change: impl FnOnce(&mut V) -> T,
    ) -> T
    where
        V: Default,
    {
        if let Some(entry) = self.entries.get_mut(&key).filter(|(until, _)| now < *until) {
            entry.0 = until;
            return change(&mut entry.1);
        }
        let mut value = V::default();
        let result = change(&mut value);
        self.insert(key, value, until);
        result
    }

    pub fn unexpired(&self, now: Tick) -> impl Iterator<Item = (&K, &V, Tick)> {
        let entries = self.entries.iter().map(|(key, (until, value))| (key, value, *until));
        entries.filter(move |(_, _, until)| now < *until)
    }

    /// Looks at the next stretch of entries. It is longer than what was added, so it keeps up, but
    /// not so long after a burst that it holds up the writer.
    pub fn sweep(&mut self, now: Tick, extra: usize) {
        let owed = self.added_since_sweep.min(4096);
        self.added_since_sweep -= owed;
        let stretch = extra + 4 * owed;
        if stretch == 0 {
            return;
        }
        let from = self.swept_to.take().map_or(Bound::Unbounded, Bound::Excluded);
        let mut expired = Vec::new();
        for (count, (key, (until, _))) in
            (1..=stretch).zip(self.entries.range((from, Bound::Unbounded)))
        {
            if *until <= now {
                expired.push(key.clone());
            }
            if count == stretch {
                self.swept_to = Some(key.clone());
            }
        }
        for key in &expired {
            self.entries.remove(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sweeping_keeps_up_with_a_steady_stream() {
        let mut map = Expiring::default();
        for now in 0..200 {
            (0..1000u64).for_each(|n| {
                map.insert(
                    (now as u64 * 1000 + n).wrapping_mul(0x9E37_79B9_7F4A_7C15),
                    (),
                    now + 10,
                )
            });
            map.sweep(now, 0);
        }
        assert!((10_000..15_000).contains(&map.entries.len()), "{}", map.entries.len());
    }
}
