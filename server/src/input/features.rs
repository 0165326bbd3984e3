//! The features of a GeoJSON document, each with an id.

use std::collections::HashMap;
use std::io::Read;

use hexrank_protocol::{Id, Outline};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::geometry::outline;
use super::misspellings::Misspellings;
use super::properties::{Properties, id, is_given, read_properties};
use super::raw_json::{self, is_array, is_object, members, not_json, parse_short, walk};
use super::{InputError, text};
use crate::error::excerpt;
use crate::limits::MAX_BATCH_LEN;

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
    /// The length of the input, if it is known. A buffer that has to grow takes twice the memory.
    pub(crate) input_len: usize,
}

/// What all features have.
pub(super) struct Feature<'a> {
    pub id: Id,
    pub outline: Outline,
    pub properties: Map<String, Value>,
    pub serves: Option<&'a RawValue>,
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
    convert: impl Fn(Feature<'_>) -> Result<T, InputError>,
) -> Result<Features<T>, InputError> {
    let mut json = String::with_capacity(options.input_len);
    text(input)
        .read_to_string(&mut json)
        .map_err(|error| InputError::new(format!("cannot read it as text: {error}")))?;
    let features = features(&json)?;
    let (chosen, usual) = (options.id_property.as_deref(), &*format!("{kind}_id"));
    if let Some(name) = chosen
        && !features.is_empty()
        && !features.iter().any(|feature| feature.has_property(name))
    {
        return Err(InputError::new(format!("no feature has the property {name:?}")));
    }
    let hashed = || format!("{kind}-{:016x}", xxhash_rust::xxh3::xxh3_64(json.as_bytes()));
    let stem = options.file_stem.clone().unwrap_or_else(hashed);

    let (mut sound, mut invalid, mut numbers) = (Vec::new(), Vec::new(), HashMap::new());
    let wanted = [known, &[usual, "id", "name", "radius_m"], chosen.as_slice()].concat();
    let mut misspellings = Misspellings::new(known);
    for (number, listed) in (1..).zip(features) {
        let mut label = format!("feature {number}");
        let mut read = || {
            let [own, properties, geometry] = listed.parts()?;
            let read = read_properties(properties, &wanted)?;
            let own_id = own_id(own, &read.values, chosen, usual)?;
            label.extend(own_id.iter().map(|id| format!(" ({id:?})")));
            if properties.is_some_and(|given| !is_object(given) && given.get() != "null") {
                return Err(InputError::new("its properties are not an object"));
            }
            let geometry = geometry.filter(|geometry| raw_json::is_given(geometry));
            let outline = outline(
                geometry.ok_or_else(|| InputError::new("it has no geometry"))?,
                &read.values,
            )?;
            misspellings.look_at(&label, &read);
            let (id, Properties { values, serves, .. }) =
                (own_id.unwrap_or_else(|| numbered_id(&stem, number)), read);
            let converted =
                convert(Feature { id: id.clone(), outline, properties: values, serves })?;
            match *numbers.entry(id).or_insert(number) {
                first if first == number => Ok(converted),
                first => Err(InputError::new(format!("feature {first} has the same id"))),
            }
        };
        match read() {
            Ok(converted) => sound.push(converted),
            Err(error) => invalid.push(error.at(&label)),
        }
    }
    Ok(Features { sound, invalid, warnings: misspellings.warnings })
}

/// A feature whose text has been found, and not yet read.
#[derive(Clone, Copy)]
enum Listed<'a> {
    Feature(&'a RawValue),
    Geometry(&'a RawValue),
}

impl<'a> Listed<'a> {
    /// Returns its id, its properties and its geometry.
    fn parts(self) -> Result<[Option<&'a RawValue>; 3], InputError> {
        match self {
            Self::Feature(json) if is_object(json) => {
                members(json, ["id", "properties", "geometry"])
            }
            Self::Feature(_) => Err(InputError::new("it is not an object")),
            Self::Geometry(json) => Ok([None, None, Some(json)]),
        }
    }

    fn has_property(self, name: &str) -> bool {
        matches!(self.parts(), Ok([_, Some(properties), _]) if matches!(members(properties, [name]), Ok([Some(_)])))
    }
}

fn features(json: &str) -> Result<Vec<Listed<'_>>, InputError> {
    if json.trim().is_empty() {
        return Err(InputError::new("it is empty"));
    }
    let mut features = Vec::new();
    let mut add = |feature| {
        features.push(feature);
        match features.len() {
            ..=MAX_BATCH_LEN => Ok(()),
            _ => {
                Err(InputError::too_large(format!("it may have at most {MAX_BATCH_LEN} features")))
            }
        }
    };
    for document in serde_json::Deserializer::from_str(json).into_iter() {
        let document = document.map_err(not_json)?;
        let [kind, system, listed, elements] =
            members(document, ["type", "crs", "features", "elements"])?;
        if let Some(system) = parse_short("its crs", system)?["properties"]["name"].as_str()
            && !DEGREE_SYSTEMS.contains(&system.rsplit([':', '/']).next().unwrap_or_default())
        {
            return Err(InputError::new(format!(
                "its coordinates are projected, in {:?}; export it as WGS 84 (EPSG:4326)",
                excerpt(system)
            )));
        }
        match parse_short("its type", kind)?.as_str() {
            Some("FeatureCollection") => match listed.filter(|listed| is_array(listed)) {
                Some(listed) => walk(listed, |_, feature| add(Listed::Feature(feature))),
                None => Err(InputError::new("a FeatureCollection needs an array of features")),
            },
            Some("Feature") => add(Listed::Feature(document)),
            Some(_) => add(Listed::Geometry(document)),
            None if elements.is_some() => {
                Err(InputError::new("it is Overpass's raw JSON; export it as GeoJSON"))
            }
            None => Err(InputError::new("it is not GeoJSON: the top level needs a \"type\"")),
        }?;
    }
    Ok(features)
}

fn own_id(
    own: Option<&RawValue>,
    properties: &Map<String, Value>,
    chosen: Option<&str>,
    usual: &str,
) -> Result<Option<Id>, InputError> {
    let (own, get) = (parse_short("its id", own)?, |name| properties.get(name));
    let candidates = [chosen.and_then(get), Some(&own), get(usual), get("id")];
    let given = candidates.into_iter().flatten().find(|value| is_given(value));
    given.map(|value| id("its id", value)).transpose().map_err(InputError::new)
}

fn numbered_id(stem: &str, number: usize) -> Id {
    let suffix = format!("-{number}");
    let stem = &stem[..stem.floor_char_boundary(Id::MAX_LEN - suffix.len())];
    Id::new(format!("{stem}{suffix}")).expect("it has been cut to fit")
}
