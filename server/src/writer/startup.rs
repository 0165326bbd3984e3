//! Turns a single server's data folder into a node, and the parts that its writer needs.

use std::sync::Arc;

use hexrank_persistence::{Disk, Error};

use super::RoundRunner;
use crate::config::Config;
use crate::node::Node;
use crate::storage::{
    BackgroundTasks, DecisionLog, LoadedState, POSITION_LOG, PositionLog, missing, resume,
};

pub struct Recovered {
    pub node: Arc<Node>,
    pub rounds: RoundRunner,
    pub decisions: DecisionLog,
    pub position_log: PositionLog,
}

/// Loads the snapshot, applies the log that follows it, and adds the positions. Nothing is written
/// to a folder that turns out to be damaged.
pub fn recover(
    config: Config,
    disk: Arc<dyn Disk>,
    background_tasks: BackgroundTasks,
) -> Result<Recovered, Error> {
    let (LoadedState { engines, progress, scrubs, .. }, decisions, position_log) =
        LoadedState::single(&disk)?;
    if position_log.is_absent() && engines.0.values().any(|own| own.engine.counts().couriers > 0) {
        tracing::warn!("starting without positions: {}", missing(&*disk, POSITION_LOG));
    }

    let node = Arc::new(Node::new(config, engines.default_engine().state().now));
    node.scrubs.resume(scrubs);
    let rounds = RoundRunner::new(node.clone(), engines);
    let found = PositionLog::recover(&position_log, rounds.fleets())?;
    decisions.require(found.synced_index)?;

    let log = resume(decisions, &node.config)?;
    let position_log = PositionLog::new(resume(position_log, &node.config)?, node.clone(), found);
    let decisions = DecisionLog::new(log, disk, node.clone(), progress, background_tasks);
    Ok(Recovered { node, rounds, decisions, position_log })
}
