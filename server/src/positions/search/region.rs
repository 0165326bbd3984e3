//! Finding every courier in a cell, a box or an outline.

use std::collections::VecDeque;

use hexrank_engine::Slot;
use hexrank_engine::checks::invalid;
use hexrank_protocol::{Bounds, Refusal, Region};

use super::Criteria;
use super::cell_interior::CellInterior;
use crate::geofence::{Rect, Shape, compile_outline};
use crate::positions::ball::Ball;
use crate::positions::blocks::{Block, each_bit};
use crate::positions::budget::{Budget, OverBudget};
use crate::positions::cells::Visitor;
use crate::positions::{PREFETCH_LEN, PositionStore};
use crate::sphere::{FULL_CIRCLE, HALF_CIRCLE, Point, UNITS_PER_DEGREE, Vector};

/// A checked [`Region`].
pub enum Extent {
    Everywhere,
    Cell(Ball, CellInterior),
    Box(Rect),
    Shape(Shape),
}

const GLOBE: Ball = Ball { centre: Vector([0.0, 0.0, 1.0]), radius: 3.0 };

impl Extent {
    pub fn new(region: &Region) -> Result<Self, Refusal> {
        match region {
            Region::Cell(text) => text
                .parse()
                .map(|cell| Self::Cell(Ball::around(cell), CellInterior::new(cell)))
                .map_err(|_| invalid("cell must be an H3 index in hexadecimal")),
            Region::Box(bounds) => rect(bounds).map(Self::Box).map_err(invalid),
            Region::Outline(outline) => compile_outline(outline).map(Self::Shape),
            _ => Err(invalid("this kind of region is not supported")),
        }
    }

    pub(super) fn contains(&self, point: Point) -> bool {
        match self {
            Self::Everywhere => true,
            Self::Cell(ball, interior) => {
                let (cell, vector) = (interior.cell, point.to_vector());
                interior.holds(vector)
                    || (ball.holds(vector) && point.to_cell(cell.resolution()) == cell)
            }
            Self::Box(rect) => point.unwrapped_lngs().any(|x| rect.contains(x, point.lat_units())),
            Self::Shape(shape) => shape.contains(point),
        }
    }

    fn ball(&self) -> Ball {
        match self {
            Self::Everywhere => GLOBE,
            Self::Cell(ball, _) => *ball,
            Self::Box(rect) => ball_around(rect),
            Self::Shape(shape) => {
                let balls = shape.boxes().into_iter().map(|rect| ball_around(&rect));
                let widen = |all: Ball, next: Ball| Ball {
                    radius: all.radius.max(all.centre.chord_to(next.centre) + next.radius),
                    ..all
                };
                balls.reduce(widen).unwrap_or(GLOBE)
            }
        }
    }
}

fn rect(bounds: &Bounds) -> Result<Rect, &'static str> {
    let corners = (Point::new(bounds.south, bounds.west), Point::new(bounds.north, bounds.east));
    let (Ok(from), Ok(to)) = corners else { return Err("a corner of the box is off the globe") };
    if bounds.south > bounds.north {
        return Err("the box's south is above its north");
    }
    let east = to.lng_units() + if bounds.west > bounds.east { FULL_CIRCLE } else { 0 };
    Ok(Rect { west: from.lng_units(), south: from.lat_units(), east, north: to.lat_units() })
}

/// The farthest point of a box from its middle is a corner, unless it spans over half the globe.
fn ball_around(rect: &Rect) -> Ball {
    if rect.east - rect.west > HALF_CIRCLE {
        return GLOBE;
    }
    let vector = |x: i64, y: i64| {
        let place = h3o::LatLng::new(y as f64 / UNITS_PER_DEGREE, x as f64 / UNITS_PER_DEGREE);
        Vector::from(place.expect("integers are finite"))
    };
    let centre = vector(rect.west.midpoint(rect.east), rect.south.midpoint(rect.north));
    let corners = [rect.west, rect.east].map(|x| [rect.south, rect.north].map(|y| vector(x, y)));
    let radius =
        corners.as_flattened().iter().map(|corner| centre.chord_to(*corner)).fold(0.0, f64::max);
    Ball { centre, radius }
}

impl PositionStore {
    /// Calls `found` once for each matching courier in `extent`, and for some others. Couriers who
    /// are near each other mostly come together.
    pub(super) fn each_around(
        &self,
        extent: &Extent,
        criteria: &Criteria,
        budget: &mut Budget,
        found: impl FnMut(Slot),
    ) -> Result<(), OverBudget> {
        let (Ball { centre, radius }, (seen, fetching)) = (extent.ball(), Default::default());
        let mut search = RegionSearch { store: self, reach: radius as f32, seen, fetching, found };
        self.visit_around(centre, criteria, budget, &mut search)?;
        search.fetching.into_iter().for_each(search.found);
        Ok(())
    }
}

struct RegionSearch<'a, F> {
    store: &'a PositionStore,
    reach: f32,
    /// A bit for each slot, since a courier who is changing cell may be met twice.
    seen: Vec<u64>,
    /// The couriers whose records are on their way into the cache.
    fetching: VecDeque<Slot>,
    found: F,
}

impl<F: FnMut(Slot)> Visitor for RegionSearch<'_, F> {
    fn reach(&self) -> f32 {
        self.reach
    }

    fn entries(&mut self, block: &Block, selected: u32) {
        each_bit(selected).for_each(|at| self.mover(block.slot(at)));
    }

    fn mover(&mut self, slot: Slot) {
        let (word, bit) = (slot.0 as usize / 64, 1 << (slot.0 % 64));
        if word >= self.seen.len() {
            self.seen.resize(word + 1, 0);
        }
        if self.seen[word] & bit == 0 {
            self.seen[word] |= bit;
            self.store.prefetch(slot);
            self.fetching.push_back(slot);
            if self.fetching.len() > PREFETCH_LEN {
                self.fetching.pop_front().map(&mut self.found);
            }
        }
    }
}
