//! What `/metrics` reports of this instance. No label holds text that a user chose.

mod routing;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use crate::ordering::Order;

pub struct Metrics {
    registry: Registry,
    pub orders: Labelled,
    pub refused_placements: Labelled,
    pub failed_steps: Counter,
    pub offers: Labelled,
    pub time_to_offer: Histogram,
    pub bundle_size: Histogram,
    answers: Labelled,
    pub mode_changes: Labelled,
    pub hurried_plans: Counter,
    pub osrm_failures: Counter,
    pub routing: routing::Metrics,
    pub streams: Gauge,
    resident_bytes: Gauge,
}

/// A counter with one label.
pub struct Labelled {
    label: &'static str,
    counters: Family<[(&'static str, String); 1], Counter>,
}

impl Labelled {
    pub fn count(&self, value: impl ToString) {
        self.counters.get_or_create(&[(self.label, value.to_string())]).inc();
    }
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn labelled(registry: &mut Registry, name: &str, help: &str, label: &'static str) -> Labelled {
    Labelled { label, counters: add(registry, name, help, Family::default()) }
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("hexrank_orders");
        let all = &mut registry;
        Self {
            orders: labelled(all, "transitions", "Orders that came into a state", "state"),
            refused_placements: labelled(all, "refused_placements", "Orders not taken", "code"),
            failed_steps: add(all, "failed_steps", "Attempts that failed", Counter::default()),
            offers: labelled(all, "offers", "Trips offered", "mode"),
            time_to_offer: add(
                all,
                "time_to_offer_seconds",
                "From when an offer was due",
                Histogram::new([0.5, 1.0, 2.0, 3.0, 10.0, 30.0, 120.0, 600.0]),
            ),
            bundle_size: add(
                all,
                "bundle_size",
                "Orders on an offered trip",
                Histogram::new([1.0, 2.0, 3.0]),
            ),
            answers: labelled(all, "offer_answers", "What came of offering an order", "answer"),
            mode_changes: labelled(all, "mode_changes", "Zones that went into a mode", "mode"),
            hurried_plans: add(
                all,
                "hurried_plans",
                "Plans that ran out of time",
                Counter::default(),
            ),
            osrm_failures: add(
                all,
                "osrm_failures",
                "Tables that OSRM did not give in time",
                Counter::default(),
            ),
            routing: routing::Metrics::new(all.sub_registry_with_prefix("routing")),
            streams: add(all, "streams", "Open event streams", Gauge::default()),
            resident_bytes: add(all, "resident_bytes", "Resident memory", Gauge::default()),
            registry,
        }
    }

    pub fn count_change(&self, before: &Order, order: &Order) {
        if order.state != before.state {
            self.orders.count(order.state);
        }
        let (before, now) = (&before.delivery, &order.delivery);
        if now.assignment.is_some() && now.assignment != before.assignment {
            self.answers.count("accepted");
        } else if now.offers.is_empty() && !before.offers.is_empty() {
            self.answers.count(if now.tried == before.tried { "withdrawn" } else { "missed" });
        }
    }

    pub fn render(&self) -> String {
        self.resident_bytes
            .set(memory_stats::memory_stats().map_or(0, |it| it.physical_mem as i64));
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("writing to a string cannot fail");
        text
    }
}
