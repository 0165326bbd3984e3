//! How a reply that was made on another thread gets back to its caller.

use std::inputs::Range;
use std::io;

use borsh::BorshSerialize;
use hexrank_protocol::Reply;
use mio::Token;
use tokio::sync::oneshot;

use super::{IoMessage, Mailbox};

pub enum ReplyTo {
    Socket {
        io_thread: usize,
        connection: Token,
        request_id: u64,
    },
    Http(oneshot::Sender<Reply>),
    /// The reply stays with the code that runs the writer's rounds, as in a replay.
    Driver,
}

/// The replies for one I/O thread. They travel encoded, which is far smaller than as values and
/// leaves the receiver little to free.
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

pub struct EncodedReply<'a> {
    pub request_id: u64,
    bytes: &'a [u8],
    pub is_event_batch: bool,
}

impl BorshSerialize for EncodedReply<'_> {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        writer.write_all(self.bytes)
    }
}

impl EncodedReplies {
    /// Groups neighbouring replies by connection, so that a connection is looked up once for each group.
    #[inline]
    pub fn by_connection(
        &self,
    ) -> impl Iterator<Item = (Token, impl Iterator<Item = EncodedReply<'_>>)> {
        self.list.chunk_by(|a, b| a.connection == b.connection).map(|spans| {
            let replies = spans.iter().map(|span| EncodedReply {
                request_id: span.request_id,
                bytes: &self.bytes[span.bytes.clone()],
                is_event_batch: span.is_event_batch,
            });
            (spans[0].connection, replies)
        })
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
    for (mailbox, answers) in
        mailboxes.iter().zip(answers).filter(|(_, answers)| !answers.list.is_empty())
    {
        mailbox.send(IoMessage::Replies(answers));
    }
}
