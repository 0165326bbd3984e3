//! The first half of a round: what goes into the fleet's section of the log entry, and what must wait.
//!
//! A ping must be judged against all that came before it for its courier. So if an earlier
//! operation on the courier is in this round's log entry, the ping is parked until the next round,
//! and so is everything behind it for that courier. Other couriers are not held up, except that nobody
//! joins a queue ahead of a parked ping from the same area. A command on a whole area parks all later pings.

use hexrank_engine::storage::Format;
use hexrank_engine::{
    CommandCall, Entering, FleetKey, Input, LoggedCommand, Now, Role, Silence, Slot, Tick,
};
use hexrank_protocol::{Code, Id, PingRefusal, PingResult, Refusal, Reply};

use super::{Action, FleetRounds, FollowUp, Round, RoundStep, SettingsCause};
use crate::handoff::{ReplyTo, SearchStage, Task, Work};
use crate::positions::ping::{CheckedPing, PingEffect, PingRules};
use crate::writer::quota::{self, Quota};
use crate::writer::silence::deadlines;
use crate::writer::{explanations, outage};

/// A section takes no more operations once it is this long, nor an entry once it is 16 times that.
const FULL_SECTION_LEN: usize = 4 << 20;
/// A round checks this many silent couriers at most, so that commands are still served when half a
/// fleet falls silent at once.
const SILENCES_PER_ROUND: usize = 1024;
/// A ping that arrived in time may still be on its way to the writer. Silence waits this long for it.
const LATE_PING_MS: Tick = 500;

impl FleetRounds {
    /// Takes the parked work and up to `max_len` more. Returns whether the entry must be logged.
    pub fn gather(&mut self, round: &mut Round, server_now: Now, max_len: usize) -> bool {
        // A reservation that was made when the whole fleet was already silent must not count as
        // missed.
        let (positions, clock) = (&self.fleet.positions, &self.fleet.clock);
        let tick = clock.tick_at(server_now.tick);
        let lapsed = self.engine.lapsed_reservation(tick).filter(|_| !self.engine.is_frozen());
        let is_outage = lapsed
            .is_some_and(|made_at| self.outages.explain(positions, clock, made_at, made_at, tick));
        let now = self.begin(round, server_now);
        if self.is_recording {
            self.record_trouble(None);
        }
        if round.entry.format() > self.engine.state().format() {
            self.unlogged_settings.get_or_insert(SettingsCause::Change);
        }
        self.add_settings(round);
        if is_outage || outage::ended_at(&self.engine, &self.fleet.clock).is_some() {
            self.add_own(round, Input::Outage(is_outage));
        }
        if let Some(erased_at) = self.engine.oldest_erasure() {
            let through = self.fleet.clock.tick_at(self.node.scrubs.due_through(server_now.tick));
            if erased_at <= through {
                self.add_own(round, Input::Scrub(through));
            }
        }
        let limit = if self.engine.is_frozen() { 0 } else { SILENCES_PER_ROUND.min(max_len) };
        let (fleet, positions, clock) = (self.fleet.key, &self.fleet.positions, &self.fleet.clock);
        let silent = self.silence_timers.take_due(&self.engine, positions, clock, now.tick, limit);
        let checks = silent.into_iter().map(|slot| Work {
            fleet,
            task: Task::CheckSilence,
            pending_slot: Some(slot),
            reply_to: ReplyTo::Driver,
        });
        let (parked, mut arrived) =
            (std::mem::take(&mut self.parked), std::mem::take(&mut self.arrived));
        for work in
            parked.into_iter().chain(arrived.drain(..max_len.min(arrived.len()))).chain(checks)
        {
            self.admit(round, work, now);
        }
        self.arrived = arrived;
        self.end_section(round, self.engine.is_timer_due(now) || round.entry.section_len() > 0)
    }

    pub fn gather_start(&mut self, round: &mut Round, server_now: Now) -> bool {
        self.begin(round, server_now);
        self.record_trouble(Some(self.engine.state().now.wall));
        self.unlogged_settings = Some(SettingsCause::Start);
        self.add_settings(round);
        self.end_section(round, round.entry.section_len() > 0)
    }

    pub fn gather_time(&mut self, round: &mut Round, server_now: Now) -> bool {
        self.begin(round, server_now);
        self.end_section(round, true)
    }

    fn begin(&mut self, round: &mut Round, server_now: Now) -> Now {
        self.pass_time(server_now);
        self.touched.clear();
        self.parked_in.clear();
        self.has_area_command = false;
        self.is_recording = self.node.recorder.get().is_some();
        self.candidate_search.begin_round();
        self.quota = Quota::default();
        round.entry.begin_section(self.fleet.key, self.now);
        self.now
    }

    /// The default fleet's section holds the server's time, and so stays in any case.
    fn end_section(&mut self, round: &mut Round, must_log: bool) -> bool {
        self.has_section = must_log || self.fleet.key == FleetKey::DEFAULT;
        if !self.has_section {
            round.entry.drop_section();
        }
        must_log
    }

    fn add_settings(&mut self, round: &mut Round) {
        let Some(cause) = self.unlogged_settings.take() else { return };
        let settings = Box::new(self.config.engine.clone());
        self.add_own(
            round,
            match cause {
                SettingsCause::Start => Input::Start(settings),
                SettingsCause::Change => Input::Settings(settings),
            },
        );
    }

    fn admit(&mut self, round: &mut Round, mut work: Work, now: Now) {
        let (subject, is_command) = match &work.task {
            Task::Command { call, .. } => {
                (work.pending_slot.or_else(|| self.engine.implied_courier(&call.command)), true)
            }
            _ => (work.pending_slot, false),
        };
        let must_wait = round.entry.section_len() >= FULL_SECTION_LEN
            || round.entry.bytes().len() >= 16 * FULL_SECTION_LEN
            || (self.has_area_command && matches!(work.task, Task::Ping(_)))
            || subject
                .and_then(|slot| self.touched.get(&slot))
                .is_some_and(|is_parked| *is_parked || !is_command);
        if must_wait {
            return self.park(work, subject);
        }

        if let Task::Command { call, search } = &mut work.task {
            if !self.find_candidates(call, search, now) {
                return self.parked.push(work);
            }
            if let Err(refusal) = self.admit_command(call) {
                return self.finish(round, work.pending_slot, work.reply_to, Some(refusal.into()));
            }
        }

        let Work { task, pending_slot, reply_to, .. } = work;
        let (input, follow_up) = match (task, pending_slot) {
            (Task::Command { mut call, search }, _) => {
                if let LoggedCommand::SetQueue(queue) = &mut call.command {
                    queue.gone =
                        explanations::gone_from(&queue.request, &self.engine, &self.fleet, now);
                }
                self.has_area_command |= call.command.changes_whole_area();
                (Some(Input::Call(call)), FollowUp::Command(search))
            }
            (Task::Query { read, .. }, None) => {
                return self.steps.push(RoundStep {
                    action: Action::Query(read),
                    subject,
                    pending_slot,
                    reply_to,
                });
            }
            (Task::Query { read, .. }, Some(slot)) => {
                let mut reply = read(&self.engine, now);
                match &mut reply {
                    Reply::Courier(courier) => self.fleet.add_position(courier, slot, now),
                    Reply::Place(place) => {
                        explanations::explain_place(place, slot, &self.engine, &self.fleet, now)
                    }
                    _ => {}
                }
                return self.finish(round, pending_slot, reply_to, Some(reply.into()));
            }
            (Task::Ping(ping), Some(slot)) => return self.admit_ping(round, ping, slot, reply_to),
            (Task::CheckSilence, Some(slot)) => (self.silence(slot, now), FollowUp::Nothing),
            (Task::CheckAbsence, Some(slot)) => {
                (self.absence(slot, now).filter(|_| round.may_forget), FollowUp::Nothing)
            }
            (Task::AuditNodeChange(change, sender), _) => {
                (Some(Input::NodeChange(change)), FollowUp::Notify(sender))
            }
            (_, None) => unreachable!("work on a courier holds that courier"),
        };
        match input {
            Some(input) => {
                self.touched.extend(subject.map(|slot| (slot, false)));
                self.add(round, input, follow_up, subject, pending_slot, reply_to);
            }
            None => self.finish(round, pending_slot, reply_to, None),
        }
    }

    fn park(&mut self, work: Work, subject: Option<Slot>) {
        if let Task::Ping(ping) = &work.task
            && let Some(point) = ping.0.point
        {
            self.parked_in.extend(
                self.fleet.published.areas.load().winner(point, |_| true).map(|area| area.key),
            );
        }
        self.touched.extend(subject.map(|slot| (slot, true)));
        self.parked.push(work);
    }

    fn admit_ping(
        &mut self,
        round: &mut Round,
        sent: Box<(CheckedPing, Option<Id>)>,
        slot: Slot,
        reply_to: ReplyTo,
    ) {
        let (areas, fences) =
            (self.fleet.published.areas.load(), self.fleet.published.fences.load());
        let mut courier = self.fleet.positions.lock(slot);
        self.publisher.publish_fences_of_newcomer(&mut courier, &self.engine);
        let rules =
            PingRules { areas: &areas, fences: &fences, max_speed_mps: self.config.max_speed_mps };
        let effect = sent.0.as_ref().judge(&courier, rules);
        drop(courier);
        let result = match effect {
            PingEffect::Ignore(result) => {
                self.record_ping(sent.0, slot);
                result
            }
            PingEffect::Stale { is_sign_of_life } => {
                self.fleet.positions.lock(slot).note_stale(sent.0.arrival.tick, is_sign_of_life);
                self.record_ping(sent.0, slot);
                PingResult::Stale
            }
            PingEffect::Commit(accepted) => self.commit(slot, sent.0, accepted),
            PingEffect::Propose(_, report) if matches!(report.transitions.entering, Some(Entering::Join(area)) if self.parked_in.contains(&area)) =>
            {
                let work = Work {
                    fleet: self.fleet.key,
                    task: Task::Ping(sent),
                    pending_slot: Some(slot),
                    reply_to,
                };
                return self.park(work, Some(slot));
            }
            PingEffect::Propose(..) if !self.has_room_for(slot) => {
                PingResult::Refused { cause: PingRefusal::FleetFull }
            }
            PingEffect::Propose(accepted, mut report) => {
                let (ping, token) = *sent;
                (report.evidence, report.token) =
                    (explanations::evidence(&ping, &report, slot, &self.engine, &areas), token);
                // A late place has no room in format 1, so the courier joins at the tail.
                report.joined_at.take_if(|_| round.entry.format() == Format::V1);
                self.touched.insert(slot, false);
                let follow_up = FollowUp::Commit(Box::new((ping, accepted)));
                return self.add(
                    round,
                    Input::Report(report),
                    follow_up,
                    Some(slot),
                    Some(slot),
                    reply_to,
                );
            }
        };
        self.finish(round, Some(slot), reply_to, Some(result.into()));
    }

    #[inline]
    fn admit_command(&mut self, call: &CommandCall) -> Result<(), Refusal> {
        // A copy of an earlier call must get that call's outcome.
        if call.command.role() == Role::Admin && !self.engine.is_repeat(call) {
            quota::admit_admin(&self.node, &self.fleet, &call.command)?;
        }
        self.quota.admit(call, &self.engine, &self.config.limits)
    }

    fn has_room_for(&mut self, slot: Slot) -> bool {
        self.engine.packed_status(slot).is_known()
            || self.quota.admit_courier(&self.engine, &self.config.limits)
    }

    /// Adds what the command needs to know of positions. Returns false if it must wait a round for
    /// that.
    fn find_candidates(
        &mut self,
        call: &mut CommandCall,
        stage: &mut SearchStage,
        now: Now,
    ) -> bool {
        let LoggedCommand::OfferNearest(offer) = &mut call.command else { return true };
        // What this round is yet to apply may free a courier. Waiting once lets the search see it.
        let more_may_come = !self.steps.is_empty() || self.engine.is_timer_due(now);
        let state = (&self.engine, &*self.fleet);
        let Some((found, slots)) =
            self.candidate_search.find(&offer.request, stage, state, now, more_may_come)
        else {
            return false;
        };
        for slot in slots {
            self.touched.entry(slot).or_insert(false);
        }
        offer.found = found;
        true
    }

    fn silence(&mut self, slot: Slot, now: Now) -> Option<Input> {
        let courier = self.fleet.positions.lock(slot);
        let [expired_at, lost_at, exited_at] = deadlines(&self.engine, &self.fleet.clock, &courier)
            .map(|deadline| deadline.filter(|deadline| *deadline < now.tick));
        let deadline = [expired_at, lost_at, exited_at].into_iter().flatten().min()?;
        if courier.has_other_pending() && now.tick - deadline < LATE_PING_MS {
            return None;
        }
        if self.outages.explain(
            &self.fleet.positions,
            &self.fleet.clock,
            courier.heard_at(),
            deadline,
            now.tick,
        ) {
            return Some(Input::Outage(true));
        }
        Some(Input::Silence(Box::new(Silence {
            courier_id: courier.id()?,
            expired_at,
            lost_at,
            exited_at,
            heard_at: expired_at.map(|_| courier.heard_at()),
        })))
    }

    fn absence(&self, slot: Slot, now: Now) -> Option<Input> {
        let courier = self.fleet.positions.lock(slot);
        let is_absent = now.tick - courier.heard_at() >= self.config.forget_after;
        courier.id().filter(|_| is_absent).map(Input::Forget)
    }

    /// Adds an input that the server makes by itself, and for which nobody waits.
    fn add_own(&mut self, round: &mut Round, input: Input) {
        self.add(round, input, FollowUp::Nothing, None, None, ReplyTo::Driver);
    }

    fn add(
        &mut self,
        round: &mut Round,
        mut input: Input,
        follow_up: FollowUp,
        subject: Option<Slot>,
        pending_slot: Option<Slot>,
        reply_to: ReplyTo,
    ) {
        if round.entry.format() == Format::V1 {
            input.forget_explanations();
        }
        if let Err(error) = round.entry.push(&input) {
            let answer =
                self.unlogged(&input, || Refusal::new(Code::Unavailable, error.to_string()));
            return self.finish(round, pending_slot, reply_to, answer);
        }
        self.steps.push(RoundStep {
            action: Action::Apply(input, follow_up),
            subject,
            pending_slot,
            reply_to,
        });
    }
}
