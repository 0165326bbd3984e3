//! An outline from a GeoJSON geometry.

use std::fmt;

use hexrank_protocol::{Outline, Ring};
use serde::de::{DeserializeOwned, Error, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::InputError;
use super::properties::{as_number, property, read_properties};
use super::raw_json::{is_array, members, parse_short, walk};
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
        IgnoredAny.visit_seq(numbers).map(|_| self)
    }
}

/// Reads an outline from a geometry or a Feature. Editors that allow only flat properties hold it
/// as text.
pub fn served_outline(json: &RawValue) -> Result<Outline, InputError> {
    let text = serde_json::from_str::<String>(json.get()).unwrap_or_default();
    let json = serde_json::from_str(&text).unwrap_or(json);
    let [kind, geometry, properties] = members(json, ["type", "geometry", "properties"])?;
    let radius_in = |holder| read_properties(holder, &["radius_m"]).map(|read| read.values);
    match parse_short("a type", kind)?.as_str() {
        Some("Feature") => outline(geometry.unwrap_or(RawValue::NULL), &radius_in(properties)?),
        // This is the form in which the server itself shows a circle.
        Some("Circle") => serde_json::from_value(parse_short("a circle", Some(json))?)
            .map_err(|error| InputError::new(excerpt(error))),
        Some(_) => outline(json, &radius_in(Some(json))?),
        None => Err(InputError::new("it must be a GeoJSON geometry or Feature")),
    }
}

pub fn outline(
    geometry: &RawValue,
    properties: &Map<String, Value>,
) -> Result<Outline, InputError> {
    // Each vertex, ring and polygon is an array, and a sound outline has more vertices than the others together.
    if geometry.get().bytes().filter(|byte| *byte == b'[').nth(2 * MAX_VERTICES).is_some() {
        return Err(InputError::too_large(format!(
            "an outline may have at most {MAX_VERTICES} vertices"
        )));
    }
    let [kind, coordinates] = members(geometry, ["type", "coordinates"])?;
    match parse_short("a type", kind)?.as_str() {
        Some("Point") => {
            let Vertex([lng, lat]) = parse(coordinates)?;
            let radius = property(properties, "radius_m")
                .ok_or_else(|| InputError::new("a Point needs the property radius_m"))?;
            let radius_m = as_number(radius)
                .as_f64()
                .ok_or_else(|| InputError::new("radius_m is not a number"))?;
            Ok(Outline::Circle { lat, lng, radius_m })
        }
        Some("Polygon") => Ok(Outline::Polygon { coordinates: rings(parse(coordinates)?) }),
        _ => {
            let mut coordinates = Vec::new();
            add_polygons(geometry, 0, &mut coordinates)
                .map(|()| Outline::MultiPolygon { coordinates })
        }
    }
}

fn add_polygons(
    geometry: &RawValue,
    depth: usize,
    polygons: &mut Vec<Vec<Ring>>,
) -> Result<(), InputError> {
    let [kind, coordinates, parts] = members(geometry, ["type", "coordinates", "geometries"])?;
    match parse_short("a type", kind)?.as_str() {
        Some("Polygon") => polygons.push(rings(parse(coordinates)?)),
        Some("MultiPolygon") => {
            polygons.extend(parse::<Vec<_>>(coordinates)?.into_iter().map(rings))
        }
        Some("GeometryCollection") if depth == MAX_DEPTH => {
            return Err(InputError::too_large(format!(
                "collections may be nested at most {MAX_DEPTH} deep"
            )));
        }
        Some("GeometryCollection") => {
            let parts = parts
                .filter(|parts| is_array(parts))
                .ok_or_else(|| malformed("it needs an array of geometries"))?;
            walk(parts, |_, part| add_polygons(part, depth + 1, polygons)).map_err(|error| {
                InputError { message: format!("in its GeometryCollection, {error}"), ..error }
            })?;
        }
        Some(kind @ ("Point" | "MultiPoint" | "LineString" | "MultiLineString")) => {
            return Err(InputError::new(format!(
                "a {kind} encloses no area; use a Polygon, a MultiPolygon, or a lone Point with radius_m"
            )));
        }
        Some(kind) => return Err(malformed(format!("GeoJSON has no type {kind:?}"))),
        None => return Err(malformed("it needs a \"type\"")),
    }
    Ok(())
}

fn parse<T: DeserializeOwned>(coordinates: Option<&RawValue>) -> Result<T, InputError> {
    serde_json::from_str(coordinates.ok_or_else(|| malformed("it has no coordinates"))?.get())
        .map_err(malformed)
}

/// The rings are copied, so that they keep no spare capacity.
fn rings(polygon: Vec<Vec<Vertex>>) -> Vec<Ring> {
    polygon.iter().map(|ring| ring.iter().map(|vertex| vertex.0).collect()).collect()
}

fn malformed(cause: impl fmt::Display) -> InputError {
    InputError::new(format!("its geometry is malformed: {}", excerpt(cause)))
}
