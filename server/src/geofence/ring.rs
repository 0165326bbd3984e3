//! One closed line, tested in exact integer arithmetic. `x` is longitude and `y` latitude.

use crate::sphere::{
    FULL_CIRCLE, HALF_CIRCLE, METRES_PER_UNIT, Point, QUARTER_CIRCLE, RADIANS_PER_UNIT,
};

/// A box in coordinate units, edges included. `east` may lie past the antimeridian.
#[derive(Debug, Clone, Copy)]
pub struct Rect {
    pub west: i64,
    pub south: i64,
    pub east: i64,
    pub north: i64,
}

impl Rect {
    #[inline]
    pub fn contains(&self, x: i64, y: i64) -> bool {
        (self.west..=self.east).contains(&x) && (self.south..=self.north).contains(&y)
    }

    /// The smallest box around a straight line.
    #[inline]
    pub fn around([[ax, ay], [bx, by]]: Edge) -> Self {
        Self { west: ax.min(bx), south: ay.min(by), east: ax.max(bx), north: ay.max(by) }
    }

    #[inline]
    pub fn overlaps(&self, other: Self) -> bool {
        self.west <= other.east
            && other.west <= self.east
            && self.south <= other.north
            && other.south <= self.north
    }

    /// The same box with `sixteenths` of its width and height taken off each side.
    pub fn inset(self, sixteenths: i64) -> Self {
        let (x, y) = (
            (self.east - self.west) * sixteenths / 16,
            (self.north - self.south) * sixteenths / 16,
        );
        Self {
            west: self.west + x,
            south: self.south + y,
            east: self.east - x,
            north: self.north - y,
        }
    }

    /// The same ground as boxes that stay within -180 to 180 degrees.
    pub fn split_at_antimeridian(self) -> impl Iterator<Item = Self> {
        let shifted = [0, -FULL_CIRCLE, FULL_CIRCLE].into_iter().map(move |shift| Self {
            west: (self.west + shift).max(-HALF_CIRCLE),
            east: (self.east + shift).min(HALF_CIRCLE),
            ..self
        });
        shifted.filter(|part| part.west <= part.east)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Outside,
    OnEdge,
    Inside,
}

type Vertex = [i64; 2];
/// A straight line on the flat map.
pub type Edge = [Vertex; 2];

pub struct Ring {
    pub bounds: Rect,
    pub size_m2: f64,
    /// The edges that reach into each band of latitude, band after band, so that a test looks at
    /// a few edges however many there are.
    edges: Vec<Edge>,
    band_starts: Vec<u32>,
    band_shift: u32,
}

impl Ring {
    /// Makes a ring from `points`, which must end where they start.
    pub fn new(points: &[Point]) -> Result<Self, &'static str> {
        let vertices = unwrap_longitudes(points)?;
        let extreme = |axis: usize, pick: fn(i64, i64) -> i64| {
            vertices.iter().fold(vertices[0][axis], |best, vertex| pick(best, vertex[axis]))
        };
        let bounds = Rect {
            west: extreme(0, i64::min),
            east: extreme(0, i64::max),
            south: extreme(1, i64::min),
            north: extreme(1, i64::max),
        };
        if bounds.east - bounds.west > FULL_CIRCLE {
            return Err("it winds more than once around the globe");
        }
        let edges: Vec<Edge> = vertices.windows(2).map(|pair| [pair[0], pair[1]]).collect();

        // Bands as tall as twice the mean edge file each edge about twice, whatever the shape.
        let climb: i64 = edges.iter().map(|[from, to]| (to[1] - from[1]).abs()).sum();
        let band_shift = match edges.len() {
            ..=8 => 32,
            count => (climb / count as i64).max(1).ilog2() + 1,
        };
        let band = |y: i64| ((y - bounds.south) >> band_shift) as usize;
        let mut bands = vec![Vec::new(); band(bounds.north) + 1];
        for edge @ [[_, from], [_, to]] in &edges {
            bands[band(*from.min(to))..=band(*from.max(to))]
                .iter_mut()
                .for_each(|band| band.push(*edge));
        }
        let mut band_starts = vec![0];
        for band in &bands {
            band_starts.push(band_starts[band_starts.len() - 1] + band.len() as u32);
        }
        Ok(Self {
            bounds,
            size_m2: size_m2(&edges),
            edges: bands.concat(),
            band_starts,
            band_shift,
        })
    }

    #[inline]
    pub fn side(&self, point: Point) -> Side {
        let y = point.lat_units();
        let turns = point.unwrapped_lngs();
        let sides = turns.filter(|x| self.bounds.contains(*x, y)).map(|x| self.side_of(x, y));
        sides.max().unwrap_or(Side::Outside)
    }

    /// The side that all of `rect`, a box within the bounds, is on, unless an edge meets it.
    pub fn side_of_all(&self, rect: Rect) -> Side {
        let Rect { west, south, east, north } = rect;
        let corners = [[west, south], [west, north], [east, south], [east, north]];
        let meets = |&edge: &Edge| {
            let turns = corners.map(|corner| turn(edge, corner));
            let passes_by = turns[0].is_ne() && turns.iter().all(|turn| *turn == turns[0]);
            rect.overlaps(Rect::around(edge)) && !passes_by
        };
        if self.edges_between(south, north).iter().any(meets) {
            Side::OnEdge
        } else {
            self.side_of(west, south)
        }
    }

    /// Whether any edge comes within `metres`, measured on a flat map centred on `point`.
    pub fn passes_within(&self, point: Point, metres: f64) -> bool {
        let (reach, squeeze) = (metres / METRES_PER_UNIT, point.cos_lat());
        let y = point.lat_units();
        let edges = self.edges_between(y - reach.ceil() as i64, y + reach.ceil() as i64);
        point.unwrapped_lngs().any(|x| {
            let clear_by = (self.bounds.west - x).max(x - self.bounds.east) as f64 * squeeze;
            let project = |[vx, vy]: Vertex| [(vx - x) as f64 * squeeze, (vy - y) as f64];
            clear_by <= reach
                && edges.iter().any(|edge| distance_from_zero(edge.map(project)) <= reach)
        })
    }

    /// The point of each edge that is nearest to `point`, on a flat map centred on it.
    pub fn nearest_points(&self, point: Point) -> impl Iterator<Item = Point> {
        let squeeze = point.cos_lat();
        self.edges.iter().map(move |&[[ax, ay], [bx, by]]| {
            let east = point.units_east_to(Point::from_units(ax, ay));
            let project =
                |x: i64, y: i64| [(east + x - ax) as f64 * squeeze, (y - point.lat_units()) as f64];
            point_along([[ax, ay], [bx, by]], nearest_to_zero([project(ax, ay), project(bx, by)]))
        })
    }

    /// Whether any edge meets the straight line between two points that are not far apart.
    pub fn meets(&self, line: Edge) -> bool {
        let [[ax, ay], [bx, by]] = line;
        let edges = self.edges_between(ay.min(by), ay.max(by));
        [0, FULL_CIRCLE, -FULL_CIRCLE].into_iter().any(|shift| {
            let line = [[ax + shift, ay], [bx + shift, by]];
            self.bounds.overlaps(Rect::around(line))
                && edges.iter().any(|edge| intersect(*edge, line))
        })
    }

    fn edges_between(&self, south: i64, north: i64) -> &[Edge] {
        let (south, north) = (south.max(self.bounds.south), north.min(self.bounds.north));
        if south > north {
            return &[];
        }
        let band = |y: i64| ((y - self.bounds.south) >> self.band_shift) as usize;
        &self.edges
            [self.band_starts[band(south)] as usize..self.band_starts[band(north) + 1] as usize]
    }

    /// The test is by winding number, so that it works for either direction and for a line that
    /// crosses itself.
    fn side_of(&self, x: i64, y: i64) -> Side {
        let mut winding = 0;
        for &edge in self.edges_between(y, y) {
            let [[ax, ay], [bx, by]] = edge;
            if y < ay.min(by) || y > ay.max(by) {
                continue;
            }
            let turn = turn(edge, [x, y]);
            if turn.is_eq() && (ax.min(bx)..=ax.max(bx)).contains(&x) {
                return Side::OnEdge;
            }
            winding += i32::from(by > y && turn.is_gt()) - i32::from(ay > y && turn.is_lt());
        }
        if winding == 0 { Side::Outside } else { Side::Inside }
    }
}

/// Returns `Greater` if a point within or near the ring's bounds is to the left of the edge.
#[inline]
fn turn([[ax, ay], [bx, by]]: Edge, [x, y]: Vertex) -> std::cmp::Ordering {
    // Each product is at most a turn times half a turn, which fits.
    ((bx - ax) * (y - ay)).cmp(&((x - ax) * (by - ay)))
}

/// Whether two straight lines have a point in common.
fn intersect(first: Edge, second: Edge) -> bool {
    let passes_by = |line: Edge, [from, to]: Edge| {
        turn(line, from).is_ne() && turn(line, from) == turn(line, to)
    };
    Rect::around(first).overlaps(Rect::around(second))
        && !passes_by(first, second)
        && !passes_by(second, first)
}

/// Lets longitude run on past 180 degrees, so that a ring across the antimeridian is in one piece.
fn unwrap_longitudes(points: &[Point]) -> Result<Vec<Vertex>, &'static str> {
    let mut vertices = vec![[points[0].lng_units(), points[0].lat_units()]];
    let mut shift = 0;
    for pair in points.windows(2) {
        let step = pair[1].lng_units() - pair[0].lng_units();
        let along_pole = pair[0].lat_units() == pair[1].lat_units()
            && pair[0].lat_units().abs() == QUARTER_CIRCLE;
        if step.abs() > HALF_CIRCLE && step.abs() != FULL_CIRCLE && !along_pole {
            shift -= step.signum() * FULL_CIRCLE;
        }
        vertices.push([pair[1].lng_units() + shift, pair[1].lat_units()]);
    }
    match shift {
        0 => Ok(vertices),
        _ => Err(
            "it circles the globe without closing; to enclose a pole, run an edge along latitude 90 or -90",
        ),
    }
}

fn size_m2(edges: &[Edge]) -> f64 {
    let height = |y: i64| (y as f64 * RADIANS_PER_UNIT).sin();
    let base = height(edges[0][0][1]);
    let strip = |[[ax, ay], [bx, by]]: &Edge| {
        let mean = (height(*ay) + 4.0 * height((ay + by) / 2) + height(*by)) / 6.0;
        (bx - ax) as f64 * (mean - base)
    };
    edges.iter().map(strip).sum::<f64>().abs() * METRES_PER_UNIT.powi(2) / RADIANS_PER_UNIT
}

/// How far along a line its nearest point to the origin is, from 0 to 1.
pub fn nearest_to_zero([[ax, ay], [bx, by]]: [[f64; 2]; 2]) -> f64 {
    let (dx, dy) = (bx - ax, by - ay);
    (-(ax * dx + ay * dy) / (dx * dx + dy * dy).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0)
}

/// The point that is this far along a line, from 0 to 1.
pub fn point_along([[ax, ay], [bx, by]]: Edge, along: f64) -> Point {
    let between = |from: i64, to: i64| from + (along * (to - from) as f64).round() as i64;
    Point::from_units(between(ax, bx), between(ay, by))
}

fn distance_from_zero(line @ [[ax, ay], [bx, by]]: [[f64; 2]; 2]) -> f64 {
    let along = nearest_to_zero(line);
    (ax + along * (bx - ax)).hypot(ay + along * (by - ay))
}
