//! Writes an order with its event and its steps, and finds orders again.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use hexrank_client::{Courier, Id, Timestamp};
use sqlx::AssertSqlSafe;

use super::commit::{Change, Write};
use super::databases::{Shard, Store};
use super::sql::{first_from_json, from_json};
use crate::error::{Failure, Result};
use crate::model::{Event, Order, OrderId, ScheduledStep, State};

impl Store {
    pub async fn order(&self, order_id: &OrderId) -> Result<Order> {
        let found = self.shard_of(order_id)?.lookups.order.submit((order_id.clone(),)).await?;
        first_from_json(found)?.ok_or(Failure::NotFound("order"))
    }

    pub async fn order_by_key(&self, customer_id: &Id, key: &str) -> Result<Option<Order>> {
        let lookups = &self.shards[self.shard_number(customer_id)].lookups;
        first_from_json(lookups.order_by_key.submit((customer_id.clone(), key.to_owned())).await?)
    }

    /// Returns the state of each of the customer's open orders.
    pub async fn open_states(&self, customer_id: &Id) -> Result<Vec<String>> {
        self.shards[self.shard_number(customer_id)]
            .lookups
            .open_states
            .submit((customer_id.clone(),))
            .await
    }

    /// Returns the courier's open orders, in the sequence in which they were offered. Returns
    /// `None` if the courier has a job that is not an order assigned to them.
    pub async fn orders_held_by(&self, courier: &Courier) -> Result<Option<Vec<Order>>> {
        let mut orders = Vec::new();
        for job_id in &courier.jobs {
            let Ok(order_id) = job_id.as_str().parse() else { return Ok(None) };
            match self.order(&order_id).await {
                Ok(order) if !order.state.is_open() => {}
                Ok(order) if order.courier_id() == Some(&courier.courier_id) => orders.push(order),
                Ok(_) | Err(Failure::NotFound(_)) => return Ok(None),
                Err(failure) => return Err(failure),
            }
        }
        orders.sort_by_key(|order| order.delivery.last_offer);
        Ok(Some(orders))
    }

    /// Writes an order, its event and its steps in one transaction. Returns false if the customer
    /// has used a new order's key already, or if the stored order no longer has the state `from`
    /// and the version before.
    pub async fn write(
        &self,
        from: Option<State>,
        order: Order,
        event: Event,
        due: Vec<ScheduledStep>,
    ) -> Result<bool> {
        let shard = self.shard_of(&order.order_id)?;
        let change = Box::new(Change { from, order, event, due });
        let written = shard.commit(Write::Change(change)).await;
        if !matches!(written, Err(Failure::Unavailable { what: "the order", .. })) {
            shard.writes.note(&written);
        }
        Ok(written?.is_changed)
    }

    pub async fn copy_for_restaurant(&self, order: Order) -> Result<()> {
        let shard = &self.shards[self.shard_number(&order.restaurant_id)];
        shard.commit(Write::Copy(Box::new(order))).await.map(drop)
    }

    /// Returns up to `limit` orders from each database that ended before `time`, and still have
    /// their personal details. One that the first release ended counts from its placement.
    pub async fn unerased_orders(&self, time: Timestamp, limit: usize) -> Result<Vec<Order>> {
        let mut records = Vec::new();
        for shard in &self.shards {
            for ended in ["ended_at = 0", "ended_at BETWEEN 1 AND $1"] {
                let select = format!(
                    "SELECT record FROM orders WHERE is_open = 0 AND is_erased = 0 AND {ended} AND order_id < $2 AND $1 = $1 \
                 ORDER BY ended_at, order_id LIMIT $3"
                );
                let query =
                    sqlx::query_scalar::<_, String>(AssertSqlSafe(select)).bind(time.unix_ms());
                let query = query.bind(OrderId::lowest_at(time)).bind(limit as i64);
                records.extend(query.fetch_all(&shard.readers).await?);
            }
        }
        records.into_iter().map(from_json).collect()
    }

    /// Returns the orders that a restaurant has been sent, from `oldest` on, and at most `limit` from
    /// each database. It reads the orders themselves, since a copy may not have been made yet.
    pub async fn sent_orders_from(
        &self,
        restaurant_id: &Id,
        oldest: &OrderId,
        limit: usize,
    ) -> Result<Vec<Order>> {
        let select = "SELECT record FROM orders WHERE restaurant_id = $1 AND was_sent = 1 AND order_id >= $2 ORDER BY order_id DESC LIMIT $3";
        let pages = self.shards.iter().map(|shard| {
            let query = sqlx::query_scalar::<_, String>(select).bind(restaurant_id.as_str());
            query.bind(oldest.as_str()).bind(limit as i64).fetch_all(&shard.readers)
        });
        try_join_all(pages).await?.into_iter().flatten().rev().map(from_json).collect()
    }

    /// Counts the open orders by zone, and within each zone by state.
    pub async fn count_open_orders(&self) -> Result<BTreeMap<String, BTreeMap<String, i64>>> {
        let select =
            "SELECT zone, state, COUNT(*) FROM orders WHERE is_open = 1 GROUP BY zone, state";
        let mut zones = BTreeMap::<String, BTreeMap<String, i64>>::new();
        for shard in &self.shards {
            let rows: Vec<(String, String, i64)> =
                sqlx::query_as(select).fetch_all(&shard.reports).await?;
            for (zone, state, count) in rows {
                *zones.entry(zone).or_default().entry(state).or_default() += count;
            }
        }
        Ok(zones)
    }

    pub async fn open_order_ids(&self) -> Result<Vec<OrderId>> {
        let select = |shard: &Shard| {
            let reports = shard.reports.clone();
            async move {
                sqlx::query_scalar::<_, String>("SELECT order_id FROM orders WHERE is_open = 1")
                    .fetch_all(&reports)
                    .await
            }
        };
        try_join_all(self.shards.iter().map(select))
            .await?
            .into_iter()
            .flatten()
            .map(|id| id.parse())
            .collect()
    }
}
