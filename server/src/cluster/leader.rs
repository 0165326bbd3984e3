//! Being the leader: taking over, keeping the lease, running the rounds, and handing over.
//!
//! One round is in flight at a time, and all that arrives meanwhile goes into the next. So a round is
//! always judged against the state that it will be applied to, as on a single server.

use std::convert::Infallible;
use std::time::Duration;

use openraft::impls::ProgressResponder;
use openraft::{RaftMetrics, ReadPolicy};
use tokio::time::{Instant, sleep, timeout};

use super::bootstrap::is_bootstrapping;
use super::member::{until, view};
use super::records::{Leader, RoundEntry};
use super::replica::{NextStep, Replica};
use super::{ClusterMember, Raft, Types, off_thread};

/// The leader relies on this share of the lease that a follower grants. The rest allows for clocks
/// of different speeds.
const LEASE_SHARE: f64 = 0.9;
const RENEWALS_PER_LEASE: u32 = 5;

#[derive(Clone, Copy)]
struct LeaderTerm {
    leader: Leader,
    generation: u64,
}

impl ClusterMember {
    pub(super) async fn lead(&self, raft: &Raft) -> Infallible {
        loop {
            let leader_term = tokio::select! {
                leader_term = self.become_leader(raft) => leader_term,
                never = self.turn_away() => match never {},
            };
            tracing::info!(term = leader_term.leader.term, "leading");
            tokio::select! {
                _ = self.keep_lease(raft, leader_term) => {}
                _ = self.decide(raft, leader_term) => {}
                never = self.upgrade_format(raft) => match never {},
                () = self.leadership().ended(leader_term.generation) => {}
            }
            self.leadership().resign();
            tracing::info!(term = leader_term.leader.term, "no longer leading");
            self.machine.with(Replica::abandon).await;
        }
    }

    /// Hands over the lead. This node stops serving for the rest of the term, since the successor's
    /// election does not wait for the lease.
    pub(super) async fn hand_over(&self, raft: &Raft, successor: u64) {
        *self.resigned.lock() = Some(view(raft).vote.leader_id);
        self.leadership().resign();
        if raft.trigger().transfer_leader(successor).await.is_ok() {
            let has_successor = until(raft, |metrics| {
                metrics.current_leader.is_some_and(|leader| leader != self.node_id)
            });
            let _ = timeout(4 * self.election(), has_successor).await;
        }
    }

    async fn turn_away(&self) -> Infallible {
        loop {
            self.machine.with(Replica::turn_away).await;
            self.work_ready.notified().await;
        }
    }

    async fn become_leader(&self, raft: &Raft) -> LeaderTerm {
        let may_lead = |metrics: &RaftMetrics<Types>| {
            metrics.state.is_leader()
                && *self.resigned.lock() != Some(metrics.vote.leader_id)
                && !is_bootstrapping(&metrics.membership_config)
        };
        loop {
            until(raft, may_lead).await;
            let leader_term = LeaderTerm {
                leader: view(raft).vote.leader_id,
                generation: self.leadership().generation(),
            };
            let start = async {
                // Once this is applied, so is all that any leader proposed and did not lose.
                raft.write_blank().await.ok()?;
                self.unsent.forget_all();
                commit(raft, leader_term, self.machine.with(Replica::take_over).await).await
            };
            tokio::select! {
                biased;
                () = self.leadership().ended(leader_term.generation) => {}
                started = start => if started.is_some() && may_lead(&view(raft)) {
                    return leader_term;
                },
            }
            self.machine.with(Replica::abandon).await;
            sleep(self.election() / 50).await;
        }
    }

    /// Renews the lease, and returns once it has lapsed. The term must end then, because pings have
    /// gone unheard.
    async fn keep_lease(
        &self,
        raft: &Raft,
        LeaderTerm { generation, .. }: LeaderTerm,
    ) -> Option<Infallible> {
        let mut ends_at = Instant::now() + self.election();
        loop {
            let asked_at = Instant::now();
            let confirmed =
                tokio::time::timeout_at(ends_at, raft.get_read_linearizer(ReadPolicy::ReadIndex));
            // Nothing is acknowledged before it is applied, so reads need not wait for what is committed.
            let _ = confirmed.await.ok()?.ok().filter(|_| Instant::now() < ends_at)?;
            let lease = self.shortest_lease().mul_f64(LEASE_SHARE);
            ends_at = asked_at + lease;
            self.leadership().extend(generation, ends_at);
            self.leadership().note_fresh(asked_at);
            tokio::time::sleep_until(asked_at + lease / RENEWALS_PER_LEASE).await;
        }
    }

    async fn decide(&self, raft: &Raft, leader_term: LeaderTerm) -> Option<Infallible> {
        loop {
            match self.machine.with(Replica::gather).await {
                NextStep::Commit(entry) => commit(raft, leader_term, entry).await?,
                NextStep::Sleep(Duration::ZERO) => {}
                NextStep::Sleep(rest) => drop(timeout(rest, self.work_ready.notified()).await),
            }
        }
    }

    pub(super) async fn make_backup_if_wanted(&self) {
        if let Some(of) = self.node.backups.begin() {
            let (copy, applied) =
                self.machine.with(|replica| (replica.copy_state(), replica.applied)).await;
            let (node, index) = (self.node.clone(), applied.map_or(0, |log_id| log_id.index));
            tokio::spawn(off_thread(move || {
                let copy = copy;
                node.backups.finish(copy.state.into_backup(of, index))
            }));
        }
    }
}

/// Returns `None` if the entry was not applied in this term. It may still be applied in the next.
async fn commit(
    raft: &Raft,
    LeaderTerm { leader, .. }: LeaderTerm,
    entry: RoundEntry,
) -> Option<()> {
    let (responder, applied) = ProgressResponder::complete_only();
    raft.write(entry).with_leader(leader).responder(responder).await.ok()?;
    applied.await.ok()?.ok().map(drop)
}
