//! The spatial index: a tree of H3 cells that subdivides where couriers crowd.
//!
//! H3 decides where a courier is filed, but no answer depends on it, because a cell does not
//! contain its children. Each node has a ball instead, a little larger than its cell, and the tree
//! keeps two rules: a child's ball lies inside its parent's, and an entry lies inside its node's.
//! A courier therefore changes node, and pays for an H3 look-up, only on leaving the ball.

mod loading;

use std::hint::select_unpredictable;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use h3o::{CellIndex, Resolution};
use hexrank_engine::Slot;

pub use loading::Placement;

use super::arena::{Arena, Indexes};
use super::ball::Ball;
use super::blocks::{Blocks, Chain, EntryId};
use super::moves::{MoveLog, Overrun};
use crate::cache::prefetch;
use crate::sphere::{Haversine, Point, Vector};
use crate::sync::{AtomicU32, AtomicU64, yield_now};

/// A cell with more couriers than this subdivides.
const MAX_CELL_COURIERS: u32 = 63;
/// The finest cells are 4 m across. A crowd that is denser still is scanned whole.
const FINEST: Resolution = Resolution::Thirteen;
const FAMILY_LEN: u32 = 7;
const ROOTS: u32 = 122;
/// Once this many families of cells are in use, cells stop subdividing. Searches then slow down,
/// but stay exact.
const MAX_FAMILIES: u32 = 1 << 21;
/// The roots fill the first families, so family 0 is nobody's children.
const CHILDLESS: u32 = 0;
/// The cell of a node that is not part of the tree.
const RETIRED: u64 = 0;
/// The log of moves is long enough that, at a million cell changes a second, a search must take 65
/// ms to overrun it.
const MOVE_LOG_LEN: usize = 1 << 16;
/// This slack, 6 mm on the ground, covers rounding in the balls' arithmetic.
const SLACK: f64 = 1e-9;
/// This mask has enough bits to number the roots.
const SIBLING_BITS: u64 = 127;

#[derive(Default)]
#[repr(align(64))]
struct CellNode {
    ball: [AtomicU64; 4],
    cell: AtomicU64,
    children: AtomicU32,
    chain: Chain,
}

impl CellNode {
    #[inline]
    fn ball(&self) -> Ball {
        let [x, y, z, radius] = self.ball.each_ref().map(|bits| f64::from_bits(bits.load(Relaxed)));
        Ball { centre: Vector([x, y, z]), radius }
    }

    fn set_ball(&self, Ball { centre: Vector([x, y, z]), radius }: Ball) {
        for (field, value) in self.ball.iter().zip([x, y, z, radius]) {
            field.store(value.to_bits(), Relaxed);
        }
    }

    #[inline]
    fn family(&self) -> Option<u32> {
        Some(self.children.load(Acquire)).filter(|family| *family != CHILDLESS)
    }

    #[inline]
    fn is_bare(&self) -> bool {
        self.chain.is_empty() & self.family().is_none()
    }

    /// How far its ball is from `origin`, with its place among its siblings in the lowest bits.
    /// The nearest sibling is then found without a branch.
    #[inline]
    fn gap_key(&self, origin: Vector, sibling: u32) -> u64 {
        let key = sortable(self.ball().gap_to(origin)) & !SIBLING_BITS | u64::from(sibling);
        select_unpredictable(self.is_bare(), u64::MAX, key)
    }
}

/// Turns a gap into an integer that sorts the same way. No gap is below -2, and the bits of
/// positive floats sort as the floats do.
#[inline]
fn sortable(gap: f64) -> u64 {
    (gap + 2.0).to_bits()
}

/// What a search does with the couriers that the index finds.
pub trait Visitor {
    /// Returns the distance beyond which nothing is of interest. It may shrink as the search goes
    /// on.
    fn reach(&self) -> Haversine;
    /// Takes an entry of the node being scanned. `hint` is where the courier was a moment ago.
    fn entry(&mut self, slot: Slot, hint: Point);
    /// Notes that the node being scanned has no more entries.
    fn end_of_node(&mut self) {}
    /// Takes a courier that the scan may have missed.
    fn mover(&mut self, slot: Slot);
}

pub struct Cells {
    families: Arena<[CellNode; FAMILY_LEN as usize]>,
    family_indexes: Indexes,
    /// This has a bit set for each root that ever had an entry.
    used_roots: [AtomicU64; 2],
    blocks: Blocks,
    moves: MoveLog,
}

impl Default for Cells {
    fn default() -> Self {
        let cells = Self {
            families: Arena::new(MAX_FAMILIES),
            family_indexes: Indexes::new(ROOTS.div_ceil(FAMILY_LEN), MAX_FAMILIES),
            used_roots: Default::default(),
            blocks: Blocks::default(),
            moves: MoveLog::new(MOVE_LOG_LEN),
        };
        for cell in CellIndex::base_cells() {
            let root = cells.node(u8::from(cell.base_cell()).into());
            root.set_ball(Ball::around(cell));
            root.cell.store(cell.into(), Release);
        }
        cells
    }
}

impl Cells {
    /// Files a courier, whose lock the caller holds, at `point`, and returns its entry.
    ///
    /// If that subdivides a cell, the couriers in it are added to `displaced`. They are still found
    /// where they are, but searches are quicker once they have been placed again.
    #[inline]
    pub fn place(
        &self,
        old: Option<EntryId>,
        slot: Slot,
        point: Point,
        displaced: &mut Vec<Slot>,
    ) -> EntryId {
        let vector = point.to_vector();
        if let Some(entry) = old {
            let node = self.node_of(entry);
            if node.family().is_none() && node.ball().gap_to(vector) <= 0.0 {
                self.blocks.update(entry, point);
                return entry;
            }
        }
        let entry = self.insert(slot, point, vector, displaced);
        if let Some(old) = old {
            self.moves.note(slot);
            self.remove(old);
        }
        entry
    }

    /// The cell under which an entry is filed.
    pub fn cell_of(&self, entry: EntryId) -> u64 {
        self.node_of(entry).cell.load(Acquire)
    }

    #[inline]
    pub fn prefetch_entry(&self, entry: EntryId) {
        self.blocks.prefetch_entry(entry);
    }

    #[inline]
    pub fn prefetch_node(&self, entry: EntryId) {
        prefetch(self.node_of(entry));
    }

    pub fn remove(&self, entry: EntryId) {
        self.blocks.remove(&mut self.node_of(entry).chain.lock(), entry);
    }

    /// Shows `visitor` every courier within its reach of `origin`, nearest cells first, and some
    /// others too. After an overrun some may be missing.
    pub fn search(&self, origin: Vector, visitor: &mut impl Visitor) -> Result<(), Overrun> {
        let mark = self.moves.mark();
        let mut roots: Vec<_> =
            self.roots_in_use().map(|id| self.node(id).gap_key(origin, id)).collect();
        self.visit_nearest_first(0, &mut roots, origin, visitor);
        self.moves.visit_since(mark, |slot| visitor.mover(slot))
    }

    /// Searches depth first. The first leaves shrink the reach, and few others are then within it.
    fn visit_nearest_first(
        &self,
        first_id: u32,
        gaps: &mut [u64],
        origin: Vector,
        visitor: &mut impl Visitor,
    ) {
        let within = |reach: Haversine| sortable(reach.chord() + SLACK) | SIBLING_BITS;
        let node_of = |gap: u64| self.node(first_id + (gap & SIBLING_BITS) as u32);
        let mut reach = within(visitor.reach());
        for node in gaps.iter().filter(|gap| **gap <= reach).map(|gap| node_of(*gap)) {
            self.blocks.prefetch_chain(&node.chain);
        }
        while let Some(nearest) = gaps.iter().copied().min().filter(|gap| *gap <= reach) {
            gaps.iter_mut()
                .for_each(|gap| *gap = select_unpredictable(*gap == nearest, u64::MAX, *gap));
            let node = node_of(nearest);
            if let Some(family) = node.family() {
                let children = self.families.get(family);
                let mut gaps: [u64; FAMILY_LEN as usize] =
                    std::array::from_fn(|at| children[at].gap_key(origin, at as u32));
                self.visit_nearest_first(family * FAMILY_LEN, &mut gaps, origin, visitor);
            }
            if !node.chain.is_empty() {
                self.blocks.scan(&node.chain, |slot, hint| visitor.entry(slot, hint));
                visitor.end_of_node();
            }
            reach = within(visitor.reach());
        }
    }

    /// Takes back the subdivisions that have emptied. Only one thread may call it.
    pub fn prune(&self) {
        self.roots_in_use().for_each(|root| self.prune_below(self.node(root)));
    }

    fn prune_below(&self, node: &CellNode) {
        let Some(family) = node.family() else { return };
        let children = self.families.get(family);
        children.iter().for_each(|child| self.prune_below(child));
        if !children.iter().all(CellNode::is_bare) {
            return;
        }
        // No other thread waits for a second node while it holds one, so this cannot deadlock.
        let _locks = children.each_ref().map(|child| child.chain.lock());
        if children.iter().all(CellNode::is_bare) {
            node.children.store(CHILDLESS, Release);
            children.iter().for_each(|child| child.cell.store(RETIRED, Release));
            self.family_indexes.give_back(family);
        }
    }

    fn insert(
        &self,
        slot: Slot,
        point: Point,
        vector: Vector,
        displaced: &mut Vec<Slot>,
    ) -> EntryId {
        let finest = point.to_cell(FINEST);
        let root = self.root_for(finest);
        loop {
            let (id, cell) = self.descend(root, finest, vector);
            let node = self.node(id);
            let mut chain = node.chain.lock();
            // The way down took no lock, so the node may have been pruned, and even reused.
            let holds_point = id == root || node.ball().gap_to(vector) <= 0.0;
            if node.cell.load(Acquire) != u64::from(cell) || !holds_point {
                drop(chain);
                yield_now();
                continue;
            }
            let entry = self.blocks.add(&mut chain, id, slot, point);
            if chain.len() > MAX_CELL_COURIERS
                && cell != finest
                && node.family().is_none()
                && self.subdivide(node, cell)
            {
                self.blocks.scan(&node.chain, |slot, _| displaced.push(slot));
            }
            return entry;
        }
    }

    fn root_for(&self, cell: CellIndex) -> u32 {
        let root = u32::from(u8::from(cell.base_cell()));
        let (roots, bit) = (&self.used_roots[root as usize / 64], 1 << (root % 64));
        if roots.load(Acquire) & bit == 0 {
            roots.fetch_or(bit, AcqRel);
        }
        root
    }

    /// The deepest node on the way to `finest` whose ball holds the point, and the cell it should be.
    fn descend(&self, root: u32, finest: CellIndex, point: Vector) -> (u32, CellIndex) {
        let (mut id, mut resolution) = (root, Resolution::Zero);
        while let Some(family) = self.node(id).family()
            && let Some(finer) = resolution.succ()
            && let Some(direction) = finest.direction_at(finer)
            && let child = family * FAMILY_LEN + u32::from(u8::from(direction))
            && self.node(child).ball().gap_to(point) <= 0.0
        {
            (id, resolution) = (child, finer);
        }
        (id, finest.parent(resolution).expect("the way down ends at the finest cell"))
    }

    /// Subdivides a node, whose lock the caller holds.
    fn subdivide(&self, node: &CellNode, cell: CellIndex) -> bool {
        let Some(finer) = cell.resolution().succ() else { return false };
        let Some(family) = self.family_indexes.take() else { return false };
        let node_of = |child: CellIndex| {
            let direction = child.direction_at(finer).expect("a child has its own resolution");
            &self.families.get(family)[usize::from(u8::from(direction))]
        };
        cell.children(finer)
            .for_each(|child| node_of(child).set_ball(node.ball().for_child(child)));
        node.children.store(family, Release);
        // Only now may they take entries: one that was added before the link could not be found.
        cell.children(finer).for_each(|child| node_of(child).cell.store(child.into(), Release));
        true
    }

    fn roots_in_use(&self) -> impl Iterator<Item = u32> {
        let [low, high] = self.used_roots.each_ref().map(|bits| u128::from(bits.load(Acquire)));
        let without_lowest = |bits: &u128| Some(bits & bits.wrapping_sub(1));
        let remaining = std::iter::successors(Some(high << 64 | low), without_lowest);
        remaining.take_while(|bits| *bits != 0).map(u128::trailing_zeros)
    }

    #[inline]
    fn node_of(&self, entry: EntryId) -> &CellNode {
        self.node(self.blocks.owner(entry))
    }

    #[inline]
    fn node(&self, id: u32) -> &CellNode {
        &self.families.get(id / FAMILY_LEN)[(id % FAMILY_LEN) as usize]
    }

    /// How many families and blocks were ever in use at once.
    #[cfg(test)]
    pub fn high_water(&self) -> (u32, u32) {
        (self.family_indexes.end(), self.blocks.high_water())
    }
}
