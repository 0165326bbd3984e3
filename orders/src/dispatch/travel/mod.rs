//! Travel times between places on the globe: by road where those are known, and else by the
//! straight line.

mod osrm;

use std::collections::HashMap;

pub use osrm::Osrm;

use super::planner::{Site, TravelTimes};
use crate::support::geo::{Place, Vector, travel_minutes};

/// Numbers places for the planner, and knows the travel times between them.
pub struct SiteMap {
    minutes_per_metre: f64,
    sites: HashMap<[u64; 2], Site>,
    places: Vec<Place>,
    vectors: Vec<Vector>,
    /// Road times in minutes, indexed by destination and then by source. An unknown time is missing
    /// or NaN.
    roads: Vec<Vec<f32>>,
}

impl SiteMap {
    pub fn new(speed_kmh: f64) -> Self {
        let (sites, places, vectors, roads) = Default::default();
        Self { minutes_per_metre: travel_minutes(1.0, speed_kmh), sites, places, vectors, roads }
    }

    /// Returns the number of a place. The same place always gets the same number.
    pub fn site(&mut self, place: Place) -> Site {
        *self.sites.entry([place.lat, place.lng].map(f64::to_bits)).or_insert_with(|| {
            self.places.push(place);
            self.vectors.push(place.vector());
            self.places.len() - 1
        })
    }

    fn set_road(&mut self, from: Site, to: Site, minutes: f32) {
        self.roads.resize_with(self.places.len(), Vec::new);
        self.roads[to].resize(self.places.len(), f32::NAN);
        self.roads[to][from] = minutes;
    }
}

impl TravelTimes for SiteMap {
    #[inline]
    fn minutes(&self, from: Site, to: Site) -> f64 {
        match self.roads.get(to).and_then(|ways| ways.get(from)) {
            Some(minutes) if !minutes.is_nan() => (*minutes).into(),
            _ => self.metres(from, to) * self.minutes_per_metre,
        }
    }

    #[inline]
    fn metres(&self, from: Site, to: Site) -> f64 {
        self.vectors[from].square_m2(self.vectors[to]).sqrt()
    }
}
