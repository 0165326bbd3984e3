//! Tells that a point is in an H3 cell much more cheaply than an H3 look-up does.

use h3o::CellIndex;

use crate::sphere::Vector;

/// A point nearer to an edge than this, 6 mm on the ground, is left for H3 to decide.
const MARGIN: f64 = 1e-9;

/// The points that are well on the inner side of each of a cell's edges. An edge is an arc of a
/// great circle, and so lies in a plane.
pub struct CellInterior {
    pub cell: CellIndex,
    /// Each edge's start, and the unit normal of its plane that points into the cell.
    edges: Vec<(Vector, Vector)>,
}

impl CellInterior {
    pub fn new(cell: CellIndex) -> Self {
        // The corners go anticlockwise.
        let corners = Vec::from_iter(cell.boundary().iter().copied().map(Vector::from));
        let edge =
            |(start, end): (&Vector, &Vector)| (*start, start.cross(end.minus(*start)).to_unit());
        Self { cell, edges: corners.iter().zip(corners.iter().cycle().skip(1)).map(edge).collect() }
    }

    /// If this is false, the point may still be in the cell.
    #[inline]
    pub fn holds(&self, point: Vector) -> bool {
        self.depth_of(point) > 0.0
    }

    /// Returns an angle, in radians, within which all around the point is in the cell.
    #[inline]
    pub fn depth_of(&self, point: Vector) -> f64 {
        let depths = self.edges.iter().map(|(start, inward)| inward.dot(point.minus(*start)));
        depths.fold(f64::MAX, |least, depth| if depth < least { depth } else { least }) - MARGIN
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

    use super::*;
    use crate::positions::tests::{around, hard_places};
    use crate::sphere::Point;

    #[test]
    fn it_holds_most_points_of_its_cell_and_none_of_another() {
        let mut random = StdRng::seed_from_u64(1);
        let (places, mut held, mut inside) = (hard_places(&mut random), 0, 0);
        for _ in 0..3000 {
            let resolution: h3o::Resolution = random.random_range(0..=15u8).try_into().unwrap();
            let (place, edge_m) =
                (*places.choose(&mut random).unwrap(), resolution.edge_length_m());
            let cell = around(place, (3.0 * edge_m).min(1e7), &mut random).to_cell(resolution);
            let (interior, corners) = (CellInterior::new(cell), cell.boundary());
            for _ in 0..40 {
                let corner = corners.choose(&mut random).unwrap();
                let metres = edge_m * 10f64.powf(random.random_range(-1.5..0.0));
                let point =
                    around(Point::new(corner.lat(), corner.lng()).unwrap(), metres, &mut random);
                let (is_held, is_inside) =
                    (interior.holds(point.to_vector()), point.to_cell(resolution) == cell);
                assert!(is_inside || !is_held, "{point:?} {cell}");
                (held, inside) = (held + usize::from(is_held), inside + usize::from(is_inside));
            }
        }
        assert!(held * 10 > inside * 9, "{held} of {inside}");
    }
}
