//! What the planner is given.

use crate::config::DispatchSettings;
use crate::model::Mode;
use crate::support::time::in_minutes;

/// How many of the latest pickups to give in a [`Situation`].
pub const RECENT_PICKUPS: usize = 30;

/// A place, by the caller's numbering.
pub type Site = usize;

pub trait TravelTimes {
    /// Infinite if there is no way.
    fn minutes(&self, from: Site, to: Site) -> f64;

    /// By the straight line.
    fn metres(&self, from: Site, to: Site) -> f64;
}

#[derive(Default)]
pub struct Situation {
    /// Those that wait for a courier, and those in a courier's `load`.
    pub orders: Vec<Order>,
    pub couriers: Vec<Courier>,
    /// Where the next orders are likely to start. Couriers who are near them are kept for those.
    pub recent_pickups: Vec<Site>,
}

#[derive(Clone)]
pub struct Order {
    pub pickup: Site,
    pub dropoff: Site,
    pub ready_at: f64,
    pub promised_at: f64,
    pub waiting_since: f64,
    /// When it is given up if it has no courier, if ever.
    pub cancelled_at: f64,
    /// Couriers who must not be offered it.
    pub excluded_couriers: Vec<usize>,
}

#[derive(Clone)]
pub struct Courier {
    /// Where and when they are done with the food that they have on board.
    pub site: Site,
    pub free_at: f64,
    /// The last time at which they may pick up.
    pub shift_end: f64,
    /// Orders on one trip.
    pub capacity: usize,
    /// Up to `MAX_BUNDLE` orders that they have accepted and are yet to pick up.
    pub load: Vec<usize>,
}

#[derive(Clone)]
pub struct Rules {
    /// For each courier. Only the first is offered; a second shows what it does to the orders behind it.
    pub max_trips: usize,
    pub max_bundle: usize,
    /// How far apart a bundle's orders may start, be ready and head.
    pub bundle_m: f64,
    pub bundle_minutes: f64,
    pub bundle_degrees: f64,
    /// Spent at a restaurant and at a door, half before the food changes hands and half after.
    pub pickup_minutes: f64,
    pub dropoff_minutes: f64,
    /// How long before the courier must leave an offer goes out.
    pub lead_minutes: f64,
    /// How long an order waits for company, if that does not make it late.
    pub collect_minutes: f64,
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
