//! Past a limit comes a refusal that names it, and the server goes on, all under a cap on its memory.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use hexrank_client::wire::{FrameWriter, Hello};
use hexrank_client::{
    AcquireLease, Area, AwaitEvents, Client, Code, Error, EventFilter, Keyed, MakeOffer, Nearby,
    Outline, PingRefusal, PingResult, PlaceHold, Position, PutAreas, RaiseCounter, Reply, Request,
    ReserveNext, SetCounter,
};
use serde_json::json;

use crate::linearizable::ask;
use crate::sockets::replies;
use crate::{LOT, Served, eventually, id, ping_in_lot, put_in_lot};

/// This `ulimit` allows 640 MiB of data, mapped or not. The clients below send or ask for far more.
const MEMORY_CAP: &str = "-d 655360";

fn capped(limits: &str) -> Served {
    Served::constrained(&format!("io_threads = 1\n[limits]\n{limits}"), MEMORY_CAP)
}

fn connect_with_hello(server: &Served) -> TcpStream {
    let mut stream = TcpStream::connect(&server.listen).unwrap();
    stream.write_all(FrameWriter::after_handshake(&Hello::new(0)).unsent()).unwrap();
    stream
}

/// Reads all that arrives until the server ends the connection.
fn rest_of(mut stream: &TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let ended = stream.read_to_end(&mut bytes);
    assert!(
        !ended.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock),
        "it is still open"
    );
    bytes
}

fn contains_text(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(text)
}

fn circle(n: u64) -> Area {
    Area::builder()
        .area_id(n)
        .outline(Outline::Circle { lat: 0.0, lng: 0.0, radius_m: 1.0 })
        .build()
}

#[track_caller]
fn assert_refused(reply: Result<Reply, Error>, code: Code, cause: &str) {
    assert!(
        matches!(&reply, Ok(Reply::Refused(refusal)) if refusal.code == code && refusal.message.contains(cause)),
        "{reply:?}"
    );
}

/// Repeats a call that the client retries until its time is up, and returns the error. An error
/// names no cause if the time ran out while an attempt was on its way, and so that one is passed over.
async fn cause_of_time_out(mut call: impl AsyncFnMut() -> Error) -> Error {
    let mut last = None;
    eventually(async || {
        let error = call().await;
        last = Some(error).filter(|error| !is_unanswered(error));
        last.is_some()
    })
    .await;
    last.unwrap()
}

pub fn is_unanswered(error: &Error) -> bool {
    error.to_string().contains("the server has not answered")
}

#[tokio::test]
async fn a_request_that_is_too_large_in_any_way_is_refused() {
    let server = capped("");
    let client = server.client().await.with_timeout(Duration::from_secs(60));
    let search = Nearby::builder().position(Position::new(0.0, 0.0)).radius_m(1.0).limit(100_001);
    assert_refused(ask(&client, search.build().into()).await, Code::Invalid, "at most 100000");
    let outline = Outline::Polygon { coordinates: vec![vec![[0.0; 2]; 1_000_001]] };
    let areas = PutAreas::builder().areas([Area::builder().area_id(1).outline(outline).build()]);
    assert_refused(ask(&client, areas.build().into()).await, Code::TooLarge, "vertices");
    let excluding =
        |count| ReserveNext::builder().area_id(1).exclude(vec![id("a"); count]).build().into();
    assert_refused(ask(&client, excluding(1001)).await, Code::TooLarge, "exclude");

    // Decoded, these 60 MB would be 720 MB.
    let mut oversized = borsh::to_vec(&excluding(0)).unwrap();
    oversized
        .splice(5..9, 30_000_000u32.to_le_bytes().into_iter().chain(b"\x01a".repeat(30_000_000)));
    let header = |len: usize| [&(len as u32 + 8).to_le_bytes()[..], &1u64.to_le_bytes()].concat();
    let mut stream = connect_with_hello(&server);
    stream
        .write_all(&[header(oversized.len() + 12), header(oversized.len()), oversized].concat())
        .unwrap();
    stream.shutdown(std::net::Shutdown::Write).unwrap();
    assert_refused(
        Ok(replies(&rest_of(&stream)).remove(0).1),
        Code::TooLarge,
        "the bytes of a request",
    );

    let post = |path: &str, body: &str| {
        let (status, _, text) = server.request("POST", path, &[], body);
        format!("{status} {text}")
    };
    assert!(post("/v1/pings", &format!("[{}0]", "0,".repeat(1_000_000))).contains("413"));
    let nested =
        |depth| format!("{}{}", r#"{"a":"#.repeat(depth), "1".to_owned() + &"}".repeat(depth));
    assert!(post("/v1/offers", &nested(100_000)).contains("recursion limit"));
    // What GeoJSON does not use is passed over, at any depth.
    assert!(post("/v1/pickup-areas", &nested(100_000)).contains("It must be GeoJSON"));
    let deep_name = format!(r#"{{"type":"Feature","properties":{{"name":{}}}}}"#, nested(10_000));
    assert!(post("/v1/pickup-areas", &deep_name).contains("recursion limit"));
    let collections =
        r#"{"type":"GeometryCollection","geometries":["#.repeat(10_000) + &"]}".repeat(10_000);
    assert!(post("/v1/pickup-areas", &collections).starts_with("413"));
    assert!(post("/v1/pings", &format!("[{}]", nested(100_000))).contains("malformed"));
    for (head, expected) in [
        ("POST /v1/offers HTTP/1.1\r\nContent-Length: 1048577\r\n\r\n".to_owned(), "413"),
        ("POST /v1/pings HTTP/1.1\r\nContent-Length: 67108865\r\n\r\n".to_owned(), "413"),
        (format!("GET /healthz HTTP/1.1\r\nX: {}", "x".repeat(66_000)), "431"),
    ] {
        let mut stream = TcpStream::connect(&server.http).unwrap();
        stream.write_all(head.as_bytes()).unwrap();
        assert!(contains_text(&rest_of(&stream), expected));
    }
    assert!(client.ping(ping_in_lot(1)).await.unwrap().is_applied());
}

#[tokio::test]
async fn the_state_stops_growing_at_its_limits_and_what_is_there_still_works() {
    let server = capped("couriers = 3\nareas = 3\nrecords = 2");
    let client = server.client().await;
    let results = client.ping_all([0, 1, 2, 3, 4].map(ping_in_lot)).await;
    let full = Ok(PingResult::Refused { cause: PingRefusal::FleetFull });
    assert_eq!(
        results.iter().map(|result| *result == full).collect::<Vec<_>>(),
        [false, false, false, true, true]
    );

    let areas = |ids: std::ops::Range<u64>| {
        PutAreas::builder().areas(Vec::from_iter(ids.map(circle))).build()
    };
    assert_refused(ask(&client, areas(0..4).into()).await, Code::TooLarge, "limits.areas");
    client.call(areas(0..3)).await.unwrap();
    assert_eq!(client.call(areas(0..3)).await.unwrap().unchanged, 3);

    let kinds: [fn(u64) -> Request; 4] = [
        |n| SetCounter::builder().counter_id(n).limit(9).build().into(),
        |n| PlaceHold::builder().hold_id(n).amounts([(0.into(), 1)]).build().into(),
        |n| AcquireLease::builder().name(n).holder(1).ttl(Duration::from_secs(600)).build().into(),
        |n| Keyed::new(n.to_string(), MakeOffer::builder().courier_id(n).build()).into(),
    ];
    for make in kinds {
        let mut replies =
            futures_util::future::join_all([0, 1, 2].map(|n| ask(&client, make(n)))).await;
        assert_refused(replies.pop().unwrap(), Code::TooLarge, "limits.records");
        replies.push(ask(&client, make(0)).await);
        assert!(
            replies.iter().all(|reply| !matches!(reply, Ok(Reply::Refused(_)) | Err(_))),
            "{replies:?}"
        );
    }
}

#[tokio::test]
async fn idempotency_records_are_refused_at_their_limit_and_never_dropped_early() {
    let server = Served::constrained(
        "[limits]\nidempotency_records = 2\n[remember]\nidempotency_keys_s = 5",
        MEMORY_CAP,
    );
    let clients = futures_util::future::join_all([(); 3].map(|()| server.client())).await;
    clients[0].call(SetCounter::builder().counter_id(id("c")).limit(0).build()).await.unwrap();
    let raise = || RaiseCounter::builder().counter_id(id("c")).amount(1).build();
    let keyed = |key| {
        let (status, _, text) = server.request(
            "POST",
            "/v1/counters/c/raise",
            &[("idempotency-key", key)],
            r#"{"amount":1}"#,
        );
        (status, serde_json::from_str::<serde_json::Value>(&text).unwrap()["limit"].clone())
    };
    assert_eq!(
        ["a", "b", "c", "a"].map(keyed),
        [(200, json!(1)), (200, json!(2)), (503, json!(null)), (200, json!(1))]
    );
    eventually(async || keyed("c") == (200, json!(3))).await;

    clients[1].call(raise()).await.unwrap();
    let third = clients[2].with_timeout(Duration::from_secs(1));
    let cause = cause_of_time_out(async || third.call(raise()).await.unwrap_err()).await;
    assert!(cause.to_string().contains("limits.idempotency_records"));
    assert_eq!(clients[0].call(raise()).await.unwrap().limit, 5);
}

#[tokio::test]
async fn connections_and_subscriptions_past_their_limits_are_told_so() {
    let server = capped("connections = 3\nsubscriptions = 2");
    let wait = Request::from(
        AwaitEvents::builder().filter(EventFilter::default()).wait(Duration::from_secs(60)).build(),
    );
    let client = server.client().await.with_timeout(Duration::from_secs(1));
    let mut writer = FrameWriter::default();
    (1..=2).for_each(|request_id| writer.push(0, request_id, &wait).unwrap());
    let mut held = [connect_with_hello(&server), connect_with_hello(&server)];
    held[0].write_all(writer.unsent()).unwrap();
    eventually(async || server.metric("hexrank_subscriptions") == 2.0).await;
    let cause = cause_of_time_out(async || ask(&client, wait.clone()).await.unwrap_err()).await;
    assert!(cause.to_string().contains("limits.subscriptions"));
    assert!(
        Client::connect(&server.listen)
            .await
            .unwrap_err()
            .to_string()
            .contains("limits.connections")
    );
    drop(held);
    eventually(async || Client::connect(&server.listen).await.is_ok()).await;

    let held = [(); 3].map(|()| TcpStream::connect(&server.http).unwrap());
    assert!(server.get("/healthz").1["detail"].as_str().unwrap().contains("limits.connections"));
    drop(held);
    eventually(async || server.get("/healthz").0 == 200).await;
}

#[tokio::test]
async fn connections_cannot_take_the_descriptors_that_the_log_needs() {
    let server = Served::constrained(
        "io_threads = 1\n[storage]\nsegment_kb = 1\nsnapshot_after_kb = 1",
        "-n 128",
    );
    assert!(server.start_log.contains("lowers limits.connections"));
    let client = server.client().await;
    let connections = [&server.listen, &server.http]
        .map(|port| Vec::from_iter((0..150).map(|_| TcpStream::connect(port).unwrap())));
    connections.iter().for_each(|streams| assert_eq!(rest_of(&streams[149]), b""));
    crate::storage::count_to(&client, 0, 200).await;
    drop(connections);
    assert!(!server.whole_log().contains("open files (os"));
}

#[tokio::test]
async fn a_client_that_is_silent_slow_or_idle_is_let_go_and_harms_no_other() {
    // A slow sender must be told so before it counts as idle, even if the server stalls.
    let server = capped("request_s = 1\nidle_s = 6");
    let client = server.client().await;
    let mut frame = FrameWriter::default();
    frame
        .push(
            0,
            1,
            &Request::from(ReserveNext::builder().area_id(1).exclude(vec![id("a"); 1000]).build()),
        )
        .unwrap();
    let http = |start: &str| {
        let mut stream = TcpStream::connect(&server.http).unwrap();
        stream.write_all(start.as_bytes()).unwrap();
        stream
    };
    let body = "POST /v1/pings HTTP/1.1\r\nContent-Length: 9999\r\n\r\n[";
    let mut slow_senders = [
        (connect_with_hello(&server), frame.unsent()),
        (http("GET / HTTP/1.1\r\nX: "), &[b'x'; 2000]),
        (http(body), &[b' '; 2000]),
    ];
    let silent =
        [TcpStream::connect(&server.listen).unwrap(), http(""), connect_with_hello(&server)];
    for at in 0.. {
        assert!(client.ping(ping_in_lot(at as u64)).await.unwrap().is_applied());
        let taken = slow_senders
            .iter_mut()
            .map(|(stream, bytes)| stream.write(&bytes[at..=at]))
            .filter(Result::is_ok);
        if taken.count() == 0 {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    assert!(
        contains_text(&rest_of(&slow_senders[0].0), "limits.request_s")
            && contains_text(&rest_of(&slow_senders[2].0), "408")
    );
    silent.iter().for_each(|stream| drop(rest_of(stream)));
    eventually(async || server.metric("hexrank_connections") == 0.0).await;
    assert!(client.ping(ping_in_lot(id("after a pause"))).await.unwrap().is_applied());
}

#[tokio::test]
async fn hogs_share_one_budget_are_let_go_and_leave_small_requests_alone() {
    let server = capped("buffers_mb = 100\nrequest_s = 4\n[pings]\nposition_ttl_s = 3600");
    let client = server.client().await.with_timeout(Duration::from_secs(60));
    put_in_lot(&client, 0..100_000).await;
    let buffered = || server.metric("hexrank_buffered_bytes");

    // Each starts a request of 60 MB, and never ends it.
    let start = [60_000_020u32.to_le_bytes(), [0; 4], [0; 4], 60_000_008u32.to_le_bytes()].concat();
    let (most, mut large_senders) = (vec![0; 59_000_000], Vec::new());
    for _ in 0..12 {
        let (mut binary, mut http) =
            (connect_with_hello(&server), TcpStream::connect(&server.http).unwrap());
        let _ = binary.write_all(&start).and_then(|()| binary.write_all(&most));
        let head = b"POST /v1/pings HTTP/1.1\r\nContent-Length: 60000000\r\n\r\n";
        let _ = http.write_all(head).and_then(|()| http.write_all(&most));
        large_senders.extend([binary, http]);
        assert_eq!(client.nearby(Position::new(0.0, 0.0), 1.0, 10).await, Ok(vec![]));
    }
    assert!(
        large_senders
            .iter()
            .filter(|large_sender| contains_text(&rest_of(large_sender), "limits.buffers_mb"))
            .count()
            > 0
    );
    eventually(async || buffered() == 0.0).await;

    let _never_reading = never_reading(&server);
    eventually(async || buffered() > 0.0).await;
    eventually(async || buffered() == 0.0).await;
}

fn search_for_all() -> Nearby {
    Nearby::builder().position(Position::new(LOT.0, LOT.1)).radius_m(1.0).limit(100_000).build()
}

/// Opens a connection that asks for a reply of 5 MB many times over, and never reads.
fn never_reading(server: &Served) -> TcpStream {
    let (mut stream, mut searches) = (connect_with_hello(server), FrameWriter::default());
    let search = Request::from(search_for_all());
    (1..100).for_each(|request_id| searches.push(0, request_id, &search).unwrap());
    stream.write_all(searches.unsent()).unwrap();
    stream
}

#[tokio::test]
async fn unread_replies_fill_the_budget_and_no_more() {
    let server = capped("buffers_mb = 20\nrequest_s = 3600\n[pings]\nposition_ttl_s = 3600");
    let client = server.client().await.with_timeout(Duration::from_secs(120));
    put_in_lot(&client, 0..100_000).await;
    let buffered = || server.metric("hexrank_buffered_bytes");

    let mut connections = Vec::from_iter((0..300).map(|_| never_reading(&server)));
    // A connection with an unread reply is read no further, so this many queries means that dozens
    // were refused.
    eventually(async || server.metric("hexrank_queries_total") > 50.0 * 99.0).await;
    // The last search to be admitted may pass the budget. Until it is answered, it is charged 256
    // bytes for each courier that it may return.
    let most = f64::from((20 << 20) + 256 * 100_000);
    // The kernel's buffers take a part of each reply, which makes room again. So more are asked for.
    eventually(async || {
        connections.push(never_reading(&server));
        let buffered = buffered();
        assert!(buffered < most, "{buffered}");
        buffered > 15e6
    })
    .await;
    // The flood can put the I/O thread so far behind that it sheds a ping, but that passes.
    eventually(async || client.ping(ping_in_lot(0)).await.unwrap().is_applied()).await;
    drop(connections);
    eventually(async || buffered() == 0.0).await;
    assert_eq!(client.call(search_for_all()).await.unwrap().couriers.len(), 100_000);
}

#[tokio::test]
async fn a_large_request_that_meets_a_spent_budget_is_told_so_and_was_not_applied() {
    let server = capped("buffers_mb = 1");
    let client = server.client().await.with_timeout(Duration::from_secs(1));
    let mut large_sender = connect_with_hello(&server);
    large_sender
        .write_all(&[[0, 0, 0, 2], [0; 4], [0; 4], [0, 0, 0, 1], [0; 4], [0; 4]].concat())
        .unwrap();
    eventually(async || server.metric("hexrank_buffered_bytes") > 0.0).await;
    let areas = PutAreas::builder().areas(Vec::from_iter((0..5000).map(circle))).build();
    let refused = cause_of_time_out(async || client.call(areas.clone()).await.unwrap_err()).await;
    assert!(
        matches!(&refused, Error::NotApplied(cause) if cause.contains("limits.buffers_mb")),
        "{refused:?}"
    );
    drop(large_sender);
    assert_eq!(
        client.with_timeout(Duration::from_secs(60)).call(areas).await.unwrap().created,
        5000
    );
}

#[tokio::test]
async fn many_subscribers_who_each_want_many_events_do_not_get_them_all_at_once() {
    let server = capped("buffers_mb = 100");
    let client = server.client().await.with_timeout(Duration::from_secs(60));
    let wait = AwaitEvents::builder()
        .filter(EventFilter::default())
        .after(0)
        .limit(1000)
        .wait(Duration::from_secs(60));
    let (wait, mut waits) = (Request::from(wait.build()), FrameWriter::default());
    (1..=10_000).for_each(|request_id| waits.push(0, request_id, &wait).unwrap());
    let [mut early, mut late] = [connect_with_hello(&server), connect_with_hello(&server)];
    early.write_all(waits.unsent()).unwrap();
    eventually(async || server.metric("hexrank_subscriptions") == 10_000.0).await;
    client
        .call(PutAreas::builder().areas(Vec::from_iter((0..1000).map(circle))).build())
        .await
        .unwrap();
    late.write_all(waits.unsent()).unwrap();
    eventually(async || server.metric("hexrank_subscriptions") == 0.0).await;
    assert!(client.ping(ping_in_lot(1)).await.unwrap().is_applied());
}
