//! The couriers of each cell, in chains of small blocks that a search scans without a lock.
//!
//! An entry stays where it is for as long as its courier stays in the cell, so a move within the
//! cell is one atomic store. A reader may see an entry that has just been left or reused. That is
//! harmless: an entry only tells a search whose record to look at.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hexrank_engine::Slot;
use parking_lot::MutexGuard;

use super::arena::{Arena, Indexes};
use super::roster::MAX_COURIERS;
use super::search_keys::{SearchKeys, Selector, Summary};
use crate::cache::prefetch;
use crate::sphere::Point;
use crate::sync::{AtomicU32, AtomicU64, Mutex};

pub const BLOCK_LEN: usize = 16;
const FULL: u32 = (1 << BLOCK_LEN) - 1;
/// Block 0 is never used, so that 0 can end a chain.
const END: u32 = 0;
/// A cell that is not of the finest kind keeps at most eight blocks, and none once it is empty.
const MAX_BLOCKS: u32 = 8 * MAX_COURIERS;

/// What the index holds for a courier.
#[derive(Clone, Copy)]
pub struct Entry {
    pub slot: Slot,
    pub point: Point,
    pub search_keys: SearchKeys,
}

/// Where a courier's entry is.
#[derive(Debug, Clone, Copy)]
pub struct EntryId(pub(super) std::num::NonZeroU32);

impl EntryId {
    #[inline]
    fn split(self) -> (u32, usize) {
        (self.0.get() / BLOCK_LEN as u32, self.0.get() as usize % BLOCK_LEN)
    }
}

#[derive(Default)]
#[repr(C, align(32))]
pub struct Block {
    /// A byte for each entry, with the flags of its search keys. An unused entry has none.
    flags: [AtomicU64; 2],
    next: AtomicU32,
    owner: AtomicU32,
    used: AtomicU32,
    next_with_room: AtomicU32,
    points: [AtomicU64; BLOCK_LEN],
    slots: [AtomicU32; BLOCK_LEN],
}

impl Block {
    #[inline]
    pub fn slot(&self, at: usize) -> Slot {
        Slot(self.slots[at % BLOCK_LEN].load(Acquire))
    }

    /// Where the courier was a moment ago, as [`Point::to_bits`] has it.
    #[inline]
    pub fn point(&self, at: usize) -> u64 {
        self.points[at % BLOCK_LEN].load(Acquire)
    }

    #[inline]
    pub fn points(&self) -> [u64; BLOCK_LEN] {
        std::array::from_fn(|at| self.point(at))
    }

    #[inline]
    fn flags(&self) -> [u64; 2] {
        self.flags.each_ref().map(|word| word.load(Acquire))
    }
}

/// The places of the bits that are set, lowest first.
#[inline]
pub fn each_bit(mut bits: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

/// One cell's entries.
#[derive(Clone, Copy)]
pub struct Chain<'a> {
    pub first: &'a AtomicU32,
    pub occupancy: &'a Mutex<Occupancy>,
}

#[derive(Default)]
pub struct Occupancy {
    len: u32,
    first_with_room: u32,
}

/// A chain under its lock, which adding and removing entries and changing their search keys need.
pub struct ChainWriter<'a> {
    first: &'a AtomicU32,
    counts: MutexGuard<'a, Occupancy>,
}

impl<'a> Chain<'a> {
    pub fn is_empty(self) -> bool {
        self.first.load(Acquire) == END
    }

    #[inline]
    pub fn lock(self) -> ChainWriter<'a> {
        ChainWriter { first: self.first, counts: self.occupancy.lock() }
    }
}

impl ChainWriter<'_> {
    pub fn len(&self) -> u32 {
        self.counts.len
    }
}

pub struct Blocks {
    arena: Arena<Block>,
    /// The tags of each block's entries. A fleet without tags never allocates them.
    tags: Arena<[AtomicU64; BLOCK_LEN]>,
    indexes: Indexes,
}

impl Default for Blocks {
    fn default() -> Self {
        let (arena, tags) = (Arena::new(MAX_BLOCKS), Arena::new(MAX_BLOCKS));
        Self { arena, tags, indexes: Indexes::new(1, MAX_BLOCKS) }
    }
}

impl Blocks {
    pub fn add(&self, chain: &mut ChainWriter<'_>, owner: u32, entry: Entry) -> EntryId {
        if chain.counts.first_with_room == END {
            let index = self.indexes.take().expect("there are blocks enough for a full roster");
            let block = self.arena.get(index);
            block.owner.store(owner, Relaxed);
            block.next_with_room.store(END, Relaxed);
            block.next.store(chain.first.load(Relaxed), Release);
            chain.first.store(index, Release);
            chain.counts.first_with_room = index;
        }
        let index = chain.counts.first_with_room;
        let block = self.arena.get(index);
        let used = block.used.load(Relaxed);
        let at = used.trailing_ones();
        let id = EntryId((index * BLOCK_LEN as u32 + at).try_into().expect("block 0 is reserved"));
        block.points[at as usize].store(entry.point.to_bits(), Release);
        block.slots[at as usize].store(entry.slot.0, Release);
        self.set_search_keys(chain, id, SearchKeys::default(), entry.search_keys);
        block.used.store(used | 1 << at, Relaxed);
        if used | 1 << at == FULL {
            chain.counts.first_with_room = block.next_with_room.load(Relaxed);
        }
        chain.counts.len += 1;
        id
    }

    /// Removes an entry, which has these search keys.
    pub fn remove(&self, chain: &mut ChainWriter<'_>, entry: EntryId, search_keys: SearchKeys) {
        self.set_search_keys(chain, entry, search_keys, SearchKeys::default());
        let (index, at) = entry.split();
        let block = self.arena.get(index);
        let used = block.used.load(Relaxed);
        block.used.store(used & !(1 << at), Relaxed);
        if used == FULL {
            block.next_with_room.store(chain.counts.first_with_room, Relaxed);
            chain.counts.first_with_room = index;
        }
        chain.counts.len -= 1;
        // Blocks are reused only all at once. Unlinking one could lead a reader that stands on it
        // into another chain, past entries that have not moved.
        if chain.counts.len == 0 {
            let mut index = chain.first.swap(END, Release);
            while index != END {
                let next = self.arena.get(index).next.load(Relaxed);
                self.indexes.give_back(index);
                index = next;
            }
            chain.counts.first_with_room = END;
        }
    }

    /// The chain's lock is needed because entries share the words that hold their flags.
    #[inline]
    pub fn set_search_keys(
        &self,
        _: &mut ChainWriter<'_>,
        entry: EntryId,
        old: SearchKeys,
        new: SearchKeys,
    ) {
        let (index, at) = entry.split();
        if old.tags != new.tags {
            self.tags.get(index)[at].store(new.tags, Release);
        }
        let (word, shift) = (&self.arena.get(index).flags[at / 8], 8 * (at % 8));
        word.store(word.load(Relaxed) & !(0xff << shift) | u64::from(new.flags) << shift, Release);
    }

    #[inline]
    pub fn owner(&self, entry: EntryId) -> u32 {
        self.arena.get(entry.split().0).owner.load(Relaxed)
    }

    #[inline]
    pub fn update(&self, entry: EntryId, point: Point) {
        let (index, at) = entry.split();
        self.arena.get(index).points[at].store(point.to_bits(), Release);
    }

    #[inline]
    pub fn prefetch_entry(&self, entry: EntryId) {
        let (index, at) = entry.split();
        let block = self.arena.get(index);
        prefetch(&block.owner);
        prefetch(&block.points[at]);
    }

    /// Starts to fetch the chain's first block.
    #[inline]
    pub fn prefetch_chain(&self, chain: Chain<'_>, selector: Selector) {
        self.prefetch_block(chain.first.load(Acquire), selector);
    }

    #[inline]
    fn prefetch_block(&self, index: u32, selector: Selector) {
        let block = self.arena.get(index);
        prefetch(block);
        [4, 12].into_iter().for_each(|at| prefetch(&block.points[at]));
        prefetch(&block.slots[8]);
        if selector.tags != 0
            && let Some(tags) = self.tags.get_if_allocated(index)
        {
            [0, 8].into_iter().for_each(|at| prefetch(&tags[at]));
        }
    }

    /// Shows `visit` each block of the chain, with a bit set for each of its entries that is selected.
    #[inline]
    pub fn select(&self, chain: Chain<'_>, selector: Selector, mut visit: impl FnMut(&Block, u32)) {
        let mut index = chain.first.load(Acquire);
        while index != END {
            let block = self.arena.get(index);
            let next = block.next.load(Acquire);
            if next != END {
                self.prefetch_block(next, selector);
            }
            let mut selected = selector.selects_flags(block.flags());
            if selector.tags != 0 && selected != 0 {
                selected &=
                    self.tags.get_if_allocated(index).map_or(0, |tags| selector.selects_each(tags));
            }
            visit(block, selected);
            index = next;
        }
    }

    /// Returns every courier of a chain, whose lock the caller holds.
    pub fn slots(&self, chain: Chain<'_>) -> impl Iterator<Item = Slot> {
        let blocks = self.blocks_of(chain);
        blocks.flat_map(|(_, block)| each_bit(block.used.load(Relaxed)).map(|at| block.slot(at)))
    }

    /// Summarises the search keys in a chain, whose lock the caller holds.
    pub fn summarise(&self, chain: Chain<'_>) -> Summary {
        let search_keys = self.blocks_of(chain).flat_map(|(index, block)| {
            let (flags, tags) =
                (block.flags().map(u64::to_le_bytes), self.tags.get_if_allocated(index));
            (0..BLOCK_LEN).map(move |at| SearchKeys {
                flags: flags.as_flattened()[at],
                tags: tags.map_or(0, |tags| tags[at].load(Relaxed)),
            })
        });
        search_keys.map(Summary::from).fold(Summary::default(), Summary::union)
    }

    #[inline]
    fn blocks_of(&self, chain: Chain<'_>) -> impl Iterator<Item = (u32, &Block)> + use<'_> {
        let mut next = chain.first.load(Acquire);
        std::iter::from_fn(move || {
            let block = (next != END).then(|| self.arena.get(next))?;
            Some((std::mem::replace(&mut next, block.next.load(Acquire)), block))
        })
    }

    #[cfg(test)]
    pub fn high_water(&self) -> u32 {
        self.indexes.end()
    }
}
