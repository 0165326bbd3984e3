//! The server's clock, which gives each log entry and each batch of requests its [`Now`], and each
//! fleet's view of it.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use hexrank_engine::{Engine, Now, Tick};
use hexrank_protocol::Timestamp;

#[cfg(test)]
thread_local! {
    /// The process's age in milliseconds and the wall time, in place of the system's clocks.
    pub static SIMULATED: std::cell::Cell<Option<(Tick, Timestamp)>> = const { std::cell::Cell::new(None) };
}

fn wall_ms() -> i64 {
    #[cfg(test)]
    if let Some((_, wall)) = SIMULATED.get() {
        return wall.unix_ms();
    }
    Timestamp::now().unix_ms()
}

pub struct Clock {
    started: Instant,
    /// The engine's time minus the uptime.
    first_tick: AtomicI64,
    /// The wall time minus the engine's time.
    offset: AtomicI64,
}

/// The time in one fleet, and when its pings were heard or may have gone unheard.
pub struct FleetClock {
    server: Arc<Clock>,
    /// The fleet's engine time minus the server's.
    tick_offset: Tick,
    excused: AtomicI64,
    troubled_at: AtomicI64,
    heard_at: AtomicI64,
}

impl Clock {
    /// Continues from the last logged time.
    pub fn resume(last: Now) -> Self {
        let (first_tick, offset) = Default::default();
        let clock = Self { started: Instant::now(), first_tick, offset };
        clock.set(last, 0);
        clock
    }

    /// Continues from the last logged time on a node that is becoming the leader, and returns by how
    /// much the time has moved.
    pub fn go_on_from(&self, last: Now) -> Tick {
        let before = self.first_tick.load(Relaxed);
        self.set(last, self.uptime());
        self.first_tick.load(Relaxed) - before
    }

    fn set(&self, last: Now, uptime: Tick) {
        self.first_tick.store(last.tick - uptime, Relaxed);
        self.offset.store(wall_ms() - last.tick, Relaxed);
    }

    /// The age of the process. The time limits of sockets use it, because a change of leader does not
    /// move it.
    pub fn uptime(&self) -> Tick {
        #[cfg(test)]
        if let Some((age, _)) = SIMULATED.get() {
            return age;
        }
        self.started.elapsed().as_millis() as Tick
    }

    pub fn tick(&self) -> Tick {
        self.first_tick.load(Relaxed) + self.uptime()
    }

    /// Only a fleet has excused time, which [`FleetClock::at`] adds.
    pub fn now(&self) -> Now {
        // Below this the two clocks differ only by rounding. Following that would make one deadline
        // show as different times in different replies.
        const LEAP_MS: i64 = 20;
        let tick = self.tick();
        let measured = wall_ms() - tick;
        if (measured - self.offset.load(Relaxed)).abs() > LEAP_MS {
            self.offset.store(measured, Relaxed);
        }
        let wall = Timestamp::from_unix_ms(tick + self.offset.load(Relaxed));
        Now { tick, wall, excused: 0 }
    }
}

impl FleetClock {
    /// Continues from the engine's last entry, at the server's time `tick`.
    pub fn new(server: Arc<Clock>, engine: &Engine, tick: Tick) -> Self {
        let (excused, troubled_at, heard_at) = Default::default();
        let tick_offset = engine.state().tick_offset;
        let clock = Self { server, tick_offset, excused, troubled_at, heard_at };
        clock.resume(engine, tick);
        clock
    }

    /// Pings went unheard while the server was down, so every courier's silence is counted from the
    /// server's time `tick`. Other fleets' entries may have brought that past this engine's last one.
    pub fn resume(&self, engine: &Engine, tick: Tick) {
        let (last, tick) = (engine.state().now, tick + self.tick_offset);
        let frozen_for = if engine.is_frozen() { tick - last.tick } else { 0 };
        self.excused.store(last.excused + frozen_for, Relaxed);
        self.troubled_at.store(tick, Relaxed);
        self.heard_at.store(Tick::MIN, Relaxed);
    }

    /// The fleet's time at a time of the server's.
    #[inline]
    pub fn at(&self, now: Now) -> Now {
        Now { tick: self.tick_at(now.tick), wall: now.wall, excused: self.excused() }
    }

    #[inline]
    pub fn tick_at(&self, server_tick: Tick) -> Tick {
        server_tick + self.tick_offset
    }

    /// The server's time at a time of the fleet's.
    pub fn server_tick_at(&self, tick: Tick) -> Tick {
        tick - self.tick_offset
    }

    pub fn now(&self) -> Now {
        self.at(self.server.now())
    }

    pub fn tick(&self) -> Tick {
        self.tick_at(self.server.tick())
    }

    #[inline]
    pub fn excused(&self) -> Tick {
        self.excused.load(Relaxed)
    }

    /// Notes that a ping was applied.
    pub fn note_heard(&self, now: Tick) {
        if self.heard_at() < now {
            self.heard_at.fetch_max(now, Relaxed);
        }
    }

    /// When any courier was last heard from, since the start.
    pub fn heard_at(&self) -> Tick {
        self.heard_at.load(Relaxed)
    }

    /// Notes that pings may have gone unheard from `since` until `until`.
    pub fn note_trouble(&self, since: Tick, until: Tick) {
        // Two troubles this close together count as one, with no healthy time between them.
        const MERGED_GAP_MS: Tick = 1000;
        let before = self.troubled_at.fetch_max(until, Relaxed);
        let from = if since - before <= MERGED_GAP_MS { before } else { since };
        self.excused.fetch_add((until - from).max(0), Relaxed);
    }

    /// When pings last may have gone unheard. No courier's silence is counted from before then.
    pub fn troubled_at(&self) -> Tick {
        self.troubled_at.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn close_troubles_are_excused_as_one() {
        let engine = Engine::new(Default::default(), Arc::new(crate::positions::Roster::default()));
        let clock = FleetClock::new(Arc::new(Clock::resume(Now::START)), &engine, 0);
        for at in [5000, 5400, 5400, 6000] {
            clock.note_trouble(at, at);
        }
        clock.note_trouble(20_000, 23_000);
        assert_eq!((clock.now().excused, clock.troubled_at()), (4000, 23_000));
    }
}
