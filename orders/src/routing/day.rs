//! A calendar date, without a time zone.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, NaiveDate, NaiveTime};
use hexrank_client::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::support::time::offset_s;

pub const MINUTES_PER_DAY: i64 = 24 * 60;
const SECONDS_PER_DAY: i64 = MINUTES_PER_DAY * 60;

/// A date, such as `2026-03-31`.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, format = Date)]
pub struct Day(i64);

impl Day {
    /// Returns the local date at `time`, and the minute of that day.
    pub fn at(time: Timestamp, zone: &TimeZone) -> (Self, i64) {
        let unix_s = time.unix_ms().div_euclid(1000);
        let local_s = unix_s + offset_s(unix_s, zone);
        (Self(local_s.div_euclid(SECONDS_PER_DAY)), local_s.rem_euclid(SECONDS_PER_DAY) / 60)
    }

    pub fn start(self, zone: &TimeZone) -> Timestamp {
        let local_s = self.0 * SECONDS_PER_DAY;
        Timestamp::from_unix_ms(
            1000 * (local_s - offset_s(local_s - offset_s(local_s, zone), zone)),
        )
    }

    pub fn plus(self, days: i64) -> Self {
        Self(self.0 + days)
    }

    pub fn since(self, earlier: Self) -> i64 {
        self.0 - earlier.0
    }
}

impl FromStr for Day {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let date = text
            .parse::<NaiveDate>()
            .ok()
            .filter(|date| text.len() == 10 && date.to_string() == text);
        let date = date.ok_or_else(|| "a date must be written like 2026-03-31".to_owned())?;
        Ok(Self(date.and_time(NaiveTime::MIN).and_utc().timestamp() / SECONDS_PER_DAY))
    }
}

impl fmt::Display for Day {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        DateTime::from_timestamp(self.0 * SECONDS_PER_DAY, 0)
            .unwrap_or_default()
            .date_naive()
            .fmt(formatter)
    }
}

impl TryFrom<String> for Day {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Day> for String {
    fn from(day: Day) -> Self {
        day.to_string()
    }
}
