//! Does the steps of one lane of one database as they fall due.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use hexrank_client::{Millis, Timestamp};
use tokio::task::JoinSet;

use super::{Author, Input, Step, capacity};
use crate::problem::{FailureLog, Problem, Result};
use crate::service::Tier;
use crate::store::{FinishedStep, LockedStep, WorkerPool};
use crate::time::after;
use crate::{dispatch, payments, tracking};

/// Steps under way at once.
const MAX_RUNNING: usize = 256;
/// Timers, retries and what other instances have made due are noticed within this.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Those that end, or fall due, within this of each other are exchanged together.
const BATCH_DELAY: Duration = Duration::from_millis(5);
const LONGEST_PAUSE_MS: u64 = 300_000;
/// A step is shown to operators from this many failures on.
pub const ALARMING_FAILURES: i64 = 3;
/// About a day. Only a notification is ever given up.
const MAX_NOTIFY_FAILURES: i64 = 400;

pub async fn work(tier: Arc<Tier>, shard: usize, worker_pool: WorkerPool) {
    let (shard, mut running, mut finished) =
        (&tier.store.shards[shard], JoinSet::new(), Vec::new());
    let mut failures = FailureLog::default();
    while !tier.is_stopping() || !running.is_empty() || !finished.is_empty() {
        let room = if tier.is_stopping() { 0 } else { MAX_RUNNING - running.len() };
        let until = after(Timestamp::now(), tier.config.saga.step_s);
        let exchange = shard.finish_and_lock_steps(finished.clone(), worker_pool, room, until);
        match failures.note("fetch steps", exchange.await) {
            Some(locked) => {
                finished.clear();
                for step in locked {
                    running.spawn(attempt(tier.clone(), step));
                }
            }
            None => tokio::time::sleep(POLL_INTERVAL).await,
        }
        tokio::select! {
            () = shard.signals.has_steps[worker_pool as usize].notified() => {}
            Some(Ok(done)) = running.join_next() => finished.push(done),
            () = tokio::time::sleep(POLL_INTERVAL) => {}
        }
        tokio::time::sleep(BATCH_DELAY).await;
        finished.extend(std::iter::from_fn(|| running.try_join_next()).flatten());
    }
}

async fn attempt(tier: Arc<Tier>, step: LockedStep) -> FinishedStep {
    // It must end before its lock does.
    let timeout = Duration::from(tier.config.saga.step_s).mul_f64(0.8);
    let error =
        match tokio::time::timeout(timeout, AssertUnwindSafe(perform(&tier, &step)).catch_unwind())
            .await
        {
            Ok(Ok(Ok(again_at))) => return FinishedStep { step, again_at, error: None },
            Ok(Ok(Err(problem))) => problem.to_string(),
            Ok(Err(_)) => "it met a bug".to_owned(),
            Err(_) => "it took too long".to_owned(),
        };
    tier.metrics.failed_steps.inc();
    let (failures, order_id, kind) = (step.failures + 1, &step.order_id, &step.kind);
    let gives_up =
        failures >= MAX_NOTIFY_FAILURES && matches!(Step::parse(kind), Some(Step::Notify { .. }));
    if gives_up || failures == ALARMING_FAILURES {
        tracing::error!(order_id, step = kind, failures, gives_up, cause = ?error, "a step keeps failing");
    }
    let pause_ms =
        (tier.config.saga.first_retry_s.get() << step.failures.min(20)).min(LONGEST_PAUSE_MS);
    let again_at =
        after(Timestamp::now(), Millis::new(rand::random_range(pause_ms / 2..=pause_ms)));
    FinishedStep { step, again_at: Some(again_at).filter(|_| !gives_up), error: Some(error) }
}

/// Returns when to do it again, if ever.
async fn perform(tier: &Tier, locked: &LockedStep) -> Result<Option<Timestamp>> {
    let step = Step::parse(&locked.kind)
        .ok_or_else(|| Problem::invalid("this release does not know the step"))?;
    let order = tier.store.order(&locked.order_id.parse()?).await?;
    match step {
        Step::Payment => payments::settle(tier, order, locked.failures).await,
        Step::Dispatch => dispatch::sync_job(tier, order).await,
        Step::Capacity => capacity::settle(tier, &order).await.map(|()| None),
        Step::Timer => {
            Ok(tier.change(order, Input::TimePassed, Author::Step(step)).await?.deadline)
        }
        Step::RestaurantCopy => tier.store.copy_for_restaurant(order).await.map(|()| None),
        Step::Notify { version, url } => {
            tracking::notify(tier, &order, version, url).await.map(|()| None)
        }
    }
}
