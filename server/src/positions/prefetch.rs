//! Brings what a batch of requests will touch into the cache.
//!
//! A ping leads from a bucket to a record, to a block and to a cell, and each step would wait for
//! memory. Taking each step for the whole batch before the next makes those waits overlap.

use hexrank_engine::Slot;

use super::PositionStore;
use super::blocks::each_bit;
use super::key::Key;
use crate::cache::prefetch;
use crate::geofence::AreaIndex;
use crate::geofence::fences::FenceIndex;

/// This many couriers are enough to hide a wait for memory, and few enough to stay in the nearest
/// cache.
pub const PREFETCH_LEN: usize = 32;

/// For each request of a batch, the slot that its courier nearly certainly has.
pub type LikelySlots = [Option<Slot>; PREFETCH_LEN];

impl PositionStore {
    /// Starts to fetch these couriers' attributes. Each step follows one more pointer for all of them.
    pub(super) fn prefetch_attributes(&self, slots: impl Iterator<Item = Slot> + Clone) {
        let cells = slots.filter_map(|slot| self.profiles.get_if_allocated(slot.0));
        cells.clone().for_each(prefetch);
        let profiles = || cells.clone().map(|cell| cell.load());
        profiles()
            .for_each(|profile| profile.iter().for_each(|profile| prefetch(&profile.attributes)));
        profiles().for_each(|profile| {
            profile.iter().flat_map(|profile| &profile.attributes).for_each(prefetch)
        });
    }

    /// Guesses the slots of the couriers that a batch names, and fetches their records. The ids
    /// need not be valid.
    #[inline]
    pub fn prefetch_records<'a>(&self, ids: impl Iterator<Item = Option<&'a [u8]>>) -> LikelySlots {
        let (guesser, mut hashes, mut len) = (self.roster.guesser(), [None; PREFETCH_LEN], 0);
        let mut has_tails = false;
        for (hash, id) in hashes.iter_mut().zip(ids) {
            let key = id.map(Key::new).inspect(|key| has_tails |= !key.tail.is_empty());
            *hash = key.map(|key| self.roster.hash(key));
            hash.inspect(|hash| guesser.prefetch_bucket(*hash));
            len += 1;
        }
        let mut slots = [None; PREFETCH_LEN];
        for (slot, hash) in slots.iter_mut().zip(&hashes[..len]) {
            *slot = hash.and_then(|hash| guesser.guess(hash)).inspect(|slot| self.prefetch(*slot));
        }
        if has_tails {
            slots.iter().flatten().for_each(|slot| self.roster.prefetch_tail(*slot));
        }
        slots
    }

    /// Fetches all else that these couriers' pings will read.
    pub fn prefetch_moves(&self, slots: &[Option<Slot>], areas: &AreaIndex, fences: &FenceIndex) {
        let (mut couriers, mut len) = ([None; PREFETCH_LEN], 0);
        for record in slots.iter().flatten().map(|slot| self.record(*slot)) {
            if let (Some(entry), Some(fix)) = (record.entry(), record.fix()) {
                self.cells.prefetch_entry(entry);
                areas.prefetch_grid(fix.point);
                (couriers[len], len) = (Some((entry, fix.point)), len + 1);
            }
        }
        let points = couriers[..len].iter().flatten().map(|(_, point)| *point);
        if self.motions.is_large() {
            slots
                .iter()
                .flatten()
                .filter_map(|slot| self.motions.get_if_allocated(slot.0))
                .for_each(prefetch);
        }
        if fences.is_in_use() {
            slots
                .iter()
                .flatten()
                .filter_map(|slot| self.fences.get_if_allocated(slot.0))
                .for_each(prefetch);
            points.clone().for_each(|point| fences.prefetch_grid(point));
        }
        let mut near_areas = 0;
        for (at, &(entry, point)) in couriers[..len].iter().flatten().enumerate() {
            self.cells.prefetch_node(entry);
            near_areas |= u32::from(areas.prefetch_boxes(point)) << at;
        }
        each_bit(near_areas)
            .filter_map(|at| couriers[at])
            .for_each(|(_, point)| areas.prefetch_area(point));
        if fences.is_in_use() {
            points.for_each(|point| fences.prefetch_boxes(point));
        }
    }

    /// Fetches what publishing a change of these couriers' status will touch.
    pub fn prefetch_changes(&self, slots: impl Iterator<Item = Slot> + Clone) {
        let entries = || slots.clone().filter_map(|slot| self.record(slot).entry());
        slots.clone().for_each(|slot| self.prefetch(slot));
        entries().for_each(|entry| self.cells.prefetch_entry(entry));
        for entry in entries() {
            self.cells.prefetch_node(entry);
            self.cells.prefetch_summary(entry);
        }
    }

    /// Starts to fetch a courier's record.
    #[inline]
    pub fn prefetch(&self, slot: Slot) {
        prefetch(self.record(slot));
    }
}
