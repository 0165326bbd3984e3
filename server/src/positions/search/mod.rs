//! Reading and filtering couriers without a lock.

mod cell_interior;
mod counts;
mod flat_map;
pub mod nearest;
pub mod pages;
pub mod region;
mod shortlist;

use hexrank_engine::{PackedStatus, Profile, Slot, TagNames, Tick, ticks};
use hexrank_protocol::{Filter, Id, Status};

use crate::cache::prefetch;
use crate::positions::blocks::{BLOCK_LEN, Block, each_bit};
use crate::positions::budget::{Budget, OverBudget};
use crate::positions::cells::Visitor;
use crate::positions::search_keys::{SearchKeys, Selector};
use crate::positions::sketch::{Sketch, SketchTest};
use crate::positions::{CourierRecord, Key, Motion, PositionStore, TimedPoint};
use crate::sphere::Vector;

/// A [`Filter`] in the form in which records are kept.
pub struct Criteria {
    selector: Selector,
    fixed_after: Tick,
    /// The filter, if it asks anything of tags or attributes.
    of_profile: Option<Box<Filter>>,
    sketch_tests: Vec<SketchTest>,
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
            of_profile: Profile::matters_to(filter).then(|| Box::new(filter.clone())),
            sketch_tests: filter.conditions.iter().map(SketchTest::new).collect(),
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
        // The profile decides on the tags, so here the courier passes for having them all.
        let matches = self.selector.selects(SearchKeys::new(packed_status, u64::MAX));
        let fix = record.fix().filter(|fix| matches && fix.at > self.fixed_after)?;
        (self.of_profile.is_none() || self.admits_profile(store, slot, packed_status))
            .then_some(fix)
    }

    /// Most searches ask nothing of it, so it stays out of their loops.
    #[inline(never)]
    fn admits_profile(
        &self,
        store: &PositionStore,
        slot: Slot,
        packed_status: PackedStatus,
    ) -> bool {
        self.of_profile.as_deref().is_none_or(|filter| {
            self.may_meet_conditions(store, slot)
                && store.with_profile(slot, packed_status, |profile| profile.passes(filter))
        })
    }

    #[inline]
    fn has_conditions(&self) -> bool {
        !self.sketch_tests.is_empty()
    }

    /// Returns false if the courier's sketch shows that it fails a condition.
    #[inline]
    fn may_meet_conditions(&self, store: &PositionStore, slot: Slot) -> bool {
        let passes =
            |sketch: &Sketch| self.sketch_tests.iter().all(|test| sketch.may_pass(test, &mut 0));
        !self.has_conditions() || store.sketches.get_if_allocated(slot.0).is_some_and(passes)
    }

    /// Does the same for the selected entries of a block, whose sketches are all fetched at once.
    #[inline(never)]
    fn which_may_meet_conditions(
        &self,
        store: &PositionStore,
        block: &Block,
        selected: u32,
    ) -> u32 {
        let mut sketches = [None; BLOCK_LEN];
        for at in each_bit(selected) {
            sketches[at] = store
                .sketches
                .get_if_allocated(block.slot(at).0)
                .inspect(|sketch| prefetch(*sketch));
        }
        self.sketch_tests.iter().fold(selected, |left, test| {
            let mut place = 0;
            let mut passes =
                |at: usize| sketches[at].is_some_and(|sketch| sketch.may_pass(test, &mut place));
            each_bit(left).fold(0, |passing, at| passing | u32::from(passes(at)) << at)
        })
    }
}

/// A courier as one search saw it.
#[derive(Debug, Clone)]
pub struct CourierView {
    pub slot: Slot,
    pub id: Id,
    pub packed_status: PackedStatus,
    pub fix: TimedPoint,
    pub motion: Motion,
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
