//! Lets an I/O thread have requests performed as an HTTP caller's are, and so by the leader.

use std::sync::Arc;

use futures_util::StreamExt;
use hexrank_protocol::Request;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::{ApiContext, Shared};
use crate::handoff::{Mailbox, ReplyTo, deliver};
use crate::node::Scope;

type Batch = (Arc<Scope>, Vec<Request>, Vec<ReplyTo>);

/// The limits on a connection's requests in flight bound what waits in it.
#[derive(Clone)]
pub struct Relay(UnboundedSender<Batch>);

impl Relay {
    /// Also returns the task that does the work.
    pub(super) fn new(
        shared: Arc<Shared>,
        mailboxes: Vec<Mailbox>,
    ) -> (Self, impl Future<Output = ()>) {
        let (sender, mut receiver) = unbounded_channel::<Batch>();
        let perform = move |(scope, requests, reply_tos): Batch| {
            let (context, mailboxes) = (
                ApiContext { node: shared.node.clone(), scope, shared: shared.clone() },
                mailboxes.clone(),
            );
            async move {
                let replies = context.call_all(requests.into_iter().map(Ok)).await;
                deliver(
                    &mut reply_tos.into_iter().zip(replies.into_iter().map(Into::into)).collect(),
                    &mailboxes,
                );
            }
        };
        // One task starts them all, so that they leave in the order in which they came.
        let batches = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
        (Self(sender), tokio::task::coop::unconstrained(batches.for_each_concurrent(None, perform)))
    }

    /// Requests that come while the server stops are dropped, as their connections soon are.
    pub fn submit(&self, scope: Arc<Scope>, requests: Vec<Request>, reply_tos: Vec<ReplyTo>) {
        let _ = self.0.send((scope, requests, reply_tos));
    }
}
