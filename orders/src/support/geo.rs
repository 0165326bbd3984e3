//! Places on the globe.

use h3o::{CellIndex, LatLng, Resolution};
use serde::{Deserialize, Serialize};

use crate::error::{Result, require};

/// A latitude and a longitude, in degrees.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Place {
    pub lat: f64,
    pub lng: f64,
}

/// A position relative to the centre of the globe, in metres.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Vector([f64; 3]);

impl Vector {
    /// Returns the square of the straight distance through the ground. That needs no trigonometry,
    /// and at 50 km is 13 cm less than the distance over it.
    #[inline]
    pub fn square_m2(self, other: Self) -> f64 {
        let ([x, y, z], [u, v, w]) = (self.0, other.0);
        (x - u) * (x - u) + (y - v) * (y - v) + (z - w) * (z - w)
    }
}

impl Place {
    pub fn check(self) -> Result<Self> {
        let is_on_globe = self.lat.abs() <= 90.0 && self.lng.abs() <= 180.0;
        require(
            is_on_globe,
            "lat must be from -90 to 90, and lng from -180 to 180; are they swapped?",
        )
        .map(|()| self)
    }

    pub fn distance_m(self, other: Self) -> f64 {
        self.lat_lng().distance_m(other.lat_lng())
    }

    pub fn vector(self) -> Vector {
        let ((z, level), (y, x)) =
            (self.lat.to_radians().sin_cos(), self.lng.to_radians().sin_cos());
        Vector([x * level, y * level, z].map(|axis| axis * h3o::EARTH_RADIUS_KM * 1000.0))
    }

    pub fn cell(self, resolution: Resolution) -> CellIndex {
        self.lat_lng().to_cell(resolution)
    }

    fn lat_lng(self) -> LatLng {
        LatLng::new(self.lat, self.lng).expect("a place is checked where it comes in")
    }
}

/// Returns the travel time for a straight distance. `speed_kmh` is measured along that line, and so
/// must allow for detours.
pub fn travel_minutes(distance_m: f64, speed_kmh: f64) -> f64 {
    distance_m / 1000.0 / speed_kmh * 60.0
}
