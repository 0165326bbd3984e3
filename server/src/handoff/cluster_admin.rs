//! The requests that show or change a cluster, on their way to the cluster's thread.

use hexrank_protocol::{ClusterOperation, Id};
use tokio::sync::{Mutex, mpsc};

use super::ReplyTo;

pub struct ClusterCall {
    pub operation: ClusterOperation,
    /// The name of the caller's token.
    pub token: Option<Id>,
}

/// The router counts what waits here toward `limits.backlog`.
pub struct ClusterAdminQueue {
    sender: mpsc::UnboundedSender<(ClusterCall, ReplyTo)>,
    receiver: Mutex<mpsc::UnboundedReceiver<(ClusterCall, ReplyTo)>>,
}

impl Default for ClusterAdminQueue {
    fn default() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self { sender, receiver: Mutex::new(receiver) }
    }
}

impl ClusterAdminQueue {
    pub fn submit(&self, request: ClusterCall, reply_to: ReplyTo) {
        self.sender.send((request, reply_to)).expect("the queue holds the receiver");
    }

    pub async fn next(&self) -> (ClusterCall, ReplyTo) {
        self.receiver.lock().await.recv().await.expect("the queue holds the sender")
    }
}
