use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use hexrank_derive::{Codec, Version1};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A moment, to the millisecond.
///
/// It is written as RFC 3339, and read from that or from Unix seconds or milliseconds.
///
/// ```
/// use hexrank_protocol::Timestamp;
///
/// let time: Timestamp = "1211454000.5".parse()?;
/// assert_eq!(time, "1211454000500".parse()?);
/// assert_eq!(time.to_string(), "2008-05-22T11:00:00.500Z");
/// # Ok::<(), hexrank_protocol::InvalidTime>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Codec, Version1)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
pub struct Timestamp(i64);

/// Text that is not a [`Timestamp`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a time must be RFC 3339 with its offset, or Unix seconds or milliseconds")]
#[non_exhaustive]
pub struct InvalidTime;

impl Timestamp {
    /// The system clock.
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// The moment `unix_ms` milliseconds after 1970 began.
    pub const fn from_unix_ms(unix_ms: i64) -> Self {
        Self(unix_ms)
    }

    /// Milliseconds since 1970 began.
    pub const fn unix_ms(self) -> i64 {
        self.0
    }

    /// 10^11 is the year 5138 in seconds and 1973 in milliseconds, so size tells the unit.
    /// Microseconds, and digits that spell a date, are too large for either.
    fn from_number(number: f64) -> Result<Self, InvalidTime> {
        match number {
            0.0..1e11 => Ok(Self((number * 1e3).round() as i64)),
            1e11..1e13 => Ok(Self(number.round() as i64)),
            _ => Err(InvalidTime),
        }
    }
}

impl From<SystemTime> for Timestamp {
    #[inline]
    fn from(time: SystemTime) -> Self {
        Self(match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => after.as_millis() as i64,
            Err(before) => -(before.duration().as_millis() as i64),
        })
    }
}

impl FromStr for Timestamp {
    type Err = InvalidTime;

    fn from_str(text: &str) -> Result<Self, InvalidTime> {
        if let Ok(number) = text.parse() {
            return Self::from_number(number);
        }
        let time: jiff::Timestamp = text.parse().map_err(|_| InvalidTime)?;
        Ok(Self(time.as_millisecond()))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match jiff::Timestamp::from_millisecond(self.0) {
            Ok(time) if self.0 % 1000 == 0 => time.fmt(formatter),
            // Some parsers take a fraction of three or six digits only.
            Ok(time) => formatter.pad(&format!("{time:.3}")),
            Err(_) => self.0.fmt(formatter),
        }
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "a time as text or as a number")]
        enum Written {
            Number(f64),
            Text(String),
        }

        match Written::deserialize(deserializer)? {
            Written::Number(number) => Self::from_number(number),
            Written::Text(text) => text.parse(),
        }
        .map_err(de::Error::custom)
    }
}

/// A length of time, to the millisecond. JSON, TOML and the command line give it in seconds.
///
/// In Rust, builders take a [`Duration`] wherever they take this.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Codec, Version1)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = f64))]
pub struct Millis(u64);

impl Millis {
    /// Makes a duration of this many milliseconds.
    pub const fn new(millis: u64) -> Self {
        Self(millis)
    }

    /// Makes a duration of this many seconds.
    pub const fn from_secs(seconds: u32) -> Self {
        Self(seconds as u64 * 1000)
    }

    /// The number of milliseconds.
    pub const fn get(self) -> u64 {
        self.0
    }

    fn from_secs_f64<E: de::Error>(seconds: f64) -> Result<Self, E> {
        if seconds.is_finite() && seconds >= 0.0 {
            Ok(Self((seconds * 1e3).round() as u64))
        } else {
            Err(E::custom(format_args!("{seconds} is not a number of seconds from 0 up")))
        }
    }
}

impl From<Duration> for Millis {
    #[inline]
    fn from(duration: Duration) -> Self {
        Self(duration.as_millis().try_into().unwrap_or(u64::MAX))
    }
}

impl From<Millis> for Duration {
    #[inline]
    fn from(millis: Millis) -> Self {
        Self::from_millis(millis.0)
    }
}

impl FromStr for Millis {
    type Err = de::value::Error;

    fn from_str(seconds: &str) -> Result<Self, Self::Err> {
        let not_a_number = |_| de::Error::custom("not a number of seconds");
        Self::from_secs_f64(seconds.parse().map_err(not_a_number)?)
    }
}

impl Serialize for Millis {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.is_multiple_of(1000) {
            serializer.serialize_u64(self.0 / 1000)
        } else {
            serializer.serialize_f64(self.0 as f64 / 1e3)
        }
    }
}

impl<'de> Deserialize<'de> for Millis {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_secs_f64(<f64 as Deserialize>::deserialize(deserializer)?)
    }
}
