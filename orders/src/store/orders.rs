//! Orders: writing one with its event and its steps, and finding them again.

use futures_util::future::try_join_all;
use hexrank_client::Id;
use sqlx::AssertSqlSafe;

use super::{Due, Shard, Store, events, from_json, steps, to_json};
use crate::ordering::{Event, Order, OrderId, State};
use crate::problem::{Problem, Result};

pub enum Whose {
    Customer(Id),
    Restaurant(Id),
    Courier(Id),
    Anybody,
}

/// Which orders to list, newest first.
#[derive(Default)]
pub struct Selection {
    pub state: Option<State>,
    pub is_open: bool,
    pub has_alert: bool,
    pub after: Option<OrderId>,
    pub limit: usize,
}

impl Store {
    pub fn shard_of(&self, order_id: &OrderId) -> Result<&Shard> {
        self.shards.get(order_id.shard()).ok_or_else(|| Problem::not_found("order"))
    }

    pub async fn order(&self, order_id: &OrderId) -> Result<Order> {
        let select =
            sqlx::query_scalar::<_, String>("SELECT record FROM orders WHERE order_id = $1");
        let record = select
            .bind(order_id.as_str())
            .fetch_optional(&self.shard_of(order_id)?.readers)
            .await?;
        from_json(record.ok_or_else(|| Problem::not_found("order"))?)
    }

    pub async fn order_by_key(&self, customer_id: &Id, key: &str) -> Result<Option<Order>> {
        let select = "SELECT record FROM orders WHERE customer_id = $1 AND idempotency_key = $2";
        let select = sqlx::query_scalar::<_, String>(select).bind(customer_id.as_str()).bind(key);
        select
            .fetch_optional(&self.shards[self.number_for(customer_id)].readers)
            .await?
            .map(from_json)
            .transpose()
    }

    /// Writes all in one transaction. False if the customer has used the key for another order or,
    /// with `before`, if the order no longer has that state and version.
    pub async fn write(
        &self,
        before: Option<&Order>,
        order: &Order,
        event: &Event,
        due: Vec<Due>,
    ) -> Result<bool> {
        let write = match before {
            Some(_) => sqlx::query(
                "UPDATE orders SET state = $1, version = $2, courier_id = $3, is_open = $4, was_sent = $5, \
                 has_alert = $6, record = $7 WHERE order_id = $8 AND state = $9 AND version = $10",
            ),
            None => sqlx::query(
                "INSERT INTO orders (state, version, courier_id, is_open, was_sent, has_alert, record, order_id, \
                 customer_id, idempotency_key, restaurant_id) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) \
                 ON CONFLICT (customer_id, idempotency_key) DO NOTHING",
            ),
        };
        let write = (write.bind(order.state.to_string()).bind(order.version))
            .bind(order.courier_id().map(Id::to_string))
            .bind(i64::from(order.state.is_open()))
            .bind(i64::from(order.was_sent))
            .bind(i64::from(order.alert.is_some()))
            .bind(to_json(order))
            .bind(order.order_id.as_str());
        let write = match before {
            Some(before) => write.bind(before.state.to_string()).bind(before.version),
            None => write
                .bind(order.customer_id.as_str())
                .bind(&*order.key)
                .bind(order.restaurant_id.as_str()),
        };

        let shard = self.shard_of(&order.order_id)?;
        let mut transaction = shard.writers.begin().await?;
        if write.execute(&mut *transaction).await?.rows_affected() == 0 {
            transaction.rollback().await?;
            return Ok(false);
        }
        let lanes = steps::schedule(&mut transaction, &order.order_id, due).await?;
        events::append(&mut transaction, order, event).await?;
        transaction.commit().await?;
        shard.wake(lanes);
        shard.has_events.notify_one();
        Ok(true)
    }

    /// Brings the restaurant's copy up to this version, unless it is later.
    pub async fn copy_for_restaurant(&self, order: &Order) -> Result<()> {
        let upsert = "INSERT INTO restaurant_orders VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (order_id) \
                      DO UPDATE SET state = $3, version = $4, is_open = $5, record = $6 WHERE restaurant_orders.version < $4";
        (sqlx::query(upsert).bind(order.order_id.as_str()).bind(order.restaurant_id.as_str()))
            .bind(order.state.to_string())
            .bind(order.version)
            .bind(i64::from(order.state.is_open()))
            .bind(to_json(order))
            .execute(&self.shards[self.number_for(&order.restaurant_id)].writers)
            .await?;
        Ok(())
    }

    pub async fn orders(&self, whose: &Whose, selection: &Selection) -> Result<Vec<Order>> {
        let own = |id| std::slice::from_ref(&self.shards[self.number_for(id)]);
        let (shards, source, id) = match whose {
            Whose::Customer(id) => (own(id), "orders WHERE customer_id = $1", id.as_str()),
            Whose::Restaurant(id) if self.shards.len() > 1 => {
                (own(id), "restaurant_orders WHERE restaurant_id = $1", id.as_str())
            }
            Whose::Restaurant(id) => {
                (own(id), "orders WHERE restaurant_id = $1 AND was_sent = 1", id.as_str())
            }
            Whose::Courier(id) => (&self.shards[..], "orders WHERE courier_id = $1", id.as_str()),
            Whose::Anybody if selection.has_alert => {
                (&self.shards[..], "orders WHERE has_alert = 1 AND $1 = ''", "")
            }
            Whose::Anybody => (&self.shards[..], "orders WHERE $1 = ''", ""),
        };
        let open = if selection.is_open || selection.state.is_some_and(State::is_open) {
            "AND is_open = 1"
        } else {
            ""
        };
        // Only the fixed texts above go into the statement.
        let select = format!(
            "SELECT record FROM {source} {open} AND order_id < $2 AND $3 IN ('', state) ORDER BY order_id DESC LIMIT $4"
        );
        let pages = shards.iter().map(|shard| {
            (sqlx::query_scalar::<_, String>(AssertSqlSafe(select.clone())).bind(id))
                .bind(selection.after.as_ref().map_or("p", OrderId::as_str))
                .bind(selection.state.map(|state| state.to_string()).unwrap_or_default())
                .bind(selection.limit as i64)
                .fetch_all(&shard.readers)
        });
        let mut orders: Vec<Order> = try_join_all(pages)
            .await?
            .into_iter()
            .flatten()
            .map(from_json)
            .collect::<Result<_>>()?;
        orders.sort_by(|a, b| b.order_id.cmp(&a.order_id));
        orders.truncate(selection.limit);
        Ok(orders)
    }

    pub async fn open_order_ids(&self) -> Result<Vec<OrderId>> {
        let select = |shard: &Shard| {
            let readers = shard.readers.clone();
            async move {
                sqlx::query_scalar::<_, String>("SELECT order_id FROM orders WHERE is_open = 1")
                    .fetch_all(&readers)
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
