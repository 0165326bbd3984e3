//! What the server keeps on disk, and how it gets it back.

mod decisions;
mod housekeeper;
mod recorder;
mod traces;

use std::sync::Arc;

use borsh::BorshDeserialize;
use hexrank_persistence::{Disk, Entry, Error, FORMAT_VERSION, Log, Snapshot};

pub use decisions::DecisionLog;
pub use housekeeper::Housekeeper;
pub use recorder::Recorder;
pub use traces::TraceLog;

use crate::Config;
use crate::clock::Now;
use crate::engine::{Engine, Op, State, image};
use crate::node::Node;
use crate::positions::Roster;
use crate::writer::Decider;

/// The kinds of log entry.
const DECISIONS: u16 = 1;
const TRACES: u16 = 2;

pub struct Recovered {
    pub node: Arc<Node>,
    pub decider: Decider,
    pub decisions: DecisionLog,
    pub traces: TraceLog,
}

/// Loads the snapshot, applies the log that follows it, and adds the positions.
pub fn recover(config: Config, disk: Arc<dyn Disk>) -> Result<Recovered, Error> {
    let roster = Arc::new(Roster::default());
    let (state, snapshot_index, snapshot_len) = match Snapshot::load(&*disk)? {
        Some(snapshot) => {
            let state = image::load(snapshot.state(), &roster);
            let state = state.map_err(|cause| snapshot.damaged(&*disk, cause.to_string()))?;
            (state, snapshot.last_entry().index, snapshot.state().len())
        }
        None => (State::default(), 0, 0),
    };

    let log = open_log(&disk, "decisions", &config)?;
    let mut engine = Engine::new(state, roster.clone());
    let mut logged_len = 0;
    log.read(snapshot_index + 1, |entry| {
        logged_len += decisions::stored_len(entry.payload);
        replay_entry(&mut engine, payload(&entry, DECISIONS)?).map_err(|error| error.to_string())
    })?;

    let node = Arc::new(Node::new(config, roster.clone(), engine.state().now));
    let decider = Decider::new(node.clone(), engine);
    let traces = TraceLog::recover(
        open_log(&disk, "positions", &node.config)?,
        node.clone(),
        decider.engine(),
    )?;
    let progress = decisions::Progress { snapshot_index, snapshot_len, logged_len };
    let decisions = DecisionLog::new(log, disk, node.clone(), roster, progress);
    Ok(Recovered { node, decider, decisions, traces })
}

/// Applies a log entry just as the writer did.
pub fn replay_entry(engine: &mut Engine, mut payload: &[u8]) -> std::io::Result<()> {
    engine.advance(Now::deserialize(&mut payload)?);
    while !payload.is_empty() {
        engine.apply(&Op::deserialize(&mut payload)?);
    }
    engine.take_changes(&mut Vec::new());
    Ok(())
}

fn open_log(disk: &Arc<dyn Disk>, name: &str, config: &Config) -> Result<Log, Error> {
    let log = Log::open(disk.clone(), name, config.storage.segment_len())?;
    if let Some(tear) = log.tear() {
        tracing::warn!(
            file = %tear.path.display(),
            offset = tear.bytes.start,
            bytes = tear.bytes.len(),
            "dropped a torn write from the end of the log"
        );
    }
    Ok(log)
}

fn payload<'a>(entry: &Entry<'a>, kind: u16) -> Result<&'a [u8], String> {
    if (entry.format, entry.kind) == (FORMAT_VERSION, kind) {
        return Ok(entry.payload);
    }
    Err(format!(
        "entry {} has format {} and kind {}, which this release cannot read",
        entry.index, entry.format, entry.kind
    ))
}
