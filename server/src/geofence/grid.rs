//! Finds the boxes that hold a point with one read of a table for each size of box in use.

use std::ops::Range;

use super::Rect;
use super::cells::{Cell, cell_size_for};
use crate::cache::prefetch;
use crate::sphere::Point;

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

impl Grid {
    /// Files each labelled box under the at most four cells, of its own size, that it touches.
    pub fn new(boxes: impl Iterator<Item = (Rect, u32)>) -> Self {
        let mut grid = Self::default();
        let mut filed = Vec::new();
        for (rect, label) in boxes {
            let shift = cell_size_for(rect);
            if !grid.shifts.contains(&shift) {
                grid.shifts.push(shift);
            }
            Cell::each_under(rect, shift, |cell, touched| filed.push((cell, label, rect, touched)));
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
    fn bucket_of(&self, cell: Cell) -> usize {
        cell.hash() & (self.buckets.len() - 1)
    }

    /// The boxes of one size that may hold `point`.
    #[inline(always)]
    fn entries_at(&self, shift: u32, point: Point) -> &[(Rect, u32)] {
        let Bucket { squares, entries } = &self.buckets[self.bucket_of(Cell::at(shift, point))];
        match squares >> Cell::square_at(shift, point) & 1 {
            0 => &[],
            _ => &self.entries[entries.start as usize..entries.end as usize],
        }
    }

    /// Brings what [`lowest`](Self::lowest) reads first into the cache.
    #[inline]
    pub fn prefetch(&self, point: Point) {
        for shift in &self.shifts {
            prefetch(&self.buckets[self.bucket_of(Cell::at(*shift, point))]);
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
