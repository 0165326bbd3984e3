use std::sync::atomic::{AtomicBool, Ordering};

use geo::{Destination, Distance};
use hexrank_engine::{AreaMembership, PackedStatus, TagNames};
use hexrank_protocol::{Bounds, Filter, Id, Region, Timestamp};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::region::Extent;
use super::search::Criteria;
use super::{PositionStore, PositionUpdate, TimedPoint};
use crate::sphere::{Haversine, Point};

/// The status words of a courier at version 1 who is available, or on a trip.
pub(super) const FREE: u64 = 1 << 16;
const BUSY: u64 = FREE | 1;

pub(super) fn put(store: &PositionStore, number: u64, point: Point, packed_status: u64) {
    let mut courier = store.lock_or_add(&number.into()).unwrap();
    courier.publish(PackedStatus::from_bits(packed_status), 0, AreaMembership::default());
    let fix = Some(TimedPoint { point, at: 0 });
    courier.commit(
        PositionUpdate { event_ts: Timestamp::from_unix_ms(0), heard_at: 0, fix, run: None },
        -1,
    );
}

fn available() -> Criteria {
    Criteria::new(&Filter::default(), &TagNames::default(), 0, 1)
}

pub(super) fn nearest(
    store: &PositionStore,
    from: Point,
    radius_m: f64,
    limit: usize,
) -> Vec<(Id, f64)> {
    let found =
        store.nearest(from, Haversine::from_metres(radius_m), limit, &available(), |_| true);
    found.into_iter().map(|neighbour| (neighbour.courier.id, neighbour.distance.metres())).collect()
}

fn geo_point(point: Point) -> geo::Point {
    geo::Point::new(point.lng(), point.lat())
}

fn around(centre: Point, metres: f64, random: &mut StdRng) -> Point {
    let (bearing, distance) =
        (random.random_range(0.0..360.0), metres * random.random::<f64>().sqrt());
    let there = geo::Haversine.destination(geo_point(centre), bearing, distance);
    Point::new(there.y(), there.x()).unwrap_or(centre)
}

/// Returns places that are hard for an index: the poles, the antimeridian, the twelve pentagons and
/// corners of base cells, and some at random.
fn hard_places(random: &mut StdRng) -> Vec<Point> {
    let pentagons = h3o::Resolution::Zero.pentagons().map(h3o::LatLng::from);
    let corners = h3o::CellIndex::base_cells().step_by(10).map(|cell| cell.boundary()[0]);
    let anywhere: Vec<_> = (0..10)
        .map(|_| (random.random_range(-90.0..90.0), random.random_range(-180.0..180.0)))
        .collect();
    let fixed = [(90.0, 0.0), (-90.0, 0.0), (0.0, 180.0), (65.0, -180.0), (0.0, 0.0)];
    let places = pentagons
        .chain(corners)
        .map(|place| (place.lat(), place.lng()))
        .chain(fixed)
        .chain(anywhere);
    places.map(|(lat, lng)| Point::new(lat, lng).unwrap()).collect()
}

#[test]
fn nearest_agrees_with_brute_force_over_the_whole_globe() {
    for seed in 0..4 {
        let (mut random, store) =
            (StdRng::seed_from_u64(seed), PositionStore::new(Default::default()));
        let places = hard_places(&mut random);
        let somewhere = |random: &mut StdRng| {
            around(
                *places.choose(random).unwrap(),
                10f64.powf(random.random_range(0.0..7.3)),
                random,
            )
        };
        let mut model = vec![None; 12_000];
        // Most are placed more than once, so that cells have also been left and pruned.
        for step in 0..30_000 {
            let (number, is_free) = (random.random_range(0..model.len()), random.random_bool(0.7));
            let point = match model[number] {
                Some((before, _)) if random.random_bool(0.5) => around(before, 30.0, &mut random),
                _ => somewhere(&mut random),
            };
            put(&store, number as u64, point, if is_free { FREE } else { BUSY });
            model[number] = Some((point, is_free));
            if step % 5000 == 0 {
                store.prune();
            }
        }
        for _ in 0..150 {
            let (from, radius_m) =
                (somewhere(&mut random), 10f64.powf(random.random_range(1.0..7.5)));
            let limit = *[1, 10, 300, 20_000].choose(&mut random).unwrap();
            let free = (0..).zip(&model).filter_map(|(number, courier)| {
                Some((Id::from(number), courier.filter(|courier| courier.1)?.0))
            });
            let mut expected: Vec<(Id, f64)> = free
                .map(|(id, point)| (id, geo::Haversine.distance(geo_point(from), geo_point(point))))
                .filter(|(_, metres)| *metres <= radius_m)
                .collect();
            let by_id: std::collections::HashMap<_, _> = expected.iter().cloned().collect();
            expected.sort_by(|a, b| a.1.total_cmp(&b.1));
            expected.truncate(limit);

            let found = nearest(&store, from, radius_m, limit);
            let case = format!("seed {seed}: {limit} within {radius_m} m of {from:?}");
            assert_eq!(found.len(), expected.len(), "{case}");
            assert_eq!(
                found.len(),
                found
                    .iter()
                    .map(|neighbour| &neighbour.0)
                    .collect::<std::collections::HashSet<_>>()
                    .len(),
                "{case}"
            );
            for ((id, metres), (_, expected)) in found.iter().zip(&expected) {
                // Either formula resolves only decimetres at the far side of the globe.
                let tolerance = if *expected > 2e7 { 0.3 } else { 1e-4 };
                assert!(
                    (metres - expected).abs() < tolerance
                        && (by_id[id] - expected).abs() < tolerance,
                    "{case}"
                );
            }
        }
    }
}

#[test]
fn regions_agree_with_brute_force() {
    let (mut random, store) = (StdRng::seed_from_u64(1), PositionStore::new(Default::default()));
    let places = hard_places(&mut random);
    let points: Vec<Point> = (0..8000)
        .map(|n| around(places[n % places.len()], 10f64.powi(n as i32 % 7), &mut random))
        .collect();
    (0..).zip(&points).for_each(|(number, point)| put(&store, number, *point, FREE));
    for _ in 0..150 {
        let (centre, size) =
            (*points.choose(&mut random).unwrap(), 10f64.powf(random.random_range(-4.0..2.2)));
        let cell = centre.to_cell(random.random_range(0..=15u8).try_into().unwrap());
        let wrap = |lng: f64| (lng + 540.0) % 360.0 - 180.0;
        let (south, north) = ((centre.lat() - size).max(-90.0), (centre.lat() + size).min(90.0));
        let bounds = Bounds::builder()
            .south(south)
            .north(north)
            .west(wrap(centre.lng() - size))
            .east(wrap(centre.lng() + size));
        let in_box = |point: &Point| {
            (south..=north).contains(&point.lat()) && wrap(point.lng() - centre.lng()).abs() <= size
        };
        let in_cell = |point: &Point| point.to_cell(cell.resolution()) == cell;
        let check = |region: Region, is_inside: &dyn Fn(&Point) -> bool| {
            let mut found = 0;
            store.within(&Extent::new(&region).unwrap(), &available(), |courier| {
                assert!(is_inside(&courier.fix.point), "{region:?}");
                found += 1;
            });
            assert_eq!(found, points.iter().filter(|point| is_inside(point)).count(), "{region:?}");
        };
        check(Region::Box(bounds.build()), &in_box);
        check(Region::Cell(cell.to_string()), &in_cell);
    }
}

#[test]
fn a_filter_that_few_pass_finds_those_few_and_ties_among_them_go_by_id() {
    let (store, from) = (PositionStore::new(Default::default()), Point::new(48.0, 2.0).unwrap());
    // In pairs on one spot, each pair farther north than the last. One pair in 100 is free.
    for number in 10_000..30_000 {
        let pair = (number - 10_000) / 2;
        let point = Point::new(48.0 + pair as f64 * 1e-5, 2.0).unwrap();
        put(&store, number, point, if pair % 100 == 99 { FREE } else { BUSY });
    }
    let free = (10_198..30_000).step_by(200).flat_map(|first| [first, first + 1]).map(Id::from);
    for (limit, radius_m) in [(1, 2e4), (5, 2e4), (61, 2e4), (61, 2e6), (500, 2e4)] {
        let found = nearest(&store, from, radius_m, limit).into_iter().map(|(id, _)| id);
        assert_eq!(Vec::from_iter(found), Vec::from_iter(free.clone().take(limit)));
    }
}

#[test]
fn a_loaded_fleet_is_searched_like_a_pinged_one_even_with_wrong_cells() {
    let mut random = StdRng::seed_from_u64(1);
    let (places, [pinged, loaded]) =
        (hard_places(&mut random), [(); 2].map(|()| PositionStore::new(Default::default())));
    let somewhere = |random: &mut StdRng| around(*places.choose(random).unwrap(), 3000.0, random);
    (0..20_000).for_each(|number| put(&pinged, number, somewhere(&mut random), FREE));
    let updates = Vec::from_iter(pinged.slots().map(|slot| {
        let original = pinged.lock(slot);
        let mut copy = loaded.lock_or_add(&original.id().unwrap()).unwrap();
        copy.publish(PackedStatus::from_bits(FREE), 0, AreaMembership::default());
        let wrong = Some(somewhere(&mut random).to_cell(h3o::Resolution::Nine));
        let cells = [original.cell(), original.cell(), original.cell(), wrong, None];
        (copy.slot, original.last_update(), *cells.choose(&mut random).unwrap())
    }));
    loaded.load(updates.into_iter(), -1);
    for limit in [10; 200].into_iter().chain([20_000]) {
        let from = somewhere(&mut random);
        let found = nearest(&loaded, from, 3e7, limit);
        assert!(found.len() == limit && found == nearest(&pinged, from, 3e7, limit));
    }
}

#[test]
fn a_stadium_on_one_spot_is_ordered_by_id_and_its_cells_are_reused() {
    let (store, stadium) =
        (PositionStore::new(Default::default()), Point::new(51.556, -0.2796).unwrap());
    (0..20_000).for_each(|number| put(&store, number, stadium, FREE));
    let ids: Vec<Id> = nearest(&store, stadium, 1.0, 4).into_iter().map(|(id, _)| id).collect();
    assert_eq!(ids, ["0", "1", "10", "100"]);

    let after_each_move = (1..=20).map(|tour| {
        let next = Point::new(f64::from(tour), 10.0).unwrap();
        (0..20_000).for_each(|number| put(&store, number, next, FREE));
        store.prune();
        store.cells.high_water()
    });
    let high_water: Vec<_> = after_each_move.collect();
    assert_eq!(high_water[1], high_water[19]);
}

#[test]
fn a_courier_who_moves_during_a_search_is_found_exactly_once() {
    const COURIERS: u64 = 300;
    let (store, centre) =
        (PositionStore::new(Default::default()), Point::new(48.85, 2.35).unwrap());
    (0..COURIERS).for_each(|number| put(&store, number, centre, FREE));
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for seed in 0..2 {
            let (store, is_done) = (&store, &is_done);
            // The crowd gathers and scatters, so that cells subdivide and are pruned all the time.
            scope.spawn(move || {
                let mut random = StdRng::seed_from_u64(seed);
                while !is_done.load(Ordering::Relaxed) {
                    let (crowd, spread) = (
                        around(centre, 4000.0, &mut random),
                        10f64.powf(random.random_range(0.0..3.5)),
                    );
                    (0..COURIERS).for_each(|number| {
                        put(store, number, around(crowd, spread, &mut random), FREE)
                    });
                    if seed == 0 {
                        store.prune();
                    }
                }
            });
        }
        let counts: Vec<usize> =
            (0..10_000).map(|_| nearest(&store, centre, 8000.0, 1000).len()).collect();
        is_done.store(true, Ordering::Relaxed);
        assert_eq!(counts.iter().find(|count| **count != COURIERS as usize), None);
    });
}

#[test]
fn the_next_courier_is_found_when_the_best_moves_off_or_is_taken_during_the_search() {
    let north = |metres: f64| Point::new(48.0 + metres / 111_195.0, 2.0).unwrap();
    for (moves_to, packed_status) in [(101.0, FREE), (300.0, FREE), (100.0, BUSY)] {
        for at_look in 0..6 {
            let (store, looks) = (PositionStore::new(Default::default()), std::cell::Cell::new(0));
            put(&store, 1, north(50.0), BUSY);
            put(&store, 2, north(100.0), FREE);
            put(&store, 3, north(200.0), FREE);
            let interfere = |_| {
                if looks.replace(looks.get() + 1) == at_look {
                    put(&store, 2, north(moves_to), packed_status);
                }
                true
            };
            let radius = Haversine::from_metres(1000.0);
            let found = store.nearest(north(0.0), radius, 1, &available(), interfere);
            assert_eq!(found.len(), 1, "{moves_to} m at look {at_look}");
        }
    }
}
