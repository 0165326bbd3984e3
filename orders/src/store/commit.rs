//! Writes orders and their steps. Everything that is waiting goes into one transaction, and shares
//! its sync.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use hexrank_client::{Id, Timestamp};
use serde::Serialize;
use sqlx::AssertSqlSafe;
use tokio::sync::Notify;

use super::batcher::BatchHandler;
use super::pool::{Connection, Pool};
use super::sql::{Dialect, to_json};
use crate::model::{Event, Order, OrderId, ScheduledStep, State, Step, WorkerPool};

type Result<T> = std::result::Result<T, sqlx::Error>;

pub enum Write {
    Change(Box<Change>),
    MakeDue(OrderId, Step),
    /// Records the steps that have been done, and locks up to `count` more.
    FinishAndLock {
        finished: Vec<FinishedStep>,
        worker_pool: WorkerPool,
        count: usize,
        until: Timestamp,
    },
    /// Brings the restaurant's copy up to this version of the order, unless it has a later one.
    Copy(Box<Order>),
}

pub struct Change {
    /// The state that the stored order must have, at the version before. It is `None` for a new
    /// order.
    pub from: Option<State>,
    pub order: Order,
    pub event: Event,
    pub due: Vec<ScheduledStep>,
}

#[derive(Default)]
pub struct Written {
    pub is_changed: bool,
    /// Nothing was written, since another transaction has the order locked.
    pub is_order_locked: bool,
    pub locked: Vec<LockedStep>,
    /// The finished steps that could not be recorded for the same reason.
    pub unrecorded: Vec<FinishedStep>,
}

/// A step that a worker has locked, and is to do.
#[derive(Clone)]
pub struct LockedStep {
    pub order_id: String,
    pub kind: String,
    pub failures: i64,
    generation: i64,
    locked_until: i64,
}

/// What came of one attempt at a step.
#[derive(Clone)]
pub struct FinishedStep {
    pub step: LockedStep,
    pub again_at: Option<Timestamp>,
    pub error: Option<String>,
}

/// Wakes this process's tasks when it has made a step due for a pool, or has added an event.
#[derive(Default)]
pub struct Signals {
    pub has_steps: [Notify; WorkerPool::ALL.len()],
    pub has_events: Notify,
}

pub struct Committer {
    pub pool: Pool,
    pub dialect: Dialect,
    pub signals: Arc<Signals>,
}

struct Batch<'a, 'c> {
    connection: &'c mut Connection,
    dialect: Dialect,
    writes: &'a [Arc<Write>],
    /// The orders that other transactions have locked, and that this batch leaves alone.
    locked_elsewhere: &'a HashSet<String>,
}

impl BatchHandler<Arc<Write>, Written> for Committer {
    const PAUSE: Duration = Duration::from_millis(2);

    async fn handle(&self, writes: &[Arc<Write>]) -> Result<Vec<Written>> {
        let (mut transaction, dialect) = (self.pool.begin_batch().await?, self.dialect);
        let locked_elsewhere = &Batch {
            connection: &mut transaction,
            dialect,
            writes,
            locked_elsewhere: &HashSet::new(),
        }
        .lock_orders()
        .await?;
        let mut batch = Batch { connection: &mut transaction, dialect, writes, locked_elsewhere };
        batch.record_finished().await?;
        let changed = batch.write_orders().await?;
        batch.append_events(&changed).await?;
        let worker_pools = batch.schedule(&changed).await?;
        batch.write_copies().await?;
        let mut answers = Vec::new();
        for write in writes {
            let mut written = Written::default();
            match &**write {
                Write::Change(change) => {
                    written.is_changed =
                        changed.iter().any(|other| std::ptr::eq(*other, &**change));
                    written.is_order_locked =
                        locked_elsewhere.contains(change.order.order_id.as_str());
                }
                Write::MakeDue(order_id, _) => {
                    written.is_order_locked = locked_elsewhere.contains(order_id.as_str())
                }
                Write::FinishAndLock { finished, worker_pool, count, until } => {
                    let unrecorded = finished
                        .iter()
                        .filter(|finished| locked_elsewhere.contains(&finished.step.order_id));
                    written.unrecorded = unrecorded.cloned().collect();
                    if *count > 0 {
                        written.locked = batch.lock_due(*worker_pool, *count, *until).await?;
                    }
                }
                Write::Copy(_) => {}
            }
            answers.push(written);
        }
        transaction.commit().await?;
        worker_pools
            .into_iter()
            .for_each(|worker_pool| self.signals.has_steps[worker_pool as usize].notify_one());
        if !changed.is_empty() {
            self.signals.has_events.notify_one();
        }
        Ok(answers)
    }
}

impl<'a> Batch<'a, '_> {
    /// Runs a statement on these rows, if there are any, and returns the order ids that it yields.
    async fn run(
        &mut self,
        columns: &'static str,
        statement: &'static str,
        rows: &[impl Serialize],
    ) -> Result<Vec<(String,)>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        self.dialect.with_rows(columns, statement, rows).fetch_all(&mut *self.connection).await
    }

    fn changes(&self) -> impl Iterator<Item = &'a Change> + use<'a> {
        let locked = self.locked_elsewhere;
        self.writes.iter().filter_map(move |write| match &**write {
            Write::Change(change) if !locked.contains(change.order.order_id.as_str()) => {
                Some(&**change)
            }
            _ => None,
        })
    }

    fn finished(&self) -> impl Iterator<Item = &'a FinishedStep> + use<'a> {
        let locked = self.locked_elsewhere;
        let all = self.writes.iter().flat_map(|write| match &**write {
            Write::FinishAndLock { finished, .. } => &finished[..],
            _ => &[],
        });
        all.filter(move |finished| !locked.contains(&finished.step.order_id))
    }

    fn made_due(&self) -> impl Iterator<Item = (&'a OrderId, Step)> + use<'a> {
        let locked = self.locked_elsewhere;
        self.writes.iter().filter_map(move |write| match &**write {
            Write::MakeDue(order_id, step) if !locked.contains(order_id.as_str()) => {
                Some((order_id, *step))
            }
            _ => None,
        })
    }

    /// Locks the rows of the batch's orders, which guard their steps too. It waits for none, and
    /// returns the ids of those that it could not lock.
    async fn lock_orders(&mut self) -> Result<HashSet<String>> {
        if self.dialect == Dialect::Sqlite {
            return Ok(HashSet::new());
        }
        let changed = self
            .changes()
            .filter(|change| change.from.is_some())
            .map(|change| change.order.order_id.as_str());
        let ids = changed
            .chain(self.finished().map(|finished| &*finished.step.order_id))
            .chain(self.made_due().map(|(id, _)| id.as_str()));
        let ids = Vec::from_iter(ids.map(|id| [id]));
        let lock = "SELECT order_id FROM orders WHERE order_id IN (SELECT * FROM given) EXCEPT SELECT * FROM \
    (SELECT order_id FROM orders WHERE order_id IN (SELECT * FROM given) FOR NO KEY UPDATE SKIP LOCKED) AS locked";
        Ok(self
            .run("order_id", lock, &ids)
            .await?
            .into_iter()
            .map(|(order_id,)| order_id)
            .collect())
    }

    /// Deletes or reschedules the steps that have been done. A step whose lock has run out and
    /// passed to another worker is left alone.
    async fn record_finished(&mut self) -> Result<()> {
        let done = self
            .finished()
            .filter(|finished| finished.again_at.is_none())
            .map(|finished| &finished.step);
        let done = Vec::from_iter(
            done.map(|step| (&step.order_id, &step.kind, step.locked_until, step.generation)),
        );
        let delete = "DELETE FROM steps WHERE (order_id, kind, locked_until, generation) IN (SELECT * FROM given)";
        self.run("order_id, kind, #locked_until, #generation", delete, &done).await?;

        let rows = Vec::from_iter(self.finished().map(|FinishedStep { step, again_at, error }| {
            let failures = if error.is_some() { step.failures + 1 } else { 0 };
            let (again_at, error) =
                (again_at.map_or(0, Timestamp::unix_ms), error.as_deref().unwrap_or_default());
            (
                &step.order_id,
                &step.kind,
                step.locked_until,
                step.generation,
                again_at,
                failures,
                error.replace('\0', ""),
            )
        }));
        let unlock = "UPDATE steps SET locked_until = 0, failures = given.failures, last_error = given.error, \
                      due_at = CASE WHEN steps.generation = given.generation THEN given.again_at ELSE due_at END FROM given \
                      WHERE steps.order_id = given.order_id AND steps.kind = given.kind AND steps.locked_until = given.locked_until";
        self.run(
            "order_id, kind, #locked_until, #generation, #again_at, #failures, error",
            unlock,
            &rows,
        )
        .await
        .map(drop)
    }

    /// Writes the orders, and returns the changes that took effect. Of two changes to one order,
    /// the second has lost the race.
    async fn write_orders(&mut self) -> Result<Vec<&'a Change>> {
        let mut seen = HashSet::new();
        let mut changes =
            Vec::from_iter(self.changes().filter(|change| seen.insert(&change.order.order_id)));
        // An insert waits for another instance's insert with the same key, so inserts are sorted,
        // against deadlock.
        changes.sort_by_key(|change| (&change.order.customer_id, &change.order.key));

        let old = changes.iter().filter_map(|Change { from, order, .. }| {
            let flags = [
                order.state.is_open(),
                order.was_sent,
                !order.alerts.is_empty(),
                order.is_erased(),
            ]
            .map(u8::from);
            let courier_id: Option<&Id> = order.courier_id();
            Some((
                &order.order_id,
                (*from)?,
                order.state,
                order.version,
                courier_id,
                order.delivery.waiting_since.map(|_| &order.zone),
                flags[0],
                flags[1],
                flags[2],
                flags[3],
                order.late_from().map(Timestamp::unix_ms),
                order.ended_at.map_or(0, Timestamp::unix_ms),
                to_json(order),
            ))
        });
        let update = "UPDATE orders SET state = given.state, version = given.version, courier_id = given.courier_id, waits_in = given.waits_in, \
                      is_open = given.is_open, was_sent = given.was_sent, has_alert = given.has_alert, is_erased = given.is_erased, \
             late_from = given.late_from, ended_at = given.ended_at, record = given.record \
                      FROM given WHERE orders.order_id = given.id AND orders.state = given.before \
                      AND orders.version = given.version - 1 RETURNING order_id";
        let columns = "id, before, state, #version, courier_id, waits_in, #is_open, #was_sent, #has_alert, #is_erased, \
             #late_from, #ended_at, record";
        let mut written = self.run(columns, update, &Vec::from_iter(old)).await?;

        let new = changes.iter().filter(|change| change.from.is_none()).map(
            |Change { order, .. }| {
                (
                    &order.order_id,
                    &order.customer_id,
                    &order.key,
                    &order.restaurant_id,
                    &order.zone,
                    order.state,
                    order.version,
                    order.promised_at.unix_ms(),
                    to_json(order),
                )
            },
        );
        let insert = "INSERT INTO orders (order_id, customer_id, idempotency_key, restaurant_id, zone, state, version, late_from, record) \
                      SELECT * FROM given WHERE true ON CONFLICT (customer_id, idempotency_key) DO NOTHING RETURNING order_id";
        let columns =
            "order_id, customer_id, key, restaurant_id, zone, state, #version, #late_from, record";
        written.extend(self.run(columns, insert, &Vec::from_iter(new)).await?);

        let written: HashSet<&str> = written.iter().map(|(order_id,)| &**order_id).collect();
        changes.retain(|change| written.contains(change.order.order_id.as_str()));
        Ok(changes)
    }

    async fn append_events(&mut self, changes: &[&Change]) -> Result<()> {
        let rows = changes.iter().map(|Change { order, event, .. }| {
            (
                &order.order_id,
                order.version,
                &order.restaurant_id,
                u8::from(event.is_status()),
                to_json(event),
            )
        });
        let insert = "INSERT INTO order_events (order_id, version, restaurant_id, is_status, record) SELECT * FROM given";
        self.run(
            "order_id, #version, restaurant_id, #is_status, record",
            insert,
            &Vec::from_iter(rows),
        )
        .await
        .map(drop)
    }

    /// Adds, moves and cancels steps. Returns the pools that have work now.
    async fn schedule(&mut self, changes: &[&'a Change]) -> Result<Vec<WorkerPool>> {
        let now = Timestamp::now();
        let following = changes
            .iter()
            .flat_map(|change| change.due.iter().map(|due| (&change.order.order_id, *due)));
        let all =
            following.chain(self.made_due().map(|(order_id, step)| (order_id, (step, Some(now)))));
        let all = BTreeMap::from_iter(all.map(|(order_id, (step, at))| {
            ((order_id, step.to_string()), (step.worker_pool(), at))
        }));

        let cancelled =
            Vec::from_iter(all.iter().filter(|(_, (_, at))| at.is_none()).map(|(key, _)| key));
        let delete = "DELETE FROM steps WHERE (order_id, kind) IN (SELECT * FROM given)";
        self.run("order_id, kind", delete, &cancelled).await?;

        let due = all.iter().filter_map(|((order_id, kind), (worker_pool, at))| {
            Some((order_id, kind, *worker_pool as u8, (*at)?.unix_ms()))
        });
        // A step is skipped if its order does not exist, which only a stray event from outside can
        // cause.
        let upsert = "INSERT INTO steps (order_id, kind, lane, due_at) SELECT * FROM given \
                      WHERE EXISTS (SELECT 1 FROM orders WHERE orders.order_id = given.order_id) \
                      ON CONFLICT (order_id, kind) DO UPDATE SET due_at = excluded.due_at, generation = steps.generation + 1";
        self.run("order_id, kind, #lane, #due_at", upsert, &Vec::from_iter(due)).await?;
        Ok(all
            .values()
            .filter(|(_, at)| at.is_some_and(|at| at <= now))
            .map(|(worker_pool, _)| *worker_pool)
            .collect())
    }

    async fn write_copies(&mut self) -> Result<()> {
        let mut copies = Vec::from_iter(self.writes.iter().filter_map(|write| {
            if let Write::Copy(order) = &**write { Some(order) } else { None }
        }));
        copies.sort_by_key(|order| (&order.order_id, -order.version));
        copies.dedup_by_key(|order| order.order_id.clone());
        let rows = copies.iter().map(|order| {
            (
                &order.order_id,
                &order.restaurant_id,
                order.state,
                order.version,
                u8::from(order.state.is_open()),
                to_json(order),
            )
        });
        let upsert = "INSERT INTO restaurant_orders SELECT * FROM given WHERE true ON CONFLICT (order_id) DO UPDATE \
                      SET state = excluded.state, version = excluded.version, is_open = excluded.is_open, \
                      record = excluded.record WHERE restaurant_orders.version < excluded.version";
        self.run(
            "order_id, restaurant_id, state, #version, #is_open, record",
            upsert,
            &Vec::from_iter(rows),
        )
        .await
        .map(drop)
    }

    /// Locks the steps that are due. It comes last in the transaction, and skips rows that are
    /// locked instead of waiting.
    async fn lock_due(
        &mut self,
        worker_pool: WorkerPool,
        count: usize,
        until: Timestamp,
    ) -> Result<Vec<LockedStep>> {
        let skip = if self.dialect == Dialect::Postgres { "FOR UPDATE SKIP LOCKED" } else { "" };
        let lock_due = format!(
            "WITH due AS MATERIALIZED (SELECT order_id, kind FROM steps WHERE lane = $2 AND due_at <= $3 AND \
             locked_until <= $3 ORDER BY due_at LIMIT $4 {skip}) UPDATE steps SET locked_until = $1 \
             WHERE (order_id, kind) IN (SELECT * FROM due) RETURNING order_id, kind, failures, generation"
        );
        let (locked_until, now) = (until.unix_ms(), Timestamp::now().unix_ms());
        let lock_due = sqlx::query_as(AssertSqlSafe(lock_due))
            .bind(locked_until)
            .bind(worker_pool as i64)
            .bind(now)
            .bind(count as i64);
        let rows: Vec<(String, String, i64, i64)> =
            lock_due.fetch_all(&mut *self.connection).await?;
        let locked = |(order_id, kind, failures, generation)| LockedStep {
            order_id,
            kind,
            failures,
            generation,
            locked_until,
        };
        Ok(rows.into_iter().map(locked).collect())
    }
}
