//! Helps each part register its own metrics. No label may hold text that a user chose.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::{Metric, Registry};

/// A counter with one label.
#[derive(Clone)]
pub struct Labelled {
    label: &'static str,
    counters: Family<[(&'static str, String); 1], Counter>,
}

impl Labelled {
    pub fn count(&self, value: impl ToString) {
        self.counters.get_or_create(&[(self.label, value.to_string())]).inc();
    }
}

/// Registers a metric, and returns the handle that updates it.
pub fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

/// Registers a counter with one label.
pub fn labelled(registry: &mut Registry, name: &str, help: &str, label: &'static str) -> Labelled {
    Labelled { label, counters: add(registry, name, help, Family::default()) }
}
