//! Reads files that have a header line, and fields separated by commas, semicolons or tabs.

use std::fs::File;
use std::io::read_to_string;
use std::path::Path;

use csv::{DeserializeErrorKind, ErrorKind, ReaderBuilder, StringRecord, Trim};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;

use crate::error::Error;

pub struct Row<'a> {
    /// The names of the columns, in lower case.
    header: &'a StringRecord,
    fields: StringRecord,
    pub line: u64,
}

impl Row<'_> {
    pub fn text(&self, column: &str) -> Result<&str, String> {
        let at = self.header.iter().position(|name| name == column);
        at.map(|at| &self.fields[at])
            .ok_or_else(|| format!("the first line names no column {column:?}"))
    }

    pub fn number(&self, column: &str, least: f64, most: f64) -> Result<f64, String> {
        let text = self.text(column)?;
        let number = text.parse().ok().filter(|number| (least..=most).contains(number));
        number.ok_or_else(|| {
            format!("{column} must be a number from {least} to {most}, not {text:?}")
        })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, String> {
        self.fields.deserialize(Some(self.header)).map_err(|error| match error.kind() {
            ErrorKind::Deserialize { err, .. } => match err.field().map(|at| at as usize) {
                Some(at) => {
                    let cause = match err.kind() {
                        DeserializeErrorKind::ParseInt(_) => {
                            "it must be a whole number that is not negative, in digits alone"
                                .to_owned()
                        }
                        DeserializeErrorKind::ParseFloat(_) => {
                            "it must be a number, with a point for any decimals".to_owned()
                        }
                        other => other.to_string(),
                    };
                    format!("{} is {:?}: {cause}", &self.header[at], &self.fields[at])
                }
                None if err.kind().to_string().contains(" field `") => {
                    format!("by the header, {}", err.kind())
                }
                None => err.kind().to_string(),
            },
            _ => error.to_string(),
        })
    }
}

pub fn error_at(path: &Path, line: u64, cause: impl std::fmt::Display) -> Error {
    Error::Data(format!("{}: line {line}: {cause}", path.display()))
}

/// Reads a file, and passes each row to `read`. Blank rows, and blank columns without a name, are
/// skipped.
pub fn read_rows<T>(
    path: &Path,
    mut read: impl FnMut(&Row<'_>) -> Result<T, String>,
) -> Result<Vec<T>, Error> {
    let failed =
        |cause: &dyn std::fmt::Display| Error::Data(format!("{}: {cause}", path.display()));
    let decode = |file| {
        read_to_string(
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file),
        )
    };
    let text = File::open(path).and_then(decode).map_err(|error| match error.kind() {
        std::io::ErrorKind::InvalidData => failed(&"it is not UTF-8; save it as that"),
        _ => failed(&error),
    })?;
    let delimiter = text.bytes().find(|byte| b",;\t".contains(byte)).unwrap_or(b',');
    let mut reader = ReaderBuilder::new();
    let reader = reader
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .from_reader(text.as_bytes());
    let (mut header, mut rows) = (None, Vec::new());
    let (mut line, mut counted) = (1, 0);
    for fields in reader.into_records() {
        let mut fields = fields.map_err(|error| failed(&error))?;
        // Lines are counted here, since the CSV reader takes a row to begin at any line ends before
        // it.
        let start = fields.position().map_or(0, |position| position.byte() as usize);
        let start = text.len() - text[start..].trim_start_matches(['\r', '\n']).len();
        line += text[std::mem::replace(&mut counted, start)..start].matches('\n').count() as u64;
        let filled =
            fields.len() - fields.iter().rev().take_while(|field| field.is_empty()).count();
        match &header {
            _ if filled == 0 => {}
            None => {
                header =
                    Some(StringRecord::from_iter(fields.iter().take(filled).map(str::to_lowercase)))
            }
            Some(header) if (filled..=fields.len()).contains(&header.len()) => {
                fields.truncate(header.len());
                rows.push(
                    read(&Row { header, fields, line })
                        .map_err(|cause| error_at(path, line, cause))?,
                );
            }
            Some(header) if header.len() == 1 => {
                let cause =
                    format!("{:?} stands above it, and the header must come first", &header[0]);
                return Err(error_at(path, line, cause));
            }
            Some(header) => {
                let cause =
                    format!("it has {} fields, and the header {}", fields.len(), header.len());
                return Err(error_at(path, line, cause));
            }
        }
    }
    Ok(rows)
}
