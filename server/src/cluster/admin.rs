//! Showing the cluster, and changing who is in it and who leads.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::stream::{self, StreamExt};
use hexrank_engine::checks::{invalid, not_found};
use hexrank_engine::storage::Format;
use hexrank_engine::{FleetKey, NodeChange};
use hexrank_protocol::{
    Cluster, ClusterNode, ClusterOperation, Code, EveryClusterOperation, FieldChange, Id, NodeRole,
    Reason, Refusal, Reply,
};
use openraft::{ChangeMembers, Instant};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::bootstrap::is_bootstrapping;
use super::member::view;
use super::{ClusterMember, Raft};
use crate::error::not_leader;
use crate::handoff::{ClusterCall, ReplyTo, Task, Work, deliver};
use crate::limits::MAX_NODES;

const CHECK_EVERY: Duration = Duration::from_millis(50);
/// A node that lacks no more entries than this has caught up.
const MAX_BEHIND: u64 = 500;

fn voters(cluster: &Cluster) -> impl Iterator<Item = &ClusterNode> + Clone {
    cluster.nodes.iter().filter(|node| node.role != NodeRole::Learner)
}

impl ClusterMember {
    pub(super) async fn serve_admin(&self) -> Infallible {
        let requests = stream::repeat(()).then(|()| self.node.cluster_admin.next());
        let answer = async |(ClusterCall { operation, token }, reply_to)| {
            let reply: Reply = match ClusterOperation::into(operation) {
                EveryClusterOperation::GetCluster(_) => self.status().into(),
                EveryClusterOperation::AddNode(request) => self
                    .add(request.node_id, request.address, token)
                    .await
                    .map(|()| self.status())
                    .into(),
                EveryClusterOperation::RemoveNode(request) => {
                    self.remove(request.node_id, token).await.map(|()| self.status()).into()
                }
                EveryClusterOperation::TransferLeader(request) => {
                    self.transfer(request.node_id, token).await.map(|()| self.status()).into()
                }
            };
            deliver(&mut vec![(reply_to, reply.into())], &self.mailboxes);
            self.node.admission.backlog.used.subtract(1);
        };
        requests.for_each_concurrent(None, answer).await;
        unreachable!("the stream has no end")
    }

    pub(super) fn status(&self) -> Cluster {
        let staleness_ms = self.node.staleness().map(|staleness| staleness.as_millis() as u64);
        let status = Cluster::builder().node_id(self.node_id).maybe_staleness_ms(staleness_ms);
        let node = |node_id: &u64, address: &String, role| {
            ClusterNode::builder().node_id(*node_id).address(address).role(role)
        };
        let Some(now) = self.joined.get().map(|joined| view(&joined.raft)) else {
            let peers = self.node.config.cluster.peers.0.iter();
            let nodes =
                peers.map(|(node_id, address)| node(node_id, address, NodeRole::Learner).build());
            return status.term(0).applied(0).nodes(nodes.collect()).build();
        };
        let leader =
            now.current_leader.filter(|leader| *leader != self.node_id || self.node.is_leading());
        let nodes = now.membership_config.nodes().map(|(node_id, address)| {
            let role = match now.membership_config.voter_ids().any(|voter| voter == *node_id) {
                _ if leader == Some(*node_id) => NodeRole::Leader,
                true => NodeRole::Follower,
                false => NodeRole::Learner,
            };
            let has = now.replication.as_ref().and_then(|all| *all.get(node_id)?);
            let heard = now.heartbeat.as_ref().and_then(|all| *all.get(node_id)?);
            let silent_ms = heard.map(|heard_at| {
                if *node_id == self.node_id { 0 } else { heard_at.elapsed().as_millis() as u64 }
            });
            let behind =
                has.zip(now.last_log_index).map(|(has, last)| last.saturating_sub(has.index));
            let behind = behind.filter(|_| {
                silent_ms
                    .is_some_and(|silent_ms| Duration::from_millis(silent_ms) < self.election())
            });
            node(node_id, address, role).maybe_behind(behind).maybe_silent_ms(silent_ms).build()
        });
        let applied = now.last_applied.map_or(0, |log_id| log_id.index);
        status
            .maybe_leader(leader)
            .term(now.current_term)
            .applied(applied)
            .nodes(nodes.collect())
            .build()
    }

    /// Whether `node` is in touch with this node, the leader, and has nearly all of its log. A node
    /// that answers, but cannot get past an old entry, has not caught up.
    fn is_caught_up(&self, node: &ClusterNode) -> bool {
        let last_index = self.joined.get().map_or(0, |joined| joined.log.last_index());
        let max_behind = MAX_BEHIND.min(last_index.saturating_sub(self.due_index.load(Relaxed)));
        node.node_id == self.node_id || node.behind.is_some_and(|behind| behind <= max_behind)
    }

    /// Returns how many more of these voters could be lost. The number is negative if too many have
    /// been.
    fn spare<'a>(&self, voters: impl Iterator<Item = &'a ClusterNode> + Clone) -> i64 {
        voters.clone().filter(|node| self.is_caught_up(node)).count() as i64
            - voters.count() as i64 / 2
            - 1
    }

    fn successor(&self) -> Option<u64> {
        let cluster = self.status();
        let caught_up =
            voters(&cluster).filter(|node| node.node_id != self.node_id && self.is_caught_up(node));
        caught_up.min_by_key(|node| node.behind).map(|node| node.node_id)
    }

    fn raft_if_leading(&self) -> Result<&Raft, Refusal> {
        self.joined
            .get()
            .filter(|_| self.node.is_leading())
            .map(|joined| &joined.raft)
            .ok_or_else(not_leader)
    }

    async fn add(&self, node_id: u64, address: String, token: Option<Id>) -> Result<(), Refusal> {
        let (raft, Cluster { nodes, .. }) = (self.raft_if_leading()?, self.status());
        match nodes.iter().find(|node| node.node_id == node_id || node.address == address) {
            Some(same) if (same.node_id, &same.address) == (node_id, &address) => Ok(()),
            Some(other) => Err(invalid(format!(
                "node {} is at {}; remove it first",
                other.node_id, other.address
            ))),
            None if nodes.len() >= MAX_NODES => {
                Err(invalid(format!("a cluster has {MAX_NODES} nodes at most")))
            }
            None => {
                let change =
                    FieldChange::builder().field("address").to(json!(address).to_string()).build();
                self.audit(NodeChange { node_id, reason: Reason::Created, change, token }).await?;
                self.change(raft, ChangeMembers::AddNodes(BTreeMap::from([(node_id, address)])))
                    .await
            }
        }
    }

    async fn remove(&self, node_id: u64, token: Option<Id>) -> Result<(), Refusal> {
        let (raft, cluster, ids) =
            (self.raft_if_leading()?, self.status(), BTreeSet::from([node_id]));
        let Some(node) = cluster.nodes.iter().find(|node| node.node_id == node_id) else {
            return Ok(());
        };
        let removal = match node.role {
            NodeRole::Learner => ChangeMembers::RemoveNodes(ids),
            _ if self.spare(voters(&cluster).filter(|node| node.node_id != node_id)) < 0 => {
                return Err(invalid(format!(
                    "without node {node_id}, no majority would be in touch"
                )));
            }
            _ if node_id == self.node_id => {
                return self.transfer(self.successor().ok_or_else(not_leader)?, token).await;
            }
            _ => ChangeMembers::RemoveVoters(ids),
        };
        let change =
            FieldChange::builder().field("address").from(json!(node.address).to_string()).build();
        self.audit(NodeChange { node_id, reason: Reason::Deleted, change, token }).await?;
        self.change(raft, removal).await
    }

    /// Hands the lead to `node_id`, and then refuses as not the leader, so that the caller asks the
    /// new leader for the answer.
    async fn transfer(&self, node_id: u64, token: Option<Id>) -> Result<(), Refusal> {
        let (raft, cluster) = (self.raft_if_leading()?, self.status());
        let successor = cluster
            .nodes
            .iter()
            .find(|node| node.node_id == node_id)
            .ok_or_else(|| not_found("node", node_id))?;
        if node_id == self.node_id {
            return Ok(());
        } else if successor.role == NodeRole::Learner || !self.is_caught_up(successor) {
            return Err(invalid(format!("node {node_id} is out of touch, or has not caught up")));
        }
        let change = FieldChange::builder().field("leader").from(self.node_id.to_string());
        let change = change.to(node_id.to_string()).build();
        self.audit(NodeChange { node_id, reason: Reason::Changed, change, token }).await?;
        self.hand_over(raft, node_id).await;
        Err(not_leader())
    }

    /// Puts a change in the audit before it is made, so that none is made unrecorded. Format 1 has no audit.
    async fn audit(&self, change: NodeChange) -> Result<(), Refusal> {
        let NodeChange { node_id, reason, token, .. } = &change;
        tracing::info!(node_id, %reason, token = token.as_ref().map(Id::as_str), "changing the cluster");
        if self.machine.lock().await.engine().state().format() == Format::V1 {
            return Ok(());
        }
        let (sender, is_logged) = oneshot::channel();
        let task = Task::AuditNodeChange(Box::new(change), sender);
        let work =
            Work { fleet: FleetKey::REGISTRY, task, pending_slot: None, reply_to: ReplyTo::Driver };
        self.writer_queue.send(vec![work]);
        is_logged.await.map_err(|_| not_leader())
    }

    async fn change(&self, raft: &Raft, change: ChangeMembers<u64, String>) -> Result<(), Refusal> {
        match timeout(4 * self.election(), raft.change_membership(change, false)).await {
            Ok(Ok(done)) => {
                tracing::info!(
                    nodes = done
                        .membership
                        .map(|membership| membership.to_string())
                        .unwrap_or_default(),
                    "changed the cluster"
                );
                Ok(())
            }
            Ok(Err(error)) if error.forward_to_leader().is_none() => {
                Err(Refusal::new(Code::Unavailable, error.to_string()))
            }
            _ => Err(Refusal::new(Code::InDoubt, "the change did not reach a majority in time")),
        }
    }

    /// Prepares for a stop: the node stands for no more elections, and hands over the lead if it
    /// has it.
    pub(super) async fn retire(&self) {
        let Some(raft) = self.joined.get().map(|joined| &joined.raft) else { return };
        raft.runtime_config().elect(false);
        if let Some(successor) = self.successor().filter(|_| raft.is_leader()) {
            self.hand_over(raft, successor).await;
        }
    }

    /// Makes each learner a voter once it has caught up. In a new cluster all become voters
    /// together. This also finishes a change that an earlier leader left half made.
    pub(super) async fn promote_learners(&self, raft: &Raft) -> Infallible {
        loop {
            sleep(CHECK_EVERY).await;
            if !raft.is_leader() {
                continue;
            }
            let (members, Cluster { nodes, .. }) = (view(raft).membership_config, self.status());
            let (caught_up, lagging): (Vec<_>, Vec<_>) = nodes
                .iter()
                .filter(|node| node.role == NodeRole::Learner)
                .partition(|node| self.is_caught_up(node));
            // A learner has no vote, so it may lose its folder and begin again.
            for learner in members.membership().learner_ids() {
                let _ = raft.trigger().allow_next_revert(&learner, true).await;
            }
            let is_joint = members.get_joint_config().len() > 1;
            if is_joint
                || !(caught_up.is_empty() || (is_bootstrapping(&members) && !lagging.is_empty()))
            {
                let ids = caught_up.iter().filter(|_| !is_joint).map(|node| node.node_id);
                let _ = self.change(raft, ChangeMembers::AddVoterIds(ids.collect())).await;
            }
        }
    }

    pub(super) async fn maintain(&self, raft: &Raft) -> Infallible {
        // The last index of the log at each check within the time of an election.
        let mut last_indexes = VecDeque::new();
        loop {
            let (mut cluster, metrics) = (self.status(), &self.node.metrics.cluster);
            last_indexes.push_back(view(raft).last_log_index.unwrap_or(0));
            if CHECK_EVERY * last_indexes.len() as u32 > self.election() + CHECK_EVERY {
                last_indexes.pop_front();
            }
            self.due_index.store(last_indexes[0], Relaxed);
            metrics.leading.set(self.node.is_leading().into());
            metrics.term.set(cluster.term as i64);
            metrics
                .staleness_ms
                .set(cluster.staleness_ms.map_or(-1, |staleness_ms| staleness_ms as i64));
            metrics.spare_voters.set(if self.node.is_leading() {
                self.spare(voters(&cluster))
            } else {
                0
            });
            if !cluster.nodes.is_empty() {
                cluster.nodes.sort_by_key(|node| node.role != NodeRole::Leader);
                self.leadership()
                    .set_addresses(cluster.nodes.into_iter().map(|node| node.address).collect());
            }
            self.make_backup_if_wanted().await;
            if self.machine.wants_snapshot().await {
                let _ = raft.trigger().snapshot().await;
            }
            sleep(CHECK_EVERY).await;
        }
    }
}
