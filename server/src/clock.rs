//! The server's clock, which gives each log entry and each batch of requests its [`Now`].

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use hexrank_engine::{Now, Tick};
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
    excused: AtomicI64,
    troubled_at: AtomicI64,
    heard_at: AtomicI64,
}

impl Clock {
    /// Continues from the last logged time. Pings went unheard while the server was down, so every
    /// courier's silence is counted from now.
    pub fn resume(last: Now) -> Self {
        let (first_tick, offset, excused, troubled_at, heard_at) = Default::default();
        let clock =
            Self { started: Instant::now(), first_tick, offset, excused, troubled_at, heard_at };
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
        self.excused.store(last.excused, Relaxed);
        self.troubled_at.store(last.tick, Relaxed);
        self.heard_at.store(Tick::MIN, Relaxed);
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
        Now { tick, wall, excused: self.excused() }
    }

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

    /// Notes trouble if a thread that should wake often has not run for `gap`.
    pub fn note_if_stalled(&self, gap: Tick) {
        const STALL_MS: Tick = 2000;
        if gap > STALL_MS {
            let now = self.tick();
            self.note_trouble(now - gap, now);
        }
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
        let clock = Clock::resume(Now::START);
        for at in [5000, 5400, 5400, 6000] {
            clock.note_trouble(at, at);
        }
        clock.note_trouble(20_000, 23_000);
        assert_eq!((clock.now().excused, clock.troubled_at()), (4000, 23_000));
    }
}
