//! What the writer is given to do.

use std::num::NonZeroU32;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use hexrank_engine::{CommandCall, Engine, FleetKey, NodeChange, Now, Slot};
use hexrank_protocol::{Id, Reply};
use tokio::sync::{Notify, oneshot};

use super::ReplyTo;
use crate::positions::ping::CheckedPing;

pub struct Work {
    pub fleet: FleetKey,
    pub task: Task,
    /// The courier that the work is about, who is marked as pending until it is done.
    pub pending_slot: Option<Slot>,
    pub reply_to: ReplyTo,
}

/// A query that only the engine can answer.
pub type EngineRead = Box<dyn FnOnce(&Engine, Now) -> Reply + Send + Sync>;

pub enum Task {
    /// A ping that needs a decision, or follows something that does. The writer judges it afresh.
    /// It comes with the name of its sender's token.
    Ping(Box<(CheckedPing, Option<Id>)>),
    Query {
        read: EngineRead,
        /// Roughly how many bytes the reply may have.
        likely_reply_len: usize,
    },
    Command {
        call: Box<CommandCall>,
        search: SearchStage,
    },
    /// Checks whether the pending courier has been silent for too long.
    CheckSilence,
    /// Checks whether the pending courier is due to be forgotten.
    CheckAbsence,
    /// Puts a change to the cluster in the audit. The sender is dropped unless that succeeds.
    AuditNodeChange(Box<NodeChange>, oneshot::Sender<()>),
}

impl Task {
    /// Whether a caller waits for its answer. Only such work counts toward the backlog.
    pub fn is_awaited(&self) -> bool {
        matches!(self, Self::Ping(_) | Self::Query { .. } | Self::Command { .. })
    }
}

/// How far the writer has come with the search for couriers that a command needs, if it needs one.
#[derive(Clone, Copy, Default)]
pub struct SearchStage {
    /// The search has been put off for a round, to see what that round would change.
    pub has_waited: bool,
    /// The search has turned out too long for one round, and goes on in slices under this number.
    pub sliced_as: Option<NonZeroU32>,
}

/// The way to the writer. The router bounds what waits in it, at `limits.backlog`.
#[derive(Clone)]
pub struct WriterQueue {
    sender: Sender<Vec<Work>>,
    /// Wakes a cluster's rounds, which run in an async task and so cannot block on the channel.
    work_ready: Option<Arc<Notify>>,
}

impl WriterQueue {
    pub fn new(work_ready: Option<Arc<Notify>>) -> (Self, Receiver<Vec<Work>>) {
        let (sender, receiver) = crossbeam_channel::unbounded();
        (Self { sender, work_ready }, receiver)
    }

    pub fn send(&self, batch: Vec<Work>) {
        if !batch.is_empty() {
            self.sender.send(batch).expect("the writer outlives its senders");
            self.work_ready.iter().for_each(|work_ready| work_ready.notify_one());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sender.is_empty()
    }
}
