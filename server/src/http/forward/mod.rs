//! Gets an HTTP caller's request to a cluster's leader.
//!
//! A follower sends it on as any client would. The leader performs it itself, but a command may be
//! in flight when the lead is lost. So the leader numbers its callers' commands in a session of its
//! own, and sends such a command to the next leader under the same number, which applies it only if
//! the first attempt was lost.

mod resend;
mod session;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use hexrank_client::{Client, Error, Options, Tls};
use hexrank_engine::{FleetKey, SessionRequest};
use hexrank_protocol::wire::{FrameWriter, Version};
use hexrank_protocol::{Code, Query, Refusal, Reply, Request};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::config::tls::Certificates;
use crate::node::{Fleet, Node, STOP_GRACE, Scope};
use resend::resend;
use session::Session;

/// A subscription's connection counts as stalled after this, which is longer than any wait for
/// events.
const SUBSCRIPTION_STALL: Duration = Duration::from_secs(13);

/// A command is given up this long after a stop begins, so that its caller gets an answer before
/// the port is closed.
const GIVE_UP_AFTER: Duration = STOP_GRACE.saturating_sub(Duration::from_millis(500));
/// The pause before a command is tried again doubles from the first of these to the second.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(160);

pub struct Forwarder {
    addresses: String,
    options: Options,
    certificates: Arc<Certificates>,
    connections: Mutex<Connections>,
    session: Session,
}

/// The connections to the leader. New ones are made once the trusted certificates have been reloaded.
#[derive(Default)]
struct Connections {
    trusted: Option<Arc<Tls>>,
    /// Each fleet has its own, since one overloaded call makes all calls of a client pause.
    by_fleet: HashMap<FleetKey, Arc<Clients>>,
}

/// Waits for events would look like a stall, and so have a connection of their own.
type Clients = [OnceCell<Client>; 2];

impl Forwarder {
    pub fn new(addresses: String, options: Options, certificates: Arc<Certificates>) -> Self {
        Self {
            addresses,
            options,
            certificates,
            connections: Mutex::default(),
            session: Session::new(),
        }
    }

    fn options(&self) -> Options {
        let mut options = self.options.clone();
        options.tls = self.certificates.for_peers().as_deref().cloned();
        options
    }

    fn clients(&self, node: &Node, fleet: FleetKey) -> Arc<Clients> {
        let (mut current, trusted) = (self.connections.lock(), self.certificates.for_peers());
        if current.trusted.as_ref().map(Arc::as_ptr) != trusted.as_ref().map(Arc::as_ptr) {
            *current = Connections { trusted, by_fleet: HashMap::new() };
        }
        if !current.by_fleet.contains_key(&fleet) {
            current.by_fleet.retain(|key, _| node.fleets.get(*key).is_some());
        }
        current.by_fleet.entry(fleet).or_default().clone()
    }

    /// Has the leader apply a command once, through a change of leader if need be. `call_here`
    /// performs it on this node. The caller's rights must have been checked.
    pub async fn command<F: Future<Output = Reply>>(
        &self,
        node: &Node,
        scope: &Scope,
        request: &Request,
        call_here: impl Fn(SessionRequest) -> F,
    ) -> Reply {
        if node.is_leading()
            && let Some(reply) =
                self.command_as_leader(node, &scope.forward(request.clone()), call_here).await
        {
            return reply;
        }
        self.call(node, scope, request.clone()).await
    }

    /// Returns `None` if this node lost the lead and the command has certainly not been applied.
    async fn command_as_leader<F: Future<Output = Reply>>(
        &self,
        node: &Node,
        request: &Request,
        call_here: impl Fn(SessionRequest) -> F,
    ) -> Option<Reply> {
        // A command that does not fit in a frame could never be sent to the next leader.
        if let Err(too_large) = FrameWriter::default().push_request(Version::NEWEST, 0, 0, request)
        {
            return Some(too_large.into());
        }
        let numbered = self.session.number_next();
        let (mut may_be_applied, mut cause) = (false, "the leader has not answered".to_owned());
        let try_until_answered = async {
            let mut pause = FIRST_PAUSE;
            loop {
                let was_in_doubt = std::mem::replace(&mut may_be_applied, true);
                let reply = match (node.is_leading(), was_in_doubt) {
                    (true, _) => call_here(numbered.session_request()).await,
                    (false, true) => {
                        resend(node, &self.options(), numbered.session_request(), request).await
                    }
                    (false, false) => return None,
                };
                match reply {
                    Reply::Refused(refusal) if refusal.code.is_transient() => {
                        may_be_applied = was_in_doubt || refusal.code == Code::InDoubt;
                        cause = refusal.message;
                    }
                    // These say nothing of what became of the earlier attempt.
                    Reply::Refused(refusal)
                        if was_in_doubt
                            && matches!(refusal.code, Code::Forbidden | Code::TooLarge) =>
                    {
                        return Some(unanswered(Error::Unknown(refusal.message)));
                    }
                    reply => return Some(reply),
                }
                tokio::time::sleep(pause).await;
                pause = (2 * pause).min(LONGEST_PAUSE);
            }
        };
        let cause = tokio::select! {
            outcome = try_until_answered => return outcome,
            () = tokio::time::sleep(self.options.timeout) => format!("timed out: {cause}"),
            cause = stopped(node, GIVE_UP_AFTER) => cause,
        };
        Some(unanswered(if may_be_applied {
            Error::Unknown(cause)
        } else {
            Error::NotApplied(cause)
        }))
    }

    /// Sends a request to the leader. The caller's rights must have been checked.
    pub async fn call(&self, node: &Node, scope: &Scope, request: Request) -> Reply {
        let waits = matches!(request, Request::Query(Query::AwaitEvents(_)));
        let request = scope.forward(request);
        let (is_read, grace) =
            (request.is_read(), if waits { Duration::ZERO } else { GIVE_UP_AFTER });
        let give_up = async {
            let cause = stopped(node, grace).await;
            if is_read { Error::NotApplied(cause) } else { Error::Unknown(cause) }
        };
        let outcome = tokio::select! {
            outcome = async { self.client(node, &scope.fleet, waits).await?.call_raw(request).await } => outcome,
            error = give_up => Err(error),
        };
        outcome.unwrap_or_else(unanswered)
    }

    async fn client(&self, node: &Node, fleet: &Fleet, waits: bool) -> Result<Client, Error> {
        let clients = self.clients(node, fleet.key);
        let cell = &clients[usize::from(waits)];
        let connect = || {
            let mut options = self.options();
            // The leader's I/O thread then counts the connection toward the right fleet's turns.
            let is_created = ![FleetKey::DEFAULT, FleetKey::REGISTRY].contains(&fleet.key);
            options.fleet = is_created.then(|| fleet.name.clone());
            if waits {
                options.timeout += SUBSCRIPTION_STALL;
                (options.stall_timeout, options.max_in_flight) = (SUBSCRIPTION_STALL, usize::MAX);
            }
            Client::connect_with(&self.addresses, options)
        };
        // Callers connect one after another, and must not each wait out the timeouts of all before
        // them.
        let connected =
            tokio::time::timeout(self.options.timeout, cell.get_or_try_init(connect)).await;
        connected.map_err(|_| Error::NotApplied("timed out".to_owned()))?.cloned()
    }
}

/// Waits until the node has been stopping for `grace`, and returns that as a cause.
async fn stopped(node: &Node, grace: Duration) -> String {
    node.until_stopping().await;
    tokio::time::sleep(grace).await;
    "this node is stopping".to_owned()
}

fn unanswered(error: Error) -> Reply {
    match error {
        Error::Unknown(cause) => Refusal::new(Code::InDoubt, cause).into(),
        error => Refusal::new(Code::Unavailable, format!("no leader answers: {error}")).into(),
    }
}
