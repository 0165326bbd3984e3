//! Commands over HTTP to the leader of three real servers.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Config, Server};

/// Returns the status and the body.
fn call(server: &Server, method: &str, path: &str, body: Value) -> (u16, String) {
    let (mut stream, body) = (TcpStream::connect(server.http_address()).unwrap(), body.to_string());
    let head = format!("Host: localhost\r\nConnection: close\r\nContent-Length: {}", body.len());
    stream
        .write_all(format!("{method} {path} HTTP/1.1\r\n{head}\r\n\r\n{body}").as_bytes())
        .unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
}

fn get(server: &Server, path: &str) -> String {
    call(server, "GET", path, json!({})).1
}

/// Asks until the node leads, since a node that has not yet caught up is refused the lead.
fn make_leader(server: &Server, node_id: u64) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while call(server, "POST", "/v1/cluster/transfer", json!({ "node_id": node_id })).0 != 200 {
        assert!(Instant::now() < deadline, "node {node_id} does not get the lead");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Starts three nodes, and returns once the first leads.
fn start_cluster() -> ([Server; 3], TempDir) {
    let folder = tempfile::tempdir().unwrap();
    // The ports are below those that the system hands out, so that they stay free until they are used.
    let mut free = std::iter::repeat_with(|| rand::random_range(10_000..20_000u16))
        .filter_map(|port| TcpListener::bind(("127.0.0.1", port)).ok());
    let addresses = [(); 3].map(|()| free.next().unwrap());
    let addresses = addresses.map(|listener| listener.local_addr().unwrap());
    let peers = format!("1={},2={},3={}", addresses[0], addresses[1], addresses[2]);
    let servers = [1, 2, 3].map(|node_id| {
        let mut config = Config::ephemeral(&folder.path().join(node_id.to_string()));
        config.listen = addresses[node_id - 1].to_string();
        (config.cluster.node_id, config.cluster.peers) =
            (Some(node_id as u64), peers.parse().unwrap());
        Server::start(config).unwrap()
    });
    let deadline = Instant::now() + Duration::from_secs(60);
    while !get(&servers[0], "/metrics").contains("hexrank_cluster_leading 1\n") {
        assert!(Instant::now() < deadline, "the first node does not lead");
        std::thread::sleep(Duration::from_millis(20));
    }
    (servers, folder)
}

#[test]
fn the_leader_applies_each_http_command_once_while_it_loses_the_lead() {
    let ([first, second, _third], _folder) = &start_cluster();
    assert_eq!(call(first, "PUT", "/v1/counters/seats", json!({ "limit": 0 })).0, 200);
    assert!(get(first, "/metrics").contains("hexrank_connections 0\n"), "it has called itself");

    let is_done = AtomicBool::new(false);
    let deadline = Instant::now() + Duration::from_secs(120);
    let raise_until_done = || {
        let mut raised = 0;
        while !is_done.load(Relaxed) && Instant::now() < deadline {
            let (status, body) =
                call(first, "POST", "/v1/counters/seats/raise", json!({ "amount": 1 }));
            assert_eq!(status, 200, "{body}");
            raised += 1;
        }
        raised
    };
    let raised: u64 = std::thread::scope(|scope| {
        let callers = [(); 4].map(|()| scope.spawn(raise_until_done));
        // Only a handover that meets a round in flight leaves commands in doubt.
        while !get(first, "/metrics").contains("code=\"in_doubt\"") {
            assert!(Instant::now() < deadline, "no command was ever in doubt");
            make_leader(first, 1);
            std::thread::sleep(Duration::from_millis(100));
            make_leader(second, 2);
        }
        is_done.store(true, Relaxed);
        callers.into_iter().map(|caller| caller.join().unwrap()).sum()
    });
    let counter: Value = serde_json::from_str(&get(first, "/v1/counters/seats")).unwrap();
    assert_eq!(counter["limit"], raised);
}
