//! An erased courier leaves the files of every node.

use rustix::process::Signal;

use super::{Cluster, STEADY};
use crate::erasure::{erase, leave_traces, settings};
use crate::eventually;

async fn cluster_with_traces(erase_within_s: u32) -> Cluster {
    let cluster = Cluster::start(3, &format!("{STEADY}{}", settings(erase_within_s))).await;
    leave_traces(&cluster.client().await).await;
    for node in cluster.nodes.values() {
        eventually(async || !node.traces()[0].is_empty()).await;
    }
    cluster
}

#[tokio::test]
async fn a_node_that_was_down_cleans_its_files_and_its_recordings_once_it_is_back() {
    let mut cluster = cluster_with_traces(1).await;
    // The leader has the recordings.
    let (old_leader, _) = cluster.settled().await;
    cluster.node(old_leader).stop(Signal::TERM);
    assert!(!cluster.node(old_leader).traces()[1].is_empty());
    erase(&cluster.client().await).await;
    for (_, node) in cluster.nodes.iter().filter(|(node_id, _)| **node_id != old_leader) {
        node.until_without_traces().await;
    }
    cluster.node(old_leader).resume().unwrap();
    cluster.node(old_leader).until_without_traces().await;
}

#[tokio::test]
async fn a_followers_clean_stop_has_the_leader_finish_the_erasure() {
    let mut cluster = cluster_with_traces(3600).await;
    let (_, follower) = cluster.settled().await;
    erase(&cluster.client().await).await;
    eventually(async || cluster.nodes[&follower].metric("hexrank_pending_erasures") == 1.0).await;
    assert!(cluster.node(follower).stop(Signal::TERM).success());
    assert!(cluster.node(follower).traces().iter().all(Vec::is_empty));
    for node in cluster.nodes.values() {
        node.until_without_traces().await;
    }
}
