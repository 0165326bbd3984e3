//! A topic, a server, and the commands between them.

use std::io::read_to_string;
use std::net::TcpListener;
use std::process::{Command, Stdio};

use hexrank_client::{Client, Id, Timestamp};
use hexrank_server::{Config, Server};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{DefaultProducerContext, FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::TIMEOUT;
use crate::running::Running;

pub struct Rig {
    /// It is `None` if the topic is a real broker's.
    pub mock: Option<MockCluster<'static, DefaultProducerContext>>,
    pub brokers: String,
    pub topic: &'static str,
    pub server: Option<Server>,
    address: String,
    pub client: Client,
    folder: tempfile::TempDir,
}

impl Rig {
    pub async fn start() -> Self {
        Self::start_with(1, "").await
    }

    pub async fn start_with(partitions: i32, settings: &str) -> Self {
        let mock = MockCluster::new(1).unwrap();
        mock.create_topic("topic", partitions, 1).unwrap();
        let rig = Self::at(mock.bootstrap_servers(), settings).await;
        Self { mock: Some(mock), ..rig }
    }

    pub async fn at(brokers: String, settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut config = Config::from_toml(settings).unwrap();
        (config.data_dir, config.http) = (folder.path().join("data"), "127.0.0.1:0".to_owned());
        config.listen = free_address();
        let (address, server) = (config.listen.clone(), Server::start(config).unwrap());
        Self {
            mock: None,
            brokers,
            topic: "topic",
            client: Client::connect(&address).await.unwrap(),
            server: Some(server),
            address,
            folder,
        }
    }

    pub fn resume_server(&mut self) {
        let mut config = Config::ephemeral(&self.folder.path().join("data"));
        config.listen.clone_from(&self.address);
        self.server = Some(Server::start(config).unwrap());
    }

    pub fn settings(&self) -> ClientConfig {
        let mut settings = ClientConfig::new();
        settings.set("bootstrap.servers", &self.brokers);
        settings
    }

    pub fn spawn(&self, line: &str, settings: &str) -> Running {
        // Each has a file of its own, since another may be reading one just now.
        let file = format!("{}.properties", rand::random::<u64>());
        std::fs::write(self.folder.path().join(&file), settings).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_hexrank"));
        command.args(line.split(' ')).args(["--json", "--server", &self.address]);
        command.args(["--kafka", &self.brokers, "--topic", self.topic, "--kafka-config", &file]);
        command.current_dir(self.folder.path()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Running::start(&mut command)
    }

    pub async fn produce(&self, messages: &[&[u8]]) {
        self.produce_compressed("none", messages).await;
    }

    pub async fn produce_compressed(&self, codec: &str, messages: &[&[u8]]) {
        let producer: FutureProducer =
            self.settings().set("compression.type", codec).create().unwrap();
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

    pub fn committed(&self) -> Offset {
        let (reader, partition) = self.reader();
        reader.committed_offsets(partition, TIMEOUT).unwrap().elements()[0].offset()
    }

    /// Counts the messages that are committed, over this many partitions.
    pub fn committed_over(&self, partitions: i32) -> i64 {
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
    pub fn published(&self, last: u64) -> Vec<(String, u64)> {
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

    pub async fn has_courier(&self, name: &str) -> bool {
        self.client.courier(Id::new(name).unwrap()).await.is_ok()
    }

    pub fn cursor(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("hexrank-watch.cursor")).unwrap_or_default()
    }
}

impl Running {
    /// Sends the signal, waits for the end, and returns what the program printed and what it
    /// logged.
    pub fn stop(mut self, signal: Option<Signal>) -> (Value, String) {
        signal.inspect(|signal| kill_process(Pid::from_child(&self.0), *signal).unwrap());
        let log = read_to_string(self.0.stderr.take().unwrap()).unwrap();
        (serde_json::from_reader(self.0.stdout.take().unwrap()).unwrap_or_default(), log)
    }

    /// Waits until the program fails by itself, and checks that it has named the cause and no password.
    pub async fn assert_fails_with(mut self, cause: &str) {
        crate::eventually(async || self.0.try_wait().unwrap().is_some()).await;
        let (succeeded, (_, log)) = (self.0.wait().unwrap().success(), self.stop(None));
        assert!(!succeeded && log.contains(cause) && !log.contains("hunter2"), "{log}");
    }
}

/// The port is below those that the system hands out, so that it is still free after a stop.
pub fn free_address() -> String {
    std::iter::repeat_with(|| format!("127.0.0.1:{}", rand::random_range(10_000..20_000)))
        .find(|address| TcpListener::bind(address).is_ok())
        .unwrap()
}

pub fn ping(courier: &str) -> Vec<u8> {
    json!({ "courier_id": courier, "event_ts": Timestamp::now(), "lat": 1, "lng": 1 })
        .to_string()
        .into_bytes()
}
