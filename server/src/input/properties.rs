//! A feature's properties, as map editors and spreadsheets write them.

use hexrank_protocol::{Id, Policy};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{InputError, fields, raw_json};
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

/// Parses the `wanted` members of an object: each in its own spelling, and in the first other case.
pub fn read_properties<'a>(
    object: Option<&'a RawValue>,
    wanted: &[&str],
) -> Result<Properties<'a>, InputError> {
    let mut read = Properties::default();
    let Some(object) = object.filter(|object| raw_json::is_object(object)) else { return Ok(read) };
    raw_json::walk(object, |name, value| {
        let is_same = |other: &str| other.eq_ignore_ascii_case(&name);
        if !wanted.iter().any(|wanted| is_same(wanted)) {
            if raw_json::is_given(value) && read.ignored.len() < MAX_IGNORED {
                read.ignored.push(name);
            }
        } else if wanted.contains(&&*name) || !read.values.keys().any(|other| is_same(other)) {
            let value = if is_same("serves") {
                read.serves = Some(value).filter(|value| raw_json::is_given(value));
                read.serves.map_or(Value::Null, |_| true.into())
            } else {
                raw_json::parse_short(&format!("property {name}"), Some(value))?
            };
            read.values.insert(name, value);
        }
        Ok(())
    })?;
    Ok(read)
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
        let Some(given) = property(properties, name) else { continue };
        *value = match name.as_str() {
            "required_tags" => {
                as_tags(given).map_err(|cause| format!("property {name}: {cause}"))?
            }
            "queue_only" => as_flag(given),
            "on_miss" => {
                given.as_str().map_or(given.clone(), |text| text.trim().to_lowercase().into())
            }
            _ => as_number(given),
        };
    }
    serde_path_to_error::deserialize(Value::Object(wanted))
        .map_err(|error| format!("property {}: {}", error.path(), excerpt(error.inner())))
}

/// Formats that began as database tables write names in capitals. `status` and `priority` must
/// match exactly, since in other spellings they are usually somebody else's columns.
pub fn property<'a>(properties: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    let in_any_case = || {
        let found = properties.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.filter(|_| !matches!(name, "status" | "priority")).map(|(_, value)| value)
    };
    properties.get(name).or_else(in_any_case).filter(|value| is_given(value))
}

/// Editors write an empty cell as null or as an empty string.
pub fn is_given(value: &Value) -> bool {
    !value.is_null() && value != ""
}

/// Editors also write `5` as `"5"` or `5.0`. Anything that is no number is left as it is.
pub fn as_number(value: &Value) -> Value {
    match value.as_str().map_or(value.as_f64(), |text| text.trim().parse().ok()) {
        Some(number) if number.fract() == 0.0 && number.abs() < 1e15 => (number as i64).into(),
        Some(number) if number.is_finite() => number.into(),
        _ => value.clone(),
    }
}

/// Reads a yes or a no, and leaves any other value as it is.
pub fn as_flag(value: &Value) -> Value {
    match as_text(value).unwrap_or_default().trim().to_lowercase().as_str() {
        "true" | "yes" | "1" => true.into(),
        "false" | "no" | "0" => false.into(),
        _ => value.clone(),
    }
}

/// Text is read as the tags of a ping are.
pub fn as_tags(value: &Value) -> Result<Value, String> {
    let Some(text) = as_text(value) else { return Ok(value.clone()) };
    Ok(fields::tags(text.trim()).map_err(|bad| bad.detail)?.iter().map(Id::as_str).collect())
}

pub fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) if number.is_f64() => Some(as_number(value).to_string()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

pub fn id(what: &str, value: &Value) -> Result<Id, String> {
    let text = as_text(value).ok_or_else(|| format!("{what} is neither text nor a number"))?;
    Id::new(text).map_err(|error| format!("{what} is too long: {error}"))
}

pub fn optional_id(properties: &Map<String, Value>, name: &str) -> Result<Option<Id>, String> {
    property(properties, name).map(|value| id(name, value)).transpose()
}

/// Reads a property, if it is given, after `tidy` has undone what editors do to its kind of value.
pub fn typed<T: DeserializeOwned>(
    properties: &Map<String, Value>,
    name: &str,
    tidy: impl Fn(&Value) -> Result<Value, String>,
) -> Result<Option<T>, String> {
    let read = |value| serde_json::from_value(tidy(value)?).map_err(excerpt);
    property(properties, name)
        .map(read)
        .transpose()
        .map_err(|cause| format!("property {name}: {cause}"))
}
