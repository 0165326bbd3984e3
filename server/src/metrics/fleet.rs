//! The figures that are counted for each fleet.

use hexrank_engine::Counts;
use hexrank_protocol::Id;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::{BatchCounts, Labels, add};

pub(super) const PING_RESULTS: [&str; 5] = ["applied", "stale", "duplicate", "refused", "busy"];

/// The name and the help of each counter but that of pings.
const COUNTERS: [(&str, &str); 5] = [
    ("late_pings", "Applied pings whose position had expired"),
    ("queries", "Reads received"),
    ("commands", "Commands received"),
    ("held_back_fixes", "Fixes that implied more than pings.max_speed_mps"),
    ("throttled_requests", "Requests over the requests_per_s of a fleet or a token"),
];

/// The name, the help and the value of each gauge.
type GaugeRow = (&'static str, &'static str, fn(&Counts) -> usize);
const GAUGES: [GaugeRow; 9] = [
    ("couriers", "Couriers known", |counts| counts.couriers),
    ("areas", "Pickup areas", |counts| counts.areas),
    ("fences", "Fences", |counts| counts.fences),
    ("pending_erasures", "Erasures whose traces are still in memory", |counts| {
        counts.pending_erasures
    }),
    ("queued_couriers", "Members of all queues", |counts| counts.queued),
    ("live_offers", "Offers not yet answered", |counts| counts.live_offers),
    ("open_jobs", "Jobs offered or assigned", |counts| counts.open_jobs),
    ("open_holds", "Holds held or confirmed", |counts| counts.open_holds),
    ("expiry_frozen", "Fleets in which silence costs nobody a place", |counts| {
        counts.is_frozen.into()
    }),
];

#[derive(Default)]
pub struct FleetMetrics {
    pings: [Counter; PING_RESULTS.len()],
    counters: [Counter; COUNTERS.len()],
    counts: Mutex<Counts>,
}

impl FleetMetrics {
    pub fn flush(&self, counts: &mut BatchCounts) {
        let BatchCounts { pings, late_pings, queries, commands } = std::mem::take(counts);
        let others = self.counters.iter().zip([late_pings, queries, commands]);
        for (counter, count) in self.pings.iter().zip(pings).chain(others) {
            if count > 0 {
                counter.inc_by(count);
            }
        }
    }

    pub fn count_held_back(&self) {
        let [.., held_back, _] = &self.counters;
        held_back.inc();
    }

    pub fn count_throttled(&self) {
        let [.., throttled] = &self.counters;
        throttled.inc();
    }

    /// What the engine held after the fleet's last round.
    pub fn counts(&self) -> Counts {
        *self.counts.lock()
    }

    pub fn set_counts(&self, counts: Counts) {
        *self.counts.lock() = counts;
    }

    /// Takes over the counters of a deleted fleet, so that the server's totals do not fall.
    pub fn inherit(&self, deleted: &Self) {
        let theirs = deleted.pings.iter().chain(&deleted.counters);
        for (counter, theirs) in self.pings.iter().chain(&self.counters).zip(theirs) {
            counter.inc_by(theirs.get());
        }
    }
}

/// Adds each figure twice: as the total of these fleets, and for each fleet that has a name.
pub fn report(all: &mut Registry, fleets: &[(Option<&Id>, &FleetMetrics)]) {
    let label = |name: &Id| ("fleet", name.to_string());
    let [total, each]: [Family<Labels, Counter>; 2] =
        ["pings", "fleet_pings"].map(|name| add(all, name, "Pings by result"));
    for (fleet, metrics) in fleets {
        for (result, count) in PING_RESULTS.iter().zip(&metrics.pings) {
            let result = ("result", result.to_string());
            total.get_or_create(&vec![result.clone()]).inc_by(count.get());
            fleet.map(|name| each.get_or_create(&vec![label(name), result]).inc_by(count.get()));
        }
    }
    for (index, (name, help)) in COUNTERS.into_iter().enumerate() {
        let total: Counter = add(all, name, help);
        let each: Family<Labels, Counter> = add(all, &format!("fleet_{name}"), help);
        for (fleet, metrics) in fleets {
            let count = metrics.counters[index].get();
            total.inc_by(count);
            fleet.map(|name| each.get_or_create(&vec![label(name)]).inc_by(count));
        }
    }
    for (name, help, value_in) in GAUGES {
        let total: Gauge = add(all, name, help);
        let each: Family<Labels, Gauge> = add(all, &format!("fleet_{name}"), help);
        for (fleet, metrics) in fleets {
            let value = value_in(&metrics.counts()) as i64;
            total.inc_by(value);
            fleet.map(|name| each.get_or_create(&vec![label(name)]).set(value));
        }
    }
}
