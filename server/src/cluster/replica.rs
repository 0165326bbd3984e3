//! This node's engines, and the round that it has proposed.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::time::Duration;

use bytes::Bytes;
use crossbeam_channel::Receiver;
use hexrank_engine::storage::{Format, load_snapshot};
use hexrank_engine::{CourierIds, Engine, Now, Tick};
use openraft::{EntryPayload, StoredMembership};

use super::records::{RaftEntry, RaftId, RaftMembers, RoundEntry};
use crate::handoff::{Mailbox, Work, deliver};
use crate::node::Node;
use crate::storage::{LoadedState, Progress, SavedState, StateCopy, load_engines, stored_len};
use crate::writer::{IDLE_MS, RoundRunner};

/// An idle leader logs the time this often. The next leader goes on from the last logged time, so
/// deadlines slip by no more than this.
const LOG_TIME_EVERY_MS: Tick = 1000;

pub struct Replica {
    node: Arc<Node>,
    rounds: RoundRunner,
    inbox: Receiver<Vec<Work>>,
    mailboxes: Vec<Mailbox>,
    /// Each copy of the state that is being written out holds a clone of this, which counts the
    /// copies.
    copies: Arc<()>,
    /// The time of the round that is waiting for a majority.
    proposed: Option<Now>,
    last_round: Tick,
    pub applied: Option<RaftId>,
    pub members: RaftMembers,
    pub progress: Progress,
}

/// The state at one moment. While it is kept, no courier's id leaves a roster.
pub struct CountedCopy {
    pub state: StateCopy,
    _copy: Arc<()>,
}

pub enum NextStep {
    Commit(RoundEntry),
    Sleep(Duration),
}

impl Replica {
    pub fn new(
        node: Arc<Node>,
        LoadedState { engines, progress, scrubs, .. }: LoadedState,
        inbox: Receiver<Vec<Work>>,
        mailboxes: Vec<Mailbox>,
    ) -> Self {
        let rounds = RoundRunner::new(node.clone(), engines);
        rounds.note_reports();
        node.scrubs.resume(scrubs);
        // A crash may have come between the snapshot that followed a scrub and the purge of the log.
        if let Some((fleet, _)) = rounds.fleets().find(|(_, engine)| engine.scrub_count() > 0) {
            node.scrubs.request(&fleet.name, |_| false);
        }
        let (copies, proposed, last_round, applied, members) = Default::default();
        Self {
            node,
            rounds,
            inbox,
            mailboxes,
            copies,
            proposed,
            last_round,
            applied,
            members,
            progress,
        }
    }

    /// The default fleet's engine. Its time and its format are the cluster's.
    pub fn engine(&self) -> &Engine {
        self.rounds.engine()
    }

    pub fn rounds(&self) -> &RoundRunner {
        &self.rounds
    }

    pub fn copy_state(&self) -> CountedCopy {
        CountedCopy { state: self.rounds.copy_state(), _copy: self.copies.clone() }
    }

    pub fn is_being_copied(&self) -> bool {
        Arc::strong_count(&self.copies) > 1
    }

    /// Returns a new leader's first entry. Every earlier entry must have been applied.
    pub fn take_over(&mut self) -> RoundEntry {
        // The other nodes have yet to say what they read.
        self.rounds.shared_format = Format::V1;
        let now = self.rounds.take_over();
        self.last_round = now.tick;
        self.propose(now)
    }

    /// Lets the next entries have this format, which every node has said that it reads.
    pub fn allow_format(&mut self, format: Format) {
        self.rounds.shared_format = format;
    }

    /// Gathers the next round. A round that needs no log entry is answered at once.
    pub fn gather(&mut self) -> NextStep {
        self.accept_work();
        self.node.note_if_stalled(self.node.clock.tick() - self.last_round);
        let (is_idle, now) = (!self.rounds.has_waiting(), self.node.clock.now());
        let must_log = self.rounds.gather(now);
        self.last_round = now.tick;
        if must_log || now.tick - self.engine().state().now.tick >= LOG_TIME_EVERY_MS {
            return NextStep::Commit(self.propose(now));
        }
        self.rounds.conclude(now, false, |_| false);
        self.finish_round(is_idle);
        let wait = match self.rounds.next_wake() {
            _ if self.rounds.has_waiting() || !self.inbox.is_empty() => 0,
            wake => wake.map_or(IDLE_MS, |wake| (wake - now.tick).clamp(0, IDLE_MS)),
        };
        NextStep::Sleep(Duration::from_millis(wait as u64))
    }

    fn propose(&mut self, now: Now) -> RoundEntry {
        self.proposed = Some(now);
        let entry = self.rounds.entry();
        RoundEntry { format: entry.format(), bytes: Bytes::copy_from_slice(entry.bytes()) }
    }

    pub fn apply(&mut self, entry: &RaftEntry) -> io::Result<()> {
        // This comes before any reply, so that a follower who reaches this index has all that was
        // acknowledged.
        self.node.logged_through.store(entry.log_id.index, Release);
        self.applied = Some(entry.log_id);
        match &entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(membership) => {
                self.members = StoredMembership::new(self.applied, membership.clone())
            }
            EntryPayload::Normal(RoundEntry { format, bytes }) => {
                self.rounds.allow_forgetting(!self.is_being_copied());
                self.progress.logged_len += stored_len(bytes);
                let own = self.rounds.entry();
                let is_own = (own.format(), own.bytes()) == (*format, &bytes[..]);
                let has_inputs = match self.proposed.take_if(|_| is_own) {
                    Some(now) => {
                        self.rounds.conclude(now, true, |_| true);
                        self.rounds.entry().has_inputs()
                    }
                    None => {
                        self.abandon();
                        self.rounds.follow(*format, bytes)?
                    }
                };
                self.finish_round(!has_inputs);
            }
        }
        Ok(())
    }

    /// Replaces the state with a snapshot's. No copy of the state may be in use.
    pub fn install(&mut self, saved: &SavedState) -> io::Result<()> {
        self.abandon();
        let engines = load_engines(saved.format, &saved.bytes, |key, bytes| {
            let open = self.node.fleets.get(key);
            let roster = open.map(|fleet| fleet.positions.roster().clone()).unwrap_or_default();
            Ok((load_snapshot(saved.format, bytes, &mut |id| roster.slot_or_add(id))?, roster))
        })?;
        self.rounds.replace(engines);
        Ok(())
    }

    pub fn abandon(&mut self) {
        self.proposed = None;
        self.rounds.abandon();
        deliver(self.rounds.answers(), &self.mailboxes);
    }

    pub fn turn_away(&mut self) {
        self.accept_work();
        self.rounds.turn_away();
        deliver(self.rounds.answers(), &self.mailboxes);
    }

    fn accept_work(&mut self) {
        self.rounds.allow_forgetting(!self.is_being_copied());
        self.inbox.try_iter().take(self.inbox.len()).for_each(|batch| self.rounds.accept(batch));
    }

    /// Records are freed by the logged time and not the clock's, which the next leader may set back.
    fn finish_round(&mut self, is_idle: bool) {
        deliver(self.rounds.answers(), &self.mailboxes);
        self.rounds.sweep(self.engine().state().now.tick, is_idle);
    }
}
