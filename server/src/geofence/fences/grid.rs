//! Finds the fences near a box. Fences come and go all the time, so unlike the grid of areas this one
//! is made of shards, and a change copies only the shards that it touches.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;

use super::CompiledFence;
use crate::cache::prefetch;
use crate::geofence::Rect;
use crate::geofence::cells::{Cell, cell_size_for};
use crate::sphere::Point;

const BUCKETS_PER_SHARD: usize = 64;
/// All entries are filed afresh, in more shards, once there are this many for each.
const MAX_ENTRIES_PER_SHARD: usize = 4 * BUCKETS_PER_SHARD;

#[derive(Clone, Default)]
pub struct FenceGrid {
    /// The cell sizes in use, each with its number of entries.
    shifts: Vec<(u32, usize)>,
    /// Their number is a power of two.
    shards: Arc<[Arc<Shard>]>,
}

struct Shard {
    /// The box of each entry. They are apart from the entries, since a look-up mostly reads only these.
    boxes: Vec<SmallRect>,
    /// The entries, grouped by bucket.
    entries: Vec<Entry>,
    buckets: [Bucket; BUCKETS_PER_SHARD],
}

#[derive(Clone, Copy, Default)]
struct Bucket {
    /// A bit for each of a cell's squares that a box touches.
    squares: u64,
    start: u32,
    end: u32,
}

/// One box of a fence, in one of the cells that it touches.
#[derive(Clone)]
struct Entry {
    cell: Cell,
    squares: u64,
    rect: SmallRect,
    fence: Arc<CompiledFence>,
}

/// A box that stays within -180 to 180 degrees, in half the memory of a [`Rect`].
#[derive(Clone, Copy)]
pub struct SmallRect {
    least: [i32; 2],
    most: [i32; 2],
}

/// The default box holds nothing.
impl Default for SmallRect {
    fn default() -> Self {
        Self { least: [i32::MAX; 2], most: [i32::MIN; 2] }
    }
}

impl From<Rect> for SmallRect {
    #[inline]
    fn from(Rect { west, south, east, north }: Rect) -> Self {
        Self { least: [west as i32, south as i32], most: [east as i32, north as i32] }
    }
}

impl SmallRect {
    pub const EVERYWHERE: Self = Self { least: [i32::MIN; 2], most: [i32::MAX; 2] };

    pub fn to_bits(self) -> [u64; 2] {
        bytemuck::cast([self.least, self.most])
    }

    #[inline]
    pub fn from_bits(bits: [u64; 2]) -> Self {
        let [least, most] = bytemuck::cast(bits);
        Self { least, most }
    }

    /// It has no branches, whose outcomes could not be predicted.
    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        let on = |axis: usize| {
            (self.least[axis] <= other.most[axis]) & (other.least[axis] <= self.most[axis])
        };
        on(0) & on(1)
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            least: [0, 1].map(|axis| self.least[axis].min(other.least[axis])),
            most: [0, 1].map(|axis| self.most[axis].max(other.most[axis])),
        }
    }
}

impl Shard {
    fn new(mut entries: Vec<Entry>) -> Arc<Self> {
        let bucket_of = |entry: &Entry| entry.cell.hash() % BUCKETS_PER_SHARD;
        entries.sort_unstable_by_key(bucket_of);
        let mut buckets = [Bucket::default(); BUCKETS_PER_SHARD];
        for (at, entry) in (0..).zip(&entries) {
            let Bucket { squares, start, end } = &mut buckets[bucket_of(entry)];
            (*start, *end) = (if *squares == 0 { at } else { *start }, at + 1);
            *squares |= entry.squares;
        }
        Arc::new(Self { boxes: entries.iter().map(|entry| entry.rect).collect(), entries, buckets })
    }
}

fn shard_of(cell: Cell, shards: usize) -> usize {
    (cell.hash() / BUCKETS_PER_SHARD) & (shards - 1)
}

/// Returns the entries of these fences, each with the size of its cell.
fn entries_of(fences: &[Arc<CompiledFence>]) -> Vec<(u32, Entry)> {
    let mut entries = Vec::new();
    for fence in fences {
        for rect in fence.shape.boxes() {
            let shift = cell_size_for(rect);
            Cell::each_under(rect, shift, |cell, squares| {
                entries
                    .push((shift, Entry { cell, squares, rect: rect.into(), fence: fence.clone() }))
            });
        }
    }
    entries
}

impl FenceGrid {
    /// A fence may be among both the added and the removed, and is then left out.
    pub fn changed(&self, added: &[Arc<CompiledFence>], removed: &[Arc<CompiledFence>]) -> Self {
        if added.is_empty() && removed.is_empty() {
            return self.clone();
        }
        let removed_keys = HashSet::from_iter(removed.iter().map(|fence| fence.key));
        let (added, removed) = (entries_of(added), entries_of(removed));
        let mut shifts = BTreeMap::from_iter(self.shifts.iter().copied());
        added.iter().for_each(|(shift, _)| *shifts.entry(*shift).or_default() += 1);
        removed.iter().for_each(|(shift, _)| *shifts.entry(*shift).or_default() -= 1);
        shifts.retain(|_, entries| *entries > 0);

        let (len, mut shards) = (shifts.values().sum::<usize>(), self.shards.to_vec());
        let mut to_file = Vec::from_iter(added.into_iter().map(|(_, entry)| entry));
        if len >= MAX_ENTRIES_PER_SHARD * shards.len() {
            to_file.extend(shards.iter().flat_map(|shard| shard.entries.iter().cloned()));
            shards = vec![
                Shard::new(Vec::new());
                (2 * len / MAX_ENTRIES_PER_SHARD + 1).next_power_of_two()
            ];
        }
        let mut touched = BTreeMap::<usize, Vec<Entry>>::new();
        for (_, entry) in removed {
            touched.entry(shard_of(entry.cell, shards.len())).or_default();
        }
        for entry in to_file {
            touched.entry(shard_of(entry.cell, shards.len())).or_default().push(entry);
        }
        for (number, mut entries) in touched {
            entries.extend_from_slice(&shards[number].entries);
            entries.retain(|entry| !removed_keys.contains(&entry.fence.key));
            shards[number] = Shard::new(entries);
        }
        Self { shifts: shifts.into_iter().collect(), shards: shards.into() }
    }

    #[inline]
    fn bucket(&self, cell: Cell) -> (&Shard, &Bucket) {
        let shard = &*self.shards[shard_of(cell, self.shards.len())];
        (shard, &shard.buckets[cell.hash() % BUCKETS_PER_SHARD])
    }

    /// Shows `visit` each fence that has a box which overlaps this small one, perhaps more than once.
    #[inline]
    pub fn each_near(&self, rect: Rect, visit: &mut impl FnMut(&CompiledFence)) {
        let small = SmallRect::from(rect);
        for &(shift, _) in &self.shifts {
            Cell::each_under(rect, shift, |cell, squares| {
                let (shard, bucket) = self.bucket(cell);
                if bucket.squares & squares != 0 {
                    for at in bucket.start as usize..bucket.end as usize {
                        if shard.boxes[at].overlaps(small) {
                            visit(&shard.entries[at].fence);
                        }
                    }
                }
            });
        }
    }

    #[inline]
    pub fn prefetch_buckets(&self, point: Point) {
        for &(shift, _) in &self.shifts {
            let (shard, bucket) = self.bucket(Cell::at(shift, point));
            prefetch(&shard.boxes);
            prefetch(bucket);
        }
    }

    #[inline]
    pub fn prefetch_boxes(&self, point: Point) {
        for &(shift, _) in &self.shifts {
            let (shard, bucket) = self.bucket(Cell::at(shift, point));
            let boxes = &shard.boxes[bucket.start as usize..bucket.end as usize];
            boxes.first().into_iter().chain(boxes.last()).for_each(prefetch);
        }
    }
}
