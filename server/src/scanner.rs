//! The thread that runs long searches, one at a time and at a low priority, so that they take
//! little processor time from pings and commands.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, select_biased};
use hexrank_protocol::wire::FrameWriter;

use crate::handoff::{IoMessage, Mailbox, ReplyTo, push_reply};
use crate::node::{Node, Scan};
use crate::positions::search::pages::IdOrder;

/// After this long without a scan, the memory that holds the fleet in order of id is given back.
const KEEP_ORDER_FOR: Duration = Duration::from_secs(60);

pub struct Scanner {
    node: Arc<Node>,
    scans: Receiver<(Scan, ReplyTo)>,
    mailboxes: Vec<Mailbox>,
}

impl Scanner {
    pub fn new(node: Arc<Node>, mailboxes: Vec<Mailbox>) -> Self {
        Self { scans: node.scans.open(), node, mailboxes }
    }

    /// Works until `stop` is dropped.
    pub fn run(self, stop: &Receiver<()>) {
        lower_priority();
        let mut order = IdOrder::default();
        loop {
            select_biased! {
                recv(stop) -> _ => return,
                recv(self.scans) -> scan => {
                    let (scan, reply_to) = scan.expect("the node holds the sender");
                    self.answer(scan, reply_to, &mut order);
                }
                default(KEEP_ORDER_FOR) => order = IdOrder::default(),
            }
        }
    }

    fn answer(&self, Scan { run, likely_reply_len }: Scan, reply_to: ReplyTo, order: &mut IdOrder) {
        if matches!(&reply_to, ReplyTo::Http(sender) if sender.is_closed()) {
            return;
        }
        let reply = run(&self.node.fleet, self.node.clock.now(), order);
        match reply_to {
            // Encoding a reply of many megabytes would hold up the I/O thread too.
            ReplyTo::Socket { io_thread, connection, request_id, version } => {
                let mut frames = FrameWriter::default();
                push_reply(&mut frames, version, request_id, &reply);
                self.mailboxes[io_thread].send(IoMessage::ScanReply {
                    connection,
                    frames,
                    likely_reply_len,
                });
            }
            // The caller may have hung up.
            ReplyTo::Http(sender) => drop(sender.send(reply.into())),
            ReplyTo::Driver => {}
        }
    }
}

/// Only Linux gives each thread a priority of its own.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 10) {
        tracing::warn!(%error, "long searches will run at the usual priority");
    }
}
