//! Rebuilding a queue on a cluster.

use std::time::Duration;

use rustix::process::Signal;

use super::Cluster;
use crate::load_lot;
use crate::rebuild::{APPLY, RECORDS, arrive, mistype_a_tag, order};

#[tokio::test]
async fn a_queue_is_rebuilt_from_the_recordings_of_both_leaders_and_outlasts_the_second() {
    let mut cluster = Cluster::start(3, RECORDS).await;
    let client = cluster.client().await;
    load_lot(&client, Duration::from_secs(3600)).await;
    arrive(&client, [1, 2]).await;
    let (first, _) = cluster.settled().await;
    assert!(cluster.node(first).stop(Signal::TERM).success());
    arrive(&client, [3, 4]).await;
    cluster.node(first).resume().unwrap();
    let (second, _) = cluster.settled().await;
    mistype_a_tag(&client).await;
    arrive(&client, [4, 3, 2, 1]).await;

    let mut files = String::new();
    for node in cluster.nodes.values() {
        files = format!("{files} {}", node.recordings(0).await).trim().to_owned();
    }
    cluster.run(&format!("rebuild lot {files} {APPLY}")).lines();
    cluster.node(second).stop(Signal::KILL);
    assert_eq!(order(&client).await, "1 2 3 4");
}
