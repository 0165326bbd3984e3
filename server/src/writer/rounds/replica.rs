//! What the rounds do only in a cluster: applying other nodes' entries, and gaining or losing the
//! lead.

use std::io;

use hexrank_engine::storage::{Format, LogEntry, read_entry};
use hexrank_engine::{Engine, Input, Now, Slot, Tick};
use hexrank_protocol::{Code, Refusal};

use super::{Action, RoundRunner, RoundStep};
use crate::error::not_leader;
use crate::handoff::{Answer, Task, Work};
use crate::positions::{PositionUpdate, TimedPoint};
use crate::writer::outage::OutageDetector;
use crate::writer::silence::SilenceTimers;

impl RoundRunner {
    /// Returns the log entry of the round that has been gathered.
    pub fn entry(&self) -> &LogEntry {
        &self.entry
    }

    /// Applies and publishes an entry that nobody here is waiting for. Returns whether it holds more
    /// than its time.
    pub fn follow(&mut self, format: Format, entry: &[u8]) -> io::Result<bool> {
        let (now, inputs) = read_entry(format, entry)?;
        self.engine.hint_courier(None);
        self.engine.begin_entry(format, now);
        self.publish();
        for input in &inputs {
            self.apply(input);
            if let Input::Report(report) = input
                && let Some(slot) = self.node.fleet.positions.find(&report.courier_id)
            {
                self.note_report(slot);
            }
        }
        self.end_round();
        Ok(!inputs.is_empty())
    }

    /// Goes on from a snapshot. `engine` must have the node's roster.
    pub fn replace(&mut self, engine: Engine) {
        self.engine = engine;
        self.publish_afresh();
        self.note_reports();
    }

    /// Restores every courier's last logged ping time, on a node that has no positions yet.
    pub fn note_reports(&self) {
        self.node.fleet.positions.slots().for_each(|slot| self.note_report(slot));
    }

    /// A ping that was logged as a decision stays the latest, even if its position never comes.
    fn note_report(&self, slot: Slot) {
        let (mut courier, event_ts) =
            (self.node.fleet.positions.lock(slot), self.engine.reported_at(slot));
        if courier.record.packed_status().is_known() && courier.record.event_ts() < event_ts {
            let heard_at = self.node.clock.tick();
            courier.commit(PositionUpdate { event_ts, heard_at, fix: None, run: None }, heard_at);
        }
    }

    /// Sets the clock to the last entry's time, as a start does, and gathers the round of a start.
    /// Positions keep their ages.
    pub fn take_over(&mut self) -> Now {
        let (node, last) = (self.node.clone(), self.engine.state().now);
        let shift = node.clock.go_on_from(last);
        node.fleet.exports.release_expired(Tick::MAX);
        (self.silence_timers, self.outages, self.last_tick) = (
            SilenceTimers::default(),
            OutageDetector::new(node.config.couriers.outage_over),
            last.tick,
        );
        for mut courier in node.fleet.positions.slots().map(|slot| node.fleet.positions.lock(slot))
        {
            if courier.record.packed_status().is_known() {
                let PositionUpdate { event_ts, heard_at, fix, run } = courier.last_update();
                let fix = fix.map(|fix| TimedPoint { at: fix.at + shift, ..fix });
                let update = PositionUpdate { event_ts, heard_at: heard_at + shift, fix, run };
                courier.commit(update, last.tick - node.fleet.position_ttl);
                self.silence_timers.arm(&self.engine, &node.clock, &courier);
            }
        }
        let now = node.clock.now();
        self.gather_start(now);
        now
    }

    /// Gives up the round that has been gathered, whose entry may yet be committed, and all that is parked.
    pub fn abandon(&mut self) {
        for RoundStep { action, pending_slot, reply_to, .. } in std::mem::take(&mut self.steps) {
            let answer = match action {
                Action::Apply(Input::Call(_), _) => Some(in_doubt()),
                Action::Apply(Input::Report(_), _) | Action::Query(_) => Some(not_leader().into()),
                Action::Apply(..) => None,
            };
            self.finish(pending_slot, reply_to, answer);
        }
        let parked = std::mem::take(&mut self.parked);
        self.turn_away(parked);
    }

    /// Refuses work that was routed while this node was still the leader.
    pub fn turn_away(&mut self, works: impl IntoIterator<Item = Work>) {
        for Work { task, pending_slot, reply_to } in works {
            let is_awaited =
                matches!(task, Task::Ping(_) | Task::Query { .. } | Task::Command { .. });
            self.finish(pending_slot, reply_to, is_awaited.then(|| not_leader().into()));
        }
        self.end_round();
    }
}

fn in_doubt() -> Answer {
    Refusal::new(Code::InDoubt, "the leader lost its place before it knew the outcome").into()
}
