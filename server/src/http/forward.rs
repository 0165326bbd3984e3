//! How a cluster's node passes a request on to the leader: as any client would.

use std::time::Duration;

use hexrank_client::{Client, Error, Options};
use hexrank_protocol::{Code, Operation, Query, Refusal, Reply, Request};
use tokio::sync::OnceCell;

use crate::node::{Node, STOP_GRACE};

/// Longer than any wait for events.
const SUBSCRIPTION_STALL: Duration = Duration::from_secs(13);

pub struct Forwarder {
    addresses: String,
    options: Options,
    /// Waits for events would look like a stall, and so have a connection of their own.
    clients: [OnceCell<Client>; 2],
}

struct Any(Request);

struct AnyReply(Reply);

impl From<Any> for Request {
    fn from(Any(request): Any) -> Self {
        request
    }
}

impl TryFrom<Reply> for AnyReply {
    type Error = Reply;

    fn try_from(reply: Reply) -> Result<Self, Reply> {
        Ok(Self(reply))
    }
}

impl Operation for Any {
    type Output = AnyReply;
}

impl Forwarder {
    pub fn new(addresses: String, options: Options) -> Self {
        Self { addresses, options, clients: Default::default() }
    }

    /// The caller's rights must have been checked.
    pub async fn call(&self, node: &Node, request: Request) -> Reply {
        let waits = matches!(request, Request::Query(Query::AwaitEvents(_)));
        let (is_read, grace) =
            (request.is_read(), if waits { Duration::ZERO } else { STOP_GRACE * 3 / 4 });
        // The caller gets an answer before the port is closed.
        let give_up = async {
            node.until_stopping().await;
            tokio::time::sleep(grace).await;
            let cause = "this node is stopping".to_owned();
            if is_read { Error::NotApplied(cause) } else { Error::Unknown(cause) }
        };
        let outcome = tokio::select! {
            outcome = async { self.client(waits).await?.call(Any(request)).await } => outcome,
            error = give_up => Err(error),
        };
        match outcome {
            Ok(AnyReply(reply)) => reply,
            Err(Error::Unknown(cause)) => Refusal::new(Code::InDoubt, cause).into(),
            Err(error) => {
                Refusal::new(Code::Unavailable, format!("no leader answers: {error}")).into()
            }
        }
    }

    async fn client(&self, waits: bool) -> Result<&Client, Error> {
        let cell = &self.clients[usize::from(waits)];
        let connect = || {
            let mut options = self.options.clone();
            if waits {
                options.timeout += SUBSCRIPTION_STALL;
                (options.stall_timeout, options.max_in_flight) = (SUBSCRIPTION_STALL, usize::MAX);
            }
            Client::connect_with(&self.addresses, options)
        };
        // Callers connect in turn, and must not each wait out all the time-outs before their own.
        let connected =
            tokio::time::timeout(self.options.timeout, cell.get_or_try_init(connect)).await;
        connected.map_err(|_| Error::NotApplied("timed out".to_owned()))?
    }
}
