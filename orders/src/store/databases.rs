//! Opens and migrates the databases. Each one is a shard.

use std::sync::Arc;
use std::time::Duration;

use hexrank_client::Timestamp;

use super::batcher::Batcher;
use super::commit::{Committer, Signals, Write, Written};
use super::connect::Address;
use super::lookup::Lookups;
use super::pool::{Pool, Pools};
use super::shipment_writer::{ShipmentRow, ShipmentWriter};
use super::sql::Dialect;
use crate::error::{Error, Failure, Result};
use crate::model::OrderId;
use crate::support::fingerprint::fingerprint;
use crate::support::health::Watch;

/// An order's id has two hexadecimal digits for its shard.
const MAX_SHARDS: usize = 256;

/// A write waits for a locked order for about 5 s in all, in pauses that double.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LAST_PAUSE: Duration = Duration::from_secs(3);
/// A command that is given no settings waits this long for each answer of PostgreSQL.
const USUAL_TIME_LIMIT: Duration = Duration::from_secs(30);

pub struct Store {
    pub shards: Vec<Shard>,
}

pub struct Shard {
    pub(super) readers: Pool,
    pub(super) writers: Pool,
    pub(super) reports: Pool,
    pub(super) dialect: Dialect,
    commits: Batcher<Arc<Write>, Written>,
    pub(super) writes: Watch,
    pub(super) shipments: Batcher<ShipmentRow, bool>,
    pub(super) lookups: Lookups,
    pub signals: Arc<Signals>,
}

/// Brings the databases' tables up to this release. The service does that as it starts, unless its
/// role may not.
pub async fn migrate(databases: &[String]) -> Result<(), Error> {
    Store::open(databases).await.map(drop)
}

impl Store {
    pub async fn open(urls: &[String]) -> Result<Self, Error> {
        Self::open_watched(urls, USUAL_TIME_LIMIT, &Watch::unlisted()).await
    }

    /// `writes` is told how each write of orders has ended.
    pub async fn open_watched(
        urls: &[String],
        time_limit: Duration,
        writes: &Watch,
    ) -> Result<Self, Error> {
        if !(1..=MAX_SHARDS).contains(&urls.len()) {
            return Err(Error::Config(format!("there must be 1 to {MAX_SHARDS} databases")));
        }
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
            let shard = Shard::open(url, time_limit, writes.clone())
                .await
                .map_err(|error| failed(error.to_string()))?;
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

    /// Fails unless every database takes a write.
    pub async fn check(&self) -> Result<()> {
        let upsert = "INSERT INTO facts VALUES ('checked_at', $1) ON CONFLICT (name) DO UPDATE SET value = $1";
        for shard in &self.shards {
            sqlx::query(upsert).bind(Timestamp::now().unix_ms()).execute(&shard.writers).await?;
        }
        Ok(())
    }
}

impl Shard {
    async fn open(url: &str, time_limit: Duration, writes: Watch) -> Result<Self, sqlx::Error> {
        let address = Address::parse(url)?;
        address.prepare(time_limit).await?;
        let Pools { readers, writers, reports } = Pools::new(&address, time_limit);
        let (dialect, signals) = (address.dialect(), Arc::<Signals>::default());
        Ok(Self {
            commits: Batcher::start(Committer {
                pool: writers.clone(),
                dialect,
                signals: signals.clone(),
            }),
            shipments: Batcher::start(ShipmentWriter { pool: writers.clone(), dialect }),
            lookups: Lookups::start(&readers, dialect),
            readers,
            writers,
            reports,
            dialect,
            signals,
            writes,
        })
    }

    /// Commits a write with the next batch. While another transaction has its order locked, it is
    /// tried again with later batches, so that nothing else waits for that order.
    pub(super) async fn commit(&self, write: Write) -> Result<Written> {
        let (write, mut pause) = (Arc::new(write), FIRST_PAUSE);
        loop {
            match self.commits.submit(write.clone()).await {
                Ok(written) if written.is_order_locked && pause <= LAST_PAUSE => {
                    tokio::time::sleep(pause).await
                }
                Ok(written) if written.is_order_locked => {
                    return Err(Failure::unavailable(
                        "the order",
                        "another transaction has it locked",
                    ));
                }
                outcome => return outcome,
            }
            pause *= 2;
        }
    }

    /// Stores the database's position among the shards unless it has one, and returns the position
    /// that is stored.
    async fn register_position(&self, position: i64) -> Result<i64, sqlx::Error> {
        let upsert = "INSERT INTO facts VALUES ('shard', $1) ON CONFLICT (name) DO UPDATE SET value = facts.value RETURNING value";
        Ok(sqlx::query_scalar(upsert).bind(position).fetch_all(&self.writers).await?[0])
    }
}
