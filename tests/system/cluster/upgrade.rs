//! A cluster of the released program is upgraded node by node, under load.

use std::collections::VecDeque;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use futures_util::StreamExt;
use hexrank_client::{
    Area, Client, Event, EventFilter, GetCounter, Id, Keyed, ListEvents, Notice, Outline,
    PingResult, PutAreas, RaiseCounter, ReserveNext, SetCounter, TransferLeader,
};
use rustix::process::Signal;
use tokio::task::JoinHandle;

use super::Cluster;
use crate::released::client::{Connection, Message};
use crate::{eventually, id, load_lot, ping_in_lot, program, run, text};

/// Snapshots are frequent, and nothing runs out or is dropped.
const SETTINGS: &str = "
    cluster.election_s = 1
    storage = { segment_kb = 64, snapshot_after_kb = 64 }
    remember = { events_kb = 262144, idempotency_keys_s = 36000 }
    areas.reservation_s = 3600
";
const HOUR: Duration = Duration::from_secs(3600);
/// Between a caller's rounds. It keeps the state small enough for snapshots to stay frequent.
const PAUSE: Duration = Duration::from_millis(5);

/// How many rounds each of the two callers has finished.
#[derive(Default)]
struct Progress {
    rounds: [AtomicU64; 2],
    is_over: AtomicBool,
}

/// Calls through this build's client crate. Returns who must be in the queue at the end.
async fn call_as_this_build(client: Client, progress: Arc<Progress>) -> VecDeque<u64> {
    let raise = |name| RaiseCounter::builder().counter_id(id(name)).amount(1).build();
    let (mut queue, mut keyed_replies) = (VecDeque::new(), Vec::new());
    for round in (1..).take_while(|_| !progress.is_over.load(Relaxed)) {
        assert_eq!(client.call(raise("in-session")).await.unwrap().limit, round);

        let keyed = async |round: u64| {
            client.call(Keyed::new(format!("key-{round}"), raise("keyed"))).await.unwrap()
        };
        keyed_replies.push(keyed(round).await);
        assert_eq!(keyed_replies[round as usize - 1].limit, round);
        let earlier = rand::random_range(1..=round);
        assert_eq!(keyed(earlier).await, keyed_replies[earlier as usize - 1]);

        // A ping that was sent again after a failover may be a duplicate.
        let result = client.ping(ping_in_lot(round)).await.unwrap();
        assert!(matches!(result, PingResult::Applied { .. } | PingResult::Duplicate), "{result:?}");
        queue.push_back(round);
        if round % 2 == 0 {
            let job = id(format!("job-{round}"));
            let reserve = ReserveNext::builder().area_id(id("lot")).jobs([job.clone()]).build();
            let reserved = client.call(reserve).await.unwrap();
            assert_eq!(
                (reserved.courier_id, reserved.offer_id),
                (queue.pop_front().unwrap().into(), round / 2)
            );
            client.accept(reserved.offer_id).await.unwrap();
            client.complete(job).await.unwrap();
        }
        progress.rounds[0].store(round, Relaxed);
        tokio::time::sleep(PAUSE).await;
    }
    queue
}

/// Calls as a program that was written against the release, in one session that confirms nothing.
fn call_as_the_release(addresses: &str, progress: &Progress) {
    let (mut addresses, mut leader) = (addresses.split(',').cycle(), None::<Connection>);
    let mut ask = |request_id, request: &str| -> Message {
        loop {
            let reply =
                leader.as_mut().and_then(|connection| connection.try_ask(request_id, request));
            let is_final = |reply: &Message| {
                !matches!(reply.field("code"), Some("NotLeader" | "InDoubt" | "Unavailable"))
            };
            if let Some(reply) = reply.filter(is_final) {
                return reply;
            }
            std::thread::sleep(PAUSE);
            leader = Connection::open(addresses.next().unwrap());
            leader.take_if(|connection| {
                connection.greet("session=7").is_none_or(|welcome| welcome.number("version") == 0)
            });
        }
    };
    let raise = "Command{command=RaiseCounter{counter_id=released amount=1}}";
    let mut cursor = 0;
    for round in (1..).take_while(|_| !progress.is_over.load(Relaxed)) {
        assert_eq!(ask(2 * round, raise).number("limit"), round);
        let earlier = rand::random_range(1..=round);
        assert_eq!(ask(2 * earlier, raise).number("limit"), earlier);

        let batch = ask(2 * round + 1, &format!("Query AwaitEvents{{after={cursor} wait=0}}"));
        let expected = (cursor + 1..=batch.number("cursor")).map(|seq| seq.to_string());
        assert!(expected.eq(batch.fields("seq")), "after {cursor} came {batch}");
        cursor = batch.number("cursor");
        progress.rounds[1].store(round, Relaxed);
        std::thread::sleep(4 * PAUSE);
    }
}

/// Collects the events from the first until the counter `last` is set.
async fn subscribe(client: Client) -> Vec<Event> {
    let (mut notices, mut events) =
        (client.subscribe(EventFilter::default(), Some(0)).await.unwrap(), Vec::<Event>::new());
    while events.last().is_none_or(|event| event.name != Some(id("last"))) {
        match notices.next().await.unwrap().unwrap() {
            Notice::Event(event) => events.push(*event),
            gap => panic!("the subscription has a gap: {gap:?}"),
        }
    }
    events
}

struct Upgrade {
    cluster: Cluster,
    client: Client,
    progress: Arc<Progress>,
    callers: (JoinHandle<VecDeque<u64>>, std::thread::JoinHandle<()>),
}

impl Upgrade {
    /// Waits until all nodes are in touch, and both callers have made some more rounds.
    async fn carry_on(&mut self) {
        let rounds = |caller: usize| self.progress.rounds[caller].load(Relaxed);
        let before = [rounds(0), rounds(1)];
        eventually(async || {
            for (node_id, node) in &mut self.cluster.nodes {
                assert_eq!(node.process.try_wait().unwrap(), None, "node {node_id} has ended");
            }
            assert!(
                !self.callers.0.is_finished() && !self.callers.1.is_finished(),
                "a caller has failed"
            );
            rounds(0) > before[0] + 30 && rounds(1) > before[1] + 30
        })
        .await;
        self.cluster.settled().await;
    }

    async fn lead(&mut self, node_id: u64) {
        println!("node {node_id} takes the lead");
        let transfer = TransferLeader::builder().node_id(node_id).build();
        // It is refused while the node is catching up.
        eventually(async || self.client.call(transfer.clone()).await.is_ok()).await;
        self.carry_on().await;
    }

    /// Stops a node, which must still be running.
    fn stop(&mut self, node_id: u64, signal: Signal) {
        let node = self.cluster.node(node_id);
        assert_eq!(node.process.try_wait().unwrap(), None, "node {node_id} has ended");
        assert_eq!(node.stop(signal).success(), signal == Signal::TERM);
    }

    async fn restart_as(&mut self, node_id: u64, program: &str) {
        println!("node {node_id} restarts as {program}");
        self.stop(node_id, Signal::TERM);
        let node = self.cluster.node(node_id);
        fs::write(node.folder.path().join("program"), program).unwrap();
        node.resume().unwrap();
        self.carry_on().await;
    }

    /// Logs large commands that change nothing, until these nodes have made a snapshot and deleted
    /// every segment that they have now.
    async fn compact(&self, node_ids: &[u64]) {
        let segments =
            node_ids.iter().flat_map(|node_id| self.cluster.nodes[node_id].files("decisions-"));
        let segments = Vec::from_iter(segments.filter(|path| text(path).ends_with(".log")));
        let outline = Outline::Circle { lat: 0.0, lng: 0.0, radius_m: 1.0 };
        let area = |number: u64| {
            Area::builder().area_id(number).name("x".repeat(1000)).outline(outline.clone()).build()
        };
        let filler = PutAreas::builder().areas(Vec::from_iter((0..30).map(area))).build();
        eventually(async || {
            self.client.call(filler.clone()).await.unwrap();
            !segments.iter().any(|path| path.exists())
        })
        .await;
    }

    /// Kills a node, and starts it again when only a snapshot can bring it up to date. It then takes
    /// the lead, so that the callers check what it was sent.
    async fn catch_up_by_snapshot(&mut self, node_id: u64, leader: u64) {
        loop {
            self.lead(leader).await;
            println!("node {node_id} catches up by a snapshot from node {leader}");
            let term = self.client.cluster().await.unwrap().term;
            self.stop(node_id, Signal::KILL);
            self.compact(&[leader]).await;
            self.cluster.node(node_id).resume().unwrap();
            self.carry_on().await;
            // After an election, another node may have sent it.
            if self.client.cluster().await.unwrap().term == term {
                return self.lead(node_id).await;
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it needs the released program in HEXRANK_TEST_RELEASED; `tests/long upgrade` builds that"]
async fn a_cluster_is_upgraded_node_by_node_and_loses_nothing() {
    let (old, new) = (std::env::var("HEXRANK_TEST_RELEASED").unwrap(), program());
    let mut cluster = Cluster::empty(SETTINGS);
    for node_id in 1..=3 {
        let folder = cluster.folder(node_id, 3);
        fs::write(folder.path().join("program"), &old).unwrap();
        cluster.launch(node_id, folder);
    }
    cluster.settled().await;
    let client = cluster.client().await;
    let create = async |name| {
        client.call(SetCounter::builder().counter_id(id(name)).limit(0).build()).await.unwrap()
    };
    load_lot(&client, HOUR).await;
    for name in ["in-session", "keyed", "released"] {
        create(name).await;
    }
    let (progress, addresses) = (Arc::<Progress>::default(), cluster.addresses());
    let subscriber = tokio::spawn(subscribe(cluster.client().await));
    let callers = (tokio::spawn(call_as_this_build(cluster.client().await, progress.clone())), {
        let progress = progress.clone();
        std::thread::spawn(move || call_as_the_release(&addresses, &progress))
    });
    let mut upgrade = Upgrade { cluster, client: client.clone(), progress, callers };
    upgrade.lead(1).await;

    // One new node leads the old ones and follows them, and each side sends the other a snapshot.
    upgrade.restart_as(1, &new).await;
    upgrade.catch_up_by_snapshot(2, 1).await;
    upgrade.catch_up_by_snapshot(1, 2).await;

    // Two new nodes are a majority, and must not leave the old one behind while it is down.
    upgrade.restart_as(2, &new).await;
    upgrade.catch_up_by_snapshot(3, 2).await;

    // A node that has led and made snapshots as the new program can still go back.
    upgrade.lead(1).await;
    upgrade.compact(&[1]).await;
    upgrade.restart_as(1, &old).await;
    upgrade.lead(1).await;
    upgrade.restart_as(1, &new).await;

    // The last old node leads until it is upgraded.
    upgrade.lead(3).await;
    upgrade.restart_as(3, &new).await;
    upgrade.compact(&[1, 2, 3]).await;
    for (node_id, leader) in [(1, 3), (2, 1), (3, 2)] {
        upgrade.catch_up_by_snapshot(node_id, leader).await;
    }

    let Upgrade { mut cluster, progress, callers, .. } = upgrade;
    progress.is_over.store(true, Relaxed);
    let (queue, ()) = (callers.0.await.unwrap(), callers.1.join().unwrap());
    let [rounds, released_rounds] = [0, 1].map(|caller| progress.rounds[caller].load(Relaxed));
    create("last").await;
    let events = subscriber.await.unwrap();
    assert!(events.iter().map(|event| event.seq).eq(1..=events.len() as u64));
    for node_id in 1..=3 {
        cluster.settled().await;
        client.call(TransferLeader::builder().node_id(node_id).build()).await.unwrap();
        for (name, limit) in
            [("in-session", rounds), ("keyed", rounds), ("released", released_rounds)]
        {
            let counter =
                client.call(GetCounter::builder().counter_id(id(name)).build()).await.unwrap();
            assert_eq!(counter.limit, limit, "{name} on node {node_id}");
        }
        let members = client.export_queue(id("lot")).await.unwrap().couriers;
        assert!(
            members
                .into_iter()
                .map(|member| member.courier_id)
                .eq(queue.iter().copied().map(Id::from))
        );
        let kept =
            client.call(ListEvents::builder().after(0).limit(100_000).build()).await.unwrap();
        assert!(kept.events == events, "node {node_id} has other events than the subscriber got");
    }
    for node in cluster.nodes.values_mut() {
        assert!(node.stop(Signal::TERM).success());
        assert!(run(&["verify", text(&node.data())], "").succeeded);
    }
    println!("{rounds} and {released_rounds} rounds of calls, and {} events", events.len());
}
