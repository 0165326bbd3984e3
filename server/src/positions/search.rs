//! Exact nearest-courier search, without a lock.

use std::collections::BinaryHeap;

use foldhash::{HashSet, HashSetExt};
use hexrank_protocol::{Filter, Id, Status};

use super::cells::Visitor;
use super::{Fleet, Record, Slot, TimedPoint};
use crate::clock::{Tick, ticks};
use crate::engine::{Standing, TagNames};
use crate::sphere::{Haversine, Origin, Point};

/// A [`Filter`] in the form in which records are kept.
pub struct Criteria {
    /// A bit for each status.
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

    #[inline]
    fn admit(&self, standing: Standing, record: &Record) -> Option<TimedPoint> {
        let matches = standing.is_known()
            && !standing.is_blocked()
            && self.statuses & 1 << standing.status() as u32 != 0
            && record.tags() & self.tags == self.tags
            && self.queued.is_none_or(|queued| queued == standing.is_queued())
            && (!self.with_room || standing.has_room());
        record.fix().filter(|fix| matches && fix.at > self.fixed_after)
    }
}

/// A courier as one search saw it.
#[derive(Debug)]
pub struct Sighting {
    pub slot: Slot,
    pub id: Id,
    pub standing: Standing,
    pub fix: TimedPoint,
}

impl Fleet {
    /// Reads a courier without its lock. Versions never repeat, so if the standing is the same
    /// afterwards, the slot did not pass to another courier meanwhile.
    #[inline]
    pub fn read<T>(
        &self,
        slot: Slot,
        read: impl Fn(Standing, &Record) -> Option<T>,
    ) -> Option<(Id, Standing, T)> {
        let record = self.records.get(slot.0);
        loop {
            let standing = record.standing();
            let value = read(standing, record)?;
            let id = self.roster.id(slot);
            if record.standing() == standing {
                return Some((id?, standing, value));
            }
        }
    }

    pub fn find(&self, id: &Id) -> Option<Slot> {
        self.roster.find(&self.roster.key(id))
    }

    #[inline]
    pub(super) fn sight(&self, slot: Slot, criteria: &Criteria) -> Option<Sighting> {
        let (id, standing, fix) =
            self.read(slot, |standing, record| criteria.admit(standing, record))?;
        Some(Sighting { slot, id, standing, fix })
    }

    /// Shows `visitor` at least every courier within its reach of `origin`.
    pub(super) fn visit_around(&self, origin: crate::sphere::Vector, visitor: &mut impl Visitor) {
        if self.cells.search(origin, visitor).is_err() {
            self.slots().for_each(|slot| visitor.mover(slot));
        }
    }

    /// The `limit` nearest within `radius` that `is_wanted` takes, nearest first and ties by id.
    pub fn nearest(
        &self,
        from: Point,
        radius: Haversine,
        limit: usize,
        criteria: &Criteria,
        is_wanted: impl FnMut(Slot, &Id) -> bool,
    ) -> Vec<Found> {
        if limit == 0 || criteria.statuses == 0 {
            return Vec::new();
        }
        let mut search = NearestSearch {
            fleet: self,
            criteria,
            is_wanted,
            origin: Origin::new(from),
            reach: radius,
            limit,
            best: BinaryHeap::with_capacity(limit.min(64) + 1),
            seen: HashSet::with_capacity(28),
            in_node: Vec::with_capacity(64),
        };
        self.visit_around(from.to_vector(), &mut search);
        let mut found = search.best.into_vec();
        found.sort_unstable();
        found
    }
}

#[derive(Debug)]
pub struct Found {
    pub distance: Haversine,
    pub courier: Sighting,
}

impl Ord for Found {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        let by_distance = self.distance.sort_key().cmp(&other.distance.sort_key());
        by_distance.then_with(|| self.courier.id.cmp(&other.courier.id))
    }
}

impl PartialOrd for Found {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Found {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Found {}

struct NearestSearch<'a, F> {
    fleet: &'a Fleet,
    criteria: &'a Criteria,
    is_wanted: F,
    origin: Origin,
    reach: Haversine,
    limit: usize,
    /// The farthest is on top.
    best: BinaryHeap<Found>,
    /// A courier who moves may have two entries for a moment.
    seen: HashSet<Slot>,
    in_node: Vec<(Haversine, Slot)>,
}

impl<F: FnMut(Slot, &Id) -> bool> Visitor for NearestSearch<'_, F> {
    fn reach(&self) -> Haversine {
        self.reach
    }

    #[inline]
    fn entry(&mut self, slot: Slot, hint: Point) {
        let distance = self.origin.distance_to(hint);
        if distance <= self.reach {
            self.in_node.push((distance, slot));
        }
    }

    /// Each record is a cache miss, so the nearest go first and shrink the reach for the rest.
    fn end_of_node(&mut self) {
        self.in_node.sort_unstable_by_key(|(distance, _)| distance.sort_key());
        // Asking for them together lets the misses overlap.
        for (_, slot) in self.in_node.iter().take(self.limit) {
            std::hint::black_box((
                self.fleet.records.get(slot.0).standing(),
                self.fleet.roster.first_word(*slot),
            ));
        }
        for at in 0..self.in_node.len() {
            let (distance, slot) = self.in_node[at];
            if distance > self.reach {
                break;
            }
            self.mover(slot);
        }
        self.in_node.clear();
    }

    fn mover(&mut self, slot: Slot) {
        let Some(courier) = self.fleet.sight(slot, self.criteria) else { return };
        let distance = self.origin.distance_to(courier.fix.point);
        if distance > self.reach || !(self.is_wanted)(slot, &courier.id) || !self.seen.insert(slot)
        {
            return;
        }
        self.best.push(Found { distance, courier });
        if self.best.len() > self.limit {
            self.best.pop();
        }
        if let Some(farthest) = self.best.peek().filter(|_| self.best.len() == self.limit) {
            self.reach = farthest.distance;
        }
    }
}
