//! Who should fetch what, and when to ask them. It reads no clock and does no I/O.
//!
//! The whole plan is made anew in each round, and only what cannot wait is offered, so an order can
//! pass to a better courier, or into a bundle, until the last moment. Times are minutes from now.

mod bundling;
mod costs;
mod matching;
mod schedule;
#[cfg(test)]
mod tests;
mod trip;

use costs::Costs;
use schedule::Schedule;

pub use schedule::MAX_CANDIDATES;
pub use trip::{MAX_BUNDLE, Stop};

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
    /// Up to [`MAX_BUNDLE`] orders that they have accepted and are yet to pick up.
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

/// A courier's next trip, which should be offered now.
#[derive(Debug)]
pub struct Assignment {
    pub courier: usize,
    /// Not counting the courier's load, so there may be none.
    pub orders: Vec<usize>,
    pub stops: Vec<Stop>,
    /// Since when it has been due.
    pub due_at: f64,
    pub courier_minutes: f64,
    /// By how much its orders arrive after they would, each with a courier waiting for it alone.
    pub late_minutes: f64,
    /// The chosen courier, and then those who would have come next, were there no other orders.
    pub candidates: Vec<Candidate>,
}

#[derive(Debug)]
pub struct Candidate {
    pub courier: usize,
    pub travel_minutes: f64,
    pub cost: f64,
}

/// Once `has_time` says no, what is left is matched greedily and nothing more is improved.
pub fn plan(
    situation: &Situation,
    rules: &Rules,
    travel: &impl TravelTimes,
    has_time: impl Fn() -> bool,
) -> Vec<Assignment> {
    let costs = Costs::new(situation, rules, travel);
    let mut schedule = Schedule::new(&costs);
    schedule.bundle();
    schedule.rematch(&has_time);
    // Each of the two opens up gains for the other. A third turn finds next to none.
    if schedule.move_orders(&has_time) && has_time() {
        schedule.rematch(&has_time);
        schedule.move_orders(&has_time);
    }
    schedule.due()
}

/// The items with the `count` lowest figures, in no order.
fn least(count: usize, mut items: Vec<(f64, usize)>) -> Vec<usize> {
    if items.len() > count {
        items.select_nth_unstable_by(count, |a, b| a.0.total_cmp(&b.0));
    }
    items.iter().take(count).map(|(_, item)| *item).collect()
}
