//! Forming a cluster, and changing it.

use std::fs;
use std::time::Duration;

use hexrank_client::{Client, Tls};
use rustix::process::Signal;
use serde_json::Value;

use super::{Cluster, STEADY, limit, set_limit};
use crate::access::{add_token, https_trusting, with_token};
use crate::linearizable::SMALL_FILES;
use crate::{Served, copy_folder, eventually, id, load_lot, ping_in_lot, run, text};

impl Served {
    /// Waits until the node's log has `cause`, and kills it.
    async fn assert_logs(mut self, cause: &str) {
        eventually(async || self.log_so_far().contains(cause)).await;
        self.stop(Signal::KILL);
    }
}

#[tokio::test]
async fn a_single_servers_folder_grows_into_a_cluster_and_can_be_made_single_again() {
    let mut single = Served::start();
    let client = single.client().await;
    load_lot(&client, Duration::from_secs(600)).await;
    client.ping(ping_in_lot(id("ana"))).await.unwrap();
    set_limit(&client, 7).await;
    single.stop(Signal::KILL);

    // The empty nodes are a majority, have the lower ids, and start first.
    let mut cluster = Cluster::empty("");
    for node_id in 1..=3 {
        let folder = cluster.folder(node_id, 3);
        if node_id == 3 {
            tokio::time::sleep(Duration::from_secs(2)).await;
            copy_folder(&single.data(), &folder.path().join("data"));
        }
        cluster.launch(node_id, folder);
    }
    cluster.settled().await;
    cluster.node(3).stop(Signal::KILL);
    let client = cluster.client().await;
    assert_eq!(
        (limit(&client).await, client.queue(id("lot"), 9).await.unwrap().queue_length),
        (7, 1)
    );

    set_limit(&client, 8).await;
    let (backup, node) = (client.backup().await.unwrap(), cluster.node(1));
    assert!(node.stop(Signal::TERM).success());
    let report = run(&["verify", text(&node.data()), "--json"], "").lines().remove(0);
    assert_eq!((&report["couriers"], &report["warnings"][0]), (&1.into(), &Value::Null));
    fs::remove_file(node.folder.path().join("flags")).unwrap();
    assert!(node.resume().unwrap_err().contains("belongs to a cluster"));
    fs::write(node.folder.path().join("backup"), backup).unwrap();
    for source in ["data", "backup"] {
        let restored = crate::backup::restored(&node.folder.path().join(source));
        assert_eq!(limit(&restored.client().await).await, 8);
    }
}

#[tokio::test]
async fn nodes_are_added_from_a_snapshot_removed_and_given_the_lead() {
    let mut cluster = Cluster::start(3, &format!("{STEADY}{SMALL_FILES}")).await;
    let (client, (_, lagging)) = (cluster.client().await, cluster.settled().await);
    load_lot(&client, Duration::from_secs(600)).await;
    client.ping(ping_in_lot(id("first"))).await.unwrap();
    cluster.settled().await;
    cluster.nodes[&lagging].signal(Signal::STOP);
    cluster.run("areas delete lot").lines();
    for number in 1..=500 {
        client.ping(ping_in_lot(number)).await.unwrap();
        set_limit(&client, number).await;
    }
    cluster.run(&format!("cluster transfer {lagging}")).assert_failed_with("out of touch");
    cluster.nodes[&lagging].signal(Signal::CONT);

    cluster.launch(4, cluster.folder(4, 4));
    let added = cluster.run(&format!("cluster add 4 {}", cluster.address(4))).lines().remove(0);
    assert_eq!(added["nodes"][3]["role"], "follower");
    for node_id in [lagging, 4] {
        cluster.settled().await;
        assert_eq!(
            cluster.run(&format!("cluster transfer {node_id}")).lines()[0]["leader"],
            node_id
        );
        assert_eq!((limit(&client).await, client.courier(500).await.unwrap().version), (500, 1));
        assert!(client.queue(id("lot"), 1).await.is_err());
    }
    let left = cluster.run("cluster remove 4").lines().remove(0);
    assert!(left["nodes"][3].is_null() && left["leader"] != 4, "{left}");
    cluster.run("cluster remove 4").assert_failed_with("there is no node 4");
    cluster
        .run(&format!("cluster add 5 {}", cluster.address(1)))
        .assert_failed_with("node 1 is at");

    let (leader, down) = cluster.settled().await;
    cluster.node(down).stop(Signal::KILL);
    // A node is out of touch once it has been silent for `election_s`.
    eventually(async || {
        let nodes = client.cluster().await.unwrap().nodes;
        nodes.iter().any(|node| node.node_id == down && node.silent_ms > Some(4100))
    })
    .await;
    cluster.run(&format!("cluster remove {}", 6 - leader - down)).assert_failed_with("no majority");
}

#[tokio::test]
async fn a_voter_that_lost_its_folder_stays_out_until_it_is_added_again() {
    let mut cluster = Cluster::start(3, STEADY).await;
    let client = cluster.client().await;
    set_limit(&client, 5).await;
    cluster.launch(1, cluster.folder(1, 3));
    set_limit(&client, 6).await;
    cluster.nodes.remove(&1).unwrap().assert_logs("has a vote, and its folder is empty").await;

    // Node 1 started the cluster, so the snapshot that it is sent has its id as the only voter.
    cluster.launch(1, cluster.folder(1, 3));
    cluster.run("cluster remove 1").lines();
    cluster.run(&format!("cluster add 1 {}", cluster.address(1))).lines();
    cluster.settled().await;
    cluster.run("cluster transfer 1").lines();
    assert_eq!(limit(&client).await, 6);
}

impl Cluster {
    /// Gives the leader an older copy of its own folder, which lacks a limit of 6, and returns its id.
    pub async fn roll_back_the_leader(&mut self) -> u64 {
        let (client, copy) = (self.client().await, tempfile::tempdir().unwrap());
        set_limit(&client, 5).await;
        eventually(async || format_of(&client).await == 2).await;
        let (leader, _) = self.settled().await;
        let node = self.node(leader);
        node.signal(Signal::STOP);
        copy_folder(&node.data(), copy.path());
        node.signal(Signal::CONT);
        // The followers fetch the leader's notes ten times a second.
        for _ in 0..30 {
            set_limit(&client, 6).await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        node.stop(Signal::KILL);
        fs::remove_dir_all(node.data()).unwrap();
        copy_folder(copy.path(), &node.data());
        node.resume().unwrap();
        leader
    }
}

#[tokio::test]
async fn a_node_with_an_older_copy_of_its_folder_stays_out_until_it_is_added_again() {
    let mut cluster = Cluster::start(3, "").await;
    let (node_id, client) = (cluster.roll_back_the_leader().await, cluster.client().await);
    let is_told = |node: &Served| node.log_so_far().contains("folder is an older copy");
    eventually(async || cluster.nodes.values().filter(|node| is_told(node)).count() >= 2).await;
    assert!(is_told(&cluster.nodes[&node_id]));
    assert_eq!((limit(&client).await, cluster.nodes[&node_id].get("/readyz").0), (6, 503));
    let nodes = client.cluster().await.unwrap().nodes;
    assert!(nodes.iter().any(|node| node.node_id == node_id && node.behind.is_none()));
    assert!(cluster.node(node_id).stop(Signal::TERM).success());

    eventually(async || cluster.run(&format!("cluster remove {node_id}")).succeeded).await;
    cluster.launch(node_id, cluster.folder(node_id, 3));
    cluster.run(&format!("cluster add {node_id} {}", cluster.address(node_id))).lines();
    cluster.settled().await;
}

#[tokio::test]
async fn nodes_need_the_secret_and_can_use_tls_and_tokens() {
    let (mut cluster, keys) = (Cluster::empty(""), tempfile::tempdir().unwrap());
    let made = rcgen::generate_simple_self_signed(
        [1, 2, 3].map(|node_id| format!("{}.{node_id}", cluster.network)),
    )
    .unwrap();
    let [pem, key, config] =
        ["own.pem", "own.key", "hexrank.toml"].map(|name| keys.path().join(name));
    fs::write(&pem, made.cert.pem()).unwrap();
    fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    fs::write(
        &config,
        format!("[tls]\ncertificate = {pem:?}\nkey = {key:?}\nauthority = {pem:?}\n"),
    )
    .unwrap();
    let [admin, reader] = ["admin", "read"].map(|role| add_token(&config, role, role));
    cluster.settings = fs::read_to_string(config).unwrap();
    (1..=3).for_each(|node_id| cluster.launch(node_id, cluster.folder(node_id, 3)));

    let mut options = with_token(&admin);
    (options.tls, options.timeout) =
        (Tls::trusting(made.cert.pem().as_bytes()).ok(), Duration::from_secs(60));
    set_limit(&Client::connect_with(cluster.address(3), options).await.unwrap(), 3).await;
    let tls = https_trusting(&made.cert.pem());
    let agent: ureq::Agent = ureq::config::Config::builder()
        .tls_config(tls)
        .proxy(None)
        .http_status_as_error(false)
        .build()
        .into();
    for node in cluster.nodes.values() {
        let put = |token| {
            agent
                .put(format!("https://{}/v1/counters/vans", node.http))
                .header("authorization", format!("Bearer {token}"))
        };
        assert_eq!(
            [&admin, &reader].map(|token| put(token).send(r#"{"limit": 4}"#).unwrap().status()),
            [200, 403]
        );
    }

    let mut node = cluster.nodes.remove(&3).unwrap();
    node.stop(Signal::KILL);
    for (secret, cause) in [("", "set HEXRANK_CLUSTER_SECRET"), ("short", "at least 32 bytes")] {
        fs::write(node.folder.path().join("secret"), secret).unwrap();
        assert!(node.resume().unwrap_err().contains(cause));
    }
    fs::write(node.folder.path().join("secret"), "x".repeat(32)).unwrap();
    node.resume().unwrap();
    node.assert_logs("the two have different secrets").await;
}

#[test]
fn wrong_flags_are_refused_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    for (flags, cause) in [
        ("--node-id 1", "--peers must list"),
        ("--peers 1=127.0.0.1:1", "--peers needs --node-id"),
        ("--node-id 2 --peers 1=127.0.0.1:1", "this one included"),
        ("--node-id 1 --peers 1=127.0.0.1", "HOST:PORT"),
        ("--node-id 1 --peers 127.0.0.1:1", "like 1=HOST:PORT"),
        ("--node-id 0 --peers 0=127.0.0.1:1", "count from 1"),
        ("--node-id 1 --peers 1=127.0.0.1:1,2=127.0.0.1:1", "repeats"),
    ] {
        let line = format!(
            "serve --listen 127.0.0.1:0 --http 127.0.0.1:0 --data-dir {} {flags}",
            text(folder.path())
        );
        run(&Vec::from_iter(line.split(' ')), "").assert_failed_with(cause);
    }
    Served::start().run("cluster status").assert_failed_with("not in a cluster");
}

/// The storage format that a backup states in its header.
async fn format_of(client: &Client) -> u8 {
    client.backup().await.unwrap()[8]
}

#[tokio::test]
async fn a_new_cluster_moves_to_the_newest_format_and_a_node_that_is_added_later_takes_it_up() {
    let mut cluster = Cluster::start(3, &format!("{STEADY}{SMALL_FILES}")).await;
    let client = cluster.client().await;
    eventually(async || format_of(&client).await == 2).await;
    for limit in 1..=300 {
        set_limit(&client, limit).await;
    }
    cluster.launch(4, cluster.folder(4, 4));
    cluster.run(&format!("cluster add 4 {}", cluster.address(4))).lines();
    cluster.settled().await;
    cluster.run("cluster transfer 4").lines();
    assert_eq!((limit(&client).await, format_of(&client).await), (300, 2));
}
