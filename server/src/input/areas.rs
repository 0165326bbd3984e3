//! Pickup areas from GeoJSON.

use std::collections::HashMap;
use std::io::Read;

use hexrank_engine::checks::at_most;
use hexrank_protocol::{Area, Id};
use serde_json::{Map, Value};

use super::geometry::{outline, served_outline};
use super::properties::{as_text, id, is_given, property, read_policy};
use super::{InputError, text};
use crate::error::excerpt;
use crate::{limits, validation};

/// Reference systems whose coordinates are degrees within a metre or two of WGS 84.
const DEGREE_SYSTEMS: [&str; 5] = ["CRS84", "4326", "4979", "4269", "4258"];

/// How to name the areas of a file.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct AreaOptions {
    /// The property to take ids from first.
    pub id_property: Option<String>,
    /// A feature without an id is named by this and its number. If absent, a hash of the text
    /// stands in, so that one unnamed file cannot replace another's areas.
    pub file_stem: Option<String>,
}

/// What a GeoJSON file holds.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct AreaFile {
    /// The features that are sound areas.
    pub areas: Vec<Area>,
    /// What is wrong with each feature that is not a sound area.
    pub invalid: Vec<InputError>,
}

/// Reads a FeatureCollection, a Feature, a bare geometry, or several of these one after another.
pub fn read_areas(input: impl Read, options: &AreaOptions) -> Result<AreaFile, InputError> {
    let mut json = String::new();
    text(input)
        .read_to_string(&mut json)
        .map_err(|error| InputError(format!("cannot read it as text: {error}")))?;
    let features = features(&json).map_err(InputError)?;
    at_most("features", features.len(), limits::MAX_BATCH_LEN)
        .map_err(|refusal| InputError(refusal.message))?;
    if let Some(name) = &options.id_property
        && !features.is_empty()
        && features.iter().all(|feature| feature["properties"].get(name).is_none())
    {
        return Err(InputError(format!("no feature has the property {name:?}")));
    }
    let hashed = || format!("area-{:016x}", xxhash_rust::xxh3::xxh3_64(json.as_bytes()));
    let stem = options.file_stem.clone().unwrap_or_else(hashed);

    let (mut file, mut numbers) = (AreaFile::default(), HashMap::new());
    for (number, feature) in (1..).zip(features) {
        let own_id = own_id(&feature, options.id_property.as_deref());
        let label = own_id.iter().flatten().map(|id| format!(" ({id:?})")).collect::<String>();
        let area =
            own_id.and_then(|id| area(id.unwrap_or_else(|| numbered_id(&stem, number)), feature));
        let unique =
            area.and_then(|area| match *numbers.entry(area.area_id.clone()).or_insert(number) {
                first if first == number => Ok(area),
                first => Err(format!("feature {first} has the same id")),
            });
        match unique {
            Ok(area) => file.areas.push(area),
            Err(cause) => {
                file.invalid.push(InputError(format!("feature {number}{label}: {cause}")))
            }
        }
    }
    Ok(file)
}

fn features(json: &str) -> Result<Vec<Value>, String> {
    if json.trim().is_empty() {
        return Err("it is empty".to_owned());
    }
    let mut features = Vec::new();
    for document in serde_json::Deserializer::from_str(json).into_iter::<Value>() {
        let mut document = document.map_err(|error| format!("it is not JSON: {error}"))?;
        if let Some(system) = document["crs"]["properties"]["name"].as_str()
            && !DEGREE_SYSTEMS.contains(&system.rsplit([':', '/']).next().unwrap_or_default())
        {
            return Err(format!(
                "its coordinates are projected, in {:?}; export it as WGS 84 (EPSG:4326)",
                excerpt(system)
            ));
        }
        match document["type"].as_str() {
            Some("FeatureCollection") => match document["features"].take() {
                Value::Array(listed) => features.extend(listed),
                _ => return Err("a FeatureCollection needs an array of features".to_owned()),
            },
            Some("Feature") => features.push(document),
            Some(_) => features.push(serde_json::json!({ "geometry": document })),
            None if document.get("elements").is_some() => {
                return Err("it is Overpass's raw JSON; export it as GeoJSON".to_owned());
            }
            None => return Err("it is not GeoJSON: the top level needs a \"type\"".to_owned()),
        }
    }
    Ok(features)
}

fn own_id(feature: &Value, id_property: Option<&str>) -> Result<Option<Id>, String> {
    let properties = &feature["properties"];
    let chosen = id_property.map(|name| &properties[name]);
    let mut candidates =
        chosen.into_iter().chain([&feature["id"], &properties["area_id"], &properties["id"]]);
    candidates.find(|value| is_given(value)).map(|value| id("its id", value)).transpose()
}

fn numbered_id(stem: &str, number: usize) -> Id {
    let suffix = format!("-{number}");
    let stem = &stem[..stem.floor_char_boundary(Id::MAX_LEN - suffix.len())];
    Id::new(format!("{stem}{suffix}")).expect("it has been cut to fit")
}

fn area(area_id: Id, mut feature: Value) -> Result<Area, String> {
    let Some(feature) = feature.as_object_mut() else {
        return Err("it is not an object".to_owned());
    };
    let properties = match feature.remove("properties") {
        Some(Value::Object(properties)) => properties,
        None | Some(Value::Null) => Map::new(),
        Some(_) => return Err("its properties are not an object".to_owned()),
    };
    let geometry = feature.remove("geometry").filter(is_given).ok_or("it has no geometry")?;
    let serves = property(&properties, "serves").map(served_outline).transpose();
    let area = Area::builder()
        .area_id(area_id)
        .maybe_name(property(&properties, "name").and_then(as_text))
        .maybe_city_id(
            property(&properties, "city_id").map(|value| id("city_id", value)).transpose()?,
        )
        .policy(read_policy(&properties)?)
        .outline(outline(geometry, &properties)?)
        .maybe_serves(serves.map_err(|cause| format!("property serves: {cause}"))?)
        .build();
    validation::check_area(&area).map_err(|refusal| refusal.message)?;
    Ok(area)
}
