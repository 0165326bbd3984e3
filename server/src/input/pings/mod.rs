//! Pings from CSV or JSON Lines, one row at a time, so that a pipe or a huge file will do.

mod fields;
mod json;
mod position;

use std::io::Read;

use hexrank_files::{Layout, Lines, Rows, Table, excerpt, spelling};
use hexrank_protocol::{Id, Ping};
use serde::Deserialize;

pub use fields::{BadPing, sign_of_life};
use fields::{Cells, Dialect, FIELDS, PingField, malformed};
pub use json::ping_from_json;

use super::InputError;
use super::recorded::Recorded;

const ADVICE: &str = "Pings must be CSV with a header, or JSON Lines. --column names a column that has an unusual \
    name, and docs/guides/files.md shows how to convert GPX, NMEA and other formats";

/// How pings are written, where that is not plain from themselves. Start from the default.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct PingOptions {
    /// The zone of times that have no offset: `UTC`, or a name such as `America/Los_Angeles`.
    pub time_zone: Option<String>,
    /// The format of all times, as `strptime` takes it.
    pub time_format: Option<String>,
    /// Fields, each with the name of the column that holds it.
    pub columns: Vec<(String, String)>,
}

/// An iterator over the rows of a file of pings. It ends after an `Err`. A bad row is not an `Err`,
/// but a [`Row`] that says what is wrong.
pub struct PingReader {
    rows: Rows,
    dialect: Dialect,
    notes: Vec<String>,
}

/// Reads pings that come one at a time, each as a line of JSON Lines would be.
pub struct PingParser(Dialect);

impl PingOptions {
    fn in_zone(time_zone: Option<&str>) -> Self {
        Self { time_zone: time_zone.map(str::to_owned), ..Self::default() }
    }
}

impl PingParser {
    /// Makes a parser that reads times without an offset in `time_zone`.
    pub fn new(time_zone: Option<&str>) -> Result<Self, InputError> {
        Self::with_options(&PingOptions::in_zone(time_zone))
    }

    /// Makes a parser for pings that are written so.
    pub fn with_options(
        PingOptions { time_zone, time_format, columns }: &PingOptions,
    ) -> Result<Self, InputError> {
        let zone = |name: &String| {
            hexrank_files::time_zone(name)
                .map_err(|cause| format!("cannot use the time zone: {name:?} {cause}"))
        };
        let (zone, mut layout) = (
            time_zone.as_ref().map(zone).transpose().map_err(InputError::new)?,
            Layout::new(&FIELDS),
        );
        let mut is_courier_chosen = false;
        for (field, column) in columns {
            is_courier_chosen |= layout.choose(field, column).map_err(InputError::new)?
                == PingField::CourierId as usize;
        }
        Ok(Self(Dialect { layout, is_courier_chosen, zone, time_format: time_format.clone() }))
    }

    /// Returns the ping, or what is wrong with it.
    pub fn parse(&self, json: &[u8]) -> Result<Ping, InputError> {
        self.row(json).ping
    }

    /// Reads the ping as the only row of a file.
    pub fn row(&self, json: &[u8]) -> Row {
        Row::new(1, json::from_message(json, &self.0, |_| {}))
    }
}

/// One row that is not blank.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Row {
    /// The line on which the row starts, counting from 1.
    pub line: u64,
    /// The row's ping, or what is wrong with the row.
    pub ping: Result<Ping, InputError>,
    /// For a bad row that names its courier, a ping to send in its place. The server refuses it, but
    /// does not count the courier as silent.
    pub sign_of_life: Option<Ping>,
}

impl Row {
    fn new(line: u64, ping: Result<Ping, BadPing>) -> Self {
        match ping {
            Ok(ping) => Self { line, ping: Ok(ping), sign_of_life: None },
            Err(bad) => Self {
                line,
                ping: Err(InputError::new(bad.detail)),
                sign_of_life: bad.sign_of_life.map(|ping| *ping),
            },
        }
    }
}

/// A row, a line that a server has recorded, or both.
pub(crate) struct FileLine {
    pub row: Option<Row>,
    /// It comes with the courier whom the line is about.
    pub recorded: Option<(Option<Id>, Recorded)>,
}

impl FileLine {
    fn from_json(line: u64, text: &[u8], dialect: &Dialect) -> Self {
        let json = match json::parse(text.trim_ascii_end()) {
            Ok(json) => json,
            Err(bad) => return Self { row: Some(Row::new(line, Err(bad))), recorded: None },
        };
        let recorded =
            json.get("recorded").and_then(|recorded| Recorded::deserialize(recorded).ok());
        let recorded =
            recorded.filter(|recorded| recorded.standing.is_some() || recorded.fact.is_some());
        let is_ping = recorded.is_none() || json.get("event_ts").is_some();
        Self {
            row: is_ping.then(|| Row::new(line, json::from_value(&json, dialect, |_| {}))),
            recorded: recorded
                .map(|recorded| (Id::deserialize(&json["courier_id"]).ok(), recorded)),
        }
    }

    fn from_table(line: u64, table: &Table, dialect: &Dialect) -> Self {
        let ping = table
            .check_row()
            .map_err(malformed)
            .and_then(|()| with_row(table, |cells| cells.ping(dialect)));
        Self { row: Some(Row::new(line, ping)), recorded: None }
    }
}

fn with_row<T>(table: &Table, read: impl FnOnce(&Cells<'_>) -> T) -> T {
    let text = |column| table.cell(column).map(Into::into).map_err(malformed);
    let names = Vec::from_iter(table.names.iter().map(String::as_str));
    read(&Cells { names: &names, columns: &table.columns, text: &text })
}

impl PingReader {
    /// Reads as far as it must to know the format. `time_zone` is for times without an offset,
    /// which are otherwise bad rows: `UTC`, or a name such as `America/Los_Angeles`.
    pub fn new(
        input: impl Read + Send + 'static,
        time_zone: Option<&str>,
    ) -> Result<Self, InputError> {
        Self::with_options(input, &PingOptions::in_zone(time_zone))
    }

    /// Does the same for pings that are written so.
    pub fn with_options(
        input: impl Read + Send + 'static,
        options: &PingOptions,
    ) -> Result<Self, InputError> {
        let (PingParser(mut dialect), mut notes) = (PingParser::with_options(options)?, Vec::new());
        let mut rows =
            Rows::open(input, &dialect.layout, ADVICE, &mut notes).map_err(InputError::new)?;
        let of_columns = match &mut rows {
            Rows::Json(lines) => look_at_first_line(lines, &mut dialect),
            Rows::Table(table) => {
                with_row(table, |cells| look_at_header(cells, table.header_line, &dialect))
            }
            Rows::Empty => Ok(vec!["it is empty".to_owned()]),
        };
        notes.extend(of_columns.map_err(InputError::new)?);
        Ok(Self { rows, dialect, notes })
    }

    /// What the user should be told about how the file is being read.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub(crate) fn next_line(&mut self) -> Result<Option<FileLine>, InputError> {
        let dialect = &self.dialect;
        let line = match &mut self.rows {
            Rows::Json(lines) => lines
                .next_line()
                .map(|line| line.map(|(line, text)| FileLine::from_json(line, &text, dialect))),
            Rows::Table(table) => table
                .advance()
                .map(|line| line.map(|line| FileLine::from_table(line, table, dialect))),
            Rows::Empty => Ok(None),
        };
        if !matches!(line, Ok(Some(_))) {
            self.rows = Rows::Empty;
        }
        line.map_err(InputError::new)
    }
}

impl Iterator for PingReader {
    type Item = Result<Row, InputError>;

    /// The lines of a recording that are no pings are passed over.
    fn next(&mut self) -> Option<Self::Item> {
        std::iter::from_fn(|| self.next_line().transpose())
            .find_map(|line| line.map(|line| line.row).transpose())
    }
}

/// Checks a table's columns, and returns notes on them.
fn look_at_header(cells: &Cells<'_>, line: u64, dialect: &Dialect) -> Result<Vec<String>, String> {
    let mut notes = notes_on_columns(cells, line, dialect);
    match [PingField::Lat, PingField::Lng].map(|field| cells.column(field).is_some()) {
        [true, true] => {}
        [false, false] if cells.names.iter().any(|name| position::is_name_of_position(name)) => {}
        [false, false] => notes.push(format!(
            "line {line}: no column is named lat or lng, so these pings have no positions"
        )),
        _ => {
            return Err(format!(
                "line {line}: the header needs both a lat (latitude) and a lng (lon, longitude) column"
            ));
        }
    }
    Ok(notes)
}

/// Checks that the JSON has one ping a line, and returns notes on the first one's fields.
fn look_at_first_line(lines: &mut Lines, dialect: &mut Dialect) -> Result<Vec<String>, String> {
    let (line, text) = lines.next_line()?.expect("it has been seen");
    let first = json::parse(&text).unwrap_or_default();
    match text.trim_ascii() {
        [b'{'] => {
            return Err(format!(
                "line {line}: this JSON spans several lines; give one ping a line"
            ));
        }
        [b'[', ..] => {
            return Err(format!(
                "line {line}: this is one JSON array; give one object a line, as `jq -c '.[]'` prints"
            ));
        }
        _ => lines.put_back(text),
    }
    let Some(first) = first.as_object().filter(|first| !first.contains_key("recorded")) else {
        return Ok(Vec::new());
    };
    let look = |cells: &Cells<'_>| {
        Ok((
            notes_on_columns(cells, line, dialect),
            cells.ignored().any(|name| spelling(name) == "id"),
        ))
    };
    let (notes, has_row_ids) = json::with_cells(first, &dialect.layout, look).unwrap_or_default();
    if has_row_ids {
        // Or a later line without a courier would be taken for one of its own.
        dialect.layout.forget("id");
    }
    Ok(notes)
}

/// Says which column is taken for the courier unless that is plain, and which are ignored.
fn notes_on_columns(cells: &Cells<'_>, line: u64, dialect: &Dialect) -> Vec<String> {
    let courier = cells.column(PingField::CourierId).map(|column| cells.names[column]);
    let is_plain =
        |name: &&str| dialect.is_courier_chosen || fields::plainly_names_the_courier(name);
    let of_courier = courier.filter(|name| !is_plain(name)).map(|name| {
        format!(
            "line {line}: no column is named courier_id, so {} is taken for the courier",
            excerpt(name)
        )
    });
    let ignored = Vec::from_iter(cells.ignored().filter(|name| !name.is_empty())).join(", ");
    let of_ignored = (!ignored.is_empty())
        .then(|| format!("line {line}: these columns are ignored: {:?}", excerpt(ignored)));
    of_courier.into_iter().chain(of_ignored).collect()
}
