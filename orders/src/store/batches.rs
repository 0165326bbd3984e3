//! Serving many callers with one trip to a database, which costs far more than a row does.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use crate::problem::{Problem, Result};

const MAX_BATCH_LEN: usize = 512;
/// Everybody waits behind a batch, so one that hangs is given up.
const PATIENCE: Duration = Duration::from_secs(20);

/// A batch begins after all of its questions were asked, so it sees whatever their askers had seen.
pub struct Batches<Q, A>(mpsc::Sender<(Q, oneshot::Sender<Result<A>>)>);

/// Answers each question of a batch, in order.
pub trait Answerer<Q, A>: Send + Sync + 'static {
    /// After a batch, so that the next one fills. A lone question waits for nothing.
    const PAUSE: Duration;

    fn answer(&self, questions: &[Q]) -> impl Future<Output = Result<Vec<A>, sqlx::Error>> + Send;
}

impl<Q: Send + Sync + 'static, A: Send + 'static> Batches<Q, A> {
    pub fn start<T: Answerer<Q, A>>(answerer: T) -> Self {
        let (sender, mut receiver) = mpsc::channel(MAX_BATCH_LEN);
        let batches = Self(sender);
        tokio::spawn(async move {
            let mut waiting = Vec::new();
            while receiver.recv_many(&mut waiting, MAX_BATCH_LEN).await > 0 {
                let (questions, askers): (Vec<_>, Vec<_>) = waiting.drain(..).unzip();
                let answers =
                    tokio::time::timeout(PATIENCE, answer_all(&answerer, &questions)).await;
                // An asker who is dropped here learns that no answer came.
                for (asker, answer) in askers.into_iter().zip(answers.unwrap_or_default()) {
                    let _ = asker.send(answer);
                }
                tokio::time::sleep(T::PAUSE).await;
            }
        });
        batches
    }

    pub async fn ask(&self, question: Q) -> Result<A> {
        let (asker, answer) = oneshot::channel();
        let _ = self.0.send((question, asker)).await;
        answer.await.map_err(|_| Problem::unavailable("the database", "it took too long"))?
    }
}

/// A question that the database refuses must not take the others down with it.
async fn answer_all<Q, A>(answerer: &impl Answerer<Q, A>, questions: &[Q]) -> Vec<Result<A>> {
    let problem = match answerer.answer(questions).await {
        Ok(answers) => return answers.into_iter().map(Ok).collect(),
        Err(sqlx::Error::Database(_)) if questions.len() > 1 => None,
        Err(error) => Some(Problem::from(error)),
    };
    let mut answers = Vec::new();
    for question in questions.chunks(1) {
        answers.push(match &problem {
            Some(problem) => Err(problem.clone()),
            None => answerer.answer(question).await.map(|mut it| it.remove(0)).map_err(Into::into),
        });
    }
    answers
}
