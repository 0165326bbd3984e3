//! The routes for the network, its stock, and carriers' bookings.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use hexrank_client::Id;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::auth::Caller;
use crate::error::{Failure, Result, require};
use crate::http::extract::{JsonBody, OperatorOnly, PathParam, ShipperOrOperator, idempotency_key};
use crate::routing::Day;
use crate::routing::counters::Departure;
use crate::routing::network::Tables;
use crate::shipping::{Drift, Inventory, Stock};

const MAX_BOOKINGS: usize = 1000;

pub fn routes(inventory: Inventory) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(put_network, show_network))
        .routes(routes!(show_stock, change_stock))
        .routes(routes!(reconcile_bookings))
        .with_state(Arc::new(inventory))
}

#[derive(Serialize, ToSchema)]
struct NetworkLoaded {
    version: i64,
    /// The number of stock rows whose quantity was used. `stock_kept` counts those that the state
    /// server had already.
    stock_opened: usize,
    stock_kept: usize,
    has_forecast: bool,
}

/// A change of stock. Give either `add` or `on_hand`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct StockChange {
    warehouse_id: Id,
    add: Option<u32>,
    /// The quantity counted in the warehouse, which includes what is reserved and not yet picked.
    on_hand: Option<u32>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Bookings {
    bookings: Vec<Booking>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Booking {
    carrier_id: Id,
    warehouse_id: Id,
    ships_on: Day,
    /// The number of parcels that the carrier counts as booked.
    booked: u32,
}

#[derive(Serialize, ToSchema)]
struct Drifts {
    departures: Vec<Drift>,
}

/// Stock and carriers' capacity are shared by all shops, so none of them may change those.
fn require_no_shop(caller: &Caller) -> Result<()> {
    match caller.shop {
        Some(_) => Err(Failure::Forbidden("a shop's token may not do this".to_owned())),
        None => Ok(()),
    }
}

/// Replaces the network, whole or not at all (operator)
#[utoipa::path(put, path = "/v1/routing/network", request_body = Tables, responses((status = OK, body = NetworkLoaded)))]
async fn put_network(
    State(inventory): State<Arc<Inventory>>,
    _: OperatorOnly,
    JsonBody(tables): JsonBody<Tables, 32>,
) -> Result<Json<NetworkLoaded>> {
    let (rows, has_forecast) = (tables.stock.len(), !tables.forecast.is_empty());
    let (version, stock_opened) = inventory.load_network(tables).await?;
    Ok(Json(NetworkLoaded { version, stock_opened, stock_kept: rows - stock_opened, has_forecast }))
}

/// Shows the network as it was given (operator)
#[utoipa::path(get, path = "/v1/routing/network", responses((status = OK, body = Tables)))]
async fn show_network(
    State(inventory): State<Arc<Inventory>>,
    _: OperatorOnly,
) -> Result<Json<Tables>> {
    inventory.network_tables().map(Json)
}

/// Shows a product's stock (shipper, operator)
#[utoipa::path(get, path = "/v1/routing/stock/{id}", params(("id" = String, Path)), responses((status = OK, body = Stock)))]
async fn show_stock(
    State(inventory): State<Arc<Inventory>>,
    _: ShipperOrOperator,
    PathParam(sku): PathParam<Id>,
) -> Result<Json<Stock>> {
    inventory.stock(sku).await.map(Json)
}

/// Replenishes or corrects a product's stock in one warehouse (shipper, operator)
#[utoipa::path(post, path = "/v1/routing/stock/{id}", params(("id" = String, Path), ("Idempotency-Key" = String, Header)), request_body = StockChange, responses((status = OK, body = Stock)))]
async fn change_stock(
    State(inventory): State<Arc<Inventory>>,
    ShipperOrOperator(caller): ShipperOrOperator,
    PathParam(sku): PathParam<Id>,
    headers: HeaderMap,
    JsonBody(StockChange { warehouse_id, add, on_hand }): JsonBody<StockChange>,
) -> Result<Json<Stock>> {
    require_no_shop(&caller)?;
    let counter_id = inventory.stock_counter_id(&warehouse_id, &sku)?;
    match (add, on_hand) {
        (Some(amount), None) => {
            inventory.add_stock(&counter_id, amount, idempotency_key(&headers)?).await?
        }
        (None, Some(on_hand)) => inventory.set_on_hand(&counter_id, on_hand).await?,
        _ => return Err(Failure::invalid("give either add or on_hand")),
    }
    inventory.stock(sku).await.map(Json)
}

/// Makes the capacity that is taken agree with what carriers report as booked (shipper, operator)
#[utoipa::path(post, path = "/v1/routing/bookings", request_body = Bookings, responses((status = OK, body = Drifts)))]
async fn reconcile_bookings(
    State(inventory): State<Arc<Inventory>>,
    ShipperOrOperator(caller): ShipperOrOperator,
    JsonBody(Bookings { bookings }): JsonBody<Bookings>,
) -> Result<Json<Drifts>> {
    require_no_shop(&caller)?;
    require(bookings.len() <= MAX_BOOKINGS, "there may be 1000 bookings at most")?;
    let bookings = Vec::from_iter(bookings.into_iter().map(
        |Booking { carrier_id, warehouse_id, ships_on, booked }| {
            (Departure { carrier_id, warehouse_id, ships_on }, booked)
        },
    ));
    Ok(Json(Drifts { departures: inventory.reconcile_bookings(bookings).await? }))
}
