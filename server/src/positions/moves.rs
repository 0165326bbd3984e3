//! A ring of the couriers who lately changed cell, so that a search cannot miss one.
//!
//! A courier could move from a cell that a search has yet to scan into one that it has scanned.
//! So a mover enters its new cell, notes itself here, and only then leaves the old one; and a
//! search ends by looking at everybody noted since it began. If the note came before the search
//! began, the search sees the new entry. If not, and the old entry was gone, it sees the note.

use std::sync::atomic::AtomicU64 as Plain;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire};

use crossbeam_utils::CachePadded;
use hexrank_engine::Slot;

use super::arena::Arena;
use super::roster::MAX_COURIERS;
use crate::sync::AtomicU64;

/// The atomic operations that the ring uses, so that the test can run it on loom's atomics.
pub trait Word: Default {
    fn load(&self, order: Ordering) -> u64;
    fn fetch_add(&self, value: u64, order: Ordering) -> u64;
    fn fetch_max(&self, value: u64, order: Ordering) -> u64;
}

macro_rules! word {
    ($atomic:ty as $plain:ty) => {
        impl Word for $atomic {
            fn load(&self, order: Ordering) -> u64 {
                <$plain>::load(self, order)
            }
            fn fetch_add(&self, value: u64, order: Ordering) -> u64 {
                <$plain>::fetch_add(self, value, order)
            }
            fn fetch_max(&self, value: u64, order: Ordering) -> u64 {
                <$plain>::fetch_max(self, value, order)
            }
        }
    };
}

word!(AtomicU64 as Plain);

pub struct MoveLog<W = AtomicU64> {
    count: CachePadded<W>,
    /// Each note holds the lap of the ring on which it was written, in the bits above the slot.
    notes: Arena<W>,
    len: u32,
}

/// More couriers moved during a search than the ring holds.
#[derive(Debug, PartialEq)]
pub struct Overrun;

const SLOTS: u64 = MAX_COURIERS as u64;

impl<W: Word> MoveLog<W> {
    pub fn new(len: u32) -> Self {
        Self { count: CachePadded::default(), notes: Arena::new(len), len }
    }

    pub fn note(&self, slot: Slot) {
        let (note, lap) = self.locate(self.count.fetch_add(1, AcqRel));
        // A mover that stalled for a whole lap must not overwrite a newer note.
        note.fetch_max(lap * SLOTS + u64::from(slot.0), AcqRel);
    }

    pub fn mark(&self) -> u64 {
        self.count.load(Acquire)
    }

    pub fn visit_since(&self, mark: u64, mut visit: impl FnMut(Slot)) -> Result<(), Overrun> {
        for number in mark..self.mark() {
            let (note, lap) = self.locate(number);
            let note = note.load(Acquire);
            match (note / SLOTS).cmp(&lap) {
                // The note is not written yet, so the mover has not left its old cell either.
                std::cmp::Ordering::Less => {}
                std::cmp::Ordering::Equal => visit(Slot((note % SLOTS) as u32)),
                std::cmp::Ordering::Greater => return Err(Overrun),
            }
        }
        Ok(())
    }

    fn locate(&self, number: u64) -> (&W, u64) {
        let len = u64::from(self.len);
        (self.notes.get((number % len) as u32), number / len + 1)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Release;

    use loom::sync::Arc;
    use loom::sync::atomic::{AtomicBool, AtomicU64};

    use super::*;

    word!(AtomicU64 as AtomicU64);

    /// One courier moves against the direction of the scan while another fills the ring.
    #[test]
    fn a_search_sees_a_moving_courier_or_learns_of_the_overrun() {
        for ring_len in [1, 4] {
            let mut model = loom::model::Builder::new();
            model.preemption_bound = Some(2);
            model.check(move || {
                let shared = Arc::new((
                    MoveLog::<AtomicU64>::new(ring_len),
                    [false, true].map(AtomicBool::new),
                ));
                // loom does not see the lock under which the ring is allocated.
                shared.0.locate(0);
                let (mover, other) = (shared.clone(), shared.clone());
                loom::thread::spawn(move || {
                    let (log, cells) = &*mover;
                    cells[0].store(true, Release);
                    log.note(Slot(7));
                    cells[1].store(false, Release);
                });
                loom::thread::spawn(move || other.0.note(Slot(8)));

                let (log, cells) = &*shared;
                let mark = log.mark();
                let mut seen = cells[0].load(Acquire) | cells[1].load(Acquire);
                let outcome = log.visit_since(mark, |slot| seen |= slot == Slot(7));
                assert!(seen || (outcome == Err(Overrun) && ring_len == 1));
            });
        }
    }
}
