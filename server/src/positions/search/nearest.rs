//! Exact nearest-courier search, without a lock.

use std::cmp::Ordering;

use hexrank_engine::Slot;

use super::shortlist::{RecordFilter, Shortlist};
use super::{CourierView, Criteria};
use crate::positions::PositionStore;
use crate::positions::budget::{Budget, OverBudget};
use crate::sphere::{Haversine, Origin};

/// The couriers that a nearest search is to find.
#[derive(Clone, Copy)]
pub struct NearestQuery<'a> {
    pub origin: Origin,
    pub radius: Haversine,
    pub limit: usize,
    pub criteria: &'a Criteria,
}

#[derive(Debug, Clone)]
pub struct Neighbour {
    pub distance: Haversine,
    pub courier: CourierView,
}

impl Neighbour {
    /// The order of an answer: nearest first, and ties by id.
    #[inline]
    pub fn order(&self, other: &Self) -> Ordering {
        let by_distance = self.distance.sort_key().cmp(&other.distance.sort_key());
        by_distance.then_with(|| self.courier.id.cmp(&other.courier.id))
    }
}

impl PositionStore {
    /// Returns the nearest couriers that match the query and that `is_wanted` accepts, in order.
    pub fn nearest(
        &self,
        query: NearestQuery<'_>,
        budget: &mut Budget,
        is_wanted: impl Fn(Slot) -> bool,
    ) -> Result<Vec<Neighbour>, OverBudget> {
        /// A listed courier costs more than one who is passed over, since it becomes part of a reply.
        const STEPS_PER_LISTED: usize = 8;
        let NearestQuery { origin, radius, limit, criteria } = query;
        if limit == 0 {
            return Ok(Vec::new());
        }
        let is_admitted = |slot| {
            let record = self.record(slot);
            criteria.admit(self, slot, record.packed_status(), record).is_some() && is_wanted(slot)
        };
        // The first try assumes that the couriers whom the index and the sketches let through do
        // match, which spares reading other records.
        let (mut len, mut record_filter) = (limit + 1, None::<RecordFilter<'_>>);
        loop {
            let mut shortlist = Shortlist::new(self, query, len, record_filter);
            self.visit_around(origin.point.to_vector(), criteria, budget, &mut shortlist)?;
            let horizon = shortlist.finish();
            budget.spend(STEPS_PER_LISTED * shortlist.slots().len())?;
            if criteria.has_conditions() {
                self.prefetch_attributes(shortlist.slots());
            }
            let mut found = Vec::with_capacity(shortlist.slots().len());
            for slot in shortlist.slots() {
                if let Some(neighbour) = self.neighbour(slot, &query, &is_wanted) {
                    found.push(neighbour);
                }
            }
            let found = first(limit, found);
            let reach = found.get(limit - 1).map_or(radius, |last| last.distance);
            if horizon.is_none_or(|horizon| horizon > reach) {
                return Ok(found);
            }
            // Once the filter has been applied, only a tie or a race leads here.
            if record_filter.replace(&is_admitted).is_some() {
                len = len.saturating_mul(4);
            }
        }
    }

    /// Reads one courier, if it is within the query's radius, matches it, and `is_wanted`.
    #[inline(always)]
    pub fn neighbour(
        &self,
        slot: Slot,
        query: &NearestQuery<'_>,
        is_wanted: impl Fn(Slot) -> bool,
    ) -> Option<Neighbour> {
        let (id, packed_status, (fix, distance)) = self.read(slot, |packed_status, record| {
            let fix = query.criteria.admit(self, slot, packed_status, record)?;
            let distance = query.origin.distance_to(fix.point);
            (distance <= query.radius && is_wanted(slot)).then_some((fix, distance))
        })?;
        Some(Neighbour {
            distance,
            courier: CourierView { slot, id, packed_status, fix, motion: self.motion(slot) },
        })
    }
}

/// Keeps the first `limit` in the order of an answer.
#[inline]
pub fn first(limit: usize, mut found: Vec<Neighbour>) -> Vec<Neighbour> {
    // A short list comes in order already, or nearly.
    if found.len() > 2 * limit {
        found.select_nth_unstable_by(limit, Neighbour::order);
        found.truncate(limit);
    }
    found.sort_unstable_by(Neighbour::order);
    found.truncate(limit);
    found
}
