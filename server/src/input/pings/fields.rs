//! A ping from named fields, be they a CSV row's or a JSON object's.

use std::borrow::Cow;

use hexrank_files::{
    self as files, Columns, Field, Kind, Layout, NumberError, WrittenTime, excerpt, spelling,
};
use hexrank_protocol::{BaseStatus, Id, Ping, PingRefusal, Timestamp};
use jiff::tz::TimeZone;

use super::position::{self, Position};

/// The fields in the order of [`FIELDS`]. Those from `Date` on only qualify another.
#[derive(Clone, Copy)]
pub(super) enum PingField {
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
    Date,
    TimeZone,
    IsValid,
    LatHemisphere,
    LngHemisphere,
    ReferenceSystem,
    AccuracyUnit,
}

pub(super) const FIELDS: [Field; 17] = [
    Field::required(
        "courier_id driver_id; courier driver; vehicle_id taxi_id cab_id car_id truck_id bus_id bike_id; \
         device_id; tracker_id unit_id asset_id; imei; id; vehicle; device",
        Kind::Name,
    ),
    Field::required(
        "event_ts; timestamp ts event_time; time datetime; fix_time gps_time gps_timestamp; \
         timestamp_utc time_utc datetime_utc; timestamp_ms; device_time recorded_at",
        Kind::Text,
    ),
    Field::optional(
        "lat latitude; y; location_lat location_latitude position_lat position_latitude coords_latitude gps_lat gps_latitude",
        Kind::Degrees,
    ),
    Field::optional(
        "lng lon long longitude; x; location_lng location_lon location_longitude position_lng position_lon \
         position_longitude coords_longitude gps_lng gps_lon gps_longitude",
        Kind::Degrees,
    ),
    Field::optional("availability_status; status availability", Kind::Text),
    Field::optional(
        "accuracy_m; accuracy; horizontal_accuracy; location_accuracy; coords_accuracy; gps_accuracy",
        Kind::Number,
    ),
    Field::optional("tags", Kind::Names),
    Field::optional("event_id", Kind::Name),
    // A plain `heading` or `speed` could be in any unit.
    Field::optional("heading_deg", Kind::Degrees),
    Field::optional("speed_mps", Kind::Degrees),
    Field::optional("date; gps_date; fix_date", Kind::Text),
    Field::optional("time_zone; tz; utc_offset; tz_offset", Kind::Text),
    Field::optional("valid; is_valid; fix_valid; gps_valid; validity", Kind::Flag),
    Field::optional(
        "lat_hemisphere; lat_dir; lat_direction; lat_ref; latitude_ref; ns; north_south",
        Kind::Text,
    ),
    Field::optional(
        "lng_hemisphere; lon_hemisphere; lng_dir; lon_dir; lon_direction; lon_ref; longitude_ref; ew; east_west",
        Kind::Text,
    ),
    Field::optional("crs; srid; epsg; datum; coordinate_system; coord_type", Kind::Text),
    Field::optional("accuracy_unit; accuracy_units", Kind::Text),
];

pub(super) fn plainly_names_the_courier(name: &str) -> bool {
    ["courierid", "driverid", "courier", "driver"].contains(&&*spelling(name))
}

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

pub(super) fn bad(cause: PingRefusal, detail: impl Into<String>) -> BadPing {
    BadPing { cause, detail: detail.into(), sign_of_life: None }
}

pub(super) fn malformed(detail: impl Into<String>) -> BadPing {
    bad(PingRefusal::Malformed, detail)
}

/// How the pings of one source are written.
#[derive(Clone)]
pub(super) struct Dialect {
    pub layout: Layout,
    /// The user has named the column of the courier.
    pub is_courier_chosen: bool,
    pub zone: Option<TimeZone>,
    pub time_format: Option<String>,
}

/// The cells of one ping.
pub(super) struct Cells<'a> {
    pub names: &'a [&'a str],
    pub columns: &'a Columns,
    /// Gives the text in a column. That of a JSON object or array is its JSON.
    pub text: &'a dyn Fn(usize) -> Result<Cow<'a, str>, BadPing>,
}

impl PingField {
    pub fn name(self) -> &'static str {
        FIELDS[self as usize].name()
    }

    /// Returns an error about this field's value.
    pub fn wrong(self, text: &str, cause: impl std::fmt::Display) -> BadPing {
        malformed(format!("{} {:?} {cause}", self.name(), excerpt(text)))
    }
}

impl<'a> Cells<'a> {
    pub fn ping(&self, dialect: &Dialect) -> Result<Ping, BadPing> {
        let column = self
            .column(PingField::CourierId)
            .ok_or_else(|| bad(PingRefusal::BadId, "courier_id is missing"))?;
        let mut ping =
            Ping::new(id("courier_id", &(self.text)(column)?)?, Timestamp::from_unix_ms(0));
        match self.fill(&mut ping, dialect) {
            Ok(()) => Ok(ping),
            Err(bad) => {
                let sign_of_life = sign_of_life(ping.courier_id, ping.event_ts, bad.cause);
                Err(BadPing { sign_of_life: Some(Box::new(sign_of_life)), ..bad })
            }
        }
    }

    pub fn column(&self, field: PingField) -> Option<usize> {
        self.columns.of(field as usize)
    }

    /// Returns the field's text, unless it is absent or empty.
    pub fn get(&self, field: PingField) -> Result<Option<Cow<'a, str>>, BadPing> {
        Ok(self.column(field).map(self.text).transpose()?.filter(|text| !files::is_empty(text)))
    }

    pub fn number(
        &self,
        field: PingField,
        read: fn(&str) -> Result<f64, NumberError>,
    ) -> Result<Option<f64>, BadPing> {
        let read = |text: Cow<'_, str>| {
            read(&text).map_err(|error| match error {
                NumberError::NotFinite => {
                    bad(PingRefusal::NotFinite, format!("{} {error}", field.name()))
                }
                _ => field.wrong(&text, error),
            })
        };
        self.get(field)?.map(read).transpose()
    }

    /// Returns the names of the columns that hold nothing of a ping.
    pub fn ignored(&self) -> impl Iterator<Item = &'a str> {
        let has_lat = self.column(PingField::Lat).is_some();
        let unread =
            self.names.iter().enumerate().filter(|(column, _)| !self.columns.is_read(*column));
        unread
            .map(|(_, name)| *name)
            .filter(move |name| has_lat || !position::is_name_of_position(name))
    }

    /// Reads every field but the courier's id.
    fn fill(&self, ping: &mut Ping, dialect: &Dialect) -> Result<(), BadPing> {
        ping.event_ts = self.time(dialect)?;
        let Position { place, accuracy_m } = position::read(self, &dialect.layout)?;
        (ping.position, ping.accuracy_m) = (place, accuracy_m);
        ping.availability_status =
            self.get(PingField::Status)?.map(|text| status(&text)).transpose()?;
        // Browsers report NaN for the heading of a phone that stands still.
        let known = |field| match self.number(field, files::degrees) {
            Err(BadPing { cause: PingRefusal::NotFinite, .. }) => Ok(None),
            other => other,
        };
        (ping.heading_deg, ping.speed_mps) = (known(PingField::Heading)?, known(PingField::Speed)?);
        ping.tags = self.get(PingField::Tags)?.map(|text| tags(&text)).transpose()?;
        ping.event_id =
            self.get(PingField::EventId)?.map(|text| id("event_id", &text)).transpose()?;
        Ok(())
    }

    fn time(&self, dialect: &Dialect) -> Result<Timestamp, BadPing> {
        let mut text =
            self.get(PingField::EventTs)?.ok_or_else(|| malformed("event_ts is missing"))?;
        let read = |text: &str| files::time(text, dialect.time_format.as_deref());
        // Beside a date, a time that is no moment by itself is that day's, even if it is only digits.
        let is_whole =
            |text: &str| read(text).is_ok() && !text.parse().is_ok_and(|number: f64| number < 1e8);
        if let Some(date) = self.get(PingField::Date)?.filter(|_| !is_whole(&text)) {
            text = format!("{date} {text}").into();
        }
        let wrong = |cause: &str| malformed(format!("event_ts {:?}: {cause}", excerpt(&text)));
        let written = read(&text).map_err(|cause| wrong(&cause))?;
        let own_zone = match written {
            WrittenTime::Moment(_) => None,
            WrittenTime::Local(_) => self.own_zone()?,
        };
        written.in_zone(own_zone.as_ref().or(dialect.zone.as_ref())).map_err(wrong)
    }

    /// Returns the zone that the time's column has in its name, or else that of the row.
    fn own_zone(&self) -> Result<Option<TimeZone>, BadPing> {
        if self
            .column(PingField::EventTs)
            .is_some_and(|column| spelling(self.names[column]).ends_with("utc"))
        {
            return Ok(Some(TimeZone::UTC));
        }
        let zone = |text: Cow<'_, str>| {
            files::time_zone(&text).map_err(|cause| PingField::TimeZone.wrong(&text, cause))
        };
        self.get(PingField::TimeZone)?.map(zone).transpose()
    }
}

fn id(field: &str, text: &str) -> Result<Id, BadPing> {
    let name = files::name(text)
        .map_err(|cause| bad(PingRefusal::BadId, format!("{field} {:?} {cause}", excerpt(text))))?;
    Id::new(name).map_err(|error| bad(PingRefusal::BadId, format!("{field}: {error}")))
}

fn status(text: &str) -> Result<BaseStatus, BadPing> {
    let name = text.trim().to_ascii_lowercase().replace([' ', '-'], "_");
    name.parse().map_err(|_| PingField::Status.wrong(text, "is not available, on_trip or offline"))
}

fn tags(text: &str) -> Result<Vec<Id>, BadPing> {
    let names = files::list(text).map_err(|cause| malformed(format!("tags {cause}")))?;
    names
        .iter()
        .map(|name| {
            Id::new(name).map_err(|error| bad(PingRefusal::BadId, format!("tags: {error}")))
        })
        .collect()
}
