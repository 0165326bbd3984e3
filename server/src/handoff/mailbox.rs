//! How other threads reach an I/O thread.

use std::io;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use mio::net::TcpStream;
use mio::{Poll, Token, Waker};

use super::EncodedReplies;
use crate::admission::ConnectionPermit;

/// The token of the event with which a mailbox wakes its thread.
pub const WAKER: Token = Token(0);

pub enum IoMessage {
    Accepted(TcpStream, ConnectionPermit),
    Replies(EncodedReplies),
    /// Read no more, send what is owed, and end.
    Stop,
}

/// Reaches one I/O thread. What waits in it is bounded by the limits on connections and backlog.
#[derive(Clone)]
pub struct Mailbox {
    sender: Sender<IoMessage>,
    waker: Arc<Waker>,
}

/// The thread's own end of its mailbox.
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
    /// Mail for a thread that has ended is dropped, as its connections have been.
    pub fn send(&self, mail: IoMessage) {
        if self.sender.send(mail).is_ok() {
            let _ = self.waker.wake();
        }
    }
}
