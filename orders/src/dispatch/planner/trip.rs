//! A trip: orders that are fetched and then delivered together, and its timetable.

use arrayvec::ArrayVec;

use super::input::Site;
use crate::config::MAX_BUNDLE;

pub type Bundle = ArrayVec<usize, MAX_BUNDLE>;

/// It is summed up so that any courier is quick to try.
#[derive(Clone)]
pub struct Trip {
    pub pickups: Bundle,
    pub dropoffs: Bundle,
    pub start: Site,
    pub end: Site,
    /// From arriving at the first restaurant to leaving the last, if no food is waited for.
    pub loading: f64,
    /// The earliest time of leaving the last restaurant, and the latest that keeps the promises.
    pub earliest: f64,
    pub latest: f64,
    /// From leaving until the courier is free.
    pub delivering: f64,
    /// On leaving at the earliest, and what each further minute adds.
    pub lateness: f64,
    pub urgency: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stop {
    pub order: usize,
    pub is_pickup: bool,
    pub at: f64,
}

/// A trip as made from one place and time.
pub struct Timetable {
    pub travel: f64,
    /// The last time of setting out that delays nothing.
    pub start_at: f64,
    pub loaded_at: f64,
    pub end_at: f64,
    /// Each order's, times its urgency.
    pub lateness: f64,
}
