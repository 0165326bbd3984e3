//! A ping from named fields, be they a CSV row's or a JSON object's.

use std::borrow::Cow;

use hexrank_protocol::{BaseStatus, Id, Ping, PingRefusal, Position, Timestamp};
use jiff::tz::TimeZone;
use serde_json::Value;

use crate::error::excerpt;
use crate::sphere::Point;

#[derive(Clone, Copy)]
pub(super) enum Field {
    CourierId,
    EventTs,
    Lat,
    Lng,
    Status,
    Accuracy,
    Tags,
    EventId,
    Heading,
    Speed,
}

const FIELD_COUNT: usize = 10;

/// Each field's name, and its spellings without case or punctuation. A spelling in a later group is
/// taken for an extra column if one from an earlier group is there too.
const SPELLINGS: [(&str, &[&[&str]]); FIELD_COUNT] = [
    ("courier_id", &[&["courierid", "driverid"], &["courier", "driver"], &["id"]]),
    ("event_ts", &[&["eventts"], &["timestamp", "ts", "eventtime"], &["time", "datetime"]]),
    ("lat", &[&["lat", "latitude"], &["y"]]),
    ("lng", &[&["lng", "lon", "long", "longitude"], &["x"]]),
    ("availability_status", &[&["availabilitystatus"], &["status", "availability"]]),
    ("accuracy_m", &[&["accuracym"], &["accuracy"]]),
    ("tags", &[&["tags"]]),
    ("event_id", &[&["eventid"]]),
    // A plain `heading` or `speed` could be in any unit.
    ("heading_deg", &[&["headingdeg"]]),
    ("speed_mps", &[&["speedmps"]]),
];

/// Why a row cannot be read as a ping.
#[derive(Debug)]
pub struct BadPing {
    pub cause: PingRefusal,
    pub detail: String,
    /// What to send in its place, if the courier could be read.
    pub sign_of_life: Option<Box<Ping>>,
}

/// A ping that the server refuses for this cause, and from which it learns that the courier is not silent.
pub fn sign_of_life(courier_id: Id, event_ts: Timestamp, cause: PingRefusal) -> Ping {
    let ping = Ping::new(courier_id, event_ts);
    match cause {
        PingRefusal::OffGlobe => ping.at(999.0, 999.0),
        PingRefusal::NotFinite => ping.accuracy_m(f64::INFINITY),
        _ => ping.accuracy_m(-1.0),
    }
}

fn bad(cause: PingRefusal, detail: impl Into<String>) -> BadPing {
    BadPing { cause, detail: detail.into(), sign_of_life: None }
}

pub(super) fn malformed(detail: impl Into<String>) -> BadPing {
    bad(PingRefusal::Malformed, detail)
}

/// Which column holds which field.
pub(super) struct Columns([Option<usize>; FIELD_COUNT]);

pub(super) fn spelling(name: &str) -> String {
    name.chars()
        .filter(|character| character.is_alphanumeric())
        .map(|character| character.to_ascii_lowercase())
        .collect()
}

impl Columns {
    /// Fails if two columns have an equal claim to one field.
    pub fn find(names: &[&str]) -> Result<Self, String> {
        let spelt: Vec<String> = names.iter().map(|name| spelling(name)).collect();
        let mut columns = [None; FIELD_COUNT];
        for (column, (field, groups)) in columns.iter_mut().zip(SPELLINGS) {
            for group in groups {
                let mut matching =
                    (0..names.len()).filter(|at| group.contains(&spelt[*at].as_str()));
                *column = matching.next();
                match column.zip(matching.next()) {
                    Some((first, second)) => {
                        let [first, second] = [first, second].map(|at| excerpt(names[at]));
                        return Err(format!("both {first:?} and {second:?} could be {field}"));
                    }
                    None if column.is_some() => break,
                    None => {}
                }
            }
        }
        Ok(Self(columns))
    }

    pub fn position(&self, field: Field) -> Option<usize> {
        self.0[field as usize]
    }

    pub fn has(&self, field: Field) -> bool {
        self.0[field as usize].is_some()
    }

    /// Reads one ping. `cell` gives the text in a column, or `None` if it is empty.
    pub fn ping<'a>(
        &self,
        cell: impl Fn(usize) -> Result<Option<Cow<'a, str>>, BadPing>,
        zone: Option<&TimeZone>,
    ) -> Result<Ping, BadPing> {
        let text = |field: Field| self.0[field as usize].map_or(Ok(None), &cell);
        let optional = |field| Ok(text(field)?.filter(|text| !is_null_marker(text)));

        let courier_id = id("courier_id", &text(Field::CourierId)?.unwrap_or_default())?;
        let mut ping = Ping::new(courier_id, Timestamp::from_unix_ms(0));
        match Self::fill(&mut ping, optional, zone) {
            Ok(()) => Ok(ping),
            Err(bad) => {
                let sign_of_life = sign_of_life(ping.courier_id, ping.event_ts, bad.cause);
                Err(BadPing { sign_of_life: Some(Box::new(sign_of_life)), ..bad })
            }
        }
    }

    /// Reads every field but the courier's id.
    fn fill<'a>(
        ping: &mut Ping,
        optional: impl Fn(Field) -> Result<Option<Cow<'a, str>>, BadPing>,
        zone: Option<&TimeZone>,
    ) -> Result<(), BadPing> {
        let name = |field: Field| SPELLINGS[field as usize].0;
        let number = |field| optional(field)?.map(|text| number(name(field), &text)).transpose();
        let event_ts = optional(Field::EventTs)?.ok_or_else(|| malformed("event_ts is missing"))?;
        ping.event_ts = time(&event_ts, zone)?;
        ping.position = match (number(Field::Lat)?, number(Field::Lng)?) {
            (Some(lat), Some(lng)) => Some(position(lat, lng)?),
            (None, None) => None,
            _ => return Err(malformed("lat and lng must come together")),
        };
        ping.availability_status =
            optional(Field::Status)?.map(|text| status(&text)).transpose()?;
        ping.accuracy_m = number(Field::Accuracy)?;
        // Browsers report NaN for the heading of a phone that stands still.
        let known = |field| match number(field) {
            Err(BadPing { cause: PingRefusal::NotFinite, .. }) => Ok(None),
            other => other,
        };
        (ping.heading_deg, ping.speed_mps) = (known(Field::Heading)?, known(Field::Speed)?);
        ping.tags = optional(Field::Tags)?.map(|text| tags(&text)).transpose()?;
        ping.event_id = optional(Field::EventId)?.map(|text| id("event_id", &text)).transpose()?;
        Ok(())
    }
}

pub(super) fn parse_json(text: &[u8]) -> Result<Value, BadPing> {
    const MAX_LEN: usize = 64 << 10;
    if text.len() > MAX_LEN {
        return Err(malformed(format!("a ping must be at most {MAX_LEN} bytes long")));
    }
    serde_json::from_slice(text).map_err(|error| match error.to_string() {
        cause if cause.starts_with("number out of range") => {
            bad(PingRefusal::NotFinite, "a number is not finite")
        }
        _ => malformed(format!("it is not one whole JSON object (column {})", error.column())),
    })
}

/// `note_ignored` is told the name of each field that is none of a ping's.
pub fn ping_from_json(
    text: &[u8],
    zone: Option<&TimeZone>,
    note_ignored: impl FnMut(&str),
) -> Result<Ping, BadPing> {
    ping_from_value(&parse_json(text)?, zone, note_ignored)
}

pub(super) fn ping_from_value(
    json: &Value,
    zone: Option<&TimeZone>,
    note_ignored: impl FnMut(&str),
) -> Result<Ping, BadPing> {
    let object = json.as_object().ok_or_else(|| malformed("a ping must be a JSON object"))?;
    let (names, values): (Vec<&str>, Vec<&Value>) =
        object.iter().map(|(name, value)| (name.as_str(), value)).unzip();
    let columns = Columns::find(&names).map_err(malformed)?;
    let cell = |at: usize| match values[at] {
        Value::Null => Ok(None),
        Value::String(text) => {
            Ok(Some(Cow::Borrowed(text.as_str())).filter(|text| !text.is_empty()))
        }
        // Data frames write a column of ids with a gap in it as 1.0, 2.0.
        other => Ok(Some(other.to_string().trim_end_matches(".0").to_owned().into())),
    };
    let is_scalar =
        |at: &usize| !matches!(values[*at], Value::Bool(_) | Value::Array(_) | Value::Object(_));
    let scalars = [Field::CourierId, Field::EventId].map(|field| columns.0[field as usize]);
    if let Some(at) = scalars.into_iter().flatten().find(|at| !is_scalar(at)) {
        return Err(bad(PingRefusal::BadId, format!("{} must be text or a number", names[at])));
    }
    let ping = columns.ping(cell, zone)?;
    (0..names.len())
        .filter(|at| !columns.0.contains(&Some(*at)))
        .map(|at| names[at])
        .for_each(note_ignored);

    // Taking such a ping as a bare heartbeat would lose its position without a word.
    let is_bare =
        ping.position.is_none() && ping.availability_status.is_none() && ping.tags.is_none();
    match object.iter().find(|(name, value)| is_bare && hides_position(name, value)) {
        Some((name, _)) => Err(malformed(format!(
            "a position must be in the fields lat and lng, not in {:?}",
            excerpt(name)
        ))),
        None => Ok(ping),
    }
}

fn hides_position(name: &str, value: &Value) -> bool {
    let name = spelling(name);
    match value {
        Value::Object(inner) => inner.iter().any(|(name, value)| hides_position(name, value)),
        Value::Array(_) => ["position", "location", "coordinates"].contains(&name.as_str()),
        Value::Number(_) => name.ends_with("lat") || name.ends_with("latitude"),
        _ => false,
    }
}

fn is_null_marker(text: &str) -> bool {
    ["null", "na", "n/a", "\\n"].iter().any(|marker| text.eq_ignore_ascii_case(marker))
}

fn id(name: &str, text: &str) -> Result<Id, BadPing> {
    Id::new(text).map_err(|error| bad(PingRefusal::BadId, format!("{name}: {error}")))
}

fn number(name: &str, text: &str) -> Result<f64, BadPing> {
    // A comma is a decimal comma, unless it could as well be grouping thousands of metres.
    if name == "accuracy_m" && text.split_once(',').is_some_and(|(_, after)| after.len() == 3) {
        return Err(malformed(format!(
            "{name} {:?} is ambiguous; use a decimal point",
            excerpt(text)
        )));
    }
    match text.trim().replace(',', ".").parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(number),
        Ok(_) => Err(bad(PingRefusal::NotFinite, format!("{name} is not finite"))),
        Err(_) => Err(malformed(format!("{name} {:?} is not a number", excerpt(text)))),
    }
}

fn position(lat: f64, lng: f64) -> Result<Position, BadPing> {
    Point::new(lat, lng).map(|_| Position::new(lat, lng)).map_err(|cause| {
        let hint = if Point::new(lng, lat).is_ok() { "; they look swapped" } else { "" };
        bad(cause, format!("lat {lat:?} and lng {lng:?} are off the globe{hint}"))
    })
}

fn time(text: &str, zone: Option<&TimeZone>) -> Result<Timestamp, BadPing> {
    let wrong =
        |cause: &dyn std::fmt::Display| malformed(format!("event_ts {:?}: {cause}", excerpt(text)));
    let pointed = text.trim().replace(',', ".");
    let is_number = pointed.parse::<f64>().is_ok();
    if is_number && pointed.split_once(['e', 'E']).is_some_and(|(digits, _)| digits.len() <= 10) {
        return Err(wrong(&"a spreadsheet has rounded it; format the column as a whole number"));
    }
    let is_day_count = pointed.parse().is_ok_and(|days: f64| (25_569.0..73_051.0).contains(&days));
    if is_day_count && pointed.split_once('.').is_some_and(|(_, fraction)| fraction.len() > 3) {
        return Err(wrong(
            &"it looks like a spreadsheet's count of days; format the column as a date",
        ));
    }
    let explicit = pointed
        .strip_suffix(" UTC")
        .map_or(Cow::Borrowed(&*pointed), |time| format!("{time}Z").into());
    explicit.parse().or_else(|error| match (pointed.parse::<jiff::civil::DateTime>(), zone) {
        (Ok(_), _) if !pointed.contains(':') => Err(wrong(&error)),
        (Ok(local), Some(zone)) => match zone.to_ambiguous_timestamp(local).unambiguous() {
            Ok(time) => Ok(Timestamp::from_unix_ms(time.as_millisecond())),
            Err(_) => Err(wrong(&"the clocks changed then, so it needs its offset")),
        },
        (Ok(_), None) => {
            Err(wrong(&"it has no offset, such as Z or -07:00 (for a file, --time-zone will do)"))
        }
        (Err(_), _) => Err(wrong(&error)),
    })
}

fn status(text: &str) -> Result<BaseStatus, BadPing> {
    let name = text.trim().to_ascii_lowercase().replace([' ', '-'], "_");
    name.parse().map_err(|_| {
        malformed(format!("status {:?} is not available, on_trip or offline", excerpt(text)))
    })
}

/// Reads tags from a JSON array, or from names between `|`, `;` or `,`.
pub(super) fn tags(text: &str) -> Result<Vec<Id>, BadPing> {
    if text.starts_with(['[', '{']) {
        let names: Vec<String> =
            serde_json::from_str(text).map_err(|_| malformed("tags must be an array of text"))?;
        return names.iter().map(|name| id("tags", name)).collect();
    }
    text.split(['|', ';', ','])
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .map(|name| id("tags", name))
        .collect()
}
