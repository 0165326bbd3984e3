//! Losing a node, and getting it back.

use std::time::Duration;

use futures_util::future::join;
use futures_util::{StreamExt, TryStreamExt};
use hexrank_client::wire::{FrameWriter, Hello};
use hexrank_client::{
    Code, Error, EventFilter, GetCounter, Notice, Position, Reply, Request, SetCounter,
};
use hexrank_testkit::{COURIERS, effort};
use rand::RngExt;
use rand::rngs::StdRng;
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Cluster, STEADY, limit, set_limit};
use crate::linearizable::{SMALL_FILES, check_through};
use crate::{LOT, eventually, id, load_lot, ping_in_lot};

#[tokio::test]
async fn histories_are_linearizable_through_kills_and_freezes() {
    let mut cluster = Cluster::start(3, SMALL_FILES).await;
    let mut clients = Vec::new();
    for _ in 0..COURIERS {
        clients.push(cluster.client().await);
    }
    let (watcher, mut turn) = (cluster.client().await, 0);
    let fault = async |random: &mut StdRng| {
        let leader = watcher.cluster().await.unwrap().node_id;
        let node_id = if random.random_bool(0.8) { leader } else { leader % 3 + 1 };
        turn += 1;
        let signal = [Signal::KILL, Signal::STOP][turn % 2];
        cluster.node(node_id).signal(signal);
        // The others go on without it.
        set_limit(&watcher, turn as u64).await;
        match signal {
            Signal::STOP => cluster.node(node_id).signal(Signal::CONT),
            _ => {
                cluster.node(node_id).process.wait().unwrap();
                cluster.node(node_id).resume().unwrap();
            }
        }
        cluster.settled().await;
    };
    check_through(clients, effort("HEXRANK_FAILOVERS", 8), fault).await;
}

#[tokio::test]
async fn places_positions_and_subscriptions_outlast_the_leader() {
    let mut cluster = Cluster::start(3, STEADY).await;
    let client = cluster.client().await;
    let mut events = client.subscribe(EventFilter::default(), None).await.unwrap();
    load_lot(&client, Duration::from_secs(600)).await;
    for courier in ["ana", "ben", "cy"] {
        client.ping(ping_in_lot(id(courier))).await.unwrap();
    }
    let (before, (leader, _)) =
        (client.queue(id("lot"), 10).await.unwrap(), cluster.settled().await);
    for (_, node) in cluster.nodes.iter().filter(|(node_id, _)| **node_id != leader) {
        eventually(async || {
            let (staleness_ms, found) =
                node.stale("/v1/nearby?lat=37.616&lng=-122.386&radius_m=100");
            staleness_ms > 0 && found["couriers"][2].is_object()
        })
        .await;
    }
    cluster.node(leader).stop(Signal::KILL);

    let places = |queue: hexrank_client::Queue| {
        Vec::from_iter(
            queue.couriers.into_iter().map(|member| (member.courier_id, member.joined_at)),
        )
    };
    assert_eq!(places(client.queue(id("lot"), 10).await.unwrap()), places(before));
    assert_eq!(client.nearby(Position::new(LOT.0, LOT.1), 100.0, 10).await.unwrap().len(), 3);
    set_limit(&client, 1).await;
    let last = client
        .call(hexrank_client::ListEvents::builder().after(0).build())
        .await
        .unwrap()
        .event_seq;
    let seq = |notice| if let Notice::Event(event) = notice { event.seq } else { 0 };
    let seen: Vec<u64> =
        events.by_ref().take(last as usize).map_ok(seq).try_collect().await.unwrap();
    assert_eq!(seen, Vec::from_iter(1..=last));
}

#[tokio::test]
async fn a_leader_that_was_frozen_answers_no_read_from_its_old_state() {
    let cluster = Cluster::start(3, "").await;
    let client = cluster.client().await;
    set_limit(&client, 1).await;
    let frozen = &cluster.nodes[&cluster.settled().await.0];
    let (mut socket, mut hello) =
        (tokio::net::TcpStream::connect(&frozen.listen).await.unwrap(), Hello::new(0));
    hello.any_node = true;
    socket.write_all(FrameWriter::after_handshake(&hello).unsent()).await.unwrap();
    let mut answer = Vec::new();
    socket.read_buf(&mut answer).await.unwrap();

    frozen.signal(Signal::STOP);
    set_limit(&client, 2).await;
    // This read is the first request that the old leader finds when it runs again.
    let mut read = FrameWriter::default();
    read.push(0, 1, &Request::from(GetCounter::builder().counter_id(id("vans")).build())).unwrap();
    socket.write_all(read.unsent()).await.unwrap();
    socket.shutdown().await.unwrap();
    frozen.signal(Signal::CONT);
    socket.read_to_end(&mut answer).await.unwrap();
    let replies = crate::sockets::replies(&answer);
    assert!(
        matches!(&replies[..], [(1, Reply::Refused(refusal))] if refusal.code == Code::NotLeader),
        "{replies:?}"
    );
}

#[tokio::test]
async fn nothing_is_acknowledged_without_a_majority_and_all_is_there_after_a_blackout() {
    let mut cluster = Cluster::start(3, "").await;
    let client = cluster.client().await;
    set_limit(&client, 1).await;
    let (leader, _) = cluster.settled().await;
    cluster
        .nodes
        .iter()
        .filter(|(node_id, _)| **node_id != leader)
        .for_each(|(_, node)| node.signal(Signal::STOP));
    let other = SetCounter::builder().counter_id(id("other")).limit(1).build();
    let outcome = client.with_timeout(Duration::from_secs(2)).call(other).await;
    assert!(matches!(outcome, Err(Error::Unknown(_) | Error::NotApplied(_))), "{outcome:?}");
    assert!(cluster.run("cluster status").lines()[0]["leader"].is_null());

    cluster.nodes.values_mut().for_each(|node| assert!(!node.stop(Signal::KILL).success()));
    cluster.nodes.values_mut().for_each(|node| node.resume().unwrap());
    assert_eq!(limit(&client).await, 1);
}

#[tokio::test]
async fn a_rolling_restart_under_load_shows_callers_no_error() {
    let mut cluster = Cluster::start(3, "").await;
    let (client, is_over) = (cluster.client().await, std::cell::Cell::new(false));
    set_limit(&client, 0).await;
    let load = async {
        let mut raises = 0;
        while !is_over.get() {
            let raise = client.call(
                hexrank_client::RaiseCounter::builder().counter_id(id("vans")).amount(1).build(),
            );
            let (raised, pings) = join(raise, client.ping_all((0..20u64).map(ping_in_lot))).await;
            raises += 1;
            assert_eq!((raised.unwrap().limit, limit(&client).await), (raises, raises));
            assert!(pings.iter().all(Result::is_ok), "{pings:?}");
        }
    };
    let restart = async {
        // The leader goes first, and then whoever has taken over.
        for _ in 0..3 {
            let (leader, _) = cluster.settled().await;
            let node = cluster.node(leader);
            node.signal(Signal::TERM);
            eventually(async || {
                node.process.try_wait().unwrap().is_some_and(|status| status.success())
            })
            .await;
            node.resume().unwrap();
        }
        is_over.set(true);
    };
    join(load, restart).await;
}

#[tokio::test]
async fn a_subscribers_connection_is_still_served_after_its_node_has_lost_the_lead() {
    let cluster = Cluster::start(3, STEADY).await;
    let (leader, follower) = cluster.settled().await;
    let mut subscriber =
        crate::released::client::Connection::in_session(&cluster.address(leader), 0);
    subscriber.send(&[(1, "Query AwaitEvents{after=0 wait=60000}")]);
    subscriber.ask(2, "Query GetExpiry{}");
    cluster.run(&format!("cluster transfer {follower}")).lines();
    // An event wakes the subscriber before its wait has ended.
    cluster.run("counter set bays 1").lines();
    assert_eq!(subscriber.receive().unwrap().1.field("code"), Some("NotLeader"));
    assert_eq!(subscriber.ask(3, "Steering GetCluster{any_node=true}").number("node_id"), leader);
}
