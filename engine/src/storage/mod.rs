//! The bytes of log entries and snapshots. The server decides where they are kept.
//!
//! Format 2 is the engine's own types in the [encoding](hexrank_protocol::codec) of protocol 2, so a
//! stored type gains a field or a variant just as a type of the protocol does. Everything about
//! format 1 is in `format1/`.

mod format1;
mod log_entry;
mod snapshot;

pub use log_entry::{LogEntry, NeedsNewerFormat, Section, read_entry};
pub use snapshot::{canonical_snapshot, load_snapshot, save_snapshot};

use crate::Settings;
use format1::InFormat1;

/// A storage format that this release reads and writes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    /// It is still written by a cluster in which some node reads no other.
    #[default]
    V1 = 1,
    /// Its types take added fields and variants.
    V2 = 2,
}

impl Format {
    /// The format that can hold everything.
    pub const NEWEST: Self = Self::V2;

    /// The format with this number, if this release knows it.
    pub fn from_number(number: u16) -> Option<Self> {
        [Self::V1, Self::V2].into_iter().find(|format| format.number() == number)
    }

    /// The number that stands for this format in files and between nodes.
    pub const fn number(self) -> u16 {
        self as u16
    }

    /// The settings as they are read back from a log entry of this format.
    pub(crate) fn as_logged(self, settings: &Settings) -> Settings {
        match self {
            Self::V1 => Settings::from_frozen(settings.to_frozen()),
            Self::V2 => settings.clone(),
        }
    }
}
