//! The outbox and the timers: at most one row for each order and kind of step.
//!
//! A worker locks a row for a while, so a crash only delays it. Making a step due again while it is
//! being done raises its generation, and the row then outlives that attempt.

use hexrank_client::Timestamp;
use serde::Serialize;
use sqlx::{AnyConnection, AssertSqlSafe};
use utoipa::ToSchema;

use super::{Shard, Store};
use crate::ordering::{OrderId, Step};
use crate::problem::Result;

/// Each has its own workers, so that a slow provider or receiver holds up nothing else.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lane {
    Internal = 0,
    Payments = 1,
    Webhooks = 2,
}

impl Lane {
    pub const ALL: [Self; 3] = [Self::Internal, Self::Payments, Self::Webhooks];
}

/// When a step is to be done, or `None` if it no longer is.
pub type Due = (Step, Option<Timestamp>);

pub struct Claimed {
    pub order_id: String,
    pub kind: String,
    pub failures: i64,
    generation: i64,
    locked_until: i64,
}

pub struct Finished {
    pub step: Claimed,
    pub again_at: Option<Timestamp>,
    pub error: Option<String>,
}

/// A step that keeps failing. It is still being tried.
#[derive(Serialize, ToSchema)]
pub struct FailingStep {
    order_id: String,
    step: String,
    failures: i64,
    last_error: String,
    next_try_at: Timestamp,
}

/// Returns the lanes that have work now.
pub(super) async fn schedule(
    connection: &mut AnyConnection,
    order_id: &OrderId,
    due: Vec<Due>,
) -> Result<Vec<Lane>> {
    let now = Timestamp::now();
    let lanes = due
        .iter()
        .filter(|(_, at)| at.is_some_and(|at| at <= now))
        .map(|(step, _)| step.lane())
        .collect();
    let mut rows =
        Vec::from_iter(due.into_iter().map(|(step, at)| (step.to_string(), step.lane(), at)));
    // Every transaction locks these rows in one order, so none can deadlock.
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    for (kind, lane, at) in rows {
        let upsert = "INSERT INTO steps (order_id, kind, lane, due_at) VALUES ($1, $2, $3, $4) \
                      ON CONFLICT (order_id, kind) DO UPDATE SET due_at = $4, generation = steps.generation + 1";
        let sql = if at.is_some() {
            upsert
        } else {
            "DELETE FROM steps WHERE order_id = $1 AND kind = $2"
        };
        let mut write = sqlx::query(sql).bind(order_id.as_str()).bind(kind);
        if let Some(at) = at {
            write = write.bind(lane as i64).bind(at.unix_ms());
        }
        write.execute(&mut *connection).await?;
    }
    Ok(lanes)
}

impl Store {
    pub async fn make_due(&self, order_id: &OrderId, step: Step) -> Result<()> {
        let shard = self.shard_of(order_id)?;
        let lanes = schedule(
            &mut *shard.writers.acquire().await?,
            order_id,
            vec![(step, Some(Timestamp::now()))],
        )
        .await?;
        shard.wake(lanes);
        Ok(())
    }

    /// The oldest of those that have failed at least so often.
    pub async fn failing_steps(&self, failures: i64, limit: usize) -> Result<Vec<FailingStep>> {
        let select = "SELECT order_id, kind, failures, last_error, due_at FROM steps WHERE failures >= $1 ORDER BY order_id LIMIT $2";
        let mut rows: Vec<(String, String, i64, String, i64)> = Vec::new();
        for shard in &self.shards {
            rows.extend(
                sqlx::query_as(select)
                    .bind(failures)
                    .bind(limit as i64)
                    .fetch_all(&shard.readers)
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
    pub(super) fn wake(&self, lanes: Vec<Lane>) {
        lanes.into_iter().for_each(|lane| self.has_steps[lane as usize].notify_one());
    }

    /// A SQLite file has one instance, so whatever is locked at its start was left by a crash.
    pub async fn unlock_steps_if_alone(&self) -> Result<()> {
        if !self.is_postgres {
            sqlx::query("UPDATE steps SET locked_until = 0 WHERE locked_until > 0")
                .execute(&self.writers)
                .await?;
        }
        Ok(())
    }

    /// Records what has been done and locks up to `count` more, in one transaction.
    pub async fn exchange_steps(
        &self,
        finished: &mut [Finished],
        lane: Lane,
        count: usize,
        until: Timestamp,
    ) -> Result<Vec<Claimed>> {
        let mut transaction = self.writers.begin().await?;
        finished.sort_by(|a, b| {
            (&a.step.order_id, &a.step.kind).cmp(&(&b.step.order_id, &b.step.kind))
        });
        for finished in &*finished {
            record(&mut transaction, finished).await?;
        }
        let skip = if self.is_postgres { "FOR UPDATE SKIP LOCKED" } else { "" };
        let claim = format!(
            "WITH due AS MATERIALIZED (SELECT order_id, kind FROM steps WHERE lane = $2 AND due_at <= $3 AND \
             locked_until <= $3 ORDER BY due_at LIMIT $4 {skip}) UPDATE steps SET locked_until = $1 \
             WHERE (order_id, kind) IN (SELECT * FROM due) RETURNING order_id, kind, failures, generation"
        );
        let (locked_until, now) = (until.unix_ms(), Timestamp::now().unix_ms());
        let claim = sqlx::query_as(AssertSqlSafe(claim))
            .bind(locked_until)
            .bind(lane as i64)
            .bind(now)
            .bind(count as i64);
        let rows: Vec<(String, String, i64, i64)> = claim.fetch_all(&mut *transaction).await?;
        transaction.commit().await?;
        let claimed = |(order_id, kind, failures, generation)| Claimed {
            order_id,
            kind,
            failures,
            generation,
            locked_until,
        };
        Ok(rows.into_iter().map(claimed).collect())
    }
}

/// It changes nothing if the lock has run out and passed to another worker.
async fn record(
    connection: &mut AnyConnection,
    Finished { step, again_at, error }: &Finished,
) -> Result<()> {
    let of_step = |sql: &'static str| {
        sqlx::query(sql)
            .bind(&*step.order_id)
            .bind(&*step.kind)
            .bind(step.locked_until)
            .bind(step.generation)
    };
    let delete = "DELETE FROM steps WHERE order_id = $1 AND kind = $2 AND locked_until = $3 AND generation = $4";
    if again_at.is_none() && of_step(delete).execute(&mut *connection).await?.rows_affected() > 0 {
        return Ok(());
    }
    let unlock = "UPDATE steps SET locked_until = 0, due_at = CASE WHEN generation = $4 THEN $5 ELSE due_at END, \
                  failures = $6, last_error = $7 WHERE order_id = $1 AND kind = $2 AND locked_until = $3";
    (of_step(unlock).bind(again_at.map_or(0, Timestamp::unix_ms)))
        .bind(if error.is_some() { step.failures + 1 } else { 0 })
        .bind(error.as_deref().unwrap_or_default().replace('\0', ""))
        .execute(connection)
        .await?;
    Ok(())
}
