//! Finding every courier in a cell, a box or an outline.

use foldhash::HashSet;
use h3o::CellIndex;
use hexrank_engine::Slot;
use hexrank_engine::checks::invalid;
use hexrank_protocol::{Bounds, Refusal, Region};

use super::PositionStore;
use super::ball::Ball;
use super::cells::Visitor;
use super::search::{CourierView, Criteria};
use crate::geofence::{Rect, Shape, compile_outline};
use crate::sphere::{FULL_CIRCLE, HALF_CIRCLE, Haversine, Point, UNITS_PER_DEGREE, Vector};

/// A checked [`Region`].
pub enum Extent {
    Everywhere,
    Cell(CellIndex),
    Box(Rect),
    Shape(Shape),
}

const GLOBE: Ball = Ball { centre: Vector([0.0, 0.0, 1.0]), radius: 3.0 };

impl Extent {
    pub fn new(region: &Region) -> Result<Self, Refusal> {
        match region {
            Region::Cell(text) => text
                .parse()
                .map(Self::Cell)
                .map_err(|_| invalid("cell must be an H3 index in hexadecimal")),
            Region::Box(bounds) => rect(bounds).map(Self::Box).map_err(invalid),
            Region::Outline(outline) => compile_outline(outline).map(Self::Shape),
            _ => Err(invalid("this kind of region is not supported")),
        }
    }

    fn contains(&self, point: Point) -> bool {
        match self {
            Self::Everywhere => true,
            Self::Cell(cell) => point.to_cell(cell.resolution()) == *cell,
            Self::Box(rect) => point.unwrapped_lngs().any(|x| rect.contains(x, point.lat_units())),
            Self::Shape(shape) => shape.contains(point),
        }
    }

    fn ball(&self) -> Ball {
        match self {
            Self::Everywhere => GLOBE,
            Self::Cell(cell) => Ball::around(*cell),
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
    /// Shows `found` each matching courier in `extent` once, in no order.
    pub fn within(&self, extent: &Extent, criteria: &Criteria, found: impl FnMut(CourierView)) {
        let Ball { centre, radius } = extent.ball();
        let reach = Haversine::from_chord(radius);
        let mut search =
            RegionSearch { store: self, extent, criteria, reach, seen: HashSet::default(), found };
        self.visit_around(centre, &mut search);
    }
}

struct RegionSearch<'a, F> {
    store: &'a PositionStore,
    extent: &'a Extent,
    criteria: &'a Criteria,
    reach: Haversine,
    seen: HashSet<Slot>,
    found: F,
}

impl<F: FnMut(CourierView)> Visitor for RegionSearch<'_, F> {
    fn reach(&self) -> Haversine {
        self.reach
    }

    fn entry(&mut self, slot: Slot, _: Point) {
        self.mover(slot);
    }

    fn mover(&mut self, slot: Slot) {
        if let Some(courier) = self.store.view_if_matching(slot, self.criteria)
            && self.extent.contains(courier.fix.point)
            && self.seen.insert(slot)
        {
            (self.found)(courier);
        }
    }
}
