//! The shadow prices and the late penalty that the planner sets, and that decisions use.

use std::collections::BTreeMap;

use hexrank_client::{Id, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::counters::Departure;

/// What the planner publishes. It stands until there is another.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub planned_at: Option<Timestamp>,
    /// Of the departures that have one.
    pub prices: Vec<Price>,
    /// Added to the late penalty.
    pub extra_penalty_minor: f64,
    /// For the rest of the day.
    pub expected_orders: f64,
    /// For the whole day.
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
