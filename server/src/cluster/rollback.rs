//! Keeps out a node whose folder has been replaced by an older copy. Such a node has forgotten
//! votes and entries, and could help to elect a leader that lacks acknowledged commands.
//!
//! The leader notes the last committed entry that each node has synced, and the followers fetch its
//! notes. Each new connection begins by telling the callee what it is known to have. A restart breaks
//! every connection, so a node is told before it is sent an entry or asked for a vote.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::time::Duration;

use hexrank_engine::storage::Format;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::link::Link;
use super::member::{Joined, view};
use super::network::{PeerReply, PeerRequest};
use super::{ClusterMember, Raft};

const NOTE_EVERY: Duration = Duration::from_millis(100);
const ROLLED_BACK: &str = "this node's folder is an older copy, which lacks entries that the node \
    has acknowledged; `hexrank cluster remove` the node, empty its folder, and `add` it again";

/// For each node, the index of a committed entry that it has synced. No sound log ends before that.
#[derive(Default)]
pub struct SyncedIndexes(Mutex<BTreeMap<u64, u64>>);

impl SyncedIndexes {
    pub fn of(&self, node_id: u64) -> Option<u64> {
        self.0.lock().get(&node_id).copied()
    }

    pub fn all(&self) -> BTreeMap<u64, u64> {
        self.0.lock().clone()
    }

    fn raise(&self, indexes: impl IntoIterator<Item = (u64, u64)>) {
        let mut known = self.0.lock();
        for (node_id, index) in indexes {
            known.entry(node_id).and_modify(|known| *known = index.max(*known)).or_insert(index);
        }
    }
}

impl ClusterMember {
    /// Notes what each node has synced, for as long as this node runs.
    pub(super) async fn note_synced(&self, raft: &Raft) -> Infallible {
        // A cluster in format 1 may have nodes that know nothing of these notes.
        while self.machine.lock().await.engine().state().format() == Format::V1 {
            sleep(NOTE_EVERY).await;
        }
        let note_as_leader = async {
            loop {
                sleep(NOTE_EVERY).await;
                let now = view(raft);
                let synced = now.replication.iter().flatten().filter_map(|(node_id, has)| {
                    Some((*node_id, has.as_ref()?.index.min(now.last_applied?.index)))
                });
                self.synced_indexes().raise(synced);
            }
        };
        tokio::select! {
            never = note_as_leader => never,
            never = self.with_each_leader(raft, |link| self.fetch_synced(link)) => never,
        }
    }

    async fn fetch_synced(&self, mut link: Link) -> Infallible {
        loop {
            let answer = link.ask(PeerRequest::SyncedIndexes, Duration::ZERO).await;
            if let Ok(PeerReply::SyncedIndexes(indexes)) = answer {
                self.synced_indexes().raise(indexes);
            }
            sleep(NOTE_EVERY).await;
        }
    }

    /// Fails, and takes this node out of the cluster, if its log ends before `index`.
    pub(super) fn expect_entry(&self, joined: &Joined, index: u64) -> io::Result<()> {
        // What was synced before this node joined is about a former node of the same id.
        if index > joined.log.last_index().max(joined.electable_from) {
            self.is_rolled_back.send_replace(true);
        }
        self.check_not_rolled_back()
    }

    pub(super) fn check_not_rolled_back(&self) -> io::Result<()> {
        if *self.is_rolled_back.borrow() { Err(io::Error::other(ROLLED_BACK)) } else { Ok(()) }
    }

    /// Ends when this node has been found to be rolled back.
    pub(super) async fn rolled_back(&self) {
        let _ = self.is_rolled_back.subscribe().wait_for(|is| *is).await;
    }

    /// The process stays up, since a supervisor would start it again and again.
    pub(super) async fn stay_out(&self, raft: &Raft) -> Infallible {
        tracing::error!("{ROLLED_BACK}");
        let _ = raft.shutdown().await;
        self.node.metrics.cluster.staleness_ms.set(-1);
        std::future::pending().await
    }
}
