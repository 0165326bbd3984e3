//! Each order's history.

use hexrank_client::Id;
use sqlx::AnyConnection;

use super::{Shard, Store, from_json, to_json};
use crate::ordering::{Event, Order, OrderId};
use crate::problem::{Problem, Result};

pub(super) async fn append(
    connection: &mut AnyConnection,
    order: &Order,
    event: &Event,
) -> Result<()> {
    let insert = "INSERT INTO order_events (order_id, version, restaurant_id, is_status, record) VALUES ($1, $2, $3, $4, $5)";
    (sqlx::query(insert).bind(order.order_id.as_str()).bind(order.version))
        .bind(order.restaurant_id.as_str())
        .bind(i64::from(event.is_status()))
        .bind(to_json(event))
        .execute(connection)
        .await?;
    Ok(())
}

impl Store {
    /// Those after `version`, oldest first.
    pub async fn events(&self, order_id: &OrderId, version: i64) -> Result<Vec<Event>> {
        let select =
            "SELECT record FROM order_events WHERE order_id = $1 AND version > $2 ORDER BY version";
        let select = sqlx::query_scalar::<_, String>(select).bind(order_id.as_str()).bind(version);
        select
            .fetch_all(&self.shard_of(order_id)?.readers)
            .await?
            .into_iter()
            .map(from_json)
            .collect()
    }
}

impl Shard {
    pub async fn last_event_seq(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT COALESCE(MAX(seq), 0) FROM order_events")
            .fetch_one(&self.readers)
            .await?)
    }

    /// The number of each later event of any order, and for a change of status whom it concerns.
    pub async fn events_after(&self, seq: i64) -> Result<Vec<(i64, Option<(OrderId, Id)>)>> {
        let select = "SELECT seq, is_status, order_id, restaurant_id FROM order_events WHERE seq > $1 ORDER BY seq LIMIT 100000";
        let rows: Vec<(i64, i64, String, String)> =
            sqlx::query_as(select).bind(seq).fetch_all(&self.readers).await?;
        let read = |(seq, is_status, order_id, restaurant_id): (i64, i64, String, String)| {
            let restaurant_id = Id::new(restaurant_id)
                .map_err(|error| Problem::unavailable("a stored record", error))?;
            Ok((seq, Some((order_id.parse()?, restaurant_id)).filter(|_| is_status == 1)))
        };
        rows.into_iter().map(read).collect()
    }
}
