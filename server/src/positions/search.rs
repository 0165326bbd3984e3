//! Exact nearest-courier search, without a lock.

use hexrank_protocol::{Filter, Id, Status};

use super::cells::Visitor;
use super::{Fleet, Key, Record, Slot, TimedPoint};
use crate::cache::prefetch;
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
    fn admit(
        &self,
        fleet: &Fleet,
        slot: Slot,
        standing: Standing,
        record: &Record,
    ) -> Option<TimedPoint> {
        let matches = standing.is_known()
            && !standing.is_blocked()
            && self.statuses & 1 << standing.status() as u32 != 0
            && (self.tags == 0 || fleet.tags(slot, standing) & self.tags == self.tags)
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
        self.roster.find(&Key::of(id))
    }

    /// Quicker than [`find`](Self::find) if the courier has the slot `likely`.
    pub fn find_near(&self, id: &Id, likely: Slot) -> Option<Slot> {
        let key = Key::of(id);
        let is_there = (likely.0 as usize) < self.slots().len() && self.roster.holds(likely, &key);
        is_there.then_some(likely).or_else(|| self.roster.find(&key))
    }

    #[inline]
    pub(super) fn sight(&self, slot: Slot, criteria: &Criteria) -> Option<Sighting> {
        let (id, standing, fix) =
            self.read(slot, |standing, record| criteria.admit(self, slot, standing, record))?;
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
        mut is_wanted: impl FnMut(Slot) -> bool,
    ) -> Vec<Found> {
        if limit == 0 || criteria.statuses == 0 {
            return Vec::new();
        }
        loop {
            let removals = self.roster.removals();
            let mut search = NearestSearch {
                fleet: self,
                criteria,
                is_wanted: &mut is_wanted,
                origin: Origin::new(from),
                reach: radius,
                limit,
                best: Vec::with_capacity(limit.min(64) + 1),
                seen: [0; _],
                in_node: Vec::with_capacity(64),
            };
            self.visit_around(from.to_vector(), &mut search);
            let mut found = Vec::with_capacity(search.best.len());
            found.extend(search.best.iter().map_while(|it| self.name(it, removals)));
            if found.len() == search.best.len() {
                return found;
            }
        }
    }

    /// Ids are read last, and only for the answer. `None` if the slot may have passed to another
    /// courier since there were so many `removals`.
    #[inline]
    fn name(&self, candidate: &Candidate, removals: u64) -> Option<Found> {
        let Candidate { distance, slot, standing, fix } = *candidate;
        let id = self.roster.id(slot)?;
        (self.roster.removals() == removals || self.record(slot).standing() == standing)
            .then_some(Found { distance, courier: Sighting { slot, id, standing, fix } })
    }
}

#[derive(Debug)]
pub struct Found {
    pub distance: Haversine,
    pub courier: Sighting,
}

#[derive(Clone, Copy)]
struct Candidate {
    distance: Haversine,
    slot: Slot,
    standing: Standing,
    fix: TimedPoint,
}

struct NearestSearch<'a, F> {
    fleet: &'a Fleet,
    criteria: &'a Criteria,
    is_wanted: F,
    origin: Origin,
    reach: Haversine,
    limit: usize,
    /// Nearest first.
    best: Vec<Candidate>,
    /// A courier who moves may have two entries for a moment. A clear bit here, which slots share,
    /// saves looking for it among the best.
    seen: [u64; 64],
    in_node: Vec<(Haversine, Slot)>,
}

impl<F: FnMut(Slot) -> bool> NearestSearch<'_, F> {
    #[inline]
    fn is_among_best(&mut self, slot: Slot) -> bool {
        let (word, bit) = (&mut self.seen[slot.0 as usize / 64 % 64], 1 << (slot.0 % 64));
        std::mem::replace(word, *word | bit) & bit != 0
            && self.best.iter().any(|it| it.slot == slot)
    }

    #[inline]
    fn rank(&mut self, new: Candidate) {
        let id = |it: &Candidate| self.fleet.roster.id(it.slot);
        let comes_after = |it: &Candidate| {
            it.distance > new.distance || (it.distance == new.distance && id(it) > id(&new))
        };
        let mut at = self.best.len();
        self.best.push(new);
        while at > 0 && comes_after(&self.best[at - 1]) {
            self.best[at] = self.best[at - 1];
            at -= 1;
        }
        self.best[at] = new;
        self.best.truncate(self.limit);
        if let Some(farthest) = self.best.get(self.limit - 1) {
            self.reach = farthest.distance;
        }
    }
}

impl<F: FnMut(Slot) -> bool> Visitor for NearestSearch<'_, F> {
    fn reach(&self) -> Haversine {
        self.reach
    }

    #[inline]
    fn entry(&mut self, slot: Slot, hint: Point) {
        let distance = self.origin.distance_to(hint);
        if distance <= self.reach {
            prefetch(self.fleet.record(slot));
            self.in_node.push((distance, slot));
        }
    }

    fn end_of_node(&mut self) {
        // In a crowd, the nearest go first and shrink the reach for the rest.
        if self.in_node.len() > 2 * self.limit.min(32) {
            self.in_node.sort_unstable_by_key(|(distance, _)| distance.sort_key());
        }
        for at in 0..self.in_node.len() {
            let (distance, slot) = self.in_node[at];
            if distance <= self.reach {
                self.mover(slot);
            }
        }
        self.in_node.clear();
    }

    #[inline]
    fn mover(&mut self, slot: Slot) {
        let record = self.fleet.record(slot);
        let standing = record.standing();
        let Some(fix) = self.criteria.admit(self.fleet, slot, standing, record) else { return };
        let distance = self.origin.distance_to(fix.point);
        if distance <= self.reach && (self.is_wanted)(slot) && !self.is_among_best(slot) {
            self.fleet.roster.prefetch_id(slot);
            self.rank(Candidate { distance, slot, standing, fix });
        }
    }
}
