//! Clusters of real processes, each on a loopback address of its own.
#![cfg(target_os = "linux")]

mod callers;
mod erasure;
mod failover;
mod fences;
mod fleets;
mod formats;
mod members;
mod networks;
mod rebuild;
mod redis_protocol;
mod released;
mod upgrade;

use std::collections::BTreeMap;
use std::fs;

use hexrank_client::{Client, GetCounter, NodeRole, SetCounter};
use tempfile::TempDir;

use crate::{Ran, Served, eventually, id, run};

pub const SECRET: &str = "0123456789abcdef0123456789abcdef";
/// With this setting a stall of a few seconds brings no election, and puts no node out of touch.
const STEADY: &str = "cluster.election_s = 4\n";

pub struct Cluster {
    /// The first three numbers of its nodes' IP addresses.
    network: String,
    settings: String,
    pub nodes: BTreeMap<u64, Served>,
}

impl Cluster {
    fn empty(settings: &str) -> Self {
        let network = format!("127.{}.{}", rand::random_range(1..255), rand::random::<u8>());
        Self { network, settings: settings.to_owned(), nodes: BTreeMap::new() }
    }

    pub async fn start(size: u64, settings: &str) -> Self {
        let mut cluster = Self::empty(settings);
        (1..=size).for_each(|node_id| cluster.launch(node_id, cluster.folder(node_id, size)));
        cluster.settled().await;
        cluster
    }

    fn address(&self, node_id: u64) -> String {
        format!("{}.{node_id}:7440", self.network)
    }

    /// Makes the folder, with config and flags, for one node of a cluster of nodes 1 to `size`.
    fn folder(&self, node_id: u64, size: u64) -> TempDir {
        let (folder, listen) = (tempfile::tempdir().unwrap(), self.address(node_id));
        let peers = Vec::from_iter((1..=size).map(|peer| format!("{peer}={}", self.address(peer))))
            .join(",");
        let flags = format!(
            "--listen {listen} --http {}.{node_id}:7441 --node-id {node_id} --peers {peers}",
            self.network
        );
        for (name, text) in
            [("hexrank.toml", &*self.settings), ("flags", &flags), ("secret", SECRET)]
        {
            fs::write(folder.path().join(name), text).unwrap();
        }
        folder
    }

    fn launch(&mut self, node_id: u64, folder: TempDir) {
        self.nodes.remove(&node_id);
        self.nodes.insert(node_id, Served::start_in(folder, ""));
    }

    pub fn node(&mut self, node_id: u64) -> &mut Served {
        self.nodes.get_mut(&node_id).unwrap()
    }

    pub fn addresses(&self) -> String {
        Vec::from_iter(self.nodes.keys().map(|node_id| self.address(*node_id))).join(",")
    }

    async fn client(&self) -> Client {
        let mut options = hexrank_client::Options::default();
        options.timeout *= 6;
        Client::connect_with(self.addresses(), options).await.unwrap()
    }

    fn run(&self, line: &str) -> Ran {
        run(
            &Vec::from_iter(line.split(' ').chain([
                "--json",
                "--timeout-s",
                "60",
                "--server",
                &self.addresses(),
            ])),
            "",
        )
    }

    /// Waits until every node has a vote and has caught up, and returns the leader and a follower.
    pub async fn settled(&self) -> (u64, u64) {
        let (client, mut found) = (self.client().await, (0, 0));
        eventually(async || {
            let nodes = client.cluster().await.unwrap().nodes;
            let with =
                |role| nodes.iter().find(|node| node.role == role).map_or(0, |node| node.node_id);
            found = (with(NodeRole::Leader), with(NodeRole::Follower));
            let is_there = |node: &hexrank_client::ClusterNode| {
                node.behind.is_some_and(|entries| entries < 20)
                    && node.silent_ms.is_some_and(|millis| millis < 100)
            };
            found.0 > 0 && with(NodeRole::Learner) == 0 && nodes.iter().all(is_there)
        })
        .await;
        found
    }
}

async fn set_limit(client: &Client, limit: u64) {
    client.call(SetCounter::builder().counter_id(id("vans")).limit(limit).build()).await.unwrap();
}

async fn limit(client: &Client) -> u64 {
    client.call(GetCounter::builder().counter_id(id("vans")).build()).await.unwrap().limit
}
