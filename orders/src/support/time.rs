//! Arithmetic on times.

use hexrank_client::{Millis, Timestamp};
use jiff::tz::TimeZone;

pub fn after(time: Timestamp, duration: Millis) -> Timestamp {
    Timestamp::from_unix_ms(time.unix_ms() + duration.get() as i64)
}

pub fn before(time: Timestamp, duration: Millis) -> Timestamp {
    Timestamp::from_unix_ms(time.unix_ms() - duration.get() as i64)
}

pub fn minutes(count: u32) -> Millis {
    Millis::new(u64::from(count) * 60_000)
}

/// Returns how far the time zone's clock is ahead of UTC at that moment.
pub fn offset_s(unix_s: i64, zone: &TimeZone) -> i64 {
    jiff::Timestamp::from_second(unix_s)
        .map_or(0, |instant| zone.to_offset(instant).seconds().into())
}

pub fn in_minutes(duration: Millis) -> f64 {
    duration.get() as f64 / 60_000.0
}

/// Converts between timestamps and minutes after one moment, which is how dispatch counts time.
#[derive(Clone, Copy)]
pub struct MinuteClock(pub Timestamp);

impl MinuteClock {
    pub fn minutes_until(self, time: Timestamp) -> f64 {
        (time.unix_ms() - self.0.unix_ms()) as f64 / 60_000.0
    }

    pub fn time_in(self, minutes: f64) -> Timestamp {
        Timestamp::from_unix_ms(self.0.unix_ms() + (minutes * 60_000.0) as i64)
    }
}
