use std::path::PathBuf;
use std::sync::Arc;

use geo::{BoundingRect, Distance, Intersects};
use hexrank_engine::{AreaKey, Rules};
use hexrank_protocol::{Outline, Ring};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{AreaIndex, CompiledArea, Shape};
use crate::input::{AreaOptions, read_areas};
use crate::sphere::Point;

fn point(lat: f64, lng: f64) -> Point {
    Point::new(lat, lng).unwrap()
}

fn polygon(rings: &[&[[f64; 2]]]) -> Result<Shape, String> {
    Shape::new(&Outline::Polygon { coordinates: rings.iter().map(|ring| ring.to_vec()).collect() })
}

fn areas(outlines: &[Outline]) -> AreaIndex {
    let area = |(number, outline)| {
        let area =
            hexrank_protocol::Area::builder().area_id(number).outline(Outline::clone(outline));
        (
            AreaKey(number),
            Arc::new(CompiledArea::new(AreaKey(number), Arc::new(area.build()), Rules::DEFAULT)),
        )
    };
    AreaIndex::new((0..).zip(outlines).map(area).collect())
}

/// A jagged ring around a centre, in either direction.
fn star([x, y]: [f64; 2], radius: f64, random: &mut StdRng) -> Ring {
    let (count, direction) =
        (random.random_range(3..200), if random.random() { 1.0 } else { -1.0 });
    let corner = |number: i32| {
        let (sin, cos) =
            (direction * std::f64::consts::TAU * f64::from(number) / f64::from(count)).sin_cos();
        let reach = radius * random.random_range(0.5..1.0);
        [x + reach * cos, y + reach * sin]
    };
    let mut ring: Ring = (0..count).map(corner).collect();
    ring.push(ring[0]);
    ring
}

/// Checks random points in and around each polygon, and returns how many were inside.
fn compare_with_geo(outline: &Outline, samples: usize, random: &mut StdRng) -> usize {
    let polygons = match outline {
        Outline::Polygon { coordinates } => std::slice::from_ref(coordinates),
        Outline::MultiPolygon { coordinates } => coordinates,
        _ => return 0,
    };
    let to_geo = |rings: &Vec<Ring>| {
        geo::Polygon::new(
            rings[0].clone().into(),
            rings[1..].iter().cloned().map(Into::into).collect(),
        )
    };
    let theirs: geo::MultiPolygon = polygons.iter().map(to_geo).collect();
    let ours = areas(std::slice::from_ref(outline));
    let mut inside = 0;
    for bounds in theirs.0.iter().map(|part| part.bounding_rect().unwrap()).cycle().take(samples) {
        let lng = bounds.min().x + bounds.width() * random.random_range(-0.1..1.1);
        let Ok(spot) =
            Point::new(bounds.min().y + bounds.height() * random.random_range(-0.1..1.1), lng)
        else {
            continue;
        };
        let place = geo::Point::new(spot.lng(), spot.lat());
        let expected = theirs.intersects(&place);
        inside += usize::from(expected);
        // Vertices are rounded to seven decimals, which may move an edge past a point this close.
        let is_on_edge = || {
            let mut rings = theirs
                .iter()
                .flat_map(|polygon| polygon.interiors().iter().chain([polygon.exterior()]));
            rings.any(|ring| geo::Euclidean.distance(&place, ring) < 1e-7)
        };
        assert!(
            ours.winner(spot, |_| true).is_some() == expected || is_on_edge(),
            "{place:?} is inside: {expected}"
        );
    }
    inside
}

#[test]
fn membership_agrees_with_geo_on_random_outlines() {
    let mut random = StdRng::seed_from_u64(1);
    let mut inside = 0;
    for _ in 0..200 {
        let [x, y] = [random.random_range(-140.0..140.0), random.random_range(-70.0..70.0)];
        let radius = 10f64.powf(random.random_range(-4.0..1.0));
        let holed =
            vec![star([x, y], radius, &mut random), star([x, y], radius / 5.0, &mut random)];
        let coordinates = vec![holed, vec![star([x + 2.5 * radius, y], radius, &mut random)]];
        inside += compare_with_geo(&Outline::MultiPolygon { coordinates }, 300, &mut random);
    }
    assert!(inside > 15_000, "{inside}");
}

#[test]
#[ignore = "it needs the public data in HEXRANK_TEST_DATA"]
fn every_public_outline_loads_and_agrees_with_geo() {
    let data = PathBuf::from(std::env::var("HEXRANK_TEST_DATA").unwrap());
    let files = |folder: PathBuf| {
        std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path())
    };
    let read =
        |path: &PathBuf| read_areas(std::fs::File::open(path).unwrap(), &AreaOptions::default());
    let (mut random, mut outlines) = (StdRng::seed_from_u64(1), 0);
    for path in files(data.join("geojson"))
        .filter(|path| path.extension().is_some_and(|extension| extension == "geojson"))
    {
        let file = read(&path).unwrap();
        assert_eq!(file.invalid, [], "{path:?}");
        outlines += file
            .areas
            .iter()
            .filter(|area| compare_with_geo(&area.outline, 1000, &mut random) > 0)
            .count();
    }
    assert_eq!(outlines, 475);
    // geo is planar, and takes the long way round where we take the short one.
    for path in files(data.join("geojson/validity"))
        .flat_map(files)
        .filter(|path| !path.to_string_lossy().contains("antimeridian"))
    {
        for area in read(&path).map(|file| file.areas).unwrap_or_default() {
            compare_with_geo(&area.outline, 1000, &mut random);
        }
    }
}

#[test]
fn the_grid_finds_the_same_winner_as_trying_every_area() {
    let mut random = StdRng::seed_from_u64(2);
    let spot = |random: &mut StdRng| {
        (
            random.random_range(87.0..=90.0),
            (random.random_range(170.0..190.0) + 180.0) % 360.0 - 180.0,
        )
    };
    let circle = |random: &mut StdRng| {
        let ((lat, lng), radius_m) = (spot(random), 10f64.powf(random.random_range(1.0..4.6)));
        Outline::Circle { lat, lng, radius_m }
    };
    let areas = areas(&(0..300).map(|_| circle(&mut random)).collect::<Vec<_>>());
    let mut won = 0;
    for (lat, lng) in (0..20_000).map(|_| spot(&mut random)) {
        let expected = areas.ranked.iter().find(|area| area.shape.contains(point(lat, lng)));
        assert_eq!(
            areas.winner(point(lat, lng), |_| true).map(|area| area.key),
            expected.map(|area| area.key)
        );
        won += usize::from(expected.is_some());
    }
    assert!(won > 10_000, "{won}");
}

#[test]
fn the_outline_is_inside_and_the_margin_is_in_metres() {
    let outer = [[10.0, 60.0], [10.01, 60.0], [10.0, 60.01], [10.0, 60.0]];
    let hole =
        [[10.001, 60.001], [10.003, 60.001], [10.003, 60.003], [10.001, 60.003], [10.001, 60.001]];
    let shape = polygon(&[&outer, &hole]).unwrap();
    for (lat, lng) in [(60.0, 10.0), (60.0, 10.005), (60.005, 10.005), (60.001, 10.002)] {
        assert!(shape.contains(point(lat, lng)));
    }
    // South of an edge, west of one, off a corner, and in the middle of the hole.
    for (lat, lng, metres) in [
        (59.9998, 10.005, 22.24),
        (60.005, 9.9996, 22.24),
        (59.9998, 9.9996, 31.45),
        (60.002, 10.002, 55.6),
    ] {
        let spot = point(lat, lng);
        assert!(
            !shape.is_near(spot, metres - 0.05) && shape.is_near(spot, metres + 0.05),
            "{spot:?}"
        );
    }
    assert!((shape.size_m2() - 284_400.0).abs() < 500.0, "{}", shape.size_m2());
}

#[test]
fn long_edges_go_the_short_way_except_along_a_pole_or_right_round() {
    let cap = polygon(&[&[
        [-180.0, -80.0],
        [180.0, -80.0],
        [180.0, -90.0],
        [-180.0, -90.0],
        [-180.0, -80.0],
    ]])
    .unwrap();
    assert!(
        [-180.0, 0.0, 77.0].iter().all(|lng| cap.contains(point(-85.0, *lng)))
            && !cap.contains(point(-79.0, 0.0))
    );
    let wedge = polygon(&[&[
        [-100.0, 80.0],
        [0.0, 80.0],
        [100.0, 80.0],
        [100.0, 90.0],
        [-100.0, 90.0],
        [-100.0, 80.0],
    ]])
    .unwrap();
    assert!(wedge.contains(point(85.0, 0.0)) && !wedge.contains(point(85.0, 170.0)));
    let strait =
        polygon(&[&[[-179.9, 1.0], [179.9, 1.0], [179.9, 0.0], [-179.9, 0.0], [-179.9, 1.0]]])
            .unwrap();
    assert!(strait.is_near(point(0.5, 179.8999), 12.0) && !strait.is_near(point(0.5, 0.0), 1000.0));
    let belt = polygon(&[&[[0.0, 70.0], [120.0, 70.0], [-120.0, 70.0], [0.0, 70.0]]]);
    assert!(belt.is_err_and(|cause| cause.contains("circles the globe")));
}
