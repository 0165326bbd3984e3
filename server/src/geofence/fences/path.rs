//! The straight way from a courier's previous position to its new one.

use crate::geofence::Rect;
use crate::geofence::cells::FINEST_SHIFT;
use crate::geofence::ring::Edge;
use crate::sphere::{HALF_CIRCLE, Point, UNITS_PER_DEGREE};

/// A leap of more than half a degree, which is about 55 km, is taken for a fault and crosses nothing.
const MAX_UNITS: i64 = UNITS_PER_DEGREE as i64 / 2;

/// A path whose start is not known starts at its end.
#[derive(Clone, Copy)]
pub struct Path {
    pub start: Point,
    pub end: Point,
}

impl Path {
    #[inline]
    pub fn new(start: Option<Point>, end: Point) -> Self {
        let path = Self { start: start.unwrap_or(end), end };
        if path.extent() <= MAX_UNITS { path } else { Self { start: end, end } }
    }

    /// The line on the flat map. It takes the shorter way, and so may end past the antimeridian.
    #[inline]
    pub fn line(self) -> Edge {
        let Self { start, end } = self;
        [
            [start.lng_units(), start.lat_units()],
            [start.lng_units() + start.units_east_to(end), end.lat_units()],
        ]
    }

    /// Shows `visit` small boxes that together cover the path, none across the antimeridian.
    #[inline(always)]
    pub fn each_box(self, mut visit: impl FnMut(Rect)) {
        let (whole, pieces) = (Rect::around(self.line()), 1 + (self.extent() >> FINEST_SHIFT));
        if pieces == 1 && -HALF_CIRCLE < whole.west && whole.east < HALF_CIRCLE {
            visit(whole)
        } else {
            self.each_box_of_pieces(pieces, &mut visit)
        }
    }

    /// One box around a long path would hold many fences that are nowhere near it.
    #[inline(never)]
    fn each_box_of_pieces(self, pieces: i64, visit: &mut dyn FnMut(Rect)) {
        let [[ax, ay], [bx, by]] = self.line();
        let end_of = |piece| [ax + (bx - ax) * piece / pieces, ay + (by - ay) * piece / pieces];
        for piece in 0..pieces {
            let Rect { west, south, east, north } =
                Rect::around([end_of(piece), end_of(piece + 1)]);
            // The ends of the pieces have been rounded.
            let widened =
                Rect { west: west - 1, south: south - 1, east: east + 1, north: north + 1 };
            widened.split_at_antimeridian().for_each(&mut *visit);
        }
    }

    #[inline]
    fn extent(self) -> i64 {
        let [[ax, ay], [bx, by]] = self.line();
        (bx - ax).abs().max((by - ay).abs())
    }
}
