//! A file of rows, as a table or as lines of JSON. It is read a row at a time, so that a pipe or a
//! huge file will do.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use serde_json::Value;

use crate::layout::{Columns, Layout};
use crate::text::{decode, excerpt};

/// How many lines with text may stand above the header: a title, a date, a `sep=;`.
const MAX_TITLE_LINES: usize = 10;
const DELIMITERS: [u8; 4] = *b",;\t|";

/// What a file of rows has turned out to be.
pub enum Rows {
    /// Its first line begins an object or an array.
    Json(Lines),
    /// It has a header.
    Table(Box<Table>),
    /// It has nothing but blank lines.
    Empty,
}

/// The lines of a file that are not blank.
pub struct Lines {
    source: Box<dyn BufRead + Send>,
    number: u64,
}

/// Rows under a header, with commas, semicolons, tabs or `|` between their cells.
pub struct Table {
    rows: csv::Reader<Box<dyn Read + Send>>,
    record: csv::ByteRecord,
    /// The header's cells, without the blank ones at its end.
    pub names: Vec<String>,
    /// Where the layout's fields are.
    pub columns: Columns,
    /// The line of the header, counting from 1.
    pub header_line: u64,
}

fn unreadable(error: io::Error) -> String {
    format!("cannot read it: {error}")
}

impl Rows {
    /// Reads as far as the header or the first JSON. Each line that it passes over adds to `notes`.
    /// `advice` ends the message about a file that has neither.
    pub fn open(
        input: impl Read + Send + 'static,
        layout: &Layout,
        advice: &str,
        notes: &mut Vec<String>,
    ) -> Result<Self, String> {
        let mut lines = Lines { source: Box::new(BufReader::new(decode(input))), number: 0 };
        // The line that has the most fields, though not all that are required.
        let (mut nearest, mut titles) = (None::<(usize, String)>, 0);
        while titles <= MAX_TITLE_LINES
            && let Some((number, line)) = lines.next_line()?
        {
            match line.trim_ascii() {
                // Spreadsheets on a Mac can end their lines in a bare CR.
                text if text.contains(&b'\r') => {
                    lines.put_back(
                        line.iter()
                            .map(|byte| if *byte == b'\r' { b'\n' } else { *byte })
                            .collect(),
                    );
                    continue;
                }
                [b'{', ..] | [b'['] | [b'[', b'{' | b' ' | b']', ..] => {
                    lines.put_back(line);
                    return Ok(Self::Json(lines));
                }
                _ => {}
            }
            for delimiter in DELIMITERS {
                let names = cells(delimiter, &line);
                let columns = layout.find(&Vec::from_iter(names.iter().map(String::as_str)));
                let columns = columns.map_err(|cause| format!("line {number}: {cause}"))?;
                let missing = layout.missing(&columns).join(" or ");
                if missing.is_empty() {
                    // The added line ends make every row end alike, and show up in a quote left open.
                    let rows = csv_reader(
                        delimiter,
                        Box::new(lines.source.chain(&b"\n\n"[..])) as Box<dyn Read + Send>,
                    );
                    let record = csv::ByteRecord::new();
                    return Ok(Self::Table(Box::new(Table {
                        rows,
                        record,
                        names,
                        columns,
                        header_line: number,
                    })));
                } else if columns.count() > nearest.as_ref().map_or(0, |(count, _)| *count) {
                    let names = excerpt(names.join(", "));
                    let cause =
                        format!("line {number}: no column is known as {missing}, among {names:?}");
                    nearest = Some((columns.count(), cause));
                }
            }
            titles += 1;
            notes.push(format!("line {number}: skipped, as it stands above the header"));
        }
        let required = layout.missing(&layout.find(&[])?).join(", ");
        match nearest {
            _ if titles == 0 => Ok(Self::Empty),
            Some((_, cause)) => Err(format!("{cause}. {advice}")),
            None => Err(format!(
                "none of its first lines is a header with the columns {required}. {advice}"
            )),
        }
    }
}

impl Lines {
    /// Returns the next line and its number.
    pub fn next_line(&mut self) -> Result<Option<(u64, Vec<u8>)>, String> {
        let mut line = Vec::new();
        while line.trim_ascii().is_empty() {
            line.clear();
            if self.source.read_until(b'\n', &mut line).map_err(unreadable)? == 0 {
                return Ok(None);
            }
            self.number += 1;
        }
        Ok(Some((self.number, line)))
    }

    /// Makes the line that was just read the next one again.
    pub fn put_back(&mut self, line: Vec<u8>) {
        let rest = std::mem::replace(&mut self.source, Box::new(io::empty()));
        (self.source, self.number) = (Box::new(Cursor::new(line).chain(rest)), self.number - 1);
    }
}

fn cells(delimiter: u8, line: &[u8]) -> Vec<String> {
    let record = csv_reader(delimiter, line)
        .into_byte_records()
        .next()
        .and_then(Result::ok)
        .unwrap_or_default();
    let mut cells =
        Vec::from_iter(record.iter().map(|cell| String::from_utf8_lossy(cell).trim().to_owned()));
    while cells.pop_if(|cell| cell.is_empty()).is_some() {}
    cells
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
    /// Moves to the next row that is not blank, and returns the line on which it starts.
    pub fn advance(&mut self) -> Result<Option<u64>, String> {
        while self
            .rows
            .read_byte_record(&mut self.record)
            .map_err(|error| unreadable(error.into()))?
        {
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

    /// Fails unless the row has a cell for each column, and no value beyond them.
    pub fn check_row(&self) -> Result<(), String> {
        let (len, width) = (self.record.len(), self.names.len());
        if self.has_open_quote() {
            Err("a quote opens here and never closes, so the rest of the file is in this row"
                .to_owned())
        } else if len < width {
            Err(format!(
                "it has {len} of the header's {width} fields, so {:?} is missing",
                excerpt(&self.names[len])
            ))
        } else if self.record.iter().skip(width).any(|cell| !cell.trim_ascii().is_empty()) {
            Err(format!("it has {len} fields, and the header has {width}"))
        } else {
            Ok(())
        }
    }

    /// Returns the text in a column of a row that has been checked.
    #[inline]
    pub fn cell(&self, column: usize) -> Result<&str, String> {
        let not_utf8 =
            |_| format!("{} is not UTF-8; save the file as UTF-8", excerpt(&self.names[column]));
        let text = str::from_utf8(&self.record[column]).map_err(not_utf8)?.trim();
        // This formula is how an export keeps a spreadsheet from dropping leading zeros.
        Ok(text.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).unwrap_or(text))
    }

    /// Returns each of the row's cells under the name of its column.
    pub fn members(&self) -> Result<Vec<(&str, Value)>, String> {
        self.check_row()?;
        self.names
            .iter()
            .enumerate()
            .map(|(column, name)| Ok((name.as_str(), self.cell(column)?.into())))
            .collect()
    }
}
