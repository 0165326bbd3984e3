//! Exact nearest-courier search, without a lock.

use super::search::{Criteria, Sighting};
use super::shortlist::{Shortlist, Sieve};
use super::{Fleet, Slot, TimedPoint};
use crate::engine::Standing;
use crate::sphere::{Haversine, Origin, Point};

#[derive(Debug)]
pub struct Found {
    pub distance: Haversine,
    pub courier: Sighting,
}

impl Fleet {
    /// The `limit` nearest within `radius` that `is_wanted` takes, nearest first and ties by id.
    pub fn nearest(
        &self,
        from: Point,
        mut radius: Haversine,
        limit: usize,
        criteria: &Criteria,
        is_wanted: impl Fn(Slot) -> bool,
    ) -> Vec<Found> {
        if limit == 0 || criteria.admit_nobody() {
            return Vec::new();
        }
        let admit = |slot| {
            let record = self.record(slot);
            let standing = record.standing();
            let fix = criteria.admit(self, slot, standing, record).filter(|_| is_wanted(slot))?;
            Some((standing, fix))
        };
        let is_admitted = |slot| admit(slot).is_some();
        // The first try hopes that the very nearest will do, which spares reading other records.
        let (origin, mut len, mut sieve) = (Origin::new(from), limit + 1, None::<Sieve<'_>>);
        loop {
            let removals = self.roster.removals();
            let shortlist = Shortlist::new(self, origin, radius, len, sieve);
            shortlist.iter().take(2 * limit).for_each(|(_, slot)| self.prefetch(slot));
            let mut ranking = Ranking::new(self, radius, limit);
            for (at_least, slot) in shortlist.iter() {
                if at_least > ranking.reach {
                    break;
                }
                if let Some((standing, fix)) = admit(slot) {
                    let distance = origin.distance_to(fix.point);
                    ranking.consider(Candidate { distance, slot, standing, fix });
                }
            }
            if shortlist.horizon().is_some_and(|horizon| horizon <= ranking.reach) {
                if ranking.best.len() == limit {
                    // The last place is tied or nearly so: take everybody up to it.
                    (radius, len) = (ranking.reach, usize::MAX);
                } else if sieve.is_some() {
                    len = len.saturating_mul(2);
                }
                sieve = Some(&is_admitted);
            } else if let Some(found) = ranking.named(removals) {
                return found;
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Candidate {
    distance: Haversine,
    slot: Slot,
    standing: Standing,
    fix: TimedPoint,
}

struct Ranking<'a> {
    fleet: &'a Fleet,
    reach: Haversine,
    limit: usize,
    /// Nearest first.
    best: Vec<Candidate>,
    /// A clear bit here, which slots share, saves looking for a courier among the best.
    seen: [u64; 16],
}

impl<'a> Ranking<'a> {
    fn new(fleet: &'a Fleet, reach: Haversine, limit: usize) -> Self {
        Self { fleet, reach, limit, best: Vec::with_capacity(limit.min(64) + 1), seen: [0; _] }
    }

    #[inline]
    fn consider(&mut self, new: Candidate) {
        if new.distance > self.reach || self.is_among_best(new.slot) {
            return;
        }
        let id = |it: &Candidate| self.fleet.roster.id(it.slot);
        let comes_after = |it: &&Candidate| {
            it.distance > new.distance || (it.distance == new.distance && id(it) > id(&new))
        };
        let behind = self.best.iter().rev().take_while(comes_after).count();
        self.best.insert(self.best.len() - behind, new);
        self.best.truncate(self.limit);
        if let Some(farthest) = self.best.get(self.limit - 1) {
            self.reach = farthest.distance;
        }
    }

    #[inline]
    fn is_among_best(&mut self, slot: Slot) -> bool {
        let (word, bit) = (&mut self.seen[slot.0 as usize / 64 % 16], 1 << (slot.0 % 64));
        std::mem::replace(word, *word | bit) & bit != 0
            && self.best.iter().any(|it| it.slot == slot)
    }

    /// Ids are read last, and only for the answer. `None` if a slot may have passed to another
    /// courier since there were so many `removals`.
    fn named(&self, removals: u64) -> Option<Vec<Found>> {
        let (fleet, mut found) = (self.fleet, Vec::with_capacity(self.best.len()));
        for &Candidate { distance, slot, standing, fix } in &self.best {
            let id = fleet.roster.id(slot)?;
            if fleet.roster.removals() != removals && fleet.record(slot).standing() != standing {
                return None;
            }
            found.push(Found { distance, courier: Sighting { slot, id, standing, fix } });
        }
        Some(found)
    }
}
