//! How other threads reach an I/O thread.

use std::io;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use hexrank_protocol::wire::FrameWriter;
use mio::net::TcpStream;
use mio::{Poll, Token, Waker};

use super::SocketAnswer;
use crate::admission::ConnectionPermit;

/// The token of the event with which a mailbox wakes its thread.
pub const WAKER: Token = Token(0);

/// What a port speaks.
#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Binary,
    Resp,
}

pub enum IoMessage {
    Accepted(TcpStream, ConnectionPermit, Protocol),
    Answers(Vec<SocketAnswer>),
    /// The reply to a long search, ready to be sent, and what its connection was charged for it.
    ScanReply {
        connection: Token,
        frames: FrameWriter,
        likely_reply_len: usize,
    },
    /// The thread must read no more requests, send the replies that it owes, and end.
    Stop,
}

/// The way to one I/O thread. The limits on connections and backlog bound what waits in it.
#[derive(Clone)]
pub struct Mailbox {
    sender: Sender<IoMessage>,
    waker: Arc<Waker>,
}

/// The I/O thread's own end of its mailbox.
pub struct Inbox {
    pub poll: Poll,
    pub mail: Receiver<IoMessage>,
}

pub fn mailbox() -> io::Result<(Mailbox, Inbox)> {
    let (poll, (sender, mail)) = (Poll::new()?, crossbeam_channel::unbounded());
    let waker = Arc::new(Waker::new(poll.registry(), WAKER)?);
    Ok((Mailbox { sender, waker }, Inbox { poll, mail }))
}

impl Mailbox {
    /// A message for a thread that has ended is dropped, as its connections have been.
    pub fn send(&self, mail: IoMessage) {
        if self.sender.send(mail).is_ok() {
            let _ = self.waker.wake();
        }
    }
}
