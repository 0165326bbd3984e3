//! Points and distances on a sphere of the Earth's mean radius.

use std::f64::consts::PI;
use std::sync::LazyLock;

use hexrank_protocol::{PingRefusal, Position};

pub const EARTH_RADIUS_M: f64 = 6_371_008.8;

/// Coordinates are kept as whole numbers of this many to a degree, which is 1.1 cm at most.
pub const UNITS_PER_DEGREE: f64 = 1e7;
pub const QUARTER_CIRCLE: i64 = 900_000_000;
pub const HALF_CIRCLE: i64 = 2 * QUARTER_CIRCLE;
pub const FULL_CIRCLE: i64 = 4 * QUARTER_CIRCLE;
pub const RADIANS_PER_UNIT: f64 = PI / HALF_CIRCLE as f64;
pub const METRES_PER_UNIT: f64 = RADIANS_PER_UNIT * EARTH_RADIUS_M;

/// A place known to be on the globe. It fits one atomic word, so a reader never sees half a move.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Point {
    lat: i32,
    lng: i32,
}

impl Point {
    /// Trackers report this place while they have no fix.
    pub const NO_FIX: Self = Self { lat: 0, lng: 0 };

    #[inline]
    pub fn new(lat: f64, lng: f64) -> Result<Self, PingRefusal> {
        if !(lat.is_finite() && lng.is_finite()) {
            return Err(PingRefusal::NotFinite);
        }
        // Rounding comes first, since exported maps write 180 as 180.00000000000006.
        let units = |degrees: f64| (degrees * UNITS_PER_DEGREE + 0.5f64.copysign(degrees)) as i64;
        let (lat, lng) = (units(lat), units(lng));
        if !(-QUARTER_CIRCLE..=QUARTER_CIRCLE).contains(&lat)
            || !(-HALF_CIRCLE..=HALF_CIRCLE).contains(&lng)
        {
            return Err(PingRefusal::OffGlobe);
        }
        Ok(Self { lat: lat as i32, lng: lng as i32 })
    }

    #[inline]
    pub fn from_position(position: Position) -> Result<Self, PingRefusal> {
        Self::new(position.lat, position.lng)
    }

    /// How far `other` is to the north, and how far to the east or west by the shorter way.
    #[inline]
    fn units_to(self, other: Self) -> [f64; 2] {
        let east = (other.lng_units() - self.lng_units()).abs();
        [other.lat_units() - self.lat_units(), east.min(FULL_CIRCLE - east)]
            .map(|units| units as f64)
    }

    /// How far `other` is to the east by the shorter way, which is negative if that is the west.
    #[inline]
    pub fn units_east_to(self, other: Self) -> i64 {
        wrapped(other.lng_units() - self.lng_units())
    }

    /// The longitude may be up to a turn past the antimeridian.
    pub fn from_units(lng: i64, lat: i64) -> Self {
        Self { lat: lat as i32, lng: wrapped(lng) as i32 }
    }

    pub fn from_bits(bits: u64) -> Self {
        Self { lat: (bits >> 32) as i32, lng: bits as i32 }
    }

    pub fn to_bits(self) -> u64 {
        u64::from(self.lat as u32) << 32 | u64::from(self.lng as u32)
    }

    pub fn lat(self) -> f64 {
        f64::from(self.lat) / UNITS_PER_DEGREE
    }

    pub fn lng(self) -> f64 {
        f64::from(self.lng) / UNITS_PER_DEGREE
    }

    pub fn lat_units(self) -> i64 {
        self.lat.into()
    }

    pub fn lng_units(self) -> i64 {
        self.lng.into()
    }

    /// Returns the longitude, and the same 360 degrees either way, for shapes that run past the
    /// antimeridian.
    #[inline]
    pub fn unwrapped_lngs(self) -> impl Iterator<Item = i64> {
        [0, FULL_CIRCLE, -FULL_CIRCLE].map(|turn| self.lng_units() + turn).into_iter()
    }

    /// This is computed as the sine of the angle to the pole, so that it is exactly 0 there.
    pub fn cos_lat(self) -> f64 {
        ((QUARTER_CIRCLE - self.lat_units().abs()) as f64 * RADIANS_PER_UNIT).sin()
    }

    #[inline(always)]
    pub fn to_vector(self) -> Vector {
        Vector::from_sin_cos(sin_cos(self.lat), sin_cos(self.lng))
    }

    pub fn to_cell(self, resolution: h3o::Resolution) -> h3o::CellIndex {
        h3o::LatLng::new(self.lat(), self.lng()).expect("a point is finite").to_cell(resolution)
    }
}

#[inline]
fn wrapped(lng_units: i64) -> i64 {
    if lng_units.abs() > HALF_CIRCLE {
        lng_units - lng_units.signum() * FULL_CIRCLE
    } else {
        lng_units
    }
}

/// A point of the unit sphere in space. Straight-line distances between these obey the triangle
/// inequality, which is all that pruning a search needs.
#[derive(Debug, Clone, Copy)]
pub struct Vector(pub [f64; 3]);

impl Vector {
    fn from_sin_cos((sin_lat, cos_lat): (f64, f64), (sin_lng, cos_lng): (f64, f64)) -> Self {
        Self([cos_lat * cos_lng, cos_lat * sin_lng, sin_lat])
    }

    #[inline]
    pub fn chord_to(self, other: Self) -> f64 {
        self.squared_chord_to(other).sqrt()
    }

    #[inline]
    pub fn squared_chord_to(self, other: Self) -> f64 {
        self.minus(other).dot(self.minus(other))
    }

    #[inline]
    pub fn minus(self, Self([x, y, z]): Self) -> Self {
        Self([self.0[0] - x, self.0[1] - y, self.0[2] - z])
    }

    #[inline]
    pub fn dot(self, Self([x, y, z]): Self) -> f64 {
        self.0[0] * x + self.0[1] * y + self.0[2] * z
    }

    pub fn cross(self, Self([x, y, z]): Self) -> Self {
        let [a, b, c] = self.0;
        Self([b * z - c * y, c * x - a * z, a * y - b * x])
    }

    pub fn to_unit(self) -> Self {
        let len = self.dot(self).sqrt();
        Self(self.0.map(|axis| axis / len))
    }
}

impl From<h3o::LatLng> for Vector {
    fn from(place: h3o::LatLng) -> Self {
        Self::from_sin_cos(place.lat_radians().sin_cos(), place.lng_radians().sin_cos())
    }
}

/// A great-circle distance as the haversine of its angle, which orders like it and costs less.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct Haversine(f64);

impl Haversine {
    const EVERYWHERE: Self = Self(2.0);

    pub fn from_metres(metres: f64) -> Self {
        let angle = metres / EARTH_RADIUS_M;
        if angle < PI { Self((angle / 2.0).sin().powi(2)) } else { Self::EVERYWHERE }
    }

    pub fn from_f32(haversine: f32) -> Self {
        Self(haversine.into())
    }

    /// Rounds to the nearest.
    pub fn to_f32(self) -> f32 {
        self.0 as f32
    }

    #[inline]
    pub fn metres(self) -> f64 {
        2.0 * EARTH_RADIUS_M * arcsine(self.0.sqrt().min(1.0))
    }

    pub fn chord(self) -> f64 {
        2.0 * self.0.sqrt()
    }

    /// Returns an integer that sorts as the distance does, since the value is never negative.
    pub fn sort_key(self) -> u64 {
        self.0.to_bits()
    }
}

/// A point made ready for measuring many distances from.
#[derive(Debug, Clone, Copy)]
pub struct Origin {
    pub point: Point,
    sin_lat: f64,
    cos_lat: f64,
}

/// Below this angle, about 127 km, the series in [`sine`] is as exact as a float can be.
const SMALL_ANGLE: f64 = 0.02;

#[inline]
fn sine(angle: f64) -> f64 {
    if angle.abs() > SMALL_ANGLE {
        return angle.sin();
    }
    let square = angle * angle;
    angle * (1.0 + square * (-1.0 / 6.0 + square * (1.0 / 120.0 - square * (1.0 / 5040.0))))
}

#[inline]
fn arcsine(sine: f64) -> f64 {
    if sine > SMALL_ANGLE / 4.0 {
        return sine.asin();
    }
    let square = sine * sine;
    sine * (1.0 + square * (1.0 / 6.0 + square * (3.0 / 40.0 + square * (5.0 / 112.0))))
}

/// Computes a sine and a cosine from the nearest of 256 known angles, rotated by the small
/// remainder.
#[inline]
fn sin_cos(units: i32) -> (f64, f64) {
    const STEP_BITS: u32 = 24;
    static KNOWN: LazyLock<[(f64, f64); 256]> = LazyLock::new(|| {
        std::array::from_fn(|at| (f64::from((at as i32) << STEP_BITS) * RADIANS_PER_UNIT).sin_cos())
    });
    let steps = (units + (1 << (STEP_BITS - 1))) >> STEP_BITS;
    let (sin, cos) = KNOWN[usize::from(steps as u8)];
    let rest = f64::from(units - (steps << STEP_BITS)) * RADIANS_PER_UNIT;
    let (sin_rest, cos_rest) = (sine(rest), 1.0 - 2.0 * sine(rest / 2.0).powi(2));
    (sin * cos_rest + cos * sin_rest, cos * cos_rest - sin * sin_rest)
}

impl Origin {
    pub fn new(point: Point) -> Self {
        Self { point, sin_lat: sin_cos(point.lat).0, cos_lat: point.cos_lat() }
    }

    pub fn cos_lat(&self) -> f64 {
        self.cos_lat
    }

    /// Returns the distance to `other`. Within a city this calls no trigonometric function.
    #[inline]
    pub fn distance_to(&self, other: Point) -> Haversine {
        let [north, east] = self.point.units_to(other).map(|units| units * RADIANS_PER_UNIT);
        let along = sine(north / 2.0).powi(2);
        let other_cos_lat = if north.abs() > SMALL_ANGLE {
            other.cos_lat()
        } else {
            (self.cos_lat * (1.0 - 2.0 * along) - self.sin_lat * sine(north)).abs()
        };
        Haversine(along + self.cos_lat * other_cos_lat * sine(east / 2.0).powi(2))
    }
}

#[cfg(test)]
mod tests {
    use geo::Distance;
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn distances_agree_with_geo_at_every_scale() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..100_000 {
            let (lat, lng) =
                (random.random_range(-90.0..=90.0), random.random_range(-180.0..=180.0));
            let spread = 10f64.powf(random.random_range(-6.0..2.0));
            let other_lat = f64::clamp(lat + random.random_range(-spread..spread), -90.0, 90.0);
            let other_lng = (lng + random.random_range(-spread..spread) + 540.0) % 360.0 - 180.0;
            let [a, b] = [(lat, lng), (other_lat, other_lng)]
                .map(|(lat, lng)| Point::new(lat, lng).unwrap());
            let [geo_a, geo_b] = [a, b].map(|point| geo::Point::new(point.lng(), point.lat()));
            let (ours, theirs) =
                (Origin::new(a).distance_to(b).metres(), geo::Haversine.distance(geo_a, geo_b));
            assert!((ours - theirs).abs() < 1e-4, "{a:?} to {b:?}: {ours} against {theirs}");
            assert!((a.lat() - lat).abs() < 0.6e-7 && (a.lng() - lng).abs() < 0.6e-7);
            assert_eq!(Point::from_bits(a.to_bits()), a);
            let exact = Vector::from(h3o::LatLng::new(a.lat(), a.lng()).unwrap());
            assert!(a.to_vector().chord_to(exact) < 1e-14, "{a:?}");
        }
    }

    #[test]
    fn huge_coordinates_are_off_the_globe() {
        for (lat, lng) in [(-1e300, 0.0), (0.0, 1e300), (90.000001, 0.0), (0.0, -180.000001)] {
            assert_eq!(Point::new(lat, lng), Err(PingRefusal::OffGlobe));
        }
    }
}
