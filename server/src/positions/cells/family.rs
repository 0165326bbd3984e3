//! The nodes of the tree. They are stored seven siblings at a time, so that a search can test all
//! of a cell's children with a few vector instructions.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use h3o::CellIndex;
use wide::{f32x8, u32x8};

use crate::cache::prefetch;
use crate::positions::ball::Ball;
use crate::positions::blocks::{Chain, Occupancy};
use crate::positions::search_keys::{Selector, Summary};
use crate::sphere::Vector;
use crate::sync::{AtomicBool, AtomicU32, AtomicU64, Mutex};

pub const FAMILY_LEN: usize = 7;
/// The first families hold the 122 roots, whose ids are the numbers of H3's base cells.
pub const ROOT_FAMILIES: u32 = 122u32.div_ceil(FAMILY_LEN as u32);
/// Family 0 holds roots, and so is nobody's children.
const CHILDLESS: u32 = 0;
/// The cell of a node that is not part of the tree.
const RETIRED: u64 = 0;

/// A search reads only the first three cache lines, and a ping only its own node's.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Family {
    /// The x, y, z and radius of the siblings' balls, each as eight `f32`s.
    rough_balls: [[AtomicU64; 4]; 4],
    /// A byte for each sibling, with the flags of its [`Summary`].
    flags: AtomicU64,
    children: [AtomicU32; FAMILY_LEN],
    first_blocks: [AtomicU32; FAMILY_LEN],
    tags_of_available: [AtomicU64; FAMILY_LEN],
    pub parent: AtomicU32,
    tags: [AtomicU64; FAMILY_LEN],
    nodes: [NodeFields; FAMILY_LEN],
}

#[derive(Default)]
#[repr(align(64))]
struct NodeFields {
    ball: [AtomicU64; 4],
    cell: AtomicU64,
    /// It is as `children` says, and spares a ping that cache line.
    is_subdivided: AtomicBool,
    occupancy: Mutex<Occupancy>,
}

/// One node. Its chain's lock also guards changes to its summary and its subdivision.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub family: &'a Family,
    pub id: u32,
    pub sibling: usize,
}

impl Family {
    #[inline]
    pub fn node(&self, family_index: u32, sibling: usize) -> Node<'_> {
        Node { family: self, id: family_index * FAMILY_LEN as u32 + sibling as u32, sibling }
    }

    /// Returns a bit for each sibling below which `selector` may select somebody.
    #[inline]
    pub fn siblings_selected_by(&self, selector: Selector) -> u32 {
        let by_flags = selector.selects_summaries(self.flags.load(Acquire));
        if selector.tags == 0 {
            return by_flags;
        }
        let tags =
            if selector.wants_only_available() { &self.tags_of_available } else { &self.tags };
        by_flags & selector.selects_each(tags)
    }

    /// Returns the square of the distance from `origin` to each sibling's centre, and the siblings' radii.
    #[inline]
    pub fn squared_distances_and_radii(&self, origin: [f32; 3]) -> (f32x8, f32x8) {
        let row = |at: usize| -> f32x8 {
            let [a, b, c, d] = &self.rough_balls[at];
            bytemuck::cast([a.load(Relaxed), b.load(Relaxed), c.load(Relaxed), d.load(Relaxed)])
        };
        let difference = |axis: usize| row(axis) - f32x8::splat(origin[axis]);
        let (x, y, z) = (difference(0), difference(1), difference(2));
        (x * x + y * y + z * z, row(3))
    }

    /// Sets the balls of a family that is not yet part of the tree. A pentagon has only six children.
    pub fn set_balls(&self, balls: [Option<Ball>; FAMILY_LEN]) {
        let mut rough = [[0f32; 8]; 4];
        for (sibling, ball) in balls.into_iter().enumerate() {
            let Some(Ball { centre: Vector([x, y, z]), radius }) = ball else { continue };
            for (field, value) in self.nodes[sibling].ball.iter().zip([x, y, z, radius]) {
                field.store(value.to_bits(), Relaxed);
            }
            // This covers the rounding to `f32` of the centre, of a search's origin and of the
            // distance between them. It is under 2 m on the ground for a small cell.
            let rough_radius = radius * (1.0 + 1e-6) + 3e-7;
            for (row, value) in rough.iter_mut().zip([x, y, z, rough_radius]) {
                row[sibling] = value as f32;
            }
        }
        let pairs: [u64; 16] = bytemuck::cast(rough);
        for (field, pair) in self.rough_balls.as_flattened().iter().zip(pairs) {
            field.store(pair, Relaxed);
        }
    }

    #[inline]
    pub fn prefetch_for(&self, selector: Selector) {
        prefetch(&self.rough_balls[0]);
        prefetch(&self.rough_balls[2]);
        prefetch(&self.flags);
        if selector.tags != 0 {
            prefetch(&self.tags_of_available);
        }
    }
}

impl<'a> Node<'a> {
    #[inline]
    fn fields(self) -> &'a NodeFields {
        &self.family.nodes[self.sibling]
    }

    #[inline]
    pub fn family_index(self) -> u32 {
        self.id / FAMILY_LEN as u32
    }

    #[inline]
    pub fn is_root(self) -> bool {
        self.family_index() < ROOT_FAMILIES
    }

    #[inline]
    pub fn ball(self) -> Ball {
        let [x, y, z, radius] =
            self.fields().ball.each_ref().map(|bits| f64::from_bits(bits.load(Relaxed)));
        Ball { centre: Vector([x, y, z]), radius }
    }

    pub fn cell(self) -> Option<CellIndex> {
        self.fields().cell.load(Acquire).try_into().ok()
    }

    /// A node takes entries only while it has a cell.
    pub fn set_cell(self, cell: Option<CellIndex>) {
        self.fields().cell.store(cell.map_or(RETIRED, u64::from), Release);
    }

    #[inline]
    pub fn chain(self) -> Chain<'a> {
        Chain {
            first: &self.family.first_blocks[self.sibling],
            occupancy: &self.fields().occupancy,
        }
    }

    /// The index of the family of its children.
    #[inline]
    pub fn children(self) -> Option<u32> {
        Some(self.family.children[self.sibling].load(Acquire)).filter(|family| *family != CHILDLESS)
    }

    pub fn set_children(self, children: Option<u32>) {
        self.family.children[self.sibling].store(children.unwrap_or(CHILDLESS), Release);
        self.fields().is_subdivided.store(children.is_some(), Relaxed);
    }

    #[inline]
    pub fn is_subdivided(self) -> bool {
        self.fields().is_subdivided.load(Relaxed)
    }

    pub fn is_bare(self) -> bool {
        self.chain().is_empty() && self.children().is_none()
    }

    pub fn summary(self) -> Summary {
        Summary {
            flags: self.family.flags.load(Acquire).to_le_bytes()[self.sibling],
            tags: self.family.tags[self.sibling].load(Acquire),
            tags_of_available: self.family.tags_of_available[self.sibling].load(Acquire),
        }
    }

    /// Adds to the summary, and says whether any of that was new.
    #[inline]
    pub fn widen_summary(self, added: Summary) -> bool {
        let widen = |word: &AtomicU64, bits: u64| {
            let is_new = bits != 0 && word.load(Acquire) & bits != bits;
            if is_new {
                word.fetch_or(bits, AcqRel);
            }
            is_new
        };
        widen(&self.family.flags, u64::from(added.flags) << (8 * self.sibling))
            | widen(&self.family.tags[self.sibling], added.tags)
            | widen(&self.family.tags_of_available[self.sibling], added.tags_of_available)
    }

    /// Takes out of the summary whatever is not in `kept`, and says whether there was any.
    pub fn narrow_summary(self, kept: Summary) -> bool {
        let before = self.summary();
        self.family.flags.fetch_and(!(u64::from(!kept.flags) << (8 * self.sibling)), AcqRel);
        self.family.tags[self.sibling].fetch_and(kept.tags, AcqRel);
        self.family.tags_of_available[self.sibling].fetch_and(kept.tags_of_available, AcqRel);
        self.summary() != before
    }

    #[inline]
    pub fn prefetch(self) {
        prefetch(self.fields());
    }

    #[inline]
    pub fn prefetch_summary(self) {
        prefetch(&self.family.flags);
    }
}

/// Of the siblings that have a bit set, finds the one at the least distance, without a branch.
#[inline]
pub fn nearest_of(siblings: u32, distances: f32x8) -> usize {
    let bits = u32x8::from_array([1, 2, 4, 8, 16, 32, 64, 128]);
    let is_left: f32x8 = bytemuck::cast((u32x8::splat(siblings) & bits).simd_eq(bits));
    let distances = is_left.select(distances, f32x8::splat(f32::INFINITY));
    let is_nearest = distances.simd_eq(f32x8::splat(distances.fast_reduce_min()));
    is_nearest.to_bitmask().trailing_zeros() as usize
}
