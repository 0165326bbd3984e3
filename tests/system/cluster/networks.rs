//! Clusters whose nodes each have a network namespace, so that the kernel can drop or slow their packets.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use hexrank_client::{Area, Outline, PutAreas};
use hexrank_testkit::{COURIERS, effort};
use rand::rngs::StdRng;

use super::{Cluster, set_limit};
use crate::counterparts::output_of;
use crate::linearizable::{SMALL_FILES, check_through};
use crate::{eventually, program};

/// A bridge with three namespaces on it, which are removed when this is dropped. The test has the
/// address that ends in 254.
struct Network {
    name: String,
    prefix: String,
}

fn shell(script: &str) {
    output_of(Command::new("sh").args(["-ec", script]));
}

impl Network {
    async fn with_cluster(settings: &str) -> (Self, Cluster) {
        let number = rand::random::<u8>();
        // These addresses are set aside for tests of networks.
        let network = Self { name: format!("hexrank{number}"), prefix: format!("198.18.{number}") };
        let Self { name, prefix } = &network;
        shell(&format!(
            "ip link add name {name} up type bridge; ip address add {prefix}.254/24 dev {name}"
        ));
        let mut cluster = Cluster::empty(&format!("access.allow_no_tokens = true\n{settings}"));
        cluster.network.clone_from(prefix);
        for node_id in 1..=3 {
            let (space, folder) = (format!("{name}-{node_id}"), cluster.folder(node_id, 3));
            shell(&format!(
                "ip netns add {space}
                 ip link add name {space} master {name} up type veth peer name eth0 netns {space}
                 ip -n {space} address add {prefix}.{node_id}/24 dev eth0
                 ip -n {space} link set eth0 up; ip -n {space} link set lo up"
            ));
            let script = folder.path().join("in-namespace");
            fs::write(
                &script,
                format!("#!/bin/sh\nexec ip netns exec {space} {} \"$@\"", program()),
            )
            .unwrap();
            fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
            fs::write(folder.path().join("program"), crate::text(&script)).unwrap();
            cluster.launch(node_id, folder);
        }
        cluster.settled().await;
        (network, cluster)
    }

    fn nft(&self, node_id: u64, commands: &str) {
        shell(&format!("ip netns exec {}-{node_id} nft '{commands}'", self.name));
    }

    /// Drops the packets from one node to another, and none of those the other way.
    fn cut(&self, from: u64, to: u64) {
        let chain =
            "add table ip cut; add chain ip cut input { type filter hook input priority 0; }";
        self.nft(
            to,
            &format!("{chain}; add rule ip cut input ip saddr {}.{from} drop", self.prefix),
        );
    }

    /// Limits the rate of what is sent to a node.
    fn throttle(&self, node_id: u64, rate: &str) {
        shell(&format!(
            "tc qdisc replace dev {}-{node_id} root tbf rate {rate} burst 32k latency 100ms",
            self.name
        ));
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        let script = format!(
            "for n in 1 2 3; do ip netns delete {0}-$n; done; ip link delete {0}",
            self.name
        );
        let _ = Command::new("sh").args(["-c", &script]).status();
    }
}

#[tokio::test]
#[ignore = "needs root, iproute2 and nftables"]
async fn histories_are_linearizable_through_one_way_partitions() {
    let (network, cluster) = Network::with_cluster(SMALL_FILES).await;
    let mut clients = Vec::new();
    for _ in 0..COURIERS {
        clients.push(cluster.client().await);
    }
    let (watcher, mut turn) = (cluster.client().await, 0);
    let fault = async |_: &mut StdRng| {
        let (leader, follower) = cluster.settled().await;
        let other = 6 - leader - follower;
        let cuts = [
            vec![(follower, leader), (other, leader)],
            vec![(leader, follower), (leader, other)],
            vec![(leader, follower)],
            vec![(follower, leader)],
            vec![(leader, follower), (other, follower)],
            vec![(leader, follower), (other, leader)],
        ];
        cuts[turn % cuts.len()].iter().for_each(|(from, to)| network.cut(*from, *to));
        turn += 1;
        // Two nodes still hear each other, so commands go on, for longer than an election takes.
        for _ in 0..20 {
            set_limit(&watcher, turn as u64).await;
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        (1..=3).for_each(|node_id| network.nft(node_id, "flush ruleset"));
        cluster.settled().await;
    };
    check_through(clients, effort("HEXRANK_PARTITIONS", 6), fault).await;
}

#[tokio::test]
#[ignore = "needs root and iproute2"]
async fn a_follower_on_a_slow_link_gets_past_a_large_entry_and_is_no_spare_until_then() {
    let (network, cluster) = Network::with_cluster("cluster.election_s = 1\n").await;
    let (client, (leader, slow)) = (cluster.client().await, cluster.settled().await);
    let spare_voters = || cluster.nodes[&leader].metric("hexrank_cluster_spare_voters");
    eventually(async || spare_voters() == 1.0).await;
    network.throttle(slow, "20mbit");
    let corner =
        |number| (f64::from(number % 625_000) / 625_000.0 * std::f64::consts::TAU).sin_cos().into();
    let outline = Outline::Polygon { coordinates: vec![(0..=625_000).map(corner).collect()] };
    let area = Area::builder().area_id(1).outline(outline).build();
    client.call(PutAreas::builder().areas([area]).build()).await.unwrap();

    eventually(async || spare_voters() == 0.0).await;
    cluster.run(&format!("cluster transfer {slow}")).assert_failed_with("has not caught up");
    eventually(async || {
        cluster.nodes[&slow].metric("hexrank_areas") == 1.0 && spare_voters() == 1.0
    })
    .await;
}
