//! Forms a new cluster, or joins a new node to a running one.
//!
//! The node that bootstraps the cluster is the one with a single server's data, or else the one
//! with the lowest id. It waits to hear from all the others. It starts as the only voter, and the
//! others are learners until they have its snapshot. So empty nodes can never outvote the one that
//! has the data, and a voter with an empty folder must have lost it.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use futures_util::future::join_all;
use openraft::storage::RaftStateMachine;
use openraft::{Membership, RaftSnapshotBuilder, StoredMembership};

use super::log::{HardState, LogFiles};
use super::network::{PeerReply, PeerRequest};
use super::records::{Leader, RaftId, RaftMembers, our_id};
use super::{ClusterMember, off_thread};

const ASK_AGAIN_AFTER: Duration = Duration::from_millis(100);

/// What a node's folder holds.
#[derive(Clone, PartialEq, BorshSerialize, BorshDeserialize)]
pub enum FolderContents {
    Nothing,
    /// The folder has a single server's log, through this index.
    Data(u64),
    /// The folder belongs to the cluster with this id. A leader also gives the voters and the index
    /// of its last entry.
    Cluster(u128, Option<(BTreeSet<u64>, u64)>),
}

enum BootstrapStep {
    Bootstrap,
    Join { cluster_id: u128, last_index: u64 },
    Wait(&'static str),
    Stuck(&'static str),
}

/// Whether the nodes that were listed when the cluster was formed have yet to become voters.
pub fn is_bootstrapping(members: &RaftMembers) -> bool {
    members.log_id().is_some_and(|log_id| log_id.leader_id.term == 0)
        && members.membership().learner_ids().next().is_some()
}

impl ClusterMember {
    pub(super) async fn form(&self, own: FolderContents) -> io::Result<LogFiles> {
        let others = self
            .node
            .config
            .cluster
            .peers
            .0
            .iter()
            .filter(|(node_id, _)| **node_id != self.node_id);
        let (mut links, mut said) =
            (Vec::from_iter(others.map(|(node_id, address)| self.link(*node_id, address))), "");
        let hard_state = loop {
            let answers = join_all(
                links.iter_mut().map(|link| link.ask(PeerRequest::FolderContents, Duration::ZERO)),
            )
            .await;
            let contents = answers.into_iter().map(|answer| match answer {
                Ok(PeerReply::FolderContents(contents)) => Some(contents),
                _ => None,
            });
            match self.next_step(&own, &Vec::from_iter(contents)) {
                BootstrapStep::Bootstrap => {
                    break self
                        .bootstrap(if let FolderContents::Data(index) = own { index } else { 0 })
                        .await?;
                }
                BootstrapStep::Join { cluster_id, last_index } => {
                    break HardState::new(self.node_id, cluster_id, None, last_index);
                }
                BootstrapStep::Wait(cause) if std::mem::replace(&mut said, cause) != cause => {
                    tracing::info!("{cause}")
                }
                BootstrapStep::Stuck(cause) if std::mem::replace(&mut said, cause) != cause => {
                    tracing::error!("{cause}")
                }
                _ => {}
            }
            tokio::time::sleep(ASK_AGAIN_AFTER).await;
        };
        let (node, disk) = (self.node.clone(), self.disk.clone());
        off_thread(|| LogFiles::create(node, disk, hard_state)).await.map_err(io::Error::other)
    }

    /// Decides what to do from what the folders hold. `others` has `None` for each node that did
    /// not answer.
    fn next_step(&self, own: &FolderContents, others: &[Option<FolderContents>]) -> BootstrapStep {
        let any = |holds: fn(&FolderContents) -> bool| others.iter().flatten().any(holds);
        let leader = others.iter().find_map(|other| match other {
            Some(FolderContents::Cluster(cluster_id, Some((voters, last_index)))) => {
                Some((*cluster_id, voters, *last_index))
            }
            _ => None,
        });
        let (has_data, is_formed) = (
            *own != FolderContents::Nothing,
            any(|other| matches!(other, FolderContents::Cluster(..))),
        );
        let is_lowest = self.node.config.cluster.peers.0.keys().next() == Some(&self.node_id);
        match leader {
            _ if has_data && any(|other| *other != FolderContents::Nothing) => {
                BootstrapStep::Stuck(
                    "this folder has a single server's data, and another node has data too; only one can be kept, so empty the other folders or this one",
                )
            }
            Some((_, voters, _)) if voters.contains(&self.node_id) => BootstrapStep::Stuck(
                "this node has a vote, and its folder is empty; `hexrank cluster remove` it, and then `add` it again",
            ),
            Some((cluster_id, _, last_index)) => BootstrapStep::Join { cluster_id, last_index },
            None if is_formed => BootstrapStep::Wait("waiting for the cluster's leader"),
            None if others.contains(&None) => {
                BootstrapStep::Wait("waiting for every node, to form the cluster")
            }
            None if has_data || (is_lowest && !any(|other| *other != FolderContents::Nothing)) => {
                BootstrapStep::Bootstrap
            }
            None => BootstrapStep::Wait("waiting for another node to found the cluster"),
        }
    }

    /// Starts a cluster, with a first snapshot that holds everything from before it.
    async fn bootstrap(&self, index: u64) -> io::Result<HardState> {
        let (first, peers) = (
            RaftId::new(Leader { term: 0, node_id: self.node_id }, index),
            self.node.config.cluster.peers.0.clone(),
        );
        let nodes = Membership::new(vec![BTreeSet::from([self.node_id])], peers)
            .map_err(io::Error::other)?;
        let members = StoredMembership::new(Some(first), nodes);
        self.machine
            .with(move |replica| (replica.applied, replica.members) = (Some(first), members))
            .await;
        self.machine.clone().get_snapshot_builder().await.build_snapshot().await?;
        tracing::info!(entries = index, "founded a cluster");
        Ok(HardState::new(self.node_id, rand::random(), Some(our_id(first)), 0))
    }
}
