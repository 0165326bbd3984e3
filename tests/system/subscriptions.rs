//! Following events and positions: through the client, as server-sent events, and with `watch`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt};
use hexrank_client::{Client, Code, EventFilter, EventKind, Notice, Ping, Subscription, Timestamp};
use rustix::process::Signal;
use serde_json::Value;

use crate::client::proxy;
use crate::{LOT, Served, eventually, hexrank, id, load_lot, ping_in_lot, put_in_lot};

/// Reads the next `count` notices, in forms such as `joined 7` and `gap`.
async fn next(subscription: &mut Subscription<Notice>, count: usize) -> Vec<String> {
    let summarise = |notice| match notice {
        Notice::Event(event) => format!("{} {}", event.kind, event.courier_id.unwrap()),
        _ => "gap".to_owned(),
    };
    let summaries = subscription.take(count).map_ok(summarise).try_collect();
    tokio::time::timeout(Duration::from_secs(60), summaries).await.unwrap().unwrap()
}

#[tokio::test]
async fn each_subscriber_gets_what_its_filter_matches_from_its_cursor() {
    let server = Served::start();
    let client = server.client().await;
    load_lot(&client, Duration::from_secs(600)).await;
    client.ping(ping_in_lot(0)).await.unwrap();
    let by_area = EventFilter::builder().area_ids([id("lot")]).build();
    let by_courier = EventFilter::builder().courier_ids([2.into(), id("nobody")]).build();
    let by_kind = EventFilter::builder().kinds([EventKind::Courier]).build();
    let [mut area, mut courier, mut kind] = [
        client.subscribe(by_area, None).await.unwrap(),
        client.subscribe(by_courier, None).await.unwrap(),
        client.subscribe(by_kind, Some(0)).await.unwrap(),
    ];
    let pings = async {
        eventually(async || server.metric("hexrank_subscriptions") == 3.0).await;
        client.ping_all((1..=300).map(ping_in_lot)).await
    };
    let (area, courier, kind, _) =
        tokio::join!(next(&mut area, 300), next(&mut courier, 2), next(&mut kind, 301), pings);
    assert_eq!(area, (1..=300).map(|n| format!("joined {n}")).collect::<Vec<_>>());
    assert_eq!(courier, ["courier 2", "joined 2"]);
    assert_eq!(kind, (0..=300).map(|n| format!("courier {n}")).collect::<Vec<_>>());
    assert_eq!(
        client.subscribe(EventFilter::default(), Some(1 << 40)).await.unwrap_err().code(),
        Some(Code::Invalid)
    );
}

#[tokio::test]
async fn a_subscription_resumes_by_itself_across_cuts_and_a_kill() {
    let mut server = Served::start();
    let (retarget, target) = tokio::sync::watch::channel(server.listen.clone());
    let client = Client::connect(proxy(target, 8000).await.0).await.unwrap();
    let mut all = client.subscribe(EventFilter::default(), None).await.unwrap();
    let traffic = async {
        for range in [0..500, 500..1000] {
            server.client().await.ping_all(range.map(ping_in_lot)).await;
            server.stop(Signal::KILL);
            server.resume().unwrap();
            retarget.send(server.listen.clone()).unwrap();
        }
    };
    let (summaries, ()) = tokio::join!(next(&mut all, 1000), traffic);
    assert_eq!(summaries, (0..1000).map(|n| format!("courier {n}")).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_subscriber_that_stops_reading_holds_nothing_up_and_learns_of_the_gap() {
    let server = Served::configured("[remember]\nevents_kb = 256");
    let client = server.client().await;
    let mut stalled = client.subscribe(EventFilter::default(), None).await.unwrap();
    put_in_lot(&client, 0..100_000).await;
    assert_eq!(server.metric("hexrank_subscriptions"), 0.0);
    let Some(Ok(Notice::Gap(missed))) = stalled.next().await else { panic!("no gap") };
    assert!(missed > 90_000);
    assert_eq!(
        next(&mut stalled, 100_000 - missed as usize).await,
        (missed..100_000).map(|n| format!("courier {n}")).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn ten_thousand_subscriptions_share_a_client_with_its_other_calls() {
    let mut server = Served::start();
    let client = server.client().await;
    let subscribe =
        |n: u64| client.subscribe(EventFilter::builder().courier_ids([n.into()]).build(), None);
    let subscriptions = try_join_all((0..10_000).map(subscribe)).await.unwrap();
    let readers: Vec<_> = subscriptions
        .into_iter()
        .map(|mut subscription| tokio::spawn(async move { next(&mut subscription, 1).await }))
        .collect();
    eventually(async || server.metric("hexrank_subscriptions") == 10_000.0).await;
    put_in_lot(&client, 0..10_000).await;
    assert!(
        try_join_all(readers)
            .await
            .unwrap()
            .concat()
            .into_iter()
            .eq((0..10_000).map(|n| format!("courier {n}")))
    );
    assert!(server.stop(Signal::TERM).success());
}

#[tokio::test]
async fn positions_follow_the_latest_ping() {
    let server = Served::start();
    let client = server.client().await;
    client.ping(Ping::new(1, Timestamp::from_unix_ms(0))).await.unwrap();
    let mut fixes = client.positions(1, Duration::from_millis(10));
    assert_eq!(fixes.next().await, Some(Ok(None)));
    client.ping(ping_in_lot(1)).await.unwrap();
    assert_eq!(fixes.next().await.unwrap().unwrap().unwrap().lat, LOT.0);
    assert_eq!(client.positions(2, Duration::ZERO).count().await, 1, "a refusal ends the stream");
}

/// Opens a stream of server-sent events, and returns the data of each.
fn follow(server: &Served, path: &str, headers: &str) -> impl Iterator<Item = Value> + use<> {
    let mut stream = std::net::TcpStream::connect(&server.http).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    write!(stream, "GET {path} HTTP/1.0\r\n{headers}\r\n").unwrap();
    let mut lines = BufReader::new(stream).lines().map(Result::unwrap);
    assert!(
        lines
            .by_ref()
            .take_while(|line| !line.is_empty())
            .collect::<String>()
            .contains("text/event-stream")
    );
    lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
}

#[test]
fn server_sent_events_resume_from_the_last_event_id() {
    let mut server = Served::start();
    let mut live = follow(&server, "/v1/events?type=courier&courier_id=a&courier_id=c%0Adata:", "");
    for courier in ["a", "b", "c\ndata:"] {
        server.json(&format!("ping {courier} 1 2"));
    }
    assert_eq!([(); 2].map(|()| live.next().unwrap()["seq"].clone()), [1, 3]);
    assert_eq!(
        follow(&server, "/v1/events?after=0", "Last-Event-ID: 1\r\n").next().unwrap()["courier_id"],
        "b"
    );
    let mut positions = follow(&server, "/v1/couriers/a/positions?interval_s=0.1", "");
    assert_eq!(positions.nth(1).unwrap()["position"]["lng"], 2.0);
    assert_eq!(
        [server.get("/v1/events?after=99").0, server.get("/v1/couriers/z/positions").0],
        [422, 404]
    );
    assert!(server.stop(Signal::TERM).success() && live.next().is_none());
}

#[test]
fn watch_prints_events_as_they_come() {
    let server = Served::start();
    let arguments = ["watch", "--type", "counter", "--after", "0", "--server", &server.listen];
    let mut watch = hexrank().args(arguments).stdout(Stdio::piped()).spawn().unwrap();
    server.json("ping a 1 2");
    server.json("counter set bays 3");
    let line = BufReader::new(watch.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    watch.kill().unwrap();
    watch.wait().unwrap();
    assert!(
        line.starts_with("seq=2 ")
            && line.ends_with("type=counter reason=created by=actor=caller name=bays"),
        "{line}"
    );
}
