//! A cluster speaks protocol 1 as the release did, and keeps its metrics and its variable.

use rustix::process::Signal;

use super::{Cluster, STEADY};
use crate::eventually;
use crate::released::assert_none;
use crate::released::client::{Connection, Message};
use crate::released::metrics::missing_metrics;

const STATUS: &str = "Steering GetCluster{}";
const SET: &str = "Command{command=SetCounter{counter_id=vans limit=1}}";

fn roles(status: &Message) -> Vec<&str> {
    status.fields("role").collect()
}

#[tokio::test]
async fn the_frozen_client_finds_the_leader_reads_from_a_follower_and_changes_the_cluster() {
    // No election may come between the steps, however busy the machine is.
    let cluster = Cluster::start(2, STEADY).await;
    let (leader, follower) = cluster.settled().await;
    let greet = |node_id, fields| {
        let mut connection = Connection::open(&cluster.address(node_id)).unwrap();
        (connection.greet(fields).unwrap(), connection)
    };
    let nodes =
        format!("nodes=[\"{}\" \"{}\"]}}", cluster.address(leader), cluster.address(follower));
    eventually(async || greet(follower, "session=7").0.to_string().ends_with(&nodes)).await;
    let (welcome, mut refused) = greet(follower, "session=7");
    assert_eq!((welcome.number("version"), welcome.field("code")), (0, Some("NotLeader")));
    assert_eq!(refused.receive(), None);

    let (welcome, mut to_follower) = greet(follower, "session=7 any_node=true");
    assert_eq!(welcome.to_string(), format!("{{version=1 node_id={follower} {nodes}"));
    for request in [SET, STATUS, "Query GetExpiry{}", "Ping{courier_id=ana event_ts=now}"] {
        assert_eq!(to_follower.ask(1, request).field("code"), Some("NotLeader"), "{request}");
    }
    let stale =
        |limit_ms| format!("Stale{{max_staleness={limit_ms} query=FindQueues{{lat=1 lng=1}}}}");
    assert_eq!(to_follower.ask(2, &stale(0)).field("code"), Some("TooStale"));
    eventually(async || to_follower.ask(3, &stale(60_000)).field("answer") == Some("QueuesFound"))
        .await;
    let status = to_follower.ask(4, "Steering GetCluster{any_node=true}");
    assert_eq!((status.number("node_id"), status.number("leader")), (follower, leader));

    let (_, mut to_leader) = greet(leader, "session=8");
    let address = cluster.address(3);
    let added = to_leader.ask(1, &format!("Steering AddNode{{node_id=3 address={address}}}"));
    assert!(
        added
            .to_string()
            .ends_with(&format!("{{node_id=3 address=\"{address}\" role=Learner}}]}}")),
        "{added}"
    );
    let removed = to_leader.ask(2, "Steering RemoveNode{node_id=3}");
    assert_eq!((roles(&removed).len(), roles(&removed)[leader as usize - 1]), (2, "Leader"));
    assert!(removed.number("applied") > added.number("applied"));
    let is_of_the_cluster =
        |part: &String| ["Cluster", "NodeRole"].iter().any(|name| part.starts_with(name));
    assert_eq!(to_leader.codec.not_met().into_iter().find(is_of_the_cluster), None);

    let transfer = format!("Steering TransferLeader{{node_id={follower}}}");
    assert_eq!(to_leader.ask(3, &transfer).field("code"), Some("NotLeader"));
    eventually(async || to_follower.ask(5, &transfer).field("leader").is_some()).await;
    let status = to_follower.ask(6, STATUS);
    assert!(status.number("leader") == follower && status.number("term") > removed.number("term"));

    cluster.nodes[&leader].signal(Signal::STOP);
    assert_eq!(to_follower.ask(7, SET).field("code"), Some("InDoubt"));
}

#[tokio::test]
async fn a_node_keeps_its_metrics_and_reads_its_secret_from_the_environment() {
    let mut cluster = Cluster::start(1, "").await;
    let node = cluster.node(1);
    let metrics = node.request("GET", "/metrics", &[], "").2;
    let own =
        Vec::from_iter(metrics.lines().filter(|line| line.contains("hexrank_cluster_"))).join("\n");
    assert_none(missing_metrics("release-0.1/cluster-metrics.txt", &own));

    node.stop(Signal::KILL);
    std::fs::write(node.folder.path().join("secret"), "short").unwrap();
    assert!(node.resume().unwrap_err().contains("32 bytes"));
}
