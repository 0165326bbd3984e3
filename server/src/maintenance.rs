//! The thread that saves positions, drops expired ones from the index, and proposes long-absent
//! couriers to be forgotten.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use hexrank_engine::{Slot, ticks};
use hexrank_persistence::Error;

use crate::fatal;
use crate::handoff::{ReplyTo, Task, Work, WriterQueue};
use crate::node::Node;
use crate::storage::PositionLog;

/// One run checks this many couriers, so a million take about 15 s.
const COURIERS_PER_RUN: u32 = 32_768;

pub struct Maintenance {
    node: Arc<Node>,
    /// A cluster's node has no log of positions, since the nodes give each other the positions
    /// instead.
    position_log: Option<PositionLog>,
    writer: WriterQueue,
    next_slot: u32,
    is_failing: bool,
}

impl Maintenance {
    pub fn new(node: Arc<Node>, position_log: Option<PositionLog>, writer: WriterQueue) -> Self {
        Self { node, position_log, writer, next_slot: 0, is_failing: false }
    }

    /// Works until `stop` is dropped. The last save is the caller's, once no ping can come.
    pub fn run(mut self, stop: &Receiver<()>) -> Option<PositionLog> {
        let period = Duration::from(self.node.config.storage.save_positions_every);
        let mut started = Instant::now();
        while stop.recv_deadline(started + period) == Err(RecvTimeoutError::Timeout) {
            started = Instant::now();
            self.run_once();
        }
        self.into_position_log()
    }

    pub fn run_once(&mut self) {
        self.save();
        self.clear_expired();
    }

    pub fn into_position_log(self) -> Option<PositionLog> {
        self.position_log
    }

    fn save(&mut self) {
        let was_failing = std::mem::take(&mut self.is_failing);
        match self.position_log.as_mut().map_or(Ok(()), PositionLog::save) {
            Ok(()) => {}
            Err(error @ Error::NoRoom { .. }) => {
                self.is_failing = true;
                if !was_failing {
                    tracing::error!(%error, "positions are kept in memory only until there is room");
                }
            }
            Err(error) => fatal::untrustworthy_disk(&error),
        }
    }

    /// Clears away what has expired. Reads check expiry themselves, so this only keeps the index
    /// small and memory bounded.
    fn clear_expired(&mut self) {
        let node = &*self.node;
        let (now, end) = (node.clock.tick(), node.fleet.positions.slots().len() as u32);
        node.fleet.exports.release_expired(now);
        node.backups.release_expired(now);
        let absent_since = now - ticks(node.config.couriers.forget_after);
        let range = self.next_slot..end.min(self.next_slot + COURIERS_PER_RUN);
        // Forgetting can wait, and must not add to what is waiting.
        let may_forget = self.writer.is_empty() && node.is_leading();
        let mut absent = Vec::new();
        for slot in range.clone().map(Slot) {
            let mut courier = node.fleet.positions.lock(slot);
            courier.unindex_if_expired(now - node.fleet.position_ttl);
            let packed_status = courier.record.packed_status();
            let is_idle = packed_status.is_known()
                && !packed_status.must_be_remembered()
                && !courier.is_pending();
            if is_idle && may_forget && courier.heard_at() <= absent_since {
                absent.push(Work {
                    task: Task::CheckAbsence,
                    pending_slot: Some(courier.mark_pending()),
                    reply_to: ReplyTo::Driver,
                });
            }
        }
        self.writer.send(absent);
        self.next_slot = if range.end < end { range.end } else { 0 };
        node.fleet.positions.tidy();
    }
}
