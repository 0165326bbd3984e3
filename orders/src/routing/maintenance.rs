//! What is done every few seconds, off the order path.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use hexrank_client::{AcquireLease, Code, Id, Millis, Timestamp};

use super::network::Network;
use super::planner::{self, DayProgress, Plan, SAMPLE_LEN};
use super::selector::OptionSelector;
use super::{Day, Documents, remote_counters, shipments};
use crate::problem::{Problem, Result};
use crate::service::Tier;
use crate::store::DocumentKind;
use crate::time::after;

const LEASE: &str = "routing";
/// In rounds of chores.
const LEASE_LIFE: u64 = 5;
const SETTLED_AT_ONCE: usize = 500;
const HOUR_MS: i64 = 3_600_000;
const RECORD_HOURS: i64 = 14 * 24;
/// The network's figure for a carrier counts for so many deliveries.
const PRIOR_DELIVERIES: f64 = 100.0;

/// On every instance.
pub async fn catch_up(tier: Arc<Tier>) -> Result<()> {
    tier.routing.refresh(&tier.store).await?;
    if tier.routing.documents().network.is_none() {
        return Ok(());
    }
    remote_counters::read_availability(&tier).await
}

/// On the instance that has the lease, which only saves work: each chore is safe for two to do at once.
pub async fn maintain(tier: Arc<Tier>) -> Result<()> {
    if tier.routing.documents().network.is_none() {
        return Ok(());
    }
    let life = Millis::new(tier.config.routing.refresh_s.get() * LEASE_LIFE);
    let lease = AcquireLease::builder()
        .name(Id::new(LEASE).expect("it is short"))
        .holder(&tier.name)
        .ttl(life);
    if tier.state.call_unless(lease.build(), &[Code::LeaseHeld]).await?.is_none() {
        return Ok(());
    }
    tier.routing.refresh(&tier.store).await?;
    let documents = tier.routing.documents();
    let departures = remote_counters::maintain_departures(&tier, documents.network()?).await;
    departures.and(settle_due(&tier).await).and(plan_if_due(&tier, documents).await)
}

async fn settle_due(tier: &Arc<Tier>) -> Result<()> {
    let now = Timestamp::now();
    loop {
        let due = tier.store.due_shipments(now, SETTLED_AT_ONCE).await?;
        let count = due.len();
        let settled =
            join_all(Vec::from_iter(due.into_iter().map(|it| shipments::settle(tier, it)))).await;
        let settled = settled.into_iter().collect::<Result<Vec<_>>>()?;
        if count < SETTLED_AT_ONCE
            || settled.iter().any(|it| it.due_at().is_some_and(|at| at <= now))
        {
            return Ok(());
        }
    }
}

/// If it fails, the last plan stands.
async fn plan_if_due(tier: &Arc<Tier>, documents: Documents) -> Result<()> {
    let (settings, now, network) =
        (&tier.config.routing, Timestamp::now(), documents.network()?.clone());
    if documents.plan.planned_at.is_some_and(|at| now < after(at, settings.plan_s)) {
        return Ok(());
    }
    let ago = |hours: i64| Timestamp::from_unix_ms(now.unix_ms() - hours * HOUR_MS);
    let today = tier
        .store
        .shipment_totals(Day::at(now, &settings.time_zone).0.start(&settings.time_zone), now)
        .await?;
    let latest = tier.store.shipments_before(now, None, SAMPLE_LEN).await?;
    let progress = DayProgress {
        sample: latest.into_iter().map(|it| (it.order, it.decided_at)).collect(),
        shipped: today.shipped as f64,
        late: today.shipped as f64 - today.on_time_ppm as f64 / 1e6,
        in_last_hour: tier.store.shipment_totals(ago(1), now).await?.shipped as f64,
    };
    let records = records(&network, tier.store.deliveries_by_carrier(ago(RECORD_HOURS)).await?);
    remote_counters::read_availability(tier).await?;
    let (planning, availability) = (tier.clone(), tier.routing.availability.read().clone());
    let planned = tokio::task::spawn_blocking(move || {
        planner::plan(
            &OptionSelector::new(&planning.config.routing, &network, &documents, now),
            &availability,
            &progress,
        )
    });
    let plan = planned.await.unwrap_or_else(|error| Err(error.to_string())).map_err(|cause| {
        tier.metrics.routing.failed_plans.inc();
        Problem::unavailable("the routing's planner", cause)
    })?;
    let version =
        tier.store.publish_document(DocumentKind::Plan, &Plan { records, ..plan }).await?;
    tier.store.forget_documents(DocumentKind::Plan, version).await?;
    tier.routing.refresh(&tier.store).await
}

/// From each carrier's deliveries, and how many of them were on time.
fn records(network: &Network, deliveries: Vec<(String, i64, i64)>) -> BTreeMap<Id, f64> {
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
