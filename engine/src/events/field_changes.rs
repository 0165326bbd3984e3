//! Which fields of an area or of a fleet's settings have changed, from what to what.

use std::collections::{BTreeMap, BTreeSet};

use hexrank_protocol::codec;
use hexrank_protocol::{Area, FieldChange, FleetSettings, Outline};
use serde_json::{Value, json};

/// An outline with more points is only described, since events are kept in memory.
const MAX_OUTLINE_POINTS: usize = 100;

/// The text of each field's JSON, by its path. A field without a value is left out.
type Fields = BTreeMap<String, String>;

/// `None` stands for an area that has been deleted.
pub(crate) fn of_area(before: &Area, after: Option<&Area>) -> Vec<FieldChange> {
    between(area_fields(before), after.map(area_fields).unwrap_or_default())
}

/// `None` stands for a fleet that did not exist, or no longer does.
pub(crate) fn of_fleet(
    before: Option<&FleetSettings>,
    after: Option<&FleetSettings>,
) -> Vec<FieldChange> {
    between(fields(json!(before)), fields(json!(after)))
}

fn between(mut before: Fields, mut after: Fields) -> Vec<FieldChange> {
    let paths = BTreeSet::from_iter(before.keys().chain(after.keys()).cloned());
    let change = |path: String| {
        let (from, to) = (before.remove(&path), after.remove(&path));
        (from != to)
            .then(|| FieldChange::builder().field(path).maybe_from(from).maybe_to(to).build())
    };
    paths.into_iter().filter_map(change).collect()
}

fn area_fields(Area { name, city_id, policy, outline, serves, .. }: &Area) -> Fields {
    let mut all = fields(json!({ "name": name, "city_id": city_id, "policy": policy }));
    all.insert("outline".to_owned(), outline_text(outline));
    all.extend(serves.iter().map(|serves| ("serves".to_owned(), outline_text(serves))));
    all
}

fn fields(value: Value) -> Fields {
    fn add(path: &str, value: Value, all: &mut Fields) {
        match value {
            Value::Null => {}
            Value::Object(parts) => parts.into_iter().for_each(|(name, part)| {
                add(format!("{path}.{name}").trim_start_matches('.'), part, all)
            }),
            plain => _ = all.insert(path.to_owned(), plain.to_string()),
        }
    }
    let mut all = Fields::new();
    add("", value, &mut all);
    all
}

/// The keys of a `Value` have an order that depends on the build, so the text is made without one.
fn outline_text(outline: &Outline) -> String {
    let points = match outline {
        Outline::Polygon { coordinates } => coordinates.iter().map(Vec::len).sum(),
        Outline::MultiPolygon { coordinates } => coordinates.iter().flatten().map(Vec::len).sum(),
        _ => 1,
    };
    if points <= MAX_OUTLINE_POINTS {
        return serde_json::to_string(outline).expect("an outline's keys are text");
    }
    let checksum = xxhash_rust::xxh3::xxh3_64(&codec::to_vec(outline));
    format!(r#"{{"points":{points},"checksum":"{checksum:016x}"}}"#)
}
