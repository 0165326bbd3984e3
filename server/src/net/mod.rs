//! The binary protocol's sockets: a few mio threads, each serving its own connections.

mod connection;
mod worker;

use std::io;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use hexrank_protocol::Reply;
use mio::net::TcpStream;
use mio::{Poll, Token, Waker};

pub use worker::Worker;

use crate::node::ReplyTo;

const WAKER: Token = Token(0);
const LISTENER: Token = Token(1);
const FIRST_CONNECTION: Token = Token(2);

pub enum Mail {
    Accepted(TcpStream),
    Answers(Vec<Answer>),
    /// Read no more, send what is owed, and end.
    Stop,
}

pub struct Answer {
    pub connection: Token,
    pub request_id: u64,
    pub reply: Reply,
}

/// Reaches one I/O thread. What waits in it is bounded by the limits on connections and backlog.
#[derive(Clone)]
pub struct Mailbox {
    sender: Sender<Mail>,
    waker: Arc<Waker>,
}

/// The thread's own end of its mailbox.
pub struct Inbox {
    poll: Poll,
    mail: Receiver<Mail>,
}

pub fn mailbox() -> io::Result<(Mailbox, Inbox)> {
    let (poll, (sender, mail)) = (Poll::new()?, crossbeam_channel::unbounded());
    let waker = Arc::new(Waker::new(poll.registry(), WAKER)?);
    Ok((Mailbox { sender, waker }, Inbox { poll, mail }))
}

impl Mailbox {
    /// Mail for a thread that has ended is dropped, as its connections have been.
    pub fn send(&self, mail: Mail) {
        if self.sender.send(mail).is_ok() {
            let _ = self.waker.wake();
        }
    }
}

/// Hands over all of `replies`, with one message and one wake-up for each I/O thread.
pub fn deliver(replies: &mut Vec<(ReplyTo, Reply)>, workers: &[Mailbox]) {
    let mut answers: Vec<Vec<Answer>> = workers.iter().map(|_| Vec::new()).collect();
    let share = replies.len() / workers.len();
    for (reply_to, reply) in replies.drain(..) {
        match reply_to {
            ReplyTo::Socket { worker, connection, request_id } => {
                if answers[worker].is_empty() {
                    answers[worker].reserve(share);
                }
                answers[worker].push(Answer { connection, request_id, reply });
            }
            // The caller may have hung up.
            ReplyTo::Http(sender) => drop(sender.send(reply)),
            ReplyTo::Driver => {}
        }
    }
    for (worker, answers) in workers.iter().zip(answers).filter(|(_, it)| !it.is_empty()) {
        worker.send(Mail::Answers(answers));
    }
}
