//! The features of a GeoJSON document, each with an id.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Read;

use hexrank_files::{Kind, decode, replace_bare_nan};
use hexrank_protocol::{Id, Outline};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::InputError;
use super::geometry::{check_reference_system, outline};
use super::misspellings::Misspellings;
use super::properties::{Properties, is_given, read_properties};
use super::raw_json::{self, is_array, is_object, members, not_json, parse_short, walk};
use crate::limits::MAX_BATCH_LEN;

const ADVICE: &str = "It must be GeoJSON; docs/guides/files.md shows how to convert KML, WKT, shapefiles and other formats";
/// Only this many notes on dropped parts are kept.
const MAX_NOTES: usize = 100;
/// A GeoJSON text sequence has this character before each of its documents.
const RECORD_SEPARATOR: char = '\x1e';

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
    /// Each part that is dropped from an outline adds to these.
    pub notes: &'a mut Vec<String>,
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
    let json = read_json(input, options.input_len)?;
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
    let (mut misspellings, mut all_notes, mut unnamed) = (Misspellings::new(known), Vec::new(), 0);
    let count = features.len();
    for (number, listed) in (1..).zip(features) {
        let (mut label, mut notes) = (format!("feature {number}"), Vec::new());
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
                &mut notes,
            )?;
            unnamed += usize::from(own_id.is_none());
            misspellings.look_at(&label, &read);
            let (id, Properties { values, serves, .. }) =
                (own_id.unwrap_or_else(|| numbered_id(&stem, number)), read);
            let converted = convert(Feature {
                id: id.clone(),
                outline,
                properties: values,
                serves,
                notes: &mut notes,
            })?;
            match *numbers.entry(id).or_insert(number) {
                first if first == number => Ok(converted),
                first => Err(InputError::new(format!("feature {first} has the same id"))),
            }
        };
        match read() {
            Ok(converted) => {
                sound.push(converted);
                all_notes.extend(
                    notes
                        .iter()
                        .map(|note| format!("{label}: {note}"))
                        .take(MAX_NOTES - all_notes.len()),
                );
            }
            Err(error) => invalid.push(error.at(&label)),
        }
    }
    let of_ids = match (unnamed, &options.file_stem) {
        (0, _) => None,
        (_, Some(_)) => Some(
            "by their numbers. If a feature is ever deleted or moved in the file, the ids pass to other outlines, with any queues",
        ),
        (_, None) => {
            Some("by a hash of the text. Loading a changed text will add them again, beside these")
        }
    };
    let of_ids = of_ids.map(|how| format!(
        "features without an id ({unnamed} of {count}) are named {how}. Give each the property {usual}, or choose another property for the ids"
    ));
    Ok(Features {
        sound,
        invalid,
        warnings: [misspellings.warnings, all_notes, of_ids.into_iter().collect()].concat(),
    })
}

fn read_json(input: impl Read, len: usize) -> Result<String, InputError> {
    let mut json = String::with_capacity(len);
    let read = decode(input).read_to_string(&mut json);
    read.map_err(|error| InputError::new(format!("cannot read it as text: {error}. {ADVICE}")))?;
    if let Cow::Owned(replaced) = replace_bare_nan(&json, "null") {
        json = replaced;
    }
    Ok(if json.starts_with(RECORD_SEPARATOR) { json.replace(RECORD_SEPARATOR, " ") } else { json })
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
                let [id, properties, geometry, system] =
                    members(json, ["id", "properties", "geometry", "crs"])?;
                check_reference_system(system).map(|()| [id, properties, geometry])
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
    } else if !json.trim_start().starts_with(['{', '[']) {
        return Err(InputError::new(format!("it is not JSON. {ADVICE}")));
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
        check_reference_system(system)?;
        match parse_short("its type", kind)?.as_str() {
            Some("FeatureCollection") => match listed.filter(|listed| is_array(listed)) {
                Some(listed) => walk(listed, |_, feature| add(Listed::Feature(feature))),
                None => Err(InputError::new("a FeatureCollection needs an array of features")),
            },
            Some("Feature") => add(Listed::Feature(document)),
            Some("Topology") => Err(InputError::new(format!("it is TopoJSON. {ADVICE}"))),
            Some(_) => add(Listed::Geometry(document)),
            None if is_array(document) && document.get()[1..].trim_start().starts_with('{') => {
                walk(document, |_, feature| add(Listed::Feature(feature)))
            }
            None if elements.is_some() => {
                Err(InputError::new("it is Overpass's raw JSON; export it as GeoJSON"))
            }
            None => Err(InputError::new(format!("its top level has no \"type\". {ADVICE}"))),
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
    let name = given.map_or(Ok(None), |value| Kind::Name.read(value));
    let name = name.map_err(|cause| InputError::new(format!("its id {cause}")))?;
    let too_long = |error| InputError::new(format!("its id is too long: {error}"));
    name.as_ref().and_then(Value::as_str).map(Id::new).transpose().map_err(too_long)
}

fn numbered_id(stem: &str, number: usize) -> Id {
    let suffix = format!("-{number}");
    let stem = &stem[..stem.floor_char_boundary(Id::MAX_LEN - suffix.len())];
    Id::new(format!("{stem}{suffix}")).expect("it has been cut to fit")
}
