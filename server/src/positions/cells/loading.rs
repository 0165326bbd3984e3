//! Indexes a whole fleet at the start, one cell after another.

use h3o::CellIndex;
use hexrank_engine::Slot;

use super::{Cells, FAMILY_LEN, FINEST, MAX_CELL_COURIERS};
use crate::positions::blocks::EntryId;
use crate::sphere::Point;

/// A courier that is to be indexed.
pub struct Placement {
    cell: CellIndex,
    point: Point,
    slot: Slot,
}

impl Placement {
    /// `last_cell` is where the courier was last indexed, which saves an H3 look-up. It may be
    /// wrong.
    pub fn new(slot: Slot, point: Point, last_cell: Option<CellIndex>) -> Self {
        Self { cell: last_cell.unwrap_or_else(|| point.to_cell(FINEST)), point, slot }
    }
}

impl Cells {
    /// Indexes many couriers at once. The index must be empty, and no other thread at work. `filed`
    /// is told each courier's entry, or that the courier must be placed the usual way.
    pub fn load(
        &self,
        mut placements: Vec<Placement>,
        mut filed: impl FnMut(Slot, Option<EntryId>),
    ) {
        // Without its resolution, an index is the way down to its cell.
        placements.sort_unstable_by_key(|placement| u64::from(placement.cell) << 12);
        for group in placements.chunk_by(|a, b| a.cell.base_cell() == b.cell.base_cell()) {
            let root = group[0].cell.parent(h3o::Resolution::Zero).expect("every cell has a root");
            self.fill(self.root_for(root), root, group, &mut filed);
        }
    }

    fn fill(
        &self,
        id: u32,
        cell: CellIndex,
        mut group: &[Placement],
        filed: &mut impl FnMut(Slot, Option<EntryId>),
    ) {
        let node = self.node(id);
        let mut chain = node.chain.lock();
        if group.len() > MAX_CELL_COURIERS as usize
            && cell.resolution() < FINEST
            && self.subdivide(node, cell)
        {
            let (family, finer) =
                node.family().zip(cell.resolution().succ()).expect("it has just been subdivided");
            for child in cell.children(finer) {
                let direction =
                    u8::from(child.direction_at(finer).expect("it is of that resolution"));
                let len =
                    group.partition_point(|placement| placement.cell.parent(finer) == Some(child));
                let within = group.split_off(..len).expect("they are the first of the group");
                self.fill(family * FAMILY_LEN + u32::from(direction), child, within, filed);
            }
        }
        let is_leaf = node.family().is_none();
        for &Placement { point, slot, .. } in group {
            let fits = is_leaf && node.ball().gap_to(point.to_vector()) <= 0.0;
            filed(slot, fits.then(|| self.blocks.add(&mut chain, id, slot, point)));
        }
    }
}
