//! Which pickup area a point is in, and what a courier's fixes mean for the queues.

mod grid;
mod ring;
mod shape;
#[cfg(test)]
mod tests;
pub mod tracker;

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use hexrank_protocol::Id;

pub use ring::Rect;
pub use shape::Shape;

use crate::engine::{AreaKey, Rules};
use crate::sphere::Point;
use grid::Grid;

/// An area as the position plane needs it.
pub struct Fence {
    pub key: AreaKey,
    pub id: Id,
    pub rules: Rules,
    pub shape: Shape,
}

impl Fence {
    /// Lower is better: the highest priority, then the smallest, then the lowest id.
    fn rank(&self) -> (Reverse<i32>, u64, &Id) {
        (Reverse(self.rules.priority), self.shape.size_m2().to_bits(), &self.id)
    }

    fn outranks(&self, other: &Self) -> bool {
        self.rank() < other.rank()
    }
}

/// All areas at one moment. It is replaced whole when any changes.
#[derive(Default)]
pub struct Fences {
    by_key: HashMap<AreaKey, Arc<Fence>>,
    /// The active ones, best first.
    ranked: Vec<Arc<Fence>>,
    grid: Grid,
}

impl Fences {
    pub fn new(by_key: HashMap<AreaKey, Arc<Fence>>) -> Self {
        let mut ranked: Vec<_> =
            by_key.values().filter(|fence| !fence.rules.paused).cloned().collect();
        ranked.sort_unstable_by(|a, b| a.rank().cmp(&b.rank()));
        let boxes = (0..).zip(&ranked).flat_map(|(rank, fence)| {
            fence.shape.boxes().into_iter().map(move |bounds| (bounds, rank))
        });
        Self { grid: Grid::new(boxes), by_key, ranked }
    }

    pub fn get(&self, key: AreaKey) -> Option<&Arc<Fence>> {
        self.by_key.get(&key)
    }

    /// The best active area that contains `point`.
    #[inline]
    pub fn winner(&self, point: Point) -> Option<&Fence> {
        let rank =
            self.grid.lowest(point, |rank| self.ranked[rank as usize].shape.contains(point))?;
        Some(&self.ranked[rank as usize])
    }
}
