//! Moments, and times of day.

use hexrank_protocol::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};

use crate::number::degrees;
use crate::text::is_digits;

/// A date is read if all of these that fit it agree.
const DATE_FORMATS: [&str; 12] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%b %d, %Y",
    "%b %d %Y",
];
/// The first of these that fits is taken, so each stands before those that are its beginning.
const CLOCK_FORMATS: [&str; 5] = ["%I:%M:%S%.f %p", "%I:%M %p", "%I %p", "%H:%M:%S%.f", "%H:%M"];
const NO_TIME: &str = "a time must be RFC 3339, Unix seconds or milliseconds, or a date with a year of four digits \
    and then a time of day (for a file, --time-format states any other form)";

/// A time as it was written.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WrittenTime {
    /// It has an offset, or needs none.
    Moment(Timestamp),
    /// It is by the clock of a zone that it does not name.
    Local(DateTime),
}

impl WrittenTime {
    /// Returns the moment. `zone` is used only for a local time.
    pub fn in_zone(self, zone: Option<&TimeZone>) -> Result<Timestamp, &'static str> {
        match (self, zone) {
            (Self::Moment(moment), _) => Ok(moment),
            (Self::Local(local), Some(zone)) => {
                match zone.to_ambiguous_timestamp(local).unambiguous() {
                    Ok(moment) => Ok(Timestamp::from_unix_ms(moment.as_millisecond())),
                    Err(_) => Err("the clocks changed then, so it needs its offset"),
                }
            }
            (Self::Local(_), None) => {
                Err("it has no offset, such as Z or -07:00 (for a file, --time-zone will do)")
            }
        }
    }
}

/// Reads a time in the `format` of `strptime` or, without one, in any form that has one meaning.
pub fn time(text: &str, format: Option<&str>) -> Result<WrittenTime, String> {
    let text = text.trim();
    if let Some(format) = format {
        let written =
            BrokenDownTime::parse(format, text).ok().and_then(|parts| match parts.to_timestamp() {
                Ok(moment) => {
                    Some(WrittenTime::Moment(Timestamp::from_unix_ms(moment.as_millisecond())))
                }
                Err(_) => parts.hour().and(parts.to_datetime().ok()).map(WrittenTime::Local),
            });
        return written.ok_or_else(|| format!("it is no date and time in the format {format:?}"));
    }
    let written = match degrees(text) {
        Ok(number) => from_number(text, number).map(WrittenTime::Moment),
        Err(_) => text.parse().map(WrittenTime::Moment).or_else(|_| from_date_and_clock(text)),
    };
    written.map_err(str::to_owned)
}

fn from_number(text: &str, number: f64) -> Result<Timestamp, &'static str> {
    let decimals = text.split_once(['.', ',']).map_or(0, |(_, decimals)| decimals.len());
    let spells_a_date = matches!(text.len(), 8 | 12 | 14)
        && text.starts_with("20")
        && is_digits(text)
        && Date::strptime("%Y%m%d", &text[..8]).is_ok();
    if text.split_once(['e', 'E']).is_some_and(|(digits, _)| digits.len() <= 10) {
        Err("a spreadsheet has rounded it; format the column as a whole number")
    } else if (25_569.0..73_051.0).contains(&number) && decimals > 3 {
        Err("it looks like a spreadsheet's count of days; format the column as a date")
    } else if spells_a_date {
        Err("its digits spell a date (for a file, --time-format states how)")
    } else {
        text.replace(',', ".").parse().map_err(|_| NO_TIME)
    }
}

fn from_date_and_clock(text: &str) -> Result<WrittenTime, &'static str> {
    // ISO 8601 has more forms than are listed here. One without a colon may lack its time of day.
    if let Some(local) = text.parse().ok().filter(|_| text.contains(':')) {
        return Ok(WrittenTime::Local(local));
    }
    let mut dates = DATE_FORMATS.iter().filter_map(|format| {
        let (parts, len) = BrokenDownTime::parse_prefix(format, text).ok()?;
        Some((parts.to_date().ok().filter(|date| date.year() >= 1970)?, len))
    });
    let (date, len) = dates.next().ok_or(NO_TIME)?;
    if dates.any(|(other, _)| other != date) {
        return Err("it is ambiguous, since the day or the month could come first \
            (for a file, give --time-format, such as \"%d/%m/%Y %H:%M:%S\")");
    }
    let rest =
        text[len..].trim_start_matches([' ', ',', 'T']).replace(',', ".").replace('\u{202f}', " ");
    let (clock, offset) = clock(&rest).ok_or(NO_TIME)?;
    let local = WrittenTime::Local(date.to_datetime(clock));
    match offset.trim() {
        "" => Ok(local),
        offset => local.in_zone(Some(&fixed_zone(offset).ok_or(NO_TIME)?)).map(WrittenTime::Moment),
    }
}

/// Reads the time of day at the start of the text, and returns the rest too.
fn clock(text: &str) -> Option<(Time, &str)> {
    CLOCK_FORMATS.iter().find_map(|format| {
        let (parts, len) = BrokenDownTime::parse_prefix(format, text).ok()?;
        Some((parts.to_time().ok()?, &text[len..]))
    })
}

/// Reads `Z`, `UTC`, or an offset such as `+01`, `-0700` or `UTC+05:30`.
fn fixed_zone(text: &str) -> Option<TimeZone> {
    let offset =
        ["Z", "UTC", "GMT"].iter().find_map(|name| text.strip_prefix(name)).unwrap_or(text);
    let parse = |format| BrokenDownTime::parse(format, offset).ok()?.offset();
    let offset = if offset.is_empty() {
        Some(Offset::UTC)
    } else {
        ["%z", "%:z", "%:::z"].into_iter().find_map(parse)
    };
    offset.map(TimeZone::fixed)
}

/// Reads a zone's name, such as `Europe/Copenhagen`, or an offset from UTC.
pub fn time_zone(text: &str) -> Result<TimeZone, &'static str> {
    let zone = TimeZone::get(text.trim()).ok().or_else(|| fixed_zone(text.trim()));
    zone.ok_or("is neither a time zone, such as Europe/Copenhagen, nor an offset, such as +01:00")
}

/// Reads a time of day in whole minutes, from `00:00` to `24:00`, and returns the minutes since midnight.
pub fn minute_of_day(text: &str) -> Result<u16, &'static str> {
    let text = text.trim().replace('\u{202f}', " ");
    match clock(&text) {
        _ if matches!(&*text, "24:00" | "24:00:00") => Ok(24 * 60),
        Some((time, "")) if time == Time::midnight() && text.ends_with(['M', 'm']) => {
            Err("could be the start of the day or its end; write 00:00 or 24:00")
        }
        Some((time, "")) if time.second() == 0 => {
            Ok(time.hour() as u16 * 60 + time.minute() as u16)
        }
        _ => Err("must be a time from 00:00 to 24:00"),
    }
}
