//! The routes with which operators see and repair what has gone wrong.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use hexrank_client::Id;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::{JsonBody, PathParam, QueryParams, idempotency_key};
use super::orders::{Reply, change_order};
use super::views::OrderView;
use crate::auth::{Caller, Role};
use crate::dispatch::CourierService;
use crate::error::{Result, require_text};
use crate::model::{ALARMING_FAILURES, Alert, Event, Input, OrderId, ZoneReport};
use crate::ordering::OrderWriter;
use crate::store::{FailingStep, OrderFilter, Store};

const OPERATOR: &[Role] = &[Role::Operator];
const MAX_ALERTS: usize = 200;
const MAX_REASON_LEN: usize = 500;
const MAX_ZONES: usize = 200;

pub fn routes(
    store: Arc<Store>,
    writer: Arc<OrderWriter>,
    couriers: Arc<CourierService>,
) -> OpenApiRouter {
    let reassignment =
        OpenApiRouter::new().routes(routes!(reassign)).with_state((writer.clone(), couriers));
    let changes = OpenApiRouter::new()
        .routes(routes!(refund))
        .routes(routes!(retry_payment))
        .routes(routes!(dismiss_alert))
        .with_state(writer);
    OpenApiRouter::new()
        .routes(routes!(alerts))
        .routes(routes!(list_zones))
        .routes(routes!(count_orders))
        .routes(routes!(history))
        .with_state(store)
        .merge(changes)
        .merge(reassignment)
}

/// The orders and the steps that need an operator. At most 200 of each are listed.
#[derive(Serialize, ToSchema)]
struct Alerts {
    orders: Vec<OrderView>,
    steps: Vec<FailingStep>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ZoneQuery {
    /// To get the next page, give the `next` of the page before.
    after: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Dismissal {
    /// The alert to end. The default is the most urgent one.
    alert: Option<Alert>,
}

#[derive(Serialize, ToSchema)]
struct ZoneReports {
    zones: Vec<ZoneReport>,
    next: Option<Id>,
}

#[derive(Serialize, ToSchema)]
struct OrderCounts {
    /// For each zone that has open orders, this gives how many are in each state.
    zones: BTreeMap<String, BTreeMap<String, i64>>,
}

#[derive(Serialize, ToSchema)]
struct History {
    events: Vec<Event>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Reassignment {
    /// The courier to whom the order is offered first.
    #[serde(alias = "driver_id")]
    courier_id: Option<Id>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Refund {
    /// The amount to refund. The default is all that has not been refunded.
    amount_minor: Option<i64>,
    /// Why the money is refunded, in at most 500 bytes.
    reason: Option<String>,
}

/// Lists the orders that need a person, and the steps that keep failing (operator)
#[utoipa::path(get, path = "/v1/alerts", responses((status = OK, body = Alerts)))]
async fn alerts(State(store): State<Arc<Store>>, caller: Caller) -> Result<Json<Alerts>> {
    caller.require(OPERATOR)?;
    let alerted = OrderFilter { has_alert: true, limit: MAX_ALERTS, ..OrderFilter::default() };
    let orders =
        store.orders(&alerted).await?.iter().map(|order| OrderView::new(order, &caller)).collect();
    Ok(Json(Alerts { orders, steps: store.failing_steps(ALARMING_FAILURES, MAX_ALERTS).await? }))
}

/// Lists the zones that have had orders, with their mode and load, 200 at a time (operator)
#[utoipa::path(get, path = "/v1/zones", params(ZoneQuery), responses((status = OK, body = ZoneReports)))]
async fn list_zones(
    State(store): State<Arc<Store>>,
    caller: Caller,
    QueryParams(ZoneQuery { after }): QueryParams<ZoneQuery>,
) -> Result<Json<ZoneReports>> {
    caller.require(OPERATOR)?;
    after.iter().try_for_each(|after| require_text("after", after, Id::MAX_LEN))?;
    let mut zones = store.zone_reports(&after.unwrap_or_default(), MAX_ZONES + 1).await?;
    let next = zones.get(MAX_ZONES).map(|report| report.zone.clone());
    zones.truncate(MAX_ZONES);
    Ok(Json(ZoneReports { zones, next }))
}

/// Counts the open orders by zone and state (operator)
#[utoipa::path(get, path = "/v1/order-counts", responses((status = OK, body = OrderCounts)))]
async fn count_orders(
    State(store): State<Arc<Store>>,
    caller: Caller,
) -> Result<Json<OrderCounts>> {
    caller.require(OPERATOR)?;
    Ok(Json(OrderCounts { zones: store.count_open_orders().await? }))
}

/// Lists every change of an order (operator)
#[utoipa::path(get, path = "/v1/orders/{id}/events", params(("id" = String, Path)), responses((status = OK, body = History)))]
async fn history(
    State(store): State<Arc<Store>>,
    caller: Caller,
    PathParam(id): PathParam<OrderId>,
) -> Result<Json<History>> {
    caller.require(OPERATOR)?;
    store.order(&id).await?;
    Ok(Json(History { events: store.events(&id, 0).await? }))
}

/// Takes an order from its courier, and offers it to another (operator)
#[utoipa::path(post, path = "/v1/orders/{id}/reassign", params(("id" = String, Path)), request_body = Reassignment, responses((status = OK, body = OrderView)))]
async fn reassign(
    State((writer, couriers)): State<(Arc<OrderWriter>, Arc<CourierService>)>,
    caller: Caller,
    PathParam(id): PathParam<OrderId>,
    JsonBody(body): JsonBody<Reassignment>,
) -> Reply {
    caller.require(OPERATOR)?;
    if let Some(courier_id) = &body.courier_id {
        couriers.require_tags(courier_id, &id).await?;
    }
    change_order(&writer, &caller, OPERATOR, &id, Input::Reassign(body.courier_id)).await
}

/// Refunds some or all of the money that was taken (operator)
#[utoipa::path(post, path = "/v1/orders/{id}/refund", params(("id" = String, Path), ("Idempotency-Key" = String, Header)), request_body = Refund, responses((status = OK, body = OrderView)))]
async fn refund(
    State(writer): State<Arc<OrderWriter>>,
    caller: Caller,
    PathParam(id): PathParam<OrderId>,
    headers: HeaderMap,
    JsonBody(body): JsonBody<Refund>,
) -> Reply {
    caller.require(OPERATOR)?;
    let key = idempotency_key(&headers)?.to_owned();
    body.reason.iter().try_for_each(|reason| require_text("reason", reason, MAX_REASON_LEN))?;
    change_order(
        &writer,
        &caller,
        OPERATOR,
        &id,
        Input::Refund { key, amount_minor: body.amount_minor, reason: body.reason },
    )
    .await
}

/// Makes a payment call again that was refused, or whose outcome is unknown (operator)
#[utoipa::path(post, path = "/v1/orders/{id}/retry-payment", params(("id" = String, Path)), responses((status = OK, body = OrderView)))]
async fn retry_payment(
    State(writer): State<Arc<OrderWriter>>,
    caller: Caller,
    PathParam(id): PathParam<OrderId>,
) -> Reply {
    change_order(&writer, &caller, OPERATOR, &id, Input::RetryPayment).await
}

/// Ends one of an order's alerts, and gives up any payment call that it is about (operator)
#[utoipa::path(post, path = "/v1/orders/{id}/dismiss-alert", params(("id" = String, Path), Dismissal), responses((status = OK, body = OrderView)))]
async fn dismiss_alert(
    State(writer): State<Arc<OrderWriter>>,
    caller: Caller,
    PathParam(id): PathParam<OrderId>,
    QueryParams(Dismissal { alert }): QueryParams<Dismissal>,
) -> Reply {
    change_order(&writer, &caller, OPERATOR, &id, Input::DismissAlert(alert)).await
}
