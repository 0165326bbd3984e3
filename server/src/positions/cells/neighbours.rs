//! Finds the new node of a courier who has left its old one, from the balls alone. That is several
//! times quicker than an H3 look-up and the way down from the root.

use super::Cells;
use super::family::{FAMILY_LEN, Node, nearest_of};
use crate::sphere::Vector;

/// A courier who has left the ancestor this many levels up has jumped, and H3 is then quicker.
const MAX_CLIMB: usize = 7;
const ALL_SIBLINGS: u32 = (1 << FAMILY_LEN) - 1;

impl Cells {
    /// Finds a leaf whose ball holds the point, below `node` or below one of its near ancestors.
    pub(super) fn leaf_near(&self, node: Node<'_>, point: Vector) -> Option<Node<'_>> {
        let below = node.children().and_then(|family| self.leaf_in(family, ALL_SIBLINGS, point));
        let lineage = std::iter::successors(Some(self.node(node.id)), |node| self.parent_of(*node));
        below.or_else(|| {
            lineage.take(MAX_CLIMB).find_map(|node| {
                self.leaf_in(node.family_index(), ALL_SIBLINGS & !(1 << node.sibling), point)
            })
        })
    }

    /// Tries the siblings that have a bit set, the nearest first.
    fn leaf_in(&self, index: u32, siblings: u32, point: Vector) -> Option<Node<'_>> {
        let family = self.families.get(index);
        let (distances, radii) =
            family.squared_distances_and_radii(point.0.map(|axis| axis as f32));
        let mut left = siblings & distances.simd_le(radii * radii).to_bitmask();
        while left != 0 {
            let node = family.node(index, nearest_of(left, distances));
            let leaf = match node.children() {
                Some(children) => self.leaf_in(children, ALL_SIBLINGS, point),
                None => node.ball().holds(point).then_some(node),
            };
            if leaf.is_some() {
                return leaf;
            }
            left &= !(1 << node.sibling);
        }
        None
    }
}
