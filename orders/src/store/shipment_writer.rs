//! Writes shipments. All that are waiting go into one transaction.

use std::collections::HashSet;
use std::time::Duration;

use hexrank_client::{Id, Timestamp};
use serde_json::{Value, json};

use super::batcher::BatchHandler;
use super::pool::Pool;
use super::sql::{Dialect, to_json};
use crate::routing::shipment::{Shipment, ShipmentKey};

/// A version of a shipment, ready to be written.
pub struct ShipmentRow {
    key: ShipmentKey,
    row: Value,
    effects: Vec<(Id, i64)>,
}

pub struct ShipmentWriter {
    pub pool: Pool,
    pub dialect: Dialect,
}

impl ShipmentRow {
    pub fn new(shipment: &Shipment) -> Self {
        let (key, choice) = (shipment.order.key(), shipment.choice.as_ref());
        let parcels = choice.map_or(&[][..], |choice| &choice.parcels);
        let flags = [
            shipment.needs_review,
            parcels.len() > 1,
            shipment.fallback.is_some(),
            shipment.conflicts > 0,
        ]
        .map(u8::from);
        let carrier_id = if let [only] = parcels { Some(&only.departure.carrier_id) } else { None };
        let row = json!([
            key,
            shipment.version,
            shipment.decided_at.unix_ms(),
            shipment.due_at().map(Timestamp::unix_ms),
            shipment.status,
            flags[0],
            flags[1],
            flags[2],
            flags[3],
            shipment.latency_us,
            choice.map_or(0, |choice| choice.shipping_minor),
            choice.map_or(0, |choice| (choice.on_time * 1e6).round() as i64),
            carrier_id,
            shipment.was_on_time().map(u8::from),
            to_json(shipment),
            shipment.order.shop,
            shipment.order.shop.as_ref().map(|_| &shipment.order.order_id),
        ]);
        let effects = shipment.overrides.iter().filter(|_| shipment.version == 1);
        Self {
            key,
            row,
            effects: effects
                .map(|effect| (effect.override_id.clone(), effect.cost_minor))
                .collect(),
        }
    }
}

impl BatchHandler<ShipmentRow, bool> for ShipmentWriter {
    const PAUSE: Duration = Duration::from_millis(2);

    /// Writes the rows, and says of each whether it took effect. Of two for one order, the second
    /// has lost the race. All instances write in the same sequence, and so cannot deadlock.
    async fn handle(&self, entries: &[ShipmentRow]) -> Result<Vec<bool>, sqlx::Error> {
        let mut seen = HashSet::new();
        let mut firsts = Vec::from_iter(entries.iter().filter(|entry| seen.insert(&entry.key)));
        firsts.sort_by_key(|entry| &entry.key);
        let columns = "order_id, #version, #decided_at, #due_at, status, #needs_review, #is_split, #is_fallback, #had_conflict, \
                       #latency_us, #shipping_minor, #on_time_ppm, carrier_id, #was_on_time, record, shop, shop_order_id";
        let upsert = "INSERT INTO shipments SELECT * FROM given WHERE true ON CONFLICT (order_id) DO UPDATE SET \
                      version = excluded.version, due_at = excluded.due_at, status = excluded.status, \
                      needs_review = excluded.needs_review, is_split = excluded.is_split, had_conflict = excluded.had_conflict, \
                      shipping_minor = excluded.shipping_minor, on_time_ppm = excluded.on_time_ppm, \
                      carrier_id = excluded.carrier_id, was_on_time = excluded.was_on_time, record = excluded.record \
                      WHERE shipments.version = excluded.version - 1 RETURNING order_id";
        let (mut transaction, rows) =
            (self.pool.begin_batch().await?, Vec::from_iter(firsts.iter().map(|entry| &entry.row)));
        let written: Vec<(String,)> =
            self.dialect.with_rows(columns, upsert, &rows).fetch_all(&mut transaction).await?;
        let mut written: HashSet<&str> = written.iter().map(|(order_id,)| &**order_id).collect();

        firsts.retain(|entry| written.contains(entry.key.as_str()));
        let effects = Vec::from_iter(
            firsts
                .iter()
                .flat_map(|entry| entry.effects.iter().map(|(id, cost)| (id, &entry.key, cost))),
        );
        if !effects.is_empty() {
            let insert = self.dialect.with_rows(
                "override_id, order_id, #cost_minor",
                "INSERT INTO override_effects SELECT * FROM given WHERE true ON CONFLICT DO NOTHING",
                &effects,
            );
            let _: Vec<(String,)> = insert.fetch_all(&mut transaction).await?;
        }
        transaction.commit().await?;
        Ok(entries.iter().map(|entry| written.remove(entry.key.as_str())).collect())
    }
}
