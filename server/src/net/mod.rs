//! The binary protocol's sockets: a few mio threads, each serving its own connections.

mod connection;
mod io_thread;
mod long_requests;
mod peek;
mod prefetch;
mod timeouts;
mod transport;

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use borsh::BorshSerialize;
use crossbeam_channel::{Receiver, Sender};
use hexrank_protocol::{Code, Reply};
use mio::net::TcpStream;
use mio::{Poll, Token, Waker};

pub use io_thread::IoThread;
#[cfg(feature = "rig")]
pub use prefetch::prefetch_couriers;

use crate::limits::{ConnectionLimit, ConnectionPermit};
use crate::metrics::Metrics;
use crate::node::ReplyTo;

/// How long a stop waits for clients to take the replies that they are owed.
pub const STOP_GRACE: Duration = Duration::from_secs(2);
/// A failed accept, for lack of descriptors say, raises no new event.
const RETRY_ACCEPT_AFTER: Duration = Duration::from_millis(100);

const WAKER: Token = Token(0);
const LISTENER: Token = Token(1);
const FIRST_CONNECTION: Token = Token(2);

pub enum IoMessage {
    Accepted(TcpStream, ConnectionPermit),
    EncodedReplies(EncodedReplies),
    /// Read no more, send what is owed, and end.
    Stop,
}

/// Replies, encoded: far smaller than as values, and with nothing for another thread to free.
#[derive(Default)]
pub struct EncodedReplies {
    bytes: Vec<u8>,
    list: Vec<ReplySpan>,
}

struct ReplySpan {
    connection: Token,
    request_id: u64,
    bytes: Range<usize>,
    is_event_batch: bool,
}

struct EncodedReply<'a> {
    bytes: &'a [u8],
    is_event_batch: bool,
}

impl BorshSerialize for EncodedReply<'_> {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        writer.write_all(self.bytes)
    }
}

/// Reaches one I/O thread. What waits in it is bounded by the limits on connections and backlog.
#[derive(Clone)]
pub struct Mailbox {
    sender: Sender<IoMessage>,
    waker: Arc<Waker>,
}

/// The thread's own end of its mailbox.
pub struct Inbox {
    poll: Poll,
    mail: Receiver<IoMessage>,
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

/// The next connection that `gate` lets in, for the ports that tokio serves. It can be cancelled
/// without losing one.
pub async fn next_connection(
    listener: &tokio::net::TcpListener,
    connection_limit: &ConnectionLimit,
    metrics: &Metrics,
) -> (tokio::net::TcpStream, ConnectionPermit) {
    loop {
        match listener.accept().await.map(|(socket, _)| (socket, connection_limit.admit())) {
            Ok((socket, Some(permit))) => return (socket, permit),
            Ok((_, None)) => metrics.count_refusal(Code::Overloaded),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(RETRY_ACCEPT_AFTER).await;
            }
        }
    }
}

/// Hands over all of `replies`, with one message and one wake-up for each I/O thread.
pub fn deliver(replies: &mut Vec<(ReplyTo, Reply)>, mailboxes: &[Mailbox]) {
    let mut answers: Vec<EncodedReplies> =
        mailboxes.iter().map(|_| EncodedReplies::default()).collect();
    let share = replies.len() / mailboxes.len().max(1);
    for (reply_to, reply) in replies.drain(..) {
        match reply_to {
            ReplyTo::Socket { io_thread, connection, request_id } => {
                let EncodedReplies { bytes, list } = &mut answers[io_thread];
                if list.is_empty() {
                    list.reserve(share);
                    bytes.reserve(64 * share);
                }
                let (start, is_event_batch) = (bytes.len(), matches!(reply, Reply::EventBatch(_)));
                reply.serialize(bytes).expect("the state holds no NaN");
                list.push(ReplySpan {
                    connection,
                    request_id,
                    bytes: start..bytes.len(),
                    is_event_batch,
                });
            }
            // The caller may have hung up.
            ReplyTo::Http(sender) => drop(sender.send(reply)),
            ReplyTo::Driver => {}
        }
    }
    for (io_thread, answers) in mailboxes.iter().zip(answers).filter(|(_, it)| !it.list.is_empty())
    {
        io_thread.send(IoMessage::EncodedReplies(answers));
    }
}
