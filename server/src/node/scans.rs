//! The searches that are too long for a thread which serves sockets, on their way to the scanner.

use std::sync::{Arc, OnceLock};

use crossbeam_channel::{Receiver, Sender};
use hexrank_engine::Now;
use hexrank_protocol::{Code, Refusal, Reply};

use super::Fleet;
use crate::handoff::ReplyTo;
use crate::positions::search::pages::IdOrder;

/// At most about this many scans of a fleet wait, however many connections ask for them.
const MAX_WAITING: i64 = 1024;

pub struct Scan {
    pub fleet: Arc<Fleet>,
    pub run: RunScan,
    /// The bytes that the caller's connection is charged for until the scan is answered.
    pub likely_reply_len: usize,
}

pub type RunScan = Box<dyn FnOnce(&Fleet, Now, &mut IdOrder) -> Reply + Send>;

#[derive(Default)]
pub struct ScanQueue(OnceLock<Sender<(Scan, ReplyTo)>>);

impl ScanQueue {
    /// Returns the scanner's end of the queue. Only one scanner may call it.
    pub fn open(&self) -> Receiver<(Scan, ReplyTo)> {
        let (sender, receiver) = crossbeam_channel::unbounded();
        self.0.get_or_init(|| sender);
        receiver
    }

    /// A node that runs offline has no scanner, and nobody to hold up.
    pub fn is_open(&self) -> bool {
        self.0.get().is_some()
    }

    pub fn check_room(&self, fleet: &Fleet) -> Result<(), Refusal> {
        if fleet.waiting_scans.get() < MAX_WAITING {
            return Ok(());
        }
        Err(Refusal::new(Code::Overloaded, "too many long searches are waiting; try again shortly"))
    }

    /// A scan for a scanner that has ended is dropped, as its caller's connection has been.
    pub fn submit(&self, scan: Scan, reply_to: ReplyTo) {
        scan.fleet.waiting_scans.add(1);
        self.0.get().map(|sender| sender.send((scan, reply_to)));
    }
}
