//! Replacing a node's log by a snapshot after a scrub, so that no entry names the erased couriers.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use tokio::time::sleep;

use super::log::LogStore;
use super::member::{until, view};
use super::network::PeerRequest;
use super::{ClusterMember, Raft};

const CHECK_EVERY: Duration = Duration::from_millis(50);
const RETRY_AFTER: Duration = Duration::from_secs(5);

impl ClusterMember {
    pub(super) async fn purge_after_scrubs(&self, raft: &Raft, log: &LogStore) -> Infallible {
        loop {
            sleep(CHECK_EVERY).await;
            if self.node.scrubs.unfinished() > 0 {
                let requested = self.node.scrubs.requested();
                match self.purge_whole_log(raft, log).await {
                    Ok(()) => self.node.scrubs.note_finished(requested),
                    Err(error) => {
                        tracing::warn!(%error, "cannot yet take erased couriers out of the log");
                        sleep(RETRY_AFTER).await;
                    }
                }
            }
        }
    }

    async fn purge_whole_log(&self, raft: &Raft, log: &LogStore) -> io::Result<()> {
        let last = Some(log.end_segment().await?);
        until(raft, |metrics| metrics.last_applied.map(|id| id.index) >= last).await;
        let snapshot = || view(raft).snapshot.map(|id| id.index);
        while snapshot() < last {
            if self.machine.may_snapshot().await {
                raft.trigger().snapshot().await.map_err(io::Error::other)?;
            }
            sleep(CHECK_EVERY).await;
        }
        raft.trigger().purge_log(snapshot().unwrap_or(0)).await.map_err(io::Error::other)?;
        until(raft, |metrics| metrics.purged.map(|id| id.index) >= last).await;
        log.delete_purged().await
    }

    /// Has the leader scrub every erasure now, because this node is about to stop.
    pub(super) async fn hurry_scrubs(&self) {
        let Some(now) = self.joined.get().map(|joined| view(&joined.raft)) else { return };
        match now.current_leader.and_then(|id| Some((id, now.membership_config.get_node(&id)?))) {
            Some((leader, _)) if leader == self.node_id => {
                self.node.scrubs.hurry(self.node.clock.tick())
            }
            Some((leader, address)) => {
                let _ = self
                    .link(leader, address)
                    .ask_quietly(PeerRequest::HurryScrubs, Duration::ZERO)
                    .await;
            }
            None => {}
        }
    }
}
