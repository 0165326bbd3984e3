//! The cells in which boxes are filed. They come in several sizes, and each has 8 by 8 squares.
//!
//! They are square in latitude and longitude, not H3: finding an H3 cell would cost more than all the
//! rest of a ping. A size is given as a `shift`, for a side of that power of two in coordinate units.

use super::Rect;
use crate::sphere::{HALF_CIRCLE, Point};

/// The finest cells are 180 m a side.
pub const FINEST_SHIFT: u32 = 14;
const SQUARE_BITS: u32 = 3;

#[derive(Clone, Copy)]
pub struct Cell(u64);

/// The size of the cells of which a box touches at most four.
pub fn cell_size_for(rect: Rect) -> u32 {
    let extent = (rect.east - rect.west).max(rect.north - rect.south).max(1);
    (extent.ilog2() + 1).next_multiple_of(2).max(FINEST_SHIFT)
}

#[inline]
fn line(shift: u32, units: i64) -> i64 {
    (units + HALF_CIRCLE) >> shift
}

impl Cell {
    #[inline]
    fn new(shift: u32, column: i64, row: i64) -> Self {
        Self(u64::from(shift) << 48 | (column as u64) << 24 | row as u64)
    }

    #[inline]
    pub fn at(shift: u32, point: Point) -> Self {
        Self::new(shift, line(shift, point.lng_units()), line(shift, point.lat_units()))
    }

    /// The number of the square that holds the point.
    #[inline]
    pub fn square_at(shift: u32, point: Point) -> i64 {
        let square = |units| line(shift - SQUARE_BITS, units) & 7;
        8 * square(point.lat_units()) + square(point.lng_units())
    }

    /// Shows `visit` each cell that the box touches, with a bit for each of its squares that it touches.
    #[inline]
    pub fn each_under(rect: Rect, shift: u32, mut visit: impl FnMut(Self, u64)) {
        const FIRST_COLUMN: u64 = 0x0101_0101_0101_0101;
        let [west, east, south, north] = [rect.west, rect.east, rect.south, rect.north]
            .map(|units| line(shift - SQUARE_BITS, units));
        // This gives the bits from the square `from` to the square `to`, with `width` bits to a square.
        let span = |number: i64, from: i64, to: i64, width: i64| {
            let [first, last] =
                [from, to].map(|square| (square - (number << SQUARE_BITS)).clamp(0, 7));
            u64::MAX << (first * width) & u64::MAX >> (64 - (last + 1) * width)
        };
        for column in west >> SQUARE_BITS..(east >> SQUARE_BITS) + 1 {
            let columns = span(column, west, east, 1) * FIRST_COLUMN;
            for row in south >> SQUARE_BITS..(north >> SQUARE_BITS) + 1 {
                visit(Self::new(shift, column, row), columns & span(row, south, north, 8));
            }
        }
    }

    #[inline]
    pub fn hash(self) -> usize {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        (self.0.wrapping_mul(GOLDEN_RATIO) >> 32) as usize
    }
}
