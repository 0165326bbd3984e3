//! An outline from a GeoJSON geometry.

use geojson::{Geometry, GeometryValue};
use hexrank_protocol::{Outline, Ring};
use serde_json::{Map, Value};

use super::properties::{as_number, property};
use crate::error::excerpt;

/// Reads an outline from a geometry or a Feature. Editors that allow only flat properties hold it
/// as text.
pub fn served_outline(value: &Value) -> Result<Outline, String> {
    let value = match value {
        Value::String(text) => serde_json::from_str(text).unwrap_or_default(),
        other => other.clone(),
    };
    let none = Map::new();
    match value["type"].as_str() {
        Some("Feature") => {
            outline(value["geometry"].clone(), value["properties"].as_object().unwrap_or(&none))
        }
        // This is the form in which the server itself shows a circle.
        Some("Circle") => serde_json::from_value(value).map_err(excerpt),
        Some(_) => outline(value.clone(), value.as_object().unwrap_or(&none)),
        None => Err("it must be a GeoJSON geometry or Feature".to_owned()),
    }
}

pub fn outline(geometry: Value, properties: &Map<String, Value>) -> Result<Outline, String> {
    let geometry: Geometry = serde_json::from_value(geometry)
        .map_err(|error| format!("its geometry is malformed: {}", excerpt(error)))?;
    match geometry.value {
        GeometryValue::Point { coordinates } => {
            let radius =
                property(properties, "radius_m").ok_or("a Point needs the property radius_m")?;
            let radius_m = as_number(radius).as_f64().ok_or("radius_m is not a number")?;
            let [lng, lat] = vertex(&coordinates)?;
            Ok(Outline::Circle { lat, lng, radius_m })
        }
        GeometryValue::Polygon { coordinates } => {
            Ok(Outline::Polygon { coordinates: rings(&coordinates)? })
        }
        several => Ok(Outline::MultiPolygon { coordinates: polygons(several)? }),
    }
}

fn polygons(geometry: GeometryValue) -> Result<Vec<Vec<Ring>>, String> {
    match geometry {
        GeometryValue::Polygon { coordinates } => Ok(vec![rings(&coordinates)?]),
        GeometryValue::MultiPolygon { coordinates } => {
            coordinates.iter().map(|polygon| rings(polygon)).collect()
        }
        GeometryValue::GeometryCollection { geometries } => {
            let parts = geometries
                .into_iter()
                .map(|part| polygons(part.value))
                .collect::<Result<Vec<_>, _>>();
            Ok(parts.map_err(|cause| format!("in its GeometryCollection, {cause}"))?.concat())
        }
        other => Err(format!(
            "a {} encloses no area; use a Polygon, a MultiPolygon, or a lone Point with radius_m",
            other.type_name()
        )),
    }
}

fn rings(polygon: &[Vec<geojson::Position>]) -> Result<Vec<Ring>, String> {
    polygon.iter().map(|ring| ring.iter().map(vertex).collect()).collect()
}

/// Reads a longitude and a latitude, and drops the height and anything after it.
fn vertex(position: &geojson::Position) -> Result<[f64; 2], String> {
    position
        .as_slice()
        .first_chunk()
        .copied()
        .ok_or_else(|| "a position needs a longitude and a latitude".to_owned())
}
