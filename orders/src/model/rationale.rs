//! Why an offer went where it did. It is stored, so a new field needs a default.

use hexrank_client::{Id, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::order_id::OrderId;

/// Why an offer went where it did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rationale {
    pub mode: OfferMode,
    /// The fencing token of the coordinator that made it.
    pub lease_token: Option<u64>,
    /// The pickup area whose queue it went to.
    pub area_id: Option<Id>,
    /// The courier that it went to, and then the next best.
    pub candidates: Vec<Candidate>,
    pub stops: Vec<Stop>,
    /// From setting out to leaving the last door.
    pub courier_minutes: Option<f64>,
    /// By how much the trip's orders arrive after they would, each with a courier waiting for it alone.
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
    /// The offer was found on the state server before its maker had recorded it, if it ever does.
    Recovered,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Candidate {
    pub courier_id: Id,
    pub offered: bool,
    /// To the first restaurant.
    pub travel_minutes: Option<f64>,
    /// Of the trip with this courier, in minutes of lateness.
    pub cost: Option<f64>,
}

/// A call on a courier's trip.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stop {
    #[serde(rename = "type")]
    pub kind: StopKind,
    pub order_id: OrderId,
    /// As planned.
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

/// To two decimals.
pub fn rounded(figure: f64) -> Option<f64> {
    figure.is_finite().then(|| (figure * 100.0).round() / 100.0)
}
