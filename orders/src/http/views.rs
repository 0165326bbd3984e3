//! An order as each party may see it.

use axum::http::{HeaderName, HeaderValue, header};
use hexrank_client::{Id, Timestamp};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::auth::{Caller, Role};
use crate::model::{
    Alert, Dispute, Line, Order, OrderId, Payment, PaymentStatus, Reason, Refund, RefundOrigin,
    RefundStatus, State, Stop,
};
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
    pickup: Place,
    items: Vec<Line>,
    currency: String,
    delivery_fee_minor: i64,
    total_minor: i64,
    courier_id: Option<Id>,
    created_at: Timestamp,
    promised_at: Timestamp,
    ready_at: Option<Timestamp>,
    /// When the order is cancelled if the payment, the restaurant's answer or a courier has not
    /// come.
    deadline: Option<Timestamp>,
    /// The address to deliver to. It is hidden from the restaurant, and from the courier once the
    /// order has ended.
    dropoff: Option<Place>,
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
        let alerts = Vec::from_iter(order.alerts.iter().copied().filter(|_| is_operator));
        Self {
            order_id: order.order_id.clone(),
            state: order.state,
            version: order.version,
            reason: order.reason,
            restaurant_id: order.restaurant_id.clone(),
            restaurant_name: order.restaurant_name.clone(),
            pickup: order.pickup,
            items: order.items.clone(),
            currency: order.currency.clone(),
            delivery_fee_minor: order.delivery_fee_minor,
            total_minor: order.total_minor,
            courier_id: order.courier_id().cloned(),
            created_at: order.created_at,
            promised_at: order.promised_at,
            ready_at: order.ready_at,
            deadline: order.deadline,
            dropoff: (sees_all || *role == Role::Courier && order.state.is_open())
                .then_some(order.dropoff),
            stops: matches!(role, Role::Courier | Role::Operator)
                .then(|| order.delivery.stops.clone()),
            customer_id: sees_all.then(|| order.customer_id.clone()),
            payment: sees_all.then(|| PaymentView::new(&order.payment, is_operator)),
            alert: alerts.first().copied(),
            alerts,
        }
    }
}
