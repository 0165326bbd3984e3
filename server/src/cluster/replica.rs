//! This node's engine, and the round that it has proposed.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::time::Duration;

use bytes::Bytes;
use crossbeam_channel::Receiver;
use openraft::{EntryPayload, StoredMembership};

use super::records::{Decisions, RaftEntry, RaftId, RaftMembers};
use crate::clock::{Now, Tick};
use crate::engine::{Engine, State, image};
use crate::net::{Mailbox, deliver};
use crate::node::{Node, Work};
use crate::positions::Roster;
use crate::storage::{Loaded, Progress, stored_len};
use crate::writer::{Decider, IDLE_MS, fill_round};

/// The next leader goes on from the last logged time, so deadlines slip by no more than this.
const LOG_TIME_EVERY_MS: Tick = 1000;

pub struct Replica {
    node: Arc<Node>,
    decider: Decider,
    inbox: Receiver<Vec<Work>>,
    workers: Vec<Mailbox>,
    roster: Arc<Roster>,
    /// Each copy of the state that is being written out has a clone.
    copies: Arc<()>,
    /// The time of the round that is waiting for a majority.
    proposed: Option<Now>,
    last_round: Tick,
    pub applied: Option<RaftId>,
    pub members: RaftMembers,
    pub progress: Progress,
}

/// The state at one moment. While it is kept, no courier's id leaves the roster.
pub struct Frozen {
    pub state: State,
    pub roster: Arc<Roster>,
    _copy: Arc<()>,
}

pub enum Next {
    Commit(Decisions),
    Rest(Duration),
}

impl Replica {
    pub fn new(
        node: Arc<Node>,
        Loaded { engine, roster, progress, .. }: Loaded,
        inbox: Receiver<Vec<Work>>,
        workers: Vec<Mailbox>,
    ) -> Self {
        let decider = Decider::new(node.clone(), engine);
        decider.note_reports();
        let (copies, proposed, last_round, applied, members) = Default::default();
        Self {
            node,
            decider,
            inbox,
            workers,
            roster,
            copies,
            proposed,
            last_round,
            applied,
            members,
            progress,
        }
    }

    pub fn engine(&self) -> &Engine {
        self.decider.engine()
    }

    pub fn freeze(&self) -> Frozen {
        Frozen {
            state: self.engine().state().clone(),
            roster: self.roster.clone(),
            _copy: self.copies.clone(),
        }
    }

    pub fn is_being_copied(&self) -> bool {
        Arc::strong_count(&self.copies) > 1
    }

    /// Every earlier entry must have been applied.
    pub fn take_over(&mut self) -> Decisions {
        let now = self.decider.take_over();
        self.last_round = now.tick;
        self.propose(now)
    }

    /// A round that needs no entry is answered at once.
    pub fn gather(&mut self) -> Next {
        let (mut works, clock) = (Vec::new(), &self.node.clock);
        fill_round(&mut works, &self.inbox);
        clock.note_if_stalled(clock.tick() - self.last_round);
        self.decider.may_forget = !self.is_being_copied();
        let is_idle = works.is_empty();
        let (now, must_log) = self.decider.gather(clock.now(), &mut works);
        self.last_round = now.tick;
        if must_log || now.tick - self.engine().state().now.tick >= LOG_TIME_EVERY_MS {
            return Next::Commit(self.propose(now));
        }
        self.decider.conclude(now, false, |_| false);
        self.tidy(is_idle);
        let wait = match self.decider.next_wake() {
            _ if self.decider.has_parked() || !self.inbox.is_empty() => 0,
            wake => wake.map_or(IDLE_MS, |wake| (wake - now.tick).clamp(0, IDLE_MS)),
        };
        Next::Rest(Duration::from_millis(wait as u64))
    }

    fn propose(&mut self, now: Now) -> Decisions {
        self.proposed = Some(now);
        Decisions(Bytes::copy_from_slice(self.decider.entry()))
    }

    pub fn apply(&mut self, entry: &RaftEntry) -> io::Result<()> {
        // Before any reply, so that a follower who is told this index has all that was acknowledged.
        self.node.logged_through.store(entry.log_id.index, Release);
        self.applied = Some(entry.log_id);
        match &entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(it) => {
                self.members = StoredMembership::new(self.applied, it.clone())
            }
            EntryPayload::Normal(Decisions(bytes)) => {
                self.decider.may_forget = !self.is_being_copied();
                self.progress.logged_len += stored_len(bytes);
                match self.proposed.take_if(|_| self.decider.entry() == bytes) {
                    Some(now) => self.decider.conclude(now, true, |_| true),
                    None => {
                        self.abandon();
                        self.decider.follow(bytes)?;
                    }
                }
                self.tidy(bytes.len() == size_of::<Now>());
            }
        }
        Ok(())
    }

    /// No copy may be under way.
    pub fn install(&mut self, image: &[u8]) -> io::Result<()> {
        self.abandon();
        let state =
            image::reload(image, &self.roster).map_err(|it| io::Error::other(it.to_string()))?;
        self.decider.replace(Engine::new(state, self.roster.clone()));
        Ok(())
    }

    pub fn abandon(&mut self) {
        self.proposed = None;
        self.decider.abandon();
        deliver(&mut self.decider.replies, &self.workers);
    }

    pub fn turn_away(&mut self) {
        self.decider.may_forget = !self.is_being_copied();
        self.decider.turn_away(self.inbox.try_iter().flatten());
        deliver(&mut self.decider.replies, &self.workers);
    }

    /// Records are freed by the logged time and not the clock's, which the next leader may set back.
    fn tidy(&mut self, is_idle: bool) {
        deliver(&mut self.decider.replies, &self.workers);
        self.decider.sweep(self.engine().state().now.tick, is_idle);
    }
}
