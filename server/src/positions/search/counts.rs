//! Counts couriers by H3 cell and status.

use foldhash::HashMap;
use h3o::{CellIndex, Resolution};
use hexrank_protocol::Status;

use super::Criteria;
use super::cell_interior::CellInterior;
use super::region::Extent;
use crate::positions::PositionStore;
use crate::positions::budget::{Budget, OverBudget};
use crate::sphere::Point;

/// The couriers who are counted together.
type Group = (CellIndex, Status);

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
        let (mut finder, mut counts) = (CellFinder::new(resolution), HashMap::default());
        self.each_around(extent, criteria, budget, |slot| {
            let record = self.record(slot);
            let packed_status = record.packed_status();
            let fix = criteria.admit(self, slot, packed_status, record);
            if let Some(fix) = fix.filter(|fix| extent.contains(fix.point)) {
                *counts.entry((finder.cell_of(fix.point), packed_status.status())).or_insert(0) +=
                    1;
            }
        })?;
        let mut counts = Vec::from_iter(counts);
        counts.sort_unstable_by_key(|(group, _)| *group);
        Ok(counts)
    }
}

/// Finds the cells of points that come in the order of the tree. Whole subtrees then fall in one
/// coarse cell, and need no H3 look-up once its edges are known.
struct CellFinder {
    resolution: Resolution,
    /// The crowded cells that were met last, the latest first.
    known: Vec<CellInterior>,
    /// The cell that the latest look-ups gave, and how many in a row did.
    looked_up: Option<(CellIndex, usize)>,
}

impl CellFinder {
    const MAX_KNOWN: usize = 8;
    /// Finding a cell's edges costs about as much as this many look-ups.
    const CROWDED: usize = 4;

    fn new(resolution: Resolution) -> Self {
        Self { resolution, known: Vec::new(), looked_up: None }
    }

    fn cell_of(&mut self, point: Point) -> CellIndex {
        let vector = point.to_vector();
        if let Some(at) = self.known.iter().position(|interior| interior.holds(vector)) {
            self.known.swap(0, at);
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
        }
        cell
    }
}
