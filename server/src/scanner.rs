//! The thread that runs long searches, one at a time and at a low priority, so that they take
//! little processor time from pings and commands. Fleets take turns.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, select_biased};
use hexrank_engine::FleetKey;
use hexrank_protocol::wire::FrameWriter;

use crate::handoff::{IoMessage, Mailbox, ReplyTo, deliver, push_reply};
use crate::node::{Node, Scan};
use crate::positions::search::pages::IdOrder;

/// After this long without a scan, the memory that holds a fleet in order of id is given back.
const KEEP_ORDER_FOR: Duration = Duration::from_secs(60);

pub struct Scanner {
    scans: Receiver<(Scan, ReplyTo)>,
    mailboxes: Vec<Mailbox>,
}

/// What the scanner keeps for a fleet that has lately had a scan.
struct FleetScans {
    waiting: VecDeque<(Scan, ReplyTo)>,
    order: IdOrder,
    used_at: Instant,
}

impl Scanner {
    pub fn new(node: &Node, mailboxes: Vec<Mailbox>) -> Self {
        Self { scans: node.scans.open(), mailboxes }
    }

    /// Works until `stop` is dropped.
    pub fn run(self, stop: &Receiver<()>) {
        lower_priority();
        let mut fleets: BTreeMap<FleetKey, FleetScans> = BTreeMap::new();
        loop {
            let has_waiting = fleets.values().any(|fleet| !fleet.waiting.is_empty());
            let first = select_biased! {
                recv(stop) -> _ => return,
                recv(self.scans) -> scan => scan.ok(),
                default(if has_waiting { Duration::ZERO } else { KEEP_ORDER_FOR }) => None,
            };
            for (scan, reply_to) in first.into_iter().chain(self.scans.try_iter()) {
                let fleet = fleets.entry(scan.fleet.key).or_insert_with(|| {
                    let (waiting, order) = Default::default();
                    FleetScans { waiting, order, used_at: Instant::now() }
                });
                fleet.waiting.push_back((scan, reply_to));
            }
            for fleet in fleets.values_mut() {
                if let Some((scan, reply_to)) = fleet.waiting.pop_front() {
                    self.answer(scan, reply_to, &mut fleet.order);
                    fleet.used_at = Instant::now();
                }
            }
            fleets.retain(|_, fleet| {
                !fleet.waiting.is_empty() || fleet.used_at.elapsed() < KEEP_ORDER_FOR
            });
        }
    }

    fn answer(
        &self,
        Scan { fleet, run, likely_reply_len }: Scan,
        reply_to: ReplyTo,
        order: &mut IdOrder,
    ) {
        fleet.waiting_scans.subtract(1);
        let (reply_to, _stopwatch) = reply_to.without_stopwatch();
        if matches!(&reply_to, ReplyTo::Http(sender) if sender.is_closed()) {
            return;
        }
        let reply = run(&fleet, fleet.clock.now(), order);
        match reply_to {
            // Encoding a reply of many megabytes would hold up the I/O thread too.
            ReplyTo::Socket { io_thread, connection, request_id, version: Some(version) } => {
                let mut frames = FrameWriter::default();
                push_reply(&mut frames, version, request_id, &reply);
                self.mailboxes[io_thread].send(IoMessage::ScanReply {
                    connection,
                    frames,
                    likely_reply_len,
                });
            }
            reply_to => deliver(&mut vec![(reply_to, reply.into())], &self.mailboxes),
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
