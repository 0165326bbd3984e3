//! A caller that follows a released OpenAPI document can still make every call and read every answer.

use serde_json::{Map, Value, json};

use super::{assert_none, recorded};
use crate::Served;

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Request,
    Response,
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flat_map(Map::iter)
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// The plain schemas of which a value must match one. Each has one type and one enum value at most,
/// and no reference at its top, so it does not matter how a document names or nests its schemas.
fn alternatives(document: &Value, schema: &Value) -> Vec<Value> {
    let of = |part| alternatives(document, part);
    let with = |key: &str, value: Value| {
        let mut narrowed = schema.clone();
        narrowed[key] = value;
        alternatives(document, &narrowed)
    };
    if let Some(reference) = schema["$ref"].as_str() {
        of(document.pointer(&reference[1..]).expect(reference))
    } else if let Some(choices) = schema.get("oneOf").or(schema.get("anyOf")) {
        items(choices).iter().flat_map(of).collect()
    } else if let Some(parts) = schema.get("allOf") {
        items(parts).iter().map(of).fold(vec![json!({})], |wholes, part| {
            wholes.iter().flat_map(|whole| part.iter().map(|part| merge(whole, part))).collect()
        })
    } else if let Some(types) = schema["type"].as_array() {
        let of_type = |kind: &Value| {
            if kind == "null" { vec![json!({ "type": kind })] } else { with("type", kind.clone()) }
        };
        types.iter().flat_map(of_type).collect()
    } else if items(&schema["enum"]).len() > 1 {
        items(&schema["enum"]).iter().flat_map(|value| with("enum", json!([value]))).collect()
    } else {
        vec![schema.clone()]
    }
}

fn merge(first: &Value, second: &Value) -> Value {
    match (first, second) {
        (Value::Array(first), Value::Array(second)) => [&first[..], second].concat().into(),
        (Value::Object(_), Value::Object(_)) => {
            let merged =
                entries(second).map(|(key, value)| (key.clone(), merge(&first[key], value)));
            entries(first).map(|(key, value)| (key.clone(), value.clone())).chain(merged).collect()
        }
        _ => second.clone(),
    }
}

struct Comparison<'a> {
    released: &'a Value,
    current: &'a Value,
}

impl Comparison<'_> {
    fn breaks(&self) -> Vec<String> {
        let mut breaks = Vec::new();
        for (path, methods) in entries(&self.released["paths"]) {
            for (method, old) in entries(methods) {
                let found = self.operation(old, &self.current["paths"][path][method]);
                breaks.extend(found.iter().map(|fault| format!("{method} {path}{fault}")));
            }
        }
        breaks
    }

    fn operation(&self, old: &Value, new: &Value) -> Vec<String> {
        if new.is_null() {
            return vec![" is gone".to_owned()];
        }
        let mut breaks = Vec::new();
        let needs_token = |document: &Value, operation: &Value| {
            let schemes = items(operation.get("security").unwrap_or(&document["security"]));
            !schemes.is_empty() && !schemes.contains(&json!({}))
        };
        if needs_token(self.current, new) && !needs_token(self.released, old) {
            breaks.push(" now needs a token".to_owned());
        }
        breaks.extend(self.schema(&inputs(old), &inputs(new), Direction::Request));
        breaks.extend(self.content(&old["requestBody"], &new["requestBody"], Direction::Request));
        if new["requestBody"]["required"] == true && old["requestBody"]["required"] != true {
            breaks.push(" now requires a body".to_owned());
        }
        for (status, response) in entries(&old["responses"]) {
            let found = match new["responses"].get(status) {
                Some(new) => self.content(response, new, Direction::Response),
                None => vec![" is gone".to_owned()],
            };
            breaks.extend(found.iter().map(|fault| format!(" {status}{fault}")));
        }
        breaks
    }

    fn content(&self, old: &Value, new: &Value, direction: Direction) -> Vec<String> {
        let compare = |(media_type, old): (&String, &Value)| match new["content"].get(media_type) {
            Some(new) => self.schema(&old["schema"], &new["schema"], direction),
            None => vec![format!(" {media_type} is gone")],
        };
        entries(&old["content"]).flat_map(compare).collect()
    }

    /// Each released alternative needs a current one that keeps all of it. A response may gain enum
    /// values and fields, but no type that it did not have, such as null.
    fn schema(&self, old: &Value, new: &Value, direction: Direction) -> Vec<String> {
        let (old, new) = (alternatives(self.released, old), alternatives(self.current, new));
        let mut breaks = Vec::new();
        for old in &old {
            let is_like = |new: &&Value| {
                let keeps = |key| old.get(key).is_none_or(|value| *value == new[key]);
                keeps("type") && keeps("format") && (keeps("enum") || new.get("enum").is_none())
            };
            let candidates = new.iter().filter(is_like).map(|new| self.parts(old, new, direction));
            let name = old.get("enum").unwrap_or(&old["type"]);
            breaks.extend(
                candidates.min_by_key(Vec::len).unwrap_or(vec![format!(" is no longer {name}")]),
            );
        }
        for new in new.iter().filter(|_| direction == Direction::Response) {
            if !old.iter().any(|old| old.get("type").is_none_or(|kind| *kind == new["type"])) {
                breaks.push(format!(" may now be {}", new["type"]));
            }
        }
        breaks
    }

    fn parts(&self, old: &Value, new: &Value, direction: Direction) -> Vec<String> {
        let mut breaks = Vec::new();
        let mut compare = |name: &str, old, new: Option<&Value>| match new {
            Some(new) => breaks.extend(
                self.schema(old, new, direction).iter().map(|fault| format!(".{name}{fault}")),
            ),
            None => breaks.push(format!(".{name} is gone")),
        };
        for (name, old) in entries(&old["properties"]) {
            compare(name, old, new["properties"].get(name));
        }
        for key in ["items", "additionalProperties"].into_iter().filter(|key| old[key].is_object())
        {
            compare(key, &old[key], new.get(key));
        }
        let (needed, given, fault) = match direction {
            Direction::Request => (new, old, "is now required"),
            Direction::Response => (old, new, "may now be absent"),
        };
        let lacking = items(&needed["required"])
            .iter()
            .filter(|name| !items(&given["required"]).contains(name));
        breaks.extend(lacking.map(|name| format!(".{} {fault}", name.as_str().unwrap())));
        breaks
    }
}

/// An operation's parameters as the schema of one object, with fields such as `query:limit`.
fn inputs(operation: &Value) -> Value {
    let name =
        |parameter: &Value| ["in", "name"].map(|key| parameter[key].as_str().unwrap()).join(":");
    let parameters = items(&operation["parameters"]).iter();
    let properties = Map::from_iter(
        parameters.clone().map(|parameter| (name(parameter), parameter["schema"].clone())),
    );
    let required =
        Vec::from_iter(parameters.filter(|parameter| parameter["required"] == true).map(name));
    json!({ "properties": properties, "required": required })
}

/// `name` is that of the released document's fixture.
pub fn assert_keeps_routes(name: &str, current: &Value) {
    let released = serde_json::from_str(&recorded(name, &format!("{current}\n"))).unwrap();
    assert_none(Comparison { released: &released, current }.breaks());
}

#[test]
fn the_state_server_keeps_its_routes() {
    assert_keeps_routes("release-0.1/server-openapi.json", &Served::start().get("/openapi.json").1);
}

#[test]
fn a_planted_change_of_a_route_is_found() {
    let released = std::fs::read(super::fixture("release-0.1/server-openapi.json")).unwrap();
    let released: Value = serde_json::from_slice(&released).unwrap();
    let (list, raise) = ("/paths/~1v1~1counters/get", "/paths/~1v1~1counters~1{id}~1raise/post");
    let body = &*format!("{raise}/requestBody/content/application~1json/schema");
    let answer = &*format!("{raise}/responses/200/content/application~1json/schema");
    let (fields, limit) =
        (&*format!("{answer}/properties"), &*format!("{answer}/properties/limit"));
    let tenant =
        |required| json!([{ "name": "tenant", "in": "query", "required": required, "schema": {} }]);
    // A null removes the key, and any other value is merged into what is there.
    for (pointer, key, value, expected) in [
        ("/paths", "/v1/counters", Value::Null, "get /v1/counters is gone"),
        (list, "parameters", Value::Null, ".query:limit is gone"),
        (list, "parameters", tenant(true), ".query:tenant is now required"),
        (list, "requestBody", json!({ "required": true }), "now requires a body"),
        (&format!("{list}/responses"), "200", Value::Null, "200 is gone"),
        (&format!("{raise}/requestBody"), "content", Value::Null, "application/json is gone"),
        (body, "required", json!(["tenant"]), ".tenant is now required"),
        (body, "properties", Value::Null, ".amount is gone"),
        (answer, "required", Value::Null, ".limit may now be absent"),
        (fields, "used", Value::Null, ".used is gone"),
        (limit, "type", json!("string"), ".limit is no longer \"integer\""),
        (limit, "format", json!("int32"), ".limit is no longer \"integer\""),
        (limit, "type", json!(["integer", "null"]), ".limit may now be \"null\""),
        ("/components/schemas/Status/enum", "1", json!("busy"), "is no longer [\"on_trip\"]"),
        (
            "/components/schemas/Member/properties",
            "state",
            Value::Null,
            ".couriers.items.state is gone",
        ),
        ("/paths/~1healthz/get", "security", json!([{ "token": [] }]), "now needs a token"),
        // These only add to the API.
        (list, "parameters", tenant(false), ""),
        (body, "required", Value::Null, ""),
        (fields, "tenant", json!({ "type": "string" }), ""),
        ("/components/schemas/Status", "enum", json!(["resting"]), ""),
    ] {
        let mut current = released.clone();
        match current.pointer_mut(pointer).expect(pointer) {
            Value::Array(items) => items[key.parse::<usize>().unwrap()] = value,
            Value::Object(fields) if value.is_null() => drop(fields.remove(key).unwrap()),
            // This one replaces the list, which has a way to call without a token.
            parent if key == "security" => parent[key] = value,
            parent => parent[key] = merge(&parent[key], &value),
        }
        let found = Comparison { released: &released, current: &current }.breaks().join("\n");
        assert!(
            found.contains(expected) && found.is_empty() == expected.is_empty(),
            "{pointer} {key}: {found}"
        );
    }
}
