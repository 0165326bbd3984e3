//! The outbox and the timers: at most one row for each order and kind of step.
//!
//! A worker locks a row for a while, so a crash only delays it. Making a step due again while it is
//! being done raises its generation, and the row then outlives that attempt.

use hexrank_client::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::commit::{FinishedStep, LockedStep, Write};
use super::databases::{Shard, Store};
use super::sql::Dialect;
use crate::error::Result;
use crate::model::{OrderId, Step, WorkerPool};

/// A step that keeps failing. It is still being tried.
#[derive(Serialize, ToSchema)]
pub struct FailingStep {
    order_id: String,
    step: String,
    failures: i64,
    last_error: String,
    next_try_at: Timestamp,
}

impl Store {
    pub async fn make_due(&self, order_id: &OrderId, step: Step) -> Result<()> {
        self.shard_of(order_id)?.commit(Write::MakeDue(order_id.clone(), step)).await.map(drop)
    }

    /// Returns the steps that have failed at least `failures` times in a row, the oldest orders'
    /// first.
    pub async fn failing_steps(&self, failures: i64, limit: usize) -> Result<Vec<FailingStep>> {
        let select = "SELECT order_id, kind, failures, last_error, due_at FROM steps WHERE failures >= $1 ORDER BY order_id LIMIT $2";
        let mut rows: Vec<(String, String, i64, String, i64)> = Vec::new();
        for shard in &self.shards {
            rows.extend(
                sqlx::query_as(select)
                    .bind(failures)
                    .bind(limit as i64)
                    .fetch_all(&shard.reports)
                    .await?,
            );
        }
        rows.sort();
        let steps =
            rows.into_iter().take(limit).map(|(order_id, step, failures, last_error, due_at)| {
                FailingStep {
                    order_id,
                    step,
                    failures,
                    last_error,
                    next_try_at: Timestamp::from_unix_ms(due_at),
                }
            });
        Ok(steps.collect())
    }
}

impl Shard {
    /// Unlocks all steps on SQLite. A SQLite file has one instance, so whatever is locked at its
    /// start was left by a crash.
    pub async fn unlock_steps_if_alone(&self) -> Result<()> {
        if self.dialect == Dialect::Sqlite {
            sqlx::query("UPDATE steps SET locked_until = 0 WHERE locked_until > 0")
                .execute(&self.writers)
                .await?;
        }
        Ok(())
    }

    /// Records the steps that have been done and locks up to `count` more, in one transaction.
    /// Returns the newly locked steps, and leaves in `finished` those whose orders are locked.
    pub async fn finish_and_lock_steps(
        &self,
        finished: &mut Vec<FinishedStep>,
        worker_pool: WorkerPool,
        count: usize,
        until: Timestamp,
    ) -> Result<Vec<LockedStep>> {
        let written = self
            .commit(Write::FinishAndLock { finished: finished.clone(), worker_pool, count, until })
            .await?;
        *finished = written.unrecorded;
        Ok(written.locked)
    }
}
