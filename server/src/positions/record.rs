//! What the position plane keeps for each courier.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicI64, AtomicU64};

use hexrank_protocol::Timestamp;
use parking_lot::Mutex;

use super::blocks::EntryId;
use crate::clock::Tick;
use crate::engine::{Standing, Ties};
use crate::geofence::tracker::{NOWHERE, Presence, Run};
use crate::sphere::Point;

const NEVER: i64 = i64::MIN;

/// Anybody may read the atomics. They are written only under the `track` lock.
pub struct Record {
    standing: AtomicU64,
    tags: AtomicU64,
    point: AtomicU64,
    fixed_at: AtomicI64,
    event_ts: AtomicI64,
    pub(super) track: Mutex<Track>,
}

/// The part that only pings and the writer need.
#[derive(Default)]
pub struct Track {
    /// When the last applied ping arrived.
    pub heard_at: Tick,
    pub entry: Option<EntryId>,
    /// How many operations on the courier are with the writer. While there are any, later ones
    /// must follow them there.
    pub pending: u32,
    presence: Option<Box<Presence>>,
}

/// A position, and the earlier of when it was taken and when it arrived.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TimedPoint {
    pub point: Point,
    pub at: Tick,
}

impl Default for Record {
    fn default() -> Self {
        Self {
            standing: AtomicU64::new(Standing::UNKNOWN.to_bits()),
            tags: AtomicU64::new(0),
            point: AtomicU64::new(0),
            fixed_at: AtomicI64::new(NEVER),
            event_ts: AtomicI64::new(NEVER),
            track: Mutex::default(),
        }
    }
}

impl Record {
    #[inline]
    pub fn standing(&self) -> Standing {
        Standing::from_bits(self.standing.load(Acquire))
    }

    #[inline]
    pub fn tags(&self) -> u64 {
        self.tags.load(Acquire)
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

    /// Tags go first: a reader that pairs them with the older version only loses a compare-and-set.
    pub(super) fn set_standing(&self, standing: Standing, tags: u64) {
        self.tags.store(tags, Release);
        self.standing.store(standing.to_bits(), Release);
    }

    pub(super) fn clear(&self) {
        self.fixed_at.store(NEVER, Release);
        self.event_ts.store(NEVER, Release);
    }
}

impl Track {
    #[inline]
    pub fn presence(&self) -> &Presence {
        self.presence.as_deref().unwrap_or(&NOWHERE)
    }

    pub fn set_ties(&mut self, ties: Ties) {
        if self.presence().ties != ties {
            self.edit_presence(|presence| presence.ties = ties);
        }
    }

    /// A run ends when the courier stops being available, and when it has served its purpose.
    #[inline]
    pub fn set_run(&mut self, run: Option<Run>, standing: Standing) {
        let run =
            run.filter(|run| standing.is_available() && !self.presence().ties.closes(run.area));
        if self.presence().run != run {
            self.edit_presence(|presence| presence.run = run);
        }
    }

    fn edit_presence(&mut self, change: impl FnOnce(&mut Presence)) {
        let nowhere = || Box::new(Presence { run: None, ties: Ties::default() });
        change(self.presence.get_or_insert_with(nowhere));
        self.presence.take_if(|presence| **presence == NOWHERE);
    }
}
