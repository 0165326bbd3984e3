//! Brings what a batch of requests will touch into the cache.
//!
//! A ping leads from a bucket to a record, to a block and to a cell, and each step would wait for
//! memory. Taking each step for the whole batch before the next makes those waits overlap.

use hexrank_engine::Slot;

use super::PositionStore;
use super::roster::Hash;
use crate::cache::prefetch;
use crate::geofence::AreaIndex;

/// The couriers that the next requests name.
#[derive(Default)]
pub struct PrefetchBatch {
    hashes: [Hash; Self::MAX],
    len: usize,
}

impl PrefetchBatch {
    /// This many couriers are enough to hide a wait for memory, and few enough to stay in the
    /// nearest cache.
    pub const MAX: usize = 32;
}

impl PositionStore {
    /// Adds a courier to the batch, and starts to fetch its bucket. `id` need not be valid.
    #[inline]
    pub fn add_to_prefetch(&self, batch: &mut PrefetchBatch, id: &[u8]) {
        let hash = self.roster.hash(id);
        self.roster.prefetch_bucket(hash);
        batch.hashes[batch.len] = hash;
        batch.len += 1;
    }

    /// Fetches the records and, if the couriers are to move `among` areas, all that a move reads.
    pub fn prefetch_batch(&self, batch: &PrefetchBatch, among: Option<&AreaIndex>) {
        let mut slots = [None; PrefetchBatch::MAX];
        for (slot, hash) in slots.iter_mut().zip(&batch.hashes[..batch.len]) {
            *slot = self.roster.guess(*hash).inspect(|slot| self.prefetch(*slot));
        }
        let Some(areas) = among else { return };
        let records = slots.map(|slot| Some(self.record(slot?)));
        let records = || records.iter().flatten();
        let entries = || records().filter_map(|record| record.entry());
        entries().for_each(|entry| self.cells.prefetch_entry(entry));
        records().filter_map(|record| record.fix()).for_each(|fix| areas.prefetch(fix.point));
        for record in records().filter(|record| record.packed_status().is_queued()) {
            record
                .locked_fields
                .try_lock()
                .inspect(|locked_fields| prefetch(locked_fields.presence()));
        }
        entries().for_each(|entry| self.cells.prefetch_node(entry));
    }

    /// Starts to fetch a courier's record and id.
    #[inline]
    pub fn prefetch(&self, slot: Slot) {
        prefetch(self.record(slot));
        self.roster.prefetch_id(slot);
    }
}
