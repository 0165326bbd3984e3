//! What a ping does at the fences. Who is inside is kept by the engine, so nothing here has a memory.

mod grid;
mod path;

use std::sync::Arc;

use hexrank_engine::{FenceKey, FenceStep, Stay, ticks};
use hexrank_protocol::{Geofence, Id, Timestamp};

pub use grid::SmallRect;
pub use path::Path;

use super::Shape;
use crate::sphere::Point;
use grid::FenceGrid;

/// A fence with its outline prepared for testing points against.
pub struct CompiledFence {
    pub key: FenceKey,
    pub definition: Arc<Geofence>,
    pub shape: Shape,
}

/// The fences that are for every courier, at one moment. A clone shares nearly all of its memory.
#[derive(Clone, Default)]
pub struct FenceIndex {
    grid: FenceGrid,
    /// Whether the fleet has any fence, be it for one courier alone.
    is_in_use: bool,
}

/// The fences that are for one courier alone, and those in which it has a stay.
#[derive(Default)]
pub struct CourierFences {
    own: Box<[Arc<CompiledFence>]>,
    stays: Box<[(Arc<CompiledFence>, Stay)]>,
}

impl CourierFences {
    pub fn new(own: Box<[Arc<CompiledFence>]>, stays: Box<[(Arc<CompiledFence>, Stay)]>) -> Self {
        Self { own, stays }
    }

    /// A box outside which no path concerns these fences.
    pub fn bounds(&self) -> SmallRect {
        let boxes = self.own.iter().flat_map(|fence| fence.shape.boxes());
        let around_own = boxes.map(SmallRect::from).reduce(SmallRect::union).unwrap_or_default();
        if self.has_stays() { SmallRect::EVERYWHERE } else { around_own }
    }

    pub fn is_empty(&self) -> bool {
        self.own.is_empty() && self.stays.is_empty()
    }

    #[inline]
    pub fn has_stays(&self) -> bool {
        !self.stays.is_empty()
    }
}

impl FenceIndex {
    /// Returns the index after some changes, at a cost that follows their number and not the index's size.
    pub fn changed(
        &self,
        added: &[Arc<CompiledFence>],
        removed: &[Arc<CompiledFence>],
        is_in_use: bool,
    ) -> Self {
        Self { grid: self.grid.changed(added, removed), is_in_use }
    }

    #[inline]
    pub fn is_in_use(&self) -> bool {
        self.is_in_use
    }

    /// Prepares the cache for a path from `point`.
    #[inline]
    pub fn prefetch_grid(&self, point: Point) {
        self.grid.prefetch_buckets(point);
    }

    /// Then prepares it for the boxes around `point`.
    #[inline]
    pub fn prefetch_boxes(&self, point: Point) {
        self.grid.prefetch_boxes(point);
    }

    /// Whether the path is near no fence, as most are. `bounds` are those of the courier's own.
    #[inline]
    pub fn is_clear(&self, path: Path, bounds: SmallRect) -> bool {
        let mut is_near = false;
        path.each_box(|rect| {
            is_near |= bounds.overlaps(rect.into());
            self.grid.each_near(rect, &mut |_| is_near = true);
        });
        !is_near
    }

    /// Returns what the engine must do about a courier's path, which ends at the time `event_ts`.
    #[inline(never)]
    pub fn steps(
        &self,
        courier: &CourierFences,
        path: Path,
        event_ts: Timestamp,
        has_tags: &dyn Fn(&[Id]) -> bool,
    ) -> Vec<FenceStep> {
        let mut steps = Vec::new();
        for (fence, stay) in &courier.stays {
            steps.extend(fence.step_from_inside(*stay, path.end, event_ts));
        }
        let mut consider = |fence: &CompiledFence| {
            if courier.stays.iter().all(|(other, _)| !std::ptr::eq(&**other, fence)) {
                steps.extend(
                    fence.step_from_outside(path).filter(|_| has_tags(&fence.definition.tags)),
                );
            }
        };
        path.each_box(|rect| self.grid.each_near(rect, &mut consider));
        courier.own.iter().for_each(|fence| consider(fence));
        if steps.len() > 1 {
            // A fence may be met in several cells.
            steps.sort_unstable();
            steps.dedup();
        }
        steps
    }
}

impl CourierFences {
    /// Returns what the engine must do about a courier who is no longer anywhere.
    pub fn steps_out_of_all(&self) -> Vec<FenceStep> {
        let mut steps =
            Vec::from_iter(self.stays.iter().map(|(fence, _)| FenceStep::Leave(fence.key)));
        steps.sort_unstable();
        steps
    }
}

impl CompiledFence {
    /// The margin counts only once the courier has entered.
    fn step_from_inside(&self, stay: Stay, point: Point, event_ts: Timestamp) -> Option<FenceStep> {
        let has_dwelt =
            || event_ts.unix_ms() - stay.since.unix_ms() >= ticks(self.definition.dwell);
        if self.shape.contains(point) {
            (!stay.has_entered && has_dwelt()).then_some(FenceStep::CompleteDwell(self.key))
        } else {
            let stays =
                stay.has_entered && self.shape.is_near(point, self.definition.exit_margin_m);
            (!stays).then_some(FenceStep::Leave(self.key))
        }
    }

    fn step_from_outside(&self, path: Path) -> Option<FenceStep> {
        if self.shape.contains(path.end) {
            return Some(FenceStep::Arrive(self.key));
        }
        // A path that begins inside is that of a courier who was silent, or who was there before the fence.
        let crosses = path.start != path.end
            && self.shape.is_crossed_by(path.line())
            && !self.shape.contains(path.start)
            && self.definition.dwell.get() == 0;
        crosses.then_some(FenceStep::Cross(self.key))
    }
}
