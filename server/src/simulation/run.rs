//! One seed's history: a client, the faults that befall the server, and the model that it must match.
//!
//! The client works in one of two fleets. Meanwhile a stranger uses the same ids, session and numbers in
//! the other and in a third, which it creates and deletes, and none of that may show.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use hexrank_engine::{SessionRequest, Tick};
use hexrank_persistence::Error;
use hexrank_protocol::{
    Code, DeleteFleet, Id, PingRefusal, PingResult, PutFleet, Reply, Request, Timestamp,
};
use hexrank_testkit::{COURIERS, Dispatcher, Halt, Model, Namespace, Outcome, SimulatedDisk, Step};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::process::Process;
use crate::clock::SIMULATED;

const LASTING_FLEETS: [&str; 2] = ["default", "north"];
const PASSING_FLEET: &str = "south";
const NAMESPACE: Namespace = Namespace(0);
pub const DAY_MS: i64 = 86_400_000;

/// A command that the client will send until it has a reply.
#[derive(Clone)]
struct Sent {
    sequence: u64,
    step: Step,
    /// The outcome, once the model has applied the command.
    outcome: Option<Outcome>,
}

/// The model's state if a round turns out to be logged.
struct Logged {
    tick: Tick,
    model: Model,
    commands: Vec<Sent>,
}

pub struct Run {
    pub random: StdRng,
    pub disk: SimulatedDisk,
    /// How far the server's wall clock is from the truth, which phones have.
    pub skew_ms: i64,
    /// The chance that the power goes when the process ends.
    pub power_cuts: f64,
    /// The kinds of thing that have happened.
    pub seen: BTreeSet<String>,
    process: Option<Process>,
    true_ms: i64,
    process_age: Tick,
    tick: Tick,
    /// The client's fleet, and the stranger's.
    fleets: [&'static str; 2],
    dispatcher: Dispatcher,
    stranger: Dispatcher,
    sequence: u64,
    /// The state as of the last round that is known to be logged. Its commands await a reply.
    sure: Logged,
    /// The round in which the process ended, if it gave no reply.
    in_doubt: Option<Logged>,
    /// The time of each courier's last applied ping, and of the last that has been saved.
    pinged: [i64; COURIERS],
    saved: [i64; COURIERS],
    /// The disk's failures when a command was last taken.
    failures_outlived: u64,
}

/// Runs `work`, and returns `Err` if the simulated process ended on the way.
fn survive<T>(work: impl FnOnce() -> T) -> Result<T, Box<Halt>> {
    catch_unwind(AssertUnwindSafe(work))
        .map_err(|panic| panic.downcast().unwrap_or_else(|bug| resume_unwind(bug)))
}

impl Run {
    pub fn new(seed: u64) -> Self {
        let mut run = Self {
            random: StdRng::seed_from_u64(seed),
            disk: SimulatedDisk::new(seed),
            skew_ms: 0,
            power_cuts: 0.5,
            seen: BTreeSet::new(),
            process: None,
            true_ms: 1_800_000_000_000,
            process_age: 0,
            tick: 0,
            dispatcher: Dispatcher::new(0, 0, 1..20_000),
            stranger: Dispatcher::new(0, 0, 1..20_000),
            fleets: [0, 1].map(|turn| LASTING_FLEETS[(seed + turn) as usize % 2]),
            sequence: 0,
            sure: Logged { tick: 0, model: Model::new(0, 0), commands: Vec::new() },
            in_doubt: None,
            pinged: [0; COURIERS],
            saved: [0; COURIERS],
            failures_outlived: 0,
        };
        // The very first start may be cut short too.
        run.disk.halt_in(Some(run.random.random_range(0..40)));
        run.start();
        run.disk.halt_in(None);
        run.ask(PutFleet::builder().name(Id::new("north").unwrap()).build().into());
        for _ in LASTING_FLEETS {
            let requests = NAMESPACE.setup_requests(Timestamp::from_unix_ms(run.true_ms));
            requests.into_iter().for_each(|request| drop(run.ask(request)));
            run.fleets.reverse();
        }
        run.seen.clear();
        run
    }

    /// Every round comes after this, so no two have the same time.
    pub fn pass_time(&mut self) {
        let ms = self.random.random_range(1..1500);
        (self.true_ms, self.process_age, self.tick) =
            (self.true_ms + ms, self.process_age + ms, self.tick + ms);
        self.set_clocks();
    }

    /// Sends some pings and commands, and says whether the commands were taken.
    pub fn round(&mut self) -> bool {
        let at = Timestamp::from_unix_ms(self.true_ms);
        let arriving: Vec<usize> = (0..COURIERS).filter(|_| self.random.random_bool(0.2)).collect();
        let without_fix = self.random.random_range(0..2 * COURIERS);
        let pings = arriving.iter().map(|&courier| match courier == without_fix {
            true => Step::LoseFix { courier, at },
            false => Step::Arrive { courier, at },
        });
        self.make_up_commands();
        // To a clock that is a day ahead a ping is late, and is taken without the log.
        for &courier in
            arriving.iter().filter(|courier| self.skew_ms >= DAY_MS && **courier != without_fix)
        {
            self.sure.model.arrive_late(courier, self.true_ms);
        }
        let logged = self.predict(pings.clone());

        let (of_stranger, [fleet, _]) = (self.requests_of_stranger(), self.fleets);
        let confirmed = self.sure.commands[0].sequence;
        let commands = self.sure.commands.iter().map(|sent| {
            (
                fleet,
                NAMESPACE.request(sent.step),
                Some(SessionRequest { session: 1, sequence: sent.sequence, confirmed }),
            )
        });
        let requests = pings.map(|step| (fleet, NAMESPACE.request(step), None)).chain(commands);
        let (strangers_len, requests) =
            (of_stranger.len(), of_stranger.into_iter().chain(requests));
        let (process, mut awaited) = (self.process.as_mut().unwrap(), Vec::new());
        let lived = survive(|| process.serve(requests, &mut awaited));
        let mut replies: Vec<Option<Reply>> =
            awaited.iter_mut().map(|reply| reply.try_recv().ok().map(Reply::from)).collect();
        for reply in replies.drain(..strangers_len).flatten() {
            self.stranger.learn(&reply);
            if matches!(&reply, Reply::Refused(refusal) if refusal.message.contains("been deleted"))
            {
                self.seen.insert("a fleet was deleted under its caller".to_owned());
            }
        }

        let answers: Vec<Reply> = replies.split_off(arriving.len()).into_iter().flatten().collect();
        let is_taken = answers.iter().any(|reply| !reply.is_transient());
        for (courier, reply) in arriving.into_iter().zip(replies) {
            reply.into_iter().for_each(|reply| {
                self.check_ping(courier, courier != without_fix, &reply, is_taken)
            });
        }
        if is_taken {
            self.check_answers(logged, &answers);
        } else if answers.is_empty() {
            assert!(lived.is_err(), "no reply came");
            self.in_doubt = Some(logged);
        } else {
            assert!(
                answers
                    .iter()
                    .all(|answer| Outcome::from(answer) == Outcome::Refused(Code::Unavailable))
            );
            assert!(self.disk.failures() > self.failures_outlived, "refused for no cause");
            self.seen.insert("refused for lack of room".to_owned());
        }
        lived.unwrap_or_else(|halt| self.crash(&halt.0));
        is_taken
    }

    pub fn run_background_task(&mut self, queue: usize) {
        let process = self.process.as_ref().unwrap();
        if process.snapshots() > 0 {
            self.seen.insert("a snapshot".to_owned());
        }
        survive(|| process.run_background_task(queue)).unwrap_or_else(|halt| self.crash(&halt.0));
    }

    pub fn save_positions(&mut self) {
        let (process, failures) = (self.process.as_mut().unwrap(), self.disk.failures());
        match survive(|| process.save_positions()) {
            Ok(()) if self.disk.failures() == failures => self.saved = self.pinged,
            Ok(()) => {}
            Err(halt) => self.crash(&halt.0),
        }
    }

    pub fn stop_cleanly(&mut self) {
        let (process, failures) = (self.process.take().unwrap(), self.disk.failures());
        match survive(|| process.stop()) {
            Ok(Ok(())) => self.saved = self.pinged,
            Ok(Err(error)) => assert!(self.disk.failures() > failures, "cannot stop: {error}"),
            Err(halt) => return self.crash(&halt.0),
        }
        self.crash("a stop");
    }

    /// Ends the process, starts another, and checks all that it knows.
    pub fn crash(&mut self, cause: &str) {
        self.process = None;
        self.end(cause);
        let resumed = self.start();
        assert!(resumed >= self.sure.tick, "acknowledged commands were lost");
        assert!(resumed <= self.tick, "engine time ran on while the server was down");
        if let Some(round) = self.in_doubt.take() {
            let is_kept = round.tick == resumed;
            self.seen
                .insert(format!("a round in doubt was {}", if is_kept { "kept" } else { "lost" }));
            if is_kept {
                self.sure = round;
            }
        }
        (self.tick, self.sure.tick) = (resumed, resumed);
        self.sure.model.advance(resumed);
        self.sure.model.restart();

        for step in self.sure.model.audit() {
            let reply = self.ask(NAMESPACE.request(step));
            assert_eq!(
                Outcome::from(&reply),
                self.sure.model.apply(step),
                "{step:?} after {cause}"
            );
            if let (Step::ReadCourier(courier), Reply::Courier(record)) = (step, reply) {
                let last_ping = record.last_ping_at.unwrap().unix_ms();
                assert!(last_ping >= self.saved[courier], "a saved position was lost");
                (self.pinged[courier], self.saved[courier]) = (last_ping, last_ping);
            }
        }
    }

    fn end(&mut self, cause: &str) {
        self.seen.insert(format!("ended at {cause}"));
        if self.random.random_bool(self.power_cuts) {
            self.disk.cut_power();
        }
    }

    /// Tries until a process is serving, and returns the engine time from which it goes on.
    fn start(&mut self) -> Tick {
        loop {
            (self.true_ms, self.process_age) =
                (self.true_ms + self.random.random_range(1..60_000), 0);
            self.set_clocks();
            let failures = self.disk.failures();
            match survive(|| Process::start(&self.disk)) {
                Ok(Ok(process)) => return self.process.insert(process).tick(),
                Ok(Err(Error::NoRoom { .. } | Error::Io { .. }))
                    if self.disk.failures() > failures =>
                {
                    self.disk.set_full(false);
                    self.end("a failed start");
                }
                Ok(Err(error)) => panic!("cannot start: {error}"),
                Err(_) => self.end("a start"),
            }
        }
    }

    fn set_clocks(&self) {
        SIMULATED
            .set(Some((self.process_age, Timestamp::from_unix_ms(self.true_ms + self.skew_ms))));
    }

    /// Performs a request that meets no fault.
    fn ask(&mut self, request: Request) -> Reply {
        let mut awaited = Vec::new();
        self.process.as_mut().unwrap().serve([(self.fleets[0], request, None)], &mut awaited);
        awaited[0].try_recv().unwrap().into()
    }

    fn requests_of_stranger(&mut self) -> Vec<(&'static str, Request, Option<SessionRequest>)> {
        let (name, at) = (Id::new(PASSING_FLEET).unwrap(), Timestamp::from_unix_ms(self.true_ms));
        let session =
            SessionRequest { session: 1, sequence: self.sequence, confirmed: self.sequence };
        let mut requests = Vec::new();
        for fleet in [self.fleets[1], PASSING_FLEET] {
            let ping = Step::Arrive { courier: self.random.random_range(0..COURIERS), at };
            requests.push((fleet, NAMESPACE.request(ping), None));
            requests.push((
                fleet,
                NAMESPACE.request(self.stranger.command(&mut self.random)),
                Some(session),
            ));
        }
        let change: Request = match self.random.random_range(0..10) {
            0 | 1 => PutFleet::builder().name(name).build().into(),
            2 => DeleteFleet::builder().name(&name).confirm(name).build().into(),
            _ => return requests,
        };
        requests.push((PASSING_FLEET, change, None));
        requests
    }

    fn make_up_commands(&mut self) {
        if self.sure.commands.is_empty() && self.random.random_bool(0.1) {
            self.sequence += 1;
            let step = self.rebuild();
            self.sure.commands.push(Sent { sequence: self.sequence, step, outcome: None });
        }
        let unanswered = self.sure.commands.len();
        for _ in unanswered..self.random.random_range(1..8) {
            self.sequence += 1;
            let step = self.dispatcher.command(&mut self.random);
            self.sure.commands.push(Sent { sequence: self.sequence, step, outcome: None });
        }
    }

    fn rebuild(&mut self) -> Step {
        let version = self.process.as_ref().unwrap().queue_version(self.fleets[0]);
        self.sure.model.is_queue_as_read = true;
        let mut order = std::array::from_fn(|courier| courier);
        order.shuffle(&mut self.random);
        let (len, since) = (
            self.random.random_range(0..=COURIERS),
            Timestamp::from_unix_ms(self.true_ms - 2 * DAY_MS),
        );
        Step::SetQueue { order, len, since, version }
    }

    fn predict(&self, pings: impl Iterator<Item = Step>) -> Logged {
        let (mut model, mut commands) = (self.sure.model.clone(), self.sure.commands.clone());
        model.advance(self.tick);
        model.wall_ms = self.true_ms + self.skew_ms;
        // To a clock that is a day out, a ping is from the future or too old to join with.
        pings.filter(|_| self.skew_ms.abs() < DAY_MS).for_each(|step| drop(model.apply(step)));
        for command in &mut commands {
            command.outcome.get_or_insert_with(|| model.apply(command.step));
        }
        Logged { tick: self.tick, model, commands }
    }

    fn check_ping(&mut self, courier: usize, has_fix: bool, reply: &Reply, is_logged: bool) {
        let expected = match self.skew_ms {
            skew if skew <= -DAY_MS => PingResult::Refused { cause: PingRefusal::InFuture },
            _ if !is_logged && *reply == PingResult::Busy.into() => return,
            skew => PingResult::Applied { late: skew >= DAY_MS && has_fix },
        };
        assert_eq!(*reply, expected.into());
        if expected.is_applied() {
            self.pinged[courier] = self.true_ms;
        }
    }

    fn check_answers(&mut self, logged: Logged, answers: &[Reply]) {
        assert_eq!(answers.len(), logged.commands.len());
        for (command, reply) in logged.commands.iter().zip(answers) {
            assert_eq!(Some(reply.into()), command.outcome, "{:?}", command.step);
            self.dispatcher.learn(reply);
            match reply {
                Reply::Refused(refusal) => self.seen.insert(refusal.code.to_string()),
                Reply::QueueChanges(_) => self.seen.insert("a queue was set".to_owned()),
                _ => false,
            };
        }
        (self.sure, self.failures_outlived) = (logged, self.disk.failures());
        // Now and then the replies are lost on the way.
        if self.random.random_bool(0.9) {
            self.sure.commands.clear();
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        SIMULATED.set(None);
    }
}
