//! The network, its stock, and carriers' bookings.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use hexrank_client::{Code, GetCounter, Id, Keyed, RaiseCounter, ReconcileCounter, SetCounter};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::fingerprint::fingerprint;
use crate::http::Shared;
use crate::http::extract::{JsonBody, OperatorOnly, PathParam, ShipperOrOperator, idempotency_key};
use crate::problem::{Problem, Result, require};
use crate::routing::counters::{Counter, Departure};
use crate::routing::network::Tables;
use crate::routing::{Day, shipments};
use crate::service::Tier;

const MAX_BOOKINGS: usize = 1000;

pub fn routes() -> OpenApiRouter<Arc<Tier>> {
    OpenApiRouter::new()
        .routes(routes!(put_network, show_network))
        .routes(routes!(show_stock, change_stock))
        .routes(routes!(reconcile_bookings))
}

#[derive(Serialize, ToSchema)]
struct NetworkLoaded {
    version: i64,
    /// Rows of stock whose quantity was taken, and those that the state server had already.
    stock_opened: usize,
    stock_kept: usize,
    has_forecast: bool,
}

/// Give one of the two amounts.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct StockChange {
    warehouse_id: Id,
    add: Option<u32>,
    /// As counted on the shelf, and so with what is reserved and not yet picked.
    on_hand: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct Stock {
    sku: Id,
    warehouses: Vec<WarehouseStock>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Shelf)]
struct WarehouseStock {
    warehouse_id: Id,
    on_hand: u64,
    reserved: u64,
    available: u64,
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
    /// Parcels, by the carrier's count.
    booked: u32,
}

#[derive(Serialize, ToSchema)]
struct Drifts {
    departures: Vec<Drift>,
}

#[derive(Serialize, ToSchema)]
struct Drift {
    #[serde(flatten)]
    departure: Departure,
    /// The carrier's count less the confirmed picks.
    drift: i64,
    left: u64,
}

/// Replaces the network, whole or not at all (operator)
#[utoipa::path(put, path = "/v1/routing/network", request_body = Tables, responses((status = OK, body = NetworkLoaded)))]
async fn put_network(
    State(tier): Shared,
    _: OperatorOnly,
    JsonBody(tables): JsonBody<Tables, 32>,
) -> Result<Json<NetworkLoaded>> {
    let (rows, has_forecast) = (tables.stock.len(), !tables.forecast.is_empty());
    let (version, stock_opened) = shipments::load_network(&tier, tables).await?;
    Ok(Json(NetworkLoaded { version, stock_opened, stock_kept: rows - stock_opened, has_forecast }))
}

/// Shows the network as it was given (operator)
#[utoipa::path(get, path = "/v1/routing/network", responses((status = OK, body = Tables)))]
async fn show_network(State(tier): Shared, _: OperatorOnly) -> Result<Json<Tables>> {
    Ok(Json(tier.routing.documents().network()?.tables.clone()))
}

fn warehouses_with(tier: &Tier, sku: &Id) -> Result<Vec<Id>> {
    let documents = tier.routing.documents();
    let product =
        documents.network()?.products.get(sku).ok_or_else(|| Problem::not_found("product"))?;
    Ok(product.warehouses.iter().map(|(warehouse_id, _)| warehouse_id.clone()).collect())
}

async fn read_counter(tier: &Tier, counter_id: Id) -> Result<Option<hexrank_client::Counter>> {
    Ok(tier.state.find(GetCounter::builder().counter_id(counter_id).build()).await?)
}

async fn stock(tier: &Tier, sku: Id) -> Result<Json<Stock>> {
    let mut warehouses = Vec::new();
    for warehouse_id in warehouses_with(tier, &sku)? {
        let counter = read_counter(tier, Counter::stock(&warehouse_id, &sku).id()).await?;
        let (on_hand, reserved) =
            counter.map_or((0, 0), |it| (it.limit.saturating_sub(it.confirmed), it.held));
        warehouses.push(WarehouseStock {
            warehouse_id,
            on_hand,
            reserved,
            available: on_hand.saturating_sub(reserved),
        });
    }
    Ok(Json(Stock { sku, warehouses }))
}

/// The limit covers what has been picked. If some of that is let go meanwhile, it would be too high.
async fn set_on_hand(tier: &Tier, counter_id: &Id, on_hand: u32) -> Result<()> {
    let mut picked = read_counter(tier, counter_id.clone()).await?.map_or(0, |it| it.confirmed);
    loop {
        let set = SetCounter::builder().counter_id(counter_id).limit(u64::from(on_hand) + picked);
        match tier.state.call(set.build()).await?.confirmed {
            fewer if fewer < picked => picked = fewer,
            _ => return Ok(()),
        }
    }
}

/// Shows a product's stock (shipper, operator)
#[utoipa::path(get, path = "/v1/routing/stock/{id}", params(("id" = String, Path)), responses((status = OK, body = Stock)))]
async fn show_stock(
    State(tier): Shared,
    _: ShipperOrOperator,
    PathParam(sku): PathParam<Id>,
) -> Result<Json<Stock>> {
    stock(&tier, sku).await
}

/// Replenishes or corrects a product's stock in one warehouse (shipper, operator)
#[utoipa::path(post, path = "/v1/routing/stock/{id}", params(("id" = String, Path), ("Idempotency-Key" = String, Header)), request_body = StockChange, responses((status = OK, body = Stock)))]
async fn change_stock(
    State(tier): Shared,
    _: ShipperOrOperator,
    PathParam(sku): PathParam<Id>,
    headers: HeaderMap,
    JsonBody(StockChange { warehouse_id, add, on_hand }): JsonBody<StockChange>,
) -> Result<Json<Stock>> {
    require(
        warehouses_with(&tier, &sku)?.contains(&warehouse_id),
        "the network has no row of stock for this product and warehouse",
    )?;
    let counter_id = Counter::stock(&warehouse_id, &sku).id();
    match (add, on_hand) {
        (Some(amount), None) => {
            let key =
                format!("{}:{:016x}", counter_id.as_str(), fingerprint(idempotency_key(&headers)?));
            let raise =
                RaiseCounter::builder().counter_id(counter_id).amount(amount.into()).build();
            let raised = tier
                .state
                .call_unless(Keyed::new(key, raise), &[Code::KeyReused, Code::NotFound])
                .await?;
            require(
                raised.is_some(),
                "the Idempotency-Key was used for another amount, or the network must be loaded again",
            )?;
        }
        (None, Some(on_hand)) => set_on_hand(&tier, &counter_id, on_hand).await?,
        _ => return Err(Problem::invalid("give either add or on_hand")),
    }
    stock(&tier, sku).await
}

/// Makes the capacity that is taken agree with what carriers report as booked (shipper, operator)
#[utoipa::path(post, path = "/v1/routing/bookings", request_body = Bookings, responses((status = OK, body = Drifts)))]
async fn reconcile_bookings(
    State(tier): Shared,
    _: ShipperOrOperator,
    JsonBody(Bookings { bookings }): JsonBody<Bookings>,
) -> Result<Json<Drifts>> {
    require(bookings.len() <= MAX_BOOKINGS, "there may be 1000 bookings at most")?;
    let coming = Vec::from_iter(
        tier.routing.documents().network()?.departures(hexrank_client::Timestamp::now()),
    );
    let bookings = Vec::from_iter(bookings.into_iter().map(
        |Booking { carrier_id, warehouse_id, ships_on, booked }| {
            (Departure { carrier_id, warehouse_id, ships_on }, booked)
        },
    ));
    if let Some(at) =
        bookings.iter().position(|(departure, _)| coming.iter().all(|(it, _)| it != departure))
    {
        return Err(Problem::invalid(format!(
            "bookings[{at}]: there is no such pickup today or in the next three days"
        )));
    }
    let mut departures = Vec::new();
    for (departure, booked) in bookings {
        let reconcile = ReconcileCounter::builder()
            .counter_id(Counter::Capacity(departure.clone()).id())
            .confirmed(booked.into());
        let hexrank_client::Reconciled { drift, counter, .. } =
            tier.state.call(reconcile.build()).await?;
        departures.push(Drift {
            departure,
            drift,
            left: counter.limit.saturating_sub(counter.used),
        });
    }
    Ok(Json(Drifts { departures }))
}
