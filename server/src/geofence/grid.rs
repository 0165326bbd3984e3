//! Finds the boxes that hold a point with one hash probe for each size of box in use.
//!
//! The grid is square in latitude and longitude, not H3: finding an H3 cell would cost more than
//! all the rest of a ping.

use std::ops::{Range, RangeInclusive};

use foldhash::HashMap;

use super::Rect;
use crate::cache::prefetch;
use crate::sphere::{HALF_CIRCLE, Point};

/// The finest cells are 2^14 units, or 180 m, a side.
const FINEST_SHIFT: u32 = 14;

#[derive(Default)]
pub struct Grid {
    /// The cell sizes in use, as powers of two.
    shifts: Vec<u32>,
    cells: HashMap<u64, Cell>,
    /// The entries are grouped by cell, and within a cell are in ascending order of label.
    entries: Vec<(Rect, u32)>,
}

struct Cell {
    /// This has a bit set for each of the cell's 8 by 8 squares that a box touches. Most look-ups
    /// end here.
    squares: u64,
    entries: Range<u32>,
}

const SQUARE_BITS: u32 = 3;

/// The squares of a cell's row or column that lie from `from` to `to`.
fn squares(shift: u32, number: i64, from: i64, to: i64) -> RangeInclusive<i64> {
    let square = |units| (line(shift - SQUARE_BITS, units) - (number << SQUARE_BITS)).clamp(0, 7);
    square(from)..=square(to)
}

fn cell(shift: u32, column: i64, row: i64) -> u64 {
    u64::from(shift) << 48 | (column as u64) << 24 | row as u64
}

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
        filed.sort_unstable_by_key(|(cell, label, ..)| (*cell, *label));
        for (at, (cell, label, rect, touched)) in (0..).zip(filed) {
            let cell = grid.cells.entry(cell).or_insert(Cell { squares: 0, entries: at..at });
            cell.squares |= touched;
            cell.entries.end += 1;
            grid.entries.push((rect, label));
        }
        grid
    }

    #[inline]
    fn cell_at(&self, shift: u32, point: Point) -> Option<&Cell> {
        self.cells.get(&cell(shift, line(shift, point.lng_units()), line(shift, point.lat_units())))
    }

    /// Brings what [`lowest`](Self::lowest) reads first into the cache.
    #[inline]
    pub fn prefetch(&self, point: Point) {
        for cell in self.shifts.iter().filter_map(|shift| self.cell_at(*shift, point)) {
            prefetch(&self.entries[cell.entries.start as usize]);
        }
    }

    /// The lowest label whose box holds `point` and that `confirm` accepts.
    #[inline]
    pub fn lowest(&self, point: Point, confirm: impl Fn(u32) -> bool) -> Option<u32> {
        let (x, y) = (point.lng_units(), point.lat_units());
        let mut lowest = None;
        for &shift in &self.shifts {
            let square = |units| line(shift - SQUARE_BITS, units) % 8;
            let found = self.cell_at(shift, point);
            let touched = found.filter(|cell| cell.squares >> (8 * square(y) + square(x)) & 1 == 1);
            let Some(Cell { entries: range, .. }) = touched else { continue };
            let entries = self.entries[range.start as usize..range.end as usize].iter();
            let mut better =
                entries.take_while(|(_, label)| lowest.is_none_or(|best| *label < best));
            let found = better.find(|(rect, label)| rect.contains(x, y) && confirm(*label));
            lowest = found.map(|(_, label)| *label).or(lowest);
        }
        lowest
    }
}
