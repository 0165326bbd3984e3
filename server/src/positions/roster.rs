//! The table that gives each courier id a slot, which the positions and the engine both use. Looking an id up takes no lock.

use std::hash::BuildHasher;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, LazyLock};

use arc_swap::{ArcSwap, Guard};
use foldhash::SharedSeed;
use foldhash::quality::SeedableRandomState;
use hexrank_engine::storage::{Format, load_snapshot};
use hexrank_engine::{CourierIds, Slot, State};
use hexrank_protocol::Id;

use super::arena::{Arena, Indexes};
use super::key::{Key, TAIL_WORDS};
use super::record::CourierRecord;
use crate::cache::prefetch;
use crate::sync::{AtomicU32, AtomicU64, Mutex};

/// A slot must fit in the 24 bits that a bucket, and the log of moves, have for it.
pub const MAX_COURIERS: u32 = 1 << 24;

/// There are enough shards that growing one takes well under a millisecond at a million couriers.
const SHARDS: usize = 256;

/// A bucket in use has a mark from the hash, which is never 0, above the slot.
const EMPTY: u32 = 0;
const REMOVED: u32 = 1;

/// A hash table with open addressing and linear probing. It always has an empty bucket.
type Buckets = Arc<[AtomicU32]>;

pub struct Roster {
    hasher: SeedableRandomState,
    /// The shards are published together, so that a batch of look-ups loads them only once.
    shards: ArcSwap<[Buckets; SHARDS]>,
    /// How many buckets of each shard are not empty. A shard's writers hold its lock.
    filled: Box<[Mutex<usize>; SHARDS]>,
    /// The head of each id is in the courier's record, so that one cache line serves for both.
    records: Arena<CourierRecord>,
    /// A fleet with short ids or UUIDs never touches the tails, so they take no memory.
    tails: Arena<[AtomicU64; TAIL_WORDS]>,
    slots: Indexes,
    /// The slots that have been given out since they were last taken, while anybody watches.
    additions: Mutex<Option<Vec<Slot>>>,
}

#[derive(Clone, Copy, Default)]
pub struct Hash(u64);

impl Hash {
    #[inline]
    pub(super) fn shard(self) -> usize {
        self.0 as usize % SHARDS
    }

    #[inline]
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
    fn candidates(self, shards: &[Buckets; SHARDS]) -> impl Iterator<Item = Slot> {
        let entries = self
            .probe(&shards[self.shard()])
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

#[inline]
fn slot_in(entry: u32) -> Slot {
    Slot(entry % MAX_COURIERS)
}

/// Makes buckets that the entries fill by at most half.
fn buckets_for(entries: &[(Hash, Slot)]) -> Buckets {
    let len = (entries.len() * 2).next_power_of_two().max(8);
    let buckets: Buckets = (0..len).map(|_| AtomicU32::new(EMPTY)).collect();
    entries.iter().for_each(|(hash, slot)| hash.place(&buckets, *slot));
    buckets
}

impl Default for Roster {
    fn default() -> Self {
        Self {
            hasher: secret_hasher(),
            shards: ArcSwap::from_pointee(std::array::from_fn(|_| buckets_for(&[]))),
            filled: Box::new(std::array::from_fn(|_| Mutex::new(0))),
            records: Arena::new(MAX_COURIERS),
            tails: Arena::new(MAX_COURIERS),
            slots: Indexes::new(0, MAX_COURIERS),
            additions: Mutex::new(None),
        }
    }
}

/// The table as it was at one moment, for guessing the slots of many ids.
pub struct Guesser(Guard<Arc<[Buckets; SHARDS]>>);

impl Guesser {
    #[inline]
    pub fn prefetch_bucket(&self, hash: Hash) {
        hash.probe(&self.0[hash.shard()]).take(1).for_each(prefetch);
    }

    /// Guesses the slot of the id with this hash without reading any id, and is nearly always right.
    #[inline]
    pub fn guess(&self, hash: Hash) -> Option<Slot> {
        hash.candidates(&self.0).next()
    }
}

impl Roster {
    #[inline]
    pub fn hash(&self, key: Key<'_>) -> Hash {
        let head = u128::from(key.head[0]) << 64 | u128::from(key.head[1]);
        Hash(match key.tail {
            [] => self.hasher.hash_one(head),
            tail => self.hasher.hash_one((head, tail)),
        })
    }

    #[inline]
    pub fn record(&self, slot: Slot) -> &CourierRecord {
        self.records.get(slot.0)
    }

    /// Only the writer removes ids. Any other thread must check the answer with
    /// [`holds`](Self::holds) once it has the courier's lock.
    #[inline]
    pub fn find(&self, key: Key<'_>) -> Option<Slot> {
        self.hash(key).candidates(&self.shards.load()).find(|slot| self.holds(*slot, key))
    }

    /// Finds an id, and faster than [`find`](Self::find) does if it has the slot `likely`.
    #[inline]
    pub fn find_near(&self, key: Key<'_>, likely: Option<Slot>) -> Option<Slot> {
        likely.filter(|slot| self.holds(*slot, key)).or_else(|| self.find(key))
    }

    /// Finds the id or adds it. `None` if the roster is full.
    #[inline]
    pub fn find_or_add(&self, key: Key<'_>) -> Option<Slot> {
        self.find(key).or_else(|| self.add(key))
    }

    #[inline]
    pub fn holds(&self, slot: Slot, key: Key<'_>) -> bool {
        let has_tail = || {
            let stored = self.tails.get(slot.0).iter().map(|word| word.load(Acquire));
            stored.zip(key.tail_words()).all(|(stored, word)| stored == word)
        };
        self.record(slot).id_head() == key.head && (key.tail.is_empty() || has_tail())
    }

    /// Starts to fetch the part of a long id that is not in its record.
    #[inline]
    pub fn prefetch_tail(&self, slot: Slot) {
        self.tails.get_if_allocated(slot.0).into_iter().for_each(prefetch);
    }

    #[inline]
    pub fn guesser(&self) -> Guesser {
        Guesser(self.shards.load())
    }

    /// Returns the id in the slot, or `None` if the slot is free.
    #[inline]
    pub fn id(&self, slot: Slot) -> Option<Id> {
        let head = self.record(slot).id_head();
        match Key::tail_len(head) {
            0 => Key { head, tail: &[] }.to_id(),
            _ => self.with_key(slot, |key| key.to_id()),
        }
    }

    /// Frees the slot. The caller must hold the courier's lock.
    pub fn remove(&self, slot: Slot) {
        if self.record(slot).id_head()[1] == 0 {
            return;
        }
        let (hash, _) = self.hashed(slot);
        let (_writing, shards) = (self.filled[hash.shard()].lock(), self.shards.load());
        let mut buckets = hash.probe(&shards[hash.shard()]);
        let bucket = buckets.find(|bucket| bucket.load(Acquire) == hash.entry(slot));
        bucket.expect("probing is endless").store(REMOVED, Release);
        self.record(slot).clear_id();
        self.slots.give_back(slot.0);
    }

    /// Every slot that is or was in use.
    #[inline]
    pub fn slots(&self) -> impl ExactSizeIterator<Item = Slot> + use<> {
        (0..self.slots.end()).map(Slot)
    }

    /// Returns the slots that have been given to ids since the last call, and begins to collect
    /// the next ones. Returns `None` on the first call, and after too many.
    pub fn take_additions(&self) -> Option<Vec<Slot>> {
        self.additions.lock().replace(Vec::new())
    }

    /// Builds the state that a snapshot's bytes hold, and adds its couriers to this roster, which
    /// must be new.
    pub fn load_state(&self, format: Format, bytes: &[u8]) -> std::io::Result<State> {
        let state = load_snapshot(format, bytes, &mut |courier_id| self.load(Key::of(courier_id)))?;
        self.finish_loading();
        Ok(state)
    }

    /// Gives a slot to an id that has none. It is not found before
    /// [`finish_loading`](Self::finish_loading).
    #[inline]
    pub fn load(&self, key: Key<'_>) -> Option<Slot> {
        let slot = Slot(self.slots.take()?);
        for (at, word) in key.tail_words().enumerate() {
            self.tails.get(slot.0)[at].store(word, Release);
        }
        self.record(slot).set_id_head(key.head);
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
        self.filled
            .iter()
            .zip(&entries)
            .for_each(|(filled, entries)| *filled.lock() = entries.len());
        self.shards.store(Arc::new(entries.map(|entries| buckets_for(&entries))));
    }

    #[cold]
    fn add(&self, key: Key<'_>) -> Option<Slot> {
        let hash = self.hash(key);
        let mut filled = self.filled[hash.shard()].lock();
        if let Some(slot) = self.find(key) {
            return Some(slot);
        }
        let (slot, buckets) = (self.load(key)?, self.shards.load()[hash.shard()].clone());
        self.note_addition(slot);
        hash.place(&buckets, slot);
        *filled += 1;
        if *filled * 4 > buckets.len() * 3 {
            *filled = self.rebuild(hash.shard(), &buckets);
        }
        Some(slot)
    }

    fn note_addition(&self, slot: Slot) {
        const MAX_ADDITIONS: usize = 1 << 18;
        let mut additions = self.additions.lock();
        additions.take_if(|additions| additions.len() == MAX_ADDITIONS);
        additions.iter_mut().for_each(|additions| additions.push(slot));
    }

    /// Replaces the buckets of a shard, whose lock the caller holds. Returns how many are filled.
    fn rebuild(&self, shard: usize, old: &[AtomicU32]) -> usize {
        let used = old.iter().map(|bucket| bucket.load(Acquire)).filter(|entry| *entry > REMOVED);
        let slots = Vec::from_iter(used.map(slot_in).inspect(|slot| prefetch(self.record(*slot))));
        let new = buckets_for(&Vec::from_iter(slots.iter().map(|slot| self.hashed(*slot))));
        self.shards.rcu(|shards| {
            let mut shards = <[Buckets; SHARDS]>::clone(shards);
            shards[shard] = new.clone();
            shards
        });
        slots.len()
    }

    #[inline]
    fn hashed(&self, slot: Slot) -> (Hash, Slot) {
        (self.with_key(slot, |key| self.hash(key)), slot)
    }

    #[inline]
    fn with_key<T>(&self, slot: Slot, read: impl FnOnce(Key<'_>) -> T) -> T {
        let head = self.record(slot).id_head();
        match Key::tail_len(head) {
            0 => read(Key { head, tail: &[] }),
            len => {
                let words =
                    self.tails.get(slot.0).each_ref().map(|word| word.load(Acquire).to_le_bytes());
                read(Key { head, tail: &words.as_flattened()[..len] })
            }
        }
    }
}

impl CourierIds for Roster {
    fn slot_of(&self, courier_id: &Id, likely: Option<Slot>) -> Option<Slot> {
        self.find_near(Key::of(courier_id), likely)
    }

    fn slot_or_add(&self, courier_id: &Id) -> Option<Slot> {
        self.find_or_add(Key::of(courier_id))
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
            assert_eq!(roster.find(key), model.get(&id).copied());
            if let Some(slot) = model.remove(&id) {
                assert_eq!(roster.id(slot), Some(id));
                roster.remove(slot);
            } else {
                model.insert(id.clone(), roster.find_or_add(key).unwrap());
            }
        }
        assert!(roster.slots().len() <= 6400, "freed slots are reused");
    }

    #[test]
    fn ids_chosen_to_crowd_one_roster_are_spread_out_in_the_next() {
        let [studied, attacked] = [(); 2].map(|()| Roster::default());
        let shard = |roster: &Roster, id: &String| roster.hash(Key::new(id.as_bytes())).shard();
        let crowd = (0..).map(|n| format!("c{n}")).filter(|id| shard(&studied, id) == 0).take(2560);
        let mut counts = [0; SHARDS];
        crowd.for_each(|id| counts[shard(&attacked, &id)] += 1);
        assert!(counts.iter().all(|count| *count < 100), "{counts:?}");
    }

    #[test]
    fn threads_that_add_the_same_ids_get_the_same_slots() {
        let roster = Roster::default();
        let add_all =
            || (0..20_000).map(|n| roster.find_or_add(Key::of(&n.into()))).collect::<Vec<_>>();
        let (first, second) = std::thread::scope(|scope| {
            let other = scope.spawn(add_all);
            (add_all(), other.join().unwrap())
        });
        assert!(first == second && roster.slots().len() == 20_000);
    }
}
