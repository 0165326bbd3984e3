//! Finds the boxes that hold a point with one hash probe for each size of box in use.
//!
//! The grid is square in latitude and longitude, not H3: finding an H3 cell would cost more than
//! all the rest of a ping.

use std::ops::Range;

use foldhash::HashMap;

use super::Rect;
use crate::sphere::{HALF_TURN, Point};

/// The finest cells are 2^14 units, or 180 m, a side.
const FINEST_SHIFT: u32 = 14;

#[derive(Default)]
pub struct Grid {
    /// The cell sizes in use, as powers of two.
    shifts: Vec<u32>,
    cells: HashMap<u64, Range<u32>>,
    /// Grouped by cell, and within one in ascending order of label.
    entries: Vec<(Rect, u32)>,
}

fn cell(shift: u32, column: i64, row: i64) -> u64 {
    u64::from(shift) << 48 | (column as u64) << 24 | row as u64
}

fn line(shift: u32, units: i64) -> i64 {
    (units + HALF_TURN) >> shift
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
                let rows = line(shift, rect.south)..=line(shift, rect.north);
                filed.extend(rows.map(|row| (cell(shift, column, row), label, rect)));
            }
        }
        filed.sort_unstable_by_key(|(cell, label, _)| (*cell, *label));
        for (at, (cell, label, rect)) in (0..).zip(filed) {
            grid.cells.entry(cell).or_insert(at..at).end += 1;
            grid.entries.push((rect, label));
        }
        grid
    }

    /// The lowest label whose box holds `point` and that `confirm` accepts.
    #[inline]
    pub fn lowest(&self, point: Point, confirm: impl Fn(u32) -> bool) -> Option<u32> {
        let (x, y) = (point.lng_units(), point.lat_units());
        let mut lowest = None;
        for &shift in &self.shifts {
            let Some(range) = self.cells.get(&cell(shift, line(shift, x), line(shift, y))) else {
                continue;
            };
            let entries = self.entries[range.start as usize..range.end as usize].iter();
            let mut better =
                entries.take_while(|(_, label)| lowest.is_none_or(|best| *label < best));
            let found = better.find(|(rect, label)| rect.contains(x, y) && confirm(*label));
            lowest = found.map(|(_, label)| *label).or(lowest);
        }
        lowest
    }
}
