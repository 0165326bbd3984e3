//! What the position plane keeps for each courier.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hexrank_engine::{Now, PackedStatus, Tick};
use hexrank_protocol::Timestamp;

use super::blocks::EntryId;
use super::presence::StoredPresence;
use crate::sphere::Point;
use crate::sync::{AtomicI64, AtomicU32, AtomicU64, Mutex};

const NEVER: i64 = i64::MIN;

/// One courier's record, which fills one cache line. Any thread may read the atomics, but they are
/// written only under the lock of `locked_fields`.
#[repr(align(64))]
pub struct CourierRecord {
    /// The roster writes this, when it gives the slot to an id and when it frees it.
    id_head: [AtomicU64; 2],
    packed_status: AtomicU64,
    point: AtomicU64,
    fixed_at: AtomicI64,
    event_ts: AtomicI64,
    entry: AtomicU32,
    pub(super) locked_fields: Mutex<LockedFields>,
}

const _: () = assert!(size_of::<CourierRecord>() == 64);

/// The part of a record that only pings and the writer need. It is packed into the eleven bytes
/// that the cache line has left.
#[derive(Default)]
pub struct LockedFields {
    /// From the lowest bit: the number of pending operations, the kind of presence, and `heard_at`.
    packed: [u8; 8],
    /// The number that goes with the kind of presence.
    presence: [u8; 3],
}

const PENDING_BITS: u32 = 20;
/// The 42 bits above this hold ticks for 69 years of running.
const HEARD_AT_SHIFT: u32 = PENDING_BITS + 2;
/// A caller can add no operation for a courier that has this many pending. It leaves the count room
/// for the server's own.
pub const MAX_PENDING: u32 = 1 << (PENDING_BITS - 1);

/// A position, and the earlier of when it was taken and when it arrived.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TimedPoint {
    pub point: Point,
    pub at: Tick,
}

impl TimedPoint {
    /// The age is never negative, though a ping on another thread may be a moment newer than `now`.
    #[inline]
    pub fn age_ms(self, now: Now) -> u64 {
        (now.tick - self.at).max(0) as u64
    }
}

impl Default for CourierRecord {
    fn default() -> Self {
        Self {
            id_head: Default::default(),
            packed_status: AtomicU64::new(PackedStatus::UNKNOWN.to_bits()),
            point: AtomicU64::new(0),
            fixed_at: AtomicI64::new(NEVER),
            event_ts: AtomicI64::new(NEVER),
            entry: AtomicU32::new(0),
            locked_fields: Mutex::default(),
        }
    }
}

impl CourierRecord {
    /// The word with the length is read first and written last, so a half-written id matches nothing.
    #[inline]
    pub(super) fn id_head(&self) -> [u64; 2] {
        let second = self.id_head[1].load(Acquire);
        [self.id_head[0].load(Acquire), second]
    }

    #[inline]
    pub(super) fn set_id_head(&self, head: [u64; 2]) {
        self.id_head[0].store(head[0], Release);
        self.id_head[1].store(head[1], Release);
    }

    pub(super) fn clear_id(&self) {
        self.id_head[1].store(0, Release);
    }

    #[inline]
    pub fn packed_status(&self) -> PackedStatus {
        PackedStatus::from_bits(self.packed_status.load(Acquire))
    }

    #[inline]
    pub fn event_ts(&self) -> Timestamp {
        Timestamp::from_unix_ms(self.event_ts.load(Acquire))
    }

    /// The time is read first and written last. A racing reader may thus think a new position
    /// older than it is, but never an old one fresh.
    #[inline]
    pub fn fix(&self) -> Option<TimedPoint> {
        let at = self.fixed_at.load(Acquire);
        (at != NEVER).then(|| TimedPoint { at, point: Point::from_bits(self.point.load(Acquire)) })
    }

    #[inline]
    pub(super) fn set_fix(&self, fix: TimedPoint) {
        self.point.store(fix.point.to_bits(), Release);
        self.fixed_at.store(fix.at, Release);
    }

    #[inline]
    pub(super) fn set_event_ts(&self, event_ts: Timestamp) {
        self.event_ts.store(event_ts.unix_ms(), Release);
    }

    pub(super) fn set_packed_status(&self, packed_status: PackedStatus) {
        self.packed_status.store(packed_status.to_bits(), Release);
    }

    #[inline]
    pub(super) fn entry(&self) -> Option<EntryId> {
        self.entry.load(Relaxed).try_into().ok().map(EntryId)
    }

    pub(super) fn set_entry(&self, entry: Option<EntryId>) {
        self.entry.store(entry.map_or(0, |entry| entry.0.get()), Relaxed);
    }

    pub(super) fn clear(&self) {
        self.fixed_at.store(NEVER, Release);
        self.event_ts.store(NEVER, Release);
    }
}

impl LockedFields {
    #[inline]
    fn get(&self, shift: u32, bits: u32) -> u64 {
        u64::from_le_bytes(self.packed) >> shift & ((1 << bits) - 1)
    }

    #[inline]
    fn set(&mut self, shift: u32, bits: u32, value: u64) {
        let mask = ((1 << bits) - 1) << shift;
        self.packed =
            (u64::from_le_bytes(self.packed) & !mask | value << shift & mask).to_le_bytes();
    }

    /// How many operations on the courier are with the writer. While there are any, later ones
    /// must follow them there.
    #[inline]
    pub fn pending(&self) -> u32 {
        self.get(0, PENDING_BITS) as u32
    }

    #[inline]
    pub fn set_pending(&mut self, pending: u32) {
        self.set(0, PENDING_BITS, pending.into());
    }

    /// When the last applied ping arrived.
    #[inline]
    pub fn heard_at(&self) -> Tick {
        i64::from_le_bytes(self.packed) >> HEARD_AT_SHIFT
    }

    #[inline]
    pub fn set_heard_at(&mut self, heard_at: Tick) {
        let heard_at = heard_at.clamp(Tick::MIN >> HEARD_AT_SHIFT, Tick::MAX >> HEARD_AT_SHIFT);
        self.set(HEARD_AT_SHIFT, u64::BITS - HEARD_AT_SHIFT, heard_at as u64);
    }

    #[inline]
    pub fn presence(&self) -> StoredPresence {
        let [low, middle, high] = self.presence;
        let number = u32::from_le_bytes([low, middle, high, 0]);
        match self.get(PENDING_BITS, 2) {
            0 => StoredPresence::Nowhere,
            1 => StoredPresence::QueuedIn { area: number },
            2 => StoredPresence::Dwelling { index: number },
            _ => StoredPresence::Other { index: number },
        }
    }

    pub fn set_presence(&mut self, presence: StoredPresence) {
        let (kind, number) = match presence {
            StoredPresence::Nowhere => (0, 0),
            StoredPresence::QueuedIn { area } => (1, area),
            StoredPresence::Dwelling { index } => (2, index),
            StoredPresence::Other { index } => (3, index),
        };
        self.set(PENDING_BITS, 2, kind);
        self.presence.copy_from_slice(&number.to_le_bytes()[..3]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::positions::MAX_COURIERS;

    #[test]
    fn the_packed_fields_keep_their_extremes_and_leave_each_other_alone() {
        const SIXTY_YEARS: Tick = 60 * 366 * 86_400_000;
        let (last, mut fields) = (MAX_COURIERS - 1, LockedFields::default());
        let presences = [
            StoredPresence::Other { index: last },
            StoredPresence::Dwelling { index: last },
            StoredPresence::QueuedIn { area: last },
            StoredPresence::Nowhere,
        ];
        for presence in presences {
            for heard_at in [-SIXTY_YEARS, -1, 0, SIXTY_YEARS] {
                for pending in [2 * MAX_PENDING - 1, 0] {
                    fields.set_presence(presence);
                    fields.set_heard_at(heard_at);
                    fields.set_pending(pending);
                    let read = (fields.presence(), fields.heard_at(), fields.pending());
                    assert_eq!(read, (presence, heard_at, pending));
                }
            }
        }
    }
}
