//! A connection between two nodes, on which one asks and the other answers.
//!
//! ```text
//! caller  "P", then TLS if the nodes have it
//! caller  u16 version | u64 the id that it expects | nonce
//! callee  nonce
//! caller  its proof
//! callee  its proof and u64 its `election_s` in ms, or why it will not go on
//! ```
//!
//! Each message is a `u64` length and then Borsh. A proof is an HMAC of both nonces under the
//! cluster's secret, which thus never crosses the network.

use std::collections::HashMap;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use ring::hmac;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio_io_timeout::TimeoutStream;

use super::network::{PeerReply, PeerRequest};
use super::records::encode;
use super::rollback::SyncedIndexes;

/// A node's connection starts with this byte, which starts neither a client's handshake nor TLS.
pub const FIRST_BYTE: u8 = b'P';
const VERSION: u16 = 1;
/// The longest message that is taken from a peer that has not yet been authenticated.
const MAX_GREETING_LEN: u64 = 1024;
/// The kernels' buffers hold up to this much of a message, whose progress therefore cannot be seen.
const MAX_BUFFERED_LEN: usize = 8 << 20;
/// Those bytes get the time that they would take at a link's rate, which is first taken to be the
/// fast one, and is halved each time that a long message runs out of time.
const FAST_BYTES_PER_MS: u64 = 5000;
const SLOWEST_BYTES_PER_MS: u64 = 100;

pub trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for S {}

/// Opens a socket to another node, up to where its messages begin.
pub type Dial =
    Box<dyn Fn(String) -> BoxFuture<'static, io::Result<Box<dyn Socket>>> + Send + Sync>;

type Nonce = [u8; 32];

type TimedSocket = Pin<Box<TimeoutStream<Box<dyn Socket>>>>;

pub struct Channel(BufReader<TimedSocket>);

/// What all of a node's links share.
pub struct Dialler {
    pub dial: Dial,
    pub key: hmac::Key,
    /// The time limit for a short message and its answer.
    pub time_limit: Duration,
    /// The lease that each node grants: the time for which, after it has answered a leader, it
    /// elects nobody else.
    pub granted_leases: Mutex<HashMap<u64, Duration>>,
    /// What was last logged about each node that cannot be reached.
    pub last_errors: Mutex<HashMap<u64, String>>,
    pub synced_indexes: SyncedIndexes,
}

pub struct Link {
    dialler: Arc<Dialler>,
    cluster_id: u128,
    node_id: u64,
    address: String,
    /// The channel is taken out for each call, so that a call which fails or is dropped cannot
    /// leave half a message in it.
    channel: Option<Channel>,
    bytes_per_ms: u64,
}

impl Channel {
    pub fn new(socket: Box<dyn Socket>) -> Self {
        Self(BufReader::new(Box::pin(TimeoutStream::new(socket))))
    }

    /// Makes a send or a receive fail once it has made no progress for this long.
    pub fn set_patience(&mut self, patience: Duration) {
        self.0.get_mut().as_mut().set_read_timeout_pinned(Some(patience));
        self.0.get_mut().as_mut().set_write_timeout_pinned(Some(patience));
    }

    pub async fn send(&mut self, message: &(impl BorshSerialize + Sync)) -> io::Result<()> {
        self.send_frame(&frame(message)).await
    }

    async fn send_frame(&mut self, frame: &[u8]) -> io::Result<()> {
        self.0.write_all(frame).await?;
        self.0.flush().await
    }

    pub async fn receive<M: BorshDeserialize>(&mut self, max_len: u64) -> io::Result<M> {
        let (len, mut bytes) = (self.0.read_u64_le().await?, Vec::new());
        if len > max_len {
            return Err(io::Error::other("it is not a node of a hexrank cluster"));
        }
        (&mut self.0).take(len).read_to_end(&mut bytes).await?;
        borsh::from_slice(&bytes)
    }

    /// Performs the callee's half of the handshake.
    pub async fn admit(
        &mut self,
        key: &hmac::Key,
        node_id: u64,
        lease: Duration,
    ) -> io::Result<()> {
        let (version, expected, theirs): (u16, u64, Nonce) = self.receive(MAX_GREETING_LEN).await?;
        let nonces = [theirs, rand::random()];
        self.send(&nonces[1]).await?;
        let proof: Vec<u8> = self.receive(MAX_GREETING_LEN).await?;
        let outcome =
            if hmac::verify(key, &signed_bytes("caller", expected, nonces), &proof).is_err() {
                Err("the two have different secrets".to_owned())
            } else if version != VERSION {
                Err(format!("it speaks version {VERSION} between nodes, and not {version}"))
            } else if expected != node_id {
                Err(format!("it is node {node_id}"))
            } else {
                let proof = hmac::sign(key, &signed_bytes("callee", node_id, nonces));
                Ok((proof.as_ref().to_vec(), lease.as_millis() as u64))
            };
        self.send(&outcome).await?;
        outcome.map(drop).map_err(io::Error::other)
    }

    /// Performs the caller's half of the handshake, and returns the lease that the callee grants.
    async fn introduce(&mut self, key: &hmac::Key, node_id: u64) -> io::Result<Duration> {
        let ours: Nonce = rand::random();
        self.send(&(VERSION, node_id, ours)).await?;
        let nonces = [ours, self.receive(MAX_GREETING_LEN).await?];
        self.send(&hmac::sign(key, &signed_bytes("caller", node_id, nonces)).as_ref()).await?;
        let (proof, lease_ms) = self
            .receive::<Result<(Vec<u8>, u64), String>>(MAX_GREETING_LEN)
            .await?
            .map_err(io::Error::other)?;
        hmac::verify(key, &signed_bytes("callee", node_id, nonces), &proof)
            .map(|()| Duration::from_millis(lease_ms))
            .map_err(|_| io::Error::other("it does not have the secret"))
    }
}

fn signed_bytes(side: &str, callee: u64, nonces: [Nonce; 2]) -> Vec<u8> {
    encode(&(side, callee, nonces))
}

fn frame(message: &impl BorshSerialize) -> Vec<u8> {
    let mut frame = encode(&(0u64, message));
    let len = (frame.len() - size_of::<u64>()) as u64;
    frame[..size_of::<u64>()].copy_from_slice(&len.to_le_bytes());
    frame
}

impl Link {
    pub fn new(dialler: Arc<Dialler>, cluster_id: u128, node_id: u64, address: String) -> Self {
        Self {
            dialler,
            cluster_id,
            node_id,
            address,
            channel: None,
            bytes_per_ms: FAST_BYTES_PER_MS,
        }
    }

    /// Sends a request and waits for its reply, for as long as there is progress. `extra` adds to
    /// the time limit, for a reply that takes work.
    pub async fn ask(&mut self, ask: PeerRequest, extra: Duration) -> io::Result<PeerReply> {
        let outcome = self.ask_quietly(ask, extra).await;
        let last_errors = &self.dialler.last_errors;
        let (node_id, address) = (self.node_id, &self.address);
        match &outcome {
            Ok(_) if last_errors.lock().remove(&node_id).is_some() => {
                tracing::info!(node_id, address, "reached a node")
            }
            Err(error)
                if last_errors.lock().insert(node_id, error.to_string())
                    != Some(error.to_string()) =>
            {
                tracing::warn!(node_id, address, %error, "cannot reach a node")
            }
            _ => {}
        }
        outcome
    }

    /// Asks without logging a failure, for a request that an older node is expected not to know.
    pub async fn ask_quietly(
        &mut self,
        ask: PeerRequest,
        extra: Duration,
    ) -> io::Result<PeerReply> {
        self.exchange(&frame(&(self.cluster_id, ask)), extra).await
    }

    async fn exchange(&mut self, frame: &[u8], extra: Duration) -> io::Result<PeerReply> {
        let Dialler { dial, key, time_limit, granted_leases, synced_indexes, .. } = &*self.dialler;
        let connect = async {
            let mut channel = Channel::new(dial(self.address.clone()).await?);
            let lease = channel.introduce(key, self.node_id).await?;
            granted_leases.lock().insert(self.node_id, lease);
            if let Some(index) = synced_indexes.of(self.node_id) {
                channel.send(&(self.cluster_id, PeerRequest::ExpectEntry(index))).await?;
                channel
                    .receive::<Result<PeerReply, String>>(MAX_GREETING_LEN)
                    .await?
                    .map_err(io::Error::other)?;
            }
            io::Result::Ok(channel)
        };
        let mut channel = match self.channel.take() {
            Some(channel) => channel,
            None => tokio::time::timeout(*time_limit, connect).await??,
        };
        let draining =
            Duration::from_millis(frame.len().min(MAX_BUFFERED_LEN) as u64 / self.bytes_per_ms);
        channel.set_patience(*time_limit + extra + draining);
        let exchange = async {
            channel.send_frame(frame).await?;
            channel.receive::<Result<PeerReply, String>>(u64::MAX).await
        };
        let answer = exchange.await.inspect_err(|error| {
            if error.kind() == io::ErrorKind::TimedOut && !draining.is_zero() {
                self.bytes_per_ms = (self.bytes_per_ms / 2).max(SLOWEST_BYTES_PER_MS);
            }
        })?;
        self.channel = Some(channel);
        answer.map_err(io::Error::other)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    /// Returns a link to a node that reads at this rate, from behind a buffer of 4 MB.
    fn link_at(bytes_per_s: u64) -> Link {
        let key = || hmac::Key::new(hmac::HMAC_SHA256, b"secret");
        let serve = move |socket| async move {
            let mut channel = Channel::new(Box::new(socket));
            channel.admit(&key(), 2, Duration::from_secs(1)).await?;
            let len = channel.0.read_u64_le().await?;
            let mut message = (&mut channel.0).take(len);
            while message.limit() > 0 {
                sleep(Duration::from_millis(100)).await;
                let mut part = vec![0; message.limit().min(bytes_per_s / 10) as usize];
                message.read_exact(&mut part).await?;
            }
            channel.send(&Ok::<_, String>(PeerReply::Done)).await
        };
        let dial: Dial = Box::new(move |_| {
            let (ours, theirs) = tokio::io::duplex(4_000_000);
            tokio::spawn(serve(theirs));
            Box::pin(async { Ok(Box::new(ours) as Box<dyn Socket>) })
        });
        let (granted_leases, last_errors, synced_indexes) = Default::default();
        let dialler = Dialler {
            dial,
            key: key(),
            time_limit: Duration::from_secs(1),
            granted_leases,
            last_errors,
            synced_indexes,
        };
        Link::new(Arc::new(dialler), 0, 2, String::new())
    }

    async fn send_10_mb(link: &mut Link) -> bool {
        link.exchange(&frame(&vec![0u8; 10_000_000]), Duration::ZERO).await.is_ok()
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_message_gets_over_a_slow_link_and_a_link_that_has_stopped_is_given_up() {
        assert!(send_10_mb(&mut link_at(20_000_000 / 8)).await);
        let (mut slower, mut attempts) = (link_at(2_000_000 / 8), 1);
        while !send_10_mb(&mut slower).await && attempts < 10 {
            attempts += 1;
        }
        assert_eq!(attempts, 5);
        let began = Instant::now();
        assert!(!send_10_mb(&mut link_at(0)).await);
        assert_eq!(began.elapsed().as_secs(), 2);
    }
}
