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
mod prefetch;
#[cfg(test)]
mod races;
mod record;
pub mod region;
mod roster;
pub mod search;
mod shortlist;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use h3o::CellIndex;
use hexrank_engine::{AreaMembership, PackedStatus, Slot, Tick};
use hexrank_protocol::{Id, Timestamp};
use parking_lot::MutexGuard;

use crate::geofence::tracker::DwellRun;
use crate::sphere::Point;
use crate::sync::AtomicU64;
use arena::Arena;
use cells::{Cells, Placement};
pub use prefetch::PrefetchBatch;
use record::LockedFields;
pub use record::{CourierRecord, TimedPoint};
pub use roster::{Key, MAX_COURIERS, Roster};

pub struct PositionStore {
    roster: Arc<Roster>,
    records: Arena<CourierRecord>,
    /// A courier's tags are read only if its status word says that it has some.
    tags: Arena<AtomicU64>,
    cells: Cells,
    /// This has a bit set for each courier whose last ping is not yet saved.
    unsaved: Arena<AtomicU64>,
}

/// A courier under its own lock.
pub struct LockedCourier<'a> {
    store: &'a PositionStore,
    pub slot: Slot,
    pub record: &'a CourierRecord,
    locked_fields: MutexGuard<'a, LockedFields>,
}

/// What an applied ping changes in a courier's record.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PositionUpdate {
    pub event_ts: Timestamp,
    pub heard_at: Tick,
    /// The new position. `None` leaves the position as it is.
    pub fix: Option<TimedPoint>,
    pub run: Option<DwellRun>,
}

impl PositionStore {
    pub fn new(roster: Arc<Roster>) -> Self {
        let unsaved = Arena::new(MAX_COURIERS / u64::BITS);
        let (records, tags) = (Arena::new(MAX_COURIERS), Arena::new(MAX_COURIERS));
        Self { roster, records, tags, cells: Cells::default(), unsaved }
    }

    #[cfg(feature = "rig")]
    pub fn roster(&self) -> &Roster {
        &self.roster
    }

    pub fn slots(&self) -> impl ExactSizeIterator<Item = Slot> + use<> {
        self.roster.slots()
    }

    #[inline]
    pub fn record(&self, slot: Slot) -> &CourierRecord {
        self.records.get(slot.0)
    }

    /// Returns a courier's tags. `packed_status` must have been read before this call.
    #[inline]
    pub fn tags(&self, slot: Slot, packed_status: PackedStatus) -> u64 {
        if packed_status.has_tags() { self.tags.get(slot.0).load(Acquire) } else { 0 }
    }

    #[inline]
    pub fn lock(&self, slot: Slot) -> LockedCourier<'_> {
        let record = self.records.get(slot.0);
        LockedCourier { store: self, slot, record, locked_fields: record.locked_fields.lock() }
    }

    /// Locks the courier with this id, if it has a slot.
    #[inline]
    pub fn lock_known(&self, id: &Id) -> Option<LockedCourier<'_>> {
        self.lock_found(id, Roster::find)
    }

    /// Locks the courier with this id, giving it a slot if need be; `None` if there is none left.
    /// A new slot is freed by [`LockedCourier::finish_pending`], so the caller must [`mark_pending`](LockedCourier::mark_pending) it.
    #[inline]
    pub fn lock_or_add(&self, id: &Id) -> Option<LockedCourier<'_>> {
        self.lock_found(id, Roster::find_or_add)
    }

    #[inline]
    fn lock_found(
        &self,
        id: &Id,
        find: impl Fn(&Roster, &Key) -> Option<Slot>,
    ) -> Option<LockedCourier<'_>> {
        let key = Key::of(id);
        loop {
            let locked = self.lock(find(&self.roster, &key)?);
            if self.roster.holds(locked.slot, &key) {
                return Some(locked);
            }
        }
    }

    /// Returns the couriers that have had a ping since the last call.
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

    /// Loads saved positions into an empty store that no other thread is using. Each comes with the
    /// cell that [`LockedCourier::cell`] gave. A position is indexed only if it is from after
    /// `visible_after`.
    pub fn load(
        &self,
        updates: impl Iterator<Item = (Slot, PositionUpdate, Option<CellIndex>)>,
        visible_after: Tick,
    ) {
        let mut visible = Vec::with_capacity(self.slots().len());
        for (slot, update, cell) in updates {
            self.lock(slot).store(update);
            let fix = update.fix.filter(|fix| fix.at > visible_after);
            visible.extend(fix.map(|fix| Placement::new(slot, fix.point, cell)));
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

    /// Indexes afresh the couriers of cells that have subdivided. A courier whose lock another
    /// thread holds is skipped, since waiting could deadlock, and its next ping does the same work.
    #[cold]
    fn reindex_displaced(&self, mut displaced: Vec<Slot>, locked: Slot) {
        while let Some(slot) = displaced.pop() {
            let record = self.records.get(slot.0);
            let lock = record.locked_fields.try_lock();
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

impl LockedCourier<'_> {
    pub fn id(&self) -> Option<Id> {
        self.store.roster.id(self.slot)
    }

    #[inline]
    pub fn tags(&self) -> u64 {
        self.store.tags(self.slot, self.record.packed_status())
    }

    /// Returns the cell in which the courier is indexed.
    pub fn cell(&self) -> Option<CellIndex> {
        self.store.cells.cell_of(self.record.entry()?).try_into().ok()
    }

    pub fn heard_at(&self) -> Tick {
        self.locked_fields.heard_at
    }

    pub fn last_update(&self) -> PositionUpdate {
        let (event_ts, fix) = (self.record.event_ts(), self.record.fix());
        PositionUpdate {
            event_ts,
            heard_at: self.locked_fields.heard_at,
            fix,
            run: self.locked_fields.presence().run,
        }
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        self.record.pending() > 0
    }

    /// Whether anything is pending for the courier besides the caller's own work.
    pub fn has_other_pending(&self) -> bool {
        self.record.pending() > 1
    }

    /// Sends every later operation on the courier through the writer, until the matching
    /// [`finish_pending`](Self::finish_pending).
    pub fn mark_pending(&mut self) -> Slot {
        self.record.set_pending(self.record.pending() + 1);
        self.slot
    }

    /// Ends one [`mark_pending`](Self::mark_pending). Only the writer may call this.
    pub fn finish_pending(&mut self) {
        self.record.set_pending(self.record.pending() - 1);
        self.free_if_unknown();
    }

    /// Stores an applied ping, and has it written behind. A position is indexed only if it is from
    /// after `visible_after`.
    #[inline]
    pub fn commit(&mut self, update: PositionUpdate, visible_after: Tick) {
        self.store(update);
        match update.fix {
            Some(fix) if fix.at > visible_after => self.index(fix.point),
            Some(_) => self.unindex(),
            None => {}
        }
        let (word, bit) =
            (self.store.unsaved.get(self.slot.0 / u64::BITS), 1 << (self.slot.0 % u64::BITS));
        // The courier's lock orders this against the thread that saves it.
        if word.load(Relaxed) & bit == 0 {
            word.fetch_or(bit, Relaxed);
        }
    }

    #[inline]
    fn store(&mut self, update: PositionUpdate) {
        self.record.set_event_ts(update.event_ts);
        self.locked_fields.heard_at = update.heard_at;
        self.locked_fields.set_run(update.run, self.record.packed_status());
        update.fix.into_iter().for_each(|fix| self.record.set_fix(fix));
    }

    #[inline]
    fn index(&mut self, point: Point) {
        let mut displaced = Vec::new();
        let entry = self.store.cells.place(self.record.entry(), self.slot, point, &mut displaced);
        self.record.set_entry(Some(entry));
        if !displaced.is_empty() {
            self.store.reindex_displaced(displaced, self.slot);
        }
    }

    /// Publishes what the engine has decided about the courier.
    #[inline]
    pub fn publish(&mut self, packed_status: PackedStatus, tags: u64, membership: AreaMembership) {
        // Tags go first: a reader that pairs them with the older version only loses a compare-and-set.
        if packed_status.has_tags() {
            self.store.tags.get(self.slot.0).store(tags, Release);
        }
        self.record.set_packed_status(packed_status);
        self.locked_fields.set_membership(membership);
        let run = self.locked_fields.presence().run;
        self.locked_fields.set_run(run, packed_status);
        if !packed_status.is_known() {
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
            self.store.cells.remove(entry);
        }
    }

    fn free_if_unknown(&mut self) {
        if !self.is_pending() && !self.record.packed_status().is_known() {
            *self.locked_fields = LockedFields::default();
            self.store.roster.remove(self.slot);
        }
    }
}
