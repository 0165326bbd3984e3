//! The position plane: where every courier is, kept in memory that any thread reads without a lock.
//!
//! A ping takes only its own courier's lock, and the locks of two cells if it changes cell.

mod arena;
mod blocks;
mod cells;
mod moves;
pub mod ping;
mod record;
pub mod region;
mod roster;
pub mod search;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hexrank_protocol::{Id, Timestamp};
use parking_lot::MutexGuard;

pub use record::{Record, TimedPoint};
pub use roster::{Roster, Slot};

use crate::clock::Tick;
use crate::engine::{Standing, Ties};
use crate::geofence::tracker::Run;
use arena::Arena;
use cells::Cells;
use record::Track;
use roster::MAX_COURIERS;

pub struct Fleet {
    roster: Arc<Roster>,
    records: Arena<Record>,
    cells: Cells,
    /// A bit for each courier whose last ping is not yet written behind.
    unsaved: Arena<AtomicU64>,
}

/// A courier under its own lock.
pub struct Locked<'a> {
    fleet: &'a Fleet,
    pub slot: Slot,
    pub record: &'a Record,
    track: MutexGuard<'a, Track>,
}

/// What an applied ping leaves in the position plane.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Trace {
    pub event_ts: Timestamp,
    pub heard_at: Tick,
    /// `None` leaves the position as it is.
    pub fix: Option<TimedPoint>,
    pub run: Option<Run>,
}

impl Fleet {
    pub fn new(roster: Arc<Roster>) -> Self {
        let unsaved = Arena::new(MAX_COURIERS / u64::BITS);
        Self { roster, records: Arena::new(MAX_COURIERS), cells: Cells::default(), unsaved }
    }

    pub fn slots(&self) -> impl ExactSizeIterator<Item = Slot> + use<> {
        self.roster.slots()
    }

    #[inline]
    pub fn record(&self, slot: Slot) -> &Record {
        self.records.get(slot.0)
    }

    #[inline]
    pub fn lock(&self, slot: Slot) -> Locked<'_> {
        let record = self.records.get(slot.0);
        Locked { fleet: self, slot, record, track: record.track.lock() }
    }

    /// Locks the courier with this id, if it has a slot.
    pub fn lock_known(&self, id: &Id) -> Option<Locked<'_>> {
        self.lock_found(id, Roster::find)
    }

    /// Locks the courier with this id, giving it a slot if need be; `None` if there is none left.
    /// A new slot is freed by [`Locked::release`], so the caller must [`hold`](Locked::hold) it.
    #[inline]
    pub fn lock_or_add(&self, id: &Id) -> Option<Locked<'_>> {
        self.lock_found(id, Roster::find_or_add)
    }

    #[inline]
    fn lock_found(
        &self,
        id: &Id,
        find: impl Fn(&Roster, &roster::Key) -> Option<Slot>,
    ) -> Option<Locked<'_>> {
        let key = self.roster.key(id);
        loop {
            let locked = self.lock(find(&self.roster, &key)?);
            if self.roster.holds(locked.slot, &key) {
                return Some(locked);
            }
        }
    }

    /// The couriers that have had a ping since the last call.
    pub fn take_unsaved(&self) -> impl Iterator<Item = Slot> + use<> {
        let words = 0..(self.slots().len() as u32).div_ceil(u64::BITS);
        let words = words.map(|word| (word, self.unsaved.get(word).swap(0, Relaxed)));
        let marked: Vec<(u32, u64)> = words.filter(|(_, bits)| *bits != 0).collect();
        marked.into_iter().flat_map(|(word, bits)| {
            (0..u64::BITS)
                .filter(move |bit| bits >> bit & 1 == 1)
                .map(move |bit| Slot(word * u64::BITS + bit))
        })
    }

    /// Takes back empty subdivisions of the index. Only one thread may call it.
    pub fn prune(&self) {
        self.cells.prune();
    }

    /// Places again the couriers of cells that have subdivided. One whose lock is taken is skipped,
    /// since waiting could deadlock; its next ping does the same.
    #[cold]
    fn settle(&self, mut displaced: Vec<Slot>, mover: &mut Locked<'_>) {
        while let Some(slot) = displaced.pop() {
            let record = self.records.get(slot.0);
            let mut other = record.track.try_lock();
            let track =
                if slot == mover.slot { Some(&mut *mover.track) } else { other.as_deref_mut() };
            if let Some((track, fix)) = track.filter(|it| it.entry.is_some()).zip(record.fix()) {
                self.cells.place(&mut track.entry, slot, fix.point, &mut displaced);
            }
        }
    }
}

impl Locked<'_> {
    pub fn id(&self) -> Option<Id> {
        self.fleet.roster.id(self.slot)
    }

    pub fn heard_at(&self) -> Tick {
        self.track.heard_at
    }

    pub fn trace(&self) -> Trace {
        let (event_ts, fix) = (self.record.event_ts(), self.record.fix());
        Trace { event_ts, heard_at: self.track.heard_at, fix, run: self.track.presence().run }
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        self.track.pending > 0
    }

    /// Whether anything is pending besides the caller's own hold.
    pub fn is_held_by_others(&self) -> bool {
        self.track.pending > 1
    }

    /// Sends every later operation on the courier through the writer, until the matching release.
    pub fn hold(&mut self) -> Slot {
        self.track.pending += 1;
        self.slot
    }

    /// Only the writer calls it.
    pub fn release(&mut self) {
        self.track.pending -= 1;
        self.free_if_unknown();
    }

    /// Stores an applied ping, and has it written behind.
    #[inline]
    pub fn commit(&mut self, trace: Trace, visible_after: Tick) {
        self.restore(trace, visible_after);
        let (word, bit) =
            (self.fleet.unsaved.get(self.slot.0 / u64::BITS), 1 << (self.slot.0 % u64::BITS));
        // The courier's lock orders this against the thread that saves it.
        if word.load(Relaxed) & bit == 0 {
            word.fetch_or(bit, Relaxed);
        }
    }

    /// Stores a trace. A position is indexed only if it is from after `visible_after`.
    #[inline]
    pub fn restore(&mut self, trace: Trace, visible_after: Tick) {
        self.record.set_event_ts(trace.event_ts);
        self.track.heard_at = trace.heard_at;
        self.track.set_run(trace.run, self.record.standing());
        let Some(fix) = trace.fix else { return };
        self.record.set_fix(fix);
        if fix.at <= visible_after {
            return self.unindex();
        }
        let mut displaced = Vec::new();
        self.fleet.cells.place(&mut self.track.entry, self.slot, fix.point, &mut displaced);
        if !displaced.is_empty() {
            self.fleet.settle(displaced, self);
        }
    }

    /// Shows what the engine has decided about the courier.
    pub fn publish(&mut self, standing: Standing, tags: u64, ties: Ties) {
        self.record.set_standing(standing, tags);
        self.track.set_ties(ties);
        let run = self.track.presence().run;
        self.track.set_run(run, standing);
        if !standing.is_known() {
            self.unindex();
            self.record.clear();
            self.free_if_unknown();
        }
    }

    /// Takes the position out of the index if it is no longer visible.
    pub fn unindex_if_expired(&mut self, visible_after: Tick) {
        if self.record.fix().is_some_and(|fix| fix.at <= visible_after) {
            self.unindex();
        }
    }

    fn unindex(&mut self) {
        if let Some(entry) = self.track.entry.take() {
            self.fleet.cells.remove(entry);
        }
    }

    fn free_if_unknown(&mut self) {
        if !self.is_pending() && !self.record.standing().is_known() {
            *self.track = Track::default();
            self.fleet.roster.remove(self.slot);
        }
    }
}
