//! Opening hours, by the restaurant's own clock.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use hexrank_client::Timestamp;
use jiff::tz::TimeZone;
use opening_hours::OpeningHours;

use crate::error::{Failure, Result, require_text};
use crate::support::time::offset_s;

pub struct Hours {
    /// The hours and their time zone, or `None` if the restaurant is always open.
    rules: Option<(OpeningHours, TimeZone)>,
    /// Caches the last answer, since every search asks. It is the Unix minute times two, plus one
    /// if the restaurant was open.
    last_answer: AtomicI64,
}

impl Hours {
    pub fn parse(hours: Option<&str>, time_zone: Option<&str>) -> Result<Self> {
        let unknown = |_| Failure::invalid("time_zone must be a name such as Europe/Copenhagen");
        let zone = time_zone.map(TimeZone::get).transpose().map_err(unknown)?;
        let rules = hours.map(|hours| {
            require_text("hours", hours, 1000)?;
            let rules = hours.parse::<OpeningHours>().map_err(|_| {
                Failure::invalid(format!("hours {hours:?} are not in OpenStreetMap's syntax, such as \"Mo-Sa 11:30-02:00; Su off\""))
            })?;
            Ok::<_, Failure>((rules, zone.ok_or_else(|| Failure::invalid("hours need a time_zone"))?))
        });
        Ok(Self { rules: rules.transpose()?, last_answer: AtomicI64::new(-2) })
    }

    /// Returns true if the restaurant is open at that time. An open end, as in `17:00+`, and a rule
    /// that is only a comment count as open.
    pub fn is_open_at(&self, time: Timestamp) -> bool {
        let Some((rules, zone)) = &self.rules else { return true };
        let (minute, last) = (time.unix_ms() / 60_000, self.last_answer.load(Relaxed));
        if last >> 1 == minute {
            return last & 1 == 1;
        }
        let local = chrono::DateTime::from_timestamp(minute * 60 + offset_s(minute * 60, zone), 0);
        let is_open = local.is_some_and(|local| !rules.is_closed(local.naive_utc()));
        self.last_answer.store(minute << 1 | i64::from(is_open), Relaxed);
        is_open
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hours_run_past_midnight_and_follow_daylight_saving() {
        let hours = Hours::parse(Some("Fr-Sa 17:00-02:30"), Some("Europe/Copenhagen")).unwrap();
        for (time, is_open) in [
            ("2026-01-09T15:59:00Z", false),
            ("2026-01-09T16:00:00Z", true),
            ("2026-07-10T14:59:00Z", false),
            ("2026-07-10T15:00:00Z", true),
            // Sunday's small hours belong to Saturday, and Friday's to a Thursday that is closed.
            ("2026-01-11T01:29:00Z", true),
            ("2026-01-11T01:30:00Z", false),
            ("2026-01-09T00:30:00Z", false),
            // The clocks go from 02:00 to 03:00, which is past closing time.
            ("2026-03-29T00:59:00Z", true),
            ("2026-03-29T01:00:00Z", false),
        ] {
            for _ in 0..2 {
                assert_eq!(hours.is_open_at(time.parse().unwrap()), is_open, "{time}");
            }
        }
    }
}
