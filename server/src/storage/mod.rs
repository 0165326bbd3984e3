//! What the server keeps on disk, and how it gets it back.

mod background_tasks;
mod decision_log;
pub mod offline;
mod position_log;
mod recovery;

use hexrank_persistence::{Disk, Entry, Error, FORMAT_VERSION};

#[cfg(test)]
pub use background_tasks::BackgroundTask;
pub use background_tasks::BackgroundTasks;
pub use decision_log::{DecisionLog, Progress, stored_len};
pub use position_log::{PositionLog, synced_index};
#[cfg(test)]
pub use recovery::replay_entry;
pub use recovery::{LoadedState, missing, resume, split_members};

/// The names of the logs, with which their files' names start. They are part of the storage format.
pub const DECISION_LOG: &str = "decisions";
pub const POSITION_LOG: &str = "positions";
pub const HARD_STATE_LOG: &str = "ballots";

/// The kinds of log entry.
pub const DECISIONS: u16 = 1;
const POSITIONS: u16 = 2;
const SYNCED_INDEX: u16 = 3;
/// These kinds occur only in a cluster: a new leader's empty entry, a list of nodes, and a node's
/// vote.
pub const BLANK: u16 = 4;
pub const MEMBERS: u16 = 5;
pub const HARD_STATE: u16 = 6;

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

pub fn payload<'a>(entry: &Entry<'a>, kind: u16) -> Result<&'a [u8], String> {
    if (entry.format, entry.kind) == (FORMAT_VERSION, kind) {
        return Ok(entry.payload);
    }
    Err(format!(
        "entry {} has format {} and kind {}, which this release cannot read",
        entry.index, entry.format, entry.kind
    ))
}
