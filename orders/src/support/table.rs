//! Reads a CSV file whole, a record from each row.

use std::fs::File;
use std::path::Path;

use hexrank_files::{Field, Layout, Rows, excerpt};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::Error;

const ADVICE: &str = "The file must be CSV with a header, in UTF-8";

/// What to do with a column that is none of the fields.
#[derive(Clone, Copy, PartialEq)]
pub enum OtherColumns {
    Ignore,
    Refuse,
}

pub fn error_at(path: &Path, line: u64, cause: impl std::fmt::Display) -> Error {
    Error::Data(format!("{}: line {line}: {cause}", path.display()))
}

/// Turns a record into its type. The error names the field.
pub fn typed<T: DeserializeOwned>(record: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(record).map_err(excerpt)
}

/// Reads a file, and passes each row's record and line to `read`.
pub fn read_rows<T>(
    path: &Path,
    fields: &[Field],
    others: OtherColumns,
    mut read: impl FnMut(Value, u64) -> Result<T, String>,
) -> Result<Vec<T>, Error> {
    let failed = |cause: String| Error::Data(format!("{}: {cause}", path.display()));
    let (file, layout) =
        (File::open(path).map_err(|error| failed(error.to_string()))?, Layout::new(fields));
    let mut table = match Rows::open(file, &layout, ADVICE, &mut Vec::new()).map_err(failed)? {
        Rows::Table(table) => table,
        Rows::Json(_) => return Err(failed(format!("it begins as JSON does. {ADVICE}"))),
        Rows::Empty => return Ok(Vec::new()),
    };
    let unknown = |name: &str| match others {
        OtherColumns::Refuse
            if !["note", "notes", "comment", "comments"].contains(&&*name.to_lowercase()) =>
        {
            let known = Vec::from_iter(fields.iter().map(Field::name)).join(", ");
            Err(format!(
                "the column {:?} is unknown, and might change what the others mean; they are {known}",
                excerpt(name)
            ))
        }
        _ => Ok(()),
    };
    let mut rows = Vec::new();
    while let Some(line) = table.advance().map_err(failed)? {
        let record = table.members().and_then(|members| layout.read(&members, unknown));
        rows.push(
            record
                .and_then(|record| read(record, line))
                .map_err(|cause| error_at(path, line, cause))?,
        );
    }
    Ok(rows)
}
