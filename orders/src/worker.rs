//! Runs orders' steps as they fall due, and tries failed ones again.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use hexrank_client::{Millis, Timestamp};
use prometheus_client::metrics::counter::Counter;
use tokio::task::JoinSet;

use crate::config::SagaSettings;
use crate::dispatch::JobSync;
use crate::error::{Failure, Result};
use crate::model::{ALARMING_FAILURES, Input, Step, WorkerPool};
use crate::ordering::{Author, CapacityHolds, OrderWriter};
use crate::payments::Payments;
use crate::store::{FinishedStep, LockedStep, Store};
use crate::support::failure_log::FailureLog;
use crate::support::health::Watch;
use crate::support::shutdown::Shutdown;
use crate::support::time::after;
use crate::tracking::Webhooks;

/// A worker runs at most this many steps at once.
const MAX_RUNNING: usize = 256;
/// Timers, retries and steps that other instances have made due are noticed within this time.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Steps that end or fall due within this time of each other share one trip to the database.
const BATCH_DELAY: Duration = Duration::from_millis(5);
const LONGEST_PAUSE_MS: u64 = 300_000;
/// A notification is given up after this many failures, which take about a day. No other step is
/// ever given up.
const MAX_NOTIFY_FAILURES: i64 = 400;

/// Locks the steps that are due, runs them, and records what came of each.
pub struct Worker {
    pub store: Arc<Store>,
    pub handlers: StepHandlers,
    pub settings: SagaSettings,
    pub failed_steps: Counter,
    pub shutdown: Shutdown,
}

/// The parts that do each kind of step.
pub struct StepHandlers {
    pub payments: Arc<Payments>,
    pub jobs: Arc<JobSync>,
    pub holds: Arc<CapacityHolds>,
    pub writer: Arc<OrderWriter>,
    pub webhooks: Webhooks,
}

impl Worker {
    /// Does one pool's steps in one database, until a shutdown is requested and none is left
    /// running.
    pub async fn run(self: Arc<Self>, shard: usize, worker_pool: WorkerPool, watch: Watch) {
        let (shard, mut running, mut finished) =
            (&self.store.shards[shard], JoinSet::new(), Vec::new());
        let (mut failures, max_running) = (FailureLog::default(), self.max_running(worker_pool));
        while !self.shutdown.is_requested() || !running.is_empty() || !finished.is_empty() {
            let room = if self.shutdown.is_requested() { 0 } else { max_running - running.len() };
            let until = after(Timestamp::now(), self.settings.step_s);
            let exchange =
                shard.finish_and_lock_steps(&mut finished, worker_pool, room, until).await;
            watch.note(&exchange);
            match failures.note("fetch steps", exchange) {
                Some(locked) => {
                    for step in locked {
                        running.spawn(self.clone().attempt(step));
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

    /// Payment steps wait for their turn at the provider, so only as many are begun as get it well
    /// within their time.
    fn max_running(&self, worker_pool: WorkerPool) -> usize {
        match self.handlers.payments.per_s().filter(|_| worker_pool == WorkerPool::Payments) {
            Some(per_s) => {
                let in_all = per_s * Duration::from(self.settings.step_s).as_secs_f64() / 8.0;
                (in_all as usize / self.store.shards.len()).clamp(1, MAX_RUNNING)
            }
            None => MAX_RUNNING,
        }
    }

    async fn attempt(self: Arc<Self>, step: LockedStep) -> FinishedStep {
        // The step must end before its lock does.
        let timeout = Duration::from(self.settings.step_s).mul_f64(0.8);
        let error = match tokio::time::timeout(
            timeout,
            AssertUnwindSafe(self.perform(&step)).catch_unwind(),
        )
        .await
        {
            Ok(Ok(Ok(again_at))) => return FinishedStep { step, again_at, error: None },
            Ok(Ok(Err(failure))) => failure.to_string(),
            Ok(Err(_)) => "it met a bug".to_owned(),
            Err(_) => "it took too long".to_owned(),
        };
        self.failed_steps.inc();
        let (failures, order_id, kind) = (step.failures + 1, &step.order_id, &step.kind);
        let gives_up = failures >= MAX_NOTIFY_FAILURES
            && matches!(Step::parse(kind), Some(Step::Notify { .. }));
        if gives_up || failures == ALARMING_FAILURES {
            tracing::error!(order_id, step = kind, failures, gives_up, cause = ?error, "a step keeps failing");
        }
        let pause_ms =
            (self.settings.first_retry_s.get() << step.failures.min(20)).min(LONGEST_PAUSE_MS);
        let again_at =
            after(Timestamp::now(), Millis::new(rand::random_range(pause_ms / 2..=pause_ms)));
        FinishedStep { step, again_at: Some(again_at).filter(|_| !gives_up), error: Some(error) }
    }

    /// Does a step, and returns when to do it again, if ever.
    async fn perform(&self, locked: &LockedStep) -> Result<Option<Timestamp>> {
        let step = Step::parse(&locked.kind)
            .ok_or_else(|| Failure::invalid("this release does not know the step"))?;
        let order = self.store.order(&locked.order_id.parse()?).await?;
        let StepHandlers { payments, jobs, holds, writer, webhooks } = &self.handlers;
        match step {
            Step::Payment => payments.settle(order, locked.failures).await,
            Step::Dispatch => jobs.sync(order).await,
            Step::Capacity => holds.settle(&order).await.map(|()| None),
            Step::Timer => {
                Ok(writer.change(order, Input::TimePassed, Author::Step(step)).await?.deadline)
            }
            Step::RestaurantCopy => self.store.copy_for_restaurant(order).await.map(|()| None),
            Step::Notify { version, url } => {
                webhooks.notify(&order, version, url).await.map(|()| None)
            }
        }
    }
}
