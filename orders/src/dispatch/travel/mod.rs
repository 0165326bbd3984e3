//! Travel times between places on the globe: by road where those are known, and else by the
//! straight line.

mod osrm;

use std::collections::{BTreeSet, HashMap};

pub use osrm::Osrm;

use super::planner::{Site, TravelTimes};
use crate::config::Vehicle;
use crate::support::geo::{Place, Vector, travel_minutes};

/// Numbers places and vehicles for the planner, and knows the travel times between the places.
#[derive(Default)]
pub struct SiteMap {
    sites: HashMap<[u64; 2], Site>,
    places: Vec<Place>,
    vectors: Vec<Vector>,
    vehicles: Vec<VehicleTimes>,
}

struct VehicleTimes {
    vehicle: Vehicle,
    minutes_per_metre: f64,
    /// Road times in minutes, indexed by destination and then by source. An unknown time is missing
    /// or NaN.
    roads: Vec<Vec<f32>>,
    /// The sites that are too far from any road that OSRM knows.
    off_map: BTreeSet<Site>,
}

impl SiteMap {
    /// Returns the number of a place. The same place always gets the same number.
    pub fn site(&mut self, place: Place) -> Site {
        *self.sites.entry([place.lat, place.lng].map(f64::to_bits)).or_insert_with(|| {
            self.places.push(place);
            self.vectors.push(place.vector());
            self.places.len() - 1
        })
    }

    /// Returns the number of a kind of vehicle. The same kind always gets the same number.
    pub fn vehicle(&mut self, vehicle: Vehicle) -> usize {
        self.vehicles.iter().position(|known| known.vehicle == vehicle).unwrap_or_else(|| {
            let (minutes_per_metre, (roads, off_map)) =
                (travel_minutes(1.0, vehicle.speed_kmh), Default::default());
            self.vehicles.push(VehicleTimes { vehicle, minutes_per_metre, roads, off_map });
            self.vehicles.len() - 1
        })
    }

    /// Returns true if OSRM has given the times between these sites.
    pub fn is_by_road(&self, vehicle: usize, mut sites: impl Iterator<Item = Site>) -> bool {
        let VehicleTimes { roads, off_map, .. } = &self.vehicles[vehicle];
        !roads.is_empty() && sites.all(|site| !off_map.contains(&site))
    }

    fn set_road(&mut self, vehicle: usize, from: Site, to: Site, minutes: f32) {
        let roads = &mut self.vehicles[vehicle].roads;
        roads.resize_with(self.places.len(), Vec::new);
        roads[to].resize(self.places.len(), f32::NAN);
        roads[to][from] = minutes;
    }
}

impl TravelTimes for SiteMap {
    #[inline]
    fn minutes(&self, vehicle: usize, from: Site, to: Site) -> f64 {
        let times = &self.vehicles[vehicle];
        match times.roads.get(to).and_then(|ways| ways.get(from)) {
            Some(minutes) if !minutes.is_nan() => (*minutes).into(),
            _ => self.metres(from, to) * times.minutes_per_metre,
        }
    }

    #[inline]
    fn metres(&self, from: Site, to: Site) -> f64 {
        self.vectors[from].square_m2(self.vectors[to]).sqrt()
    }
}
