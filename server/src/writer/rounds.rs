//! Runs the writer's rounds without a thread, a socket or a clock of its own, so that the server,
//! `replay` and the tests all run the same code.
//!
//! A round has one log entry, with a section for each fleet that has work. `fleet_rounds/` gathers and
//! applies a section; this module chooses the fleets, and opens and closes them.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use hexrank_engine::storage::{Format, LogEntry, read_entry};
use hexrank_engine::{Engine, FleetChange, FleetKey, Now, Tick};

use super::IDLE_MS;
use super::fleet_rounds::{FleetRounds, Round};
use crate::admission::Contention;
use crate::error::fleet_deleted;
use crate::handoff::{Answer, ReplyTo, Work};
use crate::node::{Fleet, FleetEngine, Node};
use crate::storage::{Engines, HasEngine, StateCopy, create_engine};

/// A round takes at most this many new operations of a fleet, which bounds the wait of the first.
const ROUND_LEN: usize = 4096;
/// While fleets compete, it takes as many as can be applied in the time of a sync, and at least these.
const SHORTEST_ROUND_LEN: usize = 256;

pub struct RoundRunner {
    node: Arc<Node>,
    fleets: Engines<FleetRounds>,
    round: Round,
    /// The newest format that every node is known to read. No entry is written in a newer one,
    /// unless an earlier entry was.
    pub shared_format: Format,
    /// The fleets that have work waiting.
    waiting: BTreeSet<FleetKey>,
    /// When each fleet but the default one needs a round even without work, in the server's time.
    wakes: BTreeSet<(Tick, FleetKey)>,
    /// The fleets of the present or the last round, in the order of their sections.
    gathered: Vec<FleetKey>,
    /// Every fleet gets a round now and then, to free records and to notice the end of an outage.
    visited_all_at: Tick,
    contention: Contention,
    gathered_at: Instant,
    /// How long the last entry took to become durable.
    sync_micros: usize,
}

impl RoundRunner {
    /// Opens every fleet on `node`, and publishes all of its state.
    pub fn new(node: Arc<Node>, engines: Engines) -> Self {
        let tick = engines.default_engine().state().now.tick;
        let open = |(key, loaded)| (key, FleetRounds::new(node.clone(), loaded, tick));
        let fleets = Engines(engines.0.into_iter().map(open).collect());
        fleets.0.values().for_each(|own| node.add_fleet(own.fleet.clone()));
        let (round, waiting, wakes, gathered, contention) = Default::default();
        let rounds = Self {
            node,
            fleets,
            round,
            shared_format: Format::NEWEST,
            waiting,
            wakes,
            gathered,
            visited_all_at: tick,
            contention,
            gathered_at: Instant::now(),
            sync_micros: 0,
        };
        rounds.publish_audit();
        rounds
    }

    /// The default fleet's engine. Its time and its format are the server's.
    pub fn engine(&self) -> &Engine {
        self.fleets.default_engine()
    }

    /// Every fleet with its engine, and the registry too.
    pub fn fleets(&self) -> impl Iterator<Item = (&Fleet, &Engine)> {
        self.fleets.0.values().map(|own| (&*own.fleet, own.engine()))
    }

    pub fn engine_of(&self, fleet: FleetKey) -> Option<&Engine> {
        self.fleets.0.get(&fleet).map(HasEngine::engine)
    }

    pub fn copy_state(&self) -> StateCopy {
        self.fleets.copy_state()
    }

    /// The answers that the caller must deliver after each round.
    pub fn answers(&mut self) -> &mut Vec<(ReplyTo, Answer)> {
        &mut self.round.answers
    }

    /// Forgetting must wait while a snapshot is reading ids from the rosters.
    pub fn allow_forgetting(&mut self, may_forget: bool) {
        self.round.may_forget = may_forget;
    }

    /// Returns the log entry of the round that has been gathered.
    pub fn entry(&self) -> &LogEntry {
        &self.round.entry
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Returns when a round is due even if no work arrives.
    pub fn next_wake(&self) -> Option<Tick> {
        let of_others = self.wakes.first().filter(|_| self.format() > Format::V1);
        let of_default = self.fleets.0[&FleetKey::DEFAULT].next_wake();
        of_others.map(|(wake, _)| *wake).into_iter().chain(of_default).min()
    }

    /// Puts work in line for the next rounds, behind the earlier work of its fleet.
    pub fn accept(&mut self, works: Vec<Work>) {
        let (uptime, mut rest) = (self.node.clock.uptime(), works.into_iter());
        while let Some(&Work { fleet: key, .. }) = rest.as_slice().first() {
            let len = rest.as_slice().iter().take_while(|work| work.fleet == key).count();
            let run = rest.by_ref().take(len);
            if let Some(own) = self.fleets.0.get_mut(&key) {
                own.accept(run);
                self.waiting.insert(key);
                self.contention.note(key, uptime);
            } else {
                for Work { reply_to, .. } in run.filter(|work| work.task.is_awaited()) {
                    self.round.answers.push((reply_to, fleet_deleted().into()));
                    self.node.admission.backlog.used.subtract(1);
                }
            }
        }
    }

    /// Lets time pass without a round, for a caller whose clock moves in leaps.
    pub fn pass_time(&mut self, now: Now) {
        self.fleets.0.values_mut().for_each(|own| own.pass_time(now));
    }

    /// Runs the next round that is due before `until`, at its own time, and says whether there was
    /// one. It is for a caller whose clock moves in leaps.
    pub fn wake_before(&mut self, until: Now, log: impl FnOnce(&LogEntry) -> bool) -> bool {
        let Some(wake) = self.next_wake().filter(|wake| *wake <= until.tick) else { return false };
        let tick = wake.max(self.fleets.0[&FleetKey::DEFAULT].last_tick());
        self.round(Now { tick, wall: until.wall_at(tick), ..until }, log);
        true
    }

    /// Frees the expired records of the last round's fleets, and more of them if there is time to spare.
    pub fn sweep(&mut self, now: Tick, is_idle: bool) {
        for key in &self.gathered {
            if let Some(own) = self.fleets.0.get_mut(key) {
                own.sweep(now, is_idle);
            }
        }
    }

    /// Logs and applies every fleet's settings.
    pub fn start(&mut self, now: Now, log: impl FnOnce(&LogEntry) -> bool) {
        self.gather_all(now, FleetRounds::gather_start);
        self.conclude(now, true, log);
    }

    /// Logs the time alone, so that a restart goes on from it.
    pub fn mark_time(&mut self, now: Now, log: impl FnOnce(&LogEntry) -> bool) {
        self.gather_all(now, FleetRounds::gather_time);
        self.conclude(now, true, log);
    }

    /// Changes the default fleet's engine without the log, which only a replay may do.
    pub fn amend(&mut self, now: Now, change: impl FnOnce(&mut Engine)) {
        self.mark_time(now, |_| true);
        let own = self.fleets.0.get_mut(&FleetKey::DEFAULT).expect("it cannot be deleted");
        own.amend(&self.round, change);
    }

    /// Does the waiting work and whatever is due. `log` makes an entry durable, or says that it cannot.
    pub fn round(&mut self, now: Now, log: impl FnOnce(&LogEntry) -> bool) {
        let must_log = self.gather(now);
        self.conclude(now, must_log, log);
    }

    /// Returns whether the round's entry must be logged.
    pub fn gather(&mut self, now: Now) -> bool {
        self.gathered.clear();
        if now.tick - self.visited_all_at >= IDLE_MS {
            self.visited_all_at = now.tick;
            self.gathered.extend(self.fleets.0.keys());
        } else {
            let due =
                self.wakes.iter().take_while(|(wake, _)| *wake <= now.tick).map(|(_, key)| key);
            self.gathered.extend(due.chain(&self.waiting).chain([&FleetKey::DEFAULT]));
            self.gathered.sort_unstable();
            self.gathered.dedup();
        }
        // Applying an operation takes about a microsecond.
        let max_len = match self.contention.is_on(self.node.clock.uptime()) {
            true => self.sync_micros.clamp(SHORTEST_ROUND_LEN, ROUND_LEN),
            false => ROUND_LEN,
        };
        self.gather_sections(|own, round| own.gather(round, now, max_len))
    }

    /// Logs the gathered entry, applies it, publishes the changes and gives the answers. In that
    /// order, nothing is shown that a crash could undo.
    pub fn conclude(&mut self, now: Now, must_log: bool, log: impl FnOnce(&LogEntry) -> bool) {
        let is_durable = must_log && log(&self.round.entry);
        if is_durable {
            self.sync_micros = self.gathered_at.elapsed().as_micros() as usize;
        }
        for index in 0..self.gathered.len() {
            let key = self.gathered[index];
            // The registry's section may have deleted the fleet.
            if let Some(own) = self.fleets.0.get_mut(&key) {
                own.conclude(&mut self.round, is_durable);
            }
            self.finish_section(key, now);
        }
        self.publish_audit();
    }

    fn format(&self) -> Format {
        self.shared_format.max(self.engine().state().format())
    }

    fn gather_all(&mut self, now: Now, gather: fn(&mut FleetRounds, &mut Round, Now) -> bool) {
        (self.gathered, self.visited_all_at) = (self.fleets.0.keys().copied().collect(), now.tick);
        self.gather_sections(|own, round| gather(own, round, now));
    }

    fn gather_sections(&mut self, gather: impl Fn(&mut FleetRounds, &mut Round) -> bool) -> bool {
        self.round.entry.begin(self.format());
        let mut must_log = false;
        for key in &self.gathered {
            must_log |= self.fleets.0.get_mut(key).is_some_and(|own| gather(own, &mut self.round));
        }
        self.gathered_at = Instant::now();
        must_log
    }

    fn finish_section(&mut self, key: FleetKey, now: Now) {
        for change in self.fleets.finish_section(key, now) {
            match change {
                FleetChange::Created(record, backup) => {
                    self.open(create_engine(record, backup.as_deref(), now), now.tick);
                }
                FleetChange::Changed(record) => {
                    if let Some(own) = self.fleets.0.get_mut(&record.key) {
                        own.change_settings(record.settings);
                    }
                    self.schedule(record.key);
                }
                FleetChange::Deleted(key) => self.close(key),
                FleetChange::Scrubbed(name, scrubber) => {
                    self.node
                        .scrubs
                        .request(&name, move |courier_id| scrubber.includes(courier_id));
                    if let Some(own) = self.fleets.0.get(&key) {
                        own.fleet.metrics.set_counts(own.engine().counts());
                        // An export holds an old version of its queue.
                        own.fleet.exports.release_expired(Tick::MAX);
                    }
                }
            }
        }
        self.schedule(key);
    }

    /// Notes when the fleet needs its next round.
    fn schedule(&mut self, key: FleetKey) {
        let Some(own) = self.fleets.0.get_mut(&key) else { return };
        if !own.has_waiting() {
            self.waiting.remove(&key);
        }
        let wake = (key != FleetKey::DEFAULT).then(|| own.next_wake()).flatten();
        if wake != own.scheduled_at {
            std::mem::replace(&mut own.scheduled_at, wake)
                .map(|old| self.wakes.remove(&(old, key)));
            self.wakes.extend(wake.map(|wake| (wake, key)));
        }
    }

    fn open(&mut self, loaded: FleetEngine, tick: Tick) {
        let (key, own) = (loaded.record.key, FleetRounds::new(self.node.clone(), loaded, tick));
        own.note_reports();
        self.node.add_fleet(own.fleet.clone());
        self.fleets.0.insert(key, own);
        self.schedule(key);
    }

    fn close(&mut self, key: FleetKey) {
        let Some(mut own) = self.fleets.0.remove(&key) else { return };
        own.scheduled_at.map(|wake| self.wakes.remove(&(wake, key)));
        self.waiting.remove(&key);
        own.refuse_all(&mut self.round, fleet_deleted, fleet_deleted);
        self.node.remove_fleet(&own.fleet);
    }

    fn publish_audit(&self) {
        let (audit, published) = (self.fleets.registry().audit(), &self.node.fleets.audit);
        if !published.load().is_same_as(audit) {
            published.store(Arc::new(audit.clone()));
        }
    }
}

/// What the rounds do only in a cluster: applying other nodes' entries, and gaining or losing the lead.
impl RoundRunner {
    /// Applies and publishes an entry that nobody here is waiting for. Returns whether it holds more
    /// than its time.
    pub fn follow(&mut self, format: Format, entry: &[u8]) -> io::Result<bool> {
        let sections = read_entry(format, entry)?;
        self.gathered = sections.iter().map(|section| section.fleet).collect();
        for section in &sections {
            if let Some(own) = self.fleets.0.get_mut(&section.fleet) {
                own.follow(&self.round, format, section);
            }
            self.finish_section(section.fleet, sections[0].now);
        }
        self.publish_audit();
        Ok(sections.iter().any(|section| !section.inputs.is_empty()))
    }

    /// Goes on from a snapshot. The engine of each fleet that is open must have that fleet's roster.
    pub fn replace(&mut self, engines: Engines) {
        let gone = self.fleets.0.keys().filter(|key| !engines.0.contains_key(key));
        for key in Vec::from_iter(gone.copied()) {
            // Any of its couriers may have been erased before it was deleted.
            self.node.scrubs.request(&self.fleets.0[&key].fleet.name, |_| true);
            self.close(key);
        }
        let tick = engines.default_engine().state().now.tick;
        for (key, loaded) in engines.0 {
            match self.fleets.0.get_mut(&key) {
                Some(own) => own.replace(loaded),
                None => self.open(loaded, tick),
            }
        }
        self.publish_audit();
    }

    /// Restores every courier's last logged ping time, on a node that has no positions yet.
    pub fn note_reports(&self) {
        self.fleets.0.values().for_each(FleetRounds::note_reports);
    }

    /// Sets the clock to the last entry's time, as a start does, and gathers the round of a start.
    pub fn take_over(&mut self) -> Now {
        let last = self.engine().state().now;
        let shift = self.node.clock.go_on_from(last);
        self.fleets.0.values_mut().for_each(|own| own.take_over(last.tick, shift));
        let now = self.node.clock.now();
        self.gather_all(now, FleetRounds::gather_start);
        now
    }

    /// Gives up the round that has been gathered, whose entry may yet be committed, and all that waits.
    pub fn abandon(&mut self) {
        for key in self.gathered.drain(..).chain(std::mem::take(&mut self.waiting)) {
            if let Some(own) = self.fleets.0.get_mut(&key) {
                own.abandon(&mut self.round);
            }
        }
    }

    /// Refuses work that was routed while this node was still the leader.
    pub fn turn_away(&mut self) {
        for key in std::mem::take(&mut self.waiting) {
            if let Some(own) = self.fleets.0.get_mut(&key) {
                own.turn_away(&mut self.round);
            }
        }
    }
}
