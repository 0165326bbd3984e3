//! Pings from a topic.

use std::time::Duration;

use hexrank_client::{BaseStatus, Id, Ping, Timestamp};
use rdkafka::Offset;
use rustix::process::Signal;
use serde_json::json;

use crate::eventually;
use crate::rig::{Rig, ping};

#[tokio::test]
async fn a_crash_between_acknowledgement_and_commit_repeats_pings_and_changes_nothing() {
    let rig = Rig::start().await;
    rig.produce(&[&ping("ana"), &ping("ben")]).await;
    let first = rig.spawn("ingest", "auto.commit.interval.ms=3600000\nsession.timeout.ms=6000");
    eventually(async || rig.has_courier("ben").await).await;
    first.stop(Some(Signal::KILL));
    assert_eq!(rig.committed(), Offset::Invalid);

    rig.produce(&[&ping("cy")]).await;
    let second = rig.spawn("ingest", "session.timeout.ms=6000");
    eventually(async || rig.committed() == Offset::Offset(3)).await;
    let (counts, _) = second.stop(Some(Signal::TERM));
    assert_eq!([&counts["duplicate"], &counts["applied"]], [2, 1]);
    assert_eq!(rig.client.courier(Id::new("ana").unwrap()).await.unwrap().version, 1);
}

#[tokio::test]
async fn a_malformed_message_is_passed_over_and_nothing_is_committed_while_the_server_is_down() {
    let mut rig = Rig::start().await;
    let off_the_globe = br#"{"courier_id": "x", "event_ts": 1700000000000, "lat": 99, "lng": 1}"#;
    rig.produce(&[b"{not json", b"\xff\x00", b"", off_the_globe, &ping("ana")]).await;
    // Its calls time out during the outage below.
    let ingest = rig.spawn(
        "ingest --timeout-s 4",
        "\u{feff}# saved on Windows\r\nauto.commit.interval.ms = 100\r\n",
    );
    eventually(async || rig.committed() == Offset::Offset(5)).await;
    assert!(rig.has_courier("ana").await);

    rig.server = None;
    rig.produce(&[&ping("ben")]).await;
    tokio::time::sleep(Duration::from_secs(6)).await;
    assert_eq!(rig.committed(), Offset::Offset(5));
    rig.resume_server();
    eventually(async || rig.committed() == Offset::Offset(6)).await;
    assert!(rig.has_courier("ben").await);
    let (counts, log) = ingest.stop(Some(Signal::TERM));
    assert!(
        counts["refused"] == 4 && log.contains("topic: partition 0, offset 3: "),
        "{counts} {log}"
    );
}

#[tokio::test]
async fn a_status_that_is_shed_is_not_overtaken_by_the_next_ping() {
    let (rig, now) = (Rig::start_with(1, "limits.backlog = 4").await, Timestamp::now().unix_ms());
    let mut messages = Vec::new();
    for courier in 0..20u64 {
        rig.client.ping(Ping::new(courier, Timestamp::from_unix_ms(now - 2))).await.unwrap();
        let courier = courier.to_string();
        messages.extend([
            json!({ "courier_id": courier, "event_ts": now - 1, "availability_status": "offline" }),
            json!({ "courier_id": courier, "event_ts": now, "lat": 1, "lng": 1 }),
        ].map(|ping| ping.to_string()));
    }
    rig.produce(&Vec::from_iter(messages.iter().map(String::as_bytes))).await;
    let _ingest = rig.spawn("ingest", "");
    eventually(async || rig.committed() == Offset::Offset(40)).await;
    for courier in 0..20u64 {
        assert_eq!(rig.client.courier(courier).await.unwrap().base_status, BaseStatus::Offline);
    }
}

/// The topic has four partitions.
pub async fn join_leave_and_kill_consumers(rig: &Rig, settings: &str) {
    let mut sent = 0;
    let mut deliver = async || {
        let couriers = Vec::from_iter((sent..sent + 100).map(|number| format!("courier-{number}")));
        let pings = Vec::from_iter(couriers.iter().map(|courier| ping(courier)));
        rig.produce(&Vec::from_iter(pings.iter().map(Vec::as_slice))).await;
        for courier in &couriers {
            eventually(async || rig.has_courier(courier).await).await;
        }
        sent += 100;
        sent
    };
    let first = rig.spawn("ingest", settings);
    deliver().await;
    let (address, killed) = (crate::rig::free_address(), rig.spawn("ingest", settings));
    let last = rig.spawn(&format!("ingest --http {address}"), settings);
    // A consumer has a lag for each of its partitions.
    let has_a_share =
        |metrics: String| (1..=2).contains(&metrics.matches("hexrank_ingest_lag{").count());
    eventually(async || has_a_share(crate::troubles::get(&address, "/metrics").1)).await;
    deliver().await;
    killed.stop(Some(Signal::KILL));
    // Tansu drops a silent consumer, but shares out its partitions only when another one joins.
    let mut _successor = None;
    if rig.mock.is_none() {
        tokio::time::sleep(Duration::from_secs(15)).await;
        _successor = Some(rig.spawn("ingest", settings));
    }
    deliver().await;
    let (first, _) = first.stop(Some(Signal::TERM));
    let sent = deliver().await;
    // The server shows a courier before the consumer has counted the reply.
    eventually(async || rig.committed_over(4) == sent).await;
    let (last, _) = last.stop(Some(Signal::TERM));
    assert!(
        [&first, &last].iter().all(|counts| counts["applied"].as_u64() > Some(0)),
        "{first} {last}"
    );
}

#[tokio::test]
async fn no_ping_is_lost_as_consumers_join_leave_and_are_killed() {
    join_leave_and_kill_consumers(&Rig::start_with(4, "").await, "session.timeout.ms=6000").await;
}

#[tokio::test]
async fn the_newer_group_protocol_works() {
    let rig = Rig::start().await;
    rig.produce(&[&ping("ana")]).await;
    let _ingest = rig.spawn("ingest", "group.protocol=consumer");
    eventually(async || rig.has_courier("ana").await).await;
}

pub async fn read_every_codec(rig: &Rig) {
    let _ingest = rig.spawn("ingest", "");
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        // A batch that would not shrink is sent as it is.
        rig.produce_compressed(codec, &[&[ping(codec), vec![b' '; 2000]].concat()]).await;
        eventually(async || rig.has_courier(codec).await).await;
    }
}

#[tokio::test]
async fn batches_in_every_codec_are_read() {
    read_every_codec(&Rig::start().await).await;
}
