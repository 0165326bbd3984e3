//! Exact nearest-courier search, without a lock.

use hexrank_engine::{PackedStatus, Slot};

use super::search::{CourierView, Criteria};
use super::shortlist::{RecordFilter, Shortlist};
use super::{PositionStore, TimedPoint};
use crate::sphere::{Haversine, Origin, Point};

#[derive(Debug)]
pub struct Neighbour {
    pub distance: Haversine,
    pub courier: CourierView,
}

#[derive(Clone, Copy)]
struct Candidate {
    distance: Haversine,
    slot: Slot,
    packed_status: PackedStatus,
    fix: TimedPoint,
}

impl PositionStore {
    /// Returns the `limit` nearest couriers within `radius` that `is_wanted` accepts, nearest first
    /// and ties by id.
    pub fn nearest(
        &self,
        from: Point,
        radius: Haversine,
        limit: usize,
        criteria: &Criteria,
        is_wanted: impl Fn(Slot) -> bool,
    ) -> Vec<Neighbour> {
        if limit == 0 || criteria.admit_nobody() {
            return Vec::new();
        }
        let origin = Origin::new(from);
        let candidate = |slot| {
            let record = self.record(slot);
            let packed_status = record.packed_status();
            let fix =
                criteria.admit(self, slot, packed_status, record).filter(|_| is_wanted(slot))?;
            let distance = origin.distance_to(fix.point);
            (distance <= radius).then_some(Candidate { distance, slot, packed_status, fix })
        };
        let is_admitted = |slot| {
            let record = self.record(slot);
            criteria.admit(self, slot, record.packed_status(), record).is_some() && is_wanted(slot)
        };
        // The first try assumes that the very nearest couriers match, which spares reading other
        // records.
        let (mut len, mut record_filter) = (limit + 1, None::<RecordFilter<'_>>);
        loop {
            let removals = self.roster.removals();
            let shortlist = Shortlist::new(self, origin, radius, len, record_filter);
            let mut best = Vec::with_capacity(shortlist.slots().len());
            best.extend(shortlist.slots().filter_map(candidate));
            drop_repeats(&mut best);
            best.sort_unstable_by_key(|candidate| candidate.distance.sort_key());

            let reach = best.get(limit - 1).map_or(radius, |last| last.distance);
            if shortlist.horizon().is_some_and(|horizon| horizon <= reach) {
                // Once the filter has been applied, only a tie or a race leads here.
                if record_filter.replace(&is_admitted).is_some() {
                    len = len.saturating_mul(4);
                }
                continue;
            }
            best.truncate(best.partition_point(|candidate| candidate.distance <= reach));
            if let Some(found) = self.named(&best, removals) {
                return first(limit, found);
            }
        }
    }

    /// Ids are read last, and only for the answer and its ties. Returns `None` if a slot may have
    /// passed to another courier since the roster's count of `removals` was read.
    fn named(&self, best: &[Candidate], removals: u64) -> Option<Vec<Neighbour>> {
        let mut found = Vec::with_capacity(best.len());
        for &Candidate { distance, slot, packed_status, fix } in best {
            let id = self.roster.id(slot)?;
            if self.roster.removals() != removals
                && self.record(slot).packed_status() != packed_status
            {
                return None;
            }
            found.push(Neighbour {
                distance,
                courier: CourierView { slot, id, packed_status, fix },
            });
        }
        Some(found)
    }
}

/// Drops repeats, since a courier who is changing cell may have been listed twice.
fn drop_repeats(candidates: &mut Vec<Candidate>) {
    // Slots share these bits, but in a short list seldom do.
    let mut seen = [0u64; 32];
    let may_repeat = candidates.iter().any(|Candidate { slot, .. }| {
        let (word, bit) = (&mut seen[slot.0 as usize / 64 % 32], 1 << (slot.0 % 64));
        std::mem::replace(word, *word | bit) & bit != 0
    });
    if may_repeat {
        candidates.sort_unstable_by_key(|candidate| candidate.slot);
        candidates.dedup_by_key(|candidate| candidate.slot);
    }
}

fn first(limit: usize, mut found: Vec<Neighbour>) -> Vec<Neighbour> {
    let order = |a: &Neighbour, b: &Neighbour| {
        let by_distance = a.distance.sort_key().cmp(&b.distance.sort_key());
        by_distance.then_with(|| a.courier.id.cmp(&b.courier.id))
    };
    if found.len() > limit {
        found.select_nth_unstable_by(limit, order);
        found.truncate(limit);
    }
    found.sort_unstable_by(order);
    found
}
