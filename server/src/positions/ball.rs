//! Balls in space that hold H3 cells.

use h3o::{CellIndex, Resolution};

use crate::sphere::Vector;

#[derive(Debug, Clone, Copy)]
pub struct Ball {
    pub centre: Vector,
    /// The radius is a chord of the unit sphere.
    pub radius: f64,
}

impl Ball {
    /// A ball that holds `cell` and all its descendants.
    pub fn around(cell: CellIndex) -> Self {
        let centre = Vector::from(h3o::LatLng::from(cell));
        let boundary = cell.boundary();
        let corners = boundary.iter().map(|corner| centre.chord_to((*corner).into()));
        // On a plane, descendants reach 1.053 times as far as the corners. Coarse cells are bent.
        let overhang = 1.08 + 0.4 / f64::from(1 << u8::from(cell.resolution()));
        Self { centre, radius: corners.fold(0.0, f64::max) * overhang }
    }

    /// A ball inside this one for `child`, a child of its cell.
    pub fn for_child(&self, child: CellIndex) -> Self {
        // Small cells are flat, and alike enough to spare finding the corners of each.
        let Self { centre, radius } = match child.resolution() > Resolution::Six {
            true => {
                Self { centre: h3o::LatLng::from(child).into(), radius: self.radius / 7f64.sqrt() }
            }
            false => Self::around(child),
        };
        Self { centre, radius: radius.min(-self.gap_to(centre)) }
    }

    #[inline]
    pub fn holds(&self, point: Vector) -> bool {
        self.centre.squared_chord_to(point) <= self.radius * self.radius.abs()
    }

    /// Returns how far `point` is outside the ball, which is negative if it is inside.
    #[inline]
    pub fn gap_to(&self, point: Vector) -> f64 {
        self.centre.chord_to(point) - self.radius
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;
    use crate::sphere::Point;

    #[test]
    fn nearly_every_point_is_held_all_the_way_down() {
        let mut random = StdRng::seed_from_u64(1);
        let is_held = |_: &u32| {
            let (lat, lng) = (random.random_range(-90.0..90.0), random.random_range(-180.0..180.0));
            let point = Point::new(lat, lng).unwrap();
            let finest = point.to_cell(Resolution::Thirteen);
            let lineage = Resolution::range(Resolution::One, Resolution::Thirteen);
            let root = Ball::around(finest.parent(Resolution::Zero).unwrap());
            let ball = lineage
                .fold(root, |ball, resolution| ball.for_child(finest.parent(resolution).unwrap()));
            ball.gap_to(point.to_vector()) <= 0.0
        };
        let held = (0..20_000).filter(is_held).count();
        assert!(held >= 19_980, "{held}");
    }

    /// A root's ball is not checked on insertion, so exact answers depend on its holding all
    /// descendants. For the other balls, that keeps couriers from piling up above the leaves.
    #[test]
    fn a_ball_holds_all_descendants_of_its_cell() {
        for root in CellIndex::base_cells() {
            for cell in Resolution::range(Resolution::Zero, Resolution::Two)
                .flat_map(|resolution| root.children(resolution))
            {
                let (ball, finer) = (Ball::around(cell), cell.resolution().succ().unwrap());
                for child in cell.children(finer).map(Ball::around) {
                    assert!(ball.gap_to(child.centre) + child.radius <= 0.0, "{cell}");
                }
            }
        }
    }
}
