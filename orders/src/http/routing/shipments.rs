//! The routes that route an order and follow its shipment.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use hexrank_client::Id;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::error::{Failure, Result, require_text};
use crate::http::extract::{JsonBody, OperatorOnly, PathParam, QueryParams, ShipperOrOperator};
use crate::routing::Day;
use crate::routing::shipment::{ParcelOrder, Shipment};
use crate::shipping::ShipmentService;

const PAGE_LEN: usize = 200;

type Reply = Result<Json<Shipment>>;

pub fn routes(shipments: Arc<ShipmentService>) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(route_order))
        .routes(routes!(show_shipment))
        .routes(routes!(confirm_pick))
        .routes(routes!(cancel_shipment))
        .routes(routes!(report_delivery))
        .routes(routes!(list_for_review))
        .routes(routes!(mark_reviewed))
        .with_state(shipments)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct DeliveryReport {
    /// The day on which the last parcel arrived.
    delivered_on: Day,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Paging {
    /// To get the next page, give the `next` of the page before.
    after: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Shipments {
    shipments: Vec<Shipment>,
    next: Option<Id>,
}

fn in_brief(shipment: Result<Shipment>) -> Reply {
    shipment.map(|shipment| Json(shipment.in_brief()))
}

/// Chooses and reserves an order's warehouse and carrier, or returns the decision that its id has (shipper, operator)
#[utoipa::path(post, path = "/v1/shipments", request_body = ParcelOrder, responses((status = OK, body = Shipment)))]
async fn route_order(
    State(shipments): State<Arc<ShipmentService>>,
    _: ShipperOrOperator,
    JsonBody(request): JsonBody<ParcelOrder>,
) -> Reply {
    // Routing runs in a task of its own, so that a caller who hangs up leaves no hold without a
    // decision.
    let routed = tokio::spawn(async move { shipments.route(request).await }).await;
    in_brief(routed.map_err(|error| Failure::unavailable("routing", error))?)
}

/// Shows a decision, with every option and what removed it (shipper, operator)
#[utoipa::path(get, path = "/v1/shipments/{id}", params(("id" = String, Path)), responses((status = OK, body = Shipment)))]
async fn show_shipment(
    State(shipments): State<Arc<ShipmentService>>,
    _: ShipperOrOperator,
    PathParam(id): PathParam<Id>,
) -> Reply {
    shipments.find(&id).await.map(Json)
}

/// Confirms the pick, after which the reservation no longer runs out (shipper, operator)
#[utoipa::path(post, path = "/v1/shipments/{id}/confirm", params(("id" = String, Path)), responses((status = OK, body = Shipment)))]
async fn confirm_pick(
    State(shipments): State<Arc<ShipmentService>>,
    _: ShipperOrOperator,
    PathParam(id): PathParam<Id>,
) -> Reply {
    in_brief(shipments.confirm(shipments.find(&id).await?).await)
}

/// Cancels a shipment and frees what it holds (shipper, operator)
#[utoipa::path(post, path = "/v1/shipments/{id}/cancel", params(("id" = String, Path)), responses((status = OK, body = Shipment)))]
async fn cancel_shipment(
    State(shipments): State<Arc<ShipmentService>>,
    _: ShipperOrOperator,
    PathParam(id): PathParam<Id>,
) -> Reply {
    in_brief(shipments.cancel(shipments.find(&id).await?).await)
}

/// Reports the day of delivery (shipper, operator)
#[utoipa::path(post, path = "/v1/shipments/{id}/delivered", params(("id" = String, Path)), request_body = DeliveryReport, responses((status = OK, body = Shipment)))]
async fn report_delivery(
    State(shipments): State<Arc<ShipmentService>>,
    _: ShipperOrOperator,
    PathParam(id): PathParam<Id>,
    JsonBody(body): JsonBody<DeliveryReport>,
) -> Reply {
    in_brief(shipments.deliver(shipments.find(&id).await?, body.delivered_on).await)
}

/// Lists the shipments that are marked for review, 200 at a time (operator)
#[utoipa::path(get, path = "/v1/routing/reviews", params(Paging), responses((status = OK, body = Shipments)))]
async fn list_for_review(
    State(shipments): State<Arc<ShipmentService>>,
    _: OperatorOnly,
    QueryParams(Paging { after }): QueryParams<Paging>,
) -> Result<Json<Shipments>> {
    after.iter().try_for_each(|after| require_text("after", after, Id::MAX_LEN))?;
    let found = shipments.for_review(&after.unwrap_or_default(), PAGE_LEN + 1).await?;
    let next = (found.len() > PAGE_LEN).then(|| found[PAGE_LEN - 1].order.order_id.clone());
    Ok(Json(Shipments {
        shipments: found.into_iter().take(PAGE_LEN).map(Shipment::in_brief).collect(),
        next,
    }))
}

/// Takes a shipment off that list (operator)
#[utoipa::path(post, path = "/v1/shipments/{id}/reviewed", params(("id" = String, Path)), responses((status = OK, body = Shipment)))]
async fn mark_reviewed(
    State(shipments): State<Arc<ShipmentService>>,
    _: OperatorOnly,
    PathParam(id): PathParam<Id>,
) -> Reply {
    in_brief(shipments.mark_reviewed(shipments.find(&id).await?).await)
}
