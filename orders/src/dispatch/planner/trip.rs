//! A trip is a set of orders that are fetched and then delivered together.

use arrayvec::ArrayVec;

use super::input::Site;
use crate::config::{MAX_BUNDLE, MAX_VEHICLES};

pub type Bundle = ArrayVec<usize, MAX_BUNDLE>;

#[derive(Clone)]
pub struct Trip {
    pub pickups: Bundle,
    pub start: Site,
    /// There is one for each kind of vehicle.
    pub timings: ArrayVec<Timing, MAX_VEHICLES>,
}

/// A trip's times with one kind of vehicle, summed up so that it is quick to try with any courier.
#[derive(Clone)]
pub struct Timing {
    pub dropoffs: Bundle,
    pub end: Site,
    /// The minutes from arriving at the first restaurant to leaving the last, if no food is waited
    /// for.
    pub loading: f64,
    /// The earliest time at which the courier can leave the last restaurant.
    pub earliest: f64,
    /// The latest time of leaving the last restaurant that keeps the promises.
    pub latest: f64,
    /// The minutes from leaving the last restaurant until the courier is free.
    pub delivering: f64,
    /// The weighted lateness if the courier leaves at the earliest. Each further minute adds
    /// `urgency` to it.
    pub lateness: f64,
    pub urgency: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stop {
    pub order: usize,
    pub is_pickup: bool,
    pub at: f64,
}

/// The times of a trip for a courier who starts from a given place and time.
pub struct Timetable {
    pub travel: f64,
    /// The last time at which the courier can set out without delaying anything.
    pub start_at: f64,
    pub loaded_at: f64,
    pub end_at: f64,
    /// The sum of each order's lateness times its urgency.
    pub lateness: f64,
}
