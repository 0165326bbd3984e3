//! Arithmetic on times.

use hexrank_client::{Millis, Timestamp};
use jiff::tz::TimeZone;

pub fn after(time: Timestamp, duration: Millis) -> Timestamp {
    Timestamp::from_unix_ms(time.unix_ms() + duration.get() as i64)
}

pub fn minutes(count: u32) -> Millis {
    Millis::new(u64::from(count) * 60_000)
}

/// How far the zone's clock is ahead of UTC at that moment.
pub fn offset_s(unix_s: i64, zone: &TimeZone) -> i64 {
    jiff::Timestamp::from_second(unix_s)
        .map_or(0, |instant| zone.to_offset(instant).seconds().into())
}
