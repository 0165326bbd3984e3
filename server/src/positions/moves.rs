//! A ring of the couriers who lately changed cell, so that a search cannot miss one.
//!
//! A courier could move from a cell that a search has yet to scan into one that it has scanned.
//! So a mover enters its new cell, notes itself here, and only then leaves the old one; and a
//! search ends by looking at everybody noted since it began. If the note came before the search
//! began, the search sees the new entry. If not, and the old entry was gone, it sees the note.

#[cfg(not(hexrank_loom))]
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crossbeam_utils::CachePadded;
#[cfg(hexrank_loom)]
use loom::sync::atomic::AtomicU64;

use super::roster::{MAX_COURIERS, Slot};

pub struct MoveLog {
    count: CachePadded<AtomicU64>,
    /// Each holds the lap on which it was written, above the slot.
    notes: Box<[AtomicU64]>,
}

/// More couriers moved during a search than the ring holds.
#[derive(Debug, PartialEq)]
pub struct Overrun;

const SLOTS: u64 = MAX_COURIERS as u64;

impl MoveLog {
    pub fn new(len: usize) -> Self {
        let notes = std::iter::repeat_with(|| AtomicU64::new(0)).take(len).collect();
        Self { count: CachePadded::new(AtomicU64::new(0)), notes }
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
                // Not written yet, so the mover has not left its old cell either.
                std::cmp::Ordering::Less => {}
                std::cmp::Ordering::Equal => visit(Slot((note % SLOTS) as u32)),
                std::cmp::Ordering::Greater => return Err(Overrun),
            }
        }
        Ok(())
    }

    fn locate(&self, number: u64) -> (&AtomicU64, u64) {
        let len = self.notes.len() as u64;
        (&self.notes[(number % len) as usize], number / len + 1)
    }
}

#[cfg(all(test, hexrank_loom))]
mod loom_tests {
    use std::sync::atomic::Ordering::Release;

    use loom::sync::Arc;
    use loom::sync::atomic::AtomicBool;

    use super::*;

    /// One courier moves against the direction of the scan while another fills the ring.
    #[test]
    fn a_search_sees_a_moving_courier_or_learns_of_the_overrun() {
        for ring_len in [1, 4] {
            loom::model(move || {
                let shared = Arc::new((MoveLog::new(ring_len), [false, true].map(AtomicBool::new)));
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
