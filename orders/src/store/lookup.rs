//! The frequent reads by key, a batch at a time.

use std::time::Duration;

use hexrank_client::Id;
use serde::Serialize;

use super::batcher::{BatchHandler, Batcher};
use super::pool::Pool;
use super::sql::Dialect;
use crate::model::OrderId;
use crate::routing::shipment::ShipmentKey;

/// Each lookup answers with the JSON of the records that it finds, but for `open_states`.
pub struct Lookups {
    pub order: Batcher<(OrderId,), Vec<String>>,
    pub order_by_key: Batcher<(Id, String), Vec<String>>,
    pub open_states: Batcher<(Id,), Vec<String>>,
    pub events_after: Batcher<(OrderId, i64), Vec<String>>,
    pub restaurant: Batcher<(Id,), Vec<String>>,
    pub shipment: Batcher<(ShipmentKey,), Vec<String>>,
}

struct Lookup {
    pool: Pool,
    dialect: Dialect,
    columns: &'static str,
    select: &'static str,
}

impl Lookups {
    /// Starts a batcher for each lookup. `CROSS JOIN` tells SQLite to start from the keys.
    pub fn start(pool: &Pool, dialect: Dialect) -> Self {
        let lookup = |columns, select| Lookup { pool: pool.clone(), dialect, columns, select };
        Self {
            order: Batcher::start(lookup(
                "#at, id",
                "SELECT at, record FROM given CROSS JOIN orders WHERE order_id = id",
            )),
            order_by_key: Batcher::start(lookup(
                "#at, id, key",
                "SELECT at, record FROM given CROSS JOIN orders WHERE customer_id = id AND idempotency_key = key",
            )),
            open_states: Batcher::start(lookup(
                "#at, id",
                "SELECT at, state FROM given CROSS JOIN orders WHERE customer_id = id AND is_open = 1",
            )),
            events_after: Batcher::start(lookup(
                "#at, id, #seen",
                "SELECT at, record FROM given CROSS JOIN order_events WHERE order_id = id AND version > seen ORDER BY version",
            )),
            shipment: Batcher::start(lookup(
                "#at, id",
                "SELECT at, record FROM given CROSS JOIN shipments WHERE order_id = id",
            )),
            restaurant: Batcher::start(lookup(
                "#at, id",
                "SELECT at, record FROM given CROSS JOIN restaurants WHERE restaurant_id = id",
            )),
        }
    }
}

impl<K: Serialize + Sync> BatchHandler<K, Vec<String>> for Lookup {
    const PAUSE: Duration = Duration::from_millis(1);

    async fn handle(&self, keys: &[K]) -> Result<Vec<Vec<String>>, sqlx::Error> {
        let rows = Vec::from_iter(keys.iter().enumerate().map(|(at, key)| {
            let mut row = serde_json::json!(key);
            row.as_array_mut().expect("a key is a tuple").insert(0, at.into());
            row
        }));
        let found: Vec<(i64, String)> =
            self.dialect.with_rows(self.columns, self.select, &rows).fetch_all(&self.pool).await?;
        let mut answers = vec![Vec::new(); keys.len()];
        found.into_iter().for_each(|(at, record)| answers[at as usize].push(record));
        Ok(answers)
    }
}
