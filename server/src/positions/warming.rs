//! Brings what a batch of requests will touch into the cache.
//!
//! A ping leads from a bucket to a record, to a block and to a cell, and each step would wait for
//! memory. Taking each step for the whole batch before the next makes those waits overlap.

use super::roster::Hash;
use super::{Fleet, Slot};
use crate::cache::prefetch;
use crate::geofence::Fences;

/// The couriers that the next requests name.
#[derive(Default)]
pub struct Upcoming {
    hashes: [Hash; Self::MAX],
    len: usize,
}

impl Upcoming {
    /// Enough to hide a wait, and few enough to stay in the nearest cache.
    pub const MAX: usize = 32;
}

impl Fleet {
    /// `id` need not be valid.
    #[inline]
    pub fn expect(&self, upcoming: &mut Upcoming, id: &[u8]) {
        let hash = self.roster.hash(id);
        self.roster.prefetch_bucket(hash);
        upcoming.hashes[upcoming.len] = hash;
        upcoming.len += 1;
    }

    /// Fetches the records and, if the couriers are to move `among` fences, all that a move reads.
    pub fn warm(&self, upcoming: &Upcoming, among: Option<&Fences>) {
        let mut slots = [None; Upcoming::MAX];
        for (slot, hash) in slots.iter_mut().zip(&upcoming.hashes[..upcoming.len]) {
            *slot = self.roster.guess(*hash).inspect(|slot| self.prefetch(*slot));
        }
        let Some(fences) = among else { return };
        let records = slots.map(|slot| Some(self.record(slot?)));
        let records = || records.iter().flatten();
        let entries = || records().filter_map(|record| record.entry());
        entries().for_each(|entry| self.cells.prefetch_entry(entry));
        records().filter_map(|record| record.fix()).for_each(|fix| fences.warm(fix.point));
        for record in records().filter(|record| record.standing().is_queued()) {
            record.track.try_lock().inspect(|track| prefetch(track.presence()));
        }
        entries().for_each(|entry| self.cells.prefetch_node(entry));
    }

    /// A courier's record and id.
    #[inline]
    pub fn prefetch(&self, slot: Slot) {
        prefetch(self.record(slot));
        self.roster.prefetch_id(slot);
    }
}
