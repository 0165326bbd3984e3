//! Against Tansu, a broker of Kafka's protocol, which `tests/long kafka` installs.

use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::Arc;

use rustls::pki_types::PrivateKeyDer;
use tokio_rustls::TlsAcceptor;

use crate::events::{KEYS, partitions_in_java, partitions_of};
use crate::eventually;
use crate::pings::{join_leave_and_kill_consumers, read_every_codec};
use crate::rig::{Rig, free_address, ping};
use crate::running::Running;

const TANSU: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/tansu/bin/tansu");
const IN_MEMORY: &str = "memory://tansu/";
/// Only this storage keeps users, but it cannot serve batches in Snappy.
const IN_SQLITE: &str = "sqlite://tansu.db";

struct Broker {
    process: Option<Running>,
    address: String,
    storage: &'static str,
    folder: tempfile::TempDir,
}

impl Broker {
    async fn with_topic(partitions: u32, storage: &'static str) -> (Self, Rig) {
        let mut broker = Self {
            process: None,
            address: free_address(),
            storage,
            folder: tempfile::tempdir().unwrap(),
        };
        broker.start(&broker.address.clone(), &[]).await;
        broker.administer(&format!("topic create topic --partitions {partitions}"));
        let rig = Rig::at(broker.address.clone(), "").await;
        (broker, rig)
    }

    /// Starts it, or starts it again with the same data.
    async fn start(&mut self, advertised: &str, flags: &[&str]) {
        self.process = None;
        let mut command = Command::new(TANSU);
        command.args(["broker", "--storage-engine", self.storage]).args(flags);
        command.args(["--listener-url", &format!("tcp://{}", self.address)]);
        command.args(["--advertised-listener-url", &format!("tcp://{advertised}")]);
        self.process =
            Some(Running::start(command.current_dir(self.folder.path()).stdout(Stdio::null())));
        eventually(async || TcpStream::connect(&self.address).is_ok()).await;
    }

    fn administer(&self, line: &str) {
        let mut command = Command::new(TANSU);
        command.args(line.split(' ')).args(["--broker", &format!("tcp://{}", self.address)]);
        assert!(command.status().unwrap().success());
    }

    /// Puts TLS in front of the broker, which has none of its own. Returns the address, and the
    /// file of the certificate.
    async fn behind_tls(&self) -> (String, String) {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let pem = self.folder.path().join("broker.pem");
        std::fs::write(&pem, made.cert.pem()).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        #[allow(deprecated, reason = "a test needs no post-quantum key exchange")]
        let provider = rustls::crypto::ring::default_provider();
        let config = rustls::ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let tls = TlsAcceptor::from(Arc::new(
            config.with_single_cert(vec![made.cert.der().clone()], key).unwrap(),
        ));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, broker) = (listener.local_addr().unwrap().to_string(), self.address.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (client, broker) =
                    (tls.accept(client), tokio::net::TcpStream::connect(broker.clone()));
                tokio::spawn(async {
                    tokio::io::copy_bidirectional(&mut client.await?, &mut broker.await?).await
                });
            }
        });
        (address, pem.display().to_string())
    }
}

#[tokio::test]
#[ignore = "needs Tansu"]
async fn no_ping_is_lost_as_consumers_join_leave_and_are_killed() {
    let (_broker, rig) = Broker::with_topic(4, IN_MEMORY).await;
    join_leave_and_kill_consumers(&rig, "").await;
}

#[tokio::test]
#[ignore = "needs Tansu"]
async fn batches_in_every_codec_are_read() {
    let (_broker, rig) = Broker::with_topic(1, IN_MEMORY).await;
    read_every_codec(&rig).await;
}

#[tokio::test]
#[ignore = "needs Tansu"]
async fn events_are_published_and_a_wrong_topic_stops_both_commands() {
    let (_broker, mut rig) = Broker::with_topic(7, IN_MEMORY).await;
    assert_eq!(partitions_of(&rig, " --partitioner java", KEYS).await, partitions_in_java());
    rig.topic = "tpoic";
    for command in ["ingest", "watch"].map(|line| rig.spawn(line, "")) {
        command.assert_fails_with("cannot use the topic \"tpoic\"").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Tansu"]
async fn scram_over_tls_works_and_a_wrong_password_or_certificate_stops_both_commands() {
    let (mut broker, mut rig) = Broker::with_topic(1, IN_SQLITE).await;
    rig.produce(&[&ping("ana")]).await;
    broker.administer("user create kim right --mechanism scram512");
    let (address, pem) = broker.behind_tls().await;
    broker.start(&address, &["--authentication"]).await;
    rig.brokers = address;
    let distrusting = "security.protocol=sasl_ssl\nsasl.mechanism=SCRAM-SHA-512\nsasl.username=kim\nsasl.password=right";
    let settings = format!("{distrusting}\nssl.ca.location={pem}");
    for line in ["ingest", "watch"] {
        rig.spawn(line, &settings.replace("right", "hunter2"))
            .assert_fails_with("cannot log in to Kafka")
            .await;
        rig.spawn(line, distrusting).assert_fails_with("certificate verify failed").await;
    }

    let _ingest = rig.spawn("ingest", &settings);
    eventually(async || rig.has_courier("ana").await).await;
    let _watch = rig.spawn("watch --after 0", &settings);
    eventually(async || rig.cursor() == "1\n").await;
}
