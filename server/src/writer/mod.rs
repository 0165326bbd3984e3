//! The one thread that decides: it gathers what is waiting, logs it with one sync, applies it,
//! publishes the changes and replies.

mod candidates;
mod explanations;
mod fence_publisher;
mod fleet_rounds;
mod outage;
mod publisher;
mod quota;
mod rounds;
mod silence;
mod sliced_search;
mod startup;

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};
use hexrank_engine::{Now, Tick};
use hexrank_persistence::Error;

pub use rounds::RoundRunner;
pub use startup::{Recovered, recover};

use crate::handoff::{Mailbox, Work, deliver};
use crate::node::Node;
use crate::storage::DecisionLog;

/// An idle writer wakes this often, to notice a stall or a disk with room again.
pub const IDLE_MS: Tick = 250;

pub struct Writer {
    node: Arc<Node>,
    rounds: RoundRunner,
    log: DecisionLog,
    mailboxes: Vec<Mailbox>,
    last_round: Tick,
}

impl Writer {
    /// Logs the start with the current settings, which comes before any request is served.
    pub fn new(
        node: Arc<Node>,
        mut rounds: RoundRunner,
        mut log: DecisionLog,
        mailboxes: Vec<Mailbox>,
    ) -> Result<Self, Error> {
        let now = node.clock.now();
        let mut logged = Ok(());
        rounds.start(now, |entry| {
            logged = log.append(entry);
            logged.is_ok()
        });
        logged.map(|()| Self { node, rounds, log, mailboxes, last_round: now.tick })
    }

    /// Serves until every sender is gone and all work is done, and then closes the log.
    pub fn run(mut self, inbox: &Receiver<Vec<Work>>) -> Result<(), Error> {
        loop {
            let is_idle = match inbox.recv_timeout(self.timeout()) {
                Ok(batch) => {
                    self.accept(batch);
                    false
                }
                Err(RecvTimeoutError::Disconnected) if !self.rounds.has_waiting() => break,
                Err(_) => !self.rounds.has_waiting(),
            };
            inbox.try_iter().take(inbox.len()).for_each(|batch| self.accept(batch));
            self.round(is_idle);
            self.node.note_round_ended();
        }
        self.close()
    }

    pub fn close(mut self) -> Result<(), Error> {
        let now = self.now();
        self.rounds.mark_time(now, |entry| self.log.try_append(entry));
        self.log.close(|| self.rounds.copy_state())
    }

    fn timeout(&self) -> Duration {
        let wait = match self.rounds.next_wake().filter(|_| self.log.is_writable()) {
            _ if self.rounds.has_waiting() => 0,
            Some(wake) => (wake - self.node.clock.tick()).clamp(0, IDLE_MS),
            None => IDLE_MS,
        };
        Duration::from_millis(wait as u64)
    }

    fn now(&mut self) -> Now {
        let clock = &self.node.clock;
        // The round keeps the time from before the check for a stall, so that a stall just after
        // the check is not missed.
        let now = clock.now();
        if self.log.is_writable() {
            self.node.note_if_stalled(clock.tick() - self.last_round);
        } else {
            self.node.note_trouble(self.last_round, now.tick);
        }
        self.last_round = now.tick;
        now
    }

    pub fn accept(&mut self, works: Vec<Work>) {
        self.rounds.accept(works);
    }

    pub fn round(&mut self, is_idle: bool) {
        let now = self.now();
        self.rounds.allow_forgetting(!self.log.is_reading_roster());
        self.rounds.round(now, |entry| self.log.try_append(entry));
        deliver(self.rounds.answers(), &self.mailboxes);
        self.rounds.sweep(now.tick, is_idle);
        self.log.maintain(|| self.rounds.copy_state());
    }
}
