//! A ping from a JSON object.

use std::borrow::Cow;
use std::sync::LazyLock;

use hexrank_files::{Kind, Layout, excerpt, replace_bare_nan, spelling};
use hexrank_protocol::{Ping, PingRefusal};
use serde_json::{Map, Value};

use super::fields::{
    BadPing, Cells, Dialect, FIELDS, PingField, bad, malformed, plainly_names_the_courier,
};

const MAX_LEN: usize = 64 << 10;

static USUAL: LazyLock<Dialect> = LazyLock::new(|| Dialect {
    layout: Layout::new(&FIELDS),
    is_courier_chosen: false,
    zone: None,
    time_format: None,
});

pub(super) fn parse(text: &[u8]) -> Result<Value, BadPing> {
    if text.len() > MAX_LEN {
        return Err(malformed(format!("a ping must be at most {MAX_LEN} bytes long")));
    }
    serde_json::from_slice(text).or_else(|_| {
        let text = str::from_utf8(text).map_err(|_| malformed("it is not UTF-8"))?;
        parse_or_explain(&replace_bare_nan(text, "\"NaN\""))
    })
}

fn parse_or_explain(text: &str) -> Result<Value, BadPing> {
    serde_json::from_str(text).map_err(|error| {
        let traced = serde_path_to_error::deserialize::<_, Value>(
            &mut serde_json::Deserializer::from_str(text),
        );
        let field = traced
            .err()
            .map(|error| excerpt(error.path()))
            .filter(|path| !matches!(&**path, "." | "?"));
        match field {
            Some(field) if error.to_string().starts_with("number out of range") => {
                bad(PingRefusal::NotFinite, format!("{field} is not finite"))
            }
            _ => {
                let within = field.map(|field| format!(", in {field}")).unwrap_or_default();
                malformed(format!(
                    "it is not one whole JSON object (column {}{within})",
                    error.column()
                ))
            }
        }
    })
}

/// Reads a ping that a program has sent. `note_ignored` is told the name of each field that is none of a ping's.
pub fn ping_from_json(text: &[u8], note_ignored: impl FnMut(&str)) -> Result<Ping, BadPing> {
    from_message(text, &USUAL, note_ignored)
}

pub(super) fn from_message(
    text: &[u8],
    dialect: &Dialect,
    note_ignored: impl FnMut(&str),
) -> Result<Ping, BadPing> {
    let mut json = parse(text)?;
    // A program that names its couriers in `id` may say which phone or car they have, too. Only a
    // number there is taken for that of a row.
    let is_named_by_id = json["id"].as_str().is_some_and(|id| id.parse::<u64>().is_err());
    if is_named_by_id
        && !dialect.is_courier_chosen
        && let Some(object) = json.as_object_mut()
        && !object.keys().any(|name| plainly_names_the_courier(name))
        && let Some(id) = object.remove("id")
    {
        object.insert("courier_id".to_owned(), id);
    }
    from_value(&json, dialect, note_ignored)
}

pub(super) fn from_value(
    json: &Value,
    dialect: &Dialect,
    note_ignored: impl FnMut(&str),
) -> Result<Ping, BadPing> {
    let object = json.as_object().ok_or_else(|| malformed("a ping must be a JSON object"))?;
    with_cells(object, &dialect.layout, |cells| {
        for field in [PingField::CourierId, PingField::EventId] {
            let Some(name) = cells.column(field).map(|column| cells.names[column]) else {
                continue;
            };
            match &object[name] {
                Value::Null | Value::String(_) => {}
                number @ Value::Number(_) => {
                    Kind::Name
                        .read(number)
                        .map_err(|cause| bad(PingRefusal::BadId, format!("{name} {cause}")))?;
                }
                _ => {
                    return Err(bad(
                        PingRefusal::BadId,
                        format!("{name} must be text or a number"),
                    ));
                }
            }
        }
        let ping = cells.ping(dialect)?;
        let ignored = Vec::from_iter(cells.ignored());
        // Taking such a ping as a bare heartbeat would lose its position without a word.
        let is_bare =
            ping.position.is_none() && ping.availability_status.is_none() && ping.tags.is_none();
        if let Some(name) =
            ignored.iter().find(|name| is_bare && hides_position(name, &object[**name]))
        {
            return Err(malformed(format!(
                "a position must be in the fields lat and lng, not in {:?}",
                excerpt(name)
            )));
        }
        ignored.into_iter().for_each(note_ignored);
        Ok(ping)
    })
}

/// Calls `read` with the members of an object as cells.
pub(super) fn with_cells<T>(
    object: &Map<String, Value>,
    layout: &Layout,
    read: impl FnOnce(&Cells<'_>) -> Result<T, BadPing>,
) -> Result<T, BadPing> {
    let (names, values): (Vec<&str>, Vec<&Value>) =
        object.iter().map(|(name, value)| (name.as_str(), value)).unzip();
    let text = |column: usize| {
        Ok(match values[column] {
            Value::Null => Cow::Borrowed(""),
            Value::String(text) => text.into(),
            other => other.to_string().into(),
        })
    };
    read(&Cells { names: &names, columns: &layout.find(&names).map_err(malformed)?, text: &text })
}

fn hides_position(name: &str, value: &Value) -> bool {
    let name = spelling(name);
    match value {
        Value::Object(inner) => inner.iter().any(|(name, value)| hides_position(name, value)),
        Value::Array(_) => ["position", "location", "coordinates"].contains(&name.as_str()),
        Value::Number(_) => name.ends_with("lat") || name.ends_with("latitude"),
        _ => false,
    }
}
