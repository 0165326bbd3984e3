//! What a fleet's rounds do only in a cluster: applying other nodes' entries, and gaining or losing
//! the lead.

use hexrank_engine::storage::{Format, Section};
use hexrank_engine::{Input, Slot, Tick};
use hexrank_protocol::{Code, Refusal};

use super::{FleetRounds, Round};
use crate::error::not_leader;
use crate::node::FleetEngine;
use crate::positions::{PositionUpdate, TimedPoint};
use crate::writer::outage::OutageDetector;
use crate::writer::silence::SilenceTimers;

impl FleetRounds {
    /// Applies and publishes a section that nobody here is waiting for.
    pub fn follow(&mut self, round: &Round, format: Format, Section { now, inputs, .. }: &Section) {
        self.is_recording = false;
        self.engine.hint_courier(None);
        self.engine.begin_entry(format, *now);
        self.publish();
        for input in inputs {
            self.apply(round, input);
            if let Input::Report(report) = input
                && let Some(slot) = self.fleet.positions.find(&report.courier_id)
            {
                self.note_report(slot);
            }
        }
        self.end_round(round);
    }

    /// Goes on from a snapshot. The engine must have this fleet's roster.
    pub fn replace(&mut self, FleetEngine { record, engine, .. }: FleetEngine) {
        let has_missed_scrub = engine.scrub_count() > self.engine.scrub_count();
        self.engine = engine;
        self.publish_afresh();
        if has_missed_scrub {
            // The erased couriers' ids are gone, so all who are not known must be taken for erased.
            let fleet = self.fleet.clone();
            self.node
                .scrubs
                .request(&self.fleet.name, move |id| fleet.positions.find(id).is_none());
        }
        self.note_reports();
        if record.settings != self.config.own {
            self.change_settings(record.settings);
        }
    }

    /// Restores every courier's last logged ping time, in a fleet that has no positions yet.
    pub fn note_reports(&self) {
        self.fleet.positions.slots().for_each(|slot| self.note_report(slot));
    }

    fn note_report(&self, slot: Slot) {
        let (mut courier, now) = (self.fleet.positions.lock(slot), self.fleet.clock.now());
        if let Some(update) = PositionUpdate::from_log(&self.engine, slot, courier.record, now) {
            courier.commit(update, now.tick - self.config.position_ttl);
        }
    }

    /// Goes on from the server's time `tick`, to which its clock has just moved by `shift`. Positions
    /// keep their ages.
    pub fn take_over(&mut self, tick: Tick, shift: Tick) {
        let (positions, clock) = (&self.fleet.positions, &self.fleet.clock);
        clock.resume(&self.engine, tick);
        self.fleet.exports.release_expired(Tick::MAX);
        self.silence_timers = SilenceTimers::default();
        (self.outages, self.now.tick) =
            (OutageDetector::new(self.config.outage_over), clock.tick_at(tick));
        for mut courier in positions.slots().map(|slot| positions.lock(slot)) {
            if courier.record.packed_status().is_known() {
                let last = courier.last_update();
                let fix = last.fix.map(|fix| TimedPoint { at: fix.at + shift, ..fix });
                let update = PositionUpdate { heard_at: last.heard_at + shift, fix, ..last };
                courier.commit(update, self.now.tick - self.config.position_ttl);
                self.silence_timers.arm(&self.engine, clock, &courier);
            }
        }
    }

    /// Gives up the section that has been gathered, which may yet be committed, and all that waits.
    pub fn abandon(&mut self, round: &mut Round) {
        self.refuse_all(round, in_doubt, not_leader);
    }

    /// Refuses work that was routed while this node was still the leader.
    pub fn turn_away(&mut self, round: &mut Round) {
        self.refuse_waiting(round, not_leader);
    }
}

fn in_doubt() -> Refusal {
    Refusal::new(Code::InDoubt, "the leader lost its place before it knew the outcome")
}
