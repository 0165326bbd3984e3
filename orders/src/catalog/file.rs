//! Reads a file of restaurants, as JSON Lines, CSV, a JSON array or GeoJSON points.

use std::collections::BTreeSet;
use std::io::{Cursor, Read};

use hexrank_files::{Field, Kind, Layout, Lines, Rows, excerpt, replace_bare_nan};
use serde_json::Value;

const ADVICE: &str =
    "Restaurants must be JSON Lines, CSV with a header, a JSON array, or GeoJSON points";

const NAME: Field = Field::required("name", Kind::Text);
const PRICE: Field = Field::required("price_minor", Kind::MinorUnits);
const AVAILABLE: Field = Field::optional("available", Kind::Flag);
const OPTION: &[Field] = &[Field::required("option_id", Kind::Name), NAME, PRICE, AVAILABLE];
const OPTION_GROUP: &[Field] = &[
    NAME,
    Field::optional("min", Kind::Count),
    Field::optional("max", Kind::Count),
    Field::required("options", Kind::Records(OPTION)),
];
const DISH: &[Field] = &[
    Field::required("item_id", Kind::Name),
    NAME,
    PRICE,
    AVAILABLE,
    Field::optional("option_groups", Kind::Records(OPTION_GROUP)),
];
const RESTAURANT: &[Field] = &[
    Field::optional("restaurant_id", Kind::Name),
    Field::required("name; restaurant_name", Kind::Text),
    Field::required("lat latitude; y", Kind::Degrees),
    Field::required("lng lon long longitude; x", Kind::Degrees),
    Field::optional("delivery_radius_m", Kind::Number),
    Field::optional("currency", Kind::Tidied(|code| Ok(code.trim().to_owned()))),
    Field::optional("cuisine", Kind::Text),
    Field::optional("hours opening_hours; opening_ho", Kind::Text),
    Field::optional("time_zone; tz", Kind::Text),
    Field::optional("max_open_orders", Kind::Count),
    Field::optional("courier_tags", Kind::Names),
    Field::optional("menu", Kind::Records(DISH)),
];

/// A record's place in the file, such as `line 3`, and the record or what is wrong with it.
type Placed = (String, Result<Value, String>);

pub struct RestaurantFile {
    /// Each is an object with the fields of a restaurant.
    pub records: Vec<Placed>,
    pub warnings: Vec<String>,
}

pub fn read(mut input: impl Read) -> Result<RestaurantFile, String> {
    let (mut bytes, mut warnings, mut ignored) = (Vec::new(), Vec::new(), BTreeSet::new());
    input.read_to_end(&mut bytes).map_err(|error| format!("cannot read it: {error}"))?;
    let (layout, mut records) = (Layout::new(RESTAURANT), Vec::new());
    let mut record = |members: &[(&str, Value)]| {
        let mut record = layout.read(members, |name| {
            ignored.insert(name.to_owned());
            Ok(())
        })?;
        // Of all the texts, only a name could really be `NA`.
        let is_empty = |name: &str, value: &Value| {
            !["name", "restaurant_id"].contains(&name)
                && value.as_str().is_some_and(hexrank_files::is_empty)
        };
        record
            .as_object_mut()
            .expect("a record is an object")
            .retain(|name, value| !is_empty(name, value));
        Ok(record)
    };
    match Rows::open(Cursor::new(bytes), &layout, ADVICE, &mut warnings)? {
        Rows::Table(mut table) => {
            while let Some(line) = table.advance()? {
                records.push((
                    format!("line {line}"),
                    table.members().and_then(|members| record(&members)),
                ));
            }
        }
        Rows::Json(lines) => {
            let read =
                |(place, json): Placed| (place, json.and_then(|json| record(&members(&json)?)));
            records.extend(json_items(lines)?.into_iter().map(read));
        }
        Rows::Empty => {}
    }
    if !ignored.is_empty() {
        warnings.push(format!(
            "these fields are ignored: {:?}",
            excerpt(Vec::from_iter(ignored).join(", "))
        ));
    }
    Ok(RestaurantFile { records, warnings })
}

/// Returns the items of one array or FeatureCollection, or else each line's JSON.
fn json_items(mut lines: Lines) -> Result<Vec<Placed>, String> {
    let parse = |bytes: &[u8]| {
        let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8; save the file as UTF-8")?;
        serde_json::from_str::<Value>(&replace_bare_nan(text, "null"))
            .map_err(|error| format!("it is not whole JSON: {error}"))
    };
    let lines =
        std::iter::from_fn(|| lines.next_line().transpose()).collect::<Result<Vec<_>, _>>()?;
    let spans_lines = matches!(lines[0].1.trim_ascii(), [b'{'] | [b'[', ..] | [.., b'[']);
    let whole = parse(&Vec::from_iter(lines.iter().flat_map(|(_, line)| line).copied()));
    let numbered = |word, items: Vec<Value>| {
        (1..).zip(items).map(|(number, item)| (format!("{word} {number}"), Ok(item))).collect()
    };
    Ok(match whole {
        Ok(Value::Array(items)) => numbered("item", items),
        Ok(mut whole) => match whole.get_mut("features").map(Value::take) {
            Some(Value::Array(features)) => numbered("feature", features),
            _ => vec![(format!("line {}", lines[0].0), Ok(whole))],
        },
        Err(cause) if spans_lines => return Err(cause),
        Err(_) => lines
            .iter()
            .map(|(number, line)| (format!("line {number}"), parse(line.trim_ascii())))
            .collect(),
    })
}

/// Returns the members of an object, or a GeoJSON Feature's properties and position.
fn members(json: &Value) -> Result<Vec<(&str, Value)>, String> {
    let is_feature = json["type"] == "Feature";
    let object = (if is_feature { &json["properties"] } else { json })
        .as_object()
        .ok_or("it must be a JSON object")?;
    let mut members =
        Vec::from_iter(object.iter().map(|(name, value)| (name.as_str(), value.clone())));
    if is_feature && !json["geometry"].is_null() {
        if json["geometry"]["type"] != "Point" {
            return Err("its geometry must be a Point".to_owned());
        }
        // The point is what a map shows, and what is moved on one.
        let is_position = |name: &str| {
            ["lat", "latitude", "lng", "lon", "long", "longitude"].contains(&&*name.to_lowercase())
        };
        members.retain(|(name, _)| !is_position(name));
        let pair = &json["geometry"]["coordinates"];
        members.extend([("lng", pair[0].clone()), ("lat", pair[1].clone())]);
    }
    Ok(members)
}
