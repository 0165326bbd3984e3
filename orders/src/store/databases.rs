//! Opens and migrates the databases. Each one is a shard.

use std::sync::Arc;
use std::time::Duration;

use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{AnyPool, AssertSqlSafe, SqlSafeStr};

use super::batcher::Batcher;
use super::commit::{Committer, Signals, Write, Written};
use super::lookup::Lookups;
use super::shipment_writer::{ShipmentRow, ShipmentWriter};
use super::sql::Dialect;
use crate::error::{Error, Failure, Result};
use crate::model::OrderId;
use crate::support::fingerprint::fingerprint;

/// A released migration never changes; a new one is added at the end.
const MIGRATIONS: [&str; 3] = [
    include_str!("../../migrations/0001_orders.sql"),
    include_str!("../../migrations/0002_routing.sql"),
    include_str!("../../migrations/0003_shops_and_retention.sql"),
];
/// An order's id has two hexadecimal digits for its shard.
const MAX_SHARDS: usize = 256;

/// An acknowledged order must survive a power cut, which the usual setting for WAL does not
/// promise. Erased details must not stay behind in free pages.
const SQLITE_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; \
    PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON";
/// Every statement is meant for an index. A plan that was made while the tables were small would
/// scan them.
const POSTGRES_SETTINGS: &str = "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET jit = off";

pub struct Store {
    pub shards: Vec<Shard>,
}

pub struct Shard {
    pub(super) readers: AnyPool,
    /// On SQLite this pool has one connection, so that writers queue here and not on a busy file.
    pub(super) writers: AnyPool,
    pub(super) dialect: Dialect,
    pub(super) commits: Batcher<Write, Written>,
    pub(super) shipments: Batcher<ShipmentRow, bool>,
    pub(super) lookups: Lookups,
    pub signals: Arc<Signals>,
}

impl Store {
    pub async fn open(urls: &[String]) -> Result<Self, Error> {
        if !(1..=MAX_SHARDS).contains(&urls.len()) {
            return Err(Error::Config(format!("there must be 1 to {MAX_SHARDS} databases")));
        }
        sqlx::any::install_default_drivers();
        let mut shards = Vec::new();
        for (number, url) in urls.iter().enumerate() {
            // A URL is not shown, since it may hold a password.
            let name = if url.contains('@') || url.contains('=') {
                format!("number {}", number + 1)
            } else {
                url.clone()
            };
            let failed =
                |cause: String| Error::Data(format!("cannot use the database {name}: {cause}"));
            let shard = Shard::open(url).await.map_err(|error| failed(error.to_string()))?;
            let position = (number * MAX_SHARDS + urls.len() - 1) as i64;
            match shard
                .register_position(position)
                .await
                .map_err(|error| failed(error.to_string()))? as usize
            {
                found if found == position as usize => shards.push(shard),
                found => {
                    let (number, count) = (found / MAX_SHARDS + 1, found % MAX_SHARDS + 1);
                    return Err(failed(format!(
                        "it was first used as number {number} of {count}, and must stay so"
                    )));
                }
            }
        }
        Ok(Self { shards })
    }

    /// Returns the shard that has a customer's orders, or a restaurant's copies.
    pub fn shard_number(&self, id: &hexrank_client::Id) -> usize {
        (fingerprint(id.as_str()) % self.shards.len() as u64) as usize
    }

    pub fn shard_of(&self, order_id: &OrderId) -> Result<&Shard> {
        self.shards.get(order_id.shard()).ok_or(Failure::NotFound("order"))
    }

    pub async fn is_from_first_release(&self) -> Result<bool> {
        let select = sqlx::query("SELECT value FROM facts WHERE name = 'is_from_first_release'");
        Ok(select.fetch_optional(&self.shards[0].readers).await?.is_some())
    }

    /// Fails unless every database answers.
    pub async fn check(&self) -> Result<()> {
        for shard in &self.shards {
            sqlx::query("SELECT 1").execute(&shard.readers).await?;
        }
        Ok(())
    }
}

impl Shard {
    async fn open(url: &str) -> Result<Self, sqlx::Error> {
        let is_postgres = url.starts_with("postgres://") || url.starts_with("postgresql://");
        let options: AnyConnectOptions =
            if is_postgres { url.parse()? } else { sqlite_url(url)?.parse()? };
        let pool = |connections| {
            let pool = AnyPoolOptions::new()
                .max_connections(connections)
                .acquire_timeout(Duration::from_secs(5));
            pool.test_before_acquire(false).after_connect(move |connection, _| {
                let set_up = if is_postgres { POSTGRES_SETTINGS } else { SQLITE_SETTINGS };
                Box::pin(async move { sqlx::raw_sql(set_up).execute(connection).await.map(drop) })
            })
        };
        // One connection is tried first, since the pool would retry until its timeout and then not
        // say why it failed.
        drop(<sqlx::AnyConnection as sqlx::Connection>::connect_with(&options).await?);
        let writers = pool(if is_postgres { 12 } else { 1 }).connect_with(options.clone()).await?;
        let serial = if is_postgres {
            "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
        } else {
            "INTEGER PRIMARY KEY"
        };
        let migrations = (1..).zip(MIGRATIONS).map(|(version, sql)| {
            let sql = AssertSqlSafe(sql.replace("{SERIAL}", serial)).into_sql_str();
            Migration::new(version, "orders".into(), MigrationType::Simple, sql, false)
        });
        Migrator::with_migrations(migrations.collect()).run(&writers).await?;
        let readers =
            if is_postgres { writers.clone() } else { pool(4).connect_with(options).await? };
        let (dialect, signals) = (
            if is_postgres { Dialect::Postgres } else { Dialect::Sqlite },
            Arc::<Signals>::default(),
        );
        let commits =
            Batcher::start(Committer { pool: writers.clone(), dialect, signals: signals.clone() });
        Ok(Self {
            shipments: Batcher::start(ShipmentWriter { pool: writers.clone(), dialect }),
            lookups: Lookups::start(&readers, dialect),
            readers,
            writers,
            dialect,
            commits,
            signals,
        })
    }

    /// Stores the database's position among the shards unless it has one, and returns the position
    /// that is stored.
    async fn register_position(&self, position: i64) -> Result<i64, sqlx::Error> {
        let upsert = "INSERT INTO facts VALUES ('shard', $1) ON CONFLICT (name) DO UPDATE SET value = facts.value RETURNING value";
        Ok(sqlx::query_scalar(upsert).bind(position).fetch_all(&self.writers).await?[0])
    }
}

/// Turns a path or a `sqlite:` URL into a URL that creates the file if need be.
fn sqlite_url(given: &str) -> Result<String, sqlx::Error> {
    let wrong = |cause: &str| sqlx::Error::Configuration(cause.into());
    let (path, query) = match given.strip_prefix("sqlite:") {
        Some(rest) => {
            let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
            (path.strip_prefix("//").unwrap_or(path).to_owned(), query)
        }
        None if given.contains("://") => {
            return Err(wrong("it must be a file, or a sqlite: or postgres: URL"));
        }
        None => (given.replace('%', "%25").replace('?', "%3F").replace('#', "%23"), ""),
    };
    if path == ":memory:" || query.contains("mode=memory") {
        return Err(wrong("a database in memory would lose orders; name a file"));
    }
    Ok(format!("sqlite:{path}?mode=rwc&{query}"))
}
