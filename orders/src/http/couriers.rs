//! The routes that a courier's app calls.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use hexrank_client::{BaseStatus, Offer, Ping, PingResult, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::{JsonBody, PathParam};
use super::orders::{Reply, change_order};
use super::views::OrderView;
use crate::auth::{Caller, Role};
use crate::dispatch::CourierService;
use crate::error::{Result, require};
use crate::model::{Input, Order, OrderId, Stop};
use crate::ordering::OrderWriter;
use crate::support::geo::Place;

pub fn routes(couriers: CourierService, writer: Arc<OrderWriter>) -> OpenApiRouter {
    let deliveries = OpenApiRouter::new()
        .routes(routes!(pick_up))
        .routes(routes!(deliver))
        .routes(routes!(give_back))
        .with_state(writer);
    OpenApiRouter::new()
        .routes(routes!(ping))
        .routes(routes!(set_capacity))
        .routes(routes!(list_offers))
        .routes(routes!(accept_offer))
        .routes(routes!(decline_offer))
        .with_state(Arc::new(couriers))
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
#[schema(as = Offer)]
struct OfferView {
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
    pickup: Place,
    ready_at: Option<Timestamp>,
    /// The distance from the restaurant to the door.
    distance_m: u32,
}

#[derive(Serialize, ToSchema)]
struct Accepted {
    orders: Vec<OrderView>,
}

impl OfferView {
    fn new(offer: &Offer, orders: Vec<Order>) -> Self {
        let recorded = orders.iter().find(|order| order.delivery.offers.contains(&offer.offer_id));
        let stops = recorded.map(|order| order.delivery.stops.clone()).unwrap_or_default();
        let orders = orders.into_iter().map(|order| OfferedOrder {
            order_id: order.order_id,
            restaurant_name: order.restaurant_name,
            pickup: order.pickup,
            ready_at: order.ready_at,
            distance_m: order.pickup.distance_m(order.dropoff).round() as u32,
        });
        Self {
            offer_id: offer.offer_id,
            expires_at: offer.expires_at,
            orders: orders.collect(),
            stops,
        }
    }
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
    Ok(Json(Offers {
        offers: Vec::from_iter(live.map(|(offer, orders)| OfferView::new(&offer, orders))),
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
    State(writer): State<Arc<OrderWriter>>,
    caller: Caller,
    PathParam(id): PathParam<OrderId>,
) -> Reply {
    change_order(&writer, &caller, &[Role::Courier], &id, Input::PickUp(caller.id.clone())).await
}

/// Says that the order has been delivered (courier, operator)
#[utoipa::path(post, path = "/v1/orders/{id}/deliver", params(("id" = String, Path)), responses((status = OK, body = OrderView)))]
async fn deliver(
    State(writer): State<Arc<OrderWriter>>,
    caller: Caller,
    PathParam(id): PathParam<OrderId>,
) -> Reply {
    let courier_id = Some(caller.id.clone()).filter(|_| caller.role == Role::Courier);
    change_order(
        &writer,
        &caller,
        &[Role::Courier, Role::Operator],
        &id,
        Input::Deliver(courier_id),
    )
    .await
}

/// Gives the job back: before pickup to another courier, and after it to an operator (courier)
#[utoipa::path(post, path = "/v1/orders/{id}/give-back", params(("id" = String, Path)), responses((status = OK, body = OrderView)))]
async fn give_back(
    State(writer): State<Arc<OrderWriter>>,
    caller: Caller,
    PathParam(id): PathParam<OrderId>,
) -> Reply {
    change_order(&writer, &caller, &[Role::Courier], &id, Input::GiveBack(caller.id.clone())).await
}
