//! Being the leader: taking over, keeping the lease, running the rounds, and handing over.
//!
//! One round is in flight at a time, and all that arrives meanwhile goes into the next. So a round is
//! always judged against the state that it will be applied to, as on a single server.

use std::convert::Infallible;
use std::time::Duration;

use openraft::impls::ProgressResponder;
use openraft::{RaftMetrics, ReadPolicy};
use tokio::time::{Instant, sleep, timeout};

use super::founding::is_founding;
use super::member::{until, view};
use super::records::{Decisions, Leader};
use super::replica::{Next, Replica};
use super::{Member, Raft, Types, off_thread};

/// The part of a follower's promise that is relied on. The rest allows for clocks of different speeds.
const LEASE_SHARE: f64 = 0.9;
const RENEWALS_PER_LEASE: u32 = 5;

#[derive(Clone, Copy)]
struct Office {
    leader: Leader,
    reign: u64,
}

impl Member {
    pub(super) async fn lead(&self, raft: &Raft) -> Infallible {
        loop {
            let office = tokio::select! {
                office = self.take_office(raft) => office,
                never = self.turn_away() => match never {},
            };
            tracing::info!(term = office.leader.term, "leading");
            tokio::select! {
                _ = self.keep_lease(raft, office) => {}
                _ = self.decide(raft, office) => {}
                () = self.seat().ended(office.reign) => {}
            }
            self.seat().resign();
            tracing::info!(term = office.leader.term, "no longer leading");
            self.machine.with(Replica::abandon).await;
        }
    }

    /// Stops serving for the rest of the term, since the heir's election does not wait for the lease.
    pub(super) async fn hand_over(&self, raft: &Raft, heir: u64) {
        *self.resigned.lock() = Some(view(raft).vote.leader_id);
        self.seat().resign();
        if raft.trigger().transfer_leader(heir).await.is_ok() {
            let has_heir = until(raft, |it| it.current_leader.is_some_and(|it| it != self.node_id));
            let _ = timeout(4 * self.election(), has_heir).await;
        }
    }

    async fn turn_away(&self) -> Infallible {
        loop {
            self.machine.with(Replica::turn_away).await;
            self.bell.notified().await;
        }
    }

    async fn take_office(&self, raft: &Raft) -> Office {
        let may_lead = |it: &RaftMetrics<Types>| {
            it.state.is_leader()
                && *self.resigned.lock() != Some(it.vote.leader_id)
                && !is_founding(&it.membership_config)
        };
        loop {
            until(raft, may_lead).await;
            let office = Office { leader: view(raft).vote.leader_id, reign: self.seat().reign() };
            let start = async {
                // Once this is applied, so is all that any leader proposed and did not lose.
                raft.write_blank().await.ok()?;
                self.unsent.forget_all();
                commit(raft, office, self.machine.with(Replica::take_over).await).await
            };
            tokio::select! {
                biased;
                () = self.seat().ended(office.reign) => {}
                started = start => if started.is_some() && may_lead(&view(raft)) {
                    return office;
                },
            }
            self.machine.with(Replica::abandon).await;
            sleep(self.election() / 50).await;
        }
    }

    /// It ends once the lease has lapsed, because couriers have gone unheard then.
    async fn keep_lease(&self, raft: &Raft, Office { reign, .. }: Office) -> Option<Infallible> {
        let mut ends_at = Instant::now() + self.election();
        loop {
            let asked_at = Instant::now();
            let confirmed =
                tokio::time::timeout_at(ends_at, raft.get_read_linearizer(ReadPolicy::ReadIndex));
            // Nothing is acknowledged before it is applied, so reads need not wait for what is committed.
            let _ = confirmed.await.ok()?.ok().filter(|_| Instant::now() < ends_at)?;
            let lease = self.shortest_promise().mul_f64(LEASE_SHARE);
            ends_at = asked_at + lease;
            self.seat().extend(reign, ends_at);
            self.seat().note_fresh(asked_at);
            tokio::time::sleep_until(asked_at + lease / RENEWALS_PER_LEASE).await;
        }
    }

    async fn decide(&self, raft: &Raft, office: Office) -> Option<Infallible> {
        loop {
            match self.machine.with(Replica::gather).await {
                Next::Commit(entry) => commit(raft, office, entry).await?,
                Next::Rest(Duration::ZERO) => {}
                Next::Rest(rest) => drop(timeout(rest, self.bell.notified()).await),
            }
        }
    }

    pub(super) async fn make_backup_if_wanted(&self) {
        if self.node.backups.begin() {
            let (frozen, applied) = self.machine.with(|it| (it.freeze(), it.applied)).await;
            let (node, index) = (self.node.clone(), applied.map_or(0, |it| it.index));
            tokio::spawn(off_thread(move || {
                let frozen = frozen;
                node.backups.make(index, &frozen.state, &frozen.roster)
            }));
        }
    }
}

/// `None` if the entry was not applied in this term. It may still be in the next.
async fn commit(raft: &Raft, Office { leader, .. }: Office, entry: Decisions) -> Option<()> {
    let (responder, applied) = ProgressResponder::complete_only();
    raft.write(entry).with_leader(leader).responder(responder).await.ok()?;
    applied.await.ok()?.ok().map(drop)
}
