//! Server-sent events.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{self, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, Stream, StreamExt};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Shared;
use super::extract::{PathParam, StreamCaller, own_order};
use crate::auth::{Caller, Role};
use crate::ordering::{Event, OrderId};
use crate::problem::{Problem, Result};
use crate::service::Tier;
use crate::tracking::streams::{OrderStream, RestaurantStream};

pub fn routes() -> OpenApiRouter<Arc<Tier>> {
    OpenApiRouter::new().routes(routes!(track)).routes(routes!(restaurant_orders))
}

/// It ends with the caller's token, and when the tier stops.
fn respond(
    tier: Arc<Tier>,
    caller: &Caller,
    batches: impl Stream<Item = Vec<sse::Event>> + Send + 'static,
) -> Response {
    let time_left = caller.time_left();
    let end = async move { drop(tokio::time::timeout(time_left, tier.stopped()).await) };
    let messages = batches.take_until(end).flat_map(stream::iter).map(Ok::<_, Infallible>);
    // nginx would otherwise hold the events back.
    ([("x-accel-buffering", "no")], Sse::new(messages)).into_response()
}

/// Follows an order's status and, while it is on its way, its courier (customer, operator)
#[utoipa::path(
    get,
    path = "/v1/orders/{id}/track",
    params(("id" = String, Path), ("access_token" = Option<String>, Query), ("Last-Event-ID" = Option<u32>, Header)),
    responses((status = OK, content_type = "text/event-stream"), (status = NO_CONTENT, description = "There is nothing more to come"))
)]
async fn track(
    State(tier): Shared,
    StreamCaller(caller): StreamCaller,
    PathParam(id): PathParam<OrderId>,
    headers: HeaderMap,
) -> Result<Response> {
    caller.require(&[Role::Customer, Role::Operator])?;
    let seen = headers
        .get("last-event-id")
        .map_or(Some(0), |text| text.to_str().ok()?.parse::<u32>().ok());
    let seen = i64::from(
        seen.ok_or_else(|| Problem::invalid("Last-Event-ID must be the id of an event"))?,
    );
    let order = own_order(&tier, &caller, &id).await?;
    // Only this stops an EventSource from coming back.
    if !order.state.is_open() && !tier.store.events(&id, seen).await?.iter().any(Event::is_status) {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let tracker = OrderStream::new(tier.clone(), &order, &caller, seen)?;
    Ok(respond(
        tier,
        &caller,
        stream::unfold(
            tracker,
            |mut tracker| async move { Some((tracker.next().await?, tracker)) },
        ),
    ))
}

/// Follows the restaurant's orders: those that are open, and then each whose status changes (restaurant)
#[utoipa::path(get, path = "/v1/orders/stream", params(("access_token" = Option<String>, Query)), responses((status = OK, content_type = "text/event-stream")))]
async fn restaurant_orders(
    State(tier): Shared,
    StreamCaller(caller): StreamCaller,
) -> Result<Response> {
    caller.require(&[Role::Restaurant])?;
    let inbox = RestaurantStream::new(tier.clone(), caller.clone())?;
    Ok(respond(
        tier,
        &caller,
        stream::unfold(inbox, |mut inbox| async move { Some((inbox.next().await?, inbox)) }),
    ))
}
