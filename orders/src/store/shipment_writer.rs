//! Writes shipments. All that are waiting go into one transaction.

use std::collections::HashSet;
use std::time::Duration;

use hexrank_client::{Id, Timestamp};
use serde_json::{Value, json};
use sqlx::AnyPool;

use super::batcher::BatchHandler;
use super::sql::{Dialect, to_json};
use crate::routing::shipment::Shipment;

/// A version of a shipment, ready to be written.
pub struct ShipmentRow {
    order_id: Id,
    row: Value,
    effects: Vec<(Id, i64)>,
}

pub struct ShipmentWriter {
    pub pool: AnyPool,
    pub dialect: Dialect,
}

impl ShipmentRow {
    pub fn new(it: &Shipment) -> Self {
        let (order_id, choice) = (it.order.order_id.clone(), it.choice.as_ref());
        let parcels = choice.map_or(&[][..], |it| &it.parcels);
        let flags = [it.needs_review, parcels.len() > 1, it.fallback.is_some(), it.conflicts > 0]
            .map(u8::from);
        let carrier_id = if let [only] = parcels { Some(&only.departure.carrier_id) } else { None };
        let row = json!([
            order_id,
            it.version,
            it.decided_at.unix_ms(),
            it.due_at().map(Timestamp::unix_ms),
            it.status,
            flags[0],
            flags[1],
            flags[2],
            flags[3],
            it.latency_us,
            choice.map_or(0, |it| it.shipping_minor),
            choice.map_or(0, |it| (it.on_time * 1e6).round() as i64),
            carrier_id,
            it.was_on_time().map(u8::from),
            to_json(it),
        ]);
        let effects = it.overrides.iter().filter(|_| it.version == 1);
        Self {
            order_id,
            row,
            effects: effects.map(|it| (it.override_id.clone(), it.cost_minor)).collect(),
        }
    }
}

impl BatchHandler<ShipmentRow, bool> for ShipmentWriter {
    const PAUSE: Duration = Duration::from_millis(2);

    /// Of two for one order, the second has lost the race. Instances write in one order, and so cannot deadlock.
    async fn handle(&self, entries: &[ShipmentRow]) -> Result<Vec<bool>, sqlx::Error> {
        let mut seen = HashSet::new();
        let mut firsts = Vec::from_iter(entries.iter().filter(|it| seen.insert(&it.order_id)));
        firsts.sort_by_key(|it| &it.order_id);
        let columns = "order_id, #version, #decided_at, #due_at, status, #needs_review, #is_split, #is_fallback, #had_conflict, \
                       #latency_us, #shipping_minor, #on_time_ppm, carrier_id, #was_on_time, record";
        let upsert = "INSERT INTO shipments SELECT * FROM given WHERE true ON CONFLICT (order_id) DO UPDATE SET \
                      version = excluded.version, due_at = excluded.due_at, status = excluded.status, \
                      needs_review = excluded.needs_review, is_split = excluded.is_split, had_conflict = excluded.had_conflict, \
                      shipping_minor = excluded.shipping_minor, on_time_ppm = excluded.on_time_ppm, \
                      carrier_id = excluded.carrier_id, was_on_time = excluded.was_on_time, record = excluded.record \
                      WHERE shipments.version = excluded.version - 1 RETURNING order_id";
        let (mut transaction, rows) =
            (self.pool.begin().await?, Vec::from_iter(firsts.iter().map(|it| &it.row)));
        let written: Vec<(String,)> =
            self.dialect.with_rows(columns, upsert, &rows).fetch_all(&mut *transaction).await?;
        let mut written: HashSet<&str> = written.iter().map(|(order_id,)| &**order_id).collect();

        firsts.retain(|it| written.contains(it.order_id.as_str()));
        let effects = Vec::from_iter(
            firsts
                .iter()
                .flat_map(|it| it.effects.iter().map(|(id, cost)| (id, &it.order_id, cost))),
        );
        if !effects.is_empty() {
            let insert = self.dialect.with_rows(
                "override_id, order_id, #cost_minor",
                "INSERT INTO override_effects SELECT * FROM given",
                &effects,
            );
            let _: Vec<(String,)> = insert.fetch_all(&mut *transaction).await?;
        }
        transaction.commit().await?;
        Ok(entries.iter().map(|it| written.remove(it.order_id.as_str())).collect())
    }
}
