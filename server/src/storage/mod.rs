//! What the server keeps on disk, and how it gets it back.

mod chores;
mod decisions;
mod housekeeper;
pub mod offline;
mod recorder;
mod recovery;
mod traces;

use hexrank_persistence::{Entry, FORMAT_VERSION};

#[cfg(test)]
pub use chores::Chore;
pub use chores::Chores;
pub use decisions::DecisionLog;
pub use housekeeper::Housekeeper;
pub use recorder::Recorder;
#[cfg(test)]
pub use recovery::replay_entry;
pub use recovery::{Recovered, recover};
pub use traces::TraceLog;

/// The names of the logs.
const DECISION_LOG: &str = "decisions";
const TRACE_LOG: &str = "positions";

/// The kinds of log entry.
const DECISIONS: u16 = 1;
const TRACES: u16 = 2;
const WITNESS: u16 = 3;

fn payload<'a>(entry: &Entry<'a>, kind: u16) -> Result<&'a [u8], String> {
    if (entry.format, entry.kind) == (FORMAT_VERSION, kind) {
        return Ok(entry.payload);
    }
    Err(format!(
        "entry {} has format {} and kind {}, which this release cannot read",
        entry.index, entry.format, entry.kind
    ))
}
