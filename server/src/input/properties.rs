//! A feature's properties, as map editors and spreadsheets write them.

use std::collections::BTreeMap;

use hexrank_files::Kind;
use hexrank_protocol::Policy;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{InputError, raw_json};
use crate::error::excerpt;

/// Only so many ignored names are kept, since an object may have any number of them.
pub const MAX_IGNORED: usize = 1024;

/// What is kept of a feature's properties.
#[derive(Default)]
pub struct Properties<'a> {
    pub values: Map<String, Value>,
    /// It is not parsed with the rest, since it is an outline and so may be large.
    pub serves: Option<&'a RawValue>,
    /// The names of those that have a value and are not wanted.
    pub ignored: Vec<String>,
}

/// Parses the `wanted` members of an object, and keeps each under its own name.
pub fn read_properties<'a>(
    object: Option<&'a RawValue>,
    wanted: &[&str],
) -> Result<Properties<'a>, InputError> {
    let (mut read, mut found) = (Properties::default(), BTreeMap::new());
    let Some(object) = object.filter(|object| raw_json::is_object(object)) else { return Ok(read) };
    raw_json::walk(object, |name, value| {
        let exact = wanted.iter().find(|wanted| **wanted == name);
        match exact.or_else(|| wanted.iter().find(|wanted| stands_for(&name, wanted))) {
            Some(wanted) if exact.is_some() => drop(found.insert(*wanted, value)),
            Some(wanted) => drop(found.entry(*wanted).or_insert(value)),
            None if wanted.iter().any(|wanted| wanted.eq_ignore_ascii_case(&name)) => {}
            None if raw_json::is_given(value) && read.ignored.len() < MAX_IGNORED => {
                read.ignored.push(name)
            }
            None => {}
        }
        Ok(())
    })?;
    read.serves = found.remove("serves").filter(|serves| raw_json::is_given(serves));
    for (name, value) in found {
        read.values.insert(
            name.to_owned(),
            raw_json::parse_short(&format!("property {name}"), Some(value))?,
        );
    }
    Ok(read)
}

/// Formats that began as database tables write names in capitals, and a shapefile cuts them to ten
/// letters. Some names must match exactly, since in other spellings they are usually somebody else's columns.
fn stands_for(name: &str, wanted: &str) -> bool {
    let is_same = |wanted: &str| wanted.eq_ignore_ascii_case(name);
    !matches!(wanted, "status" | "priority" | "id" | "area_id" | "fence_id")
        && (is_same(wanted) || wanted.get(..10).is_some_and(is_same))
}

/// Sets one property of a policy from text, as in `dwell_s` and `10`.
pub fn set_policy(policy: &mut Policy, name: &str, value: &str) -> Result<(), InputError> {
    let mut properties = policy_properties(policy);
    if !properties.contains_key(name) {
        let known = properties.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        return Err(InputError::new(format!(
            "{name:?} is not a policy property; they are {known}"
        )));
    }
    properties.insert(name.to_owned(), value.into());
    let changed = read_policy(&properties).map_err(InputError::new)?;
    hexrank_engine::check_policy(&changed).map_err(InputError::new)?;
    *policy = changed;
    Ok(())
}

pub fn policy_properties(policy: &Policy) -> Map<String, Value> {
    match serde_json::to_value(policy) {
        Ok(Value::Object(properties)) => properties,
        _ => unreachable!("a policy is a struct of numbers and names"),
    }
}

pub fn read_policy(properties: &Map<String, Value>) -> Result<Policy, String> {
    let mut wanted = policy_properties(&Policy::default());
    for (name, value) in &mut wanted {
        let kind = match name.as_str() {
            "required_tags" => Kind::Names,
            "queue_only" => Kind::Flag,
            "on_miss" | "status" => Kind::Tidied(|text| Ok(text.trim().to_lowercase())),
            "priority" | "max_length" | "max_misses" | "back_places" => Kind::Count,
            _ => Kind::Number,
        };
        *value = typed(properties, name, kind)?.unwrap_or_default();
    }
    serde_path_to_error::deserialize(Value::Object(wanted))
        .map_err(|error| format!("property {}: {}", error.path(), excerpt(error.inner())))
}

/// Editors write an empty cell as null or as an empty string.
pub fn is_given(value: &Value) -> bool {
    !value.is_null() && value != ""
}

/// Reads a property as editors write its kind of value, unless it is absent or empty.
pub fn typed<T: DeserializeOwned>(
    properties: &Map<String, Value>,
    name: &str,
    kind: Kind,
) -> Result<Option<T>, String> {
    let read = || {
        let value = kind.read(properties.get(name).unwrap_or(&Value::Null))?;
        value.map(serde_json::from_value).transpose().map_err(excerpt)
    };
    read().map_err(|cause| format!("property {name}: {cause}"))
}

/// Returns the feature's name. One that is no text is somebody else's, and is passed over.
pub fn name(properties: &Map<String, Value>) -> Option<String> {
    typed(properties, "name", Kind::Text).ok().flatten()
}
