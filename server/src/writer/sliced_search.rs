//! A search for an offer's couriers that is too long for one round.
//!
//! It goes through the fleet in order of slot, a slice in each round, and looks again at every
//! courier whose state changes meanwhile. So states count as they are in the last round. As in any
//! search, a position may count as it was at any moment since the search began.

use foldhash::HashSet;
use hexrank_engine::{AreaKey, Change, Slot, Tick};

use crate::positions::PositionStore;
use crate::positions::budget::Budget;
use crate::positions::search::nearest::{NearestQuery, Neighbour, first};

/// A slice takes a few tenths of a millisecond.
const SLICE_LEN: usize = 8192;
/// This many of the nearest are kept, in case those before them are taken meanwhile.
const KEPT_LEN: usize = 256;

pub struct SlicedSearch {
    /// The ages of positions count from this time.
    pub began_at: Tick,
    /// The areas whose queues serve the pickup. Who is eligible depends on them.
    pub serving: Vec<AreaKey>,
    next_slot: u32,
    changed: Vec<Slot>,
    /// The nearest matching couriers so far, in order.
    kept: Vec<Neighbour>,
    /// The first of the matching couriers who were not kept.
    first_dropped: Option<Neighbour>,
}

impl SlicedSearch {
    pub fn new(began_at: Tick, serving: Vec<AreaKey>) -> Self {
        let (next_slot, changed, kept, first_dropped) = Default::default();
        Self { began_at, serving, next_slot, changed, kept, first_dropped }
    }

    #[inline]
    pub fn note(&mut self, change: &Change) {
        match change {
            Change::Courier(slot) => self.changed.push(*slot),
            Change::AllCouriers => *self = Self::new(self.began_at, self.serving.clone()),
            // A courier's own change is noted too, if one of these concerns it.
            Change::Area(_) | Change::Queue(_) | Change::Counter(_) | Change::TagNames => {}
            Change::Fence(_) | Change::FencesOf(_) | Change::KeptEvents | Change::Miss(_) => {}
        }
    }

    /// Searches the next slice. Once all have been searched, it returns the nearest couriers who
    /// are eligible and whom `is_free` accepts too.
    pub fn advance(
        &mut self,
        positions: &PositionStore,
        query: NearestQuery<'_>,
        is_eligible: impl Fn(Slot) -> bool,
        is_free: impl Fn(Slot) -> bool,
    ) -> Option<Vec<Neighbour>> {
        let end = positions.slots().len().min(self.next_slot as usize + SLICE_LEN) as u32;
        let slice = (std::mem::replace(&mut self.next_slot, end)..end).map(Slot);
        let mut again = HashSet::from_iter(self.changed.drain(..));
        again.extend(self.kept.iter().map(|neighbour| neighbour.courier.slot));
        let slots = again
            .iter()
            .copied()
            .chain(slice.filter(|slot| again.is_empty() || !again.contains(slot)));

        let radius = self.first_dropped.as_ref().map_or(query.radius, |dropped| dropped.distance);
        let narrowed = NearestQuery { radius, ..query };
        let matching = slots.filter_map(|slot| positions.neighbour(slot, &narrowed, &is_eligible));
        let precedes_dropped = |found: &Neighbour| {
            self.first_dropped.as_ref().is_none_or(|dropped| found.order(dropped).is_lt())
        };
        self.kept = first(KEPT_LEN + 1, matching.filter(precedes_dropped).collect());
        if self.kept.len() > KEPT_LEN {
            self.first_dropped = self.kept.pop();
        }
        if (end as usize) < positions.slots().len() {
            return None;
        }

        let free = self.kept.iter().filter(|neighbour| is_free(neighbour.courier.slot));
        let found = Vec::from_iter(free.take(query.limit).cloned());
        if found.len() < query.limit && self.first_dropped.is_some() {
            // All who were kept have been taken. That could happen again, so this is done at once.
            let is_wanted = |slot| is_eligible(slot) && is_free(slot);
            return positions.nearest(query, &mut Budget::unlimited(), is_wanted).ok();
        }
        Some(found)
    }
}
