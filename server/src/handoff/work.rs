//! What the writer is given to do.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use hexrank_protocol::Query;
use tokio::sync::Notify;

use super::ReplyTo;
use crate::engine::Op;
use crate::positions::Slot;
use crate::positions::ping::CheckedPing;

pub struct Work {
    pub task: Task,
    /// The courier that it is about, held until it is done.
    pub pending_slot: Option<Slot>,
    pub reply_to: ReplyTo,
}

pub enum Task {
    /// It needs a decision, or follows something that does. The writer judges it afresh.
    Ping(Box<CheckedPing>),
    Query(Box<Query>),
    /// To be logged as it is.
    Op(Op),
    /// The held courier may have been silent for too long.
    CheckSilence,
    /// The held courier may be due to be forgotten.
    CheckAbsence,
}

/// Where work is handed in. The router bounds what waits in it, at `limits.backlog`.
#[derive(Clone)]
pub struct WriterQueue {
    sender: Sender<Vec<Work>>,
    /// A cluster's rounds are a task, which cannot wait on the channel.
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
