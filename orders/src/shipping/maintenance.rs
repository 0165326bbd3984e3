//! The routing's background work, which runs every few seconds.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use hexrank_client::{AcquireLease, Code, Id, Millis, Timestamp};
use prometheus_client::metrics::counter::Counter;

use super::document_cache::DocumentCache;
use super::remote_counters::RemoteCounters;
use super::shipments::ShipmentService;
use crate::config::RoutingSettings;
use crate::error::{Failure, Result};
use crate::routing::network::Network;
use crate::routing::plan::Plan;
use crate::routing::planner::{self, DayProgress, SAMPLE_LEN};
use crate::routing::selector::OptionSelector;
use crate::routing::{Day, Documents};
use crate::state_server::StateServer;
use crate::store::{DocumentKind, Store};
use crate::support::time::after;

const LEASE: &str = "routing";
/// The lease lasts this many times `refresh_s`.
const LEASE_PERIODS: u64 = 5;
const SETTLE_PAGE_LEN: usize = 500;
const HOUR_MS: i64 = 3_600_000;
const RECORD_HOURS: i64 = 14 * 24;
/// The network's on-time rate for a carrier weighs as much as this many reported deliveries.
const PRIOR_DELIVERIES: f64 = 100.0;

/// Brings this instance's copies of the documents and the counters up to date. Every instance does
/// this.
pub async fn catch_up(documents: &DocumentCache, counters: &RemoteCounters) -> Result<()> {
    documents.refresh().await?;
    if documents.current().network.is_none() {
        return Ok(());
    }
    counters.read_availability().await
}

/// Keeps the departures' counters, settles the shipments that are due, and renews the plan.
pub struct Maintenance {
    pub store: Arc<Store>,
    pub server: Arc<StateServer>,
    pub documents: Arc<DocumentCache>,
    pub counters: Arc<RemoteCounters>,
    pub shipments: Arc<ShipmentService>,
    pub settings: RoutingSettings,
    /// The name under which this instance holds leases.
    pub instance_id: Id,
    pub failed_plans: Counter,
}

impl Maintenance {
    /// Does one pass, if this instance gets the lease. The lease only saves work, since each task
    /// is safe for two instances to do at once.
    pub async fn run(&self) -> Result<()> {
        if self.documents.current().network.is_none() {
            return Ok(());
        }
        let ttl = Millis::new(self.settings.refresh_s.get() * LEASE_PERIODS);
        let lease = AcquireLease::builder()
            .name(Id::new(LEASE).expect("it is short"))
            .holder(&self.instance_id)
            .ttl(ttl);
        if self.server.call_unless(lease.build(), &[Code::LeaseHeld]).await?.is_none() {
            return Ok(());
        }
        self.documents.refresh().await?;
        let documents = self.documents.current();
        let departures = self.counters.maintain_departures(documents.network()?).await;
        departures.and(self.settle_due().await).and(self.plan_if_due(documents).await)
    }

    async fn settle_due(&self) -> Result<()> {
        let now = Timestamp::now();
        loop {
            let due = self.store.due_shipments(now, SETTLE_PAGE_LEN).await?;
            let count = due.len();
            let settled = join_all(Vec::from_iter(
                due.into_iter().map(|shipment| self.shipments.settle(shipment)),
            ))
            .await;
            let settled = settled.into_iter().collect::<Result<Vec<_>>>()?;
            if count < SETTLE_PAGE_LEN
                || settled.iter().any(|shipment| shipment.due_at().is_some_and(|at| at <= now))
            {
                return Ok(());
            }
        }
    }

    /// Makes a new plan if the last one is old enough. If that fails, the last plan stands.
    async fn plan_if_due(&self, documents: Documents) -> Result<()> {
        let (settings, now, network) =
            (&self.settings, Timestamp::now(), documents.network()?.clone());
        if documents.plan.planned_at.is_some_and(|at| now < after(at, settings.plan_s)) {
            return Ok(());
        }
        let ago = |hours: i64| Timestamp::from_unix_ms(now.unix_ms() - hours * HOUR_MS);
        let today = self
            .store
            .shipment_totals(Day::at(now, &settings.time_zone).0.start(&settings.time_zone), now)
            .await?;
        let latest = self.store.list_shipments(None, None, SAMPLE_LEN).await?;
        let progress = DayProgress {
            sample: latest
                .into_iter()
                .map(|shipment| (shipment.order, shipment.decided_at))
                .collect(),
            shipped: today.shipped as f64,
            late: today.shipped as f64 - today.on_time_ppm as f64 / 1e6,
            in_last_hour: self.store.shipment_totals(ago(1), now).await?.shipped as f64,
        };
        let records =
            on_time_rates(&network, self.store.deliveries_by_carrier(ago(RECORD_HOURS)).await?);
        self.counters.read_availability().await?;
        let (settings, availability) = (settings.clone(), self.counters.availability());
        let planned = tokio::task::spawn_blocking(move || {
            planner::plan(
                &OptionSelector::new(&settings, &network, &documents, now),
                &availability,
                &progress,
            )
        });
        let plan =
            planned.await.unwrap_or_else(|error| Err(error.to_string())).map_err(|cause| {
                self.failed_plans.inc();
                Failure::unavailable("the routing's planner", cause)
            })?;
        let version =
            self.store.publish_document(DocumentKind::Plan, &Plan { records, ..plan }).await?;
        self.store.forget_documents(DocumentKind::Plan, version).await?;
        self.documents.refresh().await
    }
}

/// Estimates each carrier's on-time rate from its number of deliveries and how many of them were on
/// time.
fn on_time_rates(network: &Network, deliveries: Vec<(String, i64, i64)>) -> BTreeMap<Id, f64> {
    let records = deliveries.into_iter().filter_map(|(carrier_id, count, on_time)| {
        let (carrier_id, carrier) = network.carriers.get_key_value(&*carrier_id)?;
        Some((
            carrier_id.clone(),
            (on_time as f64 + PRIOR_DELIVERIES * carrier.on_time_rate)
                / (count as f64 + PRIOR_DELIVERIES),
        ))
    });
    records.collect()
}
