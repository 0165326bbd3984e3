//! Walks JSON that has been checked but not parsed. A parsed tree takes up to a hundred times the
//! size of its text, so only the parts that are needed are parsed.

use std::fmt;

use serde::Deserializer;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::InputError;
use crate::error::excerpt;

/// No setting, name or list of tags is nearly so long.
const MAX_VALUE_LEN: usize = 64 << 10;

struct Walk<F>(F);

impl<'a, F: FnMut(String, &'a RawValue) -> bool> Visitor<'a> for Walk<F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<(), A::Error> {
        while let Some((name, value)) = members.next_entry()? {
            self.0(name, value).then_some(()).ok_or_else(|| A::Error::custom("stopped"))?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            self.0(String::new(), item).then_some(()).ok_or_else(|| A::Error::custom("stopped"))?;
        }
        Ok(())
    }
}

pub fn is_object(json: &RawValue) -> bool {
    json.get().starts_with('{')
}

pub fn is_array(json: &RawValue) -> bool {
    json.get().starts_with('[')
}

/// Editors write an empty cell as null or as an empty string.
pub fn is_given(json: &RawValue) -> bool {
    !matches!(json.get(), "null" | "\"\"")
}

/// Calls `visit` with each member of an object, or with each item of an array and an empty name,
/// until it fails.
pub fn walk<'a>(
    json: &'a RawValue,
    mut visit: impl FnMut(String, &'a RawValue) -> Result<(), InputError>,
) -> Result<(), InputError> {
    let mut outcome = Ok(());
    let walked = json.deserialize_any(Walk(|name, value| {
        outcome = visit(name, value);
        outcome.is_ok()
    }));
    outcome.and(walked.map_err(not_json))
}

/// Finds the members of these names. Anything but an object has none.
pub fn members<'a, const N: usize>(
    json: &'a RawValue,
    names: [&str; N],
) -> Result<[Option<&'a RawValue>; N], InputError> {
    let mut found = [None; N];
    if is_object(json) {
        walk(json, |name, value| {
            names
                .iter()
                .position(|wanted| *wanted == name)
                .inspect(|index| found[*index] = Some(value));
            Ok(())
        })?;
    }
    Ok(found)
}

/// Parses a value that should be short. An absent one is null.
pub fn parse_short(what: &str, json: Option<&RawValue>) -> Result<Value, InputError> {
    match json.map_or("null", RawValue::get) {
        text if text.len() <= MAX_VALUE_LEN => serde_json::from_str(text).map_err(not_json),
        _ => Err(InputError::too_large(format!("{what} may have at most {MAX_VALUE_LEN} bytes"))),
    }
}

pub fn not_json(error: serde_json::Error) -> InputError {
    InputError::new(format!("it is not JSON: {}", excerpt(error)))
}
