//! The thread that saves positions, drops expired ones from the index, proposes long-absent couriers to
//! be forgotten, and has erased ones taken out of the saved positions and the recordings.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use hexrank_engine::{FleetKey, Slot};
use hexrank_persistence::Error;

use crate::handoff::{ReplyTo, Task, Work, WriterQueue};
use crate::node::{Cleaning, Fleet, Node};
use crate::storage::PositionLog;
use crate::{fatal, recorder};

/// One run checks this many couriers of each fleet, so a million take about 15 s.
const COURIERS_PER_RUN: u32 = 32_768;
/// Nobody is forgotten in a fleet that has this many requests with the writer.
const BUSY_BACKLOG: i64 = 1024;

pub struct Maintenance {
    node: Arc<Node>,
    /// A cluster's node has no log of positions, since the nodes give each other the positions
    /// instead.
    position_log: Option<PositionLog>,
    writer: WriterQueue,
    /// Where the next run goes on, in each fleet that one run does not get through.
    next_slots: HashMap<FleetKey, u32>,
    is_failing: bool,
}

impl Maintenance {
    pub fn new(node: Arc<Node>, position_log: Option<PositionLog>, writer: WriterQueue) -> Self {
        Self { node, position_log, writer, next_slots: HashMap::new(), is_failing: false }
    }

    /// Works until `stop` is dropped. The last save is the caller's, once no ping can come.
    pub fn run(mut self, stop: &Receiver<()>) -> Option<PositionLog> {
        let period = Duration::from(self.node.config.storage.save_positions_every);
        let mut started = Instant::now();
        let cleanings = self.node.scrubs.cleanings.clone();
        loop {
            crossbeam_channel::select! {
                recv(stop) -> _ => break,
                recv(cleanings) -> first => self.clean(first.into_iter().chain(cleanings.try_iter()).collect()),
                default(period.saturating_sub(started.elapsed())) => {
                    started = Instant::now();
                    self.run_once();
                }
            }
        }
        self.into_position_log()
    }

    pub fn run_once(&mut self) {
        self.save();
        self.clear_expired();
    }

    pub fn clean(&mut self, cleanings: Vec<Cleaning>) {
        self.position_log.iter_mut().for_each(PositionLog::note_erasure);
        self.save();
        let Some(root) = self.node.config.record.folder.clone() else {
            return self.node.scrubs.note_cleaned(cleanings.len());
        };
        // Going through the recordings may take many seconds, in which positions must still be saved.
        let node = self.node.clone();
        fatal::spawn("cleaning", move || {
            node.recorder.get().inspect(|recorder| recorder.flush());
            for Cleaning { fleet, is_erased } in &cleanings {
                recorder::blank_out(&root, fleet, is_erased);
            }
            node.scrubs.note_cleaned(cleanings.len());
        });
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
        self.node.backups.release_expired(self.node.clock.tick());
        // Forgetting can wait, and must not add to what is waiting.
        let may_forget = self.writer.is_empty() && self.node.is_leading();
        let first_slots = std::mem::take(&mut self.next_slots);
        for fleet in self.node.fleets.all() {
            let first_slot = first_slots.get(&fleet.key).copied().unwrap_or(0);
            self.clear_fleet(&fleet, first_slot, may_forget && fleet.backlog.get() < BUSY_BACKLOG);
        }
    }

    fn clear_fleet(&mut self, fleet: &Fleet, first_slot: u32, may_forget: bool) {
        let (now, end) = (fleet.clock.tick(), fleet.positions.slots().len() as u32);
        fleet.exports.release_expired(now);
        let config = fleet.config.load_full();
        let absent_since = now - config.forget_after;
        let range = first_slot..end.min(first_slot + COURIERS_PER_RUN);
        let mut absent = Vec::new();
        for slot in range.clone().map(Slot) {
            let mut courier = fleet.positions.lock(slot);
            courier.unindex_if_expired(now - config.position_ttl);
            let packed_status = courier.record.packed_status();
            let is_idle = packed_status.is_known()
                && !packed_status.must_be_remembered()
                && !courier.is_pending();
            if is_idle && may_forget && courier.heard_at() <= absent_since {
                absent.push(Work {
                    fleet: fleet.key,
                    task: Task::CheckAbsence,
                    pending_slot: Some(courier.mark_pending()),
                    reply_to: ReplyTo::Driver,
                });
            }
        }
        self.writer.send(absent);
        self.next_slots.extend((range.end < end).then_some((fleet.key, range.end)));
        fleet.positions.tidy();
    }
}
