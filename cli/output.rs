//! Printing any reply as JSON or as tables.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;
use serde_json::Value;

/// Longer values, such as outlines, are cut short in tables. `--json` prints them whole.
const MAX_CELL_CHARS: usize = 1100;

/// Prints a reply as JSON, or else its fields one to a line and then each list of records as a
/// table.
pub fn print(reply: &impl Serialize, json: bool) -> Result<()> {
    print_value(&serde_json::to_value(reply)?, json)
}

/// It is not generic, so that it is compiled once and not for each type of reply.
fn print_value(reply: &Value, json: bool) -> Result<()> {
    let mut out = io::stdout().lock();
    let Some(fields) = reply.as_object().filter(|_| !json) else {
        return Ok(writeln!(out, "{}", escape_json_for_terminal(&reply.to_string()))?);
    };

    let is_list = |name: &str, value: &Value| {
        value[0].is_object()
            || (value.is_array()
                && ["couriers", "items", "counts", "events", "losses", "orders"].contains(&name))
    };
    let (lists, plain): (Vec<_>, Vec<_>) =
        fields.iter().partition(|(name, value)| is_list(name, value));
    let plain: Vec<_> = plain
        .into_iter()
        .map(|(name, value)| (name, cell(name, value)))
        .filter(|(_, text)| !text.is_empty())
        .collect();
    let width = plain.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let mut blocks: Vec<String> = Vec::new();
    if !plain.is_empty() {
        blocks.push(
            plain
                .iter()
                .map(|(name, text)| format!("{name:width$}  {text}"))
                .collect::<Vec<_>>()
                .join("\n"),
        );
    }
    blocks.extend(lists.into_iter().map(|(name, list)| {
        match list.as_array().filter(|rows| !rows.is_empty()) {
            Some(rows) => table(rows),
            None => format!("no {name}"),
        }
    }));
    Ok(writeln!(out, "{}", blocks.join("\n\n"))?)
}

/// Prints one item of a stream on one line.
pub fn print_line(item: &Value, json: bool) -> Result<()> {
    Ok(writeln!(
        io::stdout(),
        "{}",
        if json { escape_json_for_terminal(&item.to_string()) } else { cell("", item) }
    )?)
}

/// Prints a line on standard error.
pub fn note(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", escape_for_terminal(message));
}

/// Ids and names are users' text, and must not be able to drive the terminal or reorder a line.
fn needs_escape(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn escape_for_terminal(text: impl Display) -> String {
    escape_with(&text.to_string(), |character| character.escape_default().to_string())
}

/// Escapes the same characters in JSON's way. They occur only inside strings, so the value is
/// unchanged.
pub fn escape_json_for_terminal(json: &str) -> String {
    escape_with(json, |character| format!("\\u{:04x}", u32::from(character)))
}

fn escape_with(text: &str, escape: impl Fn(char) -> String) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut out, character| {
        if needs_escape(character) {
            out += &escape(character)
        } else {
            out.push(character)
        }
        out
    })
}

pub fn table(rows: &[Value]) -> String {
    let mut names: Vec<&String> = Vec::new();
    for (name, value) in rows.iter().filter_map(Value::as_object).flatten() {
        if !names.contains(&name) && !cell(name, value).is_empty() {
            names.push(name);
        }
    }
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(&names);
    table.add_rows(
        rows.iter().map(|row| names.iter().map(|name| cell(name, &row[name])).collect::<Vec<_>>()),
    );
    for (column, name) in table.column_iter_mut().zip(&names) {
        column.set_padding((0, 2));
        if rows.iter().any(|row| row[name].is_number()) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

pub fn cell(name: &str, value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => escape_for_terminal(text),
        Value::Number(number) => match (number.as_f64().filter(|_| number.is_f64()), name) {
            (Some(degrees), "lat" | "lng") => format!("{degrees:.6}"),
            (Some(amount), "distance_m" | "seconds") => format!("{amount:.1}"),
            (Some(millis), _) if name.ends_with("_ms") => format!("{millis:.2}"),
            _ => number.to_string(),
        },
        Value::Array(items) if !value[0].is_array() => {
            items.iter().map(|item| cell(name, item)).collect::<Vec<_>>().join(", ")
        }
        Value::Object(fields) => {
            let given = fields.iter().filter(|(_, value)| !value.is_null());
            given
                .map(|(name, value)| format!("{}={}", escape_for_terminal(name), cell(name, value)))
                .collect::<Vec<_>>()
                .join(" ")
        }
        other => escape_for_terminal(other),
    };
    text.char_indices()
        .nth(MAX_CELL_CHARS)
        .map_or(text.clone(), |(end, _)| format!("{}...", &text[..end]))
}
