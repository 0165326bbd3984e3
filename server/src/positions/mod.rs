//! The position plane: where every courier is, kept in memory that any thread reads without a lock.
//!
//! A ping takes only its own courier's lock, and the locks of two cells if it changes cell.

mod arena;
mod ball;
mod bit_set;
mod blocks;
pub mod budget;
mod cells;
mod key;
mod loading;
mod motion;
mod moves;
pub mod ping;
mod prefetch;
mod presence;
#[cfg(test)]
mod races;
mod record;
mod roster;
pub mod search;
mod search_keys;
mod sketch;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use arc_swap::ArcSwapOption;
use h3o::CellIndex;
use hexrank_engine::{AreaMembership, PackedStatus, Profile, Slot, Tick};
use hexrank_protocol::{Id, Timestamp};
use parking_lot::MutexGuard;

use crate::geofence::fences::{CourierFences, SmallRect};
use crate::geofence::notes::Notes;
use crate::geofence::tracker::{DwellRun, Presence};
use crate::sphere::Point;
use crate::sync::{AtomicI64, AtomicU32, AtomicU64, Mutex};
use arena::Arena;
use bit_set::BitSet;
use blocks::Entry;
use cells::Cells;
pub use key::Key;
pub use loading::Loader;
pub use motion::Motion;
pub use prefetch::{LikelySlots, PREFETCH_LEN};
use presence::{PresenceTable, StoredPresence};
pub use record::{CourierRecord, TimedPoint};
use record::{LockedFields, MAX_PENDING};
pub use roster::{MAX_COURIERS, Roster};
use search_keys::SearchKeys;
use sketch::Sketch;

pub struct PositionStore {
    roster: Arc<Roster>,
    /// A courier's profile is read only if its status word says that it has one. This arena and the
    /// next four take memory only once a courier needs them.
    profiles: Arena<ArcSwapOption<Profile>>,
    sketches: Arena<Sketch>,
    motions: Arena<AtomicU32>,
    fences: Arena<FenceCell>,
    made_available: Arena<AtomicI64>,
    presences: PresenceTable,
    cells: Cells,
    /// The slots of the couriers whose last ping is not yet saved.
    unsaved: BitSet,
}

/// Only the holder of the courier's lock uses this, so its own lock is never waited for.
#[derive(Default)]
#[repr(align(64))]
struct FenceCell {
    /// The bounds of `fences`, which spare most pings from taking that lock.
    bounds: [AtomicU64; 2],
    fences: Mutex<CourierFences>,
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
    /// The heading and the speed at that position.
    pub motion: Motion,
    pub run: Option<DwellRun>,
}

impl PositionStore {
    pub fn new(roster: Arc<Roster>) -> Self {
        Self {
            roster,
            profiles: Arena::new(MAX_COURIERS),
            sketches: Arena::new(MAX_COURIERS),
            motions: Arena::new(MAX_COURIERS),
            fences: Arena::new(MAX_COURIERS),
            made_available: Arena::new(MAX_COURIERS),
            presences: PresenceTable::default(),
            cells: Cells::default(),
            unsaved: BitSet::new(MAX_COURIERS),
        }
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

    /// Shows `read` a courier's tags and attributes. `packed_status` must have been read before this call.
    #[inline]
    pub fn with_profile<T>(
        &self,
        slot: Slot,
        packed_status: PackedStatus,
        read: impl FnOnce(&Profile) -> T,
    ) -> T {
        let profile = packed_status.has_profile().then(|| self.profiles.get(slot.0).load());
        read(Profile::or_empty(profile.as_deref().and_then(Option::as_ref)))
    }

    /// Returns the heading and the speed of a courier's last position. While a ping is being applied,
    /// they may be that ping's already.
    #[inline]
    pub fn motion(&self, slot: Slot) -> Motion {
        self.motions
            .get_if_allocated(slot.0)
            .map_or(Motion::UNKNOWN, |word| Motion(word.load(Acquire)))
    }

    #[inline]
    pub fn lock(&self, slot: Slot) -> LockedCourier<'_> {
        let record = self.record(slot);
        LockedCourier { store: self, slot, record, locked_fields: record.locked_fields.lock() }
    }

    /// Locks the courier with this id, if it has a slot. That is quicker if its slot is `likely`.
    #[inline(always)]
    pub fn lock_known(&self, id: &Id, likely: Option<Slot>) -> Option<LockedCourier<'_>> {
        self.lock_found(id, likely, Roster::find)
    }

    /// Locks the courier with this id, giving it a slot if need be; `None` if there is none left.
    /// A new slot is freed by [`LockedCourier::finish_pending`], so the caller must [`mark_pending`](LockedCourier::mark_pending) it.
    #[inline]
    pub fn lock_or_add(&self, id: &Id, likely: Option<Slot>) -> Option<LockedCourier<'_>> {
        self.lock_found(id, likely, Roster::find_or_add)
    }

    #[inline(always)]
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

    /// Takes out of the index the search keys and the subdivisions that nobody needs any more. Only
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
    fn search_keys(&self, slot: Slot) -> SearchKeys {
        let packed_status = self.record(slot).packed_status();
        SearchKeys::new(
            packed_status,
            self.with_profile(slot, packed_status, |profile| profile.tag_bits),
        )
    }

    #[inline]
    fn entry_for(&self, slot: Slot, point: Point) -> Entry {
        Entry { slot, point, search_keys: self.search_keys(slot) }
    }
}

impl LockedCourier<'_> {
    pub fn id(&self) -> Option<Id> {
        self.store.roster.id(self.slot)
    }

    #[inline]
    pub fn with_profile<T>(&self, read: impl FnOnce(&Profile) -> T) -> T {
        self.store.with_profile(self.slot, self.record.packed_status(), read)
    }

    /// Shows `read` the courier's own fences, and those that it is in.
    #[inline]
    pub fn with_fences<T>(&self, read: impl FnOnce(&CourierFences) -> T) -> T {
        match self.store.fences.get_if_allocated(self.slot.0) {
            Some(FenceCell { fences, .. }) => read(&fences.lock()),
            None => read(&CourierFences::default()),
        }
    }

    #[inline]
    fn fence_bounds(&self) -> SmallRect {
        let read = |cell: &FenceCell| {
            SmallRect::from_bits(cell.bounds.each_ref().map(|word| word.load(Acquire)))
        };
        self.store.fences.get_if_allocated(self.slot.0).map(read).unwrap_or_default()
    }

    #[inline]
    pub fn is_in_fence(&self) -> bool {
        let cell = self.store.fences.get_if_allocated(self.slot.0);
        cell.is_some_and(|cell| cell.fences.lock().has_stays())
    }

    pub fn publish_fences(&mut self, fences: CourierFences) {
        if !(fences.is_empty() && self.with_fences(CourierFences::is_empty)) {
            let cell = self.store.fences.get(self.slot.0);
            cell.bounds
                .iter()
                .zip(fences.bounds().to_bits())
                .for_each(|(word, bits)| word.store(bits, Release));
            *cell.fences.lock() = fences;
        }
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

    pub fn notes(&self) -> Notes {
        self.presence().notes.map(|notes| *notes).unwrap_or_default()
    }

    #[cold]
    pub fn set_notes(&mut self, notes: Box<Notes>) {
        self.set_presence(
            Presence { notes: Some(notes), ..self.presence() },
            self.record.packed_status(),
        );
    }

    /// Ends the courier's silence, for a ping that cannot be applied.
    #[cold]
    pub fn note_sign_of_life(&mut self, now: Tick) {
        if self.record.packed_status().is_known() {
            let heard_at = now.max(self.heard_at());
            self.locked_fields.set_heard_at(heard_at);
            self.set_notes(Box::new(Notes { lacks_fix: true, ..self.notes() }));
        }
    }

    #[cold]
    pub fn note_stale(&mut self, now: Tick, is_sign_of_life: bool) {
        match is_sign_of_life {
            true => self.note_sign_of_life(now),
            false => self.set_notes(Box::new(Notes { stale_at: Some(now), ..self.notes() })),
        }
    }

    /// When a command or a deadline last let the courier stand in a queue again.
    pub fn made_available_at(&self) -> Timestamp {
        let word = self.store.made_available.get_if_allocated(self.slot.0);
        Timestamp::from_unix_ms(word.map_or(0, |word| word.load(Acquire)))
    }

    #[inline]
    pub fn note_made_available(&mut self, at: Timestamp) {
        self.store.made_available.get(self.slot.0).store(at.unix_ms(), Release);
    }

    pub fn last_update(&self) -> PositionUpdate {
        let (event_ts, fix) = (self.record.event_ts(), self.record.fix());
        let run = self.store.presences.run(self.locked_fields.presence());
        PositionUpdate {
            event_ts,
            heard_at: self.heard_at(),
            fix,
            motion: self.store.motion(self.slot),
            run,
        }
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
        if let Some(fix) = update.fix {
            if update.motion != self.store.motion(self.slot) {
                self.store.motions.get(self.slot.0).store(update.motion.0, Release);
            }
            self.record.set_fix(fix);
        }
    }

    fn set_run(&mut self, run: Option<DwellRun>) {
        self.set_presence(Presence { run, ..self.presence() }, self.record.packed_status());
    }

    /// A dwell run or a late place ends when the courier stops being available, or can no longer join its area.
    fn set_presence(&mut self, mut presence: Presence, packed_status: PackedStatus) {
        let Presence { run, membership, notes } = &mut presence;
        let is_closed = |area| !packed_status.is_available() || membership.prevents_joining(area);
        run.take_if(|run| is_closed(run.area));
        notes.take_if(|notes| {
            notes.late_place.take_if(|place| is_closed(place.area));
            **notes == Notes::default() || !packed_status.is_known()
        });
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
    pub fn publish(
        &mut self,
        packed_status: PackedStatus,
        profile: Option<&Arc<Profile>>,
        membership: AreaMembership,
    ) {
        let tags = Profile::or_empty(profile).tag_bits;
        if let Some(entry) = self.record.entry() {
            let (old, new) =
                (self.store.search_keys(self.slot), SearchKeys::new(packed_status, tags));
            if old != new {
                self.store.cells.set_search_keys(entry, old, new);
            }
        }
        // The profile goes first: a reader that pairs it with the older version only loses a compare-and-set.
        if packed_status.has_profile() || self.record.packed_status().has_profile() {
            self.publish_profile(profile);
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
            self.publish_fences(CourierFences::default());
            self.free_if_unknown();
        }
    }

    fn publish_profile(&mut self, profile: Option<&Arc<Profile>>) {
        let published = self.store.profiles.get(self.slot.0);
        let old = published.load();
        if old.as_ref().map(Arc::as_ptr) == profile.map(Arc::as_ptr) {
            return;
        }
        let attributes = &Profile::or_empty(profile).attributes;
        if *attributes != Profile::or_empty(old.as_ref()).attributes {
            self.store.sketches.get(self.slot.0).set(attributes);
        }
        published.store(profile.cloned());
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
            self.store.cells.remove(entry, self.store.search_keys(self.slot));
        }
    }

    #[inline]
    fn free_if_unknown(&mut self) {
        if !self.is_pending() && !self.record.packed_status().is_known() {
            self.set_presence(Presence::default(), PackedStatus::UNKNOWN);
            self.publish_fences(CourierFences::default());
            *self.locked_fields = LockedFields::default();
            self.store.roster.remove(self.slot);
        }
    }
}
