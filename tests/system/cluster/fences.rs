//! Fences on a cluster.

use std::time::Duration;

use rustix::process::Signal;

use super::{Cluster, set_limit};
use crate::fences::{PATIENT, Traffic};

#[tokio::test]
async fn a_failover_neither_loses_nor_repeats_a_fences_event() {
    let mut cluster = Cluster::start(3, PATIENT).await;
    let client = cluster.client().await;
    let traffic = Traffic::start(&client).await;
    let faults = async {
        for round in 0..3 {
            tokio::time::sleep(Duration::from_millis(200)).await;
            let leader = client.cluster().await.unwrap().node_id;
            cluster.node(leader).stop(Signal::KILL);
            set_limit(&client, round).await;
            cluster.node(leader).resume().unwrap();
            cluster.settled().await;
        }
    };
    traffic.drive_during(&client, faults).await;
    traffic.assert_each_stop_was_reported_once(&client).await;
}
