//! A map for what is remembered for a while: ended offers, jobs and holds, and the outcomes of commands.
//!
//! Expiry is checked on use. Dropping expired entries therefore changes no outcome, and needs
//! neither timers nor a place in the log.
//!
//! The entries of one map all last about equally long. So they are kept in the order in which they
//! came, are dropped from the front, and are found through a hash table of their positions.

use std::hash::{BuildHasher, Hash};
use std::sync::OnceLock;

use foldhash::quality::RandomState;
use hashbrown::HashTable;
use hexrank_protocol::codec::{Codec, DecodeError, Decoder, encode_len};

use crate::Tick;
use crate::table::Table;

/// There are enough shards that growing one takes well under a millisecond at ten million entries.
const SHARDS: usize = 256;
/// An entry that is renewed goes to the back at most once in this time.
const REQUEUE_MS: Tick = 1000;

pub(crate) struct Expiring<K, V> {
    /// An entry that has been replaced or renewed leaves a gap.
    entries: Table<Option<Entry<K, V>>>,
    /// The positions that may hold entries.
    front: usize,
    back: usize,
    len: usize,
    added_since_sweep: usize,
    /// Renewals come in runs for one key, which then need not be hashed.
    last_renewed: usize,
    /// When the entry that was given last expires.
    last_until: Tick,
    /// A clone starts without it, since a snapshot looks nothing up.
    index: OnceLock<Index>,
}

#[derive(Clone)]
struct Entry<K, V> {
    key: K,
    until: Tick,
    value: V,
}

struct Index {
    hasher: RandomState,
    shards: Box<[HashTable<IndexEntry>; SHARDS]>,
}

/// The hash is kept, so that a table can grow without reading any key.
#[derive(Clone, Copy, PartialEq)]
struct IndexEntry {
    hash: u32,
    /// The lowest bits of the position, which tell it apart from all others in use.
    position: u32,
}

impl Index {
    #[inline]
    fn hash(&self, key: &impl Hash) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    /// Returns the shard, and a hash for its table, which uses the highest and the lowest bits.
    #[inline]
    fn locate(hash: u32) -> (usize, u64) {
        let rest = u64::from(hash) / SHARDS as u64;
        (hash as usize % SHARDS, rest << 40 | rest)
    }

    #[inline]
    fn add(&mut self, key: &impl Hash, position: usize) {
        let entry = IndexEntry { hash: self.hash(key), position: position as u32 };
        let (shard, table_hash) = Self::locate(entry.hash);
        self.shards[shard].insert_unique(table_hash, entry, |entry| Self::locate(entry.hash).1);
    }

    fn remove(&mut self, key: &impl Hash, position: usize) {
        let entry = IndexEntry { hash: self.hash(key), position: position as u32 };
        let (shard, table_hash) = Self::locate(entry.hash);
        let found = self.shards[shard].find_entry(table_hash, |other| *other == entry);
        found.ok().expect("every entry is in the index").remove();
    }
}

impl<K, V> Default for Expiring<K, V> {
    fn default() -> Self {
        let (entries, index) = Default::default();
        Self {
            entries,
            front: 0,
            back: 0,
            len: 0,
            added_since_sweep: 0,
            last_renewed: 0,
            last_until: 0,
            index,
        }
    }
}

impl<K: Clone, V: Clone> Clone for Expiring<K, V> {
    fn clone(&self) -> Self {
        Self { entries: self.entries.clone(), index: OnceLock::new(), ..*self }
    }
}

impl<K: Hash + Ord + Clone, V: Clone> Expiring<K, V> {
    #[inline]
    pub fn get(&self, key: &K, now: Tick) -> Option<&V> {
        let (_, entry) = self.find(key)?;
        (now < entry.until).then_some(&entry.value)
    }

    /// The number of entries, including the expired ones that have not been swept yet.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn insert(&mut self, key: K, value: V, until: Tick) {
        if let Some((position, _)) = self.find(&key) {
            self.take(position);
        }
        self.push(Entry { key, until, value });
    }

    /// Makes the entry last `until` then, and returns it. An absent or expired one starts from the default.
    #[inline]
    pub fn renew(&mut self, key: K, now: Tick, until: Tick) -> &mut V
    where
        V: Default,
    {
        let position = match self.find(&key) {
            Some((position, entry))
                if now < entry.until && entry.until / REQUEUE_MS == until / REQUEUE_MS =>
            {
                position
            }
            found => {
                let old =
                    found.map(|(position, _)| position).and_then(|position| self.take(position));
                let value =
                    old.filter(|old| now < old.until).map(|old| old.value).unwrap_or_default();
                self.push(Entry { key, until, value })
            }
        };
        let entry =
            self.entries.get_mut(position).as_mut().expect("it has just been found or added");
        (entry.until, self.last_renewed) = (until, position);
        &mut entry.value
    }

    /// Every entry, expired or not, with the time at which it expires.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V, Tick)> {
        self.positioned().map(|(_, entry)| (&entry.key, &entry.value, entry.until))
    }

    /// Puts the entries in an order that follows from them alone.
    pub fn sort(&mut self) {
        let mut entries = Vec::from_iter(self.positioned().map(|(_, entry)| entry));
        entries.sort_unstable_by_key(|entry| (entry.until, &entry.key));
        let mut sorted = Self::default();
        // The index is made now, so that no command has to wait for it.
        sorted.index();
        entries.into_iter().for_each(|entry| _ = sorted.push(entry.clone()));
        *self = sorted;
    }

    /// Changes some of the values, and copies no memory that holds only others.
    pub fn change_where(
        &mut self,
        mut is_chosen: impl FnMut(&K, &V) -> bool,
        change: impl Fn(&mut V),
    ) {
        let chosen = self.positioned().filter(|(_, entry)| is_chosen(&entry.key, &entry.value));
        for position in Vec::from_iter(chosen.map(|(position, _)| position)) {
            self.entries.get_mut(position).iter_mut().for_each(|entry| change(&mut entry.value));
        }
    }

    pub fn remove_expired(&mut self, now: Tick) {
        self.remove_where(|_, until| until <= now);
    }

    pub fn remove_where(&mut self, is_chosen: impl Fn(&V, Tick) -> bool) {
        let chosen = self.positioned().filter(|(_, entry)| is_chosen(&entry.value, entry.until));
        for position in Vec::from_iter(chosen.map(|(position, _)| position)) {
            self.take(position);
        }
    }

    /// Removes expired entries from the front. It may remove more than were added since the last
    /// call, so that it keeps up, but not so many after a burst that it holds up the writer.
    pub fn sweep(&mut self, now: Tick, extra: usize) {
        self.sweep_also(now, extra, |_| false);
    }

    /// Sweeps, and removes the entries that `is_dropped` chooses as if they had expired.
    pub fn sweep_also(&mut self, now: Tick, extra: usize, is_dropped: impl Fn(&V) -> bool) {
        let is_wanted = |entry: &Entry<K, V>| now < entry.until && !is_dropped(&entry.value);
        let added = self.added_since_sweep.min(4096);
        self.added_since_sweep -= added;
        for position in (self.front..self.back).take(extra + 4 * added) {
            let wanted = self.entries.get(position).as_ref().filter(|entry| is_wanted(entry));
            if wanted.is_some_and(|entry| entry.until <= self.last_until.saturating_add(REQUEUE_MS))
            {
                break;
            }
            // An entry from before the time to remember was shortened must not keep the later ones.
            if let Some(entry) = self.take(position).filter(is_wanted) {
                self.put_at_back(entry);
            }
            self.front += 1;
        }
        self.entries.drop_before(self.front);
    }

    #[inline]
    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let shards = Box::new(std::array::from_fn(|_| HashTable::new()));
            let mut index = Index { hasher: RandomState::default(), shards };
            self.positioned().for_each(|(position, entry)| index.add(&entry.key, position));
            index
        })
    }

    #[inline]
    fn find(&self, key: &K) -> Option<(usize, &Entry<K, V>)> {
        if let Some(entry) =
            self.entries.get(self.last_renewed).as_ref().filter(|entry| entry.key == *key)
        {
            return Some((self.last_renewed, entry));
        }
        let index = self.index();
        let hash = index.hash(key);
        let (shard, table_hash) = Index::locate(hash);
        let mut candidates =
            index.shards[shard].iter_hash(table_hash).filter(|found| found.hash == hash);
        candidates.find_map(|found| {
            let position = self.front + found.position.wrapping_sub(self.front as u32) as usize;
            Some((position, self.entries.get(position).as_ref().filter(|entry| entry.key == *key)?))
        })
    }

    fn positioned(&self) -> impl Iterator<Item = (usize, &Entry<K, V>)> {
        self.entries.iter().filter_map(|(position, entry)| Some((position, entry.as_ref()?)))
    }

    #[inline]
    fn push(&mut self, entry: Entry<K, V>) -> usize {
        (self.last_until, self.added_since_sweep) = (entry.until, self.added_since_sweep + 1);
        self.put_at_back(entry)
    }

    #[inline]
    fn put_at_back(&mut self, entry: Entry<K, V>) -> usize {
        let position = self.back;
        self.index.get_mut().into_iter().for_each(|index| index.add(&entry.key, position));
        *self.entries.get_mut(position) = Some(entry);
        (self.back, self.len) = (position + 1, self.len + 1);
        position
    }

    fn take(&mut self, position: usize) -> Option<Entry<K, V>> {
        let entry = self.entries.get_mut(position).take()?;
        self.index.get_mut().into_iter().for_each(|index| index.remove(&entry.key, position));
        self.len -= 1;
        Some(entry)
    }
}

impl<K: Codec + Hash + Ord + Clone, V: Codec + Clone> Codec for Expiring<K, V> {
    fn encode(&self, out: &mut Vec<u8>) {
        encode_len(self.len, out);
        for (key, value, until) in self.iter() {
            key.encode(out);
            until.encode(out);
            value.encode(out);
        }
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let mut map = Self::default();
        for _ in 0..input.read_len()? {
            let (key, (until, value)) = input.read()?;
            map.insert(key, value, until);
        }
        Ok(map)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::{RngExt, SeedableRng, rngs::StdRng};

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
        assert!((10_000..15_000).contains(&map.len()), "{}", map.len());
    }

    #[test]
    fn an_entry_that_is_renewed_for_ever_does_not_keep_the_others() {
        let mut map = Expiring::<Tick, u32>::default();
        for now in 1..100_000 {
            *map.renew(0, now, now + 5000) += 1;
            map.insert(now, 0, now + 5000);
            map.sweep(now, 0);
        }
        assert!(map.len() <= 6001 && map.get(&0, 100_000) == Some(&99_999), "{}", map.len());
    }

    #[test]
    fn entries_that_last_long_do_not_keep_later_ones_that_do_not() {
        let mut map = Expiring::default();
        (0..1000).for_each(|key| map.insert(-key, (), 86_400_000));
        for now in 1..20_000 {
            map.insert(now, (), now + 100);
            map.sweep(now, 0);
        }
        assert!(map.len() < 2000 && map.get(&-999, 20_000).is_some(), "{}", map.len());
    }

    #[test]
    fn it_agrees_with_a_plain_map_and_its_clones_stay_as_they_were() {
        let mut random = StdRng::seed_from_u64(1);
        // Positions pass 2^32 on the way, of which the index keeps only the lowest bits.
        let first = u32::MAX as usize - 5000;
        let mut map = Expiring::<u32, u32> { front: first, back: first, ..Expiring::default() };
        map.entries.drop_before(first);
        let mut model = BTreeMap::new();
        let mut earlier = (map.clone(), model.clone(), 0);
        for now in 0..50_000 {
            let (key, until) = (random.random_range(0..2000), now + random.random_range(1..3000));
            model.retain(|other, (_, until)| *other != key || now < *until);
            let expected = model.entry(key).or_insert((0, until));
            assert_eq!(map.get(&key, now).copied().unwrap_or(0), expected.0);
            *expected = (expected.0 + 1, until);
            match random.random() {
                true => map.insert(key, expected.0, until),
                false => *map.renew(key, now, until) += 1,
            }
            map.sweep(now, 1);
            if now % 1000 == 0 {
                let (clone, model, then) =
                    std::mem::replace(&mut earlier, (map.clone(), model.clone(), now));
                for (key, (value, until)) in &model {
                    assert_eq!(clone.get(key, then), Some(value).filter(|_| then < *until));
                }
            }
        }
    }
}
