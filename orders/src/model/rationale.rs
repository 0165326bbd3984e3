//! Why an offer went where it did. This is stored, so a new field needs a default.

use hexrank_client::{Id, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::order_id::OrderId;

/// Why an offer went where it did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rationale {
    pub mode: OfferMode,
    /// The fencing token of the coordinator that made the offer.
    pub lease_token: Option<u64>,
    /// The pickup area whose queue the offer went to.
    pub area_id: Option<Id>,
    /// The courier that the offer went to, and then the next best.
    pub candidates: Vec<Candidate>,
    pub stops: Vec<Stop>,
    /// The minutes from the courier's setting out to their leaving the last door.
    pub courier_minutes: Option<f64>,
    /// How much later the trip's orders arrive than if each had a courier waiting for it alone.
    pub late_minutes: Option<f64>,
    /// The travel times were OSRM's.
    pub by_road: bool,
    /// The plan ran out of time, and is partly greedy.
    pub hurried: bool,
}

/// How the courier was chosen.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Way)]
pub enum OfferMode {
    Single,
    Batch,
    Queue,
    Operator,
    /// The offer was found on the state server before the coordinator had recorded it.
    Recovered,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Candidate {
    pub courier_id: Id,
    pub offered: bool,
    /// The courier's travel time to the first restaurant.
    pub travel_minutes: Option<f64>,
    /// The cost of the trip with this courier, in minutes of lateness.
    pub cost: Option<f64>,
}

/// A pickup or a dropoff on a courier's trip.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stop {
    #[serde(rename = "type")]
    pub kind: StopKind,
    pub order_id: OrderId,
    /// The planned time of the stop.
    pub at: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StopKind {
    Pickup,
    Dropoff,
}

impl Rationale {
    pub fn new(mode: OfferMode) -> Self {
        Self {
            mode,
            lease_token: None,
            area_id: None,
            candidates: Vec::new(),
            stops: Vec::new(),
            courier_minutes: None,
            late_minutes: None,
            by_road: false,
            hurried: false,
        }
    }
}

display_by_name!(OfferMode);

/// Rounds to two decimals. Returns `None` for a figure that is not finite, which JSON cannot hold.
pub fn rounded(figure: f64) -> Option<f64> {
    figure.is_finite().then(|| (figure * 100.0).round() / 100.0)
}
