//! Which mode a zone is in.

use hexrank_client::{Id, Status, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::rationale::{OfferMode, rounded};
use super::{MinuteClock, in_minutes};
use crate::config::{DispatchSettings, ModeChoice};
use crate::problem::Result;
use crate::service::Tier;
use crate::zones::Zone;

/// Figures that change no mode are stored this often.
const REPORT_EVERY_MS: u64 = 5000;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Single,
    Batch,
}

/// A zone as its coordinator last saw it. One without waiting orders has no coordinator for long.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ZoneReport {
    pub zone: Id,
    cells: Vec<String>,
    pub mode: Mode,
    /// Those that have neither a courier nor an offer.
    pending_orders: u64,
    idle_couriers: u64,
    /// Placed lately.
    orders_per_km2: f64,
    updated_at: Timestamp,
}

impl From<Mode> for OfferMode {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Single => Self::Single,
            Mode::Batch => Self::Batch,
        }
    }
}

impl ZoneReport {
    /// The last coordinator's, so that taking a zone over changes no mode.
    pub async fn load(tier: &Tier, zone: &Zone) -> Result<Self> {
        let stored = tier.store.zone_reports(zone.name.as_str(), 1).await?.pop();
        Ok(Self {
            zone: zone.name.clone(),
            cells: zone.cells.iter().map(ToString::to_string).collect(),
            mode: stored.filter(|it| it.zone == zone.name).map_or(Mode::Single, |it| it.mode),
            pending_orders: 0,
            idle_couriers: 0,
            orders_per_km2: 0.0,
            updated_at: Timestamp::from_unix_ms(0),
        })
    }

    pub async fn update(&mut self, tier: &Tier, zone: &Zone, pending_orders: usize) -> Result<()> {
        let (settings, now, before) =
            (tier.config.dispatch_in(&zone.name), Timestamp::now(), self.mode);
        let is_due = now.unix_ms().abs_diff(self.updated_at.unix_ms()) >= REPORT_EVERY_MS;
        self.pending_orders = pending_orders as u64;
        if is_due || pending_orders > 0 {
            self.idle_couriers =
                zone.count_couriers(&tier.state, |it| it == Status::Available).await?;
        }
        if is_due || before == Mode::Single && self.pressure() >= settings.batch_from {
            let since = MinuteClock(now).time_in(-in_minutes(settings.density_s));
            let placed = tier.store.count_placed(&zone.name, since).await?;
            self.orders_per_km2 = rounded(placed as f64 / zone.area_km2()).unwrap_or_default();
        }
        self.mode = self.next_mode(settings);
        if self.mode != before {
            tier.metrics.mode_changes.count(OfferMode::from(self.mode));
        }
        if is_due || self.mode != before {
            self.updated_at = now;
            tier.store.report_zone(self).await?;
        }
        Ok(())
    }

    /// Pending orders for each idle courier.
    fn pressure(&self) -> f64 {
        if self.pending_orders == 0 {
            0.0
        } else {
            self.pending_orders as f64 / self.idle_couriers as f64
        }
    }

    fn next_mode(&self, settings: &DispatchSettings) -> Mode {
        let is_dense = self.orders_per_km2 >= settings.min_orders_per_km2;
        match settings.mode {
            ModeChoice::Single => Mode::Single,
            ModeChoice::Batch => Mode::Batch,
            ModeChoice::Adaptive if self.pressure() >= settings.batch_from && is_dense => {
                Mode::Batch
            }
            ModeChoice::Adaptive if self.pressure() < settings.single_below => Mode::Single,
            ModeChoice::Adaptive => self.mode,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Mode::{Batch, Single};
    use super::*;

    #[test]
    fn batching_begins_under_pressure_where_it_is_dense_and_ends_well_below() {
        for (mode, pending_orders, idle_couriers, orders_per_km2, next) in [
            (Single, 11, 10, 9.0, Single),
            (Single, 12, 10, 5.0, Batch),
            (Single, 12, 10, 4.9, Single),
            (Single, 1, 0, 5.0, Batch),
            (Batch, 8, 10, 0.0, Batch),
            (Batch, 7, 10, 9.0, Single),
            (Batch, 0, 0, 9.0, Single),
        ] {
            let (zone, cells, updated_at) = (Id::from(1), Vec::new(), Timestamp::from_unix_ms(0));
            let report = ZoneReport {
                zone,
                cells,
                mode,
                pending_orders,
                idle_couriers,
                orders_per_km2,
                updated_at,
            };
            assert_eq!(report.next_mode(&DispatchSettings::default()), next, "{report:?}");
        }
    }
}
