//! An outline, checked and made ready for testing points against.

use std::f64::consts::PI;

use hexrank_protocol::Outline;

use super::ring::{Edge, Rect, Ring, Side, nearest_to_zero, point_along};
use crate::cache::prefetch;
use crate::sphere::{
    EARTH_RADIUS_M, HALF_CIRCLE, Haversine, METRES_PER_UNIT, Origin, Point, QUARTER_CIRCLE,
    RADIANS_PER_UNIT,
};

/// The fields keep this order, so that prefetching both of them covers all of it.
#[repr(C)]
pub struct Shape {
    parts: Parts,
    size_m2: f64,
}

enum Parts {
    Circle {
        centre: Origin,
        radius_m: f64,
        radius: Haversine,
    },
    /// `core` lies wholly inside, and answers for most points there without a look at any edge.
    Polygons {
        polygons: Vec<Polygon>,
        core: Option<Rect>,
    },
}

struct Polygon {
    outer: Ring,
    holes: Vec<Ring>,
}

impl Shape {
    /// Checks and prepares an outline. The error says what is wrong with it, in words for its
    /// author.
    pub fn new(outline: &Outline) -> Result<Self, String> {
        match outline {
            Outline::Circle { lat, lng, radius_m } => Self::circle([*lng, *lat], *radius_m),
            Outline::Polygon { coordinates } => Self::polygons(std::slice::from_ref(coordinates)),
            Outline::MultiPolygon { coordinates } => Self::polygons(coordinates),
            _ => Err("this kind of outline is not supported".to_owned()),
        }
    }

    fn circle(centre: [f64; 2], radius_m: f64) -> Result<Self, String> {
        let centre = Origin::new(point(centre)?);
        if !(radius_m > 0.0 && radius_m <= PI * EARTH_RADIUS_M) {
            return Err(format!(
                "radius_m is {radius_m}, and must be above 0 and at most half way round the globe"
            ));
        }
        let radius = Haversine::from_metres(radius_m);
        let size_m2 = PI * (radius.chord() * EARTH_RADIUS_M).powi(2);
        Ok(Self { parts: Parts::Circle { centre, radius_m, radius }, size_m2 })
    }

    fn polygons(coordinates: &[Vec<Vec<[f64; 2]>>]) -> Result<Self, String> {
        let numbered = (1..).zip(coordinates).map(|(number, rings)| {
            Polygon::new(rings).map_err(|cause| match coordinates.len() {
                1 => cause,
                _ => format!("polygon {number}: {cause}"),
            })
        });
        let polygons: Vec<Polygon> = numbered.collect::<Result<_, _>>()?;
        if polygons.is_empty() {
            return Err("the outline has no polygon".to_owned());
        }
        let size_m2 = polygons.iter().map(Polygon::size_m2).sum();
        let core = polygons
            .iter()
            .max_by_key(|polygon| polygon.size_m2().to_bits())
            .and_then(Polygon::core);
        Ok(Self { parts: Parts::Polygons { polygons, core }, size_m2 })
    }

    pub fn size_m2(&self) -> f64 {
        self.size_m2
    }

    /// Starts to fetch what [`contains`](Self::contains) reads for most points.
    #[inline]
    pub fn prefetch(&self) {
        prefetch(&self.parts);
        prefetch(&self.size_m2);
    }

    #[inline]
    pub fn contains(&self, point: Point) -> bool {
        match &self.parts {
            Parts::Circle { centre, radius, .. } => centre.distance_to(point) <= *radius,
            Parts::Polygons { polygons, core } => {
                core.is_some_and(|core| core.contains(point.lng_units(), point.lat_units()))
                    || polygons.iter().any(|polygon| polygon.contains(point))
            }
        }
    }

    /// Whether `point` is inside, or at most `margin_m` outside.
    pub fn is_near(&self, point: Point, margin_m: f64) -> bool {
        self.contains(point)
            || match &self.parts {
                Parts::Circle { centre, radius_m, .. } => {
                    centre.distance_to(point).metres() <= radius_m + margin_m
                }
                Parts::Polygons { polygons, .. } => {
                    let mut rings = polygons.iter().flat_map(Polygon::rings);
                    rings.any(|ring| ring.passes_within(point, margin_m))
                }
            }
    }

    /// How far outside `point` is. It looks at every edge.
    pub fn distance_m(&self, point: Point) -> f64 {
        match &self.parts {
            _ if self.contains(point) => 0.0,
            Parts::Circle { centre, radius_m, .. } => centre.distance_to(point).metres() - radius_m,
            Parts::Polygons { polygons, .. } => {
                let (origin, rings) =
                    (Origin::new(point), polygons.iter().flat_map(Polygon::rings));
                let nearest = rings.flat_map(|ring| ring.nearest_points(point));
                nearest.map(|on_edge| origin.distance_to(on_edge).metres()).fold(f64::MAX, f64::min)
            }
        }
    }

    /// Whether a short straight line, both of whose ends are outside, passes through.
    pub fn is_crossed_by(&self, line: Edge) -> bool {
        match &self.parts {
            Parts::Circle { centre, .. } => {
                let [[ax, ay], [bx, by]] = line;
                let start = Point::from_units(ax, ay);
                let (east, squeeze) = (centre.point.units_east_to(start), start.cos_lat());
                let project = |x: i64, y: i64| {
                    [(east + x - ax) as f64 * squeeze, (y - centre.point.lat_units()) as f64]
                };
                self.contains(point_along(
                    line,
                    nearest_to_zero([project(ax, ay), project(bx, by)]),
                ))
            }
            Parts::Polygons { polygons, .. } => {
                polygons.iter().flat_map(Polygon::rings).any(|ring| ring.meets(line))
            }
        }
    }

    /// Boxes that together cover the shape, none across the antimeridian.
    pub fn boxes(&self) -> Vec<Rect> {
        match &self.parts {
            Parts::Circle { centre, radius_m, .. } => {
                circle_bounds(centre.point, *radius_m).split_at_antimeridian().collect()
            }
            Parts::Polygons { polygons, .. } => polygons
                .iter()
                .flat_map(|polygon| polygon.outer.bounds.split_at_antimeridian())
                .collect(),
        }
    }
}

impl Polygon {
    fn new(rings: &[Vec<[f64; 2]>]) -> Result<Self, String> {
        let mut rings = (1..).zip(rings).map(|(number, positions)| {
            ring(positions).map_err(|cause| format!("ring {number}: {cause}"))
        });
        let outer = rings.next().ok_or("the polygon has no ring")??;
        Ok(Self { outer, holes: rings.collect::<Result<_, _>>()? })
    }

    fn rings(&self) -> impl Iterator<Item = &Ring> {
        std::iter::once(&self.outer).chain(&self.holes)
    }

    fn size_m2(&self) -> f64 {
        (self.outer.size_m2 - self.holes.iter().map(|hole| hole.size_m2).sum::<f64>()).abs()
    }

    /// Finds a box around the middle that lies wholly inside. A polygon with holes gets none, since
    /// a hole's longitudes may be unwrapped 360 degrees away from its outline's.
    fn core(&self) -> Option<Rect> {
        let mut boxes = [1, 2, 3, 4, 6].into_iter().map(|inset| self.outer.bounds.inset(inset));
        boxes.find(|rect| self.holes.is_empty() && self.outer.side_of_all(*rect) == Side::Inside)
    }

    #[inline]
    fn contains(&self, point: Point) -> bool {
        self.outer.side(point) != Side::Outside
            && self.holes.iter().all(|hole| hole.side(point) != Side::Inside)
    }
}

fn ring(positions: &[[f64; 2]]) -> Result<Ring, String> {
    let points: Vec<Point> = positions.iter().copied().map(point).collect::<Result<_, _>>()?;
    if points.first() != points.last() {
        return Err("it is not closed: the last position must repeat the first".to_owned());
    }
    let second = positions.iter().find(|position| **position != positions[0]);
    let is_third = |position: &[f64; 2]| *position != positions[0] && Some(position) != second;
    if !positions.iter().any(is_third) {
        return Err("it has fewer than three distinct positions".to_owned());
    }
    Ok(Ring::new(&points)?)
}

fn point([lng, lat]: [f64; 2]) -> Result<Point, String> {
    Point::new(lat, lng).map_err(|_| {
        let cause = if Point::new(lng, lat).is_ok() {
            "latitude and longitude look swapped; GeoJSON puts longitude first"
        } else if lat.abs().max(lng.abs()) > 360.0 {
            "it looks projected, in metres or feet; export it as WGS 84 (EPSG:4326)"
        } else {
            "longitude runs from -180 to 180 and latitude from -90 to 90"
        };
        format!("[{lng}, {lat}] is off the globe: {cause}")
    })
}

fn circle_bounds(centre: Point, radius_m: f64) -> Rect {
    let (x, y) = (centre.lng_units(), centre.lat_units());
    let tall = (radius_m / METRES_PER_UNIT) as i64 + 2;
    let wide = if y.abs() + tall >= QUARTER_CIRCLE {
        HALF_CIRCLE
    } else {
        (((radius_m / EARTH_RADIUS_M).sin() / centre.cos_lat()).asin() / RADIANS_PER_UNIT) as i64
            + 2
    };
    let (south, north) = ((y - tall).max(-QUARTER_CIRCLE), (y + tall).min(QUARTER_CIRCLE));
    Rect { west: x - wide, east: x + wide, south, north }
}
