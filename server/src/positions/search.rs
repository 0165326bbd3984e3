//! Reading and filtering couriers without a lock.

use hexrank_engine::{PackedStatus, Slot, TagNames, Tick, ticks};
use hexrank_protocol::{Filter, Id, Status};

use super::cells::Visitor;
use super::{CourierRecord, Key, PositionStore, TimedPoint};
use crate::sphere::Vector;

/// A [`Filter`] in the form in which records are kept.
pub struct Criteria {
    /// This has a bit set for each status that matches.
    statuses: u32,
    tags: u64,
    fixed_after: Tick,
    queued: Option<bool>,
    with_room: bool,
}

impl Criteria {
    pub fn new(filter: &Filter, tag_names: &TagNames, now: Tick, position_ttl: Tick) -> Self {
        let statuses: &[Status] = match filter.status.as_slice() {
            [] if filter.with_room => &[Status::Available, Status::Assigned],
            [] => &[Status::Available],
            given => given,
        };
        let statuses = statuses.iter().fold(0, |bits, status| bits | 1 << *status as u32);
        // Nobody has a tag that the server has never heard of.
        let (statuses, tags) = tag_names.mask(&filter.tags).map_or((0, 0), |tags| (statuses, tags));
        let too_old = filter.max_age.map_or(position_ttl, |age| position_ttl.min(ticks(age) + 1));
        Self {
            statuses,
            tags,
            fixed_after: now - too_old,
            queued: filter.queued,
            with_room: filter.with_room,
        }
    }

    pub(super) fn admit_nobody(&self) -> bool {
        self.statuses == 0
    }

    #[inline]
    pub(super) fn admit(
        &self,
        store: &PositionStore,
        slot: Slot,
        packed_status: PackedStatus,
        record: &CourierRecord,
    ) -> Option<TimedPoint> {
        let matches = packed_status.is_known()
            && !packed_status.is_blocked()
            && self.statuses & 1 << packed_status.status() as u32 != 0
            && (self.tags == 0 || store.tags(slot, packed_status) & self.tags == self.tags)
            && self.queued.is_none_or(|queued| queued == packed_status.is_queued())
            && (!self.with_room || packed_status.has_room());
        record.fix().filter(|fix| matches && fix.at > self.fixed_after)
    }
}

/// A courier as one search saw it.
#[derive(Debug)]
pub struct CourierView {
    pub slot: Slot,
    pub id: Id,
    pub packed_status: PackedStatus,
    pub fix: TimedPoint,
}

impl PositionStore {
    /// Reads a courier without its lock. Versions never repeat, so if the standing is the same
    /// afterwards, the slot did not pass to another courier meanwhile.
    #[inline]
    pub fn read<T>(
        &self,
        slot: Slot,
        read: impl Fn(PackedStatus, &CourierRecord) -> Option<T>,
    ) -> Option<(Id, PackedStatus, T)> {
        let record = self.records.get(slot.0);
        loop {
            let packed_status = record.packed_status();
            let value = read(packed_status, record)?;
            let id = self.roster.id(slot);
            if record.packed_status() == packed_status {
                return Some((id?, packed_status, value));
            }
        }
    }

    pub fn find(&self, id: &Id) -> Option<Slot> {
        self.roster.find(&Key::of(id))
    }

    /// Finds a courier faster than [`find`](Self::find) does if it has the slot `likely`.
    pub fn find_near(&self, id: &Id, likely: Slot) -> Option<Slot> {
        let key = Key::of(id);
        let is_there = (likely.0 as usize) < self.slots().len() && self.roster.holds(likely, &key);
        is_there.then_some(likely).or_else(|| self.roster.find(&key))
    }

    #[inline]
    pub(super) fn view_if_matching(&self, slot: Slot, criteria: &Criteria) -> Option<CourierView> {
        let (id, packed_status, fix) = self.read(slot, |packed_status, record| {
            criteria.admit(self, slot, packed_status, record)
        })?;
        Some(CourierView { slot, id, packed_status, fix })
    }

    /// Shows `visitor` at least every courier within its reach of `origin`.
    pub(super) fn visit_around(&self, origin: Vector, visitor: &mut impl Visitor) {
        if self.cells.search(origin, visitor).is_err() {
            self.slots().for_each(|slot| visitor.mover(slot));
        }
    }
}
