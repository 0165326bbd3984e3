//! The routes that place and read orders, and with which customers and restaurants change them.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use hexrank_client::{Id, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::{JsonBody, PathParam, QueryParams, idempotency_key};
use super::views::OrderView;
use crate::auth::{Caller, Role};
use crate::error::{Failure, Result, require, require_text};
use crate::model::{self, Input, Order, OrderId, Reason};
use crate::ordering::{Basket, Eraser, Erasure, OrderWriter, Placement, own_order};
use crate::store::{OrderFilter, Store};
use crate::tracking::{CourierLocator, CourierPosition, Destination};

pub type Reply = Result<Json<OrderView>>;

/// What these routes call.
pub struct Parts {
    pub store: Arc<Store>,
    pub placement: Placement,
    pub writer: Arc<OrderWriter>,
    pub eraser: Arc<Eraser>,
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
        .routes(routes!(erase_customer))
        .with_state(Arc::new(parts))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct OrderQuery {
    state: Option<model::State>,
    /// If true, only orders that have not ended are listed.
    open: Option<bool>,
    /// Only orders that were placed at this time or later.
    since: Option<Timestamp>,
    /// Only orders that were placed before this time.
    until: Option<Timestamp>,
    /// Only operators may give this and the next three.
    customer_id: Option<Id>,
    restaurant_id: Option<Id>,
    courier_id: Option<Id>,
    /// If true, only orders that are open past their promise, or have ended after it, are listed.
    late: Option<bool>,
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
    /// `admission.prep_minutes`. They count from the first acceptance.
    prep_minutes: Option<u32>,
}

impl OrderQuery {
    /// Returns a filter for one order more than the page has, which tells whether another follows.
    fn into_filter(self, caller: &Caller) -> Result<OrderFilter> {
        let Self {
            state,
            open,
            since,
            until,
            customer_id,
            restaurant_id,
            courier_id,
            late,
            limit,
            after,
        } = self;
        let limit = usize::from(limit.unwrap_or(50));
        require((1..=200).contains(&limit), "limit must be from 1 to 200")?;
        let mut filter = OrderFilter {
            customer_id,
            restaurant_id,
            courier_id,
            state,
            since,
            until,
            after,
            is_for_restaurant: caller.role == Role::Restaurant,
            is_open: open == Some(true),
            has_alert: false,
            late_at: (late == Some(true)).then(Timestamp::now),
            limit: limit + 1,
        };
        for id in
            [&filter.customer_id, &filter.restaurant_id, &filter.courier_id].into_iter().flatten()
        {
            caller.require(&[Role::Operator])?;
            require_text("an id", id.as_str(), Id::MAX_LEN)?;
        }
        filter.late_at.iter().try_for_each(|_| caller.require(&[Role::Operator]))?;
        match caller.role {
            Role::Customer => filter.customer_id = Some(caller.id.clone()),
            Role::Restaurant => filter.restaurant_id = Some(caller.id.clone()),
            Role::Courier => filter.courier_id = Some(caller.id.clone()),
            Role::Operator | Role::Shipper | Role::Metrics => caller.require(&[Role::Operator])?,
        }
        Ok(filter)
    }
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
    let filter = query.into_filter(&caller)?;
    let (orders, page_len) = (parts.store.orders(&filter).await?, filter.limit - 1);
    let next = (orders.len() > page_len).then(|| orders[page_len - 1].order_id.clone());
    let is_wanted = |order: &&Order| filter.late_at.is_none_or(|now| order.late_minutes(now) > 0);
    let page = orders.iter().take(page_len).filter(is_wanted);
    Ok(Json(Orders { orders: page.map(|order| OrderView::new(order, &caller)).collect(), next }))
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

/// Accepts an order or, with other minutes, changes when it will be ready (restaurant)
#[utoipa::path(post, path = "/v1/orders/{id}/accept", params(("id" = String, Path)), request_body = Acceptance, responses((status = OK, body = OrderView)))]
async fn accept(
    State(parts): State<Arc<Parts>>,
    caller: Caller,
    PathParam(id): PathParam<OrderId>,
    JsonBody(body): JsonBody<Acceptance>,
) -> Reply {
    require(body.prep_minutes <= Some(600), "prep_minutes must be at most 600")?;
    let input = Input::Accept {
        prep_minutes: body.prep_minutes,
        default_minutes: parts.default_prep_minutes,
    };
    change_order(&parts.writer, &caller, &[Role::Restaurant], &id, input).await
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

/// Erases the personal details in a customer's orders (that customer, operator)
#[utoipa::path(delete, path = "/v1/customers/{id}", params(("id" = String, Path)), responses((status = OK, body = Erasure)))]
async fn erase_customer(
    State(parts): State<Arc<Parts>>,
    caller: Caller,
    PathParam(id): PathParam<Id>,
) -> Result<Json<Erasure>> {
    if !caller.is(Role::Customer, &id) {
        caller.require(&[Role::Operator])?;
    }
    require_text("the customer's id", id.as_str(), Id::MAX_LEN)?;
    parts.eraser.erase_customer(id, &caller).await.map(Json)
}
