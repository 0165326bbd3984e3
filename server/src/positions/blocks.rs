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
use crate::cache::prefetch;
use crate::sphere::Point;
use crate::sync::{AtomicU32, AtomicU64, Mutex};

const BLOCK_LEN: u32 = 16;
const FULL: u32 = (1 << BLOCK_LEN) - 1;
/// Block 0 is never used, so that 0 can end a chain.
const END: u32 = 0;
/// A cell that is not of the finest kind keeps at most four blocks, and none once it is empty.
const MAX_BLOCKS: u32 = 4 * MAX_COURIERS;

/// Where a courier's entry is.
#[derive(Debug, Clone, Copy)]
pub struct EntryId(pub(super) std::num::NonZeroU32);

impl EntryId {
    fn split(self) -> (u32, usize) {
        (self.0.get() / BLOCK_LEN, (self.0.get() % BLOCK_LEN) as usize)
    }
}

#[derive(Default)]
#[repr(C)]
struct Block {
    used: AtomicU32,
    next: AtomicU32,
    owner: AtomicU32,
    next_with_room: AtomicU32,
    points: [AtomicU64; BLOCK_LEN as usize],
    slots: [AtomicU32; BLOCK_LEN as usize],
}

/// One cell's entries.
#[derive(Default)]
pub struct Chain {
    first: AtomicU32,
    writers: Mutex<Occupancy>,
}

#[derive(Default)]
struct Occupancy {
    len: u32,
    first_with_room: u32,
}

/// A chain under its lock, which adding and removing entries need.
pub struct ChainWriter<'a> {
    first: &'a AtomicU32,
    counts: MutexGuard<'a, Occupancy>,
}

impl Chain {
    pub fn is_empty(&self) -> bool {
        self.first.load(Acquire) == END
    }

    pub fn lock(&self) -> ChainWriter<'_> {
        ChainWriter { first: &self.first, counts: self.writers.lock() }
    }
}

impl ChainWriter<'_> {
    pub fn len(&self) -> u32 {
        self.counts.len
    }
}

pub struct Blocks {
    arena: Arena<Block>,
    indexes: Indexes,
}

impl Default for Blocks {
    fn default() -> Self {
        Self { arena: Arena::new(MAX_BLOCKS), indexes: Indexes::new(1, MAX_BLOCKS) }
    }
}

impl Blocks {
    pub fn add(
        &self,
        chain: &mut ChainWriter<'_>,
        owner: u32,
        slot: Slot,
        point: Point,
    ) -> EntryId {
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
        block.points[at as usize].store(point.to_bits(), Release);
        block.slots[at as usize].store(slot.0, Release);
        block.used.store(used | 1 << at, Release);
        if used | 1 << at == FULL {
            chain.counts.first_with_room = block.next_with_room.load(Relaxed);
        }
        chain.counts.len += 1;
        EntryId((index * BLOCK_LEN + at).try_into().expect("block 0 is reserved"))
    }

    pub fn remove(&self, chain: &mut ChainWriter<'_>, entry: EntryId) {
        let (index, at) = entry.split();
        let block = self.arena.get(index);
        let used = block.used.load(Relaxed);
        block.used.store(used & !(1 << at), Release);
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

    /// The chain's first block.
    #[inline]
    pub fn prefetch_chain(&self, chain: &Chain) {
        self.prefetch_block(chain.first.load(Acquire));
    }

    #[inline]
    fn prefetch_block(&self, index: u32) {
        let block = self.arena.get(index);
        prefetch(block);
        [6, 14].into_iter().for_each(|at| prefetch(&block.points[at]));
        [12, 15].into_iter().for_each(|at| prefetch(&block.slots[at]));
    }

    #[inline]
    pub fn scan(&self, chain: &Chain, mut visit: impl FnMut(Slot, Point)) {
        let mut index = chain.first.load(Acquire);
        while index != END {
            let block = self.arena.get(index);
            self.prefetch_block(block.next.load(Relaxed));
            let mut used = block.used.load(Acquire);
            while used != 0 {
                let at = (used.trailing_zeros() % BLOCK_LEN) as usize;
                visit(
                    Slot(block.slots[at].load(Acquire)),
                    Point::from_bits(block.points[at].load(Acquire)),
                );
                used &= used - 1;
            }
            index = block.next.load(Acquire);
        }
    }

    #[cfg(test)]
    pub fn high_water(&self) -> u32 {
        self.indexes.end()
    }
}
