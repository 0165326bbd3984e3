//! The first stage of a nearest search: who is nearest by the index.
//!
//! Unless it is given a filter for records, this stage reads none and hardly branches, which is why
//! it is a stage of its own.

use hexrank_engine::Slot;

use super::Criteria;
use super::flat_map::{FlatMap, at_most};
use super::nearest::NearestQuery;
use crate::positions::PositionStore;
use crate::positions::blocks::{BLOCK_LEN, Block, each_bit};
use crate::positions::cells::Visitor;
use crate::sphere::{Haversine, Origin, Point};

/// Up to this length, keeping the list sorted costs less than selecting from it.
const SHORT: usize = 48;

/// Says from a courier's record whether it may be listed.
pub type RecordFilter<'a> = &'a dyn Fn(Slot) -> bool;

/// A distance that is never too great, above a slot, so that one comparison orders two couriers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank(u64);

impl Rank {
    const VACANT: Self = Self(u64::MAX);

    /// The bits of floats that are not negative sort as the floats do.
    #[inline]
    fn new(least_distance: f32, slot: Slot) -> Self {
        Self(u64::from(least_distance.to_bits()) << 32 | u64::from(slot.0))
    }

    #[inline]
    fn least_distance(self) -> f32 {
        f32::from_bits((self.0 >> 32) as u32)
    }

    #[inline]
    fn chord(self) -> f32 {
        2.0 * self.least_distance().sqrt()
    }

    #[inline]
    fn slot(self) -> Slot {
        Slot(self.0 as u32)
    }
}

pub struct Shortlist<'a> {
    store: &'a PositionStore,
    criteria: &'a Criteria,
    record_filter: Option<RecordFilter<'a>>,
    origin: Origin,
    map: Option<FlatMap>,
    len: usize,
    /// A courier with a greater rank than this cannot enter the list.
    bound: Rank,
    /// The chord that goes with the bound.
    reach: f32,
    ranks: Vec<Rank>,
}

impl<'a> Shortlist<'a> {
    /// Starts a list of the `len` nearest couriers within `radius`.
    #[inline]
    pub fn new(
        store: &'a PositionStore,
        NearestQuery { origin, radius, criteria, .. }: NearestQuery<'a>,
        len: usize,
        record_filter: Option<RecordFilter<'a>>,
    ) -> Self {
        let ranks = if len <= SHORT { vec![Rank::VACANT; len] } else { Vec::new() };
        let bound = Rank::new(radius.to_f32().next_up(), Slot(u32::MAX));
        Self {
            store,
            criteria,
            record_filter,
            origin,
            map: FlatMap::new(&origin, radius),
            len,
            bound,
            reach: bound.chord(),
            ranks,
        }
    }

    /// Ends the list, once it has been shown every courier. Returns the least distance of any
    /// courier who was left out for want of room.
    #[inline]
    pub fn finish(&mut self) -> Option<Haversine> {
        if self.len <= SHORT {
            self.ranks.truncate(self.ranks.partition_point(|rank| *rank != Rank::VACANT));
        } else if self.ranks.len() >= self.len {
            self.cut_to_len();
        }
        // Only now, since most who enter the list leave it again, and each fetch may miss the TLB.
        self.slots().for_each(|slot| self.store.prefetch(slot));
        let horizon =
            self.ranks.get(self.len - 1).map(|rank| Haversine::from_f32(rank.least_distance()));
        if self.may_repeat() {
            self.ranks.sort_unstable_by_key(|rank| rank.slot());
            self.ranks.dedup_by_key(|rank| rank.slot());
        }
        horizon
    }

    /// Returns the listed couriers in no order.
    #[inline]
    pub fn slots(&self) -> impl ExactSizeIterator<Item = Slot> + Clone {
        self.ranks.iter().copied().map(Rank::slot)
    }

    /// A courier who is changing cell may have been listed twice.
    #[inline]
    fn may_repeat(&self) -> bool {
        // Slots share these bits, but in a short list seldom do.
        let mut seen = [0u64; 16];
        self.slots().any(|Slot(slot)| {
            let (word, bit) = (&mut seen[slot as usize / 64 % 16], 1 << (slot % 64));
            std::mem::replace(word, *word | bit) & bit != 0
        })
    }

    /// Keeps the least ranks, with the greatest of them last.
    fn cut_to_len(&mut self) {
        self.bound = *self.ranks.select_nth_unstable(self.len - 1).1;
        self.ranks.truncate(self.len);
    }

    #[inline]
    fn add_entry(&mut self, slot: Slot, least_distance: f32) {
        self.add(Rank::new(least_distance, slot));
    }

    #[inline(always)]
    fn add(&mut self, mut rank: Rank) {
        if self.record_filter.is_some_and(|is_admitted| !is_admitted(rank.slot())) {
            return;
        }
        if self.len <= SHORT {
            for kept in &mut self.ranks {
                (*kept, rank) = (rank.min(*kept), rank.max(*kept));
            }
            self.bound = self.bound.min(self.ranks[self.len - 1]);
        } else {
            self.add_to_long_list(rank);
        }
    }

    #[inline(never)]
    fn add_to_long_list(&mut self, rank: Rank) {
        self.ranks.push(rank);
        if self.ranks.len() > self.len.saturating_add(self.len / 4) {
            self.cut_to_len();
        }
    }

    /// Measures without the flat map. It is not inlined, so that the usual scan keeps its values in
    /// registers.
    #[cold]
    #[inline(never)]
    fn on_the_globe(&self, points: [u64; BLOCK_LEN], selected: u32) -> [f32; BLOCK_LEN] {
        let mut distances = [0.0; BLOCK_LEN];
        for at in each_bit(selected) {
            distances[at] = self.least_distance_to(Point::from_bits(points[at]));
        }
        distances
    }

    fn least_distance_to(&self, point: Point) -> f32 {
        self.origin.distance_to(point).to_f32().next_down().max(0.0)
    }
}

impl Visitor for Shortlist<'_> {
    #[inline]
    fn reach(&self) -> f32 {
        self.reach
    }

    #[inline]
    fn entries(&mut self, block: &Block, selected: u32) {
        let (first, others) = (selected.trailing_zeros() as usize, selected & (selected - 1));
        if let (Some(map), 0) = (&self.map, others) {
            // Where few match, a block mostly has just one, and measuring all 16 would be a waste.
            let distance = map.least_distance_to(block.point(first));
            if distance <= self.bound.least_distance()
                && self.criteria.may_meet_conditions(self.store, block.slot(first))
            {
                self.add_entry(block.slot(first), distance);
                self.reach = self.bound.chord();
            }
            return;
        }
        let distances = match &self.map {
            Some(map) => map.least_distances_to(block.points()),
            None => self.on_the_globe(block.points(), selected),
        };
        let mut near = selected & at_most(distances, self.bound.least_distance());
        if self.criteria.has_conditions() {
            near = self.criteria.which_may_meet_conditions(self.store, block, near);
        }
        if self.record_filter.is_some() {
            each_bit(near).for_each(|at| self.store.prefetch(block.slot(at)));
        }
        for at in each_bit(near) {
            self.add_entry(block.slot(at), distances[at % BLOCK_LEN]);
        }
        self.reach = self.bound.chord();
    }

    fn mover(&mut self, slot: Slot) {
        let Some(fix) = self.store.record(slot).fix() else { return };
        let rank = Rank::new(self.least_distance_to(fix.point), slot);
        if rank <= self.bound {
            self.add(rank);
        }
    }
}
