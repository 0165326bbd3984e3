//! Reading and filtering couriers without a lock.

mod cell_interior;
mod counts;
mod flat_map;
pub mod nearest;
pub mod pages;
pub mod region;
mod shortlist;

use hexrank_engine::{PackedStatus, Slot, TagNames, Tick, ticks};
use hexrank_protocol::{Filter, Id, Status};

use crate::positions::attributes::{Attributes, Selector};
use crate::positions::budget::{Budget, OverBudget};
use crate::positions::cells::Visitor;
use crate::positions::{CourierRecord, Key, PositionStore, TimedPoint};
use crate::sphere::Vector;

/// A [`Filter`] in the form in which records are kept.
pub struct Criteria {
    selector: Selector,
    fixed_after: Tick,
}

impl Criteria {
    #[inline]
    pub fn new(filter: &Filter, tag_names: &TagNames, now: Tick, position_ttl: Tick) -> Self {
        let statuses: &[Status] = match filter.status.as_slice() {
            [] if filter.with_room => &[Status::Available, Status::Assigned],
            [] => &[Status::Available],
            given => given,
        };
        // Nobody has a tag that the server has never heard of.
        let (statuses, tags) =
            tag_names.mask(&filter.tags).map_or((&[][..], 0), |tags| (statuses, tags));
        let too_old = filter.max_age.map_or(position_ttl, |age| position_ttl.min(ticks(age) + 1));
        Self {
            selector: Selector::new(statuses, tags, filter.queued, filter.with_room.into()),
            fixed_after: now - too_old,
        }
    }

    /// Also rules out couriers who plainly have no room for so many jobs.
    pub fn with_room_for(self, jobs: usize) -> Self {
        Self { selector: self.selector.with_room_for(jobs), ..self }
    }

    #[inline]
    fn admit(
        &self,
        store: &PositionStore,
        slot: Slot,
        packed_status: PackedStatus,
        record: &CourierRecord,
    ) -> Option<TimedPoint> {
        let tags = if self.selector.tags == 0 { 0 } else { store.tags(slot, packed_status) };
        let matches = self.selector.selects(Attributes::new(packed_status, tags));
        record.fix().filter(|fix| matches && fix.at > self.fixed_after)
    }
}

/// A courier as one search saw it.
#[derive(Debug, Clone)]
pub struct CourierView {
    pub slot: Slot,
    pub id: Id,
    pub packed_status: PackedStatus,
    pub fix: TimedPoint,
}

impl PositionStore {
    /// Reads a courier without its lock. Versions never repeat, so if the status word is the same
    /// afterwards, the slot did not pass to another courier meanwhile.
    #[inline]
    pub fn read<T>(
        &self,
        slot: Slot,
        read: impl Fn(PackedStatus, &CourierRecord) -> Option<T>,
    ) -> Option<(Id, PackedStatus, T)> {
        let record = self.record(slot);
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
        self.roster.find(Key::of(id))
    }

    /// Finds a courier faster than [`find`](Self::find) does if it has the slot `likely`.
    pub fn find_near(&self, id: &Id, likely: Slot) -> Option<Slot> {
        self.roster.find_near(
            Key::of(id),
            Some(likely).filter(|slot| (slot.0 as usize) < self.slots().len()),
        )
    }

    /// Shows `visitor` at least every matching courier within its reach of `origin`.
    #[inline]
    fn visit_around(
        &self,
        origin: Vector,
        criteria: &Criteria,
        budget: &mut Budget,
        visitor: &mut impl Visitor,
    ) -> Result<(), OverBudget> {
        if self.cells.search(origin, criteria.selector, budget, visitor)?.is_err() {
            budget.spend(self.slots().len())?;
            self.slots().for_each(|slot| visitor.mover(slot));
        }
        Ok(())
    }
}
