//! Reading areas, fences, pings and scripts from files as people have them.

mod areas;
mod features;
mod fences;
mod fields;
mod geometry;
mod misspellings;
mod pings;
mod properties;
pub(crate) mod recorded;
mod script;
#[cfg(test)]
mod tests;

use std::io::Read;

pub use areas::{AreaFile, read_areas};
pub use features::AreaOptions;
pub use fences::{FenceFile, read_fences};
pub(crate) use fields::{BadPing, ping_from_json, sign_of_life};
pub(crate) use pings::FileLine;
pub use pings::{PingParser, PingReader, Row};
pub use properties::set_policy;
pub(crate) use script::read_operation;
pub use script::{Step, read_script};

/// What is wrong with some input, and where in it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InputError(String);

impl InputError {
    pub(crate) fn in_file(self, name: &str) -> Self {
        Self(format!("{name}: {self}"))
    }
}

/// Reads bytes as UTF-8 without its byte-order mark, or as UTF-16 if the mark says so.
fn text(bytes: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}
