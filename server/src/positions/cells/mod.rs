//! The spatial index: a tree of H3 cells that subdivides where couriers crowd.
//!
//! H3 decides where a courier is filed, but no answer depends on it, because a cell does not
//! contain its children. Each node has a ball instead, a little larger than its cell, and the tree
//! keeps two rules: a child's ball lies inside its parent's, and an entry lies inside its node's.
//! A courier therefore changes node only on leaving the ball, and then mostly finds its new node
//! among the neighbours (`neighbours.rs`). Only a first fix or a long jump pays for an H3 look-up.
//!
//! Each node also has a summary of the search keys of the couriers below it (`summaries.rs`).

mod family;
mod loading;
mod neighbours;
mod summaries;
mod walk;

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use h3o::{CellIndex, Resolution};
use hexrank_engine::Slot;

pub use loading::{Placement, Records};
pub use walk::Visitor;

use super::arena::{Arena, Indexes};
use super::ball::Ball;
use super::bit_set::BitSet;
use super::blocks::{Blocks, Entry, EntryId, each_bit};
use super::moves::MoveLog;
use super::search_keys::SearchKeys;
use crate::sphere::Point;
use crate::sync::{AtomicU32, yield_now};
use family::{FAMILY_LEN, Family, Node, ROOT_FAMILIES};

/// A cell with more couriers than this subdivides. Smaller cells would make a search scan fewer
/// entries, but would take more memory, and couriers would leave them more often.
pub const MAX_CELL_COURIERS: u32 = 127;
/// The finest cells are 4 m across. A crowd that is denser still is scanned whole.
const FINEST: Resolution = Resolution::Thirteen;
/// Once this many families of cells are in use, cells stop subdividing. Searches then slow down,
/// but stay exact.
const MAX_FAMILIES: u32 = 1 << 21;
/// The log of moves is long enough that, at a million cell changes a second, a search must take 65
/// ms to overrun it.
const MOVE_LOG_LEN: u32 = 1 << 16;

pub struct Cells {
    families: Arena<Family>,
    family_indexes: Indexes,
    /// This has a bit set for each family of roots that ever had an entry.
    used_root_families: AtomicU32,
    /// The nodes whose summaries may hold search keys that no entry has any more.
    stale_nodes: BitSet,
    blocks: Blocks,
    moves: MoveLog,
}

impl Default for Cells {
    fn default() -> Self {
        let cells = Self {
            families: Arena::new(MAX_FAMILIES),
            family_indexes: Indexes::new(ROOT_FAMILIES, MAX_FAMILIES),
            used_root_families: AtomicU32::new(0),
            stale_nodes: BitSet::new(MAX_FAMILIES * FAMILY_LEN as u32),
            blocks: Blocks::default(),
            moves: MoveLog::new(MOVE_LOG_LEN),
        };
        for (family, roots) in (0..).zip(Vec::from_iter(CellIndex::base_cells()).chunks(FAMILY_LEN))
        {
            let balls =
                std::array::from_fn(|sibling| roots.get(sibling).copied().map(Ball::around));
            cells.families.get(family).set_balls(balls);
            for (node, cell) in cells.siblings(family).into_iter().zip(roots) {
                node.set_cell(Some(*cell));
            }
        }
        cells
    }
}

impl Cells {
    /// Moves an entry to `point` if it can stay in its node, and says whether it could. The caller
    /// holds the courier's lock.
    #[inline]
    pub fn move_within_node(&self, entry: EntryId, point: Point) -> bool {
        let node = self.node_of(entry);
        let stays = !node.is_subdivided() && node.ball().holds(point.to_vector());
        if stays {
            self.blocks.update(entry, point);
        }
        stays
    }

    /// Files a courier, whose lock the caller holds, in place of its `old` entry.
    ///
    /// If that subdivides a cell, the couriers in it are added to `displaced`. They are still found
    /// where they are, but searches are quicker once they have been placed again.
    pub fn place(&self, old: Option<EntryId>, entry: Entry, displaced: &mut Vec<Slot>) -> EntryId {
        let new = self.insert(entry, old.map(|old| self.node_of(old)), displaced);
        if let Some(old) = old {
            self.moves.note(entry.slot);
            self.remove(old, entry.search_keys);
        }
        new
    }

    /// The cell under which an entry is filed.
    pub fn cell_of(&self, entry: EntryId) -> Option<CellIndex> {
        self.node_of(entry).cell()
    }

    #[inline]
    pub fn prefetch_entry(&self, entry: EntryId) {
        self.blocks.prefetch_entry(entry);
    }

    #[inline]
    pub fn prefetch_node(&self, entry: EntryId) {
        self.node_of(entry).prefetch();
    }

    #[inline]
    pub fn prefetch_summary(&self, entry: EntryId) {
        self.node_of(entry).prefetch_summary();
    }

    /// Removes an entry, which has these search keys.
    pub fn remove(&self, entry: EntryId, search_keys: SearchKeys) {
        let node = self.node_of(entry);
        let mut chain = node.chain().lock();
        self.blocks.remove(&mut chain, entry, search_keys);
        self.stale_nodes.insert(node.id);
    }

    fn insert(&self, entry: Entry, near: Option<Node<'_>>, displaced: &mut Vec<Slot>) -> EntryId {
        let vector = entry.point.to_vector();
        loop {
            let neighbour = near.and_then(|near| self.leaf_near(near, vector));
            let node = neighbour.unwrap_or_else(|| self.descend_to(entry.point));
            let mut chain = node.chain().lock();
            // The way there took no lock, so the node may have been pruned, and even reused.
            let Some(cell) = node.cell().filter(|_| node.is_root() || node.ball().holds(vector))
            else {
                drop(chain);
                yield_now();
                continue;
            };
            self.widen_summaries(node, entry.search_keys.into());
            let added = self.blocks.add(&mut chain, node.id, entry);
            if chain.len() > MAX_CELL_COURIERS
                && cell.resolution() < FINEST
                && node.children().is_none()
                && self.subdivide(node, cell)
            {
                displaced.extend(self.blocks.slots(node.chain()));
            }
            return added;
        }
    }

    fn root_for(&self, cell: CellIndex) -> Node<'_> {
        let root = u32::from(u8::from(cell.base_cell()));
        let bit = 1 << (root / FAMILY_LEN as u32);
        if self.used_root_families.load(Acquire) & bit == 0 {
            self.used_root_families.fetch_or(bit, AcqRel);
        }
        self.node(root)
    }

    /// The deepest node whose ball holds the point, of those on the way to its finest H3 cell.
    fn descend_to(&self, point: Point) -> Node<'_> {
        let (finest, point) = (point.to_cell(FINEST), point.to_vector());
        let (mut node, mut resolution) = (self.root_for(finest), Resolution::Zero);
        while let Some(family) = node.children()
            && let Some(finer) = resolution.succ()
            && let Some(direction) = finest.direction_at(finer)
            && let child = self.families.get(family).node(family, u8::from(direction).into())
            && child.ball().holds(point)
        {
            (node, resolution) = (child, finer);
        }
        node
    }

    /// Subdivides a node, whose lock the caller holds.
    fn subdivide(&self, node: Node<'_>, cell: CellIndex) -> bool {
        let Some(finer) = cell.resolution().succ() else { return false };
        let Some(family) = self.family_indexes.take() else { return false };
        let mut children = [None; FAMILY_LEN];
        cell.children(finer).for_each(|child| children[sibling_number(child)] = Some(child));
        let ball = node.ball();
        self.families.get(family).set_balls(children.map(|child| Some(ball.for_child(child?))));
        self.families.get(family).parent.store(node.id, Relaxed);
        node.set_children(Some(family));
        // Only now may they take entries: one that was added before the link could not be found.
        self.siblings(family)
            .into_iter()
            .zip(children)
            .for_each(|(node, cell)| node.set_cell(cell));
        true
    }

    #[inline]
    fn root_families(&self) -> impl Iterator<Item = u32> + use<> {
        each_bit(self.used_root_families.load(Acquire)).map(|family| family as u32)
    }

    fn siblings(&self, family: u32) -> [Node<'_>; FAMILY_LEN] {
        std::array::from_fn(|sibling| self.families.get(family).node(family, sibling))
    }

    #[inline(always)]
    fn node_of(&self, entry: EntryId) -> Node<'_> {
        self.node(self.blocks.owner(entry))
    }

    fn parent_of(&self, node: Node<'_>) -> Option<Node<'_>> {
        (!node.is_root()).then(|| self.node(node.family.parent.load(Relaxed)))
    }

    #[inline]
    fn node(&self, id: u32) -> Node<'_> {
        let family = id / FAMILY_LEN as u32;
        self.families.get(family).node(family, id as usize % FAMILY_LEN)
    }

    /// How many families and blocks were ever in use at once.
    #[cfg(test)]
    pub fn high_water(&self) -> (u32, u32) {
        (self.family_indexes.end(), self.blocks.high_water())
    }
}

/// A cell's place among its siblings.
fn sibling_number(cell: CellIndex) -> usize {
    u8::from(cell.direction_at(cell.resolution()).expect("it is no root")).into()
}
