//! Each order's history.

use hexrank_client::Id;

use super::databases::{Shard, Store};
use super::sql::from_json;
use crate::error::{Failure, Result};
use crate::model::{Event, OrderId};

impl Store {
    /// Returns the order's events after `version`, oldest first.
    pub async fn events(&self, order_id: &OrderId, version: i64) -> Result<Vec<Event>> {
        let lookup = &self.shard_of(order_id)?.lookups.events_after;
        lookup.submit((order_id.clone(), version)).await?.into_iter().map(from_json).collect()
    }
}

impl Shard {
    pub async fn last_event_seq(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT COALESCE(MAX(seq), 0) FROM order_events")
            .fetch_one(&self.readers)
            .await?)
    }

    /// Returns the sequence number of each event after `seq`, of any order. A change of status also
    /// comes with its order and its restaurant.
    pub async fn events_after(&self, seq: i64) -> Result<Vec<(i64, Option<(OrderId, Id)>)>> {
        let select = "SELECT seq, is_status, order_id, restaurant_id FROM order_events WHERE seq > $1 ORDER BY seq LIMIT 100000";
        let rows: Vec<(i64, i64, String, String)> =
            sqlx::query_as(select).bind(seq).fetch_all(&self.readers).await?;
        let read = |(seq, is_status, order_id, restaurant_id): (i64, i64, String, String)| {
            let restaurant_id = Id::new(restaurant_id)
                .map_err(|error| Failure::unavailable("a stored record", error))?;
            Ok((seq, Some((order_id.parse()?, restaurant_id)).filter(|_| is_status == 1)))
        };
        rows.into_iter().map(read).collect()
    }
}
