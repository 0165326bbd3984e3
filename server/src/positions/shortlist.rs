//! The first stage of a nearest search: who is nearest by the index.
//!
//! Without a filter this stage reads no record and hardly branches, which is why it is a stage of
//! its own.

use std::hint::select_unpredictable;

use hexrank_engine::Slot;

use super::PositionStore;
use super::cells::Visitor;
use super::roster::MAX_COURIERS;
use crate::cache::prefetch;
use crate::sphere::{FlatMap, Haversine, Origin, Point};

/// A key is a distance with a slot in its lowest bits, so that one comparison orders two couriers.
const SLOT_BITS: u64 = MAX_COURIERS as u64 - 1;
/// Up to this length, keeping the list sorted costs less than selecting from it.
const SHORT: usize = 48;

/// Says from a courier's record whether it may be listed.
pub type RecordFilter<'a> = &'a dyn Fn(Slot) -> bool;

pub struct Shortlist<'a> {
    store: &'a PositionStore,
    record_filter: Option<RecordFilter<'a>>,
    origin: Origin,
    map: Option<FlatMap>,
    len: usize,
    /// A courier with a greater key than this cannot enter the list.
    bound: u64,
    keys: Vec<u64>,
    /// These keys are within the bound, and have not yet been merged into the list.
    arrivals: [u64; 32],
    arrived: usize,
}

impl<'a> Shortlist<'a> {
    /// Starts a list of the `len` nearest couriers within `radius`.
    pub fn new(
        store: &'a PositionStore,
        origin: Origin,
        radius: Haversine,
        len: usize,
        record_filter: Option<RecordFilter<'a>>,
    ) -> Self {
        let keys = if len <= SHORT { vec![u64::MAX; len] } else { Vec::new() };
        let bound = radius.sort_key() | SLOT_BITS;
        let map = origin.flat_map(radius);
        let mut list = Self {
            store,
            record_filter,
            origin,
            map,
            len,
            bound,
            keys,
            arrivals: [0; _],
            arrived: 0,
        };
        store.visit_around(origin.point.to_vector(), &mut list);
        list.end_of_node();
        if len <= SHORT {
            list.keys.truncate(list.keys.partition_point(|key| *key != u64::MAX));
        } else if list.keys.len() >= len {
            list.cut_to_len();
        }
        list
    }

    /// Returns the listed couriers in no order. A courier who is moving may be there twice.
    pub fn slots(&self) -> impl ExactSizeIterator<Item = Slot> {
        self.keys.iter().copied().map(slot_of)
    }

    /// Returns the least distance of any courier who was left out for want of room.
    pub fn horizon(&self) -> Option<Haversine> {
        self.keys.get(self.len - 1).map(|key| Haversine::from_sort_key(key & !SLOT_BITS))
    }

    /// Keeps the least keys, with the greatest of them last.
    fn cut_to_len(&mut self) {
        self.bound = *self.keys.select_nth_unstable(self.len - 1).1;
        self.keys.truncate(self.len);
    }

    fn sift_arrivals(&mut self, record_filter: RecordFilter<'_>) {
        let arrivals = &mut self.arrivals[..std::mem::take(&mut self.arrived)];
        arrivals.iter().for_each(|key| prefetch(self.store.record(slot_of(*key))));
        for at in 0..arrivals.len() {
            arrivals[self.arrived] = arrivals[at];
            self.arrived += usize::from(record_filter(slot_of(arrivals[at])));
        }
    }
}

/// This is not inlined, so that the usual scan keeps its values in registers.
#[cold]
#[inline(never)]
fn on_the_globe(origin: &Origin, point: Point) -> Haversine {
    origin.distance_to(point)
}

fn slot_of(key: u64) -> Slot {
    Slot((key & SLOT_BITS) as u32)
}

impl Visitor for Shortlist<'_> {
    #[inline]
    fn reach(&self) -> Haversine {
        Haversine::from_sort_key(self.bound | SLOT_BITS)
    }

    #[inline]
    fn entry(&mut self, slot: Slot, hint: Point) {
        let at_least = match &self.map {
            Some(map) => map.least_distance_to(hint),
            None => on_the_globe(&self.origin, hint),
        };
        let key = at_least.sort_key() & !SLOT_BITS | u64::from(slot.0);
        self.arrivals[self.arrived] = key;
        self.arrived += usize::from(key <= self.bound);
        if self.arrived == self.arrivals.len() {
            self.end_of_node();
        }
    }

    fn end_of_node(&mut self) {
        if let Some(record_filter) = self.record_filter {
            self.sift_arrivals(record_filter);
        }
        let arrivals = &self.arrivals[..std::mem::take(&mut self.arrived)];
        if self.len <= SHORT {
            for mut key in arrivals.iter().copied() {
                for kept in &mut self.keys {
                    (*kept, key) = (key.min(*kept), key.max(*kept));
                }
            }
            self.bound = self.bound.min(self.keys[self.len - 1]);
            // Most who get this far stay, and their records arrive while the search goes on.
            for key in arrivals {
                self.store.prefetch(slot_of(select_unpredictable(*key <= self.bound, *key, 0)));
            }
        } else {
            self.keys.extend_from_slice(arrivals);
            if self.keys.len() > self.len.saturating_add(self.len / 4) {
                self.cut_to_len();
            }
        }
    }

    fn mover(&mut self, slot: Slot) {
        if let Some(fix) = self.store.record(slot).fix() {
            self.entry(slot, fix.point);
        }
    }
}
