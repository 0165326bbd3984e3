//! Reading areas, fences, pings and scripts from files as people have them.

mod areas;
mod features;
mod fences;
mod geometry;
mod misspellings;
mod pings;
mod properties;
mod raw_json;
pub(crate) mod recorded;
mod reference_systems;
mod script;
#[cfg(test)]
mod tests;

use hexrank_protocol::{Code, Refusal};

pub use areas::{AreaFile, load_in_parts, read_areas};
pub use features::AreaOptions;
pub use fences::{FenceFile, read_fences};
pub(crate) use pings::{BadPing, FileLine, ping_from_json, sign_of_life};
pub use pings::{PingOptions, PingParser, PingReader, Row};
pub use properties::set_policy;
pub(crate) use script::read_operation;
pub use script::{Step, read_script};

/// What is wrong with some input, and where in it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct InputError {
    message: String,
    is_too_large: bool,
}

impl InputError {
    fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_too_large: false }
    }

    fn too_large(message: String) -> Self {
        Self { message, is_too_large: true }
    }

    fn of_refusal(refusal: Refusal) -> Self {
        Self { is_too_large: refusal.code == Code::TooLarge, message: refusal.message }
    }

    /// Whether the input is past a limit, as opposed to wrong.
    pub(crate) fn is_too_large(&self) -> bool {
        self.is_too_large
    }

    /// Puts the name of a file, or of a place in one, before the message.
    pub(crate) fn at(self, place: &str) -> Self {
        Self { message: format!("{place}: {self}"), ..self }
    }
}
