//! The routes that place and read orders, and with which customers and restaurants change them.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::{JsonBody, PathParam, QueryParams, idempotency_key};
use super::views::OrderView;
use crate::auth::{Caller, Role};
use crate::error::{Failure, Result, require};
use crate::model::{self, Input, OrderId, Reason};
use crate::ordering::{Basket, OrderWriter, Placement, own_order};
use crate::store::{OrderFilter, Party, Store};
use crate::tracking::{CourierLocator, CourierPosition, Destination};

pub type Reply = Result<Json<OrderView>>;

/// What these routes call.
pub struct Parts {
    pub store: Arc<Store>,
    pub placement: Placement,
    pub writer: Arc<OrderWriter>,
    pub locator: Arc<CourierLocator>,
    pub default_prep_minutes: u32,
}

pub fn routes(parts: Parts) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(place_order, list_orders))
        .routes(routes!(show_order))
        .routes(routes!(cancel))
        .routes(routes!(accept))
        .routes(routes!(reject))
        .routes(routes!(mark_ready))
        .with_state(Arc::new(parts))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct OrderQuery {
    state: Option<model::State>,
    /// If true, only orders that have not ended are listed.
    open: Option<bool>,
    /// The length of a page. The default is 50, and the maximum is 200.
    limit: Option<u8>,
    /// To get the next page, give the `next` of the page before.
    after: Option<OrderId>,
}

#[derive(Serialize, ToSchema)]
struct Orders {
    orders: Vec<OrderView>,
    next: Option<OrderId>,
}

#[derive(Serialize, ToSchema)]
struct TrackedOrder {
    #[serde(flatten)]
    order: OrderView,
    /// Where the courier is. It is shown to the customer and to operators while the order is on its
    /// way.
    position: Option<CourierPosition>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Acceptance {
    /// The minutes that the kitchen needs, at most 600. The default is the setting
    /// `admission.prep_minutes`.
    prep_minutes: Option<u32>,
}

/// Applies `input` to an order of the caller's, who must have one of `roles`.
pub async fn change_order(
    writer: &OrderWriter,
    caller: &Caller,
    roles: &[Role],
    order_id: &OrderId,
    input: Input,
) -> Reply {
    caller.require(roles)?;
    let order = writer.change_own(caller, order_id, input).await?;
    Ok(Json(OrderView::new(&order, caller)))
}

/// Places an order (customer)
#[utoipa::path(post, path = "/v1/orders", params(("Idempotency-Key" = String, Header)), request_body = Basket, responses((status = CREATED, body = OrderView)))]
async fn place_order(
    State(parts): State<Arc<Parts>>,
    caller: Caller,
    headers: HeaderMap,
    JsonBody(basket): JsonBody<Basket>,
) -> Result<(StatusCode, Json<OrderView>)> {
    caller.require(&[Role::Customer])?;
    let (key, customer) = (idempotency_key(&headers)?.to_owned(), caller.clone());
    // Placement runs in a task of its own, so that a customer who hangs up leaves no hold without
    // an order.
    let placed =
        tokio::spawn(async move { parts.placement.place(&customer, &key, &basket).await }).await;
    let order = placed.map_err(|error| Failure::unavailable("placement", error))??;
    Ok((StatusCode::CREATED, Json(OrderView::new(&order, &caller))))
}

/// Lists the caller's orders, newest first; an operator's list has everybody's
#[utoipa::path(get, path = "/v1/orders", params(OrderQuery), responses((status = OK, body = Orders)))]
async fn list_orders(
    State(parts): State<Arc<Parts>>,
    caller: Caller,
    QueryParams(query): QueryParams<OrderQuery>,
) -> Result<Json<Orders>> {
    let limit = usize::from(query.limit.unwrap_or(50));
    require((1..=200).contains(&limit), "limit must be from 1 to 200")?;
    let party = match caller.role {
        Role::Customer => Party::Customer(caller.id.clone()),
        Role::Restaurant => Party::Restaurant(caller.id.clone()),
        Role::Courier => Party::Courier(caller.id.clone()),
        Role::Operator | Role::Shipper | Role::Metrics => {
            caller.require(&[Role::Operator]).map(|()| Party::Anybody)?
        }
    };
    let OrderQuery { state, open, after, .. } = query;
    let filter = OrderFilter {
        state,
        is_open: open == Some(true),
        has_alert: false,
        after,
        limit: limit + 1,
    };
    let orders = parts.store.orders(&party, &filter).await?;
    let next = (orders.len() > limit).then(|| orders[limit - 1].order_id.clone());
    Ok(Json(Orders {
        orders: orders.iter().take(limit).map(|order| OrderView::new(order, &caller)).collect(),
        next,
    }))
}

/// Shows an order (its parties, operator)
#[utoipa::path(get, path = "/v1/orders/{id}", params(("id" = String, Path)), responses((status = OK, body = TrackedOrder)))]
async fn show_order(
    State(parts): State<Arc<Parts>>,
    caller: Caller,
    PathParam(id): PathParam<OrderId>,
) -> Result<Json<TrackedOrder>> {
    let order = own_order(&parts.store, &caller, &id).await?;
    let may_see = order.state == model::State::PickedUp
        && matches!(caller.role, Role::Customer | Role::Operator);
    let position = match order.courier_id().filter(|_| may_see) {
        Some(courier_id) => parts.locator.locate(courier_id, &Destination::of(&order)).await,
        None => None,
    };
    Ok(Json(TrackedOrder { order: OrderView::new(&order, &caller), position }))
}

/// Cancels an order and undoes its payment (customer until pickup, operator until delivery)
#[utoipa::path(post, path = "/v1/orders/{id}/cancel", params(("id" = String, Path)), responses((status = OK, body = OrderView)))]
async fn cancel(
    State(parts): State<Arc<Parts>>,
    caller: Caller,
    PathParam(id): PathParam<OrderId>,
) -> Reply {
    let reason = if caller.role == Role::Operator {
        Reason::OperatorCancelled
    } else {
        Reason::CustomerCancelled
    };
    change_order(
        &parts.writer,
        &caller,
        &[Role::Customer, Role::Operator],
        &id,
        Input::Cancel(reason),
    )
    .await
}

/// Accepts an order (restaurant)
#[utoipa::path(post, path = "/v1/orders/{id}/accept", params(("id" = String, Path)), request_body = Acceptance, responses((status = OK, body = OrderView)))]
async fn accept(
    State(parts): State<Arc<Parts>>,
    caller: Caller,
    PathParam(id): PathParam<OrderId>,
    JsonBody(body): JsonBody<Acceptance>,
) -> Reply {
    let prep_minutes = body.prep_minutes.unwrap_or(parts.default_prep_minutes);
    require(prep_minutes <= 600, "prep_minutes must be at most 600")?;
    change_order(&parts.writer, &caller, &[Role::Restaurant], &id, Input::Accept { prep_minutes })
        .await
}

/// Rejects an order, at any time before pickup (restaurant)
#[utoipa::path(post, path = "/v1/orders/{id}/reject", params(("id" = String, Path)), responses((status = OK, body = OrderView)))]
async fn reject(
    State(parts): State<Arc<Parts>>,
    caller: Caller,
    PathParam(id): PathParam<OrderId>,
) -> Reply {
    change_order(&parts.writer, &caller, &[Role::Restaurant], &id, Input::Reject).await
}

/// Says that the food is ready (restaurant)
#[utoipa::path(post, path = "/v1/orders/{id}/ready", params(("id" = String, Path)), responses((status = OK, body = OrderView)))]
async fn mark_ready(
    State(parts): State<Arc<Parts>>,
    caller: Caller,
    PathParam(id): PathParam<OrderId>,
) -> Reply {
    change_order(&parts.writer, &caller, &[Role::Restaurant], &id, Input::Ready).await
}
