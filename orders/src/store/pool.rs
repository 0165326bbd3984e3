//! A pool of connections on which every wait has a limit.
//!
//! The pool of sqlx pings each connection that comes back, with no limit, so connections that fall
//! silent in a failover use it up for good. This one takes a connection back only if its last
//! statement was answered. When one is found dead, it drops all the others that are as old.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, FutureExt, TryFutureExt};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use sqlx::any::{AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::{Any, Either, Error, Execute, Executor, SqlStr};
use sqlx_core::any::AnyConnectionBackend;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::timeout;

use super::connect::Address;
use super::sql::Dialect;

/// A firewall may have forgotten a connection that has been idle for longer.
const MAX_IDLE: Duration = Duration::from_secs(60);
/// SQLite's connections cannot fall silent, so its limit only has to catch a disk that hangs.
const SQLITE_TIME_LIMIT: Duration = Duration::from_secs(20);
/// Reports and operators' searches may read many rows.
const REPORT_TIME_LIMIT: Duration = Duration::from_secs(120);

type Answer = Either<AnyQueryResult, AnyRow>;

#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    address: Address,
    time_limit: Duration,
    permits: Arc<Semaphore>,
    idle: Mutex<Vec<(Session, Instant)>>,
    /// It rises whenever a connection is found dead. All pools of one database share it.
    generation: watch::Sender<u64>,
}

struct Session {
    backend: Box<dyn AnyConnectionBackend>,
    generation: u64,
}

/// A connection on loan. If it is dropped in a transaction it is closed, which rolls that back.
pub struct Connection {
    pool: Pool,
    /// It is taken out for each statement, so that one which is given up closes the connection.
    session: Option<Session>,
    is_in_transaction: bool,
    _permit: OwnedSemaphorePermit,
}

/// The pools of one database.
pub struct Pools {
    pub readers: Pool,
    /// On SQLite this pool has one connection, so that writers queue here and not on a busy file.
    pub writers: Pool,
    pub reports: Pool,
}

impl Pools {
    pub fn new(address: &Address, time_limit: Duration) -> Self {
        let generation = watch::Sender::new(0);
        let pool = |size, time_limit| {
            let (address, generation, permits) =
                (address.clone(), generation.clone(), Arc::new(Semaphore::new(size)));
            Pool(Arc::new(Shared {
                address,
                time_limit,
                permits,
                idle: Mutex::default(),
                generation,
            }))
        };
        let reports = pool(3, REPORT_TIME_LIMIT);
        match address.dialect() {
            Dialect::Sqlite => Self {
                readers: pool(4, SQLITE_TIME_LIMIT),
                writers: pool(1, SQLITE_TIME_LIMIT),
                reports,
            },
            Dialect::Postgres => {
                let both = pool(12, time_limit);
                Self { readers: both.clone(), writers: both, reports }
            }
        }
    }
}

fn timed_out() -> Error {
    std::io::Error::new(ErrorKind::TimedOut, "it did not answer in time").into()
}

/// Returns true if a new connection might do better. A server that is read-only may be a former
/// primary, whose name now leads to another.
pub fn is_connection_lost(error: &Error) -> bool {
    match error {
        Error::Io(_) | Error::Protocol(_) | Error::Tls(_) => true,
        Error::Database(cause) => {
            cause.try_downcast_ref::<sqlx::postgres::PgDatabaseError>().is_some_and(|cause| {
                ["08", "57P", "25006", "25P03"].iter().any(|start| cause.code().starts_with(start))
            })
        }
        _ => false,
    }
}

impl Pool {
    async fn acquire(&self) -> Result<Connection, Error> {
        let Shared { address, time_limit, permits, idle, generation } = &*self.0;
        let permit = timeout(*time_limit, permits.clone().acquire_owned())
            .await
            .map_err(|_| Error::PoolTimedOut)?;
        let (_permit, generation) = (permit.expect("it is never closed"), *generation.borrow());
        let reused = {
            let mut idle = idle.lock();
            idle.retain(|(session, since)| {
                session.generation == generation && since.elapsed() < MAX_IDLE
            });
            idle.pop()
        };
        let session = match reused {
            Some((session, _)) => session,
            None => {
                let backend = timeout(*time_limit, address.connect(*time_limit))
                    .await
                    .map_err(|_| timed_out())??;
                Session { backend, generation }
            }
        };
        Ok(Connection {
            pool: self.clone(),
            session: Some(session),
            is_in_transaction: false,
            _permit,
        })
    }

    async fn run<'q>(&self, query: impl Execute<'q, Any>) -> Result<Vec<Answer>, Error> {
        self.acquire().await?.run(query).await
    }

    pub async fn begin(&self) -> Result<Connection, Error> {
        self.begin_with_settings("BEGIN").await
    }

    /// Begins a transaction for which many callers wait, and which therefore waits for no lock for
    /// long.
    pub async fn begin_batch(&self) -> Result<Connection, Error> {
        self.begin_with_settings("BEGIN; SET LOCAL lock_timeout = 1000").await
    }

    async fn begin_with_settings(&self, on_postgres: &'static str) -> Result<Connection, Error> {
        let mut connection = self.acquire().await?;
        connection.is_in_transaction = true;
        let begin = if self.0.address.dialect() == Dialect::Postgres {
            on_postgres
        } else {
            "BEGIN IMMEDIATE"
        };
        connection.run(sqlx::raw_sql(begin)).await.map(|_| connection)
    }
}

impl Connection {
    pub async fn commit(mut self) -> Result<(), Error> {
        self.run(sqlx::raw_sql("COMMIT")).await.map(|_| self.is_in_transaction = false)
    }

    async fn run<'q>(&mut self, mut query: impl Execute<'q, Any>) -> Result<Vec<Answer>, Error> {
        let (arguments, is_persistent) =
            (query.take_arguments().map_err(Error::Encode)?, query.persistent());
        let mut session = self.session.take().ok_or_else(timed_out)?;
        let Shared { time_limit, generation, .. } = &*self.pool.0;
        let (own, mut generations) = (session.generation, generation.subscribe());
        let answers =
            session.backend.fetch_many(query.sql(), is_persistent, arguments).try_collect();
        // A report's own limit is long, so it ends when another connection is found dead.
        let outdated = generations.wait_for(|current| *current != own).map(drop);
        let outcome = tokio::select! {
            answers = timeout(*time_limit, answers) => answers.unwrap_or_else(|_| Err(timed_out())),
            () = outdated, if *time_limit == REPORT_TIME_LIMIT => Err(timed_out()),
        };
        if outcome.as_ref().is_err_and(is_connection_lost) {
            generation.send_if_modified(|current| {
                std::mem::replace(current, (own + 1).max(*current)) == own
            });
        } else {
            self.session = Some(session);
        }
        outcome
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let session = self.session.take().filter(|_| !self.is_in_transaction);
        self.pool.0.idle.lock().extend(session.map(|session| (session, Instant::now())));
    }
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Pool")
    }
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Connection")
    }
}

/// Lets sqlx's queries run on a type that `$run` gets their answers from.
macro_rules! executor {
    ($target:ty, $run:path) => {
        impl<'c> Executor<'c> for $target {
            type Database = Any;

            fn fetch_many<'e, 'q: 'e, E: 'q + Execute<'q, Any>>(
                self,
                query: E,
            ) -> BoxStream<'e, Result<Answer, Error>>
            where
                'c: 'e,
            {
                $run(self, query)
                    .map_ok(|answers| stream::iter(answers).map(Ok))
                    .try_flatten_stream()
                    .boxed()
            }

            fn fetch_optional<'e, 'q: 'e, E: 'q + Execute<'q, Any>>(
                self,
                query: E,
            ) -> BoxFuture<'e, Result<Option<AnyRow>, Error>>
            where
                'c: 'e,
            {
                $run(self, query)
                    .map_ok(|answers| answers.into_iter().find_map(Either::right))
                    .boxed()
            }

            fn prepare_with<'e>(
                self,
                _: SqlStr,
                _: &'e [AnyTypeInfo],
            ) -> BoxFuture<'e, Result<AnyStatement, Error>>
            where
                'c: 'e,
            {
                std::future::ready(Err(Error::Configuration(
                    "a statement is prepared as it is run".into(),
                )))
                .boxed()
            }
        }
    };
}

executor!(&'c Pool, Pool::run);
executor!(&'c mut Connection, Connection::run);
