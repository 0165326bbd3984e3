//! What the index knows of a courier besides its position, so that a search can pass over the
//! entries, and the whole subtrees, that its filter rules out.
//!
//! The index only narrows a search down, and the courier's record has the last word. So a condition
//! need not be known here, and tags may share a bit.

use std::sync::atomic::Ordering::Acquire;

use hexrank_engine::PackedStatus;
use hexrank_protocol::Status;
use wide::u8x16;

use crate::sync::AtomicU64;

/// The flags have a bit for each status, and above those these three.
const IS_QUEUED: u8 = 1 << 5;
const HAS_ROOM: u8 = 1 << 6;
const HAS_ROOM_FOR_SEVERAL: u8 = 1 << 7;
const _: () = assert!(Status::ALL.len() <= IS_QUEUED.ilog2() as usize);

#[inline]
fn flag_of(status: Status) -> u8 {
    1 << status as u8
}

#[inline]
fn flag_if(is_set: bool, flag: u8) -> u8 {
    if is_set { flag } else { 0 }
}

/// The search keys of one courier. One whom no search may find has none.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct SearchKeys {
    pub flags: u8,
    pub tags: u64,
}

impl SearchKeys {
    #[inline]
    pub fn new(packed_status: PackedStatus, tags: u64) -> Self {
        if !packed_status.is_known() || packed_status.is_blocked() {
            return Self::default();
        }
        let flags = flag_of(packed_status.status())
            | flag_if(packed_status.is_queued(), IS_QUEUED)
            | flag_if(packed_status.has_room(), HAS_ROOM)
            | flag_if(packed_status.has_room_for_several(), HAS_ROOM_FOR_SEVERAL);
        Self { flags, tags: if packed_status.has_profile() { tags } else { 0 } }
    }
}

/// Every search key that any of some couriers has.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Summary {
    pub flags: u8,
    pub tags: u64,
    /// Most searches are for available couriers, and a tag is often held only by others.
    pub tags_of_available: u64,
}

impl From<SearchKeys> for Summary {
    #[inline]
    fn from(SearchKeys { flags, tags }: SearchKeys) -> Self {
        let is_available = flags & flag_of(Status::Available) != 0;
        Self { flags, tags, tags_of_available: if is_available { tags } else { 0 } }
    }
}

impl Summary {
    pub fn union(self, other: Self) -> Self {
        Self {
            flags: self.flags | other.flags,
            tags: self.tags | other.tags,
            tags_of_available: self.tags_of_available | other.tags_of_available,
        }
    }
}

/// The search keys that a search asks for.
#[derive(Debug, Clone, Copy)]
pub struct Selector {
    /// A courier must have one of these flags.
    statuses: u8,
    /// A courier must have all of these flags.
    required: u8,
    /// A courier must have none of these flags.
    forbidden: u8,
    /// A courier must have all of these tags.
    pub tags: u64,
}

impl Selector {
    /// Selects couriers with one of the statuses, all of the tags, and room for so many jobs.
    #[inline]
    pub fn new(statuses: &[Status], tags: u64, is_queued: Option<bool>, room: usize) -> Self {
        let required = flag_if(is_queued == Some(true), IS_QUEUED);
        let selector = Self {
            statuses: statuses.iter().fold(0, |flags, status| flags | flag_of(*status)),
            required,
            forbidden: flag_if(is_queued == Some(false), IS_QUEUED),
            tags,
        };
        selector.with_room_for(room)
    }

    /// Also asks for room for so many jobs. Room for more than two is not told from room for two.
    #[inline]
    pub fn with_room_for(self, jobs: usize) -> Self {
        let room = flag_if(jobs > 0, HAS_ROOM) | flag_if(jobs > 1, HAS_ROOM_FOR_SEVERAL);
        Self { required: self.required | room, ..self }
    }

    #[inline]
    pub fn wants_only_available(self) -> bool {
        self.statuses == flag_of(Status::Available)
    }

    #[inline]
    pub fn selects(self, SearchKeys { flags, tags }: SearchKeys) -> bool {
        flags & self.statuses != 0
            && flags & (self.required | self.forbidden) == self.required
            && self.selects_tags(tags)
    }

    #[inline]
    fn selects_tags(self, tags: u64) -> bool {
        tags & self.tags == self.tags
    }

    /// Returns a bit for each of these sets of tags that has the selector's.
    #[inline]
    pub fn selects_each(self, tags: &[AtomicU64]) -> u32 {
        tags.iter()
            .rfold(0, |bits, tags| bits << 1 | u32::from(self.selects_tags(tags.load(Acquire))))
    }

    /// Tests the flags of 16 couriers at once, and returns a bit for each that passes.
    #[inline]
    pub fn selects_flags(self, flags: [u64; 2]) -> u32 {
        let flags: u8x16 = bytemuck::cast(flags.map(u64::to_le));
        let has_no_status = (flags & u8x16::splat(self.statuses)).simd_eq(u8x16::ZERO);
        let tested = flags & u8x16::splat(self.required | self.forbidden);
        (tested.simd_eq(u8x16::splat(self.required)) & !has_no_status).to_bitmask()
    }

    /// The same for the flags of eight summaries, in which a forbidden flag rules nobody out.
    #[inline]
    pub fn selects_summaries(self, flags: u64) -> u32 {
        Self { forbidden: 0, ..self }.selects_flags([flags, 0])
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn testing_sixteen_at_once_agrees_with_testing_each() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..10_000 {
            let statuses = Vec::from_iter(Status::ALL.iter().copied().filter(|_| random.random()));
            let is_queued = [None, Some(true), Some(false)][random.random_range(0..3)];
            let selector = Selector::new(&statuses, 0, is_queued, random.random_range(0..3));
            let words: [u64; 2] = random.random();
            let each = words.into_iter().flat_map(u64::to_le_bytes).enumerate();
            let passing =
                each.filter(|&(_, flags)| selector.selects(SearchKeys { flags, tags: 0 }));
            assert_eq!(selector.selects_flags(words), passing.map(|(at, _)| 1 << at).sum::<u32>());
        }
    }
}
