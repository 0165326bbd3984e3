//! Runs the writer's rounds without a thread, a socket or a clock of its own, so that the server,
//! `replay` and the tests all run the same code.

mod gathering;
mod replica;

use std::sync::Arc;

use foldhash::HashMap;
use hexrank_engine::storage::{Format, LogEntry};
use hexrank_engine::{Applied, Engine, Input, Now, Slot, Tick};
use hexrank_protocol::{Code, PingResult, Refusal};

use super::candidates::CandidateSearch;
use super::outage::{self, OutageDetector};
use super::publisher::Publisher;
use super::quota::Quota;
use super::silence::SilenceTimers;
use crate::handoff::{Answer, EngineRead, ReplyTo, SearchStage, Task, Work};
use crate::metrics::BatchCounts;
use crate::node::Node;
use crate::positions::{PREFETCH_LEN, PositionUpdate};

pub struct RoundRunner {
    node: Arc<Node>,
    engine: Engine,
    publisher: Publisher,
    silence_timers: SilenceTimers,
    candidate_search: CandidateSearch,
    quota: Quota,
    outages: OutageDetector,
    /// The time of the last call to [`pass_time`](Self::pass_time).
    last_tick: Tick,
    parked: Vec<Work>,
    /// The couriers with an operation in this round, and whether one of theirs is parked.
    touched: HashMap<Slot, bool>,
    steps: Vec<RoundStep>,
    entry: LogEntry,
    /// The newest format that every node is known to read. No entry is written in a newer one,
    /// unless an earlier entry was.
    pub shared_format: Format,
    counts: BatchCounts,
    /// How many requests this round has answered.
    answered: i64,
    /// This is false while a snapshot is reading ids from the roster.
    pub may_forget: bool,
    /// Couriers who were forgotten during a snapshot. They stay pending, so that their ids stay in
    /// the roster.
    kept: Vec<Slot>,
    /// The answers that the caller must deliver after each round.
    pub answers: Vec<(ReplyTo, Answer)>,
}

struct RoundStep {
    action: Action,
    /// The courier that the step is most likely to change.
    subject: Option<Slot>,
    pending_slot: Option<Slot>,
    reply_to: ReplyTo,
}

enum Action {
    Apply(Input, FollowUp),
    Query(EngineRead),
}

/// What the round keeps for after an input has been applied.
enum FollowUp {
    Nothing,
    /// The input is a ping's report. If it is taken, the ping's position is stored too.
    Commit(Box<PositionUpdate>),
    /// The input is a command. If its search turns out to be outdated, it goes into the next round.
    Command(SearchStage),
}

impl RoundRunner {
    /// Publishes all of the engine's state to `node`.
    pub fn new(node: Arc<Node>, engine: Engine) -> Self {
        let mut rounds = Self {
            outages: OutageDetector::new(node.config.couriers.outage_over),
            last_tick: engine.state().now.tick,
            node,
            engine,
            publisher: Publisher::default(),
            silence_timers: SilenceTimers::default(),
            candidate_search: CandidateSearch::default(),
            quota: Quota::default(),
            parked: Vec::new(),
            touched: HashMap::default(),
            steps: Vec::new(),
            entry: LogEntry::default(),
            shared_format: Format::NEWEST,
            counts: BatchCounts::default(),
            answered: 0,
            may_forget: true,
            kept: Vec::new(),
            answers: Vec::new(),
        };
        rounds.publish_afresh();
        rounds
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub fn has_parked(&self) -> bool {
        !self.parked.is_empty()
    }

    /// Returns when a round is due even if no work arrives.
    pub fn next_wake(&self) -> Option<Tick> {
        let due = [
            self.engine.next_deadline(),
            self.silence_timers.next_due().filter(|_| !self.engine.is_frozen()),
            outage::ended_at(&self.engine, &self.node.clock),
        ];
        due.into_iter().flatten().min()
    }

    /// Counts the time since the last call as excused if expiry is frozen, and returns `now` with
    /// all the excused time so far.
    pub fn pass_time(&mut self, now: Now) -> Now {
        let since = std::mem::replace(&mut self.last_tick, now.tick);
        if self.engine.is_frozen() {
            self.node.clock.note_trouble(since, now.tick);
        }
        Now { excused: self.node.clock.excused(), ..now }
    }

    /// Runs the next round that is due before `until`, at its own time, and says whether there was
    /// one. It is for a caller whose clock moves in leaps.
    pub fn wake_before(&mut self, until: Now, log: impl FnOnce(&LogEntry) -> bool) -> bool {
        let Some(wake) = self.next_wake().filter(|wake| *wake <= until.tick) else { return false };
        let tick = wake.max(self.last_tick);
        self.round(Now { tick, wall: until.wall_at(tick), ..until }, &mut Vec::new(), log);
        true
    }

    /// Frees expired records, more of them if there is time to spare or a limit is reached.
    pub fn sweep(&mut self, now: Tick, is_idle: bool) {
        self.engine.sweep(now, if is_idle || self.quota.has_refused { 1024 } else { 0 });
    }

    /// Logs and applies the node's settings.
    pub fn start(&mut self, now: Now, log: impl FnOnce(&LogEntry) -> bool) {
        self.gather_start(now);
        self.conclude(now, true, log);
    }

    /// Logs the time alone, so that a restart goes on from it.
    pub fn mark_time(&mut self, now: Now, log: impl FnOnce(&LogEntry) -> bool) {
        let now = self.pass_time(now);
        self.begin(now);
        self.conclude(now, true, log);
    }

    /// Does `works` and whatever is due. `log` makes an entry durable, or says that it cannot.
    pub fn round(&mut self, now: Now, works: &mut Vec<Work>, log: impl FnOnce(&LogEntry) -> bool) {
        let (now, must_log) = self.gather(now, works);
        self.conclude(now, must_log, log);
    }

    /// Logs the gathered entry, applies it, publishes the changes and gives the answers. In that
    /// order, nothing is shown that a crash could undo.
    pub fn conclude(&mut self, now: Now, must_log: bool, log: impl FnOnce(&LogEntry) -> bool) {
        let is_durable = must_log && log(&self.entry);
        if is_durable {
            self.engine.begin_entry(self.entry.format(), now);
            self.publish();
        }
        let mut steps = std::mem::take(&mut self.steps);
        let mut rest = steps.drain(..);
        for done in 0.. {
            if done % PREFETCH_LEN == 0 {
                self.prefetch(
                    rest.as_slice().iter().take(PREFETCH_LEN).filter_map(|step| step.subject),
                );
            }
            let Some(RoundStep { action, subject, pending_slot, reply_to }) = rest.next() else {
                break;
            };
            self.engine.hint_courier(subject);
            let answer = match action {
                Action::Query(read) => Some(read(&self.engine, now).into()),
                Action::Apply(input, _) if !is_durable => unlogged(&input, disk_full),
                Action::Apply(input, follow_up) => match (self.apply(&input), input, follow_up) {
                    (Applied::Command(outcome), ..) => Some(Answer::Command(outcome)),
                    (Applied::PingRefused(cause), ..) => Some(PingResult::Refused { cause }.into()),
                    (Applied::Done, _, FollowUp::Commit(update)) => {
                        pending_slot.map(|slot| self.commit(slot, *update, now))
                    }
                    (Applied::SearchOutdated, Input::Call(call), FollowUp::Command(search)) => {
                        let task = Task::Command { call, search };
                        self.parked.push(Work { task, pending_slot, reply_to });
                        continue;
                    }
                    (Applied::Done | Applied::SearchOutdated, ..) => None,
                },
            };
            self.finish(pending_slot, reply_to, answer);
        }
        drop(rest);
        self.steps = steps;
        self.end_round();
    }

    fn prefetch(&self, slots: impl Iterator<Item = Slot> + Clone) {
        slots.clone().for_each(|slot| self.engine.prefetch(slot));
        self.node.fleet.positions.prefetch_changes(slots);
    }

    #[inline]
    fn apply(&mut self, input: &Input) -> Applied {
        if let (Input::Forget(courier_id), false) = (input, self.may_forget) {
            self.kept.extend(
                self.node
                    .fleet
                    .positions
                    .lock_known(courier_id, None)
                    .map(|mut courier| courier.mark_pending()),
            );
        }
        let applied = self.engine.apply(input);
        self.publish();
        applied
    }

    #[inline]
    fn publish(&mut self) {
        let Node { fleet, clock, .. } = &*self.node;
        self.engine.changes().iter().for_each(|change| self.candidate_search.note(change));
        self.publisher.publish(&mut self.engine, fleet, clock, &mut self.silence_timers);
    }

    fn publish_afresh(&mut self) {
        let Node { fleet, clock, .. } = &*self.node;
        self.publisher.publish_afresh(&mut self.engine, fleet, clock, &mut self.silence_timers);
        self.finish_publishing();
    }

    fn finish_publishing(&mut self) {
        if self.publisher.finish_round(&self.engine, &self.node.fleet.published) {
            self.node.feed.announce_events();
        }
        self.node.metrics.record_counts(&self.engine.counts());
    }

    fn end_round(&mut self) {
        if self.may_forget {
            self.kept
                .drain(..)
                .for_each(|slot| self.node.fleet.positions.lock(slot).finish_pending());
        }
        self.finish_publishing();
        self.node.admission.backlog.used.subtract(std::mem::take(&mut self.answered));
        self.node.metrics.flush(&mut self.counts);
    }

    fn commit(&self, slot: Slot, update: PositionUpdate, now: Now) -> Answer {
        let position_ttl = self.node.fleet.position_ttl;
        self.node.clock.note_heard(now.tick);
        self.node.fleet.positions.lock(slot).commit(update, now.tick - position_ttl);
        update.result(position_ttl).into()
    }

    fn finish(&mut self, pending_slot: Option<Slot>, reply_to: ReplyTo, answer: Option<Answer>) {
        if let Some(slot) = pending_slot {
            let mut courier = self.node.fleet.positions.lock(slot);
            // Work without an answer may be a check for silence, which has removed the courier's
            // timer.
            if answer.is_none() {
                self.silence_timers.arm(&self.engine, &self.node.clock, &courier);
            }
            courier.finish_pending();
        }
        if let Some(answer) = answer {
            answer.count(&self.node.metrics, &mut self.counts);
            self.answers.push((reply_to, answer));
            self.answered += 1;
        }
    }
}

/// The answer for an input that could not be logged, if anybody is waiting for one.
fn unlogged(input: &Input, refusal: impl FnOnce() -> Refusal) -> Option<Answer> {
    match input {
        Input::Report(_) => Some(PingResult::Busy.into()),
        Input::Call(_) => Some(refusal().into()),
        Input::Start(_)
        | Input::Settings(_)
        | Input::Silence(_)
        | Input::Forget(_)
        | Input::Outage(_) => None,
    }
}

fn disk_full() -> Refusal {
    let message = "the server cannot write its log, most likely for lack of disk space";
    Refusal::new(Code::Unavailable, message)
}
