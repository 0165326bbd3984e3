//! The table of courier ids that both planes share. Looking an id up takes no lock.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use arc_swap::ArcSwap;
use foldhash::quality::RandomState;
use hexrank_protocol::Id;
use parking_lot::Mutex;

use super::arena::{Arena, Indexes};

/// A courier's index in every table. It is reused once the courier is forgotten, and differs from
/// one run to the next, so it is never stored and never decides anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(pub u32);

/// A slot must fit in the 24 bits that the log of moves has for it.
pub const MAX_COURIERS: u32 = 1 << 24;

/// Enough that growing one takes well under a millisecond at a million couriers.
const SHARDS: usize = 64;

const HEAD_WORDS: usize = 2;
const TAIL_WORDS: usize = 7;

const EMPTY: u64 = 0;
const REMOVED: u64 = 1;
/// Set in every used bucket, beside 31 bits of the hash and the slot.
const USED: u64 = 1 << 63;

pub struct Roster {
    hasher: RandomState,
    shards: Box<[Shard]>,
    /// An id's length and first 15 bytes.
    heads: Arena<[AtomicU64; HEAD_WORDS]>,
    /// The rest. A fleet with short ids never touches it, so it takes no memory.
    tails: Arena<[AtomicU64; TAIL_WORDS]>,
    slots: Indexes,
}

struct Shard {
    /// Open addressing with linear probing; always has an empty bucket.
    buckets: ArcSwap<Box<[AtomicU64]>>,
    /// How many are not empty. Writers hold this lock.
    filled: Mutex<usize>,
}

/// An id as words, to compare with the stored ones.
pub struct Key {
    words: [u64; HEAD_WORDS + TAIL_WORDS],
    word_count: usize,
    hash: u64,
}

impl Key {
    fn mark(&self) -> u64 {
        (USED | self.hash) & !u64::from(u32::MAX)
    }
}

fn probe(buckets: &[AtomicU64], mark: u64) -> impl Iterator<Item = &AtomicU64> {
    let mask = buckets.len() - 1;
    ((mark >> 32) as usize..).map(move |at| &buckets[at & mask])
}

fn empty_buckets(len: usize) -> Box<[AtomicU64]> {
    std::iter::repeat_with(AtomicU64::default).take(len).collect()
}

fn place(buckets: &[AtomicU64], entry: u64) {
    let free = probe(buckets, entry).find(|bucket| bucket.load(Acquire) == EMPTY);
    free.expect("probing is endless").store(entry, Release);
}

impl Default for Roster {
    fn default() -> Self {
        let shard =
            || Shard { buckets: ArcSwap::from_pointee(empty_buckets(8)), filled: Mutex::new(0) };
        Self {
            hasher: RandomState::default(),
            shards: std::iter::repeat_with(shard).take(SHARDS).collect(),
            heads: Arena::new(MAX_COURIERS),
            tails: Arena::new(MAX_COURIERS),
            slots: Indexes::new(0, MAX_COURIERS),
        }
    }
}

impl Roster {
    #[inline]
    pub fn key(&self, id: &Id) -> Key {
        let text = id.as_str().as_bytes();
        let mut bytes = [[0; 8]; HEAD_WORDS + TAIL_WORDS];
        let flat = bytes.as_flattened_mut();
        flat[0] = text.len() as u8;
        flat[1..=text.len()].copy_from_slice(text);
        let hash = self.hasher.hash_one(id.as_str());
        Key { words: bytes.map(u64::from_le_bytes), word_count: text.len() / 8 + 1, hash }
    }

    /// Only the writer removes ids. Any other thread must check the answer with
    /// [`holds`](Self::holds) once it has the courier's lock.
    #[inline]
    pub fn find(&self, key: &Key) -> Option<Slot> {
        let buckets = self.shard(key).buckets.load();
        let entries = probe(&buckets, key.mark()).map(|bucket| bucket.load(Acquire));
        let marked =
            entries.take_while(|entry| *entry != EMPTY).filter(|it| it >> 32 == key.mark() >> 32);
        marked.map(|entry| Slot(entry as u32)).find(|slot| self.holds(*slot, key))
    }

    /// Finds the id or adds it. `None` if the roster is full.
    #[inline]
    pub fn find_or_add(&self, key: &Key) -> Option<Slot> {
        self.find(key).or_else(|| self.add(key))
    }

    #[inline]
    pub fn holds(&self, slot: Slot, key: &Key) -> bool {
        (0..key.word_count).all(|at| self.word(slot, at).load(Acquire) == key.words[at])
    }

    /// For bringing an id into the cache ahead of its use.
    #[inline]
    pub fn first_word(&self, slot: Slot) -> u64 {
        self.word(slot, 0).load(Acquire)
    }

    /// `None` if the slot is free.
    #[inline]
    pub fn id(&self, slot: Slot) -> Option<Id> {
        let mut bytes = [[0; 8]; HEAD_WORDS + TAIL_WORDS];
        bytes[0] = self.word(slot, 0).load(Acquire).to_le_bytes();
        let len = usize::from(bytes[0][0]);
        for (at, word) in bytes.iter_mut().enumerate().take(len / 8 + 1).skip(1) {
            *word = self.word(slot, at).load(Acquire).to_le_bytes();
        }
        Id::new(str::from_utf8(&bytes.as_flattened()[1..=len]).ok()?).ok()
    }

    /// The caller holds the courier's lock.
    pub fn remove(&self, slot: Slot) {
        let Some(key) = self.id(slot).map(|id| self.key(&id)) else { return };
        let shard = self.shard(&key);
        let _writing = shard.filled.lock();
        let (buckets, entry) = (shard.buckets.load(), key.mark() | u64::from(slot.0));
        let bucket = probe(&buckets, entry).find(|bucket| bucket.load(Acquire) == entry);
        bucket.expect("probing is endless").store(REMOVED, Release);
        self.word(slot, 0).store(0, Release);
        self.slots.give_back(slot.0);
    }

    /// Every slot that is or was in use.
    pub fn slots(&self) -> impl ExactSizeIterator<Item = Slot> + use<> {
        (0..self.slots.end()).map(Slot)
    }

    #[cold]
    fn add(&self, key: &Key) -> Option<Slot> {
        let shard = self.shard(key);
        let mut filled = shard.filled.lock();
        if let Some(slot) = self.find(key) {
            return Some(slot);
        }
        let slot = Slot(self.slots.take()?);
        // The word with the length goes last, so a half-written id matches nothing.
        for at in (0..key.word_count).rev() {
            self.word(slot, at).store(key.words[at], Release);
        }
        let buckets = shard.buckets.load_full();
        place(&buckets, key.mark() | u64::from(slot.0));
        *filled += 1;
        if *filled * 4 > buckets.len() * 3 {
            let entries = buckets.iter().map(|bucket| bucket.load(Acquire));
            let used: Vec<u64> = entries.filter(|entry| entry & USED != 0).collect();
            let roomier = empty_buckets((used.len() * 2).next_power_of_two().max(8));
            used.iter().for_each(|entry| place(&roomier, *entry));
            shard.buckets.store(Arc::new(roomier));
            *filled = used.len();
        }
        Some(slot)
    }

    fn shard(&self, key: &Key) -> &Shard {
        &self.shards[key.hash as usize % SHARDS]
    }

    #[inline]
    fn word(&self, slot: Slot, at: usize) -> &AtomicU64 {
        match at.checked_sub(HEAD_WORDS) {
            None => &self.heads.get(slot.0)[at],
            Some(in_tail) => &self.tails.get(slot.0)[in_tail],
        }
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
            let key = roster.key(&id);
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
    fn threads_that_add_the_same_ids_get_the_same_slots() {
        let roster = Roster::default();
        let add_all =
            || (0..20_000).map(|n| roster.find_or_add(&roster.key(&n.into()))).collect::<Vec<_>>();
        let (first, second) = std::thread::scope(|scope| {
            let other = scope.spawn(add_all);
            (add_all(), other.join().unwrap())
        });
        assert!(first == second && roster.slots().len() == 20_000);
    }
}
