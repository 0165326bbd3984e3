//! A ping's position, with the columns that change what it means.

use hexrank_files::{self as files, Layout, excerpt, spelling};
use hexrank_protocol as protocol;
use serde_json::{Value, json};

use super::fields::{BadPing, Cells, PingField, bad, malformed};
use super::json::with_cells;
use crate::input::reference_systems::is_wgs84;
use crate::sphere::Point;

/// A column of one of these spellings holds a whole position.
const NAMES: [&str; 13] = [
    "location",
    "position",
    "coordinates",
    "coords",
    "geometry",
    "geom",
    "geo",
    "gps",
    "point",
    "loc",
    "latlng",
    "latlon",
    "wkt",
];

#[derive(Default)]
pub struct Position {
    pub place: Option<protocol::Position>,
    pub accuracy_m: Option<f64>,
}

pub fn is_name_of_position(name: &str) -> bool {
    NAMES.contains(&spelling(name).as_str())
}

pub fn read(cells: &Cells<'_>, layout: &Layout) -> Result<Position, BadPing> {
    if !is_valid(cells)? {
        return Ok(Position::default());
    }
    let lat = signed(cells, PingField::Lat, PingField::LatHemisphere, ["north", "south"])?;
    let lng = signed(cells, PingField::Lng, PingField::LngHemisphere, ["east", "west"])?;
    let own = match (lat, lng) {
        (Some(lat), Some(lng)) => Position { place: Some(on_globe(lat, lng)?), accuracy_m: None },
        (None, None) => nested(cells, layout)?,
        _ => return Err(malformed("lat and lng must come together")),
    };
    if let Some(system) = cells
        .get(PingField::ReferenceSystem)?
        .filter(|system| own.place.is_some() && !is_wgs84(system))
    {
        return Err(PingField::ReferenceSystem.wrong(&system, "is not WGS 84 (EPSG:4326)"));
    }
    Ok(Position { accuracy_m: accuracy_m(cells)?.or(own.accuracy_m), ..own })
}

/// A tracker without a fix repeats an old position or sends zeros, and says so in a flag or by NMEA's letter.
fn is_valid(cells: &Cells<'_>) -> Result<bool, BadPing> {
    match cells.get(PingField::IsValid)?.as_deref() {
        None | Some("A") => Ok(true),
        Some("V") => Ok(false),
        Some(text) => files::flag(text).map_err(|cause| PingField::IsValid.wrong(text, cause)),
    }
}

fn signed(
    cells: &Cells<'_>,
    field: PingField,
    hemisphere: PingField,
    [plus, minus]: [&str; 2],
) -> Result<Option<f64>, BadPing> {
    let Some(degrees) = cells.number(field, files::degrees)? else { return Ok(None) };
    let Some(text) = cells.get(hemisphere)? else { return Ok(Some(degrees)) };
    let is = |side: &str| text.eq_ignore_ascii_case(side) || text.eq_ignore_ascii_case(&side[..1]);
    match (is(plus), is(minus)) {
        (true, _) if degrees >= 0.0 => Ok(Some(degrees)),
        (_, true) => Ok(Some(-degrees.abs())),
        _ => {
            Err(hemisphere
                .wrong(&text, format_args!("does not fit the {} {degrees}", field.name())))
        }
    }
}

fn accuracy_m(cells: &Cells<'_>) -> Result<Option<f64>, BadPing> {
    let has_decimal_commas = cells.get(PingField::Lat)?.is_some_and(|lat| lat.contains(','));
    let beside_commas = |text: &str| files::check_lone_point(text).and(files::number(text));
    let read = if has_decimal_commas { beside_commas } else { files::number };
    let Some(accuracy) = cells.number(PingField::Accuracy, read)? else { return Ok(None) };
    match cells.get(PingField::AccuracyUnit)?.map(|unit| unit.to_lowercase()).as_deref() {
        None | Some("m" | "meter" | "meters" | "metre" | "metres") => Ok(Some(accuracy)),
        Some("ft" | "foot" | "feet") => Ok(Some(accuracy * 0.3048)),
        Some(unit) => Err(PingField::AccuracyUnit.wrong(unit, "is neither m nor ft")),
    }
}

fn on_globe(lat: f64, lng: f64) -> Result<protocol::Position, BadPing> {
    Point::new(lat, lng).map(|_| protocol::Position::new(lat, lng)).map_err(|cause| {
        let hint = if Point::new(lng, lat).is_ok() { "; they look swapped" } else { "" };
        bad(cause, format!("lat {lat:?} and lng {lng:?} are off the globe{hint}"))
    })
}

/// Reads a position that stands whole under one name. A bare pair of numbers could be in either order.
fn nested(cells: &Cells<'_>, layout: &Layout) -> Result<Position, BadPing> {
    let mut outcome = Ok(Position::default());
    for (column, name) in cells.names.iter().enumerate() {
        if cells.columns.is_read(column) || !is_name_of_position(name) {
            continue;
        }
        let text = (cells.text)(column)?;
        let other_shape = || {
            let name = excerpt(name);
            malformed(format!("{name:?} must be an object with lat and lng, or a GeoJSON Point"))
        };
        let inner = match serde_json::from_str(&text) {
            _ if files::is_empty(&text) => continue,
            Ok(Value::Object(mut inner)) => {
                if inner.get("type").is_some_and(|kind| kind == "Point") {
                    let pair = inner
                        .remove("coordinates")
                        .filter(|pair| pair[1].is_number())
                        .ok_or_else(other_shape)?;
                    let system = inner.remove("crs").map(|crs| crs["properties"]["name"].clone());
                    inner.extend(
                        [("lng", json!(pair[0])), ("lat", json!(pair[1])), ("crs", json!(system))]
                            .map(|(name, value)| (name.to_owned(), value)),
                    );
                }
                with_cells(&inner, layout, |inner| {
                    Ok(has_position(inner).then(|| read(inner, layout)))
                })?
            }
            _ => None,
        };
        match inner {
            Some(position) => return position,
            None => outcome = outcome.and(Err(other_shape())),
        }
    }
    outcome
}

fn has_position(cells: &Cells<'_>) -> bool {
    cells.column(PingField::Lat).is_some()
        || cells.names.iter().any(|name| is_name_of_position(name))
}
