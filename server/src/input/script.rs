//! The commands and reads that a replay performs among its pings.

use std::io::{BufRead, BufReader, Read};

use hexrank_protocol::{ClusterOperation, Command, Query, Request, Timestamp};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::InputError;
use crate::error::excerpt;

/// One line of a script.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// The line's number, counting from 1.
    pub line: u64,
    /// When the request is performed.
    pub at: Timestamp,
    /// The request to perform.
    pub request: Request,
}

/// Reads JSON Lines such as `{"at": 1700000000, "reserve_next": {"area_id": "lot"}}`, all or
/// nothing, and puts them in order of time.
pub fn read_script(input: impl Read) -> Result<Vec<Step>, InputError> {
    let mut steps = Vec::new();
    for (line, json) in (1..).zip(BufReader::new(hexrank_files::decode(input)).lines()) {
        let at_line = |cause: String| InputError::new(format!("line {line}: {cause}"));
        let json = json.map_err(|error| at_line(format!("cannot read it as text: {error}")))?;
        if !json.trim().is_empty() {
            steps.push(step(line, &json).map_err(at_line)?);
        }
    }
    steps.sort_by_key(|step| step.at);
    Ok(steps)
}

fn step(line: u64, json: &str) -> Result<Step, String> {
    let mut fields: Map<String, Value> = serde_json::from_str(json)
        .map_err(|error| format!("it is not one whole JSON object (column {})", error.column()))?;
    let at = fields.remove("at").ok_or("it needs a time, named at")?;
    let at = hexrank_files::time(&at.as_str().map_or(at.to_string(), str::to_owned), None);
    let at = at.and_then(|at| Ok(at.in_zone(None)?)).map_err(|cause| format!("at: {cause}"))?;
    let [name] = fields
        .keys()
        .cloned()
        .collect::<Vec<_>>()
        .try_into()
        .map_err(|_| "beside at it needs exactly one field, named for the operation")?;
    Ok(Step { line, at, request: read_operation(&name, fields[&name].to_string().as_bytes())? })
}

/// Reads the operation that has this name in snake case, from the JSON of its fields.
pub fn read_operation(name: &str, fields: &[u8]) -> Result<Request, String> {
    let unknown = || format!("there is no operation {:?}", excerpt(name));
    if !name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') {
        return Err(unknown());
    }
    let text = [b"{\"", name.as_bytes(), b"\":", fields, b"}"].concat();
    // Explaining a failure costs more than reading a command does.
    if let Ok(command) = serde_json::from_slice::<Command>(&text) {
        return Ok(command.into());
    }
    let fields: Value =
        serde_json::from_slice(fields).map_err(|error| format!("it is not JSON: {error}"))?;
    let operation = Value::Object(Map::from_iter([(name.to_owned(), fields)]));
    (parse::<Query>(&operation).or_else(|| parse::<Command>(&operation)))
        .or_else(|| parse::<ClusterOperation>(&operation))
        .ok_or_else(unknown)?
}

/// Returns `None` if the operation is not of this class.
fn parse<'a, T: Deserialize<'a> + Into<Request>>(
    operation: &'a Value,
) -> Option<Result<Request, String>> {
    match serde_path_to_error::deserialize::<_, T>(operation) {
        Ok(operation) => Some(Ok(operation.into())),
        Err(error) if error.path().iter().len() == 0 => None,
        Err(error) => Some(Err(format!("{}: {}", excerpt(error.path()), excerpt(error.inner())))),
    }
}
