//! Fences against a model that tests every path against every outline, with the geometry of `geo`.

use std::collections::BTreeMap;

use geo::{BoundingRect, Coord, Distance, Euclidean, Intersects, Line, MapCoords, Polygon, Rect};
use hexrank_protocol::{Geofence, Millis, Outline, PutFences};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

const SILENCE_S: i64 = 120;
const LONGEST_PATH_S: i64 = 300;
const LONGEST_PATH_DEGREES: f64 = 0.5;
const METRES_PER_DEGREE: f64 = 111_195.0;

/// The server keeps seven decimals.
fn rounded(Coord { x, y }: Coord) -> Coord {
    Coord { x: (x * 1e7).round() / 1e7, y: (y * 1e7).round() / 1e7 }
}

/// The model's longitudes go on past 180 degrees.
fn wrapped(lng: f64) -> f64 {
    if lng > 180.0 { lng - 360.0 } else { lng }
}

struct ModelFence {
    outline: Polygon,
    bounds: Rect,
    dwell_s: i64,
    margin_m: f64,
}

impl ModelFence {
    /// A jagged outline, of which some are thin, some have a hole, and some have a dwell or a margin.
    fn random(city: Rect, random: &mut StdRng) -> Self {
        let centre = anywhere(city, random);
        let (reach, flatness) = (
            city.height() * random.random_range(0.02..0.3f64).powi(2),
            [1.0, 0.05][random.random_range(0..2)],
        );
        let (corners, has_hole) = (random.random_range(8..30), random.random_bool(0.2));
        let mut ring = |reach: f64| {
            let corner = |number| {
                let (sin, cos) =
                    (std::f64::consts::TAU * f64::from(number) / f64::from(corners)).sin_cos();
                rounded(
                    centre
                        + Coord { x: cos * flatness, y: sin }
                            * reach
                            * random.random_range(0.5..1.0),
                )
            };
            (0..corners).map(corner).collect()
        };
        let outline =
            Polygon::new(ring(reach), Vec::from_iter(has_hole.then(|| ring(0.3 * reach))));
        let (dwell_s, margin_m) =
            ([0, 0, 90][random.random_range(0..3)], [0.0, 0.0, 80.0][random.random_range(0..3)]);
        Self { bounds: outline.bounding_rect().unwrap(), outline, dwell_s, margin_m }
    }

    fn definition(&self, number: usize) -> Geofence {
        let rings = [self.outline.exterior()].into_iter().chain(self.outline.interiors());
        let coordinates = rings
            .map(|ring| ring.coords().map(|corner| [wrapped(corner.x), corner.y]).collect())
            .collect();
        Geofence::builder()
            .fence_id(number as u64)
            .outline(Outline::Polygon { coordinates })
            .dwell(Millis::new(1000 * self.dwell_s as u64))
            .exit_margin_m(self.margin_m)
            .build()
    }

    fn metres_to(&self, spot: Coord) -> f64 {
        let to_metres = |corner: Coord| {
            Coord { x: (corner.x - spot.x) * spot.y.to_radians().cos(), y: corner.y - spot.y }
                * METRES_PER_DEGREE
        };
        Euclidean.distance(&self.outline.map_coords(to_metres), &geo::Point::new(0.0, 0.0))
    }
}

fn anywhere(city: Rect, random: &mut StdRng) -> Coord {
    city.min()
        + Coord {
            x: city.width() * random.random::<f64>(),
            y: city.height() * random.random::<f64>(),
        }
}

/// A fence's number, and what it has reported.
type Report = (usize, String);

#[derive(Default)]
struct ModelCourier {
    last: Option<(i64, Coord)>,
    /// When each stay began, and whether it has been reported.
    stays: BTreeMap<usize, (i64, bool)>,
    /// What the server has reported since the model last looked.
    reported: Vec<Report>,
}

impl ModelCourier {
    fn pass_time(&mut self, now_s: i64) -> Vec<Report> {
        let is_silent = self.last.is_some_and(|(then_s, _)| now_s - then_s > SILENCE_S);
        let ended = if is_silent { std::mem::take(&mut self.stays) } else { BTreeMap::new() };
        ended
            .into_iter()
            .filter(|(_, (_, has_entered))| *has_entered)
            .map(|(fence, _)| (fence, "silent".into()))
            .collect()
    }

    fn move_to(&mut self, now_s: i64, spot: Coord, fences: &[ModelFence]) -> Vec<Report> {
        let mut expected = self.pass_time(now_s);
        let is_known = |(then_s, from): &(i64, Coord)| {
            now_s - then_s <= LONGEST_PATH_S
                && (spot.x - from.x).abs().max((spot.y - from.y).abs()) <= LONGEST_PATH_DEGREES
        };
        let path = Line::new(
            self.last.replace((now_s, spot)).filter(is_known).map_or(spot, |(_, from)| from),
            spot,
        );
        let around_path = path.bounding_rect();
        for (number, fence) in fences.iter().enumerate() {
            let is_near = fence.bounds.intersects(&around_path);
            let (is_inside, stay) =
                (is_near && fence.outline.intersects(&spot), self.stays.get(&number).copied());
            let mut report = |reason: &str| expected.push((number, reason.to_owned()));
            match stay {
                Some((_, true)) if !is_inside => {
                    // The server measures on the globe and the model on a flat map, so at the margin itself either may be right.
                    let beyond_m = fence.metres_to(spot) - fence.margin_m;
                    let is_in_doubt = fence.margin_m > 0.0 && beyond_m.abs() < 0.1;
                    if if is_in_doubt {
                        self.reported.contains(&(number, "exited".into()))
                    } else {
                        beyond_m > 0.0
                    } {
                        self.stays.remove(&number);
                        report("exited");
                    }
                }
                Some((_, true)) => {}
                _ if is_inside => {
                    let since_s = stay.map_or(now_s, |(since_s, _)| since_s);
                    let has_entered = now_s - since_s >= fence.dwell_s;
                    self.stays.insert(number, (since_s, has_entered));
                    has_entered.then(|| report("entered"));
                }
                Some(_) => drop(self.stays.remove(&number)),
                None if is_near
                    && fence.dwell_s == 0
                    && fence.outline.intersects(&path)
                    && !fence.outline.intersects(&path.start) =>
                {
                    report("crossed")
                }
                None => {}
            }
        }
        expected
    }
}

/// Sends the pings, which are in order of time, among random fences. Returns how often each thing was reported.
fn compare<'a>(
    city: Rect,
    fence_count: usize,
    random: &mut StdRng,
    pings: impl Iterator<Item = (&'a str, i64, Coord)>,
) -> BTreeMap<String, usize> {
    let mut world = World::configured(&format!("pings.position_ttl_s = {SILENCE_S}"));
    let fences = Vec::from_iter((0..fence_count).map(|_| ModelFence::random(city, random)));
    let definitions = fences.iter().enumerate().map(|(number, fence)| fence.definition(number));
    world.call(PutFences::builder().fences(Vec::from_iter(definitions)).build()).unwrap();

    let (mut couriers, mut counts) = (BTreeMap::<Id, ModelCourier>::new(), BTreeMap::new());
    let collect = |world: &mut World, couriers: &mut BTreeMap<Id, ModelCourier>| {
        for event in world.events().into_iter().filter(|event| event.kind == EventKind::Fence) {
            let what = event.cause.map_or(event.reason.to_string(), |cause| cause.to_string());
            let fence = event.fence_id.unwrap().as_str().parse().unwrap();
            couriers.entry(event.courier_id.unwrap()).or_default().reported.push((fence, what));
        }
    };
    let mut check = |courier: &mut ModelCourier, mut expected: Vec<Report>| {
        let mut reported = std::mem::take(&mut courier.reported);
        // The sort is stable, so each fence's own events stay in order.
        [&mut reported, &mut expected]
            .into_iter()
            .for_each(|reports| reports.sort_by_key(|(fence, _)| *fence));
        assert_eq!(reported, expected, "at {:?}", courier.last);
        reported.into_iter().for_each(|(_, what)| *counts.entry(what).or_default() += 1);
    };
    let mut end_s = 0;
    for (name, now_s, spot) in pings {
        let ping = world.at(now_s as f64).ping(name).at(spot.y, wrapped(spot.x));
        if world.send(ping).is_applied() {
            collect(&mut world, &mut couriers);
            let courier = couriers.entry(id(name)).or_default();
            let expected = courier.move_to(now_s, rounded(spot), &fences);
            check(courier, expected);
        }
        end_s = now_s + SILENCE_S + 1;
    }
    collect(world.at(end_s as f64), &mut couriers);
    for courier in couriers.values_mut() {
        let expected = courier.pass_time(end_s);
        check(courier, expected);
    }
    assert_eq!(counts["entered"], counts["exited"] + counts["silent"]);
    counts
}

#[test]
fn random_drives_agree_with_the_model_at_any_latitude_and_across_the_antimeridian() {
    for (seed, corner) in (0..).zip([(-122.5, 37.7), (179.95, -16.9), (-0.04, -0.04), (15.5, 78.2)])
    {
        let (mut random, corner) = (StdRng::seed_from_u64(seed), Coord::from(corner));
        let city = Rect::new(corner, corner + Coord { x: 0.1, y: 0.1 });
        let (mut now_s, mut spots) = (0, ["a", "b", "c"].map(|name| (name, city.center())));
        let pings = Vec::from_iter((0..1500).map(|_| {
            let (name, spot) = &mut spots[random.random_range(0..3)];
            let share = [0.0, 0.01, 0.1, 1.0][random.random_range(0..4)];
            *spot = *spot + (anywhere(city, &mut random) - *spot) * share;
            now_s += random.random_range(1..40);
            (*name, now_s, *spot)
        }));
        let counts = compare(city, 150, &mut random, pings.into_iter());
        assert!(counts.values().all(|count| *count > 20) && counts.len() == 4, "{counts:?}");
    }
}

#[test]
#[ignore = "it needs the public data in HEXRANK_TEST_DATA"]
fn the_real_cab_day_among_fences_agrees_with_the_model() {
    let data = std::env::var("HEXRANK_TEST_DATA").unwrap();
    let day = std::fs::read_to_string(format!("{data}/traces/sf_cabs.csv")).unwrap();
    let pings = day.lines().skip(1).map(|row| {
        let [name, seconds, lat, lng, _] = Vec::from_iter(row.split(','))[..] else {
            panic!("{row}")
        };
        (
            name,
            seconds.parse::<i64>().unwrap() - 1_211_454_000,
            Coord { x: lng.parse().unwrap(), y: lat.parse().unwrap() },
        )
    });
    let city = Rect::new((-122.47, 37.74), (-122.39, 37.81));
    let counts = compare(city, 60, &mut StdRng::seed_from_u64(1), pings);
    println!("{counts:?}");
    assert!(counts.values().all(|count| *count > 100) && counts.len() == 4, "{counts:?}");
}
