//! The position plane: where every courier is, kept in memory that any thread reads without a lock.
//!
//! A ping takes only its own courier's lock, and the locks of two cells if it changes cell.

mod arena;
mod attributes;
mod ball;
mod bit_set;
mod blocks;
pub mod budget;
mod cells;
mod key;
mod loading;
mod moves;
pub mod ping;
mod prefetch;
mod presence;
#[cfg(test)]
mod races;
mod record;
mod roster;
pub mod search;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use h3o::CellIndex;
use hexrank_engine::{AreaMembership, PackedStatus, Slot, Tick};
use hexrank_protocol::{Id, Timestamp};
use parking_lot::MutexGuard;

use crate::geofence::tracker::{DwellRun, Presence};
use crate::sphere::Point;
use crate::sync::AtomicU64;
use arena::Arena;
use attributes::Attributes;
use bit_set::BitSet;
use blocks::Entry;
use cells::Cells;
pub use key::Key;
pub use loading::Loader;
pub use prefetch::{LikelySlots, PREFETCH_LEN};
use presence::{PresenceTable, StoredPresence};
pub use record::{CourierRecord, TimedPoint};
use record::{LockedFields, MAX_PENDING};
pub use roster::{MAX_COURIERS, Roster};

pub struct PositionStore {
    roster: Arc<Roster>,
    /// A courier's tags are read only if its status word says that it has some.
    tags: Arena<AtomicU64>,
    presences: PresenceTable,
    cells: Cells,
    /// The slots of the couriers whose last ping is not yet saved.
    unsaved: BitSet,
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
        let unsaved = BitSet::new(MAX_COURIERS);
        let (tags, presences) = (Arena::new(MAX_COURIERS), PresenceTable::default());
        Self { roster, tags, presences, cells: Cells::default(), unsaved }
    }

    pub fn roster(&self) -> &Arc<Roster> {
        &self.roster
    }

    pub fn slots(&self) -> impl ExactSizeIterator<Item = Slot> + use<> {
        self.roster.slots()
    }

    #[inline]
    pub fn record(&self, slot: Slot) -> &CourierRecord {
        self.roster.record(slot)
    }

    /// Returns a courier's tags. `packed_status` must have been read before this call.
    #[inline]
    pub fn tags(&self, slot: Slot, packed_status: PackedStatus) -> u64 {
        if packed_status.has_tags() { self.tags.get(slot.0).load(Acquire) } else { 0 }
    }

    #[inline]
    pub fn lock(&self, slot: Slot) -> LockedCourier<'_> {
        let record = self.record(slot);
        LockedCourier { store: self, slot, record, locked_fields: record.locked_fields.lock() }
    }

    /// Locks the courier with this id, if it has a slot. That is quicker if its slot is `likely`.
    #[inline]
    pub fn lock_known(&self, id: &Id, likely: Option<Slot>) -> Option<LockedCourier<'_>> {
        self.lock_found(id, likely, Roster::find)
    }

    /// Locks the courier with this id, giving it a slot if need be; `None` if there is none left.
    /// A new slot is freed by [`LockedCourier::finish_pending`], so the caller must [`mark_pending`](LockedCourier::mark_pending) it.
    #[inline]
    pub fn lock_or_add(&self, id: &Id, likely: Option<Slot>) -> Option<LockedCourier<'_>> {
        self.lock_found(id, likely, Roster::find_or_add)
    }

    #[inline]
    fn lock_found(
        &self,
        id: &Id,
        mut likely: Option<Slot>,
        find: impl Fn(&Roster, Key<'_>) -> Option<Slot>,
    ) -> Option<LockedCourier<'_>> {
        let key = Key::of(id);
        loop {
            let locked = self.lock(likely.take().or_else(|| find(&self.roster, key))?);
            if self.roster.holds(locked.slot, key) {
                return Some(locked);
            }
        }
    }

    /// Returns the couriers that have had a ping since the last call.
    pub fn take_unsaved(&self) -> impl Iterator<Item = Slot> + use<> {
        self.unsaved.take_below(self.slots().len() as u32).map(Slot)
    }

    /// Takes out of the index the attributes and the subdivisions that nobody needs any more. Only
    /// one thread may call it.
    pub fn tidy(&self) {
        self.cells.tidy();
    }

    /// Indexes afresh the couriers of cells that have subdivided. A courier whose lock another
    /// thread holds is skipped, since waiting could deadlock, and its next ping does the same work.
    #[cold]
    fn reindex_displaced(&self, mut displaced: Vec<Slot>, locked: Slot) {
        while let Some(slot) = displaced.pop() {
            let record = self.record(slot);
            let lock = record.locked_fields.try_lock();
            if (lock.is_some() || slot == locked)
                && let Some((entry, fix)) = record.entry().zip(record.fix())
                && !self.cells.move_within_node(entry, fix.point)
            {
                let new = self.entry_for(slot, fix.point);
                record.set_entry(Some(self.cells.place(Some(entry), new, &mut displaced)));
            }
        }
    }

    /// The caller must hold the courier's lock.
    #[inline]
    fn attributes(&self, slot: Slot) -> Attributes {
        let packed_status = self.record(slot).packed_status();
        Attributes::new(packed_status, self.tags(slot, packed_status))
    }

    #[inline]
    fn entry_for(&self, slot: Slot, point: Point) -> Entry {
        Entry { slot, point, attributes: self.attributes(slot) }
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
        self.store.cells.cell_of(self.record.entry()?)
    }

    #[inline]
    pub fn heard_at(&self) -> Tick {
        self.locked_fields.heard_at()
    }

    #[inline(always)]
    fn presence(&self) -> Presence {
        self.store.presences.get(self.locked_fields.presence())
    }

    pub fn last_update(&self) -> PositionUpdate {
        let (event_ts, fix) = (self.record.event_ts(), self.record.fix());
        let run = self.store.presences.run(self.locked_fields.presence());
        PositionUpdate { event_ts, heard_at: self.heard_at(), fix, run }
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        self.locked_fields.pending() > 0
    }

    /// Whether anything is pending for the courier besides the caller's own work.
    pub fn has_other_pending(&self) -> bool {
        self.locked_fields.pending() > 1
    }

    /// Whether a caller may add another pending operation.
    #[inline]
    pub fn has_room_for_pending(&self) -> bool {
        self.locked_fields.pending() < MAX_PENDING
    }

    /// Sends every later operation on the courier through the writer, until the matching
    /// [`finish_pending`](Self::finish_pending).
    #[inline]
    pub fn mark_pending(&mut self) -> Slot {
        let pending = self.locked_fields.pending();
        self.locked_fields.set_pending(pending + 1);
        self.slot
    }

    /// Ends one [`mark_pending`](Self::mark_pending). Only the writer may call this.
    #[inline]
    pub fn finish_pending(&mut self) {
        let pending = self.locked_fields.pending();
        self.locked_fields.set_pending(pending - 1);
        self.free_if_unknown();
    }

    /// Stores an applied ping, and has it written behind. A position is indexed only if it is from
    /// after `visible_after`.
    #[inline(always)]
    pub fn commit(&mut self, update: PositionUpdate, visible_after: Tick) {
        self.store(update);
        match update.fix {
            Some(fix) if fix.at > visible_after => self.index(fix.point),
            Some(_) => self.unindex(),
            None => {}
        }
        // The courier's lock orders this against the thread that saves it.
        self.store.unsaved.insert(self.slot.0);
    }

    #[inline(always)]
    fn store(&mut self, update: PositionUpdate) {
        self.record.set_event_ts(update.event_ts);
        self.locked_fields.set_heard_at(update.heard_at);
        if update.run != self.store.presences.run(self.locked_fields.presence()) {
            self.set_run(update.run);
        }
        update.fix.into_iter().for_each(|fix| self.record.set_fix(fix));
    }

    fn set_run(&mut self, run: Option<DwellRun>) {
        self.set_presence(Presence { run, ..self.presence() }, self.record.packed_status());
    }

    /// A dwell run ends when the courier stops being available, or can no longer join the run's area.
    fn set_presence(&mut self, mut presence: Presence, packed_status: PackedStatus) {
        let Presence { run, membership } = &mut presence;
        run.take_if(|run| !packed_status.is_available() || membership.prevents_joining(run.area));
        let stored = self.store.presences.replace(self.locked_fields.presence(), presence);
        self.locked_fields.set_presence(stored);
    }

    #[inline]
    fn index(&mut self, point: Point) {
        if !self.record.entry().is_some_and(|entry| self.store.cells.move_within_node(entry, point))
        {
            self.change_node(point);
        }
    }

    #[cold]
    fn change_node(&mut self, point: Point) {
        let (entry, mut displaced) = (self.store.entry_for(self.slot, point), Vec::new());
        self.record.set_entry(Some(self.store.cells.place(
            self.record.entry(),
            entry,
            &mut displaced,
        )));
        self.store.reindex_displaced(displaced, self.slot);
    }

    /// Publishes what the engine has decided about the courier.
    #[inline]
    pub fn publish(&mut self, packed_status: PackedStatus, tags: u64, membership: AreaMembership) {
        if let Some(entry) = self.record.entry() {
            let (old, new) =
                (self.store.attributes(self.slot), Attributes::new(packed_status, tags));
            if old != new {
                self.store.cells.set_attributes(entry, old, new);
            }
        }
        // Tags go first: a reader that pairs them with the older version only loses a compare-and-set.
        if packed_status.has_tags() {
            self.store.tags.get(self.slot.0).store(tags, Release);
        }
        self.record.set_packed_status(packed_status);
        if self.locked_fields.presence() != StoredPresence::Nowhere
            || membership != AreaMembership::default()
        {
            self.set_presence(Presence { membership, ..self.presence() }, packed_status);
        }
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
            self.store.cells.remove(entry, self.store.attributes(self.slot));
        }
    }

    #[inline]
    fn free_if_unknown(&mut self) {
        if !self.is_pending() && !self.record.packed_status().is_known() {
            self.set_presence(Presence::default(), PackedStatus::UNKNOWN);
            *self.locked_fields = LockedFields::default();
            self.store.roster.remove(self.slot);
        }
    }
}
