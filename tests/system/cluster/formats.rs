//! A node's folder that format 1 left behind opens whole.

use std::fs;

use rustix::process::Signal;

use super::{Cluster, limit, set_limit};
use crate::formats::fixture;
use crate::{copy_folder, run, text};

/// Its address is in the folder.
fn one_node() -> Cluster {
    Cluster {
        network: "127.255.1".to_owned(),
        ..Cluster::empty("storage = { segment_kb = 4, snapshot_after_kb = 2 }")
    }
}

#[tokio::test]
async fn the_golden_node_opens_whole_and_takes_more() {
    assert!(run(&["verify", text(&fixture("node"))], "").succeeded);
    let mut cluster = one_node();
    let folder = cluster.folder(1, 1);
    copy_folder(&fixture("node"), &folder.path().join("data"));
    cluster.launch(1, folder);
    let client = cluster.client().await;
    let status = client.cluster().await.unwrap();
    assert_eq!(
        (limit(&client).await, status.term, &status.nodes[1].address),
        (41, 3, &cluster.address(2))
    );
    set_limit(&client, 42).await;

    let node = cluster.node(1);
    node.stop(Signal::KILL);
    node.files("ballots-").iter().for_each(|path| fs::remove_file(path).unwrap());
    assert!(node.resume().unwrap_err().contains("ballots-*.log"));
}

#[tokio::test]
#[ignore = "it writes the fixtures, which never change once their format is released"]
async fn write_the_fixtures() {
    let mut cluster = one_node();
    cluster.launch(1, cluster.folder(1, 1));
    let client = cluster.client().await;
    for number in 1..=40 {
        set_limit(&client, number).await;
    }
    crate::eventually(async || cluster.nodes[&1].files("snapshot-0000000000000000000").is_empty())
        .await;
    cluster.node(1).stop(Signal::KILL);
    cluster.node(1).resume().unwrap();
    client
        .call(hexrank_client::AddNode::builder().node_id(2).address(cluster.address(2)).build())
        .await
        .unwrap();
    set_limit(&client, 41).await;
    cluster.node(1).stop(Signal::KILL);
    let _ = fs::remove_dir_all(fixture("node"));
    copy_folder(&cluster.node(1).data(), &fixture("node"));
    for spare in fs::read_dir(fixture("node")).unwrap().map(|entry| entry.unwrap().path()) {
        if spare.extension().is_some_and(|extension| extension == "spare") {
            fs::remove_file(spare).unwrap();
        }
    }
}
