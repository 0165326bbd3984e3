//! Serves many callers with one trip to a database, since a trip costs far more than a row does.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use crate::error::{Failure, Result};

const MAX_BATCH_LEN: usize = 512;
/// A batch is given up after this long, since every other request waits behind it.
const TIMEOUT: Duration = Duration::from_secs(20);

/// Gathers requests into batches. A batch begins after all of its requests were made, so it sees
/// whatever their callers had seen.
pub struct Batcher<Q, A>(mpsc::Sender<(Q, oneshot::Sender<Result<A>>)>);

/// Answers each request of a batch, in order.
pub trait BatchHandler<Q, A>: Send + Sync + 'static {
    /// The batcher pauses this long after a batch, so that the next one fills. A request that finds
    /// it idle does not wait.
    const PAUSE: Duration;

    fn handle(&self, requests: &[Q]) -> impl Future<Output = Result<Vec<A>, sqlx::Error>> + Send;
}

impl<Q: Send + Sync + 'static, A: Send + 'static> Batcher<Q, A> {
    pub fn start<T: BatchHandler<Q, A>>(handler: T) -> Self {
        let (sender, mut receiver) = mpsc::channel(MAX_BATCH_LEN);
        let batcher = Self(sender);
        tokio::spawn(async move {
            let mut waiting = Vec::new();
            while receiver.recv_many(&mut waiting, MAX_BATCH_LEN).await > 0 {
                let (requests, reply_channels): (Vec<_>, Vec<_>) = waiting.drain(..).unzip();
                let answers = tokio::time::timeout(TIMEOUT, handle_all(&handler, &requests)).await;
                // After a timeout the channels are dropped, which tells each caller that no answer
                // came.
                for (reply_channel, answer) in
                    reply_channels.into_iter().zip(answers.unwrap_or_default())
                {
                    let _ = reply_channel.send(answer);
                }
                tokio::time::sleep(T::PAUSE).await;
            }
        });
        batcher
    }

    pub async fn submit(&self, request: Q) -> Result<A> {
        let (reply_channel, answer) = oneshot::channel();
        let _ = self.0.send((request, reply_channel)).await;
        answer.await.map_err(|_| Failure::unavailable("the database", "it took too long"))?
    }
}

/// Handles a batch. If the database refuses it, each request is tried alone, so that one bad
/// request does not fail the others.
async fn handle_all<Q, A>(handler: &impl BatchHandler<Q, A>, requests: &[Q]) -> Vec<Result<A>> {
    let failure = match handler.handle(requests).await {
        Ok(answers) => return answers.into_iter().map(Ok).collect(),
        Err(sqlx::Error::Database(_)) if requests.len() > 1 => None,
        Err(error) => Some(Failure::from(error)),
    };
    let mut answers = Vec::new();
    for request in requests.chunks(1) {
        answers.push(match &failure {
            Some(failure) => Err(failure.clone()),
            None => handler
                .handle(request)
                .await
                .map(|mut answers| answers.remove(0))
                .map_err(Into::into),
        });
    }
    answers
}
