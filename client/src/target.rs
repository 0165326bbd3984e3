//! Finds the server to connect to: the one at the given address, or the leader of a cluster.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use hexrank_protocol::wire::{Hello, Version, Welcome};
use parking_lot::Mutex;

use crate::link::Link;
use crate::{Error, Tls};

/// A frozen node accepts connections and never answers. Once another node has said that it is not
/// the leader, a silent one is waited for only this long, or an eighth of the timeout if that is
/// longer.
const SILENT_NODE_TIMEOUT: Duration = Duration::from_millis(200);
/// When any node will do, the leader is tried this much later than the followers, since stale reads
/// are meant to take load off it.
const LEADER_CONNECT_DELAY: Duration = Duration::from_millis(100);

/// The addresses, handshake and TLS settings that are needed to connect, and to reconnect.
#[derive(Debug, Clone)]
pub struct Target {
    given: Vec<String>,
    /// The cluster's addresses, leader first, as the last node to answer listed them.
    learnt: Arc<Mutex<Vec<String>>>,
    hello: Hello,
    tls: Option<Tls>,
}

impl Target {
    /// Makes a target from one address, or from several with commas between them.
    pub fn new(addresses: &str, hello: Hello, tls: Option<Tls>) -> Self {
        let given = addresses.split(',').map(|address| address.trim().to_owned()).collect();
        Self { given, learnt: Arc::default(), hello, tls }
    }

    /// Returns a target for a further connection to the same server or cluster, with its own
    /// handshake.
    pub fn with_hello(&self, hello: Hello) -> Self {
        Self { hello, ..self.clone() }
    }

    pub fn is_cluster(&self) -> bool {
        !self.learnt.lock().is_empty()
    }

    /// Tries every address at once, and returns the first connection that is accepted. The node
    /// whose address or id is in `except` is left out. The error is a refusal only if trying again
    /// would not help.
    pub async fn open(
        &self,
        timeout: Duration,
        except: Option<(&str, u64)>,
    ) -> Result<Link, Error> {
        let (mut tried, mut attempts) = (
            Vec::from_iter(except.map(|(address, _)| address.to_owned())),
            FuturesUnordered::new(),
        );
        let (mut causes, mut refused, mut deadline) =
            (Vec::new(), None, tokio::time::Instant::now() + timeout);
        loop {
            for address in [&self.given[..], &self.learnt.lock()].concat() {
                if !tried.contains(&address) {
                    attempts.push(self.attempt(tried.push_mut(address).clone()));
                }
            }
            let (address, outcome) = match tokio::time::timeout_at(deadline, attempts.next()).await
            {
                Ok(Some(attempt)) => attempt,
                Ok(None) => break,
                Err(_) => {
                    causes.push((tried.join(","), "it does not answer".to_owned()));
                    break;
                }
            };
            let cause = match outcome {
                Ok((link, _)) if except.is_some_and(|(_, node_id)| node_id == link.node_id) => {
                    continue;
                }
                Ok((link, welcome)) if Version::from_number(welcome.version).is_some() => {
                    return Ok(link);
                }
                Ok((_, Welcome { refusal: Some(refusal), .. })) if refusal.code.wants_leader() => {
                    deadline = deadline
                        .min(tokio::time::Instant::now() + SILENT_NODE_TIMEOUT.max(timeout / 8));
                    causes.insert(0, (address, refusal.message));
                    continue;
                }
                Ok((_, Welcome { refusal: Some(refusal), .. })) if refusal.code.is_transient() => {
                    refusal.message
                }
                Ok((_, Welcome { refusal: Some(refusal), .. })) => {
                    refused.insert(refusal).message.clone()
                }
                Ok(_) => "it speaks no protocol version that this client does".to_owned(),
                Err(error) => error.to_string(),
            };
            causes.push((address, cause));
        }
        let (address, cause) = causes.into_iter().next().unwrap_or_default();
        let unreached =
            Error::NotApplied(format!("cannot reach a hexrank server at {address}: {cause}"));
        Err(refused.map_or(unreached, Error::Refused))
    }

    async fn attempt(&self, address: String) -> (String, std::io::Result<(Link, Welcome)>) {
        if self.hello.any_node && self.learnt.lock().first() == Some(&address) {
            tokio::time::sleep(LEADER_CONNECT_DELAY).await;
        }
        let outcome = Link::open(&address, &self.hello, self.tls.as_ref()).await;
        if let Some((_, welcome)) =
            outcome.as_ref().ok().filter(|(_, welcome)| !welcome.nodes.is_empty())
        {
            self.learnt.lock().clone_from(&welcome.nodes);
        }
        (address, outcome)
    }
}
