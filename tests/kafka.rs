//! `ingest --kafka` and `watch --kafka`, against librdkafka's mock cluster.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use hexrank_client::{BaseStatus, Client, Id, Ping, Timestamp};
use hexrank_server::{Config, Server};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{DefaultProducerContext, FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

const TIMEOUT: Duration = Duration::from_secs(90);

struct Rig {
    kafka: MockCluster<'static, DefaultProducerContext>,
    server: Option<Server>,
    address: String,
    client: Client,
    folder: tempfile::TempDir,
}

struct Running(Option<Child>);

impl Rig {
    async fn start() -> Self {
        Self::start_with(1, "").await
    }

    async fn start_with(partitions: i32, settings: &str) -> Self {
        let (kafka, folder) = (MockCluster::new(1).unwrap(), tempfile::tempdir().unwrap());
        kafka.create_topic("topic", partitions, 1).unwrap();
        let mut config = Config::from_toml(settings).unwrap();
        (config.data_dir, config.http) = (folder.path().join("data"), "127.0.0.1:0".to_owned());
        // The port is below those that the system hands out, so that it is still free after a stop.
        config.listen =
            std::iter::repeat_with(|| format!("127.0.0.1:{}", rand::random_range(10_000..20_000)))
                .find(|address| TcpListener::bind(address).is_ok())
                .unwrap();
        let (address, server) = (config.listen.clone(), Server::start(config).unwrap());
        Self {
            kafka,
            client: Client::connect(&address).await.unwrap(),
            server: Some(server),
            address,
            folder,
        }
    }

    fn resume_server(&mut self) {
        let mut config = Config::ephemeral(&self.folder.path().join("data"));
        config.listen.clone_from(&self.address);
        self.server = Some(Server::start(config).unwrap());
    }

    fn settings(&self) -> ClientConfig {
        let mut settings = ClientConfig::new();
        settings.set("bootstrap.servers", self.kafka.bootstrap_servers());
        settings
    }

    fn spawn(&self, line: &str, settings: &str) -> Running {
        std::fs::write(self.folder.path().join("kafka.properties"), settings).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_hexrank"));
        command.args(line.split(' ')).args(["--json", "--server", &self.address]);
        command.args([
            "--kafka",
            &self.kafka.bootstrap_servers(),
            "--topic",
            "topic",
            "--kafka-config",
            "kafka.properties",
        ]);
        Running(Some(
            command
                .current_dir(self.folder.path())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        ))
    }

    async fn produce(&self, messages: &[&[u8]]) {
        let producer: FutureProducer = self.settings().create().unwrap();
        let send = |message: &&[u8]| {
            let record = FutureRecord::to("topic").key(*message).payload(*message);
            producer.send_result(record).unwrap()
        };
        for delivery in Vec::from_iter(messages.iter().map(send)) {
            delivery.await.unwrap().unwrap();
        }
    }

    fn reader(&self) -> (BaseConsumer, TopicPartitionList) {
        let mut partition = TopicPartitionList::new();
        partition.add_partition_offset("topic", 0, Offset::Beginning).unwrap();
        (
            self.settings()
                .set("group.id", "hexrank")
                .set("enable.auto.commit", "false")
                .create()
                .unwrap(),
            partition,
        )
    }

    fn committed(&self) -> Offset {
        let (reader, partition) = self.reader();
        reader.committed_offsets(partition, TIMEOUT).unwrap().elements()[0].offset()
    }

    /// Counts the messages that are committed, over this many partitions.
    fn committed_over(&self, partitions: i32) -> i64 {
        let ((reader, _), mut all) = (self.reader(), TopicPartitionList::new());
        all.add_partition_range("topic", 0, partitions - 1);
        let (committed, mut count) = (reader.committed_offsets(all, TIMEOUT).unwrap(), 0);
        for partition in committed.elements() {
            if let Offset::Offset(offset) = partition.offset() {
                count += offset;
            }
        }
        count
    }

    /// Reads the key and the `seq` of each message, up to the event `last`.
    fn published(&self, last: u64) -> Vec<(String, u64)> {
        let ((reader, partition), mut all) = (self.reader(), Vec::<(String, u64)>::new());
        reader.assign(&partition).unwrap();
        while all.last().is_none_or(|(_, seq)| *seq < last) {
            let message = reader.poll(TIMEOUT).unwrap().unwrap();
            let event: Value = serde_json::from_slice(message.payload().unwrap()).unwrap();
            all.push((
                String::from_utf8(message.key().unwrap().to_vec()).unwrap(),
                event["seq"].as_u64().unwrap(),
            ));
        }
        all
    }

    async fn has_courier(&self, name: &str) -> bool {
        self.client.courier(Id::new(name).unwrap()).await.is_ok()
    }

    fn cursor(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("hexrank-watch.cursor")).unwrap_or_default()
    }
}

impl Running {
    /// Sends the signal, waits for the end, and returns what the program printed and what it
    /// logged.
    fn stop(mut self, signal: Option<Signal>) -> (Value, String) {
        let child = self.0.take().unwrap();
        signal.inspect(|signal| kill_process(Pid::from_child(&child), *signal).unwrap());
        let output = child.wait_with_output().unwrap();
        (
            serde_json::from_slice(&output.stdout).unwrap_or_default(),
            String::from_utf8(output.stderr).unwrap(),
        )
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|child| drop(child.kill().and_then(|()| child.wait())));
    }
}

fn ping(courier: &str) -> Vec<u8> {
    json!({ "courier_id": courier, "event_ts": Timestamp::now(), "lat": 1, "lng": 1 })
        .to_string()
        .into_bytes()
}

async fn eventually(mut condition: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !condition().await {
        assert!(started.elapsed() < TIMEOUT, "it never came");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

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

#[tokio::test]
async fn no_ping_is_lost_as_consumers_join_and_leave_a_group() {
    let (rig, mut sent) = (Rig::start_with(4, "").await, 0);
    let mut deliver = async || {
        let couriers = Vec::from_iter((sent..sent + 100).map(|number| format!("courier-{number}")));
        let pings = Vec::from_iter(couriers.iter().map(|courier| ping(courier)));
        rig.produce(&Vec::from_iter(pings.iter().map(Vec::as_slice))).await;
        for courier in &couriers {
            eventually(async || rig.has_courier(courier).await).await;
        }
        sent += 100;
    };
    let first = rig.spawn("ingest", "session.timeout.ms=6000");
    deliver().await;
    let second = rig.spawn("ingest", "session.timeout.ms=6000");
    deliver().await;
    let (first, _) = first.stop(Some(Signal::TERM));
    deliver().await;
    // The server shows a courier before the consumer has counted the reply.
    eventually(async || rig.committed_over(4) == 300).await;
    let (second, _) = second.stop(Some(Signal::TERM));
    assert!(
        [&first, &second].iter().all(|counts| counts["applied"].as_u64() > Some(0)),
        "{first} {second}"
    );
}

#[tokio::test]
async fn events_are_published_by_key_and_none_is_lost_to_a_crash_or_an_outage() {
    let rig = Rig::start().await;
    let send = async |name| {
        rig.client
            .ping(Ping::new(Id::new(name).unwrap(), Timestamp::now()).at(1.0, 1.0))
            .await
            .unwrap()
    };
    send("before").await;
    let first = rig.spawn("watch", "");
    eventually(async || rig.cursor() == "1\n").await;
    send("ana").await;
    eventually(async || rig.cursor() == "2\n").await;

    rig.kafka.broker_down(1).unwrap();
    send("ben").await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    first.stop(Some(Signal::KILL));
    assert_eq!(rig.cursor(), "2\n");
    let lot = hexrank_client::Area::builder().area_id(Id::new("lot").unwrap());
    let lot =
        lot.outline(hexrank_client::Outline::Circle { lat: 5.0, lng: 5.0, radius_m: 9.0 }).build();
    rig.client.call(hexrank_client::PutAreas::builder().areas([lot]).build()).await.unwrap();
    rig.kafka.broker_up(1).unwrap();

    let _second = rig.spawn("watch --after 0", "");
    assert_eq!(
        rig.published(4),
        [("ana", 2), ("ben", 3), ("lot", 4)].map(|(key, seq)| (key.to_owned(), seq))
    );
}

#[tokio::test]
async fn a_wrong_setting_is_named_without_its_value() {
    let rig = Rig::start().await;
    for (settings, cause) in [
        ("sasl.pasword=hunter2", "sasl.pasword"),
        ("hunter2", "line 1: it is not NAME=VALUE"),
        ("\nenable.auto.offset.store=true", "line 2: enable.auto.offset.store cannot be changed"),
    ] {
        let (_, log) = rig.spawn("ingest", settings).stop(None);
        assert!(log.contains(cause) && !log.contains("hunter2"), "{log}");
    }
}
