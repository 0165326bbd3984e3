use hexrank_derive::{Codec, Version1};
use macro_rules_attribute::apply;
use serde::Serialize;

use crate::derives::{names, record, request};
use crate::{Millis, Operation, Query, Reply, Request};

/// Reads the cluster as its leader sees it.
#[apply(request!)]
pub struct GetCluster {
    /// Whether to take the view of whichever node is asked instead, which works without a leader.
    #[serde(default)]
    #[builder(default)]
    pub any_node: bool,
}

/// Adds a node that is running. It gets a vote by itself, once it has caught up.
#[apply(request!)]
pub struct AddNode {
    /// The node's id. Ids count from 1.
    pub node_id: u64,
    /// The address of the node's binary port, as the other nodes and clients reach it.
    pub address: String,
}

/// Takes a node out of the cluster. If it is the leader, another takes over first.
#[apply(request!)]
pub struct RemoveNode {
    /// The node to remove, which need not be running.
    pub node_id: u64,
}

/// Makes another node the leader.
#[apply(request!)]
pub struct TransferLeader {
    /// The new leader, which must have a vote and be in touch with the present one.
    pub node_id: u64,
}

/// The nodes, and who leads them.
#[apply(record!)]
pub struct Cluster {
    /// The node that answered.
    pub node_id: u64,
    /// The leader's id. It is absent during an election, and before the cluster has formed.
    pub leader: Option<u64>,
    /// The Raft term, which rises with each election.
    pub term: u64,
    /// The last log entry that this node has applied.
    pub applied: u64,
    /// How far behind the leader this node's reads may be. Absent if that is not known.
    pub staleness_ms: Option<u64>,
    /// The nodes, in order of id.
    pub nodes: Vec<ClusterNode>,
}

/// A member of a cluster.
#[apply(record!)]
pub struct ClusterNode {
    /// The node's id. Ids count from 1.
    pub node_id: u64,
    /// The address of the node's binary port.
    pub address: String,
    /// What the node does in the cluster.
    pub role: NodeRole,
    /// The log entries that it lacks. Only the leader knows, and only while the two are in touch.
    pub behind: Option<u64>,
    /// How long ago it last answered. Only the leader knows.
    pub silent_ms: Option<u64>,
}

/// What a node does.
#[apply(names!)]
pub enum NodeRole {
    /// The node takes all pings and commands.
    Leader = 0,
    /// The node has a vote.
    Follower = 1,
    /// The node is catching up, and has no vote yet.
    Learner = 2,
}

/// A search or a read of a queue that a follower may answer.
#[derive(Debug, Clone, PartialEq)]
pub struct Stale<Q> {
    max_staleness: Millis,
    query: Q,
}

/// The answer to a [`Stale`] read.
#[derive(Debug, Clone, PartialEq, Codec, Version1, Serialize)]
#[non_exhaustive]
pub struct Aged<T> {
    /// The answer reflects all that the leader had acknowledged this long ago. The leader itself says 0.
    pub staleness_ms: u64,
    /// What was asked for.
    pub answer: T,
}

impl<Q: Into<Query>> Stale<Q> {
    /// A node that may be further behind than `max_staleness` refuses it as `TooStale`.
    pub fn new(max_staleness: impl Into<Millis>, query: Q) -> Self {
        Self { max_staleness: max_staleness.into(), query }
    }
}

impl<Q: Into<Query>> From<Stale<Q>> for Request {
    fn from(Stale { max_staleness, query }: Stale<Q>) -> Self {
        Self::Stale(max_staleness, Box::new(query.into()))
    }
}

impl<Q: Operation + Into<Query>> Operation for Stale<Q> {
    type Output = Aged<Q::Output>;
}

impl Reply {
    /// Wraps this reply as the answer to a [`Stale`] read.
    pub fn aged(self, staleness_ms: u64) -> Self {
        Box::new(Aged { staleness_ms, answer: self }).into()
    }
}

impl<T: TryFrom<Reply, Error = Reply>> TryFrom<Reply> for Aged<T> {
    type Error = Reply;

    fn try_from(reply: Reply) -> Result<Self, Reply> {
        let Aged { staleness_ms, answer } = *Box::<Aged<Reply>>::try_from(reply)?;
        Ok(Self { staleness_ms, answer: answer.try_into()? })
    }
}
