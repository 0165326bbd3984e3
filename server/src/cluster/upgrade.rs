//! Moving a cluster to a newer storage format, once every node reads it.
//!
//! A leader writes the format of the last entry that it has applied, or format 1 if there is none. So
//! an upgraded node can lead older ones, and can be rolled back, until the last node has been upgraded.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::join_all;
use hexrank_engine::storage::Format;

use super::member::view;
use super::network::{PeerReply, PeerRequest};
use super::{ClusterMember, Raft};

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);

impl ClusterMember {
    /// Runs while this node is the leader.
    pub(super) async fn upgrade_format(&self, raft: &Raft) -> Infallible {
        if self.machine.lock().await.engine().state().format() < Format::NEWEST {
            while !self.all_nodes_read(Format::NEWEST, raft).await {
                tokio::time::sleep(ASK_AGAIN_AFTER).await;
            }
            tracing::info!(format = Format::NEWEST.number(), "every node reads the newest format");
            self.machine.with(|replica| replica.allow_format(Format::NEWEST)).await;
            self.work_ready.notify_one();
        }
        std::future::pending().await
    }

    /// Learners are asked too, since they are sent the same log. A node that does not answer may be old.
    async fn all_nodes_read(&self, format: Format, raft: &Raft) -> bool {
        let members = view(raft).membership_config;
        let others = members.nodes().filter(|(node_id, _)| **node_id != self.node_id);
        let mut links =
            Vec::from_iter(others.map(|(node_id, address)| self.link(*node_id, address)));
        let asked = links
            .iter_mut()
            .map(|link| link.ask_quietly(PeerRequest::NewestFormat, Duration::ZERO));
        let reads_it = |reply| matches!(reply, Ok(PeerReply::NewestFormat(newest)) if newest >= format.number());
        join_all(Vec::from_iter(asked)).await.into_iter().all(reads_it)
            && view(raft).membership_config == members
    }
}
