//! Pings from CSV or JSON Lines, one row at a time, so that a pipe or a huge file will do.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use hexrank_protocol::{Id, Ping};
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::fields::{
    BadPing, Columns, Field, malformed, parse_json, ping_from_json, ping_from_value,
};
use super::recorded::Recorded;
use super::{InputError, text};

/// How many lines with text may stand above the header: a title, a date, a `sep=;`.
const MAX_TITLE_LINES: usize = 10;
const DELIMITERS: [u8; 4] = *b",;\t|";

type Source = Box<dyn BufRead + Send>;

/// An iterator over the rows of a file of pings. It ends after an `Err`. A bad row is not an `Err`,
/// but a [`Row`] that says what is wrong.
pub struct PingReader {
    format: Format,
    zone: Option<TimeZone>,
    notes: Vec<String>,
}

/// Reads pings that come one at a time, each as a line of JSON Lines would be.
pub struct PingParser(Option<TimeZone>);

impl PingParser {
    /// Makes a parser that reads times without an offset in `time_zone`.
    pub fn new(time_zone: Option<&str>) -> Result<Self, InputError> {
        let unknown = |error| InputError::new(format!("cannot use the time zone: {error}"));
        time_zone.map(TimeZone::get).transpose().map(Self).map_err(unknown)
    }

    /// Returns the ping, or what is wrong with it.
    pub fn parse(&self, json: &[u8]) -> Result<Ping, InputError> {
        self.row(json).ping
    }

    /// Reads the ping as the only row of a file.
    pub fn row(&self, json: &[u8]) -> Row {
        Row::new(1, ping_from_json(json, self.0.as_ref(), |_| {}))
    }
}

enum Format {
    JsonLines { source: Source, lines_read: u64 },
    Csv(Box<Table>),
    Ended,
}

struct Table {
    rows: csv::Reader<Box<dyn Read + Send>>,
    record: csv::ByteRecord,
    columns: Columns,
    width: usize,
    header_line: u64,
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
    fn from_json(line: u64, text: &[u8], zone: Option<&TimeZone>) -> Self {
        let json = match parse_json(text) {
            Ok(json) => json,
            Err(bad) => return Self { row: Some(Row::new(line, Err(bad))), recorded: None },
        };
        let recorded =
            json.get("recorded").and_then(|recorded| Recorded::deserialize(recorded).ok());
        let recorded =
            recorded.filter(|recorded| recorded.standing.is_some() || recorded.fact.is_some());
        let is_ping = recorded.is_none() || json.get("event_ts").is_some();
        Self {
            row: is_ping.then(|| Row::new(line, ping_from_value(&json, zone, |_| {}))),
            recorded: recorded
                .map(|recorded| (Id::deserialize(&json["courier_id"]).ok(), recorded)),
        }
    }
}

impl PingReader {
    /// Reads as far as it must to know the format. `time_zone` is for times without an offset,
    /// which are otherwise bad rows: `UTC`, or a name such as `America/Los_Angeles`.
    pub fn new(
        input: impl Read + Send + 'static,
        time_zone: Option<&str>,
    ) -> Result<Self, InputError> {
        let PingParser(zone) = PingParser::new(time_zone)?;
        let mut notes = Vec::new();
        let format = recognise(Box::new(BufReader::new(text(input))), &mut notes)
            .map_err(InputError::new)?;
        Ok(Self { format, zone, notes })
    }

    /// What the user should be told about how the file is being read.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub(crate) fn next_line(&mut self) -> Result<Option<FileLine>, InputError> {
        let zone = self.zone.as_ref();
        let line = match &mut self.format {
            Format::JsonLines { source, lines_read } => next_line(source, lines_read).map(|text| {
                text.map(|text| FileLine::from_json(*lines_read, text.trim_ascii_end(), zone))
            }),
            Format::Csv(table) => table.advance().map(|line| {
                line.map(|line| FileLine {
                    row: Some(Row::new(line, table.ping(zone))),
                    recorded: None,
                })
            }),
            Format::Ended => Ok(None),
        };
        if !matches!(line, Ok(Some(_))) {
            self.format = Format::Ended;
        }
        line.map_err(|error| InputError::new(format!("cannot read it: {error}")))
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

/// The next line that is not blank.
fn next_line(source: &mut Source, lines_read: &mut u64) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    while line.trim_ascii().is_empty() {
        line.clear();
        if source.read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        *lines_read += 1;
    }
    Ok(Some(line))
}

fn recognise(mut source: Source, notes: &mut Vec<String>) -> Result<Format, String> {
    let mut lines_read = 0;
    while notes.len() <= MAX_TITLE_LINES
        && let Some(line) = next_line(&mut source, &mut lines_read)
            .map_err(|error| format!("cannot read it: {error}"))?
    {
        let at_line = |cause: &str| format!("line {lines_read}: {cause}");
        match line.trim_ascii() {
            text if text.contains(&b'\r') => {
                return Err(at_line("lines end in a bare CR; save it with LF or CRLF"));
            }
            [b'{'] => return Err(at_line("this JSON spans several lines; give one ping a line")),
            [b'{', ..] => {
                let source = Box::new(Cursor::new(line).chain(source));
                return Ok(Format::JsonLines { source, lines_read: lines_read - 1 });
            }
            [b'['] | [b'[', b'{' | b' ', ..] => {
                return Err(at_line(
                    "this is one JSON array; give one object a line, as `jq -c '.[]'` prints",
                ));
            }
            _ => {}
        }
        if let Some((delimiter, columns, names)) = header(&line).map_err(|cause| at_line(&cause))? {
            let width = names.len() - names.iter().rev().take_while(|name| name.is_empty()).count();
            if columns
                .position(Field::CourierId)
                .is_some_and(|at| names[at].eq_ignore_ascii_case("id"))
            {
                notes
                    .push(at_line("no column is named courier_id, so id is taken for the courier"));
            }
            if !columns.has(Field::Lat) {
                notes.push(at_line(
                    "no column is named lat or lng, so these pings have no positions",
                ));
            }
            // The added line ends make every row end alike, and show up in a quote left open.
            let rows =
                csv_reader(delimiter, Box::new(source.chain(&b"\n\n"[..])) as Box<dyn Read + Send>);
            return Ok(Format::Csv(Box::new(Table {
                rows,
                record: csv::ByteRecord::new(),
                columns,
                width,
                header_line: lines_read,
            })));
        }
        notes.push(at_line("skipped, as it stands above the header"));
    }
    if notes.is_empty() {
        notes.push("it is empty".to_owned());
        return Ok(Format::Ended);
    }
    Err("found no header: it needs a column named courier_id or driver_id, and one named event_ts or timestamp".to_owned())
}

/// The delimiter, the columns and their names, if `line` is a header.
fn header(line: &[u8]) -> Result<Option<(u8, Columns, csv::StringRecord)>, String> {
    for delimiter in DELIMITERS {
        let Some(Ok(cells)) = csv_reader(delimiter, line).into_byte_records().next() else {
            continue;
        };
        let mut names = csv::StringRecord::from_byte_record_lossy(cells);
        names.trim();
        let columns = Columns::find(&names.iter().collect::<Vec<_>>())?;
        if columns.has(Field::CourierId) && columns.has(Field::EventTs) {
            if columns.has(Field::Lat) != columns.has(Field::Lng) {
                return Err(
                    "the header needs both a lat (latitude) and a lng (lon, longitude) column"
                        .to_owned(),
                );
            }
            return Ok(Some((delimiter, columns, names)));
        }
    }
    Ok(None)
}

/// Rows end at LF alone, which keeps the count of lines exact. Trimming takes off a CR.
fn csv_reader<R: Read>(delimiter: u8, source: R) -> csv::Reader<R> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .terminator(csv::Terminator::Any(b'\n'));
    builder.from_reader(source)
}

impl Table {
    /// Reads the next row that is not blank, and returns the line on which it starts.
    fn advance(&mut self) -> io::Result<Option<u64>> {
        while self.rows.read_byte_record(&mut self.record)? {
            if !self.record.as_slice().trim_ascii().is_empty() {
                let inner_ends =
                    self.record.as_slice().iter().filter(|byte| **byte == b'\n').count() as u64;
                let own_end = u64::from(!self.has_open_quote());
                return Ok(Some(
                    self.header_line + self.rows.position().line() - inner_ends - own_end,
                ));
            }
        }
        Ok(None)
    }

    fn has_open_quote(&self) -> bool {
        self.record.as_slice().ends_with(b"\n\n")
    }

    fn ping(&self, zone: Option<&TimeZone>) -> Result<Ping, BadPing> {
        let (record, width) = (&self.record, self.width);
        if self.has_open_quote() {
            return Err(malformed(
                "a quote opens here and never closes, so the rest of the file is in this row",
            ));
        }
        if record.len() < width
            || record.iter().skip(width).any(|cell| !cell.trim_ascii().is_empty())
        {
            return Err(malformed(format!(
                "it has {} fields, and the header has {width}",
                record.len()
            )));
        }
        let cell = |at: usize| match str::from_utf8(&record[at]).map(str::trim) {
            Ok(text) => Ok(Some(Cow::Borrowed(text)).filter(|text| !text.is_empty())),
            Err(_) => {
                Err(malformed(format!("field {} is not UTF-8; save the file as UTF-8", at + 1)))
            }
        };
        self.columns.ping(cell, zone)
    }
}
