//! The figures that are counted for each fleet.

use hexrank_engine::{Counts, OFFER_ENDINGS};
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
    offer_endings: [Counter; OFFER_ENDINGS.len()],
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

    pub fn count_offer_endings(&self, counts: [u64; OFFER_ENDINGS.len()]) {
        for (counter, count) in
            self.offer_endings.iter().zip(counts).filter(|(_, count)| *count > 0)
        {
            counter.inc_by(count);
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

    fn all_counters(&self) -> impl Iterator<Item = &Counter> {
        self.pings.iter().chain(&self.counters).chain(&self.offer_endings)
    }

    /// Takes over the counters of a deleted fleet, so that the server's totals do not fall.
    pub fn inherit(&self, deleted: &Self) {
        for (counter, theirs) in self.all_counters().zip(deleted.all_counters()) {
            counter.inc_by(theirs.get());
        }
    }
}

/// Adds each figure twice: as the total of these fleets, and for each fleet that has a name.
pub fn report(all: &mut Registry, fleets: &[(Option<&Id>, &FleetMetrics)]) {
    let label = |name: &Id| ("fleet", name.to_string());
    let mut by_label =
        |name: &str, help, key, values: &[String], counters: fn(&FleetMetrics) -> &[Counter]| {
            let [total, each]: [Family<Labels, Counter>; 2] =
                [name, &format!("fleet_{name}")].map(|name| add(all, name, help));
            for (fleet, metrics) in fleets {
                for (value, count) in values.iter().zip(counters(metrics)) {
                    let value = (key, value.clone());
                    total.get_or_create(&vec![value.clone()]).inc_by(count.get());
                    fleet.map(|name| {
                        each.get_or_create(&vec![label(name), value]).inc_by(count.get())
                    });
                }
            }
        };
    let (results, outcomes) =
        (PING_RESULTS.map(String::from), OFFER_ENDINGS.map(|state| state.to_string()));
    by_label("pings", "Pings by result", "result", &results, |metrics| &metrics.pings);
    by_label("ended_offers", "Offers by outcome", "outcome", &outcomes, |metrics| {
        &metrics.offer_endings
    });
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
