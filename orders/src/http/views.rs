//! An order as each party may see it, and an offer as its courier does.

use axum::http::{HeaderName, HeaderValue, header};
use hexrank_client::{Id, Timestamp};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::auth::{Caller, Role};
use crate::dispatch::LiveOffer;
use crate::model::{
    Alert, Dispute, Line, Metadata, Order, OrderId, Payment, PaymentStatus, Reason, Refund,
    RefundOrigin, RefundStatus, State, Stop,
};
use crate::ordering::Dropoff;
use crate::support::geo::Place;

pub const JSON: (HeaderName, HeaderValue) =
    (header::CONTENT_TYPE, HeaderValue::from_static("application/json"));

#[derive(Serialize, ToSchema)]
#[schema(as = Order)]
pub struct OrderView {
    order_id: OrderId,
    state: State,
    version: i64,
    /// Why the order was cancelled.
    reason: Option<Reason>,
    restaurant_id: Id,
    restaurant_name: String,
    #[schema(value_type = Dropoff)]
    pickup: Place,
    items: Vec<Line>,
    currency: String,
    delivery_fee_minor: i64,
    /// The restaurant does not see the tip.
    tip_minor: Option<i64>,
    /// What the customer pays. The restaurant sees it without the tip.
    total_minor: i64,
    /// What is kept if the customer cancels after the restaurant has accepted. Only the customer
    /// and operators see it.
    cancellation_fee_minor: Option<i64>,
    /// The customer's note for the restaurant. The courier does not see it.
    note: Option<String>,
    /// Only the customer and operators see the metadata.
    #[schema(value_type = Option<Object>)]
    metadata: Option<Metadata>,
    /// The courier needs the customer's PIN to deliver.
    requires_pin: bool,
    /// Only the customer sees the PIN.
    pin: Option<String>,
    /// The courier's photo of the delivery. Only the customer and operators see it.
    photo_url: Option<String>,
    /// The customer's personal details have been erased.
    erased: bool,
    courier_id: Option<Id>,
    created_at: Timestamp,
    promised_at: Timestamp,
    /// When the restaurant accepted, which is when its `prep_minutes` count from.
    accepted_at: Option<Timestamp>,
    ready_at: Option<Timestamp>,
    ended_at: Option<Timestamp>,
    /// How long after its promise the order ended, or is still open. Only operators see it.
    late_minutes: Option<u64>,
    /// When the order is cancelled if the payment, the restaurant's answer or a courier has not
    /// come.
    deadline: Option<Timestamp>,
    /// The address to deliver to. It is hidden from the restaurant, and from the courier once the
    /// order has ended.
    dropoff: Option<Dropoff>,
    /// The stops of the trip in which the order was last offered. Only the courier and operators
    /// see them.
    stops: Option<Vec<Stop>>,
    /// Only the customer and operators see the customer's id.
    customer_id: Option<Id>,
    /// Only the customer and operators see the payment.
    payment: Option<PaymentView>,
    /// The most urgent of `alerts`.
    alert: Option<Alert>,
    /// Only operators see the alerts.
    alerts: Vec<Alert>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Payment)]
pub struct PaymentView {
    /// The name of the payment provider. `sandbox` moves no real money.
    provider: String,
    status: PaymentStatus,
    reference: Option<String>,
    /// While the status is `requires_action`, the customer's app passes this to the provider's SDK.
    client_secret: Option<String>,
    /// While the status is `requires_action`, this is the provider's account of what the customer
    /// must do. Only the customer sees it.
    #[schema(value_type = Option<Object>)]
    next_action: Option<Value>,
    /// Tells the customer why they have not paid.
    message: Option<String>,
    /// The provider's message about a call that has failed. Only operators see it.
    error: Option<String>,
    /// The sum of the refunds that have succeeded.
    refunded_minor: i64,
    refunds: Vec<RefundView>,
    /// Only operators see a dispute.
    dispute: Option<Dispute>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = PaymentRefund)]
pub struct RefundView {
    amount_minor: i64,
    status: RefundStatus,
    origin: RefundOrigin,
    /// The provider's id for the refund.
    reference: Option<String>,
    /// Why it was asked for. Only operators see this, and `failure_reason`.
    reason: Option<String>,
    failure_reason: Option<String>,
}

impl PaymentView {
    fn new(payment: &Payment, is_operator: bool) -> Self {
        let refund = |refund: &Refund| RefundView {
            amount_minor: refund.amount_minor,
            status: refund.status,
            origin: refund.origin(),
            reference: refund.reference.clone(),
            reason: refund.reason.clone().filter(|_| is_operator),
            failure_reason: refund.failure_reason.clone().filter(|_| is_operator),
        };
        let failed_call = payment.failed_call.as_ref().filter(|_| is_operator);
        Self {
            provider: payment.provider.clone(),
            status: payment.status,
            reference: payment.reference.clone(),
            client_secret: payment.client_secret.clone().filter(|_| !is_operator),
            next_action: payment.next_action.clone().filter(|_| !is_operator),
            message: payment.message.clone(),
            error: failed_call.map(|call| call.cause.clone()),
            refunded_minor: payment.refunds.paid_minor(),
            refunds: payment.refunds.iter().map(refund).collect(),
            dispute: payment.dispute.clone().filter(|_| is_operator),
        }
    }
}

impl OrderView {
    pub fn new(order: &Order, Caller { role, .. }: &Caller) -> Self {
        let (sees_all, is_operator) =
            (matches!(role, Role::Customer | Role::Operator), *role == Role::Operator);
        let (is_courier, is_restaurant) = (*role == Role::Courier, *role == Role::Restaurant);
        let (personal, Place { lat, lng }) = (order.personal.clone(), order.dropoff);
        let dropoff =
            Dropoff { lat, lng, address: personal.address, instructions: personal.instructions };
        let line =
            |line: &Line| Line { note: line.note.clone().filter(|_| !is_courier), ..line.clone() };
        let alerts = Vec::from_iter(order.alerts.iter().copied().filter(|_| is_operator));
        Self {
            order_id: order.order_id.clone(),
            state: order.state,
            version: order.version,
            reason: order.reason,
            restaurant_id: order.restaurant_id.clone(),
            restaurant_name: order.restaurant_name.clone(),
            pickup: order.pickup,
            items: order.items.iter().map(line).collect(),
            currency: order.currency.clone(),
            delivery_fee_minor: order.delivery_fee_minor,
            tip_minor: (!is_restaurant).then_some(order.tip_minor),
            total_minor: order.total_minor - if is_restaurant { order.tip_minor } else { 0 },
            cancellation_fee_minor: sees_all.then_some(order.cancellation_fee_minor),
            note: personal.note.filter(|_| !is_courier),
            metadata: personal.metadata.filter(|_| sees_all),
            requires_pin: personal.pin.is_some(),
            pin: personal.pin.filter(|_| *role == Role::Customer),
            photo_url: personal.photo_url.filter(|_| sees_all),
            erased: order.is_erased(),
            courier_id: order.courier_id().cloned(),
            created_at: order.created_at,
            promised_at: order.promised_at,
            accepted_at: order.preparation.map(|preparation| preparation.accepted_at),
            ready_at: order.ready_at,
            ended_at: order.ended_at,
            late_minutes: is_operator.then(|| order.late_minutes(Timestamp::now())),
            deadline: order.deadline,
            dropoff: (sees_all && !order.is_erased() || is_courier && order.state.is_open())
                .then_some(dropoff),
            stops: matches!(role, Role::Courier | Role::Operator)
                .then(|| order.delivery.stops.clone()),
            customer_id: sees_all.then(|| order.customer_id.clone()),
            payment: sees_all.then(|| PaymentView::new(&order.payment, is_operator)),
            alert: alerts.first().copied(),
            alerts,
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Offer)]
pub struct OfferView {
    offer_id: u64,
    expires_at: Timestamp,
    orders: Vec<OfferedOrder>,
    /// The trip's stops, including those of any orders that the courier has yet to pick up.
    stops: Vec<Stop>,
}

/// An order in an offer. Its address is shown only once the offer is accepted.
#[derive(Serialize, ToSchema)]
struct OfferedOrder {
    order_id: OrderId,
    restaurant_name: String,
    #[schema(value_type = Dropoff)]
    pickup: Place,
    ready_at: Option<Timestamp>,
    /// The distance from the restaurant to the door.
    distance_m: u32,
    currency: String,
    tip_minor: i64,
}

impl OfferView {
    pub fn new(LiveOffer { offer, orders }: LiveOffer) -> Self {
        let recorded = orders.iter().find(|order| order.delivery.offers.contains(&offer.offer_id));
        let stops = recorded.map(|order| order.delivery.stops.clone()).unwrap_or_default();
        let orders = orders.into_iter().map(|order| OfferedOrder {
            order_id: order.order_id,
            restaurant_name: order.restaurant_name,
            pickup: order.pickup,
            ready_at: order.ready_at,
            distance_m: order.pickup.distance_m(order.dropoff).round() as u32,
            currency: order.currency,
            tip_minor: order.tip_minor,
        });
        Self {
            offer_id: offer.offer_id,
            expires_at: offer.expires_at,
            orders: orders.collect(),
            stops,
        }
    }
}
