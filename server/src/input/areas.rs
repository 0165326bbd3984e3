//! Pickup areas from GeoJSON.

use std::collections::HashMap;
use std::io::Read;

use geojson::{Geometry, GeometryValue};
use hexrank_protocol::{Area, Id, Outline, Policy, Ring};
use serde_json::{Map, Value};

use super::{InputError, excerpt, text};
use crate::limits;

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
    /// What is wrong with each of the others.
    pub invalid: Vec<InputError>,
}

/// Reads a FeatureCollection, a Feature, a bare geometry, or several of these one after another.
pub fn read_areas(input: impl Read, options: &AreaOptions) -> Result<AreaFile, InputError> {
    let mut json = String::new();
    text(input)
        .read_to_string(&mut json)
        .map_err(|error| InputError(format!("cannot read it as text: {error}")))?;
    let features = features(&json).map_err(InputError)?;
    limits::at_most("features", features.len(), limits::MAX_BATCH_LEN)
        .map_err(|it| InputError(it.message))?;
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

/// Sets one property of a policy from text, as in `dwell_s` and `10`.
pub fn set_policy(policy: &mut Policy, name: &str, value: &str) -> Result<(), InputError> {
    let mut properties = policy_properties(policy);
    if !properties.contains_key(name) {
        let known = properties.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        return Err(InputError(format!("{name:?} is not a policy property; they are {known}")));
    }
    properties.insert(name.to_owned(), value.into());
    let changed = read_policy(&properties).map_err(InputError)?;
    limits::check_policy(&changed).map_err(InputError)?;
    *policy = changed;
    Ok(())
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
    let geometry: Geometry = serde_json::from_value(geometry)
        .map_err(|error| format!("its geometry is malformed: {}", excerpt(error)))?;
    let area = Area::builder()
        .area_id(area_id)
        .maybe_name(property(&properties, "name").and_then(as_text))
        .maybe_city_id(
            property(&properties, "city_id").map(|value| id("city_id", value)).transpose()?,
        )
        .policy(read_policy(&properties)?)
        .outline(outline(geometry.value, &properties)?)
        .build();
    limits::check_area(&area).map_err(|refusal| refusal.message)?;
    Ok(area)
}

fn outline(geometry: GeometryValue, properties: &Map<String, Value>) -> Result<Outline, String> {
    match geometry {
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
            coordinates.iter().map(|it| rings(it)).collect()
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

/// Height, and anything after it, is dropped.
fn vertex(position: &geojson::Position) -> Result<[f64; 2], String> {
    position
        .as_slice()
        .first_chunk()
        .copied()
        .ok_or_else(|| "a position needs a longitude and a latitude".to_owned())
}

fn policy_properties(policy: &Policy) -> Map<String, Value> {
    match serde_json::to_value(policy) {
        Ok(Value::Object(properties)) => properties,
        _ => unreachable!("a policy is a struct of numbers and names"),
    }
}

fn read_policy(properties: &Map<String, Value>) -> Result<Policy, String> {
    let mut wanted = policy_properties(&Policy::default());
    for (name, value) in &mut wanted {
        *value = property(properties, name).map_or(Value::Null, as_number);
    }
    serde_path_to_error::deserialize(Value::Object(wanted))
        .map_err(|error| format!("property {}: {}", error.path(), excerpt(error.inner())))
}

/// Formats that began as database tables write names in capitals. `status` and `priority` must
/// match exactly, since in other spellings they are usually somebody else's columns.
fn property<'a>(properties: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    let in_any_case = || {
        let found = properties.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.filter(|_| !matches!(name, "status" | "priority")).map(|(_, value)| value)
    };
    properties.get(name).or_else(in_any_case).filter(|value| is_given(value))
}

/// Editors write an empty cell as null or as an empty string.
fn is_given(value: &Value) -> bool {
    !value.is_null() && value != ""
}

/// Editors also write `5` as `"5"` or `5.0`. Anything that is no number is left as it is.
fn as_number(value: &Value) -> Value {
    match value.as_str().map_or(value.as_f64(), |text| text.trim().parse().ok()) {
        Some(number) if number.fract() == 0.0 && number.abs() < 1e15 => (number as i64).into(),
        Some(number) if number.is_finite() => number.into(),
        _ => value.clone(),
    }
}

fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) if number.is_f64() => Some(as_number(value).to_string()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

fn id(what: &str, value: &Value) -> Result<Id, String> {
    let text = as_text(value).ok_or_else(|| format!("{what} is neither text nor a number"))?;
    Id::new(text).map_err(|error| format!("{what} is too long: {error}"))
}
