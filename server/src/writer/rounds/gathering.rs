//! The first half of a round: what goes into its log entry, and what must wait.
//!
//! A ping must be judged against all that came before it for its courier. So if an earlier
//! operation on the courier is in this round's log entry, the ping is parked until the next round,
//! and so is everything behind it for that courier. Other couriers are not held up.

use hexrank_engine::{CommandCall, Input, LoggedCommand, Now, Silence, Slot, Tick, ticks};
use hexrank_protocol::{Code, PingRefusal, PingResult, Refusal, Reply};

use super::{Action, FollowUp, RoundRunner, RoundStep, unlogged};
use crate::handoff::{ReplyTo, SearchStage, Task, Work};
use crate::positions::ping::{CheckedPing, PingEffect};
use crate::writer::outage;
use crate::writer::quota::Quota;
use crate::writer::silence::deadlines;

/// An entry takes no more operations once it is this long.
const FULL_ENTRY_LEN: usize = 4 << 20;
/// A round checks this many silent couriers at most, so that commands are still served when half a
/// fleet falls silent at once.
const SILENCES_PER_ROUND: usize = 1024;
/// A ping that arrived in time may still be on its way to the writer. Silence waits this long for it.
const LATE_PING_MS: Tick = 500;

impl RoundRunner {
    /// Returns the round's time, and whether its entry must be logged.
    pub fn gather(&mut self, now: Now, works: &mut Vec<Work>) -> (Now, bool) {
        // A reservation that was made when the whole fleet was already silent must not count as
        // missed.
        let lapsed = self.engine.lapsed_reservation(now.tick).filter(|_| !self.engine.is_frozen());
        let is_outage = lapsed.is_some_and(|made_at| {
            self.outages.explain(
                &self.node.fleet.positions,
                &self.node.clock,
                made_at,
                made_at,
                now.tick,
            )
        });
        let now = self.pass_time(now);
        self.begin(now);
        if self.entry.format() > self.engine.state().format() {
            self.add_own(Input::Settings(Box::new(self.node.config.engine_settings())));
        }
        if is_outage || outage::ended_at(&self.engine, &self.node.clock).is_some() {
            self.add_own(Input::Outage(is_outage));
        }
        let limit = if self.engine.is_frozen() { 0 } else { SILENCES_PER_ROUND };
        let silent = self.silence_timers.take_due(
            &self.engine,
            &self.node.fleet.positions,
            &self.node.clock,
            now.tick,
            limit,
        );
        let checks = silent.into_iter().map(|slot| Work {
            task: Task::CheckSilence,
            pending_slot: Some(slot),
            reply_to: ReplyTo::Driver,
        });
        for work in
            std::mem::take(&mut self.parked).into_iter().chain(works.drain(..)).chain(checks)
        {
            self.admit(work, now);
        }
        (now, self.engine.is_timer_due(now) || self.entry.has_inputs())
    }

    pub(super) fn gather_start(&mut self, now: Now) {
        self.begin(now);
        self.add_own(Input::Start(Box::new(self.node.config.engine_settings())));
    }

    pub(super) fn begin(&mut self, now: Now) {
        self.touched.clear();
        self.candidate_search.begin_round();
        self.quota = Quota::default();
        self.entry.begin(self.shared_format.max(self.engine.state().format()), now);
    }

    fn admit(&mut self, mut work: Work, now: Now) {
        let (subject, is_command) = match &work.task {
            Task::Command { call, .. } => {
                (work.pending_slot.or_else(|| self.engine.implied_courier(&call.command)), true)
            }
            _ => (work.pending_slot, false),
        };
        let must_wait = self.entry.bytes().len() >= FULL_ENTRY_LEN
            || subject
                .and_then(|slot| self.touched.get(&slot))
                .is_some_and(|is_parked| *is_parked || !is_command);
        if must_wait {
            self.touched.extend(subject.map(|slot| (slot, true)));
            return self.parked.push(work);
        }

        if let Task::Command { call, search } = &mut work.task {
            if !self.find_candidates(call, search, now) {
                return self.parked.push(work);
            }
            if let Err(refusal) = self.quota.admit(call, &self.engine, &self.node.config.limits) {
                return self.finish(work.pending_slot, work.reply_to, Some(refusal.into()));
            }
        }

        let Work { task, pending_slot, reply_to } = work;
        let (input, follow_up) = match (task, pending_slot) {
            (Task::Command { call, search }, _) => {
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
                if let Reply::Courier(courier) = &mut reply {
                    self.node.fleet.add_position(
                        courier,
                        self.node.fleet.positions.lock(slot).record,
                        now,
                    );
                }
                return self.finish(pending_slot, reply_to, Some(reply.into()));
            }
            (Task::Ping(ping), Some(slot)) => {
                let areas = self.node.fleet.published.areas.load();
                let effect = CheckedPing::as_ref(&ping).judge(
                    &self.node.fleet.positions.lock(slot),
                    &areas,
                    self.engine.tag_names(),
                );
                match effect {
                    PingEffect::Ignore(result) => {
                        return self.finish(pending_slot, reply_to, Some(result.into()));
                    }
                    PingEffect::Commit(update) => {
                        let answer = self.commit(slot, update, now);
                        return self.finish(pending_slot, reply_to, Some(answer));
                    }
                    PingEffect::Propose(..) if !self.has_room_for(slot) => {
                        let result = PingResult::Refused { cause: PingRefusal::FleetFull };
                        return self.finish(pending_slot, reply_to, Some(result.into()));
                    }
                    PingEffect::Propose(update, report) => {
                        (Some(Input::Report(report)), FollowUp::Commit(Box::new(update)))
                    }
                }
            }
            (Task::CheckSilence, Some(slot)) => (self.silence(slot, now), FollowUp::Nothing),
            (Task::CheckAbsence, Some(slot)) => (self.absence(slot, now), FollowUp::Nothing),
            (_, None) => unreachable!("work on a courier holds that courier"),
        };
        match input {
            Some(input) => {
                self.touched.extend(subject.map(|slot| (slot, false)));
                self.add(input, follow_up, subject, pending_slot, reply_to);
            }
            None => self.finish(pending_slot, reply_to, None),
        }
    }

    fn has_room_for(&mut self, slot: Slot) -> bool {
        self.engine.packed_status(slot).is_known()
            || self.quota.admit_courier(&self.engine, &self.node.config.limits)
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
        let state = (&self.engine, &self.node.fleet);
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
        let courier = self.node.fleet.positions.lock(slot);
        let [expired_at, lost_at] = deadlines(&self.engine, &self.node.clock, &courier)
            .map(|deadline| deadline.filter(|deadline| *deadline < now.tick));
        let deadline = expired_at.into_iter().chain(lost_at).min()?;
        if courier.has_other_pending() && now.tick - deadline < LATE_PING_MS {
            return None;
        }
        if self.outages.explain(
            &self.node.fleet.positions,
            &self.node.clock,
            courier.heard_at(),
            deadline,
            now.tick,
        ) {
            return Some(Input::Outage(true));
        }
        Some(Input::Silence(Box::new(Silence { courier_id: courier.id()?, expired_at, lost_at })))
    }

    fn absence(&self, slot: Slot, now: Now) -> Option<Input> {
        let courier = self.node.fleet.positions.lock(slot);
        let is_absent =
            now.tick - courier.heard_at() >= ticks(self.node.config.couriers.forget_after);
        courier.id().filter(|_| is_absent && self.may_forget).map(Input::Forget)
    }

    /// Adds an input that the server makes by itself, and for which nobody waits.
    fn add_own(&mut self, input: Input) {
        self.add(input, FollowUp::Nothing, None, None, ReplyTo::Driver);
    }

    fn add(
        &mut self,
        input: Input,
        follow_up: FollowUp,
        subject: Option<Slot>,
        pending_slot: Option<Slot>,
        reply_to: ReplyTo,
    ) {
        if let Err(error) = self.entry.push(&input) {
            let answer = unlogged(&input, || Refusal::new(Code::Unavailable, error.to_string()));
            return self.finish(pending_slot, reply_to, answer);
        }
        self.steps.push(RoundStep {
            action: Action::Apply(input, follow_up),
            subject,
            pending_slot,
            reply_to,
        });
    }
}
