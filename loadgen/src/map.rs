//! Flat geometry for simulations: metres east and north of a point in San Francisco.

use std::f64::consts::TAU;

use hexrank_client::{Outline, Position};
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

/// A named generator, so that a seed gives the same traffic in every release of `rand`.
pub type Random = Xoshiro256PlusPlus;

/// The taxi staging lot of the airport.
const ORIGIN: Position = Position::new(37.616, -122.386);
const METRES_PER_DEGREE_NORTH: f64 = 111_195.0;
const METRES_PER_DEGREE_EAST: f64 = 88_080.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Point {
    pub east: f64,
    pub north: f64,
}

impl Point {
    pub const fn new(east: f64, north: f64) -> Self {
        Self { east, north }
    }

    pub fn of(lat: f64, lng: f64) -> Self {
        Self::new(
            (lng - ORIGIN.lng) * METRES_PER_DEGREE_EAST,
            (lat - ORIGIN.lat) * METRES_PER_DEGREE_NORTH,
        )
    }

    pub fn position(self) -> Position {
        Position::new(
            ORIGIN.lat + self.north / METRES_PER_DEGREE_NORTH,
            ORIGIN.lng + self.east / METRES_PER_DEGREE_EAST,
        )
    }

    pub fn shifted(self, east: f64, north: f64) -> Self {
        Self::new(self.east + east, self.north + north)
    }

    /// A random point at most `metres` away.
    pub fn scattered(self, metres: f64, random: &mut Random) -> Self {
        let reach = metres * std::f64::consts::FRAC_1_SQRT_2;
        self.shifted(random.random_range(-reach..=reach), random.random_range(-reach..=reach))
    }

    /// A random point at most `metres` away in any direction, and more often near than far.
    pub fn around(self, metres: f64, random: &mut Random) -> Self {
        let (reach, (north, east)) =
            (random.random_range(0.0..metres), random.random_range(0.0..TAU).sin_cos());
        self.shifted(east * reach, north * reach)
    }

    /// `metres` along the way to `goal`, or the goal if it is nearer.
    pub fn toward(self, goal: Self, metres: f64) -> Self {
        let (east, north) = (goal.east - self.east, goal.north - self.north);
        let share = metres / east.hypot(north);
        if share < 1.0 { self.shifted(east * share, north * share) } else { goal }
    }

    /// A regular polygon around the point.
    pub fn polygon(self, corners: u32, radius_m: f64) -> Outline {
        let corner = |number: u32| {
            let (north, east) = (TAU * f64::from(number % corners) / f64::from(corners)).sin_cos();
            let position = self.shifted(east * radius_m, north * radius_m).position();
            [position.lng, position.lat]
        };
        Outline::Polygon { coordinates: vec![(0..=corners).map(corner).collect()] }
    }
}
