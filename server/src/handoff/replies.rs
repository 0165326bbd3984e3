//! How an answer that was made on another thread gets back to its caller.

use hexrank_engine::Outcome;
use hexrank_protocol::wire::{FrameWriter, Version};
use hexrank_protocol::{PingResult, Refusal, Reply};
use mio::Token;
use tokio::sync::oneshot;

use super::{IoMessage, Mailbox};
use crate::metrics::{BatchCounts, Metrics, Stopwatch};

pub enum ReplyTo {
    Socket {
        io_thread: usize,
        connection: Token,
        request_id: u64,
        /// The version of the binary protocol, unless the connection speaks another protocol.
        version: Option<Version>,
    },
    Http(oneshot::Sender<Answer>),
    /// The answer stays with the code that runs the writer's rounds, as in a replay.
    Driver,
    /// The request is timed until its answer is handed over.
    Timed(Box<(Stopwatch, ReplyTo)>),
}

impl ReplyTo {
    #[inline]
    pub fn without_stopwatch(self) -> (Self, Option<Stopwatch>) {
        match self {
            Self::Timed(timed) => (timed.1, Some(timed.0)),
            plain => (plain, None),
        }
    }
}

/// What a request is answered with, in a form that is small to move. The thread that serves the
/// caller makes the reply from it, so that the writer does not spend its time on that.
#[derive(Debug)]
pub enum Answer {
    Ping(PingResult),
    Command(Outcome),
    Reply(Box<Reply>),
    /// Events or a refusal for a subscriber, whose request a connection does not count as in flight.
    Subscription(Box<Reply>),
}

/// An answer on its way to the I/O thread that has the caller's connection.
pub struct SocketAnswer {
    pub connection: Token,
    pub request_id: u64,
    pub answer: Answer,
}

impl Answer {
    /// Counts the answer if it is a ping's result or a refusal.
    #[inline]
    pub fn count(&self, metrics: &Metrics, counts: &mut BatchCounts) {
        match self {
            Self::Ping(result) => metrics.count_ping(counts, *result),
            Self::Command(outcome) => {
                if let Some(refusal) = outcome.refusal() {
                    metrics.count_refusal(refusal.code);
                }
            }
            Self::Reply(reply) | Self::Subscription(reply) => metrics.count(counts, reply),
        }
    }
}

impl From<PingResult> for Answer {
    fn from(result: PingResult) -> Self {
        Self::Ping(result)
    }
}

impl From<Reply> for Answer {
    fn from(reply: Reply) -> Self {
        Self::Reply(Box::new(reply))
    }
}

impl From<Refusal> for Answer {
    fn from(refusal: Refusal) -> Self {
        Reply::from(refusal).into()
    }
}

impl From<Answer> for Reply {
    #[inline]
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Ping(result) => result.into(),
            Answer::Command(outcome) => outcome.into(),
            Answer::Reply(reply) | Answer::Subscription(reply) => *reply,
        }
    }
}

/// Adds a reply to a connection's output, or else a refusal if it is too large for a frame.
#[inline]
pub fn push_reply(output: &mut FrameWriter, version: Version, request_id: u64, reply: &Reply) {
    if let Err(too_large) = output.push_reply(version, request_id, reply) {
        output.push_reply(version, request_id, &too_large.into()).expect("a refusal is small");
    }
}

/// Hands over all of `answers`, with one message and one wake-up for each I/O thread.
pub fn deliver(answers: &mut Vec<(ReplyTo, Answer)>, mailboxes: &[Mailbox]) {
    let mut batches: Vec<Vec<SocketAnswer>> = mailboxes.iter().map(|_| Vec::new()).collect();
    let share = answers.len() / mailboxes.len().max(1);
    for (reply_to, answer) in answers.drain(..) {
        match reply_to.without_stopwatch().0 {
            ReplyTo::Socket { io_thread, connection, request_id, .. } => {
                let batch = &mut batches[io_thread];
                if batch.is_empty() {
                    batch.reserve(share);
                }
                batch.push(SocketAnswer { connection, request_id, answer });
            }
            // The caller may have hung up.
            ReplyTo::Http(sender) => drop(sender.send(answer)),
            ReplyTo::Driver => {}
            ReplyTo::Timed(_) => unreachable!("a request has one stopwatch"),
        }
    }
    for (mailbox, batch) in mailboxes.iter().zip(batches).filter(|(_, batch)| !batch.is_empty()) {
        mailbox.send(IoMessage::Answers(batch));
    }
}
