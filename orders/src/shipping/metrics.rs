//! The metrics of shipment routing.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use hexrank_client::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::document_cache::DocumentCache;
use crate::routing::Documents;
use crate::routing::shipment::Shipment;
use crate::support::metrics::{Labelled, add, labelled};

#[derive(Clone)]
pub struct ShippingMetrics {
    decisions: Labelled,
    changes: Labelled,
    fallbacks: Labelled,
    splits: Counter,
    conflicts: Counter,
    shipping_minor: Counter,
    expected_late: Counter<f64, AtomicU64>,
    deliveries: Labelled,
    latency: Histogram,
    pub failed_plans: Counter,
}

/// Gauges that describe the plan and the overrides in force. They are updated for each scrape.
pub struct DocumentGauges {
    documents: Arc<DocumentCache>,
    plan_age: Gauge,
    extra_penalty: Gauge,
    overrides: Gauge,
    oldest_override: Gauge,
}

impl ShippingMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        let seconds = [0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.5, 2.0];
        Self {
            decisions: labelled(registry, "decisions", "Orders routed", "status"),
            changes: labelled(
                registry,
                "changes",
                "Shipments that came into a status later",
                "status",
            ),
            fallbacks: labelled(registry, "fallbacks", "Decisions that took the fallback", "cause"),
            splits: add(registry, "splits", "Decisions for two parcels", Counter::default()),
            conflicts: add(registry, "conflicts", "Holds that lost a race", Counter::default()),
            shipping_minor: add(
                registry,
                "shipping_minor",
                "The cost of what was chosen",
                Counter::default(),
            ),
            expected_late: add(
                registry,
                "expected_late",
                "The sum of the chances of being late",
                Counter::default(),
            ),
            deliveries: labelled(registry, "deliveries", "Deliveries reported", "on_time"),
            latency: add(
                registry,
                "latency_seconds",
                "From a request to its stored decision",
                Histogram::new(seconds),
            ),
            failed_plans: add(
                registry,
                "failed_plans",
                "Plans that found no solution",
                Counter::default(),
            ),
        }
    }

    pub fn count_decision(&self, shipment: &Shipment, latency: Duration) {
        self.decisions.count(shipment.status);
        shipment.fallback.iter().for_each(|cause| self.fallbacks.count(cause));
        self.conflicts.inc_by(shipment.conflicts.into());
        self.latency.observe(latency.as_secs_f64());
        if let Some(choice) = &shipment.choice {
            self.splits.inc_by((choice.parcels.len() > 1).into());
            self.shipping_minor.inc_by(choice.shipping_minor as u64);
            self.expected_late.inc_by(1.0 - choice.on_time);
        }
    }

    pub fn count_change(&self, before: &Shipment, shipment: &Shipment) {
        if shipment.status != before.status {
            self.changes.count(shipment.status);
            shipment
                .was_on_time()
                .iter()
                .for_each(|was_on_time| self.deliveries.count(was_on_time));
        }
    }
}

impl DocumentGauges {
    pub fn register(registry: &mut Registry, documents: Arc<DocumentCache>) -> Self {
        Self {
            documents,
            plan_age: add(registry, "plan_age_seconds", "Of the prices in use", Gauge::default()),
            extra_penalty: add(
                registry,
                "extra_penalty_minor",
                "What the planner adds to the late penalty",
                Gauge::default(),
            ),
            overrides: add(registry, "overrides", "Those that have not ended", Gauge::default()),
            oldest_override: add(
                registry,
                "oldest_override_seconds",
                "The age of the oldest of those",
                Gauge::default(),
            ),
        }
    }

    pub fn update(&self) {
        let Documents { plan, overrides, .. } = self.documents.current();
        let now = Timestamp::now();
        let age_s = |time: Option<Timestamp>| {
            time.map_or(0, |time| (now.unix_ms() - time.unix_ms()) / 1000)
        };
        let live = overrides.iter().filter(|listed| now < listed.ends_at);
        self.plan_age.set(age_s(plan.planned_at));
        self.extra_penalty.set(plan.extra_penalty_minor as i64);
        self.overrides.set(live.clone().count() as i64);
        self.oldest_override.set(age_s(live.map(|listed| listed.created_at).min()));
    }
}
