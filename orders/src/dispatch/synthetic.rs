//! A seeded busy zone, for the planner's tests and benchmarks.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::planner::{
    self, Assignment, Courier, Order, RECENT_ORDERS, RecentOrder, Rules, Situation,
};
use super::travel::SiteMap;
use crate::config::{DispatchSettings, MAX_BUNDLE};
use crate::model::Mode;
use crate::support::geo::Place;

const METRES_PER_DEGREE: f64 = 111_195.0;
const RANGE_M: f64 = 3000.0;

/// A zone with idle couriers, and with ten orders for each restaurant, all ready within 15 minutes.
pub struct SyntheticZone {
    pub(super) situation: Situation,
    pub(super) rules: Rules,
    pub(super) map: SiteMap,
}

impl SyntheticZone {
    /// Places the restaurants and the couriers at random in a square with sides of `side_m`.
    pub fn new(orders: usize, couriers: usize, side_m: f64, seed: u64) -> Self {
        let (settings, mut random) = (DispatchSettings::default(), StdRng::seed_from_u64(seed));
        let (mut map, mut times) = (SiteMap::default(), StdRng::seed_from_u64(!seed));
        let vehicle = map.vehicle(settings.vehicle(&[]));
        let mut near = |centre: Place, side_m: f64| {
            let mut offset = || random.random_range(-0.5..0.5) * side_m / METRES_PER_DEGREE;
            Place { lat: centre.lat + offset(), lng: centre.lng + offset() }
        };
        let centre = Place { lat: 0.0, lng: 0.0 };
        let restaurants = Vec::from_iter((0..orders.div_ceil(10)).map(|_| near(centre, side_m)));
        let orders =
            Vec::from_iter(restaurants.iter().cycle().take(orders).map(|restaurant| Order {
                pickup: map.site(*restaurant),
                dropoff: map.site(near(*restaurant, 2.0 * RANGE_M)),
                ready_at: times.random_range(0.0..15.0),
                promised_at: times.random_range(25.0..50.0),
                waiting_since: -1.0,
                cancelled_at: f64::INFINITY,
                excluded_couriers: BTreeSet::new(),
            }));
        let couriers = (0..couriers).map(|_| Courier {
            site: map.site(near(centre, side_m)),
            free_at: 0.0,
            shift_end: f64::INFINITY,
            capacity: MAX_BUNDLE,
            vehicle,
            load: Vec::new(),
        });
        let recent_orders = orders.iter().take(RECENT_ORDERS).map(RecentOrder::from).collect();
        let situation = Situation { orders, couriers: couriers.collect(), recent_orders };
        // The long lead makes every trip due, so that the whole plan is written out.
        Self {
            situation,
            rules: Rules { lead_minutes: 1000.0, ..Rules::new(&settings, Mode::Batch) },
            map,
        }
    }

    /// Plans a batch, fully or greedily, and returns how many orders are on first trips.
    pub fn plan(&self, is_greedy: bool) -> usize {
        self.assignments(|| !is_greedy).iter().map(|assignment| assignment.orders.len()).sum()
    }

    pub(super) fn assignments(&self, has_time: impl Fn() -> bool) -> Vec<Assignment> {
        planner::plan(&self.situation, &self.rules, &self.map, has_time)
    }
}
