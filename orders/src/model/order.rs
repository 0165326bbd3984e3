//! An order as it is stored. A new field needs a default, so that older records still read.

use std::collections::BTreeSet;

use hexrank_client::{Id, Timestamp};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::order_id::OrderId;
use super::payment::Payment;
use super::rationale::{Rationale, Stop};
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
    /// The food has left, and the money can no longer be taken.
    PaymentLost,
    /// The courier has the food, and has fallen silent or given the job up.
    CourierLost,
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
    pub total_minor: i64,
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
}

/// An item as it was at placement.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Line {
    pub item_id: Id,
    pub name: String,
    pub quantity: u32,
    pub price_minor: i64,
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
}

/// One change of an order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    #[serde(rename = "type")]
    pub kind: EventKind,
    pub order_id: OrderId,
    pub version: i64,
    pub at: Timestamp,
    pub state: State,
    pub reason: Option<Reason>,
    pub courier_id: Option<Id>,
    /// The alert that this change has raised. Only operators see it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alert: Option<Alert>,
    /// What happened, and who did it. Only operators see this.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cause: String,
    /// For an offer, this says why it went where it did. Only operators see it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rationale: Option<Box<Rationale>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    /// The state or the courier has changed, or the customer must act on the payment.
    Status,
    Alert,
    Detail,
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
}

impl Event {
    pub fn new(before: Option<&Order>, order: &Order, cause: String, at: Timestamp) -> Self {
        let status = |order: &Order| {
            (order.state, order.courier_id().cloned(), order.payment.client_secret.is_some())
        };
        let alert =
            before.and_then(|before| order.alerts.difference(&before.alerts).next().copied());
        let kind = match alert {
            _ if before.map(status) != Some(status(order)) => EventKind::Status,
            Some(_) => EventKind::Alert,
            None => EventKind::Detail,
        };
        let (order_id, courier_id) = (order.order_id.clone(), order.courier_id().cloned());
        Self {
            kind,
            order_id,
            version: order.version,
            at,
            state: order.state,
            reason: order.reason,
            courier_id,
            alert,
            cause,
            rationale: None,
        }
    }

    pub fn for_outsiders(self) -> Self {
        Self { alert: None, cause: String::new(), rationale: None, ..self }
    }

    pub fn is_status(&self) -> bool {
        self.kind == EventKind::Status
    }
}
