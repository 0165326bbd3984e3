//! What a courier does.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use hexrank_client::{
    AcceptOffer, BaseStatus, Code, DeclineOffer, GetCourier, GetOffer, Offer, Ping, PingResult,
    SetMaxJobs, Timestamp,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Shared;
use super::extract::{JsonBody, PathParam};
use super::orders::{Reply, change_order};
use super::views::OrderView;
use crate::auth::{Caller, Role};
use crate::dispatch::{Stop, note_assignment, note_offer};
use crate::geo::Place;
use crate::ordering::{Author, Input, Order, OrderId, Step};
use crate::problem::{Problem, Result, require};
use crate::service::Tier;

/// A full bundle, and the next one accepted on the way.
const MAX_JOBS: u8 = 6;

pub fn routes() -> OpenApiRouter<Arc<Tier>> {
    OpenApiRouter::new()
        .routes(routes!(ping))
        .routes(routes!(set_capacity))
        .routes(routes!(list_offers))
        .routes(routes!(accept_offer))
        .routes(routes!(decline_offer))
        .routes(routes!(pick_up))
        .routes(routes!(deliver))
        .routes(routes!(give_back))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Report {
    lat: Option<f64>,
    lng: Option<f64>,
    accuracy_m: Option<f64>,
    availability_status: Option<BaseStatus>,
    /// Now if absent.
    event_ts: Option<Timestamp>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Capacity {
    /// From 1 to 6.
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
    /// With those of any orders that the courier has yet to pick up.
    stops: Vec<Stop>,
}

/// The address is shown only once the offer is accepted.
#[derive(Serialize, ToSchema)]
struct OfferedOrder {
    order_id: OrderId,
    restaurant_name: String,
    pickup: Place,
    ready_at: Option<Timestamp>,
    /// From the restaurant to the door.
    distance_m: u32,
}

#[derive(Serialize, ToSchema)]
struct Accepted {
    orders: Vec<OrderView>,
}

/// The offer and its orders, if it was made to the caller by this tier.
async fn own_offer(tier: &Tier, caller: &Caller, offer_id: u64) -> Result<(Offer, Vec<Order>)> {
    caller.require(&[Role::Courier])?;
    let offer = tier.state.find(GetOffer::builder().offer_id(offer_id).build()).await?;
    let offer = offer
        .filter(|it| it.courier_id == caller.id && !it.jobs.is_empty())
        .ok_or_else(|| Problem::not_found("offer"))?;
    let mut orders = Vec::new();
    for job_id in &offer.jobs {
        orders.push(tier.store.order(&job_id.as_str().parse()?).await?);
    }
    Ok((offer, orders))
}

fn ended() -> Problem {
    Problem::conflict("offer_ended", "the offer has ended")
}

/// Reports the courier's position or status (courier)
#[utoipa::path(post, path = "/v1/courier/ping", request_body = Report, responses((status = OK, body = PingResult)))]
async fn ping(
    State(tier): Shared,
    caller: Caller,
    JsonBody(report): JsonBody<Report>,
) -> Result<Json<PingResult>> {
    caller.require(&[Role::Courier])?;
    require(report.lat.is_some() == report.lng.is_some(), "give both lat and lng, or neither")?;
    let mut ping = Ping::new(caller.id, report.event_ts.unwrap_or_else(Timestamp::now));
    ping.position =
        report.lat.zip(report.lng).map(|(lat, lng)| hexrank_client::Position::new(lat, lng));
    (ping.accuracy_m, ping.availability_status) = (report.accuracy_m, report.availability_status);
    match tier.state.call(ping).await? {
        PingResult::Refused { cause } => {
            Err(Problem::invalid(format!("the ping is refused as {cause}")))
        }
        result => Ok(Json(result)),
    }
}

/// Says how many orders the courier can have at once, once they have pinged (courier)
#[utoipa::path(put, path = "/v1/courier/capacity", request_body = Capacity, responses((status = OK, body = Capacity)))]
async fn set_capacity(
    State(tier): Shared,
    caller: Caller,
    JsonBody(capacity): JsonBody<Capacity>,
) -> Result<Json<Capacity>> {
    caller.require(&[Role::Courier])?;
    require((1..=MAX_JOBS).contains(&capacity.max_jobs), "max_jobs must be from 1 to 6")?;
    let set = SetMaxJobs::builder().courier_id(caller.id).max_jobs(capacity.max_jobs).build();
    let courier = tier.state.call_unless(set, &[Code::NotFound]).await?;
    courier.map(|_| Json(capacity)).ok_or_else(|| Problem::not_found("courier; ping first"))
}

/// Shows the courier's live offer, if there is one (courier)
#[utoipa::path(get, path = "/v1/courier/offers", responses((status = OK, body = Offers)))]
async fn list_offers(State(tier): Shared, caller: Caller) -> Result<Json<Offers>> {
    caller.require(&[Role::Courier])?;
    let courier = tier.state.find(GetCourier::builder().courier_id(&caller.id).build()).await?;
    let mut offers = Vec::new();
    if let Some(offer_id) = courier.and_then(|courier| courier.offer_id) {
        match own_offer(&tier, &caller, offer_id).await {
            Ok((offer, orders)) => {
                let noted = orders.iter().find(|order| order.delivery.offers.contains(&offer_id));
                let stops = noted.map(|order| order.delivery.stops.clone()).unwrap_or_default();
                let orders = orders.into_iter().map(
                    |Order { order_id, restaurant_name, pickup, dropoff, ready_at, .. }| {
                        OfferedOrder {
                            order_id,
                            restaurant_name,
                            pickup,
                            ready_at,
                            distance_m: pickup.distance_m(dropoff).round() as u32,
                        }
                    },
                );
                offers.push(OfferView {
                    offer_id,
                    expires_at: offer.expires_at,
                    orders: orders.collect(),
                    stops,
                });
            }
            // It is from another service on the same state server.
            Err(problem) if problem.code == "not_found" => {}
            Err(problem) => return Err(problem),
        }
    }
    Ok(Json(Offers { offers }))
}

/// Accepts an offer (courier)
#[utoipa::path(post, path = "/v1/courier/offers/{id}/accept", params(("id" = u64, Path)), responses((status = OK, body = Accepted)))]
async fn accept_offer(
    State(tier): Shared,
    caller: Caller,
    PathParam(offer_id): PathParam<u64>,
) -> Result<Json<Accepted>> {
    let (_, offered) = own_offer(&tier, &caller, offer_id).await?;
    tier.state
        .call_unless(AcceptOffer::builder().offer_id(offer_id).build(), &[Code::OfferEnded])
        .await?
        .ok_or_else(ended)?;
    let (mut orders, author) = (Vec::new(), Author::Caller(&caller));
    for order in offered {
        let order_id = order.order_id.clone();
        match note_assignment(&tier, order, &caller.id, offer_id, author).await? {
            Some(order) => orders.push(OrderView::new(&order, &caller)),
            // The rest of a bundle stands.
            None => tier.store.make_due(&order_id, Step::Dispatch).await?,
        }
    }
    if orders.is_empty() { Err(ended()) } else { Ok(Json(Accepted { orders })) }
}

/// Declines an offer (courier)
#[utoipa::path(post, path = "/v1/courier/offers/{id}/decline", params(("id" = u64, Path)), responses((status = NO_CONTENT)))]
async fn decline_offer(
    State(tier): Shared,
    caller: Caller,
    PathParam(offer_id): PathParam<u64>,
) -> Result<axum::http::StatusCode> {
    // It is noted first, or a quick answer could be offered the same order again.
    for order in own_offer(&tier, &caller, offer_id).await?.1 {
        note_offer(&tier, order, offer_id, Author::Caller(&caller)).await?;
    }
    tier.state
        .call_unless(DeclineOffer::builder().offer_id(offer_id).build(), &[Code::OfferEnded])
        .await?
        .ok_or_else(ended)?;
    Ok(axum::http::StatusCode::NO_CONTENT)
}

/// Says that the courier has the food, whereupon the money is taken (courier)
#[utoipa::path(post, path = "/v1/orders/{id}/pickup", params(("id" = String, Path)), responses((status = OK, body = OrderView)))]
async fn pick_up(State(tier): Shared, caller: Caller, PathParam(id): PathParam<OrderId>) -> Reply {
    change_order(&tier, &caller, &[Role::Courier], &id, Input::PickUp(caller.id.clone())).await
}

/// Says that the order has been delivered (courier, operator)
#[utoipa::path(post, path = "/v1/orders/{id}/deliver", params(("id" = String, Path)), responses((status = OK, body = OrderView)))]
async fn deliver(State(tier): Shared, caller: Caller, PathParam(id): PathParam<OrderId>) -> Reply {
    let courier_id = Some(caller.id.clone()).filter(|_| caller.role == Role::Courier);
    change_order(&tier, &caller, &[Role::Courier, Role::Operator], &id, Input::Deliver(courier_id))
        .await
}

/// Gives the job back: before pickup to another courier, and after it to an operator (courier)
#[utoipa::path(post, path = "/v1/orders/{id}/give-back", params(("id" = String, Path)), responses((status = OK, body = OrderView)))]
async fn give_back(
    State(tier): Shared,
    caller: Caller,
    PathParam(id): PathParam<OrderId>,
) -> Reply {
    change_order(&tier, &caller, &[Role::Courier], &id, Input::GiveBack(caller.id.clone())).await
}
