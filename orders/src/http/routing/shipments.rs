//! The routes that route an order and follow its shipment.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use hexrank_client::Id;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::error::{Failure, Result, require, require_text};
use crate::http::extract::{JsonBody, OperatorOnly, PathParam, QueryParams, ShipperOrOperator};
use crate::routing::Day;
use crate::routing::shipment::{ParcelOrder, Shipment, ShipmentKey};
use crate::shipping::ShipmentService;
use crate::store::ShipmentCursor;

const PAGE_LEN: usize = 200;

type Reply = Result<Json<Shipment>>;

pub fn routes(shipments: Arc<ShipmentService>) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(route_order, list_shipments))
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
    next: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ShopQuery {
    /// The shop whose order ids are meant. A token that has a shop needs none here.
    shop: Option<Id>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ShipmentQuery {
    /// Only this shop's shipments are listed.
    #[expect(dead_code, reason = "`ForShop` reads it")]
    shop: Option<Id>,
    /// The length of a page. The default is 50, and the maximum is 200.
    limit: Option<usize>,
    /// To get the next page, give the `next` of the page before.
    after: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Decision {
    #[serde(flatten)]
    shipment: Shipment,
    /// If the order id was known, these are the fields in which this request differs from the one
    /// that was decided. The decision is still that of the first request.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    differs_in: Vec<&'static str>,
}

/// The shop for which a shipper or an operator acts: that of the token, or else that of the query.
struct ForShop(Option<Id>);

impl<S: Sync> FromRequestParts<S> for ForShop {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let ShipperOrOperator(caller) = ShipperOrOperator::from_request_parts(parts, &()).await?;
        let QueryParams(ShopQuery { shop }) = QueryParams::from_request_parts(parts, &()).await?;
        shop.iter().try_for_each(|shop| require_text("shop", shop.as_str(), Id::MAX_LEN))?;
        match (caller.shop, shop) {
            (Some(own), Some(named)) if own != named => {
                Err(Failure::Forbidden("the token is for another shop".to_owned()))
            }
            (own, named) => Ok(Self(own.or(named))),
        }
    }
}

impl Shipments {
    /// `found` has one more shipment than `limit` if there is a next page.
    fn page(found: Vec<Shipment>, limit: usize, cursor: fn(&Shipment) -> String) -> Json<Self> {
        let next = (found.len() > limit).then(|| cursor(&found[limit - 1]));
        Json(Self {
            shipments: found.into_iter().take(limit).map(Shipment::in_brief).collect(),
            next,
        })
    }
}

fn in_brief(shipment: Result<Shipment>) -> Reply {
    shipment.map(|shipment| Json(shipment.in_brief()))
}

/// Chooses and reserves an order's warehouse and carrier, or returns the decision that its id has (shipper, operator)
#[utoipa::path(post, path = "/v1/shipments", params(ShopQuery), request_body = ParcelOrder, responses((status = OK, body = Decision)))]
async fn route_order(
    State(shipments): State<Arc<ShipmentService>>,
    ForShop(shop): ForShop,
    JsonBody(request): JsonBody<ParcelOrder>,
) -> Result<Json<Decision>> {
    let asked = request.clone();
    // Routing runs in a task of its own, so that a caller who hangs up leaves no hold without a
    // decision.
    let routed = tokio::spawn(async move { shipments.route(shop, request).await }).await;
    let shipment = routed.map_err(|error| Failure::unavailable("routing", error))??.in_brief();
    Ok(Json(Decision { differs_in: shipment.order.differences(&asked), shipment }))
}

/// Lists shipments, newest first (shipper, operator)
#[utoipa::path(get, path = "/v1/shipments", params(ShipmentQuery), responses((status = OK, body = Shipments)))]
async fn list_shipments(
    State(shipments): State<Arc<ShipmentService>>,
    ForShop(shop): ForShop,
    QueryParams(query): QueryParams<ShipmentQuery>,
) -> Result<Json<Shipments>> {
    let limit = query.limit.unwrap_or(50);
    require((1..=PAGE_LEN).contains(&limit), "limit must be from 1 to 200")?;
    let after = query.after.as_deref().map(str::parse).transpose()?;
    let found = shipments.list(shop.as_ref(), after.as_ref(), limit + 1).await?;
    Ok(Shipments::page(found, limit, |last| ShipmentCursor::at(last).to_string()))
}

/// Shows a decision, with every option and what removed it (shipper, operator)
#[utoipa::path(get, path = "/v1/shipments/{id}", params(("id" = String, Path), ShopQuery), responses((status = OK, body = Shipment)))]
async fn show_shipment(
    State(shipments): State<Arc<ShipmentService>>,
    ForShop(shop): ForShop,
    PathParam(id): PathParam<Id>,
) -> Reply {
    shipments.find(shop.as_ref(), &id).await.map(Json)
}

/// Confirms the pick, after which the reservation no longer runs out (shipper, operator)
#[utoipa::path(post, path = "/v1/shipments/{id}/confirm", params(("id" = String, Path), ShopQuery), responses((status = OK, body = Shipment)))]
async fn confirm_pick(
    State(shipments): State<Arc<ShipmentService>>,
    ForShop(shop): ForShop,
    PathParam(id): PathParam<Id>,
) -> Reply {
    in_brief(shipments.confirm(shipments.find(shop.as_ref(), &id).await?).await)
}

/// Cancels a shipment and frees what it holds (shipper, operator)
#[utoipa::path(post, path = "/v1/shipments/{id}/cancel", params(("id" = String, Path), ShopQuery), responses((status = OK, body = Shipment)))]
async fn cancel_shipment(
    State(shipments): State<Arc<ShipmentService>>,
    ForShop(shop): ForShop,
    PathParam(id): PathParam<Id>,
) -> Reply {
    in_brief(shipments.cancel(shipments.find(shop.as_ref(), &id).await?).await)
}

/// Reports the day of delivery (shipper, operator)
#[utoipa::path(post, path = "/v1/shipments/{id}/delivered", params(("id" = String, Path), ShopQuery), request_body = DeliveryReport, responses((status = OK, body = Shipment)))]
async fn report_delivery(
    State(shipments): State<Arc<ShipmentService>>,
    ForShop(shop): ForShop,
    PathParam(id): PathParam<Id>,
    JsonBody(body): JsonBody<DeliveryReport>,
) -> Reply {
    in_brief(shipments.deliver(shipments.find(shop.as_ref(), &id).await?, body.delivered_on).await)
}

/// Lists the shipments that are marked for review, 200 at a time (operator)
#[utoipa::path(get, path = "/v1/routing/reviews", params(Paging), responses((status = OK, body = Shipments)))]
async fn list_for_review(
    State(shipments): State<Arc<ShipmentService>>,
    _: OperatorOnly,
    QueryParams(Paging { after }): QueryParams<Paging>,
) -> Result<Json<Shipments>> {
    after.iter().try_for_each(|after| require_text("after", after, ShipmentKey::MAX_LEN))?;
    let found = shipments.for_review(&after.unwrap_or_default(), PAGE_LEN + 1).await?;
    Ok(Shipments::page(found, PAGE_LEN, |last| last.order.key().as_str().to_owned()))
}

/// Takes a shipment off that list (operator)
#[utoipa::path(post, path = "/v1/shipments/{id}/reviewed", params(("id" = String, Path), ShopQuery), responses((status = OK, body = Shipment)))]
async fn mark_reviewed(
    State(shipments): State<Arc<ShipmentService>>,
    _: OperatorOnly,
    QueryParams(ShopQuery { shop }): QueryParams<ShopQuery>,
    PathParam(id): PathParam<Id>,
) -> Reply {
    in_brief(shipments.mark_reviewed(shipments.find(shop.as_ref(), &id).await?).await)
}
