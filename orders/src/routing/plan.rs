//! The shadow prices and the late penalty that the planner sets, and that decisions use.

use std::collections::BTreeMap;

use hexrank_client::{Id, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::counters::Departure;

/// The prices that the planner has published. A plan stands until there is another.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub planned_at: Option<Timestamp>,
    /// The shadow prices of the departures that have one.
    pub prices: Vec<Price>,
    /// The amount that is added to the late penalty.
    pub extra_penalty_minor: f64,
    /// The number of orders that are expected in the rest of the day.
    pub expected_orders: f64,
    /// The share of the whole day's orders that is expected to be on time.
    pub predicted_on_time: Option<f64>,
    /// The share of each carrier's parcels that have been on time.
    pub records: BTreeMap<Id, f64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Price {
    #[serde(flatten)]
    pub departure: Departure,
    pub price_minor: f64,
}

impl Plan {
    pub fn price_minor(&self, departure: &Departure) -> f64 {
        let found = self.prices.binary_search_by(|price| price.departure.cmp(departure));
        found.map_or(0.0, |at| self.prices[at].price_minor)
    }
}
