//! The thread that saves positions and clears away what couriers have left behind.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use hexrank_persistence::Error;

use super::TraceLog;
use crate::clock::ticks;
use crate::fatal;
use crate::node::{Intake, Node, ReplyTo, Task, Work};
use crate::positions::Slot;

/// Couriers looked at in one turn: a million are gone through in about 15 s.
const TURN_LEN: u32 = 32_768;

pub struct Housekeeper {
    node: Arc<Node>,
    /// A cluster's nodes give each other the positions instead.
    traces: Option<TraceLog>,
    writer: Intake,
    next_slot: u32,
    is_failing: bool,
}

impl Housekeeper {
    pub fn new(node: Arc<Node>, traces: Option<TraceLog>, writer: Intake) -> Self {
        Self { node, traces, writer, next_slot: 0, is_failing: false }
    }

    /// Works until `stop` is dropped. The last save is the caller's, once no ping can come.
    pub fn run(mut self, stop: &Receiver<()>) -> Option<TraceLog> {
        let period = Duration::from(self.node.config.storage.save_positions_every);
        let mut started = Instant::now();
        while stop.recv_deadline(started + period) == Err(RecvTimeoutError::Timeout) {
            started = Instant::now();
            self.take_turn();
        }
        self.into_traces()
    }

    pub fn take_turn(&mut self) {
        self.save();
        self.tidy();
    }

    pub fn into_traces(self) -> Option<TraceLog> {
        self.traces
    }

    fn save(&mut self) {
        let was_failing = std::mem::take(&mut self.is_failing);
        match self.traces.as_mut().map_or(Ok(()), TraceLog::save) {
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

    /// Reads check expiry themselves. This only keeps the index small and memory bounded.
    fn tidy(&mut self) {
        let node = &*self.node;
        let (now, end) = (node.clock.tick(), node.fleet.slots().len() as u32);
        node.exports.release_expired(now);
        node.backups.release_expired(now);
        let absent_since = now - ticks(node.config.couriers.forget_after);
        let turn = self.next_slot..end.min(self.next_slot + TURN_LEN);
        // Forgetting can wait, and must not add to what is waiting.
        let may_forget = self.writer.is_empty() && node.is_leading();
        let mut absent = Vec::new();
        for slot in turn.clone().map(Slot) {
            let mut courier = node.fleet.lock(slot);
            courier.unindex_if_expired(now - node.position_ttl());
            let standing = courier.record.standing();
            let is_idle = standing.is_known() && !standing.is_engaged() && !courier.is_pending();
            if is_idle && may_forget && courier.heard_at() <= absent_since {
                absent.push(Work {
                    task: Task::CheckAbsence,
                    held: Some(courier.hold()),
                    reply_to: ReplyTo::Driver,
                });
            }
        }
        self.writer.send(absent);
        self.next_slot = if turn.end < end { turn.end } else { 0 };
        if self.next_slot == 0 {
            node.fleet.prune();
        }
    }
}
