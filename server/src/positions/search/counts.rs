//! Counts couriers by H3 cell and status.

use h3o::{CellIndex, Resolution};
use hexrank_protocol::Status;

use super::Criteria;
use super::cell_interior::CellInterior;
use super::region::Extent;
use crate::positions::PositionStore;
use crate::positions::budget::{Budget, OverBudget};
use crate::sphere::{Point, RADIANS_PER_UNIT};

/// The couriers who are counted together.
type Group = (CellIndex, Status);
/// How many of some couriers in one cell have each status.
type Run = (CellIndex, [u32; Status::ALL.len()]);

impl PositionStore {
    /// Counts the matching couriers in `extent`. The counts are in order of cell and then of status,
    /// and none is 0.
    pub fn count(
        &self,
        extent: &Extent,
        criteria: &Criteria,
        resolution: Resolution,
        budget: &mut Budget,
    ) -> Result<Vec<(Group, u32)>, OverBudget> {
        // Neighbours are mostly in one cell, so each run of them is counted before it is listed.
        let (mut finder, mut runs) = (CellFinder::new(resolution), Vec::<Run>::new());
        self.each_around(extent, criteria, budget, |slot| {
            let record = self.record(slot);
            let packed_status = record.packed_status();
            let fix = criteria.admit(self, slot, packed_status, record);
            let Some(fix) = fix.filter(|fix| extent.contains(fix.point)) else { return };
            let cell = finder.cell_of(fix.point);
            if runs.last().is_none_or(|(last, _)| *last != cell) {
                runs.push((cell, Default::default()));
            }
            runs.last_mut().expect("there is one now").1[packed_status.status() as usize] += 1;
        })?;
        runs.sort_unstable_by_key(|(cell, _)| *cell);
        let counts = runs.chunk_by(|a, b| a.0 == b.0).flat_map(|runs| {
            let sum = |status| runs.iter().map(|(_, counts)| counts[status as usize]).sum();
            Status::ALL.iter().map(move |&status| ((runs[0].0, status), sum(status)))
        });
        let counts = counts.filter(|(_, couriers)| *couriers > 0).collect();
        Ok(counts)
    }
}

/// Finds the cells of points that come in the order of the tree. Whole subtrees then fall in one
/// coarse cell, and need no H3 look-up once its edges are known.
struct CellFinder {
    resolution: Resolution,
    /// The crowded cells that were met last, the latest first.
    known: Vec<CellInterior>,
    /// A point in the first known cell, and how many units of latitude and longitude together
    /// another may be from it and still be in that cell.
    anchor: (Point, i64),
    /// The cell that the latest look-ups gave, and how many in a row did.
    looked_up: Option<(CellIndex, usize)>,
}

impl CellFinder {
    const MAX_KNOWN: usize = 8;
    /// Finding a cell's edges costs about as much as this many look-ups.
    const CROWDED: usize = 4;

    fn new(resolution: Resolution) -> Self {
        Self { resolution, known: Vec::new(), anchor: (Point::from_bits(0), 0), looked_up: None }
    }

    #[inline]
    fn cell_of(&mut self, point: Point) -> CellIndex {
        let (anchor, reach) = self.anchor;
        let [north, east] = [Point::lat_units, Point::lng_units].map(|of| of(point) - of(anchor));
        if north.abs() + east.abs() < reach { self.known[0].cell } else { self.find(point) }
    }

    fn find(&mut self, point: Point) -> CellIndex {
        let vector = point.to_vector();
        if let Some(at) = self.known.iter().position(|interior| interior.holds(vector)) {
            self.known.swap(0, at);
            self.anchor = (point, (self.known[0].depth_of(vector) / RADIANS_PER_UNIT) as i64);
            return self.known[0].cell;
        }
        let cell = point.to_cell(self.resolution);
        let in_a_row =
            self.looked_up.filter(|(last, _)| *last == cell).map_or(1, |(_, count)| count + 1);
        self.looked_up = Some((cell, in_a_row));
        if in_a_row.is_multiple_of(Self::CROWDED)
            && self.known.iter().all(|interior| interior.cell != cell)
        {
            self.known.truncate(Self::MAX_KNOWN - 1);
            self.known.insert(0, CellInterior::new(cell));
            self.anchor = (point, 0);
        }
        cell
    }
}
