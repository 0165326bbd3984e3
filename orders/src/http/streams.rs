//! The routes that stream server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::map_response;
use axum::response::sse::{self, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, Stream, StreamExt};
use serde::Serialize;
use serde_json::json;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::{LastEventId, PathParam, StreamCaller};
use super::views::{OfferView, OrderView};
use crate::auth::Role;
use crate::dispatch::{CourierService, OfferStream, OfferUpdate};
use crate::error::Result;
use crate::model::{Event, OrderId};
use crate::ordering::own_order;
use crate::store::Store;
use crate::support::shutdown::Shutdown;
use crate::tracking::{OrderUpdate, RestaurantUpdate, Streams};

const RECONNECT_AFTER: Duration = Duration::from_secs(2);

struct Parts {
    store: Arc<Store>,
    streams: Arc<Streams>,
    couriers: Arc<CourierService>,
    shutdown: Shutdown,
}

pub fn routes(
    store: Arc<Store>,
    streams: Streams,
    couriers: Arc<CourierService>,
    shutdown: Shutdown,
) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(track))
        .routes(routes!(restaurant_orders))
        .routes(routes!(follow_offers))
        .route_layer(map_response(ask_to_reconnect))
        .with_state(Arc::new(Parts { store, streams: Arc::new(streams), couriers, shutdown }))
}

/// A browser's `EventSource` gives up for good after any error status. So a refusal that will pass
/// becomes a stream that ends at once, and says when to come back.
async fn ask_to_reconnect(request_headers: HeaderMap, response: Response) -> Response {
    let accepted = request_headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let will_pass = [StatusCode::SERVICE_UNAVAILABLE, StatusCode::TOO_MANY_REQUESTS];
    if accepted != Some("text/event-stream") || !will_pass.contains(&response.status()) {
        return response;
    }
    let notice =
        sse::Event::default().comment(response.status().to_string()).retry(RECONNECT_AFTER);
    Sse::new(stream::iter([Ok::<_, Infallible>(notice)])).into_response()
}

/// Sends the batches until they end, the caller's token expires or a shutdown is requested.
fn respond(
    batches: impl Stream<Item = Vec<sse::Event>> + Send + 'static,
    token_life: Duration,
    shutdown: Shutdown,
) -> Response {
    let end = async move { drop(tokio::time::timeout(token_life, shutdown.requested()).await) };
    let messages = batches.take_until(end).map(or_comment).flat_map(stream::iter);
    // Without this header, nginx would hold the events back.
    ([("x-accel-buffering", "no")], Sse::new(messages.map(Ok::<_, Infallible>))).into_response()
}

/// Puts a comment in place of an empty batch, which keeps proxies from closing a quiet stream.
fn or_comment(messages: Vec<sse::Event>) -> Vec<sse::Event> {
    if messages.is_empty() { vec![sse::Event::default().comment("")] } else { messages }
}

fn message(value: &impl Serialize) -> sse::Event {
    sse::Event::default().json_data(value).expect("its keys are text")
}

fn update_message(update: &OrderUpdate) -> sse::Event {
    match update {
        OrderUpdate::Status(event) => message(event).id(event.version.to_string()),
        OrderUpdate::Position(position) => {
            let mut position = json!(position);
            position["type"] = "position".into();
            message(&position)
        }
    }
}

/// Follows an order's status and, while it is on its way, its courier (customer, operator)
#[utoipa::path(
    get,
    path = "/v1/orders/{id}/track",
    params(("id" = String, Path), ("access_token" = Option<String>, Query), ("Last-Event-ID" = Option<u32>, Header), ("last_event_id" = Option<u32>, Query)),
    responses((status = OK, content_type = "text/event-stream"), (status = NO_CONTENT, description = "There is nothing more to come"))
)]
async fn track(
    State(parts): State<Arc<Parts>>,
    StreamCaller(caller): StreamCaller,
    PathParam(id): PathParam<OrderId>,
    LastEventId(seen): LastEventId<u32>,
) -> Result<Response> {
    caller.require(&[Role::Customer, Role::Operator])?;
    let seen = i64::from(seen.unwrap_or(0));
    let order = own_order(&parts.store, &caller, &id).await?;
    // Only a 204 stops a browser's EventSource from reconnecting.
    if !order.state.is_open() && !parts.store.events(&id, seen).await?.iter().any(Event::is_status)
    {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let updates = parts.streams.of_order(&order, &caller, seen)?;
    let batches = stream::unfold(updates, |mut updates| async move {
        Some((updates.next().await?.iter().map(update_message).collect(), updates))
    });
    Ok(respond(batches, caller.time_left(), parts.shutdown.clone()))
}

/// Follows the restaurant's orders: those that are open, and then each whose status changes (restaurant)
#[utoipa::path(get, path = "/v1/orders/stream", params(("access_token" = Option<String>, Query), ("Last-Event-ID" = Option<String>, Header), ("last_event_id" = Option<String>, Query)), responses((status = OK, content_type = "text/event-stream")))]
async fn restaurant_orders(
    State(parts): State<Arc<Parts>>,
    StreamCaller(caller): StreamCaller,
    LastEventId(resume_from): LastEventId<OrderId>,
) -> Result<Response> {
    caller.require(&[Role::Restaurant])?;
    let (orders, token_life) =
        (parts.streams.of_restaurant(&caller, resume_from)?, caller.time_left());
    let batches =
        stream::unfold(orders, |mut orders| async move { Some((orders.next().await?, orders)) });
    let batches = batches.map(move |RestaurantUpdate { orders, resume_from }| {
        let id = resume_from.as_ref().map_or("", OrderId::as_str);
        orders.iter().map(|order| message(&OrderView::new(order, &caller)).id(id)).collect()
    });
    Ok(respond(batches, token_life, parts.shutdown.clone()))
}

/// Only an offer has an id, so a stream that resumes knows whose ending it may have missed.
fn offer_message(update: OfferUpdate) -> sse::Event {
    match update {
        OfferUpdate::Offer(live) => {
            let (id, mut offer) = (live.offer.offer_id.to_string(), json!(OfferView::new(live)));
            offer["type"] = "offer".into();
            message(&offer).id(id)
        }
        OfferUpdate::OfferEnded { offer_id, state } => {
            message(&json!({ "type": "offer_ended", "offer_id": offer_id, "state": state }))
        }
        OfferUpdate::JobEnded(order_id) => {
            message(&json!({ "type": "job_ended", "order_id": order_id }))
        }
    }
}

/// Follows the courier's offers, their endings, and the endings of their jobs (courier)
#[utoipa::path(get, path = "/v1/courier/offers/stream", params(("access_token" = Option<String>, Query), ("Last-Event-ID" = Option<u64>, Header), ("last_event_id" = Option<u64>, Query)), responses((status = OK, content_type = "text/event-stream")))]
async fn follow_offers(
    State(parts): State<Arc<Parts>>,
    StreamCaller(caller): StreamCaller,
    LastEventId(told_of): LastEventId<u64>,
) -> Result<Response> {
    caller.require(&[Role::Courier])?;
    let (subscription, token_life) =
        (parts.streams.subscribe_courier(&caller)?, caller.time_left());
    let updates = OfferStream::new(
        parts.couriers.clone(),
        subscription,
        caller.id,
        parts.streams.tick,
        told_of,
    );
    let batches = stream::unfold(updates, |mut updates| async move {
        Some((updates.next().await?.into_iter().map(offer_message).collect(), updates))
    });
    Ok(respond(batches, token_life, parts.shutdown.clone()))
}
