//! What followers do for callers.

use std::time::Duration;

use hexrank_client::{
    AwaitEvents, Client, Code, EventFilter, GetCounter, Options, ReadQueue, Stale,
};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Cluster, STEADY, limit, set_limit};
use crate::{Served, eventually, id, load_lot, ping_in_lot};

const MINUTE: Duration = Duration::from_secs(60);

fn agent() -> ureq::Agent {
    ureq::config::Config::builder().proxy(None).http_status_as_error(false).build().into()
}

impl Served {
    /// Makes a stale read over HTTP, and returns its staleness in milliseconds and its answer.
    pub(super) fn stale(&self, path: &str) -> (u64, Value) {
        let request = agent().get(format!("http://{}{path}", self.http));
        let mut response = request.header("hexrank-max-staleness-ms", "60000").call().unwrap();
        let staleness_ms =
            response.headers()["hexrank-staleness-ms"].to_str().unwrap().parse().unwrap();
        (staleness_ms, serde_json::from_reader(response.body_mut().as_reader()).unwrap())
    }
}

#[tokio::test]
async fn a_follower_answers_stale_reads_and_says_how_stale() {
    let cluster = Cluster::start(3, STEADY).await;
    let (client, (leader, follower)) = (cluster.client().await, cluster.settled().await);
    load_lot(&client, MINUTE).await;
    let read = ReadQueue::builder().area_id(id("lot")).build();
    let mut options = Options::default();
    options.any_node = true;
    let any = Client::connect_with(cluster.address(follower), options).await.unwrap();
    // An answer must include every ping that was acknowledged longer ago than its stated staleness.
    for number in 1..=20 {
        client.ping(ping_in_lot(number)).await.unwrap();
        let acknowledged = std::time::Instant::now();
        eventually(async || {
            let since = acknowledged.elapsed();
            let Ok(aged) = any.call(Stale::new(MINUTE, read.clone())).await else { return false };
            let is_owed = Duration::from_millis(aged.staleness_ms) < since;
            assert!(
                aged.staleness_ms > 0
                    && (!is_owed || u64::from(aged.answer.queue_length) == number)
            );
            is_owed
        })
        .await;
    }
    assert_eq!(
        any.call(Stale::new(Duration::ZERO, read.clone())).await.unwrap_err().code(),
        Some(Code::TooStale)
    );
    let counter = GetCounter::builder().counter_id(id("vans")).build();
    assert_eq!(
        any.call(Stale::new(MINUTE, counter)).await.unwrap_err().code(),
        Some(Code::Invalid)
    );
    assert_eq!(client.read_stale(Duration::ZERO, read.clone()).await.unwrap().staleness_ms, 0);
    eventually(async || client.read_stale(MINUTE, read.clone()).await.unwrap().staleness_ms > 0)
        .await;

    // With no majority left the follower still answers, and its staleness grows.
    [leader, 6 - leader - follower]
        .iter()
        .for_each(|node_id| cluster.nodes[node_id].signal(Signal::STOP));
    let node = &cluster.nodes[&follower];
    eventually(async || node.stale("/v1/pickup-areas/lot/queue").0 > 3000).await;
    assert_eq!(node.stale("/v1/pickup-areas/lot/queue").1["queue_length"], 20);
    assert_eq!(agent().get(format!("http://{}/readyz", node.http)).call().unwrap().status(), 503);
}

#[tokio::test]
async fn any_node_takes_http_and_one_address_is_enough_through_a_failover() {
    let mut cluster = Cluster::start(3, "").await;
    let (leader, follower) = cluster.settled().await;
    let client = Client::connect(cluster.address(leader)).await.unwrap().with_timeout(MINUTE);
    set_limit(&client, 0).await;
    let base = format!("http://{}/v1", cluster.nodes[&follower].http);
    let post = |path: &str, body: Value| -> Value {
        let mut response = agent().post(format!("{base}{path}")).send(body.to_string()).unwrap();
        serde_json::from_reader(response.body_mut().as_reader()).unwrap()
    };
    let events = agent()
        .get(format!("{base}/events?type=counter"))
        .call()
        .unwrap()
        .into_body()
        .into_reader();
    assert_eq!(post("/counters/vans/raise", json!({ "amount": 1 }))["limit"], 1);
    cluster.node(leader).stop(Signal::KILL);
    assert_eq!(post("/counters/vans/raise", json!({ "amount": 1 }))["limit"], 2);
    assert_eq!(limit(&client).await, 2);

    let ping = json!({ "courier_id": "ana", "event_ts": hexrank_client::Timestamp::now(), "lat": 1, "lng": 1 });
    let results = post("/pings", json!([ping, {}]))["results"].take();
    assert_eq!([&results[0]["result"], &results[1]["result"]], ["applied", "refused"]);
    let lines = std::io::BufRead::lines(std::io::BufReader::new(events)).map(Result::unwrap);
    let ids = Vec::from_iter(lines.filter(|line| line.starts_with("data:")).take(2));
    assert!(ids[0].contains(r#""seq":2"#) && ids[1].contains(r#""seq":3"#), "{ids:?}");
}

#[tokio::test]
async fn a_silent_leader_is_not_taken_for_a_new_one_under_another_name() {
    let cluster = Cluster::start(3, "").await;
    let leader = &cluster.nodes[&cluster.settled().await.0];
    let (_keep, target) = tokio::sync::watch::channel(leader.listen.clone());
    let mut options = Options::default();
    options.stall_timeout = Duration::from_secs(6);
    let client = Client::connect_with(crate::client::proxy(target, u64::MAX).await.0, options)
        .await
        .unwrap();
    let wait =
        AwaitEvents::builder().filter(EventFilter::default()).after(0).wait(Duration::from_secs(3));
    assert_eq!(client.call(wait.build()).await.unwrap().events, []);
}
