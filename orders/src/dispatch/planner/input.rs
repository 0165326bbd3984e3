//! What the planner is given.

use std::collections::BTreeSet;

use crate::config::DispatchSettings;
use crate::model::Mode;
use crate::support::time::in_minutes;

/// How many of the latest orders to give in a [`Situation`].
pub const RECENT_ORDERS: usize = 60;

/// A place, as a number that the caller has given it.
pub type Site = usize;

pub trait TravelTimes {
    /// Returns the travel time, which is infinite if there is no route.
    fn minutes(&self, vehicle: usize, from: Site, to: Site) -> f64;

    /// Returns the distance along the straight line.
    fn metres(&self, from: Site, to: Site) -> f64;
}

#[derive(Default)]
pub struct Situation {
    /// The orders that wait for a courier, and those in a courier's `load`.
    pub orders: Vec<Order>,
    pub couriers: Vec<Courier>,
    /// The latest orders, oldest first. Couriers are kept back for more like them.
    pub recent_orders: Vec<RecentOrder>,
}

pub struct RecentOrder {
    pub pickup: Site,
    /// When the order became known to dispatch.
    pub placed_at: f64,
    /// How long after that it was to be ready.
    pub prep_minutes: f64,
}

#[derive(Clone)]
pub struct Order {
    pub pickup: Site,
    pub dropoff: Site,
    pub ready_at: f64,
    pub promised_at: f64,
    pub waiting_since: f64,
    /// When the order is cancelled if it still has no courier. This may be infinite.
    pub cancelled_at: f64,
    /// The couriers who must not be offered the order.
    pub excluded_couriers: BTreeSet<usize>,
}

#[derive(Clone)]
pub struct Courier {
    /// The courier is done with the food that they have on board at this site, at the time
    /// `free_at`.
    pub site: Site,
    pub free_at: f64,
    /// The last time at which the courier may pick up.
    pub shift_end: f64,
    /// The most orders that the courier takes on one trip.
    pub capacity: usize,
    /// Kinds of vehicle are numbered from 0 without gaps, and are at most `MAX_VEHICLES`.
    pub vehicle: usize,
    /// The orders that the courier has accepted and is yet to pick up. There are at most
    /// `MAX_BUNDLE`.
    pub load: Vec<usize>,
}

#[derive(Clone)]
pub struct Rules {
    /// The most trips that are planned for one courier. Only the first is offered; a second shows
    /// how the first delays the orders behind it.
    pub max_trips: usize,
    pub max_bundle: usize,
    /// A bundle's orders may differ by this much in where they start, by `bundle_minutes` in when
    /// they are ready, and by `bundle_degrees` in where they head.
    pub bundle_m: f64,
    pub bundle_minutes: f64,
    pub bundle_degrees: f64,
    /// A courier spends this long at a restaurant, and `dropoff_minutes` at a door. Half is before
    /// the food changes hands, and half after.
    pub pickup_minutes: f64,
    pub dropoff_minutes: f64,
    /// An offer goes out this long before the courier must leave.
    pub lead_minutes: f64,
    /// An order waits this long for others to be bundled with, unless that would make it late.
    pub collect_minutes: f64,
}

impl Situation {
    pub fn vehicle_count(&self) -> usize {
        self.couriers.iter().map(|courier| courier.vehicle).max().unwrap_or(0) + 1
    }
}

impl From<&Order> for RecentOrder {
    fn from(order: &Order) -> Self {
        Self {
            pickup: order.pickup,
            placed_at: order.waiting_since,
            prep_minutes: (order.ready_at - order.waiting_since).max(0.0),
        }
    }
}

impl Rules {
    pub fn new(settings: &DispatchSettings, mode: Mode) -> Self {
        let (max_trips, max_bundle, collect_minutes) = match mode {
            Mode::Single => (1, 1, 0.0),
            Mode::Batch => (2, settings.max_bundle.into(), in_minutes(settings.collect_s)),
        };
        Self {
            max_trips,
            max_bundle,
            bundle_m: settings.bundle_m,
            bundle_minutes: in_minutes(settings.bundle_s),
            bundle_degrees: settings.bundle_degrees,
            pickup_minutes: in_minutes(settings.pickup_s),
            dropoff_minutes: in_minutes(settings.dropoff_s),
            lead_minutes: in_minutes(settings.lead_s),
            collect_minutes,
        }
    }
}
