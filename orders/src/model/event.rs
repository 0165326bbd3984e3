//! One change of an order, as it is stored in the order's history. A new field needs a default.

use hexrank_client::{Id, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::order::{Alert, Order, Reason, State};
use super::order_id::OrderId;
use super::rationale::Rationale;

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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub promised_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_at: Option<Timestamp>,
    /// The offers that this change has recorded as made. Only operators see these, and the next.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub made_offers: Vec<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ended_offers: Vec<u64>,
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
    /// The state, the courier or the time to prepare has changed, or the customer must act on the
    /// payment.
    Status,
    Alert,
    Detail,
}

impl Event {
    pub fn new(before: Option<&Order>, order: &Order, cause: String, at: Timestamp) -> Self {
        let status = |order: &Order| {
            (
                order.state,
                order.courier_id().cloned(),
                order.preparation,
                order.payment.client_secret.is_some(),
            )
        };
        let alert =
            before.and_then(|before| order.alerts.difference(&before.alerts).next().copied());
        let kind = match alert {
            _ if before.map(status) != Some(status(order)) => EventKind::Status,
            Some(_) => EventKind::Alert,
            None => EventKind::Detail,
        };
        let (earlier, live) = (before.map_or(&[][..], Order::live_offers), order.live_offers());
        let only_in = |some: &[u64], others: &[u64]| {
            some.iter().copied().filter(|offer_id| !others.contains(offer_id)).collect()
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
            promised_at: Some(order.promised_at),
            ready_at: order.ready_at,
            made_offers: only_in(live, earlier),
            ended_offers: only_in(earlier, live),
            alert,
            cause,
            rationale: None,
        }
    }

    pub fn for_outsiders(self) -> Self {
        let (made_offers, ended_offers, cause) = Default::default();
        Self { made_offers, ended_offers, alert: None, cause, rationale: None, ..self }
    }

    pub fn is_for_webhooks(&self) -> bool {
        self.kind != EventKind::Detail
            || !self.made_offers.is_empty()
            || !self.ended_offers.is_empty()
    }

    pub fn is_status(&self) -> bool {
        self.kind == EventKind::Status
    }
}
