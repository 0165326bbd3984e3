//! Indexes a whole fleet at the start, one cell after another.

use h3o::CellIndex;
use hexrank_engine::Slot;

use super::family::Node;
use super::{Cells, FINEST, MAX_CELL_COURIERS, sibling_number};
use crate::positions::blocks::{Entry, EntryId};
use crate::positions::search_keys::{SearchKeys, Summary};
use crate::sphere::Point;

/// A courier that is to be indexed. It is small, because millions are sorted.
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

/// The records of the couriers who are being indexed.
pub trait Records {
    fn prefetch(&self, slot: Slot);
    fn search_keys(&self, slot: Slot) -> SearchKeys;
    /// Takes a courier's entry, or `None` if the courier must be placed the usual way.
    fn filed(&mut self, slot: Slot, entry: Option<EntryId>);
}

impl Cells {
    /// Indexes many couriers at once. The index must be empty, and no other thread at work.
    pub fn load(&self, mut placements: Vec<Placement>, records: &mut impl Records) {
        // Without its resolution, an index is the way down to its cell.
        placements.sort_unstable_by_key(|placement| u64::from(placement.cell) << 12);
        for group in placements.chunk_by(|a, b| a.cell.base_cell() == b.cell.base_cell()) {
            let root = group[0].cell.parent(h3o::Resolution::Zero).expect("every cell has a root");
            self.fill(self.root_for(root), root, group, records);
        }
    }

    fn fill(
        &self,
        node: Node<'_>,
        cell: CellIndex,
        mut group: &[Placement],
        records: &mut impl Records,
    ) {
        let (mut chain, mut summary) = (node.chain().lock(), Summary::default());
        if group.len() > MAX_CELL_COURIERS as usize
            && cell.resolution() < FINEST
            && self.subdivide(node, cell)
        {
            let (family, finer) =
                node.children().zip(cell.resolution().succ()).expect("it has just been subdivided");
            for child in cell.children(finer) {
                let len =
                    group.partition_point(|placement| placement.cell.parent(finer) == Some(child));
                let within = group.split_off(..len).expect("they are the first of the group");
                let child_node = self.siblings(family)[sibling_number(child)];
                self.fill(child_node, child, within, records);
                summary = summary.union(child_node.summary());
            }
        }
        let (is_leaf, ball) = (node.children().is_none(), node.ball());
        group.iter().for_each(|placement| records.prefetch(placement.slot));
        for &Placement { slot, point, .. } in group {
            let entry = Entry { slot, point, search_keys: records.search_keys(slot) };
            let fits = is_leaf && ball.holds(entry.point.to_vector());
            records.filed(slot, fits.then(|| self.blocks.add(&mut chain, node.id, entry)));
            summary = summary.union(entry.search_keys.into());
        }
        node.widen_summary(summary);
    }
}
