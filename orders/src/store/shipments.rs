//! The log of routing decisions, which is kept in the first database.

use hexrank_client::{Id, Timestamp};
use sqlx::Any;
use sqlx::any::AnyArguments;
use sqlx::query::QueryScalar;

use super::databases::Store;
use super::shipment_writer::ShipmentRow;
use super::sql::{first_from_json, from_json};
use crate::error::Result;
use crate::routing::shipment::Shipment;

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
    pub async fn shipment(&self, order_id: &Id) -> Result<Option<Shipment>> {
        first_from_json(self.shards[0].lookups.shipment.submit((order_id.clone(),)).await?)
    }

    /// Writes a version of a shipment. Returns false unless the stored version is the one before,
    /// or there is none.
    pub async fn write_shipment(&self, shipment: &Shipment) -> Result<bool> {
        self.shards[0].shipments.submit(ShipmentRow::new(shipment)).await
    }

    /// Lists shipments, newest first. It starts at `time` or, given `order_id`, after the shipment
    /// with that time and id.
    pub async fn shipments_before(
        &self,
        time: Timestamp,
        order_id: Option<&Id>,
        limit: usize,
    ) -> Result<Vec<Shipment>> {
        let select = "SELECT record FROM shipments WHERE (decided_at, order_id) < ($1, $2) ORDER BY decided_at DESC, order_id DESC LIMIT $3";
        let query = sqlx::query_scalar(select).bind(time.unix_ms() + i64::from(order_id.is_none()));
        self.shipments(query.bind(order_id.map_or("", Id::as_str)).bind(limit as i64)).await
    }

    pub async fn shipments_for_review(&self, after: &str, limit: usize) -> Result<Vec<Shipment>> {
        let select = "SELECT record FROM shipments WHERE needs_review = 1 AND order_id > $1 ORDER BY order_id LIMIT $2";
        self.shipments(sqlx::query_scalar(select).bind(after).bind(limit as i64)).await
    }

    pub async fn due_shipments(&self, now: Timestamp, limit: usize) -> Result<Vec<Shipment>> {
        let select = "SELECT record FROM shipments WHERE due_at <= $1 ORDER BY due_at LIMIT $2";
        self.shipments(sqlx::query_scalar(select).bind(now.unix_ms()).bind(limit as i64)).await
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
            .fetch_all(&self.shards[0].readers)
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
        Ok(query.fetch_optional(&self.shards[0].readers).await?)
    }

    /// Returns each carrier's number of deliveries, and how many of them were on time.
    pub async fn deliveries_by_carrier(&self, since: Timestamp) -> Result<Vec<(String, i64, i64)>> {
        let select = "SELECT carrier_id, COUNT(*), CAST(SUM(was_on_time) AS BIGINT) FROM shipments \
                      WHERE was_on_time IS NOT NULL AND decided_at >= $1 AND carrier_id IS NOT NULL GROUP BY carrier_id";
        Ok(sqlx::query_as(select).bind(since.unix_ms()).fetch_all(&self.shards[0].readers).await?)
    }

    /// Returns the number of decisions that an override changed, and their total cost.
    pub async fn override_effects(&self, override_id: &Id) -> Result<(i64, i64)> {
        let select = "SELECT COUNT(*), CAST(COALESCE(SUM(cost_minor), 0) AS BIGINT) FROM override_effects WHERE override_id = $1";
        Ok(sqlx::query_as(select)
            .bind(override_id.as_str())
            .fetch_one(&self.shards[0].readers)
            .await?)
    }
}
