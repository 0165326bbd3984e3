//! The log of routing decisions, which is kept in the first database.

use std::fmt;
use std::str::FromStr;

use hexrank_client::{Id, Timestamp};
use sqlx::Any;
use sqlx::any::AnyArguments;
use sqlx::query::QueryScalar;

use super::databases::Store;
use super::shipment_writer::ShipmentRow;
use super::sql::{first_from_json, from_json};
use crate::error::{Failure, Result, require_text};
use crate::routing::shipment::{Shipment, ShipmentKey};

/// A place in the list of shipments. It is written as its time in milliseconds, a colon and its key.
pub struct ShipmentCursor {
    decided_at_ms: i64,
    key: String,
}

impl ShipmentCursor {
    pub fn at(shipment: &Shipment) -> Self {
        let key = shipment.order.key().as_str().to_owned();
        Self { decided_at_ms: shipment.decided_at.unix_ms(), key }
    }
}

impl fmt::Display for ShipmentCursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.decided_at_ms, self.key)
    }
}

impl FromStr for ShipmentCursor {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self> {
        let read = || {
            let (time, key) = text.split_once(':')?;
            require_text("after", key, ShipmentKey::MAX_LEN).ok()?;
            Some(Self { decided_at_ms: time.parse().ok()?, key: key.to_owned() })
        };
        read().ok_or_else(|| Failure::invalid("after must be the next of an earlier page"))
    }
}

/// Sums over the decisions of a span of time. All but the first three count only what is being
/// shipped.
pub struct ShipmentTotals {
    pub decisions: i64,
    pub unfilled: i64,
    pub conflicts: i64,
    pub shipped: i64,
    pub splits: i64,
    pub fallbacks: i64,
    pub shipping_minor: i64,
    pub on_time_ppm: i64,
    pub delivered: i64,
    pub delivered_on_time: i64,
    pub delivered_on_time_ppm: i64,
}

impl Store {
    pub async fn shipment(&self, key: ShipmentKey) -> Result<Option<Shipment>> {
        first_from_json(self.shards[0].lookups.shipment.submit((key,)).await?)
    }

    /// Returns up to two of the shipments that shops have under this order id.
    pub async fn shops_shipments(&self, order_id: &Id) -> Result<Vec<Shipment>> {
        let select = "SELECT record FROM shipments WHERE shop_order_id = $1 LIMIT 2";
        self.shipments(sqlx::query_scalar(select).bind(order_id.as_str())).await
    }

    /// Writes a version of a shipment. Returns false unless the stored version is the one before,
    /// or there is none.
    pub async fn write_shipment(&self, shipment: &Shipment) -> Result<bool> {
        self.shards[0].shipments.submit(ShipmentRow::new(shipment)).await
    }

    /// Lists one shop's shipments, or else everybody's, newest first.
    pub async fn list_shipments(
        &self,
        shop: Option<&Id>,
        after: Option<&ShipmentCursor>,
        limit: usize,
    ) -> Result<Vec<Shipment>> {
        let select = match shop {
            Some(_) => {
                "SELECT record FROM shipments WHERE shop = $1 AND (decided_at, order_id) < ($2, $3) ORDER BY decided_at DESC, order_id DESC LIMIT $4"
            }
            None => {
                "SELECT record FROM shipments WHERE $1 = '' AND (decided_at, order_id) < ($2, $3) ORDER BY decided_at DESC, order_id DESC LIMIT $4"
            }
        };
        let (time, key) = after.map_or((i64::MAX, ""), |after| (after.decided_at_ms, &after.key));
        let query = sqlx::query_scalar(select).bind(shop.map_or("", Id::as_str));
        self.shipments(query.bind(time).bind(key).bind(limit as i64)).await
    }

    pub async fn shipments_for_review(&self, after: &str, limit: usize) -> Result<Vec<Shipment>> {
        let select = "SELECT record FROM shipments WHERE needs_review = 1 AND order_id > $1 ORDER BY order_id LIMIT $2";
        self.shipments(sqlx::query_scalar(select).bind(after).bind(limit as i64)).await
    }

    pub async fn due_shipments(&self, now: Timestamp, limit: usize) -> Result<Vec<Shipment>> {
        let select = "SELECT record FROM shipments WHERE due_at <= $1 ORDER BY due_at LIMIT $2";
        self.shipments(sqlx::query_scalar(select).bind(now.unix_ms()).bind(limit as i64)).await
    }

    /// Deletes the decisions that were made before `time`, but for those that await a review or
    /// whose hold must still be seen to. It takes a page at a time, so that no write waits long.
    pub async fn delete_shipments_before(&self, time: Timestamp) -> Result<()> {
        let delete = "DELETE FROM shipments WHERE due_at IS NULL AND order_id IN (SELECT order_id FROM shipments \
            WHERE decided_at < $1 AND due_at IS NULL AND needs_review = 0 ORDER BY decided_at LIMIT 500)";
        let delete = || sqlx::query(delete).bind(time.unix_ms()).execute(&self.shards[0].writers);
        while delete().await?.rows_affected() > 0 {}
        Ok(())
    }

    async fn shipments(
        &self,
        query: QueryScalar<'_, Any, String, AnyArguments>,
    ) -> Result<Vec<Shipment>> {
        query.fetch_all(&self.shards[0].readers).await?.into_iter().map(from_json).collect()
    }

    pub async fn shipment_totals(
        &self,
        since: Timestamp,
        until: Timestamp,
    ) -> Result<ShipmentTotals> {
        let select = "SELECT status, COUNT(*), CAST(SUM(had_conflict) AS BIGINT), CAST(SUM(is_split) AS BIGINT), \
                      CAST(SUM(is_fallback) AS BIGINT), CAST(SUM(shipping_minor) AS BIGINT), CAST(SUM(on_time_ppm) AS BIGINT), \
                      CAST(SUM(COALESCE(was_on_time, 0)) AS BIGINT) FROM shipments WHERE decided_at BETWEEN $1 AND $2 GROUP BY status";
        type Row = (String, i64, i64, i64, i64, i64, i64, i64);
        let rows: Vec<Row> = sqlx::query_as(select)
            .bind(since.unix_ms())
            .bind(until.unix_ms())
            .fetch_all(&self.shards[0].reports)
            .await?;
        let sum = |statuses: &[&str], figure: fn(&Row) -> i64| {
            rows.iter()
                .filter(|row| statuses.is_empty() || statuses.contains(&&*row.0))
                .map(figure)
                .sum()
        };
        let shipped = ["reserved", "unreserved", "confirmed", "delivered"];
        Ok(ShipmentTotals {
            decisions: sum(&[], |row| row.1),
            unfilled: sum(&["unfilled"], |row| row.1),
            conflicts: sum(&[], |row| row.2),
            shipped: sum(&shipped, |row| row.1),
            splits: sum(&shipped, |row| row.3),
            fallbacks: sum(&shipped, |row| row.4),
            shipping_minor: sum(&shipped, |row| row.5),
            on_time_ppm: sum(&shipped, |row| row.6),
            delivered: sum(&["delivered"], |row| row.1),
            delivered_on_time: sum(&["delivered"], |row| row.7),
            delivered_on_time_ppm: sum(&["delivered"], |row| row.6),
        })
    }

    /// Returns the latency that `slower` of the decisions in the span exceeded.
    pub async fn shipment_latency_us(
        &self,
        since: Timestamp,
        until: Timestamp,
        slower: i64,
    ) -> Result<Option<i64>> {
        let select = "SELECT latency_us FROM shipments WHERE decided_at BETWEEN $1 AND $2 ORDER BY latency_us DESC LIMIT 1 OFFSET $3";
        let query =
            sqlx::query_scalar(select).bind(since.unix_ms()).bind(until.unix_ms()).bind(slower);
        Ok(query.fetch_optional(&self.shards[0].reports).await?)
    }

    /// Returns each carrier's number of deliveries, and how many of them were on time.
    pub async fn deliveries_by_carrier(&self, since: Timestamp) -> Result<Vec<(String, i64, i64)>> {
        let select = "SELECT carrier_id, COUNT(*), CAST(SUM(was_on_time) AS BIGINT) FROM shipments \
                      WHERE was_on_time IS NOT NULL AND decided_at >= $1 AND carrier_id IS NOT NULL GROUP BY carrier_id";
        Ok(sqlx::query_as(select).bind(since.unix_ms()).fetch_all(&self.shards[0].reports).await?)
    }

    /// Returns the number of decisions that an override changed, and their total cost.
    pub async fn override_effects(&self, override_id: &Id) -> Result<(i64, i64)> {
        let select = "SELECT COUNT(*), CAST(COALESCE(SUM(cost_minor), 0) AS BIGINT) FROM override_effects WHERE override_id = $1";
        Ok(sqlx::query_as(select)
            .bind(override_id.as_str())
            .fetch_one(&self.shards[0].reports)
            .await?)
    }
}
