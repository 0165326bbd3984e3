//! What the commands say when they cannot do their work.

use rdkafka::Offset;
use rdkafka::types::RDKafkaRespErr;
use rustix::process::Signal;
use serde_json::json;

use crate::eventually;
use crate::prometheus::Prometheus;
use crate::rig::{Rig, free_address, ping};

/// Returns the status and the body, or 0 if nothing answers.
pub fn get(address: &str, path: &str) -> (u16, String) {
    let agent: ureq::Agent =
        ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
    let answer = agent.get(format!("http://{address}{path}")).call();
    let read = |mut answer: ureq::http::Response<ureq::Body>| {
        (answer.status().as_u16(), answer.body_mut().read_to_string().unwrap())
    };
    answer.map(read).unwrap_or_default()
}

#[tokio::test]
async fn a_wrong_setting_is_named_without_its_value() {
    let rig = Rig::start().await;
    for (settings, cause) in [
        ("sasl.pasword=hunter2", "sasl.pasword"),
        ("hunter2", "line 1: it is not NAME=VALUE"),
        ("\nenable.auto.offset.store=true", "line 2: enable.auto.offset.store cannot be changed"),
    ] {
        rig.spawn("ingest", settings).assert_fails_with(cause).await;
    }
}

#[tokio::test]
async fn a_topic_that_does_not_exist_stops_both_commands() {
    let rig = Rig::start().await;
    let unknown = RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    rig.mock.as_ref().unwrap().topic_error("topic", unknown).unwrap();
    for command in ["ingest", "watch"].map(|line| rig.spawn(line, "")) {
        command.assert_fails_with("cannot use the topic \"topic\"").await;
    }
}

#[tokio::test]
async fn a_topic_without_a_sound_ping_stops_a_new_group_which_commits_nothing() {
    let rig = Rig::start().await;
    rig.produce(&[b"\0\0\0\0\x01avro", br#"{"order_id": 1}"#]).await;
    rig.spawn("ingest", "").assert_fails_with("no message of the topic").await;
    assert_eq!(rig.committed(), Offset::Invalid);
}

#[tokio::test]
async fn a_group_that_has_read_before_passes_over_malformed_messages_and_is_not_ready() {
    let (rig, address) = (Rig::start().await, free_address());
    rig.produce(&[&ping("ana")]).await;
    let first = rig.spawn("ingest", "session.timeout.ms=6000");
    eventually(async || rig.committed() == Offset::Offset(1)).await;
    first.stop(Some(Signal::TERM));

    rig.produce(&[&b"{"[..]; 100]).await;
    let _second = rig.spawn(&format!("ingest --http {address}"), "");
    eventually(async || rig.committed() == Offset::Offset(101)).await;
    eventually(async || get(&address, "/readyz").1.contains("every message is being refused"))
        .await;
    rig.produce(&[&ping("ben")]).await;
    eventually(async || get(&address, "/readyz").0 == 200).await;
}

#[tokio::test]
#[ignore = "needs Prometheus"]
async fn a_consumer_shows_its_lag_and_raises_alerts_while_the_server_or_kafka_is_down() {
    let (mut rig, address) = (Rig::start().await, free_address());
    let prometheus = Prometheus::start(
        json!([{ "job_name": "hexrank-ingest", "static_configs": [{ "targets": [address] }] }]),
    );
    let ingest = rig.spawn(&format!("ingest --http {address}"), "");
    rig.produce(&[&ping("ana")]).await;
    prometheus.until_the_examples_have_data(|query| query.contains("hexrank_ingest_")).await;
    rig.produce(&[b"{"]).await;
    prometheus.until_alert("HexrankIngestRefusing", "").await;
    prometheus.until_it_has("hexrank_ingest_lag == 0 and on () hexrank_ingest_ready == 1").await;

    rig.server = None;
    rig.produce(&[&ping("ben")[..]; 500]).await;
    prometheus.until_it_has("hexrank_ingest_lag{partition='0'} == 500").await;
    prometheus.until_alert("HexrankIngestBehind", "").await;
    prometheus.until_alert("HexrankIngestNotReady", "").await;
    assert_eq!(get(&address, "/readyz"), (503, "the server does not take pings\n".to_owned()));
    rig.resume_server();
    prometheus.until_it_has("hexrank_ingest_lag == 0 and on () hexrank_ingest_ready == 1").await;

    rig.mock.as_ref().unwrap().broker_down(1).unwrap();
    eventually(async || get(&address, "/readyz").1 == "Kafka does not answer\n").await;
    assert_eq!(get(&address, "/healthz").0, 200);
    let (_, log) = ingest.stop(Some(Signal::KILL));
    assert!(log.contains("cannot use Kafka") && log.lines().count() < 50, "{log}");
}
