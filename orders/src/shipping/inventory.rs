//! Loads the network, and corrects its stock and its carriers' bookings.

use std::sync::Arc;

use hexrank_client::{
    Code, GetCounter, Id, Keyed, RaiseCounter, ReconcileCounter, Reconciled, SetCounter, Timestamp,
};
use serde::Serialize;
use utoipa::ToSchema;

use super::document_cache::DocumentCache;
use super::remote_counters::RemoteCounters;
use crate::error::{Failure, Result, require};
use crate::routing::counters::{Counter, Departure};
use crate::routing::network::{Network, Tables};
use crate::state_server::StateServer;
use crate::store::{DocumentKind, Store};
use crate::support::fingerprint::fingerprint;

pub struct Inventory {
    store: Arc<Store>,
    server: Arc<StateServer>,
    documents: Arc<DocumentCache>,
    counters: Arc<RemoteCounters>,
}

#[derive(Serialize, ToSchema)]
pub struct Stock {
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

#[derive(Serialize, ToSchema)]
pub struct Drift {
    #[serde(flatten)]
    departure: Departure,
    /// The carrier's count of parcels, minus the picks that were confirmed.
    drift: i64,
    left: u64,
}

impl Inventory {
    pub fn new(
        store: Arc<Store>,
        server: Arc<StateServer>,
        documents: Arc<DocumentCache>,
        counters: Arc<RemoteCounters>,
    ) -> Self {
        Self { store, server, documents, counters }
    }

    /// Replaces the network. Returns its version, and how many pairs of warehouse and product are
    /// new.
    pub async fn load_network(&self, tables: Tables) -> Result<(i64, usize)> {
        let network = Network::new(tables).map_err(|error| Failure::invalid(error.to_string()))?;
        self.documents.refresh().await?;
        self.documents.current().rules.check_safety(&network)?;
        // The counters are made first, or another instance might find none and turn orders away.
        let opened = self.counters.open_stock(&network).await?;
        self.counters.maintain_departures(&network).await?;
        let version = self.store.publish_document(DocumentKind::Network, &network.tables).await?;
        self.counters.read_availability().await?;
        self.documents.refresh().await.map(|()| (version, opened))
    }

    pub fn network_tables(&self) -> Result<Tables> {
        Ok(self.documents.current().network()?.tables.clone())
    }

    pub async fn stock(&self, sku: Id) -> Result<Stock> {
        let mut warehouses = Vec::new();
        for warehouse_id in self.warehouses_with(&sku)? {
            let counter = self.read_counter(&Counter::stock(&warehouse_id, &sku).id()).await?;
            let (on_hand, reserved) = counter.map_or((0, 0), |counter| {
                (counter.limit.saturating_sub(counter.confirmed), counter.held)
            });
            let available = on_hand.saturating_sub(reserved);
            warehouses.push(WarehouseStock { warehouse_id, on_hand, reserved, available });
        }
        Ok(Stock { sku, warehouses })
    }

    /// Returns the id of the counter for a product's stock in a warehouse, which must keep the
    /// product.
    pub fn stock_counter_id(&self, warehouse_id: &Id, sku: &Id) -> Result<Id> {
        require(
            self.warehouses_with(sku)?.contains(warehouse_id),
            "the network has no row of stock for this product and warehouse",
        )?;
        Ok(Counter::stock(warehouse_id, sku).id())
    }

    /// Adds to the stock, once for each idempotency key.
    pub async fn add_stock(&self, counter_id: &Id, amount: u32, key: &str) -> Result<()> {
        let key = format!("{}:{:016x}", counter_id.as_str(), fingerprint(key));
        let raise = RaiseCounter::builder().counter_id(counter_id).amount(amount.into()).build();
        let raised =
            self.server.call_unless(Keyed::new(key, raise), &[Code::KeyReused, Code::NotFound]);
        require(
            raised.await?.is_some(),
            "the Idempotency-Key was used for another amount, or the network must be loaded again",
        )
    }

    /// Sets the stock to what was counted. The counter's limit also covers what has been picked.
    pub async fn set_on_hand(&self, counter_id: &Id, on_hand: u32) -> Result<()> {
        let set = SetCounter::builder().counter_id(counter_id).limit(on_hand.into());
        Ok(self.server.call(set.plus_confirmed(true).build()).await.map(drop)?)
    }

    /// Sets the capacity in use on each departure to the number of parcels that its carrier has
    /// booked.
    pub async fn reconcile_bookings(&self, bookings: Vec<(Departure, u32)>) -> Result<Vec<Drift>> {
        let coming =
            Vec::from_iter(self.documents.current().network()?.departures(Timestamp::now()));
        let is_coming = |departure: &Departure| coming.iter().any(|(known, _)| known == departure);
        if let Some(at) = bookings.iter().position(|(departure, _)| !is_coming(departure)) {
            return Err(Failure::invalid(format!(
                "bookings[{at}]: there is no such pickup today or in the next three days"
            )));
        }
        let mut drifts = Vec::new();
        for (departure, booked) in bookings {
            let reconcile = ReconcileCounter::builder()
                .counter_id(Counter::Capacity(departure.clone()).id())
                .confirmed(booked.into());
            let Reconciled { drift, counter, .. } = self.server.call(reconcile.build()).await?;
            drifts.push(Drift {
                departure,
                drift,
                left: counter.limit.saturating_sub(counter.used),
            });
        }
        Ok(drifts)
    }

    fn warehouses_with(&self, sku: &Id) -> Result<Vec<Id>> {
        let documents = self.documents.current();
        let product = documents.network()?.products.get(sku).ok_or(Failure::NotFound("product"))?;
        Ok(product.warehouses.iter().map(|(warehouse_id, _)| warehouse_id.clone()).collect())
    }

    async fn read_counter(&self, counter_id: &Id) -> Result<Option<hexrank_client::Counter>> {
        Ok(self.server.find(GetCounter::builder().counter_id(counter_id).build()).await?)
    }
}
