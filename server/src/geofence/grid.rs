//! Finds the boxes that hold a point with one read of a table for each size of box in use.
//!
//! The grid is square in latitude and longitude, not H3: finding an H3 cell would cost more than
//! all the rest of a ping.

use std::ops::{Range, RangeInclusive};

use super::Rect;
use crate::cache::prefetch;
use crate::sphere::{HALF_CIRCLE, Point};

/// The finest cells are 2^14 units, or 180 m, a side.
const FINEST_SHIFT: u32 = 14;

#[derive(Default)]
pub struct Grid {
    /// The cell sizes in use, as powers of two.
    shifts: Vec<u32>,
    /// Each cell is filed in the bucket that its hash gives. Cells may share one.
    buckets: Vec<Bucket>,
    /// The entries are grouped by bucket, and within a bucket are in ascending order of label.
    entries: Vec<(Rect, u32)>,
}

#[derive(Clone, Default)]
struct Bucket {
    /// A bit for each of a cell's 8 by 8 squares that a box touches. Most look-ups end here.
    squares: u64,
    entries: Range<u32>,
}

const SQUARE_BITS: u32 = 3;

/// The squares of a cell's row or column that lie from `from` to `to`.
fn squares(shift: u32, number: i64, from: i64, to: i64) -> RangeInclusive<i64> {
    let square = |units| (line(shift - SQUARE_BITS, units) - (number << SQUARE_BITS)).clamp(0, 7);
    square(from)..=square(to)
}

#[inline]
fn cell(shift: u32, column: i64, row: i64) -> u64 {
    u64::from(shift) << 48 | (column as u64) << 24 | row as u64
}

#[inline]
fn cell_at(shift: u32, point: Point) -> u64 {
    cell(shift, line(shift, point.lng_units()), line(shift, point.lat_units()))
}

#[inline]
fn line(shift: u32, units: i64) -> i64 {
    (units + HALF_CIRCLE) >> shift
}

impl Grid {
    /// Files each labelled box under the at most four cells, of its own size, that it touches.
    pub fn new(boxes: impl Iterator<Item = (Rect, u32)>) -> Self {
        let mut grid = Self::default();
        let mut filed = Vec::new();
        for (rect, label) in boxes {
            let extent = (rect.east - rect.west).max(rect.north - rect.south).max(1);
            let shift = (extent.ilog2() + 1).next_multiple_of(2).max(FINEST_SHIFT);
            if !grid.shifts.contains(&shift) {
                grid.shifts.push(shift);
            }
            for column in line(shift, rect.west)..=line(shift, rect.east) {
                for row in line(shift, rect.south)..=line(shift, rect.north) {
                    let in_row: u64 =
                        squares(shift, column, rect.west, rect.east).map(|x| 1 << x).sum();
                    let touched: u64 = squares(shift, row, rect.south, rect.north)
                        .map(|y| in_row << (8 * y))
                        .sum();
                    filed.push((cell(shift, column, row), label, rect, touched));
                }
            }
        }
        grid.buckets = vec![Bucket::default(); filed.len().next_power_of_two()];
        filed.sort_unstable_by_key(|(cell, label, ..)| (grid.bucket_of(*cell), *label));
        for (at, (cell, label, rect, touched)) in (0..).zip(filed) {
            let number = grid.bucket_of(cell);
            let Bucket { squares, entries } = &mut grid.buckets[number];
            *entries = if Range::is_empty(entries) { at } else { entries.start }..at + 1;
            *squares |= touched;
            grid.entries.push((rect, label));
        }
        grid
    }

    #[inline]
    fn bucket_of(&self, cell: u64) -> usize {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        (cell.wrapping_mul(GOLDEN_RATIO) >> 32) as usize & (self.buckets.len() - 1)
    }

    /// The boxes of one size that may hold `point`.
    #[inline(always)]
    fn entries_at(&self, shift: u32, point: Point) -> &[(Rect, u32)] {
        let square = |units| line(shift - SQUARE_BITS, units) & 7;
        let (cell, bit) =
            (cell_at(shift, point), 8 * square(point.lat_units()) + square(point.lng_units()));
        let Bucket { squares, entries } = &self.buckets[self.bucket_of(cell)];
        match squares >> bit & 1 {
            0 => &[],
            _ => &self.entries[entries.start as usize..entries.end as usize],
        }
    }

    /// Brings what [`lowest`](Self::lowest) reads first into the cache.
    #[inline]
    pub fn prefetch(&self, point: Point) {
        for shift in &self.shifts {
            prefetch(&self.buckets[self.bucket_of(cell_at(*shift, point))]);
        }
    }

    /// Brings the boxes that may hold `point` into the cache, and says whether there are any.
    #[inline]
    pub fn prefetch_boxes(&self, point: Point) -> bool {
        let entries =
            self.shifts.iter().flat_map(|shift| self.entries_at(*shift, point).iter().take(4));
        entries.map(prefetch).count() > 0
    }

    /// The lowest label whose box holds `point` and that `confirm` accepts.
    #[inline]
    pub fn lowest(&self, point: Point, confirm: impl Fn(u32) -> bool) -> Option<u32> {
        let (x, y) = (point.lng_units(), point.lat_units());
        let mut lowest = None;
        for &shift in &self.shifts {
            let entries = self.entries_at(shift, point).iter();
            let mut better =
                entries.take_while(|(_, label)| lowest.is_none_or(|best| *label < best));
            let found = better.find(|(rect, label)| rect.contains(x, y) && confirm(*label));
            lowest = found.map(|(_, label)| *label).or(lowest);
        }
        lowest
    }
}
