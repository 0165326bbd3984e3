//! Finds one page of the couriers in a region, in order of id.
//!
//! The index gives a small region's couriers quickly, but in no order, so each page would cost the
//! whole region. For a large one it is cheaper to go through the fleet in order of id, until the
//! page is full.

use std::collections::BTreeMap;
use std::ops::Bound;

use hexrank_engine::Slot;
use hexrank_protocol::Id;

use super::region::Extent;
use super::{CourierView, Criteria};
use crate::positions::budget::{Budget, OverBudget};
use crate::positions::{Key, PositionStore, Roster};

/// The first `len` matching couriers of a region whose ids follow `after`.
pub struct PageQuery<'a> {
    pub extent: Extent,
    pub criteria: Criteria,
    pub after: Option<&'a Id>,
    pub len: usize,
}

/// The fleet in order of id. It is built when a page first needs it, and takes about 40 bytes a
/// courier. A store may have only one in use at a time.
#[derive(Default)]
pub struct IdOrder {
    /// It may also hold ids that have been forgotten.
    slots: BTreeMap<Id, Slot>,
}

impl IdOrder {
    fn catch_up(&mut self, roster: &Roster) {
        let with_id = |slot| Some((roster.id(slot)?, slot));
        let is_sound = !self.slots.is_empty() && self.slots.len() <= 2 * roster.slots().len();
        match roster.take_additions().filter(|_| is_sound) {
            Some(additions) => self.slots.extend(additions.into_iter().filter_map(with_id)),
            None => self.slots = roster.slots().filter_map(with_id).collect(),
        }
    }
}

impl PositionStore {
    /// Finds a page by looking at the whole region.
    pub fn page_by_index(
        &self,
        query: &PageQuery<'_>,
        budget: &mut Budget,
    ) -> Result<Vec<CourierView>, OverBudget> {
        let mut found = Vec::new();
        self.each_around(&query.extent, &query.criteria, budget, |slot| {
            found.extend(self.view_on_page(slot, query));
        })?;
        found.sort_unstable_by(|a, b| a.id.cmp(&b.id));
        // A courier who was forgotten and came back during the search may have been met in two slots.
        found.dedup_by(|a, b| a.id == b.id);
        found.truncate(query.len);
        Ok(found)
    }

    /// Finds a page of a region that is not small.
    pub fn page_by_order(&self, query: &PageQuery<'_>, order: &mut IdOrder) -> Vec<CourierView> {
        // The index is still the better way for a region of a few pages, and for one that is too
        // small a part of the fleet to repay putting all of it in order.
        let to_spare_ordering = if order.slots.is_empty() { self.slots().len() / 32 } else { 0 };
        let steps = (4 * query.len).max(to_spare_ordering);
        if let Ok(page) = self.page_by_index(query, &mut Budget::of(steps as u32)) {
            return page;
        }
        order.catch_up(&self.roster);
        let start = query.after.map_or(Bound::Unbounded, Bound::Excluded);
        let following = order.slots.range::<Id, _>((start, Bound::Unbounded));
        let view = |(id, likely): (&Id, &Slot)| {
            let slot = self.roster.find_near(Key::of(id), Some(*likely))?;
            self.view_on_page(slot, query).filter(|courier| courier.id == *id)
        };
        following.filter_map(view).take(query.len).collect()
    }

    fn view_on_page(&self, slot: Slot, query: &PageQuery<'_>) -> Option<CourierView> {
        let (id, packed_status, fix) = self.read(slot, |packed_status, record| {
            let fix = query.criteria.admit(self, slot, packed_status, record)?;
            query.extent.contains(fix.point).then_some(fix)
        })?;
        query.after.is_none_or(|after| *after < id).then_some(CourierView {
            slot,
            id,
            packed_status,
            fix,
            motion: self.motion(slot),
        })
    }
}
