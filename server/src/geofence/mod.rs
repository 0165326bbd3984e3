//! Which pickup area a point is in, and what a courier's fixes mean for the queues and the fences.

mod cells;
pub mod fences;
mod grid;
pub mod late_place;
pub mod notes;
mod ring;
mod shape;
#[cfg(test)]
mod tests;
pub mod tracker;

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use hexrank_engine::checks::{at_most, invalid};
use hexrank_engine::{AreaKey, Rules, Tick};
use hexrank_protocol::{Area, Id, Outline, Refusal};

pub use ring::Rect;
pub use shape::Shape;

use crate::cache::prefetch;
use crate::limits::MAX_VERTICES;
use crate::sphere::Point;
use grid::Grid;

/// Checks an outline that a caller gave, and prepares it for testing points against.
pub fn compile_outline(outline: &Outline) -> Result<Shape, Refusal> {
    at_most("the vertices of an outline", count_vertices(outline), MAX_VERTICES)?;
    Shape::new(outline).map_err(invalid)
}

pub fn count_vertices(outline: &Outline) -> usize {
    match outline {
        Outline::Polygon { coordinates } => coordinates.iter().map(Vec::len).sum(),
        Outline::MultiPolygon { coordinates } => coordinates.iter().flatten().map(Vec::len).sum(),
        _ => 0,
    }
}

/// A pickup area with its outlines prepared for testing points against.
pub struct CompiledArea {
    pub key: AreaKey,
    pub id: Id,
    /// The area as it was loaded.
    pub definition: Arc<Area>,
    pub rules: Rules,
    pub shape: Shape,
    /// The region whose pickups the area's queue supplies.
    pub serves: Option<Shape>,
    pub resumed_at: Tick,
    /// Until then, members who drive out keep their places.
    pub keeps_places_until: Tick,
}

impl CompiledArea {
    /// The area's outlines must have been checked.
    pub fn new(key: AreaKey, definition: Arc<Area>, rules: Rules) -> Self {
        let shape = |outline| Shape::new(outline).expect("the outline has been checked");
        Self {
            key,
            id: definition.area_id.clone(),
            shape: shape(&definition.outline),
            serves: definition.serves.as_ref().map(shape),
            definition,
            rules,
            resumed_at: 0,
            keeps_places_until: 0,
        }
    }

    /// Whether a member at `point` no longer counts as inside.
    #[inline]
    pub fn is_beyond_margin(&self, point: Point) -> bool {
        !self.shape.is_near(point, self.rules.exit_margin_m)
    }

    /// Of overlapping areas the lowest rank wins: the highest priority, then the smallest, then the
    /// lowest id.
    fn rank(&self) -> (Reverse<i32>, u64, &Id) {
        (Reverse(self.rules.priority), self.shape.size_m2().to_bits(), &self.id)
    }

    pub fn outranks(&self, other: &Self) -> bool {
        self.rank() < other.rank()
    }
}

/// All areas at one moment. It is replaced whole when any changes.
#[derive(Default)]
pub struct AreaIndex {
    by_key: HashMap<AreaKey, Arc<CompiledArea>>,
    /// The areas that are not paused, best first.
    ranked: Vec<Arc<CompiledArea>>,
    grid: Grid,
    paused: Vec<Arc<CompiledArea>>,
    /// The areas that supply a region, paused or not, best first.
    suppliers: Vec<Arc<CompiledArea>>,
    served: Grid,
}

impl AreaIndex {
    pub fn new(by_key: HashMap<AreaKey, Arc<CompiledArea>>) -> Self {
        let mut ranked: Vec<_> = by_key.values().cloned().collect();
        ranked.sort_unstable_by(|a, b| a.rank().cmp(&b.rank()));
        let suppliers: Vec<_> =
            ranked.iter().filter(|area| area.serves.is_some()).cloned().collect();
        let paused = ranked.extract_if(.., |area| area.rules.paused).collect();
        let grid = index(ranked.iter().map(|area| &area.shape));
        let served = index(suppliers.iter().flat_map(|area| &area.serves));
        Self { by_key, ranked, grid, paused, suppliers, served }
    }

    pub fn get(&self, key: AreaKey) -> Option<&Arc<CompiledArea>> {
        self.by_key.get(&key)
    }

    /// Returns all areas, in no order.
    pub fn all(&self) -> impl Iterator<Item = &CompiledArea> {
        self.by_key.values().map(Arc::as_ref)
    }

    /// Returns the index with these areas added, each in place of any with its key.
    pub fn with(&self, areas: impl Iterator<Item = CompiledArea>) -> Self {
        let mut by_key = self.by_key.clone();
        by_key.extend(areas.map(|area| (area.key, Arc::new(area))));
        Self::new(by_key)
    }

    /// A paused area that contains `point`. It tries each in turn, since few are paused.
    pub fn paused_at(&self, point: Point) -> Option<&CompiledArea> {
        self.paused.iter().map(Arc::as_ref).find(|area| area.shape.contains(point))
    }

    /// The best active area that contains `point`, of those that are open to the courier.
    #[inline]
    pub fn winner(
        &self,
        point: Point,
        is_open: impl Fn(&CompiledArea) -> bool,
    ) -> Option<&CompiledArea> {
        let area = |rank| &*self.ranked[rank as usize];
        let wins = |rank| is_open(area(rank)) && area(rank).shape.contains(point);
        self.grid.lowest(point, wins).map(area)
    }

    /// Prepares the cache for a look-up near `point`.
    #[inline]
    pub fn prefetch_grid(&self, point: Point) {
        self.grid.prefetch(point);
    }

    /// Then prepares it for the areas around `point`, and says whether there may be any.
    #[inline]
    pub fn prefetch_boxes(&self, point: Point) -> bool {
        self.grid.prefetch_boxes(point)
    }

    /// And then for the area that a ping from there is likely to be in.
    #[inline]
    pub fn prefetch_area(&self, point: Point) {
        if let Some(area) =
            self.grid.lowest(point, |_| true).map(|rank| &*self.ranked[rank as usize])
        {
            prefetch(&area.key);
            prefetch(&area.rules.required_tags);
            prefetch(&area.rules.max_accuracy_m);
            area.shape.prefetch();
        }
    }

    /// The areas whose queues supply a pickup at `point`, best first.
    pub fn serving(&self, point: Point) -> Vec<AreaKey> {
        let area = |rank| &self.suppliers[rank as usize];
        let serves = |rank| area(rank).serves.as_ref().is_some_and(|served| served.contains(point));
        let first_from = |least| self.served.lowest(point, |rank| rank >= least && serves(rank));
        let ranks = std::iter::successors(first_from(0), |rank| first_from(rank + 1));
        ranks.map(|rank| area(rank).key).collect()
    }
}

/// Labels each shape with its number.
fn index<'a>(shapes: impl Iterator<Item = &'a Shape>) -> Grid {
    let boxes =
        |(label, shape): (u32, &Shape)| shape.boxes().into_iter().map(move |rect| (rect, label));
    Grid::new((0..).zip(shapes).flat_map(boxes))
}
