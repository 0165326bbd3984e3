//! Engine time, which deadlines use, and wall time, which people read.

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{Millis, Timestamp};

/// Milliseconds for which the data has been served. In the log it never falls, and it stands still
/// while the server is down or the cluster has no leader.
pub type Tick = i64;

/// A duration that has passed its check, as a number of ticks.
#[inline]
pub fn ticks(duration: Millis) -> Tick {
    duration.get() as Tick
}

/// One moment on every clock. Each log entry starts with one.
#[derive(Debug, Clone, Copy, PartialEq, Codec)]
pub struct Now {
    /// Engine time.
    pub tick: Tick,
    /// The server's wall clock.
    pub wall: Timestamp,
    /// How much of `tick` passed while the server may not have been hearing pings. Couriers are not
    /// blamed for their silence during that time.
    pub excused: Tick,
}

impl Now {
    /// The time before the first log entry.
    pub const START: Self = Self { tick: 0, wall: Timestamp::from_unix_ms(0), excused: 0 };

    /// What the wall clock showed, or will show, at `tick`.
    #[inline]
    pub fn wall_at(self, tick: Tick) -> Timestamp {
        Timestamp::from_unix_ms(self.wall.unix_ms() + (tick - self.tick))
    }

    /// How long ago `time` was. The result is negative if it is still to come.
    #[inline]
    pub fn age_of(self, time: Timestamp) -> Tick {
        self.wall.unix_ms().saturating_sub(time.unix_ms())
    }

    /// Engine time without the excused part. Kept places run out on this clock.
    #[inline]
    pub fn healthy_tick(self) -> Tick {
        self.tick - self.excused
    }
}

impl Default for Now {
    fn default() -> Self {
        Self::START
    }
}
