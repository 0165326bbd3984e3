//! Writes the text of a JSON value as that value, and reads it back.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

pub fn serialize<S: Serializer>(text: &Option<String>, out: S) -> Result<S::Ok, S::Error> {
    let value = text.as_deref().map(serde_json::from_str::<Value>).transpose();
    value.map_err(serde::ser::Error::custom)?.serialize(out)
}

pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<Value>::deserialize(input)?.map(|value| value.to_string()))
}
