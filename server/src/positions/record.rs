//! What the position plane keeps for each courier.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hexrank_engine::{AreaMembership, Now, PackedStatus, Tick};
use hexrank_protocol::Timestamp;

use super::blocks::EntryId;
use crate::geofence::tracker::{DwellRun, NOWHERE, Presence};
use crate::sphere::Point;
use crate::sync::{AtomicI64, AtomicU32, AtomicU64, Mutex};

const NEVER: i64 = i64::MIN;

/// One courier's record, which fills one cache line. Any thread may read the atomics, but they are
/// written only under the lock of `locked_fields`.
#[repr(align(64))]
pub struct CourierRecord {
    packed_status: AtomicU64,
    point: AtomicU64,
    fixed_at: AtomicI64,
    event_ts: AtomicI64,
    entry: AtomicU32,
    /// How many operations on the courier are with the writer. While there are any, later ones
    /// must follow them there.
    pending: AtomicU32,
    pub(super) locked_fields: Mutex<LockedFields>,
}

const _: () = assert!(size_of::<CourierRecord>() == 64);

/// The part of a record that only pings and the writer need.
#[derive(Default)]
pub struct LockedFields {
    /// When the last applied ping arrived.
    pub heard_at: Tick,
    presence: Option<Box<Presence>>,
}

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
            packed_status: AtomicU64::new(PackedStatus::UNKNOWN.to_bits()),

            point: AtomicU64::new(0),
            fixed_at: AtomicI64::new(NEVER),
            event_ts: AtomicI64::new(NEVER),
            entry: AtomicU32::new(0),
            pending: AtomicU32::new(0),
            locked_fields: Mutex::default(),
        }
    }
}

impl CourierRecord {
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

    #[inline]
    pub(super) fn pending(&self) -> u32 {
        self.pending.load(Relaxed)
    }

    pub(super) fn set_pending(&self, pending: u32) {
        self.pending.store(pending, Relaxed);
    }

    pub(super) fn clear(&self) {
        self.fixed_at.store(NEVER, Release);
        self.event_ts.store(NEVER, Release);
    }
}

impl LockedFields {
    #[inline]
    pub fn presence(&self) -> &Presence {
        self.presence.as_deref().unwrap_or(&NOWHERE)
    }

    pub fn set_membership(&mut self, membership: AreaMembership) {
        if self.presence().membership != membership {
            self.edit_presence(|presence| presence.membership = membership);
        }
    }

    /// Sets the dwell run, which ends when the courier stops being available or can no longer join
    /// the run's area.
    #[inline]
    pub fn set_run(&mut self, run: Option<DwellRun>, packed_status: PackedStatus) {
        let run = run.filter(|run| {
            packed_status.is_available() && !self.presence().membership.prevents_joining(run.area)
        });
        if self.presence().run != run {
            self.edit_presence(|presence| presence.run = run);
        }
    }

    fn edit_presence(&mut self, change: impl FnOnce(&mut Presence)) {
        let nowhere = || Box::new(Presence { run: None, membership: AreaMembership::default() });
        change(self.presence.get_or_insert_with(nowhere));
        self.presence.take_if(|presence| **presence == NOWHERE);
    }
}
