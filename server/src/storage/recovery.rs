//! From the files to the state.

use std::sync::Arc;

use borsh::BorshDeserialize;
use hexrank_persistence::{Disk, Error, Log, Snapshot, Survey};

use super::decisions::{Progress, stored_len};
use super::{Chores, DECISION_LOG, DECISIONS, DecisionLog, TRACE_LOG, TraceLog, payload};
use crate::Config;
use crate::clock::Now;
use crate::engine::{Engine, Op, State, image};
use crate::node::Node;
use crate::positions::Roster;
use crate::writer::Decider;

pub struct Recovered {
    pub node: Arc<Node>,
    pub decider: Decider,
    pub decisions: DecisionLog,
    pub traces: TraceLog,
}

/// The decisions, as far as they have been read.
pub(super) struct Loaded {
    pub engine: Engine,
    pub roster: Arc<Roster>,
    pub progress: Progress,
}

impl Loaded {
    pub fn new(snapshot: Option<Snapshot>) -> Result<Self, Error> {
        let (roster, mut progress) = (Arc::new(Roster::default()), Progress::default());
        let state = snapshot.map_or(Ok(State::default()), |snapshot| {
            progress.snapshot_index = snapshot.last_entry().index;
            progress.snapshot_len = snapshot.state().len();
            image::load(snapshot.state(), &roster)
                .map_err(|cause| snapshot.damaged(cause.to_string()))
        })?;
        Ok(Self { engine: Engine::new(state, roster.clone()), roster, progress })
    }

    /// The first entry that the snapshot does not cover.
    pub fn needed_from(&self) -> u64 {
        self.progress.snapshot_index.saturating_add(1)
    }

    pub fn replay(&mut self, log: &Survey) -> Result<(), Error> {
        log.read(self.needed_from(), |entry| {
            self.progress.logged_len += stored_len(entry.payload);
            let replayed = replay_entry(&mut self.engine, payload(&entry, DECISIONS)?);
            replayed.map_err(|error| error.to_string())
        })
    }
}

pub(super) fn missing(disk: &dyn Disk, log: &str) -> Error {
    Error::Missing { path: disk.path(&format!("{log}-*.log")) }
}

/// Loads the snapshot, applies the log that follows it, and adds the positions. Nothing is written
/// to a folder that turns out to be damaged.
pub fn recover(config: Config, disk: Arc<dyn Disk>, chores: Chores) -> Result<Recovered, Error> {
    let mut loaded = Loaded::new(Snapshot::load(&*disk)?)?;
    let survey = |name| Survey::take(disk.clone(), name, 0)?.into_sound();
    let (decisions, traces) = (survey(DECISION_LOG)?, survey(TRACE_LOG)?);
    if decisions.is_absent() && (loaded.needed_from() > 1 || !traces.is_absent()) {
        return Err(missing(&*disk, DECISION_LOG));
    }
    loaded.replay(&decisions)?;
    let Loaded { engine, roster, progress } = loaded;
    if traces.is_absent() && engine.census().couriers > 0 {
        tracing::warn!("starting without positions: {}", missing(&*disk, TRACE_LOG));
    }

    let node = Arc::new(Node::new(config, roster.clone(), engine.state().now));
    let decider = Decider::new(node.clone(), engine);
    let found = TraceLog::recover(&traces, &node, decider.engine())?;
    decisions.require(found.witnessed)?;

    let log = resume(decisions, &node.config)?;
    let traces = TraceLog::new(resume(traces, &node.config)?, node.clone(), found);
    let decisions = DecisionLog::new(log, disk, node.clone(), roster, progress, chores);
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

fn resume(survey: Survey, config: &Config) -> Result<Log, Error> {
    if let Some(tear) = survey.tear() {
        tracing::warn!(
            file = %tear.path.display(),
            offset = tear.bytes.start,
            bytes = tear.bytes.len(),
            "dropped a torn write from the end of the log"
        );
    }
    Log::resume(survey, config.storage.segment_len())
}
