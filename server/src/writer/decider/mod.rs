//! One round of the writer, free of threads, sockets and clocks, so that the server, `replay` and
//! the tests all run the same code.
//!
//! A ping must be judged against all that came before it for its courier. So if an earlier
//! operation on the courier is in this round's log entry, the ping is parked until the next round,
//! and so is everything behind it for that courier. Other couriers are not held up.

mod replica;

use std::sync::Arc;

use borsh::BorshSerialize;
use foldhash::HashMap;
use hexrank_protocol::{Code, Command, PingRefusal, PingResult, Query, Refusal, Reply};

use super::outage::{self, Outages};
use super::publisher::Publisher;
use super::quota::Quota;
use super::scout::Scout;
use super::watch::{Watch, deadlines};
use crate::clock::{Now, Tick, ticks};
use crate::engine::{Call, Engine, Op, Silence, was_outrun};
use crate::metrics::Tally;
use crate::node::{Node, ReplyTo, Task, Work};
use crate::positions::ping::Verdict;
use crate::positions::{Slot, Trace};

/// An entry takes no more operations once it is this long.
const FULL_ENTRY_LEN: usize = 4 << 20;
/// Half a fleet may fall silent at once. Commands are served between these portions.
const SILENCES_PER_ROUND: usize = 1024;
/// A ping that arrived in time may still be on its way to the writer. Silence waits this long for it.
const LATE_PING_MS: Tick = 500;

/// Far enough ahead for memory to answer before the step comes.
const PREFETCH_AHEAD: usize = 4;

pub struct Decider {
    node: Arc<Node>,
    engine: Engine,
    publisher: Publisher,
    watch: Watch,
    scout: Scout,
    quota: Quota,
    outages: Outages,
    /// The time that was last passed to.
    last_tick: Tick,
    parked: Vec<Work>,
    /// The couriers with an operation in this round, and whether one of theirs is parked.
    touched: HashMap<Slot, bool>,
    steps: Vec<Step>,
    entry: Vec<u8>,
    tally: Tally,
    /// Requests answered in this round.
    answered: i64,
    /// False while a snapshot is reading ids from the roster.
    pub may_forget: bool,
    /// Couriers who were forgotten all the same, and are held so that their ids stay there.
    kept: Vec<Slot>,
    /// For the driver to deliver after each round.
    pub replies: Vec<(ReplyTo, Reply)>,
}

struct Step {
    action: Action,
    held: Option<Slot>,
    reply_to: ReplyTo,
}

enum Action {
    /// With the trace of the ping behind it, if it is a report.
    Apply(Op, Option<Box<Trace>>),
    Query(Box<Query>),
}

impl Decider {
    /// Publishes all of the engine's state to `node`.
    pub fn new(node: Arc<Node>, mut engine: Engine) -> Self {
        let (mut publisher, mut watch) = (Publisher::default(), Watch::default());
        publisher.publish_afresh(&mut engine, &node, &mut watch);
        Self {
            last_tick: engine.state().now.tick,
            node,
            engine,
            publisher,
            watch,
            scout: Scout::default(),
            quota: Quota::default(),
            outages: Outages::default(),
            parked: Vec::new(),
            touched: HashMap::default(),
            steps: Vec::new(),
            entry: Vec::new(),
            tally: Tally::default(),
            answered: 0,
            may_forget: true,
            kept: Vec::new(),
            replies: Vec::new(),
        }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub fn has_parked(&self) -> bool {
        !self.parked.is_empty()
    }

    /// When a round is due even if no work arrives.
    pub fn next_wake(&self) -> Option<Tick> {
        let due = [
            self.engine.next_deadline(),
            self.watch.next_due().filter(|_| !self.engine.is_frozen()),
            outage::ended_at(&self.engine, &self.node),
        ];
        due.into_iter().flatten().min()
    }

    /// Counts the time since the last call as the server's trouble if expiry is frozen, and returns
    /// `now` with all trouble so far.
    pub fn pass_time(&mut self, now: Now) -> Now {
        let since = std::mem::replace(&mut self.last_tick, now.tick);
        if self.engine.is_frozen() {
            self.node.clock.note_trouble(since, now.tick);
        }
        Now { excused: self.node.clock.excused(), ..now }
    }

    /// For a driver whose clock leaps to `until`: runs the next round that was due on the way, at
    /// its own time, and says whether there was one.
    pub fn wake_before(&mut self, until: Now, log: impl FnOnce(&[u8]) -> bool) -> bool {
        let Some(wake) = self.next_wake().filter(|wake| *wake <= until.tick) else { return false };
        let tick = wake.max(self.last_tick);
        self.round(Now { tick, wall: until.wall_at(tick), ..until }, &mut Vec::new(), log);
        true
    }

    /// Frees expired records, more of them if there is time to spare or a limit is reached.
    pub fn sweep(&mut self, now: Tick, is_idle: bool) {
        self.engine.sweep(now, if is_idle || self.quota.is_pinched { 1024 } else { 0 });
    }

    /// Logs and applies the node's settings.
    pub fn start(&mut self, now: Now, log: impl FnOnce(&[u8]) -> bool) {
        self.gather_start(now);
        self.conclude(now, true, log);
    }

    fn gather_start(&mut self, now: Now) {
        self.begin(now);
        let op = Op::Start(Box::new(self.node.config.engine_settings()));
        self.add(op, None, None, ReplyTo::Driver);
    }

    /// Logs the time alone, so that a restart goes on from it.
    pub fn mark_time(&mut self, now: Now, log: impl FnOnce(&[u8]) -> bool) {
        let now = self.pass_time(now);
        self.begin(now);
        self.conclude(now, true, log);
    }

    /// Does `works` and whatever is due. `log` makes an entry durable, or says that it cannot.
    pub fn round(&mut self, now: Now, works: &mut Vec<Work>, log: impl FnOnce(&[u8]) -> bool) {
        let (now, must_log) = self.gather(now, works);
        self.conclude(now, must_log, log);
    }

    /// The first half of a round. Returns its time, and whether its entry must be logged.
    pub fn gather(&mut self, now: Now, works: &mut Vec<Work>) -> (Now, bool) {
        // Nobody misses a reservation that was made when the fleet had already fallen silent.
        let lapsed = self.engine.lapsed_reservation(now.tick).filter(|_| !self.engine.is_frozen());
        let is_outage = lapsed
            .is_some_and(|made_at| self.outages.explain(&self.node, made_at, made_at, now.tick));
        let now = self.pass_time(now);
        let empty_len = self.begin(now);
        if is_outage || outage::ended_at(&self.engine, &self.node).is_some() {
            self.add(Op::Outage(is_outage), None, None, ReplyTo::Driver);
        }
        let limit = if self.engine.is_frozen() { 0 } else { SILENCES_PER_ROUND };
        let silent = self.watch.take_due(&self.engine, &self.node, now.tick, limit);
        let checks = silent.into_iter().map(|slot| Work {
            task: Task::CheckSilence,
            held: Some(slot),
            reply_to: ReplyTo::Driver,
        });
        for work in
            std::mem::take(&mut self.parked).into_iter().chain(works.drain(..)).chain(checks)
        {
            self.admit(work, now);
        }
        (now, self.engine.is_timer_due(now) || self.entry.len() > empty_len)
    }

    fn begin(&mut self, now: Now) -> usize {
        self.touched.clear();
        self.scout.begin_round();
        self.quota = Quota::default();
        self.entry.clear();
        self.entry.shrink_to(2 * FULL_ENTRY_LEN);
        now.serialize(&mut self.entry).expect("a time holds no floats");
        self.entry.len()
    }

    fn admit(&mut self, mut work: Work, now: Now) {
        let (subject, is_command) = match &work.task {
            Task::Op(Op::Call(call)) => {
                (work.held.or_else(|| self.engine.courier_behind(&call.command)), true)
            }
            _ => (work.held, false),
        };
        let must_wait = self.entry.len() >= FULL_ENTRY_LEN
            || subject
                .and_then(|slot| self.touched.get(&slot))
                .is_some_and(|is_parked| *is_parked || !is_command);
        if must_wait {
            self.touched.extend(subject.map(|slot| (slot, true)));
            return self.parked.push(work);
        }

        if let Task::Op(Op::Call(call)) = &mut work.task {
            if !self.scout_for(call, now) {
                return self.parked.push(work);
            }
            if let Err(refusal) = self.quota.admit(call, &self.engine, &self.node.config.limits) {
                return self.finish(work.held, work.reply_to, Some(refusal.into()));
            }
        }

        let Work { task, held, reply_to } = work;
        let (op, trace) = match (task, held) {
            (Task::Op(op), _) => (Some(op), None),
            (Task::Query(query), None) => {
                return self.steps.push(Step { action: Action::Query(query), held, reply_to });
            }
            (Task::Query(query), Some(slot)) => {
                let mut reply = self.engine.query(&query, now);
                if let Reply::Courier(courier) = &mut reply {
                    self.node.add_position(courier, self.node.fleet.lock(slot).record, now);
                }
                return self.finish(held, reply_to, Some(reply));
            }
            (Task::Ping(ping), Some(slot)) => {
                let fences = self.node.board.fences.load();
                let verdict =
                    ping.judge(&self.node.fleet.lock(slot), &fences, self.engine.tag_names());
                match verdict {
                    Verdict::Ignore(result) => {
                        return self.finish(held, reply_to, Some(result.into()));
                    }
                    Verdict::Commit(trace) => {
                        let reply = self.commit(slot, trace, now);
                        return self.finish(held, reply_to, Some(reply));
                    }
                    Verdict::Propose(..) if !self.has_room_for(slot) => {
                        let result = PingResult::Refused { cause: PingRefusal::FleetFull };
                        return self.finish(held, reply_to, Some(result.into()));
                    }
                    Verdict::Propose(trace, report) => (Some(Op::Report(report)), Some(trace)),
                }
            }
            (Task::CheckSilence, Some(slot)) => (self.silence(slot, now), None),
            (Task::CheckAbsence, Some(slot)) => (self.absence(slot, now), None),
            (_, None) => unreachable!("work on a courier holds that courier"),
        };
        match op {
            Some(op) => {
                self.touched.extend(subject.map(|slot| (slot, false)));
                self.add(op, trace, held, reply_to);
            }
            None => self.finish(held, reply_to, None),
        }
    }

    fn has_room_for(&mut self, slot: Slot) -> bool {
        self.engine.standing(slot).is_known()
            || self.quota.admit_courier(&self.engine, &self.node.config.limits)
    }

    /// Adds whatever the command needs to know of positions. False if it must wait a round for that.
    fn scout_for(&mut self, call: &mut Call, now: Now) -> bool {
        let Command::OfferNearest(command) = &call.command else { return true };
        // What this round is yet to apply may free a courier. Waiting once lets the search see it.
        let more_may_come =
            !call.has_waited && (!self.steps.is_empty() || self.engine.is_timer_due(now));
        let Some((findings, slots)) =
            self.scout.find(command, &self.engine, &self.node, now, more_may_come)
        else {
            call.has_waited = true;
            return false;
        };
        for slot in slots {
            self.touched.entry(slot).or_insert(false);
        }
        call.findings = Some(Box::new(findings));
        true
    }

    fn silence(&mut self, slot: Slot, now: Now) -> Option<Op> {
        let courier = self.node.fleet.lock(slot);
        let [expired_at, lost_at] = deadlines(&self.engine, &self.node, &courier)
            .map(|deadline| deadline.filter(|it| *it < now.tick));
        let deadline = expired_at.into_iter().chain(lost_at).min()?;
        if courier.is_held_by_others() && now.tick - deadline < LATE_PING_MS {
            return None;
        }
        if self.outages.explain(&self.node, courier.heard_at(), deadline, now.tick) {
            return Some(Op::Outage(true));
        }
        Some(Op::Silence(Box::new(Silence { courier_id: courier.id()?, expired_at, lost_at })))
    }

    fn absence(&self, slot: Slot, now: Now) -> Option<Op> {
        let courier = self.node.fleet.lock(slot);
        let is_absent =
            now.tick - courier.heard_at() >= ticks(self.node.config.couriers.forget_after);
        courier.id().filter(|_| is_absent && self.may_forget).map(Op::Forget)
    }

    fn add(&mut self, op: Op, trace: Option<Trace>, held: Option<Slot>, reply_to: ReplyTo) {
        op.serialize(&mut self.entry).expect("a checked operation holds no NaN");
        self.steps.push(Step { action: Action::Apply(op, trace.map(Box::new)), held, reply_to });
    }

    /// Log, sync, apply, publish, reply: nothing is shown that a crash could undo.
    pub fn conclude(&mut self, now: Now, must_log: bool, log: impl FnOnce(&[u8]) -> bool) {
        let is_durable = must_log && log(&self.entry);
        if is_durable {
            self.engine.advance(now);
            self.publisher.publish(&mut self.engine, &self.node, &mut self.watch);
        }
        let mut steps = std::mem::take(&mut self.steps);
        let mut rest = steps.drain(..);
        while let Some(Step { action, held, reply_to }) = rest.next() {
            if let Some(slot) = rest.as_slice().get(PREFETCH_AHEAD).and_then(|step| step.held) {
                self.node.fleet.prefetch(slot);
                self.engine.prefetch(slot);
            }
            self.engine.expect(held);
            let reply = match action {
                Action::Query(query) => Some(self.engine.query(&query, now)),
                Action::Apply(op, _) if !is_durable => unlogged(&op),
                Action::Apply(op, trace) => {
                    let reply = self.apply(&op);
                    if reply.as_ref().is_some_and(was_outrun) {
                        self.parked.push(Work { task: Task::Op(op), held, reply_to });
                        continue;
                    }
                    reply.or_else(|| Some(self.commit(held?, *trace?, now)))
                }
            };
            self.finish(held, reply_to, reply);
        }
        drop(rest);
        self.steps = steps;
        self.end_round();
    }

    #[inline]
    fn apply(&mut self, op: &Op) -> Option<Reply> {
        if let (Op::Forget(courier_id), false) = (op, self.may_forget) {
            self.kept.extend(self.node.fleet.lock_known(courier_id).map(|mut it| it.hold()));
        }
        let reply = self.engine.apply(op);
        self.publisher.publish(&mut self.engine, &self.node, &mut self.watch);
        reply
    }

    fn end_round(&mut self) {
        if self.may_forget {
            self.kept.drain(..).for_each(|slot| self.node.fleet.lock(slot).release());
        }
        self.publisher.finish_round(&self.engine, &self.node);
        self.node.metrics.backlog.dec_by(std::mem::take(&mut self.answered));
        self.node.metrics.flush(&mut self.tally);
    }

    fn commit(&self, slot: Slot, trace: Trace, now: Now) -> Reply {
        let position_ttl = self.node.position_ttl();
        self.node.clock.note_heard(now.tick);
        self.node.fleet.lock(slot).commit(trace, now.tick - position_ttl);
        trace.result(position_ttl).into()
    }

    fn finish(&mut self, held: Option<Slot>, reply_to: ReplyTo, reply: Option<Reply>) {
        if let Some(slot) = held {
            let mut courier = self.node.fleet.lock(slot);
            // A check has taken the courier off the watch.
            if reply.is_none() {
                self.watch.arm(&self.engine, &self.node, &courier);
            }
            courier.release();
        }
        if let Some(reply) = reply {
            self.node.metrics.count(&mut self.tally, &reply);
            self.replies.push((reply_to, reply));
            self.answered += 1;
        }
    }
}

fn unlogged(op: &Op) -> Option<Reply> {
    match op {
        Op::Report(_) => Some(PingResult::Busy.into()),
        Op::Call(_) => Some(
            Refusal::new(
                Code::Unavailable,
                "the server cannot write its log, most likely for lack of disk space",
            )
            .into(),
        ),
        Op::Start(_) | Op::Silence(_) | Op::Forget(_) | Op::Outage(_) => None,
    }
}
