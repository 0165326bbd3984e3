//! A map for what is remembered for a while: ended offers, jobs and holds, and the outcomes of commands.
//!
//! Expiry is checked on use. Dropping expired entries therefore changes no outcome, and needs
//! neither timers nor a place in the log.

use hexrank_protocol::codec::{Codec, DecodeError, Decoder};

use crate::Tick;
use crate::map::Map;

#[derive(Clone)]
pub(crate) struct Expiring<K, V> {
    /// Each value with the time at which it expires.
    entries: Map<K, (Tick, V)>,
    /// The key after which the next sweep goes on.
    swept_to: Option<K>,
    added_since_sweep: usize,
}

impl<K, V> Default for Expiring<K, V> {
    fn default() -> Self {
        Self { entries: Map::default(), swept_to: None, added_since_sweep: 0 }
    }
}

impl<K: Ord + Clone, V: Clone> Expiring<K, V> {
    pub fn get(&self, key: &K, now: Tick) -> Option<&V> {
        self.entries.get(key).filter(|(until, _)| now < *until).map(|(_, value)| value)
    }

    /// The number of entries, including the expired ones that have not been swept yet.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn insert(&mut self, key: K, value: V, until: Tick) {
        self.entries.insert(key, (until, value));
        self.added_since_sweep += 1;
    }

    /// Makes the entry last `until` then, and changes it. An absent or expired one starts from the default.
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

    /// Every entry, expired or not, with the time at which it expires.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V, Tick)> {
        self.entries.iter().map(|(key, (until, value))| (key, value, *until))
    }

    pub fn change_all(&mut self, mut change: impl FnMut(&mut V)) {
        for key in self.entries.clone().keys() {
            change(&mut self.entries[key].1);
        }
    }

    pub fn remove_expired(&mut self, now: Tick) {
        self.swept_to = None;
        self.sweep(now, self.len());
    }

    /// Removes the expired ones among the next entries. It looks at more than were added since the
    /// last call, so that it keeps up, but not at so many after a burst that it holds up the writer.
    pub fn sweep(&mut self, now: Tick, extra: usize) {
        let added = self.added_since_sweep.min(4096);
        self.added_since_sweep -= added;
        let sweep_len = extra + 4 * added;
        if sweep_len == 0 {
            return;
        }
        let from = self.swept_to.take();
        let mut expired = Vec::new();
        for (count, (key, (until, _))) in (1..=sweep_len).zip(self.entries.after(from.as_ref())) {
            if *until <= now {
                expired.push(key.clone());
            }
            if count == sweep_len {
                self.swept_to = Some(key.clone());
            }
        }
        for key in &expired {
            self.entries.remove(key);
        }
    }
}

impl<K: Codec + Ord + Clone, V: Codec + Clone> Codec for Expiring<K, V> {
    fn encode(&self, out: &mut Vec<u8>) {
        self.entries.encode(out);
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let entries: Map<K, (Tick, V)> = input.read()?;
        Ok(Self { added_since_sweep: entries.len(), entries, swept_to: None })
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
