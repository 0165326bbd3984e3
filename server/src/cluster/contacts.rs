//! Asks every other node whether it is there. openraft tells that only to the leader, and the console
//! must know it on any node, most of all when there is no leader.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::join_all;

use super::member::{until, view};
use super::network::{PeerReply, PeerRequest};
use super::{ClusterMember, Raft};

const ASK_EVERY: Duration = Duration::from_secs(1);

impl ClusterMember {
    pub(super) async fn keep_contact(&self, raft: &Raft) -> Infallible {
        loop {
            let members = view(raft).membership_config;
            let others = members.nodes().filter(|(node_id, _)| **node_id != self.node_id);
            let asking = Vec::from_iter(
                others.map(|(node_id, address)| self.keep_asking(*node_id, address)),
            );
            tokio::select! {
                () = until(raft, |metrics| metrics.membership_config != members) => {}
                _ = join_all(asking), if members.nodes().count() > 1 => {}
            }
            tokio::task::yield_now().await;
        }
    }

    async fn keep_asking(&self, node_id: u64, address: &str) -> Infallible {
        let mut link = self.link(node_id, address);
        loop {
            let answer = link.ask_quietly(PeerRequest::HttpAddress, Duration::ZERO).await;
            if let Ok(PeerReply::HttpAddress(Some(http))) = answer
                && let Ok(http) = http.parse()
            {
                self.leadership().contacts.note_answer(node_id, address, http);
            }
            tokio::time::sleep(ASK_EVERY).await;
        }
    }
}
