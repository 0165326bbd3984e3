//! The table that gives each courier id a slot, which the positions and the engine both use. Looking an id up takes no lock.

use std::hash::BuildHasher;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwap;
use foldhash::SharedSeed;
use foldhash::quality::SeedableRandomState;
use hexrank_engine::{CourierIds, Slot};
use hexrank_protocol::Id;

use super::arena::{Arena, Indexes};
use crate::cache::prefetch;
use crate::sync::{AtomicU32, AtomicU64, Mutex};

/// A slot must fit in the 24 bits that a bucket, and the log of moves, have for it.
pub const MAX_COURIERS: u32 = 1 << 24;

/// There are enough shards that growing one takes well under a millisecond at a million couriers.
const SHARDS: usize = 256;

const HEAD_WORDS: usize = 2;
const TAIL_WORDS: usize = 7;
const WORDS: usize = HEAD_WORDS + TAIL_WORDS;

/// A bucket in use has a mark from the hash, which is never 0, above the slot.
const EMPTY: u32 = 0;
const REMOVED: u32 = 1;

pub struct Roster {
    hasher: SeedableRandomState,
    shards: Box<[Shard; SHARDS]>,
    /// An id's length and first 15 bytes.
    heads: Arena<[AtomicU64; HEAD_WORDS]>,
    /// The rest of each id. A fleet with short ids never touches it, so it takes no memory.
    tails: Arena<[AtomicU64; TAIL_WORDS]>,
    slots: Indexes,
    removals: AtomicU64,
}

struct Shard {
    /// A hash table with open addressing and linear probing. It always has an empty bucket.
    buckets: ArcSwap<Box<[AtomicU32]>>,
    /// How many buckets are not empty. Writers hold this lock.
    filled: Mutex<usize>,
}

/// An id as it is stored: a byte for the length, the text, and zeros.
pub struct Key([[u8; 8]; WORDS]);

#[derive(Clone, Copy, Default)]
pub struct Hash(u64);

impl Key {
    /// `text` is at most as long as an id.
    #[inline]
    pub fn new(text: impl AsRef<[u8]>) -> Self {
        let (text, mut key) = (text.as_ref(), Self([[0; 8]; WORDS]));
        let bytes = key.0.as_flattened_mut();
        bytes[0] = text.len() as u8;
        bytes[1..=text.len()].copy_from_slice(text);
        key
    }

    #[inline]
    pub fn of(id: &Id) -> Self {
        Self::new(id.as_str())
    }

    #[inline]
    fn text(&self) -> &[u8] {
        &self.0.as_flattened()[1..=usize::from(self.0[0][0])]
    }

    #[inline]
    fn words(&self) -> impl DoubleEndedIterator<Item = (usize, u64)> {
        (0..self.text().len() / 8 + 1).map(|at| (at, u64::from_le_bytes(self.0[at])))
    }
}

impl Hash {
    pub(super) fn shard(self) -> usize {
        self.0 as usize % SHARDS
    }

    fn entry(self, slot: Slot) -> u32 {
        u32::from((self.0 >> 56) as u8).max(1) * MAX_COURIERS + slot.0
    }

    #[inline]
    fn probe(self, buckets: &[AtomicU32]) -> impl Iterator<Item = &AtomicU32> {
        let mask = buckets.len() - 1;
        (self.0 as usize / SHARDS % (1 << 24)..).map(move |at| &buckets[at & mask])
    }

    /// The slots whose ids may have this hash.
    #[inline]
    fn candidates(self, buckets: &[AtomicU32]) -> impl Iterator<Item = Slot> {
        let entries = self
            .probe(buckets)
            .map(|bucket| bucket.load(Acquire))
            .take_while(|entry| *entry != EMPTY);
        entries.filter(move |entry| *entry == self.entry(slot_in(*entry))).map(slot_in)
    }

    fn place(self, buckets: &[AtomicU32], slot: Slot) {
        let free = self.probe(buckets).find(|bucket| bucket.load(Relaxed) == EMPTY);
        free.expect("probing is endless").store(self.entry(slot), Release);
    }
}

/// Callers choose the ids, so they must not be able to tell which ones collide. foldhash's own
/// seeds come from addresses and the clock, and SipHash is too slow for every ping.
fn secret_hasher() -> SeedableRandomState {
    static SHARED: LazyLock<SharedSeed> = LazyLock::new(|| SharedSeed::from_u64(rand::random()));
    SeedableRandomState::with_seed(rand::random(), &SHARED)
}

fn slot_in(entry: u32) -> Slot {
    Slot(entry % MAX_COURIERS)
}

impl Shard {
    /// Replaces the buckets with ones that are at most half full. Returns how many are filled.
    fn rebuild(&self, entries: &[(Hash, Slot)]) -> usize {
        let len = (entries.len() * 2).next_power_of_two().max(8);
        let buckets: Box<[_]> = std::iter::repeat_with(AtomicU32::default).take(len).collect();
        entries.iter().for_each(|(hash, slot)| hash.place(&buckets, *slot));
        self.buckets.store(Arc::new(buckets));
        entries.len()
    }
}

impl Default for Roster {
    fn default() -> Self {
        let shard = |_| Shard { buckets: ArcSwap::default(), filled: Mutex::new(0) };
        let roster = Self {
            hasher: secret_hasher(),
            shards: Box::new(std::array::from_fn(shard)),
            heads: Arena::new(MAX_COURIERS),
            tails: Arena::new(MAX_COURIERS),
            slots: Indexes::new(0, MAX_COURIERS),
            removals: AtomicU64::new(0),
        };
        roster.finish_loading();
        roster
    }
}

impl Roster {
    #[inline]
    pub fn hash(&self, text: &[u8]) -> Hash {
        Hash(self.hasher.hash_one(text))
    }

    /// Only the writer removes ids. Any other thread must check the answer with
    /// [`holds`](Self::holds) once it has the courier's lock.
    #[inline]
    pub fn find(&self, key: &Key) -> Option<Slot> {
        let hash = self.hash(key.text());
        let buckets = self.shards[hash.shard()].buckets.load();
        hash.candidates(&buckets).find(|slot| self.holds(*slot, key))
    }

    /// Finds the id or adds it. `None` if the roster is full.
    #[inline]
    pub fn find_or_add(&self, key: &Key) -> Option<Slot> {
        self.find(key).or_else(|| self.add(key))
    }

    #[inline]
    pub fn holds(&self, slot: Slot, key: &Key) -> bool {
        key.words().all(|(at, word)| self.word(slot, at).load(Acquire) == word)
    }

    #[inline]
    pub fn prefetch_bucket(&self, hash: Hash) {
        hash.probe(&self.shards[hash.shard()].buckets.load()).take(1).for_each(prefetch);
    }

    /// Guesses the slot of the id with this hash without reading any id, and is nearly always right.
    #[inline]
    pub fn guess(&self, hash: Hash) -> Option<Slot> {
        hash.candidates(&self.shards[hash.shard()].buckets.load()).next()
    }

    #[inline]
    pub fn prefetch_id(&self, slot: Slot) {
        prefetch(self.heads.get(slot.0));
    }

    /// Returns the id in the slot, or `None` if the slot is free.
    #[inline]
    pub fn id(&self, slot: Slot) -> Option<Id> {
        Id::new(str::from_utf8(self.key(slot).text()).ok()?).ok()
    }

    /// Counts the ids removed so far. While the count stays the same, no slot passes to another courier.
    pub fn removals(&self) -> u64 {
        self.removals.load(Acquire)
    }

    /// Frees the slot. The caller must hold the courier's lock.
    pub fn remove(&self, slot: Slot) {
        let key = self.key(slot);
        if key.text().is_empty() {
            return;
        }
        self.removals.fetch_add(1, AcqRel);
        let hash = self.hash(key.text());
        let shard = &self.shards[hash.shard()];
        let (_writing, buckets) = (shard.filled.lock(), shard.buckets.load());
        let bucket = hash.probe(&buckets).find(|bucket| bucket.load(Acquire) == hash.entry(slot));
        bucket.expect("probing is endless").store(REMOVED, Release);
        self.word(slot, 0).store(0, Release);
        self.slots.give_back(slot.0);
    }

    /// Every slot that is or was in use.
    pub fn slots(&self) -> impl ExactSizeIterator<Item = Slot> + use<> {
        (0..self.slots.end()).map(Slot)
    }

    /// Gives a slot to an id that has none. It is not found before
    /// [`finish_loading`](Self::finish_loading).
    #[inline]
    pub fn load(&self, key: &Key) -> Option<Slot> {
        let slot = Slot(self.slots.take()?);
        // The word with the length goes last, so a half-written id matches nothing.
        key.words().rev().for_each(|(at, word)| self.word(slot, at).store(word, Release));
        Some(slot)
    }

    /// Makes the loaded ids findable. No slot may have been freed yet, and no other thread may be
    /// using the table.
    pub fn finish_loading(&self) {
        let share = self.slots().len() / SHARDS * 9 / 8;
        let mut entries: [_; SHARDS] = std::array::from_fn(|_| Vec::with_capacity(share));
        for (hash, slot) in self.slots().map(|slot| self.hashed(slot)) {
            entries[hash.shard()].push((hash, slot));
        }
        for (shard, entries) in self.shards.iter().zip(entries) {
            *shard.filled.lock() = shard.rebuild(&entries);
        }
    }

    #[cold]
    fn add(&self, key: &Key) -> Option<Slot> {
        let hash = self.hash(key.text());
        let shard = &self.shards[hash.shard()];
        let mut filled = shard.filled.lock();
        if let Some(slot) = self.find(key) {
            return Some(slot);
        }
        let (slot, buckets) = (self.load(key)?, shard.buckets.load_full());
        hash.place(&buckets, slot);
        *filled += 1;
        if *filled * 4 > buckets.len() * 3 {
            let used =
                buckets.iter().map(|bucket| bucket.load(Acquire)).filter(|entry| *entry > REMOVED);
            *filled = shard.rebuild(&Vec::from_iter(used.map(|entry| self.hashed(slot_in(entry)))));
        }
        Some(slot)
    }

    #[inline]
    fn hashed(&self, slot: Slot) -> (Hash, Slot) {
        (self.hash(self.key(slot).text()), slot)
    }

    #[inline]
    fn key(&self, slot: Slot) -> Key {
        let mut key = Key([[0; 8]; WORDS]);
        for (word, stored) in key.0.iter_mut().zip(self.heads.get(slot.0)) {
            *word = stored.load(Acquire).to_le_bytes();
        }
        for at in HEAD_WORDS..=key.text().len() / 8 {
            key.0[at] = self.word(slot, at).load(Acquire).to_le_bytes();
        }
        key
    }

    #[inline]
    fn word(&self, slot: Slot, at: usize) -> &AtomicU64 {
        match at.checked_sub(HEAD_WORDS) {
            None => &self.heads.get(slot.0)[at],
            Some(in_tail) => &self.tails.get(slot.0)[in_tail],
        }
    }
}

impl CourierIds for Roster {
    fn slot_of(&self, courier_id: &Id, likely: Option<Slot>) -> Option<Slot> {
        let key = Key::of(courier_id);
        likely.filter(|slot| self.holds(*slot, &key)).or_else(|| self.find(&key))
    }

    fn slot_or_add(&self, courier_id: &Id) -> Option<Slot> {
        self.find_or_add(&Key::of(courier_id))
    }

    fn id_of(&self, slot: Slot) -> Option<Id> {
        self.id(slot)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn it_agrees_with_a_hash_map_for_ids_of_every_length() {
        let (roster, mut model) = (Roster::default(), HashMap::new());
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..200_000 {
            let (number, width) = (random.random_range(0..100), random.random_range(1..=64));
            let id = Id::new(format!("{number:\0>width$}")).unwrap();
            let key = Key::of(&id);
            assert_eq!(roster.find(&key), model.get(&id).copied());
            if let Some(slot) = model.remove(&id) {
                assert_eq!(roster.id(slot), Some(id));
                roster.remove(slot);
            } else {
                model.insert(id, roster.find_or_add(&key).unwrap());
            }
        }
        assert!(roster.slots().len() <= 6400, "freed slots are reused");
    }

    #[test]
    fn ids_chosen_to_crowd_one_roster_are_spread_out_in_the_next() {
        let [studied, attacked] = [(); 2].map(|()| Roster::default());
        let shard = |roster: &Roster, id: &String| roster.hash(id.as_bytes()).shard();
        let crowd = (0..).map(|n| format!("c{n}")).filter(|id| shard(&studied, id) == 0).take(2560);
        let mut counts = [0; SHARDS];
        crowd.for_each(|id| counts[shard(&attacked, &id)] += 1);
        assert!(counts.iter().all(|count| *count < 100), "{counts:?}");
    }

    #[test]
    fn threads_that_add_the_same_ids_get_the_same_slots() {
        let roster = Roster::default();
        let add_all =
            || (0..20_000).map(|n| roster.find_or_add(&Key::of(&n.into()))).collect::<Vec<_>>();
        let (first, second) = std::thread::scope(|scope| {
            let other = scope.spawn(add_all);
            (add_all(), other.join().unwrap())
        });
        assert!(first == second && roster.slots().len() == 20_000);
    }
}
