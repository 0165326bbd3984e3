//! The position plane: where every courier is, kept in memory that any thread reads without a lock.
//!
//! A ping takes only its own courier's lock, and the locks of two cells if it changes cell.

mod arena;
mod ball;
mod blocks;
mod cells;
mod moves;
pub mod nearest;
pub mod ping;
#[cfg(test)]
mod races;
mod record;
pub mod region;
mod roster;
pub mod search;
mod shortlist;
#[cfg(test)]
mod tests;
mod warming;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use h3o::CellIndex;
use hexrank_protocol::{Id, Timestamp};
use parking_lot::MutexGuard;

pub use record::{Record, TimedPoint};
pub use roster::{Key, MAX_COURIERS, Roster, Slot};
pub use warming::Upcoming;

use crate::clock::Tick;
use crate::engine::{Standing, Ties};
use crate::geofence::tracker::Run;
use crate::sphere::Point;
use crate::sync::AtomicU64;
use arena::Arena;
use cells::{Cells, Filing};
use record::Track;

pub struct Fleet {
    roster: Arc<Roster>,
    records: Arena<Record>,
    /// Read only for a courier whose standing says that it has some.
    tags: Arena<AtomicU64>,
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
        let (records, tags) = (Arena::new(MAX_COURIERS), Arena::new(MAX_COURIERS));
        Self { roster, records, tags, cells: Cells::default(), unsaved }
    }

    pub fn slots(&self) -> impl ExactSizeIterator<Item = Slot> + use<> {
        self.roster.slots()
    }

    #[inline]
    pub fn record(&self, slot: Slot) -> &Record {
        self.records.get(slot.0)
    }

    /// `standing` must have been read first.
    #[inline]
    pub fn tags(&self, slot: Slot, standing: Standing) -> u64 {
        if standing.has_tags() { self.tags.get(slot.0).load(Acquire) } else { 0 }
    }

    #[inline]
    pub fn lock(&self, slot: Slot) -> Locked<'_> {
        let record = self.records.get(slot.0);
        Locked { fleet: self, slot, record, track: record.track.lock() }
    }

    /// Locks the courier with this id, if it has a slot.
    #[inline]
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
        find: impl Fn(&Roster, &Key) -> Option<Slot>,
    ) -> Option<Locked<'_>> {
        let key = Key::of(id);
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

    /// Gives an idle fleet that has no positions its traces, each with the cell that
    /// [`Locked::cell`] gave. A position is indexed only if it is from after `visible_after`.
    pub fn load(
        &self,
        traces: impl Iterator<Item = (Slot, Trace, Option<CellIndex>)>,
        visible_after: Tick,
    ) {
        let mut visible = Vec::with_capacity(self.slots().len());
        for (slot, trace, cell) in traces {
            self.lock(slot).store(trace);
            let fix = trace.fix.filter(|fix| fix.at > visible_after);
            visible.extend(fix.map(|fix| Filing::new(slot, fix.point, cell)));
        }
        let mut strays = Vec::new();
        self.cells.load(visible, |slot, entry| match entry {
            Some(_) => self.record(slot).set_entry(entry),
            None => strays.push(slot),
        });
        for mut courier in strays.into_iter().map(|slot| self.lock(slot)) {
            courier.index(courier.record.fix().expect("it is visible").point);
        }
    }

    /// Places again the couriers of cells that have subdivided. One whose lock is taken, by another
    /// than the caller, is skipped, since waiting could deadlock; its next ping does the same.
    #[cold]
    fn settle(&self, mut displaced: Vec<Slot>, locked: Slot) {
        while let Some(slot) = displaced.pop() {
            let record = self.records.get(slot.0);
            let lock = record.track.try_lock();
            if (lock.is_some() || slot == locked)
                && let Some((entry, fix)) = record.entry().zip(record.fix())
            {
                record.set_entry(Some(self.cells.place(
                    Some(entry),
                    slot,
                    fix.point,
                    &mut displaced,
                )));
            }
        }
    }
}

impl Locked<'_> {
    pub fn id(&self) -> Option<Id> {
        self.fleet.roster.id(self.slot)
    }

    #[inline]
    pub fn tags(&self) -> u64 {
        self.fleet.tags(self.slot, self.record.standing())
    }

    /// Where the courier is filed.
    pub fn cell(&self) -> Option<CellIndex> {
        self.fleet.cells.cell_of(self.record.entry()?).try_into().ok()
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
        self.record.pending() > 0
    }

    /// Whether anything is pending besides the caller's own hold.
    pub fn is_held_by_others(&self) -> bool {
        self.record.pending() > 1
    }

    /// Sends every later operation on the courier through the writer, until the matching release.
    pub fn hold(&mut self) -> Slot {
        self.record.set_pending(self.record.pending() + 1);
        self.slot
    }

    /// Only the writer calls it.
    pub fn release(&mut self) {
        self.record.set_pending(self.record.pending() - 1);
        self.free_if_unknown();
    }

    /// Stores an applied ping, and has it written behind. A position is indexed only if it is from
    /// after `visible_after`.
    #[inline]
    pub fn commit(&mut self, trace: Trace, visible_after: Tick) {
        self.store(trace);
        match trace.fix {
            Some(fix) if fix.at > visible_after => self.index(fix.point),
            Some(_) => self.unindex(),
            None => {}
        }
        let (word, bit) =
            (self.fleet.unsaved.get(self.slot.0 / u64::BITS), 1 << (self.slot.0 % u64::BITS));
        // The courier's lock orders this against the thread that saves it.
        if word.load(Relaxed) & bit == 0 {
            word.fetch_or(bit, Relaxed);
        }
    }

    #[inline]
    fn store(&mut self, trace: Trace) {
        self.record.set_event_ts(trace.event_ts);
        self.track.heard_at = trace.heard_at;
        self.track.set_run(trace.run, self.record.standing());
        trace.fix.into_iter().for_each(|fix| self.record.set_fix(fix));
    }

    #[inline]
    fn index(&mut self, point: Point) {
        let mut displaced = Vec::new();
        let entry = self.fleet.cells.place(self.record.entry(), self.slot, point, &mut displaced);
        self.record.set_entry(Some(entry));
        if !displaced.is_empty() {
            self.fleet.settle(displaced, self.slot);
        }
    }

    /// Shows what the engine has decided about the courier.
    #[inline]
    pub fn publish(&mut self, standing: Standing, tags: u64, ties: Ties) {
        // Tags go first: a reader that pairs them with the older version only loses a compare-and-set.
        if standing.has_tags() {
            self.fleet.tags.get(self.slot.0).store(tags, Release);
        }
        self.record.set_standing(standing);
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
        if let Some(entry) = self.record.entry() {
            self.record.set_entry(None);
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
