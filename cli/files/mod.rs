//! Opening the files that commands read, and telling the user what is wrong in them.

mod areas;
mod pings;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};
use hexrank_server::input::{Step, read_script};

pub use areas::{AreaFlags, Loaded};
pub use pings::{MAX_DELAY_MS, PingFlags, RowCounts};

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn label(path: &Path) -> String {
    if is_stdin(path) { "standard input".to_owned() } else { path.display().to_string() }
}

pub fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    if is_stdin(path) {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).with_context(|| label(path))?))
}

/// Reads a config file, or returns the default config if no file is named.
pub fn config<C: Default, E>(path: Option<&Path>, parse: fn(&str) -> Result<C, E>) -> Result<C>
where
    E: std::error::Error + Send + Sync + 'static,
{
    let Some(path) = path else { return Ok(C::default()) };
    let text = std::fs::read_to_string(path).with_context(|| label(path))?;
    parse(&text).with_context(|| label(path))
}

pub fn script(path: &Path) -> Result<Vec<Step>> {
    read_script(open(path)?).with_context(|| label(path))
}

/// Reads the `KEY=VALUE` of a `--set`.
pub fn policy_change(text: &str) -> Result<(String, String)> {
    let given = text.split_once('=').filter(|(_, value)| !value.is_empty());
    given.map(|(name, value)| (name.to_owned(), value.to_owned())).context("--set takes KEY=VALUE")
}
