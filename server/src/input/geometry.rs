//! An outline from a GeoJSON geometry.

use std::fmt;

use hexrank_files::Kind;
use hexrank_protocol::{Outline, Ring};
use serde::de::{DeserializeOwned, Error, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::InputError;
use super::properties::{is_given, read_properties, typed};
use super::raw_json::{is_array, members, parse_short, walk};
use super::reference_systems::is_wgs84;
use crate::error::excerpt;
use crate::limits::MAX_VERTICES;

/// Each level of a GeometryCollection reads its text once more.
const MAX_DEPTH: usize = 8;

/// A longitude and a latitude. The height and anything after it are dropped.
struct Vertex([f64; 2]);

impl<'a> Deserialize<'a> for Vertex {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self([0.0; 2]))
    }
}

impl<'a> Visitor<'a> for Vertex {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a position")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut numbers: A) -> Result<Self, A::Error> {
        for coordinate in &mut self.0 {
            let missing = || A::Error::custom("a position needs a longitude and a latitude");
            *coordinate = numbers.next_element()?.ok_or_else(missing)?;
        }
        // Reprojection leaves a point of the antimeridian or of a pole a hair beyond it.
        for (coordinate, limit) in self.0.iter_mut().zip([180.0, 90.0]) {
            if coordinate.abs() < limit + 1e-6 {
                *coordinate = coordinate.clamp(-limit, limit);
            }
        }
        IgnoredAny.visit_seq(numbers).map(|_| self)
    }
}

/// Reads an outline from a geometry or a Feature. Editors that allow only flat properties hold it
/// as text.
pub fn served_outline(json: &RawValue, notes: &mut Vec<String>) -> Result<Outline, InputError> {
    let text = serde_json::from_str::<String>(json.get()).unwrap_or_default();
    let json = serde_json::from_str(&text).unwrap_or(json);
    let [kind, geometry, properties] = members(json, ["type", "geometry", "properties"])?;
    let radius_in = |holder| read_properties(holder, &["radius_m"]).map(|read| read.values);
    match parse_short("a type", kind)?.as_str() {
        Some("Feature") => {
            outline(geometry.unwrap_or(RawValue::NULL), &radius_in(properties)?, notes)
        }
        // This is the form in which the server itself shows a circle.
        Some("Circle") => serde_json::from_value(parse_short("a circle", Some(json))?)
            .map_err(|error| InputError::new(excerpt(error))),
        Some(_) => outline(json, &radius_in(Some(json))?, notes),
        None => Err(InputError::new("it must be a GeoJSON geometry or Feature")),
    }
}

pub fn outline(
    geometry: &RawValue,
    properties: &Map<String, Value>,
    notes: &mut Vec<String>,
) -> Result<Outline, InputError> {
    // Each vertex, ring and polygon is an array, and a sound outline has more vertices than the others together.
    if geometry.get().bytes().filter(|byte| *byte == b'[').nth(2 * MAX_VERTICES).is_some() {
        return Err(InputError::too_large(format!(
            "an outline may have at most {MAX_VERTICES} vertices"
        )));
    }
    let [kind, coordinates, system] = members(geometry, ["type", "coordinates", "crs"])?;
    check_reference_system(system)?;
    let circle = |Vertex([lng, lat])| {
        let radius_m = typed(properties, "radius_m", Kind::Number).map_err(InputError::new)?;
        let radius_m =
            radius_m.ok_or_else(|| InputError::new("a Point needs the property radius_m"))?;
        Ok(Outline::Circle { lat, lng, radius_m })
    };
    match parse_short("a type", kind)?.as_str() {
        Some("Point") => circle(parse(coordinates)?),
        // A GIS layer makes all of its points multiple if one is.
        Some("MultiPoint") if let Ok([only]) = parse::<[Vertex; 1]>(coordinates) => circle(only),
        Some("Polygon") => Ok(Outline::Polygon { coordinates: rings(parse(coordinates)?, notes) }),
        _ => {
            let mut parts = Parts::default();
            parts.add(geometry, 0, notes)?;
            parts.into_outline(properties.get("radius_m").is_some_and(is_given), notes)
        }
    }
}

/// Fails if a `crs` member says that the coordinates are not those of GPS.
pub fn check_reference_system(system: Option<&RawValue>) -> Result<(), InputError> {
    let system = parse_short("its crs", system)?;
    let names = [&system, &system["properties"]["name"], &system["properties"]["code"]];
    let name = names.into_iter().find_map(|name| Kind::Text.read(name).ok().flatten());
    match name.as_ref().and_then(Value::as_str).filter(|name| !is_wgs84(name)) {
        Some(name) => Err(InputError::new(format!(
            "its coordinates are in the reference system {:?}; export it as WGS 84 (EPSG:4326)",
            excerpt(name)
        ))),
        None => Ok(()),
    }
}

/// The parts of a MultiPolygon or a GeometryCollection.
#[derive(Default)]
struct Parts {
    polygons: Vec<Vec<Ring>>,
    /// The type of the first part that is a point or a line.
    other: Option<String>,
}

impl Parts {
    fn add(
        &mut self,
        geometry: &RawValue,
        depth: usize,
        notes: &mut Vec<String>,
    ) -> Result<(), InputError> {
        let [kind, coordinates, parts] = members(geometry, ["type", "coordinates", "geometries"])?;
        match parse_short("a type", kind)?.as_str() {
            Some("Polygon") => self.polygons.push(rings(parse(coordinates)?, notes)),
            Some("MultiPolygon") => self.polygons.extend(
                parse::<Vec<_>>(coordinates)?.into_iter().map(|polygon| rings(polygon, notes)),
            ),
            Some("GeometryCollection") if depth == MAX_DEPTH => {
                return Err(InputError::too_large(format!(
                    "collections may be nested at most {MAX_DEPTH} deep"
                )));
            }
            Some("GeometryCollection") => {
                let parts = parts
                    .filter(|parts| is_array(parts))
                    .ok_or_else(|| malformed("it needs an array of geometries"))?;
                walk(parts, |_, part| self.add(part, depth + 1, notes)).map_err(|error| {
                    InputError { message: format!("in its GeometryCollection, {error}"), ..error }
                })?;
            }
            Some(kind @ ("Point" | "MultiPoint" | "LineString" | "MultiLineString")) => {
                self.other.get_or_insert_with(|| kind.to_owned());
            }
            Some(kind) => return Err(malformed(format!("GeoJSON has no type {kind:?}"))),
            None => return Err(malformed("it needs a \"type\"")),
        }
        Ok(())
    }

    /// Clipping and repairing in a GIS program leave slivers, lines and points beside the polygons.
    /// A point with a radius may be meant as a circle, though.
    fn into_outline(
        mut self,
        has_radius: bool,
        notes: &mut Vec<String>,
    ) -> Result<Outline, InputError> {
        let has_area = |polygon: &Vec<Ring>| polygon.first().is_some_and(|outer| has_area(outer));
        let (len, has_any_area) = (self.polygons.len(), self.polygons.iter().any(has_area));
        match self.other {
            Some(kind) if has_any_area && !has_radius => {
                note(notes, format!("a {kind} encloses no area, and is dropped"))
            }
            Some(kind) => {
                return Err(InputError::new(format!(
                    "a {kind} encloses no area; use a Polygon, a MultiPolygon, or a lone Point with radius_m"
                )));
            }
            None => {}
        }
        self.polygons.retain(|polygon| !has_any_area || has_area(polygon));
        if self.polygons.len() < len {
            note(notes, "a polygon that has no area is dropped".to_owned());
        }
        Ok(Outline::MultiPolygon { coordinates: self.polygons })
    }
}

fn note(notes: &mut Vec<String>, note: String) {
    if !notes.contains(&note) {
        notes.push(note);
    }
}

/// Whether the ring has three positions that are not on one line.
fn has_area(ring: &[[f64; 2]]) -> bool {
    let Some(([ax, ay], [bx, by])) = ring.first().zip(ring.iter().find(|other| **other != ring[0]))
    else {
        return false;
    };
    ring.iter().any(|[x, y]| (bx - ax) * (y - ay) != (by - ay) * (x - ax))
}

fn parse<T: DeserializeOwned>(coordinates: Option<&RawValue>) -> Result<T, InputError> {
    serde_json::from_str(coordinates.ok_or_else(|| malformed("it has no coordinates"))?.get())
        .map_err(malformed)
}

/// The rings are copied, so that they keep no spare capacity.
fn rings(polygon: Vec<Vec<Vertex>>, notes: &mut Vec<String>) -> Vec<Ring> {
    let mut rings: Vec<Ring> =
        polygon.iter().map(|ring| ring.iter().map(|vertex| vertex.0).collect()).collect();
    if rings.len() > 1 && rings.extract_if(1.., |hole| !has_area(hole)).count() > 0 {
        note(notes, "a hole that has no area is dropped".to_owned());
    }
    rings
}

fn malformed(cause: impl fmt::Display) -> InputError {
    InputError::new(format!("its geometry is malformed: {}", excerpt(cause)))
}
