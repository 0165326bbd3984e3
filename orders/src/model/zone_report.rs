//! A zone's load, and the dispatch mode that follows from it.

use hexrank_client::{Id, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::rationale::OfferMode;
use crate::config::{DispatchSettings, ModeChoice};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Single,
    Batch,
}

/// A zone as its coordinator last saw it. A zone soon loses its coordinator when it has no waiting
/// orders, and its report then ages.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ZoneReport {
    pub zone: Id,
    pub cells: Vec<String>,
    pub mode: Mode,
    /// The number of orders that have neither a courier nor an offer.
    pub pending_orders: u64,
    pub idle_couriers: u64,
    /// The density of the orders that were placed within the last `density_s`.
    pub orders_per_km2: f64,
    pub updated_at: Timestamp,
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
    /// Returns the number of pending orders for each idle courier.
    pub fn pressure(&self) -> f64 {
        if self.pending_orders == 0 {
            0.0
        } else {
            self.pending_orders as f64 / self.idle_couriers as f64
        }
    }

    pub fn next_mode(&self, settings: &DispatchSettings) -> Mode {
        let thresholds = settings.mode_thresholds();
        let is_dense = self.orders_per_km2 >= thresholds.min_orders_per_km2;
        match settings.mode {
            ModeChoice::Single => Mode::Single,
            ModeChoice::Batch => Mode::Batch,
            ModeChoice::Adaptive if self.pressure() >= thresholds.batch_from && is_dense => {
                Mode::Batch
            }
            ModeChoice::Adaptive if self.pressure() < thresholds.single_below => Mode::Single,
            ModeChoice::Adaptive => self.mode,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Mode::{Batch, Single};
    use super::*;

    #[test]
    fn by_the_density_rule_batching_begins_under_pressure_where_it_is_dense_and_ends_well_below() {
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
            let by_density = toml::from_str("min_orders_per_km2 = 5").unwrap();
            assert_eq!(report.next_mode(&by_density), next, "{report:?}");
            assert_eq!(report.next_mode(&DispatchSettings::default()), Batch);
        }
    }
}
