//! The routes that a courier's app calls.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use hexrank_client::{BaseStatus, Id, Millis, Ping, PingResult, PlaceState, Timestamp, WhyNot};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::{JsonBody, PathParam};
use super::orders::{Reply, change_order};
use super::views::{OfferView, OrderView};
use crate::auth::{Caller, Role};
use crate::config::is_http_url;
use crate::dispatch::CourierService;
use crate::error::{Conflict, Failure, Result, require, require_text};
use crate::model::{self, DeliveryProof, Input, OrderId};
use crate::ordering::OrderWriter;

const MAX_URL_LEN: usize = 2000;

type DeliveryParts = (Arc<OrderWriter>, Arc<CourierService>);

pub fn routes(couriers: Arc<CourierService>, writer: Arc<OrderWriter>) -> OpenApiRouter {
    let deliveries = OpenApiRouter::new()
        .routes(routes!(pick_up))
        .routes(routes!(deliver))
        .routes(routes!(give_back))
        .with_state((writer, couriers.clone()));
    OpenApiRouter::new()
        .routes(routes!(ping))
        .routes(routes!(set_capacity))
        .routes(routes!(list_offers))
        .routes(routes!(accept_offer))
        .routes(routes!(decline_offer))
        .routes(routes!(show_place))
        .with_state(couriers)
        .merge(deliveries)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Report)]
struct PingReport {
    lat: Option<f64>,
    lng: Option<f64>,
    accuracy_m: Option<f64>,
    availability_status: Option<BaseStatus>,
    /// When the report was made. The default is now.
    event_ts: Option<Timestamp>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Capacity {
    /// How many orders the courier can have at once, from 1 to 6.
    max_jobs: u8,
}

#[derive(Serialize, ToSchema)]
struct Offers {
    offers: Vec<OfferView>,
}

#[derive(Serialize, ToSchema)]
struct Accepted {
    orders: Vec<OrderView>,
}

/// Where the courier stands in a pickup area's queue.
#[derive(Serialize, ToSchema)]
struct QueuePlace {
    state: PlaceState,
    area_id: Option<Id>,
    /// It is 1 for the head of the queue or, for a waitlisted courier, of the waitlist.
    position: Option<u32>,
    queue_length: Option<u32>,
    joined_at: Option<Timestamp>,
    estimated_wait_s: Option<Millis>,
    /// Why the courier is in no queue.
    why_not: Option<WhyNot>,
}

/// The first release took any body here, so other fields are passed over.
#[derive(Deserialize, ToSchema)]
struct Delivered {
    /// The customer's PIN, if the order asks for one.
    pin: Option<Id>,
    /// The http or https URL of a photo of the delivery, in at most 2,000 bytes.
    photo_url: Option<String>,
}

/// Reports the courier's position or status (courier)
#[utoipa::path(post, path = "/v1/courier/ping", request_body = PingReport, responses((status = OK, body = PingResult)))]
async fn ping(
    State(couriers): State<Arc<CourierService>>,
    caller: Caller,
    JsonBody(report): JsonBody<PingReport>,
) -> Result<Json<PingResult>> {
    caller.require(&[Role::Courier])?;
    require(report.lat.is_some() == report.lng.is_some(), "give both lat and lng, or neither")?;
    let mut ping = Ping::new(caller.id, report.event_ts.unwrap_or_else(Timestamp::now));
    ping.position =
        report.lat.zip(report.lng).map(|(lat, lng)| hexrank_client::Position::new(lat, lng));
    (ping.accuracy_m, ping.availability_status) = (report.accuracy_m, report.availability_status);
    couriers.ping(ping).await.map(Json)
}

/// Says how many orders the courier can have at once, once they have pinged (courier)
#[utoipa::path(put, path = "/v1/courier/capacity", request_body = Capacity, responses((status = OK, body = Capacity)))]
async fn set_capacity(
    State(couriers): State<Arc<CourierService>>,
    caller: Caller,
    JsonBody(capacity): JsonBody<Capacity>,
) -> Result<Json<Capacity>> {
    caller.require(&[Role::Courier])?;
    couriers.set_max_jobs(caller.id, capacity.max_jobs).await.map(|()| Json(capacity))
}

/// Shows the courier's live offer, if there is one (courier)
#[utoipa::path(get, path = "/v1/courier/offers", responses((status = OK, body = Offers)))]
async fn list_offers(
    State(couriers): State<Arc<CourierService>>,
    caller: Caller,
) -> Result<Json<Offers>> {
    caller.require(&[Role::Courier])?;
    let live = couriers.live_offer(&caller.id).await?;
    Ok(Json(Offers { offers: Vec::from_iter(live.map(OfferView::new)) }))
}

/// Shows the courier's place in a pickup area's queue (courier)
#[utoipa::path(get, path = "/v1/courier/place", operation_id = "show_queue_place", responses((status = OK, body = QueuePlace)))]
async fn show_place(
    State(couriers): State<Arc<CourierService>>,
    caller: Caller,
) -> Result<Json<QueuePlace>> {
    caller.require(&[Role::Courier])?;
    let place = couriers.place(&caller.id).await?;
    Ok(Json(QueuePlace {
        state: place.state,
        area_id: place.area_id,
        position: place.position,
        queue_length: place.queue_length,
        joined_at: place.joined_at,
        estimated_wait_s: place.estimated_wait,
        why_not: place.why_not,
    }))
}

/// Accepts an offer (courier)
#[utoipa::path(post, path = "/v1/courier/offers/{id}/accept", params(("id" = u64, Path)), responses((status = OK, body = Accepted)))]
async fn accept_offer(
    State(couriers): State<Arc<CourierService>>,
    caller: Caller,
    PathParam(offer_id): PathParam<u64>,
) -> Result<Json<Accepted>> {
    caller.require(&[Role::Courier])?;
    let orders = couriers.accept(&caller, offer_id).await?;
    Ok(Json(Accepted {
        orders: orders.iter().map(|order| OrderView::new(order, &caller)).collect(),
    }))
}

/// Declines an offer (courier)
#[utoipa::path(post, path = "/v1/courier/offers/{id}/decline", params(("id" = u64, Path)), responses((status = NO_CONTENT)))]
async fn decline_offer(
    State(couriers): State<Arc<CourierService>>,
    caller: Caller,
    PathParam(offer_id): PathParam<u64>,
) -> Result<StatusCode> {
    caller.require(&[Role::Courier])?;
    couriers.decline(&caller, offer_id).await.map(|()| StatusCode::NO_CONTENT)
}

/// Says that the courier has the food, whereupon the money is taken (courier)
#[utoipa::path(post, path = "/v1/orders/{id}/pickup", params(("id" = String, Path)), responses((status = OK, body = OrderView)))]
async fn pick_up(
    State((writer, couriers)): State<DeliveryParts>,
    caller: Caller,
    PathParam(id): PathParam<OrderId>,
) -> Reply {
    caller.require(&[Role::Courier])?;
    let input = Input::PickUp(couriers.handover(&caller.id).await);
    change_order(&writer, &caller, &[Role::Courier], &id, input).await
}

/// Says that the order has been delivered (courier, operator)
#[utoipa::path(post, path = "/v1/orders/{id}/deliver", params(("id" = String, Path)), request_body = Delivered, responses((status = OK, body = OrderView)))]
async fn deliver(
    State((writer, couriers)): State<DeliveryParts>,
    caller: Caller,
    PathParam(id): PathParam<OrderId>,
    JsonBody(body): JsonBody<Option<Delivered>>,
) -> Reply {
    caller.require(&[Role::Courier, Role::Operator])?;
    let proof = body.map_or_else(DeliveryProof::default, |Delivered { pin, photo_url }| {
        DeliveryProof { pin: pin.map(|pin| pin.as_str().to_owned()), photo_url }
    });
    if let Some(url) = &proof.photo_url {
        require_text("photo_url", url, MAX_URL_LEN)?;
        require(is_http_url(url), "photo_url must be an http or https URL")?;
    }
    let handover = match caller.role {
        Role::Courier => Some(couriers.handover(&caller.id).await),
        _ => None,
    };
    let order = writer.change_own(&caller, &id, Input::Deliver(handover, proof)).await?;
    if order.state != model::State::Delivered {
        return Err(Failure::conflict(Conflict::WrongPin, "that is not the customer's PIN"));
    }
    Ok(Json(OrderView::new(&order, &caller)))
}

/// Gives the job back: before pickup to another courier, and after it to an operator (courier)
#[utoipa::path(post, path = "/v1/orders/{id}/give-back", params(("id" = String, Path)), responses((status = OK, body = OrderView)))]
async fn give_back(
    State((writer, _)): State<DeliveryParts>,
    caller: Caller,
    PathParam(id): PathParam<OrderId>,
) -> Reply {
    change_order(&writer, &caller, &[Role::Courier], &id, Input::GiveBack(caller.id.clone())).await
}
