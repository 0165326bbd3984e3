//! Cheap distances to a whole block of couriers at once, with vector instructions.

use wide::{f32x4, i32x4};

use crate::positions::blocks::BLOCK_LEN;
use crate::sphere::{HALF_CIRCLE, Haversine, Origin, RADIANS_PER_UNIT};

/// A flat map around a point. To the points within its radius it gives distances, as haversines,
/// that are never too great and seldom much too small.
pub struct FlatMap {
    /// The middle's bits twice over, so that one subtraction serves two points.
    middle: i32x4,
    /// What the squares of the differences in those four lanes must be multiplied by.
    weights: f32x4,
}

impl FlatMap {
    /// Returns `None` if the radius is too great, or a pole or the antimeridian too near, for a
    /// flat map to be of use.
    #[inline]
    pub fn new(origin: &Origin, radius: Haversine) -> Option<Self> {
        const MAX_SHRINKAGE: f64 = 0.02;
        // Within the radius a parallel shrinks by no more than this share, which is also about the
        // most that the longitude changes, in radians. Twice that share also covers the curve of
        // the sines, and rounding.
        let shrinkage = (radius.chord() + 1e-6) / origin.cos_lat().abs();
        let to_antimeridian =
            (HALF_CIRCLE - origin.point.lng_units().abs()) as f64 * RADIANS_PER_UNIT;
        let north = (1.0 - 2.0 * shrinkage) * (RADIANS_PER_UNIT / 2.0).powi(2);
        let east = north * origin.cos_lat().powi(2);
        let weights =
            u64::from((north as f32).to_bits()) << 32 | u64::from((east as f32).to_bits());
        (shrinkage < MAX_SHRINKAGE && 2.0 * shrinkage < to_antimeridian).then(|| Self {
            middle: bytemuck::cast([origin.point.to_bits(); 2]),
            weights: bytemuck::cast([weights; 2]),
        })
    }

    /// Takes points as [`Point::to_bits`](crate::sphere::Point::to_bits) has them.
    #[inline]
    pub fn least_distances_to(&self, points: [u64; BLOCK_LEN]) -> [f32; BLOCK_LEN] {
        let fours: [[i32x4; 2]; BLOCK_LEN / 4] = bytemuck::cast(points);
        let mut distances = [f32x4::ZERO; BLOCK_LEN / 4];
        for (four, [first, second]) in distances.iter_mut().zip(fours) {
            let (a, b) = (self.squares(first), self.squares(second));
            *four = f32x4::from_array([a[0], a[2], b[0], b[2]])
                + f32x4::from_array([a[1], a[3], b[1], b[3]]);
        }
        bytemuck::cast(distances)
    }

    #[inline]
    pub fn least_distance_to(&self, point: u64) -> f32 {
        let squares = self.squares(bytemuck::cast([point, 0]));
        squares[0] + squares[1]
    }

    #[inline]
    fn squares(&self, two_points: i32x4) -> [f32; 4] {
        let differences = (two_points - self.middle).round_float();
        (differences * differences * self.weights).to_array()
    }
}

/// Returns a bit for each of the distances that is at most `bound`.
#[inline]
pub fn at_most(distances: [f32; BLOCK_LEN], bound: f32) -> u32 {
    let fours: [f32x4; BLOCK_LEN / 4] = bytemuck::cast(distances);
    fours.iter().rfold(0, |bits, four| bits << 4 | four.simd_le(f32x4::splat(bound)).to_bitmask())
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;
    use crate::sphere::Point;

    /// The oracle is the exact distance, which is worked out for one point at a time.
    #[test]
    fn it_never_overstates_a_distance_and_is_near_the_truth() {
        let (mut random, mut mapped) = (StdRng::seed_from_u64(1), 0);
        for _ in 0..100_000 {
            let mut power_of_ten = |exponents: std::ops::Range<f64>| {
                10f64.powf(random.random_range(exponents)).copysign(random.random_range(-1.0..1.0))
            };
            let (to_pole, to_antimeridian) = (power_of_ten(-3.0..1.95), power_of_ten(-2.0..2.25));
            let lat = 90f64.copysign(to_pole) - to_pole;
            let lng = 180f64.copysign(to_antimeridian) - to_antimeridian;
            let farthest = power_of_ten(-7.0..0.5).abs().log10();
            let points: [Point; BLOCK_LEN] = std::array::from_fn(|_| {
                let [north, east] = [(); 2].map(|()| power_of_ten(-8.0..farthest));
                Point::new((lat + north).clamp(-90.0, 90.0), (lng + east + 540.0) % 360.0 - 180.0)
                    .unwrap()
            });
            let origin = Origin::new(Point::new(lat, lng).unwrap());
            let exact = points.map(|point| origin.distance_to(point));
            let radius = exact.into_iter().max_by_key(|distance| distance.sort_key()).unwrap();
            let Some(map) = FlatMap::new(&origin, radius) else { continue };
            let least = map.least_distances_to(points.map(Point::to_bits));
            for (at, exact) in exact.into_iter().enumerate() {
                let is_near = least[at] >= 0.9 * exact.to_f32();
                assert!(
                    is_near && Haversine::from_f32(least[at]) <= exact,
                    "{origin:?} {:?}",
                    points[at]
                );
                assert_eq!(least[at], map.least_distance_to(points[at].to_bits()));
                assert_eq!(at_most(least, least[0]) >> at & 1 == 1, least[at] <= least[0]);
            }
            mapped += 1;
        }
        assert!(mapped > 50_000, "{mapped}");
    }
}
