//! Serves many callers with one trip to a database, since a trip costs far more than a row does.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::pool::is_connection_lost;
use crate::error::{Failure, Result};

const MAX_BATCH_LEN: usize = 512;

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
                let answers = handle_all(&handler, &requests).await;
                for (reply_channel, answer) in reply_channels.into_iter().zip(answers) {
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
        answer.await.map_err(|_| Failure::unavailable("the database", "its batch has failed"))?
    }
}

/// Handles a batch. If its connection turns out to be dead, it is tried once more on a new one,
/// which is safe since every write is conditional. If the database refuses it, each request is
/// tried alone, so that one bad request does not fail the others.
async fn handle_all<Q, A>(handler: &impl BatchHandler<Q, A>, requests: &[Q]) -> Vec<Result<A>> {
    let mut outcome = handler.handle(requests).await;
    if outcome.as_ref().is_err_and(is_connection_lost) {
        outcome = handler.handle(requests).await;
    }
    let failure = match outcome {
        Ok(answers) => return answers.into_iter().map(Ok).collect(),
        Err(error @ sqlx::Error::Database(_))
            if requests.len() > 1 && !is_connection_lost(&error) =>
        {
            None
        }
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
