//! The features of a GeoJSON document, each with an id.

use std::collections::HashMap;
use std::io::Read;

use hexrank_engine::checks::at_most;
use hexrank_protocol::{Id, Outline};
use serde_json::{Map, Value};

use super::geometry::outline;
use super::misspellings::Misspellings;
use super::properties::{id, is_given};
use super::{InputError, text};
use crate::error::excerpt;
use crate::limits;

/// Reference systems whose coordinates are degrees within a metre or two of WGS 84.
const DEGREE_SYSTEMS: [&str; 5] = ["CRS84", "4326", "4979", "4269", "4258"];

/// How to name the areas or the fences of a file.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct AreaOptions {
    /// The property to take ids from first.
    pub id_property: Option<String>,
    /// A feature without an id is named by this and its number. If absent, a hash of the text
    /// stands in, so that one unnamed file cannot replace another's features.
    pub file_stem: Option<String>,
}

/// What all features have.
pub(super) struct Feature {
    pub id: Id,
    pub outline: Outline,
    pub properties: Map<String, Value>,
}

pub(super) struct Features<T> {
    pub sound: Vec<T>,
    pub invalid: Vec<InputError>,
    pub warnings: Vec<String>,
}

/// `kind` is the word for one feature, such as "area", and `known` has the properties that `convert` reads.
pub(super) fn read_features<T>(
    input: impl Read,
    options: &AreaOptions,
    kind: &str,
    known: &[&str],
    convert: impl Fn(Feature) -> Result<T, String>,
) -> Result<Features<T>, InputError> {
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
    let hashed = || format!("{kind}-{:016x}", xxhash_rust::xxh3::xxh3_64(json.as_bytes()));
    let stem = options.file_stem.clone().unwrap_or_else(hashed);

    let (mut sound, mut invalid, mut numbers) = (Vec::new(), Vec::new(), HashMap::new());
    let id_properties = (options.id_property.as_deref(), &*format!("{kind}_id"));
    let mut misspellings = Misspellings::new(known);
    for (number, json) in (1..).zip(features) {
        let own_id = own_id(&json, id_properties);
        let label = own_id.iter().flatten().map(|id| format!(" ({id:?})")).collect::<String>();
        let converted = own_id.and_then(|own_id| {
            let id = own_id.unwrap_or_else(|| numbered_id(&stem, number));
            let feature = feature(id.clone(), json)?;
            misspellings.look_at(&format!("feature {number}{label}"), &feature.properties);
            let converted = convert(feature)?;
            match *numbers.entry(id).or_insert(number) {
                first if first == number => Ok(converted),
                first => Err(format!("feature {first} has the same id")),
            }
        });
        match converted {
            Ok(converted) => sound.push(converted),
            Err(cause) => invalid.push(InputError(format!("feature {number}{label}: {cause}"))),
        }
    }
    Ok(Features { sound, invalid, warnings: misspellings.warnings })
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

fn own_id(feature: &Value, (chosen, usual): (Option<&str>, &str)) -> Result<Option<Id>, String> {
    let properties = &feature["properties"];
    let chosen = chosen.map(|name| &properties[name]);
    let mut candidates =
        chosen.into_iter().chain([&feature["id"], &properties[usual], &properties["id"]]);
    candidates.find(|value| is_given(value)).map(|value| id("its id", value)).transpose()
}

fn numbered_id(stem: &str, number: usize) -> Id {
    let suffix = format!("-{number}");
    let stem = &stem[..stem.floor_char_boundary(Id::MAX_LEN - suffix.len())];
    Id::new(format!("{stem}{suffix}")).expect("it has been cut to fit")
}

fn feature(id: Id, mut feature: Value) -> Result<Feature, String> {
    let Some(feature) = feature.as_object_mut() else {
        return Err("it is not an object".to_owned());
    };
    let properties = match feature.remove("properties") {
        Some(Value::Object(properties)) => properties,
        None | Some(Value::Null) => Map::new(),
        Some(_) => return Err("its properties are not an object".to_owned()),
    };
    let geometry = feature.remove("geometry").filter(is_given).ok_or("it has no geometry")?;
    Ok(Feature { id, outline: outline(geometry, &properties)?, properties })
}
