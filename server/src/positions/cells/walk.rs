//! Walks the tree for a search, nearest cells first.

use hexrank_engine::Slot;
use wide::f32x8;

use super::Cells;
use super::family::nearest_of;
use crate::positions::blocks::{Block, each_bit};
use crate::positions::budget::{Budget, OverBudget};
use crate::positions::moves::Overrun;
use crate::positions::search_keys::Selector;
use crate::sphere::Vector;

/// What a search does with the couriers that the index finds.
pub trait Visitor {
    /// Returns the chord beyond which nothing is of interest. It may shrink as the search goes on.
    fn reach(&self) -> f32;
    /// Takes the entries of a block that have a bit set in `selected`.
    fn entries(&mut self, block: &Block, selected: u32);
    /// Takes a courier that the walk may have missed.
    fn mover(&mut self, slot: Slot);
}

struct Walk<'a, V> {
    cells: &'a Cells,
    origin: [f32; 3],
    selector: Selector,
    budget: &'a mut Budget,
    visitor: &'a mut V,
}

impl Cells {
    /// Shows `visitor` every selected courier within its reach of `origin`, and some others too.
    /// After an overrun some may be missing.
    #[inline]
    pub fn search(
        &self,
        origin: Vector,
        selector: Selector,
        budget: &mut Budget,
        visitor: &mut impl Visitor,
    ) -> Result<Result<(), Overrun>, OverBudget> {
        let (mark, origin) = (self.moves.mark(), origin.0.map(|axis| axis as f32));
        let mut walk = Walk { cells: self, origin, selector, budget, visitor };
        self.root_families().try_for_each(|family| walk.visit_roots(family))?;
        Ok(self.moves.visit_since(mark, |slot| visitor.mover(slot)))
    }
}

impl<V: Visitor> Walk<'_, V> {
    /// Goes down for as long as everybody is under one node, as in the top of a city's tree.
    fn visit_roots(&mut self, mut index: u32) -> Result<(), OverBudget> {
        loop {
            let family = self.cells.families.get(index);
            let selected = family.siblings_selected_by(self.selector);
            let only = selected
                .is_power_of_two()
                .then(|| family.node(index, selected.trailing_zeros() as usize));
            match only.and_then(|node| node.children().filter(|_| node.chain().is_empty())) {
                Some(children) => index = children,
                None => return self.visit_family(index),
            }
        }
    }

    /// Searches depth first. The first leaves shrink the reach, and few others are then within it.
    fn visit_family(&mut self, index: u32) -> Result<(), OverBudget> {
        const STEPS_PER_FAMILY: usize = 4;
        const STEPS_PER_SCANNED_BLOCK: usize = 8;
        let Cells { families, blocks, .. } = self.cells;
        let (family, selector) = (families.get(index), self.selector);
        let (distances, radii) = family.squared_distances_and_radii(self.origin);
        let within = |reach: f32| {
            const ROUNDING: f32 = 1.0 + 1e-6;
            let farthest = radii + f32x8::splat(reach * ROUNDING);
            distances.simd_le(farthest * farthest).to_bitmask()
        };
        let (mut steps, mut has_prefetched) = (STEPS_PER_FAMILY, false);
        let mut left = family.siblings_selected_by(selector) & within(self.visitor.reach());
        while left != 0 {
            let sibling = nearest_of(left, distances);
            let node = family.node(index, sibling);
            let children = node.children();
            // Below a subdivided node the reach is about to shrink, so its siblings can wait.
            if !has_prefetched && (children.is_none() || steps > STEPS_PER_FAMILY) {
                has_prefetched = true;
                for node in each_bit(left).map(|sibling| family.node(index, sibling)) {
                    match node.children() {
                        Some(children) => families.get(children).prefetch_for(selector),
                        None => blocks.prefetch_chain(node.chain(), selector),
                    }
                }
            }
            if let Some(children) = children {
                self.visit_family(children)?;
            }
            steps += 1;
            blocks.select(node.chain(), selector, |block, selected| {
                steps += 1;
                if selected != 0 && self.budget.covers(steps) {
                    steps += if selected.is_power_of_two() { 1 } else { STEPS_PER_SCANNED_BLOCK };
                    self.visitor.entries(block, selected);
                }
            });
            left &= !(1 << sibling) & within(self.visitor.reach());
        }
        self.budget.spend(steps)
    }
}
