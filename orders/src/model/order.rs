//! An order as it is stored. A new field needs a default, so that older records still read.

use std::collections::BTreeSet;

use hexrank_client::{Id, Timestamp};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::menu::LineOption;
use super::order_id::OrderId;
use super::payment::Payment;
use super::personal::PersonalDetails;
use super::preparation::Preparation;
use super::rationale::Stop;
use crate::config::DispatchSettings;
use crate::support::geo::Place;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Created,
    AwaitingRestaurant,
    Preparing,
    Ready,
    PickedUp,
    Delivered,
    Cancelled,
}

/// Why an order was cancelled.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    PaymentDeclined,
    /// The provider refused the payment, for a cause that is not the customer's.
    PaymentFailed,
    PaymentTimeout,
    AuthorisationExpired,
    RestaurantRejected,
    RestaurantTimeout,
    NoCourier,
    CustomerCancelled,
    OperatorCancelled,
}

/// What an operator should look at, the most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Alert {
    /// The food has left or a cancellation fee is due, and the money can no longer be taken.
    PaymentLost,
    /// The courier has the food, and has fallen silent or given the job up.
    CourierLost,
    /// The courier has given five wrong PINs, and may try no more.
    PinLocked,
    /// The provider failed during a call that moves money, and no effect of the call has appeared.
    PaymentUnknown,
    /// The provider has refused a call, for a cause that is not the customer's.
    PaymentRefused,
    RefundFailed,
    /// A refund that had been given up has been made after all.
    RefundLate,
    /// The customer disputes the payment, or has got the money back by a dispute.
    Disputed,
    /// The order has a courier, and is long past its promised time.
    Overdue,
    /// The courier was far from the door when they said that the order was delivered.
    DeliveryFar,
    /// The courier was far from the restaurant when they said that they had the food.
    PickupFar,
}

impl Alert {
    pub(super) fn ends_with_order(self) -> bool {
        matches!(self, Self::CourierLost | Self::PinLocked | Self::Overdue)
    }
}

/// The first release stored one alert or none.
fn alerts_or_alert<'de, D: Deserializer<'de>>(source: D) -> Result<BTreeSet<Alert>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Alerts(BTreeSet<Alert>),
        Alert(Option<Alert>),
    }
    Ok(match Stored::deserialize(source)? {
        Stored::Alerts(alerts) => alerts,
        Stored::Alert(alert) => alert.into_iter().collect(),
    })
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub order_id: OrderId,
    pub version: i64,
    pub state: State,
    pub reason: Option<Reason>,
    #[serde(alias = "alert", deserialize_with = "alerts_or_alert")]
    pub alerts: BTreeSet<Alert>,
    pub customer_id: Id,
    /// The idempotency key that the order was placed with.
    pub key: String,
    /// A fingerprint of the basket, which tells a retry from another use of the key.
    pub request: String,
    pub restaurant_id: Id,
    pub restaurant_name: String,
    pub zone: Id,
    pub pickup: Place,
    pub dropoff: Place,
    pub items: Vec<Line>,
    pub currency: String,
    pub delivery_fee_minor: i64,
    #[serde(default)]
    pub tip_minor: i64,
    pub total_minor: i64,
    /// What is kept if the customer cancels after the restaurant has accepted.
    #[serde(default)]
    pub cancellation_fee_minor: i64,
    #[serde(default)]
    pub personal: PersonalDetails,
    #[serde(default)]
    pub is_erasure_requested: bool,
    /// The restaurant's own `courier_tags`, as they were at placement.
    pub courier_tags: Option<Vec<Id>>,
    /// The state server's counters from each of which the order takes one unit.
    pub counters: Vec<Id>,
    pub payment: Payment,
    pub delivery: Delivery,
    /// The order has been sent to the restaurant.
    pub was_sent: bool,
    pub created_at: Timestamp,
    pub promised_at: Timestamp,
    /// When the food is expected to be ready. It is set when the restaurant accepts.
    pub ready_at: Option<Timestamp>,
    /// When the wait for the payment, the restaurant or a courier ends.
    pub deadline: Option<Timestamp>,
    /// The first release recorded neither this nor `ended_at`.
    pub preparation: Option<Preparation>,
    pub ended_at: Option<Timestamp>,
}

/// An item as it was at placement.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Line {
    pub item_id: Id,
    pub name: String,
    pub quantity: u32,
    /// The price of one, without its options.
    pub price_minor: i64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<LineOption>,
    /// What the customer asks of the kitchen. The courier does not see it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Line {
    pub fn price_with_options_minor(&self) -> i64 {
        self.price_minor + self.options.iter().map(|option| option.price_minor).sum::<i64>()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    /// The courier, and the offer that they accepted.
    pub assignment: Option<(Id, u64)>,
    /// Assignments by this offer and earlier ones are void.
    pub dismissed_offer: u64,
    pub last_offer: u64,
    /// The ids of the offers that await an answer, as far as is known.
    pub offers: Vec<u64>,
    /// The stops of the trip in the last offer.
    pub stops: Vec<Stop>,
    /// Since when the order has needed a courier and had no offer out.
    pub waiting_since: Option<Timestamp>,
    /// The couriers who have turned the order down lately, and when each did.
    pub tried: Vec<(Id, Timestamp)>,
    /// The courier to whom an operator wants the order offered next.
    pub preferred: Option<Id>,
    pub was_overdue: bool,
    /// The courier has given the job up after pickup, and may do no more with the order.
    #[serde(default)]
    pub was_given_back: bool,
    /// How many wrong PINs have been tried since the last lock.
    #[serde(default)]
    pub wrong_pins: u8,
}

impl State {
    pub fn is_open(self) -> bool {
        !matches!(self, Self::Delivered | Self::Cancelled)
    }

    pub fn is_in_kitchen(self) -> bool {
        matches!(self, Self::Preparing | Self::Ready)
    }

    pub fn has_left(self) -> bool {
        matches!(self, Self::PickedUp | Self::Delivered)
    }
}

display_by_name!(State);

impl Order {
    pub fn courier_id(&self) -> Option<&Id> {
        self.delivery.assignment.as_ref().map(|(courier_id, _)| courier_id)
    }

    /// Returns true from the restaurant's acceptance until the order ends, when it must have a
    /// courier or be offered to one.
    pub fn is_for_courier(&self) -> bool {
        self.state.is_in_kitchen() || self.state == State::PickedUp
    }

    /// Returns the offers that a courier could still accept, as far as is known.
    pub fn live_offers(&self) -> &[u64] {
        if self.is_for_courier() { &self.delivery.offers } else { &[] }
    }

    /// Returns the tags that a courier must all have to deliver the order.
    pub fn required_tags<'a>(&'a self, zone: &'a DispatchSettings) -> &'a [Id] {
        self.courier_tags.as_ref().unwrap_or(&zone.courier_tags)
    }

    pub fn suits(&self, courier_tags: &[Id], zone: &DispatchSettings) -> bool {
        self.required_tags(zone).iter().all(|tag| courier_tags.contains(tag))
    }

    /// Returns the time from which the order counts as late, unless it has ended before that.
    pub fn late_from(&self) -> Option<Timestamp> {
        (self.state.is_open() || self.ended_at > Some(self.promised_at)).then_some(self.promised_at)
    }

    /// Returns how long after its promise the order ended, or is still open. It is rounded up.
    pub fn late_minutes(&self, now: Timestamp) -> u64 {
        let until = self.ended_at.unwrap_or(now).unix_ms();
        let late_ms = self.late_from().map_or(0, |from| until - from.unix_ms());
        (late_ms.max(0) as u64).div_ceil(60_000)
    }
}
