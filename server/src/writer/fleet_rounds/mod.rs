//! One fleet's part in the writer's rounds: its engine, its waiting work, and its section of each
//! log entry.

mod gathering;
mod recording;
mod replica;

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use hexrank_engine::storage::LogEntry;
use hexrank_engine::{Applied, AreaKey, CommandCall, Engine, Input, Now, Role, Slot, Tick};
use hexrank_protocol::{Code, FleetSettings, Id, PingResult, Refusal};
use tokio::sync::oneshot;

use super::candidates::CandidateSearch;
use super::outage::{self, OutageDetector};
use super::publisher::Publisher;
use super::quota::Quota;
use super::silence::SilenceTimers;
use crate::config::FleetConfig;
use crate::handoff::{Answer, EngineRead, ReplyTo, SearchStage, Task, Work};
use crate::metrics::BatchCounts;
use crate::node::{Fleet, FleetEngine, Node};
use crate::positions::ping::{Accepted, CheckedPing};
use crate::positions::{PREFETCH_LEN, Roster};
use crate::storage::HasEngine;
use recording::SeenTrouble;

/// What the fleets of one round share.
pub struct Round {
    pub entry: LogEntry,
    /// This is false while a snapshot is reading ids from the rosters.
    pub may_forget: bool,
    pub answers: Vec<(ReplyTo, Answer)>,
}

pub struct FleetRounds {
    node: Arc<Node>,
    pub fleet: Arc<Fleet>,
    config: Arc<FleetConfig>,
    engine: Engine,
    publisher: Publisher,
    silence_timers: SilenceTimers,
    candidate_search: CandidateSearch,
    quota: Quota,
    outages: OutageDetector,
    /// The fleet's time, as of the last call to [`pass_time`](Self::pass_time).
    now: Now,
    unlogged_settings: Option<SettingsCause>,
    /// The work that no round has looked at yet, and the work that one has put off.
    arrived: VecDeque<Work>,
    parked: Vec<Work>,
    /// The couriers with an operation in this round, and whether one of theirs is parked.
    touched: HashMap<Slot, bool>,
    /// The areas that this round's parked pings are in.
    parked_in: HashSet<AreaKey>,
    /// This round has a command that may change what any courier's ping means.
    has_area_command: bool,
    steps: Vec<RoundStep>,
    /// Whether this round's entry has a section for the fleet.
    has_section: bool,
    counts: BatchCounts,
    /// How many requests this round has answered.
    answered: i64,
    /// Couriers who were forgotten or erased during a snapshot. They stay pending, so that their ids stay in
    /// the roster.
    kept: Vec<Slot>,
    /// Only the node that gathers a round records it.
    is_recording: bool,
    seen_trouble: SeenTrouble,
    /// The wake under which the runner of the rounds has filed the fleet.
    pub scheduled_at: Option<Tick>,
}

/// Why the fleet's settings must be logged.
#[derive(Clone, Copy)]
enum SettingsCause {
    Start,
    Change,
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
    Commit(Box<(CheckedPing, Accepted)>),
    /// The input is a command. If its search turns out to be outdated, it goes into the next round.
    Command(SearchStage),
    /// The input is a change to the cluster, which is made only once it is in the audit.
    Notify(oneshot::Sender<()>),
}

impl Default for Round {
    fn default() -> Self {
        Self { entry: LogEntry::default(), may_forget: true, answers: Vec::new() }
    }
}

impl FleetRounds {
    /// Publishes all of the engine's state. The fleet goes on from the server's time `tick`.
    pub fn new(node: Arc<Node>, loaded: FleetEngine, tick: Tick) -> Self {
        let fleet = Arc::new(Fleet::new(&node.config, node.clock.clone(), &loaded, tick));
        let config = fleet.config.load_full();
        let mut rounds = Self {
            outages: OutageDetector::new(config.outage_over),
            now: fleet.clock.at(Now { tick, ..loaded.engine.state().now }),
            node,
            fleet,
            config,
            engine: loaded.engine,
            publisher: Publisher::default(),
            silence_timers: SilenceTimers::default(),
            candidate_search: CandidateSearch::default(),
            quota: Quota::default(),
            unlogged_settings: Some(SettingsCause::Start),
            arrived: VecDeque::new(),
            parked: Vec::new(),
            touched: HashMap::default(),
            parked_in: HashSet::default(),
            has_area_command: false,
            steps: Vec::new(),
            has_section: false,
            counts: BatchCounts::default(),
            answered: 0,
            kept: Vec::new(),
            is_recording: false,
            seen_trouble: SeenTrouble::default(),
            scheduled_at: None,
        };
        rounds.publish_afresh();
        rounds
    }

    pub fn accept(&mut self, works: impl Iterator<Item = Work>) {
        self.arrived.extend(works);
    }

    pub fn has_waiting(&self) -> bool {
        !self.parked.is_empty() || !self.arrived.is_empty()
    }

    /// Returns when a round is due even if no work arrives, in the server's time.
    pub fn next_wake(&self) -> Option<Tick> {
        let due = [
            self.unlogged_settings.map(|_| self.now.tick),
            self.engine.next_deadline(),
            self.silence_timers.next_due().filter(|_| !self.engine.is_frozen()),
            outage::ended_at(&self.engine, &self.fleet.clock),
        ];
        let of_server = |tick| self.fleet.clock.server_tick_at(tick);
        let scrub = self.engine.oldest_erasure().map(|at| self.node.scrubs.due_at(of_server(at)));
        due.into_iter().flatten().min().map(of_server).into_iter().chain(scrub).min()
    }

    /// The server's time of the last call to [`pass_time`](Self::pass_time).
    pub fn last_tick(&self) -> Tick {
        self.fleet.clock.server_tick_at(self.now.tick)
    }

    /// Moves on to the server's time `now`. The time between is excused if expiry is frozen.
    pub fn pass_time(&mut self, now: Now) {
        let clock = &self.fleet.clock;
        if self.engine.is_frozen() {
            clock.note_trouble(self.now.tick, clock.tick_at(now.tick));
        }
        self.now = clock.at(now);
    }

    /// Frees the records that have expired by the server's time `now`, and more of them if there is
    /// time to spare or a limit is reached.
    pub fn sweep(&mut self, now: Tick, is_idle: bool) {
        let extra = if is_idle || self.quota.has_refused { 1024 } else { 0 };
        self.engine.sweep(self.fleet.clock.tick_at(now), extra);
    }

    /// Gives the fleet settings of its own. Its engine gets them with the next round.
    pub fn change_settings(&mut self, own: Arc<FleetSettings>) {
        let config = Arc::new(FleetConfig::new(&self.node.config, own));
        self.fleet.config.store(config.clone());
        if config.position_ttl > self.config.position_ttl {
            // Positions that had left the index are visible again.
            let (positions, now) = (&self.fleet.positions, self.fleet.clock.tick());
            let couriers = positions.slots().map(|slot| positions.lock(slot));
            for mut courier in couriers.filter(|courier| courier.record.packed_status().is_known())
            {
                courier.commit(courier.last_update(), now - config.position_ttl);
            }
        }
        (self.outages, self.config) = (OutageDetector::new(config.outage_over), config);
        self.unlogged_settings.get_or_insert(SettingsCause::Change);
    }

    /// Applies the fleet's section if the entry is durable, publishes the changes and gives the answers.
    pub fn conclude(&mut self, round: &mut Round, is_durable: bool) {
        let now = self.now;
        if is_durable && self.has_section {
            self.engine.begin_entry(round.entry.format(), now);
            if self.is_recording {
                self.record_changes();
            }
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
                Action::Apply(input, _) if !is_durable => self.unlogged(&input, disk_full),
                Action::Apply(input, follow_up) => {
                    match (self.apply(round, &input), input, follow_up) {
                        (Applied::Command(outcome), Input::Call(call), _)
                            if call.command.role() == Role::Admin
                                && outcome.refusal().is_none() =>
                        {
                            self.log_admin_command(&call);
                            Some(Answer::Command(outcome))
                        }
                        (Applied::Command(outcome), ..) => Some(Answer::Command(outcome)),
                        (Applied::PingRefused(cause), ..) => {
                            Some(PingResult::Refused { cause }.into())
                        }
                        (Applied::Done, _, FollowUp::Commit(judged)) => {
                            let (ping, accepted) = *judged;
                            pending_slot.map(|slot| self.commit(slot, ping, accepted).into())
                        }
                        (Applied::Done, _, FollowUp::Notify(sender)) => {
                            // The caller may have given up.
                            let _ = sender.send(());
                            None
                        }
                        (Applied::SearchOutdated, Input::Call(call), FollowUp::Command(search)) => {
                            let (fleet, task) = (self.fleet.key, Task::Command { call, search });
                            self.parked.push(Work { fleet, task, pending_slot, reply_to });
                            continue;
                        }
                        (Applied::Done | Applied::SearchOutdated, ..) => None,
                    }
                }
            };
            self.finish(round, pending_slot, reply_to, answer);
        }
        drop(rest);
        self.steps = steps;
        self.end_round(round);
    }

    /// Gives up the gathered steps and all that waits. A command among the steps gets `for_gathered`.
    pub fn refuse_all(
        &mut self,
        round: &mut Round,
        for_gathered: fn() -> Refusal,
        refusal: fn() -> Refusal,
    ) {
        for RoundStep { action, pending_slot, reply_to, .. } in std::mem::take(&mut self.steps) {
            let answer = match action {
                Action::Apply(Input::Call(_), _) => Some(for_gathered().into()),
                Action::Apply(Input::Report(_), _) | Action::Query(_) => Some(refusal().into()),
                Action::Apply(..) => None,
            };
            self.finish(round, pending_slot, reply_to, answer);
        }
        self.refuse_waiting(round, refusal);
    }

    fn refuse_waiting(&mut self, round: &mut Round, refusal: fn() -> Refusal) {
        let (parked, arrived) =
            (std::mem::take(&mut self.parked), std::mem::take(&mut self.arrived));
        for Work { task, pending_slot, reply_to, .. } in parked.into_iter().chain(arrived) {
            self.finish(round, pending_slot, reply_to, task.is_awaited().then(|| refusal().into()));
        }
        self.end_round(round);
    }

    #[cold]
    fn log_admin_command(&self, CommandCall { command, token, .. }: &CommandCall) {
        let fleet = command.named_fleet().unwrap_or(&self.fleet.name).as_str();
        let token = token.as_ref().map(Id::as_str);
        tracing::info!(command = command.name(), fleet, token, "performed an admin's command");
    }

    fn prefetch(&self, slots: impl Iterator<Item = Slot> + Clone) {
        self.engine.prefetch(slots.clone());
        self.fleet.positions.prefetch_changes(slots);
    }

    #[inline]
    fn apply(&mut self, round: &Round, input: &Input) -> Applied {
        if !round.may_forget
            && let Some(courier_id) = input.courier_to_remove()
        {
            let courier = self.fleet.positions.lock_known(courier_id, None);
            self.kept.extend(courier.map(|mut courier| courier.mark_pending()));
        }
        let to_record = if self.is_recording { self.new_admin_command(input) } else { None };
        let applied = self.engine.apply(input);
        if let (Some(command), Applied::Command(outcome)) = (to_record, &applied)
            && outcome.refusal().is_none()
        {
            self.record_command(command);
        }
        // A ping's own line says what it has changed.
        if self.is_recording && !matches!(input, Input::Report(_)) {
            self.record_changes();
        }
        self.publish();
        applied
    }

    #[inline]
    fn publish(&mut self) {
        self.engine.changes().iter().for_each(|change| self.candidate_search.note(change));
        self.publisher.publish(&mut self.engine, &self.fleet, &mut self.silence_timers);
    }

    fn publish_afresh(&mut self) {
        // The offers that have ended in a replay of the log were counted before the restart.
        self.engine.take_offer_endings();
        self.publisher.publish_afresh(&mut self.engine, &self.fleet, &mut self.silence_timers);
        self.finish_publishing();
    }

    fn finish_publishing(&mut self) {
        if self.publisher.finish_round(&self.engine, &self.fleet.published) {
            self.node.feed.announce_events();
        }
        // A scrub counts as pending until it has been handed on, so that a stop cannot slip between.
        let mut counts = self.engine.counts();
        counts.pending_erasures += usize::from(self.engine.has_untaken_scrubs());
        self.fleet.metrics.set_counts(counts);
        self.fleet.metrics.count_offer_endings(self.engine.take_offer_endings());
    }

    fn end_round(&mut self, round: &Round) {
        if round.may_forget {
            self.kept.drain(..).for_each(|slot| self.fleet.positions.lock(slot).finish_pending());
        }
        self.finish_publishing();
        let answered = std::mem::take(&mut self.answered);
        self.node.admission.backlog.used.subtract(answered);
        self.fleet.backlog.subtract(answered);
        self.fleet.metrics.flush(&mut self.counts);
    }

    fn commit(&self, slot: Slot, ping: CheckedPing, accepted: Accepted) -> PingResult {
        self.record_ping(ping, slot);
        self.fleet.commit_ping(
            &mut self.fleet.positions.lock(slot),
            accepted,
            self.now.tick,
            self.config.position_ttl,
        )
    }

    /// Changes the engine without the log, which only a replay may do.
    pub fn amend(&mut self, round: &Round, change: impl FnOnce(&mut Engine)) {
        change(&mut self.engine);
        self.publish();
        self.end_round(round);
    }

    fn finish(
        &mut self,
        round: &mut Round,
        pending_slot: Option<Slot>,
        reply_to: ReplyTo,
        answer: Option<Answer>,
    ) {
        if let Some(slot) = pending_slot {
            let mut courier = self.fleet.positions.lock(slot);
            // Work without an answer may be a check for silence, which has removed the courier's
            // timer.
            if answer.is_none() {
                self.silence_timers.arm(&self.engine, &self.fleet.clock, &courier);
            }
            courier.finish_pending();
        }
        if let Some(answer) = answer {
            answer.count(&self.node.metrics, &mut self.counts);
            round.answers.push((reply_to, answer));
            self.answered += 1;
        }
    }

    /// Returns the answer for an input that could not be logged, if anybody is waiting for one.
    fn unlogged(&mut self, input: &Input, refusal: impl FnOnce() -> Refusal) -> Option<Answer> {
        match input {
            Input::Report(_) => return Some(PingResult::Busy.into()),
            Input::Call(_) => return Some(refusal().into()),
            Input::Start(_) => self.unlogged_settings = Some(SettingsCause::Start),
            Input::Settings(_) => self.unlogged_settings = Some(SettingsCause::Change),
            Input::Silence(_)
            | Input::Forget(_)
            | Input::Outage(_)
            | Input::NodeChange(_)
            | Input::Scrub(_) => {}
        }
        None
    }
}

impl HasEngine for FleetRounds {
    fn name(&self) -> &Id {
        &self.fleet.name
    }

    fn engine(&self) -> &Engine {
        &self.engine
    }

    fn engine_mut(&mut self) -> &mut Engine {
        &mut self.engine
    }

    fn roster(&self) -> &Arc<Roster> {
        self.fleet.positions.roster()
    }
}

fn disk_full() -> Refusal {
    let message = "the server cannot write its log, most likely for lack of disk space";
    Refusal::new(Code::Unavailable, message)
}
