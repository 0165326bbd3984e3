//! The metrics of dispatch.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::support::metrics::{Labelled, add, labelled};

pub struct DispatchMetrics {
    pub(super) offers: Labelled,
    pub(super) time_to_offer: Histogram,
    pub(super) bundle_size: Histogram,
    pub(super) mode_changes: Labelled,
    pub(super) hurried_plans: Counter,
    pub(super) osrm_failures: Counter,
    pub(super) off_map_places: Counter,
}

impl DispatchMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        let seconds = Histogram::new([0.5, 1.0, 2.0, 3.0, 10.0, 30.0, 120.0, 600.0]);
        let sizes = Histogram::new([1.0, 2.0, 3.0]);
        Self {
            offers: labelled(registry, "offers", "Trips offered", "mode"),
            time_to_offer: add(
                registry,
                "time_to_offer_seconds",
                "From when an offer was due",
                seconds,
            ),
            bundle_size: add(registry, "bundle_size", "Orders on an offered trip", sizes),
            mode_changes: labelled(registry, "mode_changes", "Zones that went into a mode", "mode"),
            hurried_plans: add(
                registry,
                "hurried_plans",
                "Plans that ran out of time",
                Counter::default(),
            ),
            osrm_failures: add(
                registry,
                "osrm_failures",
                "Rounds in which OSRM did not give all road times",
                Counter::default(),
            ),
            off_map_places: add(
                registry,
                "osrm_off_map_places",
                "Places that were too far from a road, in each round",
                Counter::default(),
            ),
        }
    }
}
