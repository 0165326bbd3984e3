//! What the server keeps on disk, and how it gets it back.

mod background_tasks;
mod decision_log;
mod engines;
pub mod offline;
mod position_log;
mod recovery;
mod snapshot;

use hexrank_engine::storage::Format;
use hexrank_persistence::{Disk, Entry, Error, FORMAT_VERSION};

#[cfg(test)]
pub use background_tasks::BackgroundTask;
pub use background_tasks::BackgroundTasks;
pub use decision_log::{DecisionLog, Progress, stored_len};
pub use engines::{Engines, HasEngine, create_engine};
pub use position_log::{PositionLog, synced_index};
pub use recovery::{LoadedState, format_of, missing, resume, split_members};
#[cfg(any(test, feature = "rig"))]
pub use snapshot::load_new_engines;
pub use snapshot::{SavedState, StateCopy, load_engines};

/// The names of the logs, with which their files' names start. They are part of the storage format.
pub const DECISION_LOG: &str = "decisions";
pub const POSITION_LOG: &str = "positions";
pub const HARD_STATE_LOG: &str = "ballots";

/// The kinds of log entry.
const DECISIONS_IN_FORMAT_1: u16 = 1;
const POSITIONS_IN_FORMAT_1: u16 = 2;
const SYNCED_INDEX: u16 = 3;
/// These kinds occur only in a cluster: a new leader's empty entry, a list of nodes, and a node's
/// vote.
pub const BLANK: u16 = 4;
pub const MEMBERS: u16 = 5;
pub const HARD_STATE: u16 = 6;
/// Each format of decisions has a kind of its own, because nodes send each other only an entry's kind.
const DECISIONS_IN_FORMAT_2: u16 = 7;
const POSITIONS: u16 = 8;

/// The kind of an entry that holds decisions in this format.
pub fn decisions_kind(format: Format) -> u16 {
    match format {
        Format::V1 => DECISIONS_IN_FORMAT_1,
        Format::V2 => DECISIONS_IN_FORMAT_2,
    }
}

/// The format of the decisions in an entry of this kind. `None` if such an entry holds none.
pub fn decisions_format(kind: u16) -> Option<Format> {
    match kind {
        DECISIONS_IN_FORMAT_1 => Some(Format::V1),
        DECISIONS_IN_FORMAT_2 => Some(Format::V2),
        _ => None,
    }
}

/// Makes an entry that states the format of its kind.
pub fn new_entry(index: u64, kind: u16, payload: &[u8]) -> Entry<'_> {
    let mut entry = Entry::new(index, kind, payload);
    entry.format = format_number(kind);
    entry
}

fn format_number(kind: u16) -> u16 {
    match kind {
        DECISIONS_IN_FORMAT_2 | POSITIONS => Format::V2.number(),
        _ => FORMAT_VERSION,
    }
}

/// Lists the files of a log, oldest first.
pub fn files_of(disk: &dyn Disk, log: &str) -> Result<Vec<String>, Error> {
    let mut names = disk.list().map_err(|cause| Error::Io { path: disk.path(""), cause })?;
    names.retain(|name| name.starts_with(&format!("{log}-")) && name.ends_with(".log"));
    names.sort();
    Ok(names)
}

pub fn delete_log(disk: &dyn Disk, log: &str) -> Result<(), Error> {
    files_of(disk, log)?.iter().try_for_each(|name| {
        let removed = disk.remove(name).and_then(|()| disk.sync_folder());
        removed.map_err(|cause| Error::Io { path: disk.path(name), cause })
    })
}

/// Returns the payload of an entry that must be of this kind.
pub fn payload<'a>(entry: &Entry<'a>, kind: u16) -> Result<&'a [u8], String> {
    let is_expected = (entry.format, entry.kind) == (format_number(kind), kind);
    if is_expected { Ok(entry.payload) } else { Err(unreadable(entry)) }
}

fn unreadable(Entry { index, format, kind, .. }: &Entry<'_>) -> String {
    format!("entry {index} has format {format} and kind {kind}, which this release cannot read")
}
