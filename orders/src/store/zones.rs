//! What a zone's coordinator reads, and what it reports in the first database.

use std::collections::BTreeSet;

use hexrank_client::{Id, Timestamp};

use super::databases::Store;
use super::sql::{from_json, to_json};
use crate::error::Result;
use crate::model::{Order, OrderId, ZoneReport};

impl Store {
    pub async fn zones_with_waiting_orders(&self) -> Result<BTreeSet<Id>> {
        let select = "SELECT DISTINCT waits_in FROM orders WHERE waits_in IS NOT NULL";
        let mut zones = BTreeSet::new();
        for shard in &self.shards {
            let names: Vec<String> = sqlx::query_scalar(select).fetch_all(&shard.readers).await?;
            zones.extend(names.into_iter().flat_map(Id::new));
        }
        Ok(zones)
    }

    /// Returns the zone's oldest orders that wait for an offer.
    pub async fn waiting_orders(&self, zone: &Id, limit: usize) -> Result<Vec<Order>> {
        let select = "SELECT record FROM orders WHERE waits_in = $1 ORDER BY order_id LIMIT $2";
        let mut records: Vec<String> = Vec::new();
        for shard in &self.shards {
            let query =
                sqlx::query_scalar::<_, String>(select).bind(zone.as_str()).bind(limit as i64);
            records.extend(query.fetch_all(&shard.readers).await?);
        }
        let mut orders: Vec<Order> = records.into_iter().map(from_json).collect::<Result<_>>()?;
        orders.sort_by(|a, b| a.order_id.cmp(&b.order_id));
        orders.truncate(limit);
        Ok(orders)
    }

    pub async fn count_placed(&self, zone: &Id, since: Timestamp) -> Result<i64> {
        let select = "SELECT COUNT(*) FROM orders WHERE zone = $1 AND order_id >= $2";
        let mut count = 0;
        for shard in &self.shards {
            let query = sqlx::query_scalar::<_, i64>(select).bind(zone.as_str());
            count += query.bind(OrderId::lowest_at(since)).fetch_one(&shard.readers).await?;
        }
        Ok(count)
    }

    pub async fn report_zone(&self, report: &ZoneReport) -> Result<()> {
        let upsert =
            "INSERT INTO zones VALUES ($1, $2) ON CONFLICT (zone) DO UPDATE SET record = $2";
        let query = sqlx::query(upsert).bind(report.zone.as_str()).bind(to_json(report));
        Ok(query.execute(&self.shards[0].writers).await.map(drop)?)
    }

    /// Returns the zones' reports by name, starting with `first`.
    pub async fn zone_reports(&self, first: &str, limit: usize) -> Result<Vec<ZoneReport>> {
        let select = "SELECT record FROM zones WHERE zone >= $1 ORDER BY zone LIMIT $2";
        let query = sqlx::query_scalar::<_, String>(select).bind(first).bind(limit as i64);
        query.fetch_all(&self.shards[0].readers).await?.into_iter().map(from_json).collect()
    }
}
