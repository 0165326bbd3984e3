//! What the writer is given to do.

use hexrank_protocol::{Query, Reply};
use tokio::sync::oneshot;

use crate::engine::Op;
use crate::positions::Slot;
use crate::positions::ping::Checked;

pub struct Work {
    pub task: Task,
    /// The courier that it is about, held until it is done.
    pub held: Option<Slot>,
    pub reply_to: ReplyTo,
}

pub enum Task {
    /// It needs a decision, or follows something that does. The writer judges it afresh.
    Ping(Box<Checked>),
    Query(Box<Query>),
    /// To be logged as it is.
    Op(Op),
    /// The held courier may have been silent for too long.
    CheckSilence,
    /// The held courier may be due to be forgotten.
    CheckAbsence,
}

pub enum ReplyTo {
    Socket {
        worker: usize,
        connection: mio::Token,
        request_id: u64,
    },
    Http(oneshot::Sender<Reply>),
    /// Whoever drives the writer's rounds.
    Driver,
}
