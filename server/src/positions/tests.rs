use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use geo::{Destination, Distance};
use hexrank_engine::{AreaMembership, PackedStatus, Profile, TagNames};
use hexrank_protocol::{Bounds, Filter, Id, Region, Status, Timestamp};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::budget::Budget;
use super::search::Criteria;
use super::search::nearest::NearestQuery;
use super::search::pages::{IdOrder, PageQuery};
use super::search::region::Extent;
use super::{Loader, PositionStore, PositionUpdate, TimedPoint};
use crate::sphere::{Haversine, Origin, Point};

/// The status words of a courier at version 1 who is available, or on a trip.
pub(super) const FREE: u64 = 1 << 16;
pub(super) const BUSY: u64 = FREE | 1;

pub(super) fn put(store: &PositionStore, number: u64, point: Point, packed_status: u64) {
    put_tagged(store, number, point, packed_status, 0);
}

pub(super) fn put_tagged(
    store: &PositionStore,
    number: u64,
    point: Point,
    packed_status: u64,
    tags: u64,
) {
    const HAS_PROFILE: u64 = 1 << 13;
    let packed_status =
        PackedStatus::from_bits(packed_status | if tags == 0 { 0 } else { HAS_PROFILE });
    let mut courier = store.lock_or_add(&number.into(), None).unwrap();
    let profile = Profile { tags: names_of(tags), tag_bits: tags, ..Profile::default() };
    courier.publish(
        packed_status,
        (tags != 0).then(|| Arc::new(profile)).as_ref(),
        AreaMembership::default(),
    );
    let fix = Some(TimedPoint { point, at: 0 });
    courier.commit(
        PositionUpdate { fix, ..PositionUpdate::without_fix(Timestamp::from_unix_ms(0), 0) },
        -1,
    );
}

pub(super) fn forget(store: &PositionStore, id: &Id) {
    store.lock_known(id, None).unwrap().publish(
        PackedStatus::UNKNOWN,
        None,
        AreaMembership::default(),
    );
}

/// Each tag is named by the number of its bit.
fn names_of(tags: u64) -> Vec<Id> {
    (0..64).filter(|bit| tags >> bit & 1 == 1).map(Id::from).collect()
}

pub(super) fn having(statuses: &[Status], tags: u64) -> Criteria {
    let mut tag_names = TagNames::default();
    tag_names.acquire(&names_of(u64::MAX));
    Criteria::new(
        &Filter::builder().status(statuses).tags(names_of(tags)).build(),
        &tag_names,
        0,
        1,
    )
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
    nearest_matching(store, from, radius_m, limit, &available()).0
}

/// Also returns how many steps the search took.
pub(super) fn nearest_matching(
    store: &PositionStore,
    from: Point,
    radius_m: f64,
    limit: usize,
    criteria: &Criteria,
) -> (Vec<(Id, f64)>, u32) {
    let (origin, radius) = (Origin::new(from), Haversine::from_metres(radius_m));
    let mut budget = Budget::of(u32::MAX);
    let found =
        store.nearest(NearestQuery { origin, radius, limit, criteria }, &mut budget, |_| true);
    let found = found.unwrap().into_iter().map(|found| (found.courier.id, found.distance.metres()));
    (found.collect(), u32::MAX - budget.left())
}

fn geo_point(point: Point) -> geo::Point {
    geo::Point::new(point.lng(), point.lat())
}

pub(super) fn around(centre: Point, metres: f64, random: &mut StdRng) -> Point {
    let (bearing, distance) =
        (random.random_range(0.0..360.0), metres * random.random::<f64>().sqrt());
    let there = geo::Haversine.destination(geo_point(centre), bearing, distance);
    Point::new(there.y(), there.x()).unwrap_or(centre)
}

/// Returns places that are hard for an index: the poles, the antimeridian, the twelve pentagons and
/// corners of base cells, and some at random.
pub(super) fn hard_places(random: &mut StdRng) -> Vec<Point> {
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
                store.tidy();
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
        let counted_at = random.random_range(0..=15u8).try_into().unwrap();
        let check = |region: Region, is_inside: &dyn Fn(&Point) -> bool| {
            let extent = Extent::new(&region).unwrap();
            let mut expected = BTreeMap::new();
            for point in points.iter().filter(|point| is_inside(point)) {
                *expected.entry((point.to_cell(counted_at), Status::Available)).or_insert(0) += 1;
            }
            let counts = store.count(&extent, &available(), counted_at, &mut Budget::unlimited());
            assert_eq!(counts.unwrap(), Vec::from_iter(expected), "{region:?}");

            let query = PageQuery { extent, criteria: available(), after: None, len: usize::MAX };
            let found = store.page_by_index(&query, &mut Budget::unlimited()).unwrap();
            assert!(found.iter().all(|courier| is_inside(&courier.fix.point)), "{region:?}");
            assert_eq!(
                found.len(),
                points.iter().filter(|point| is_inside(point)).count(),
                "{region:?}"
            );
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
        let mut copy = loaded.lock_or_add(&original.id().unwrap(), None).unwrap();
        copy.publish(PackedStatus::from_bits(FREE), None, AreaMembership::default());
        let wrong = Some(somewhere(&mut random).to_cell(h3o::Resolution::Nine));
        let cells = [original.cell(), original.cell(), original.cell(), wrong, None];
        (copy.slot, original.last_update(), *cells.choose(&mut random).unwrap())
    }));
    let mut loader = Loader::new(&loaded);
    updates.into_iter().for_each(|(slot, update, cell)| loader.store(slot, update, cell));
    loader.finish(-1);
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

    // Some spots take more cells than others, so the crowd makes the same tour twice.
    let after_each_move = (1..=20).chain(1..=20).map(|lat| {
        let next = Point::new(f64::from(lat), 10.0).unwrap();
        (0..20_000).for_each(|number| put(&store, number, next, FREE));
        store.tidy();
        store.cells.high_water()
    });
    let high_water: Vec<_> = after_each_move.collect();
    assert_eq!(high_water[20], high_water[39]);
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
                        store.tidy();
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
            let (origin, radius) = (Origin::new(north(0.0)), Haversine::from_metres(1000.0));
            let query = NearestQuery { origin, radius, limit: 1, criteria: &available() };
            let found = store.nearest(query, &mut Budget::unlimited(), interfere).unwrap();
            assert_eq!(found.len(), 1, "{moves_to} m at look {at_look}");
        }
    }
}

#[test]
fn filters_agree_with_brute_force_as_statuses_and_tags_come_and_go() {
    let (mut random, store) = (StdRng::seed_from_u64(1), PositionStore::new(Default::default()));
    let (centre, mut model) =
        (Point::new(48.85, 2.35).unwrap(), BTreeMap::<u64, (Point, bool, u64)>::new());
    // A courier has each of these tags far less often than the one before.
    let some_tags = |random: &mut StdRng, chances: [f64; 3]| -> u64 {
        [0, 31, 63]
            .into_iter()
            .zip(chances)
            .map(|(bit, chance)| u64::from(random.random_bool(chance)) << bit)
            .sum()
    };
    for step in 0..30_000 {
        let number = random.random_range(0..3000);
        if step % 10 == 0 && model.remove(&number).is_some() {
            forget(&store, &number.into());
        } else {
            let stays = model.get(&number).filter(|_| random.random_bool(0.7));
            let point = stays.map_or_else(|| around(centre, 3000.0, &mut random), |known| known.0);
            let (is_free, tags) =
                (random.random_bool(0.2), some_tags(&mut random, [0.5, 0.05, 0.002]));
            put_tagged(&store, number, point, if is_free { FREE } else { BUSY }, tags);
            model.insert(number, (point, is_free, tags));
        }
        if step % 700 == 0 {
            store.tidy();
        }
        if step % 30 == 0 {
            let (from, wanted) =
                (around(centre, 3000.0, &mut random), some_tags(&mut random, [0.4; 3]));
            let both = [Status::Available, Status::OnTrip];
            let statuses = *[&both[..1], &both[1..], &both].choose(&mut random).unwrap();
            let matching = model.iter().filter(|(_, (_, is_free, tags))| {
                statuses.contains(&both[usize::from(!is_free)]) && tags & wanted == wanted
            });
            let with_distance = |(number, (point, ..)): (&u64, &(Point, _, _))| {
                (Id::from(*number), Origin::new(from).distance_to(*point).metres())
            };
            let mut expected = Vec::from_iter(matching.map(with_distance));
            expected.sort_by(|a, b| a.1.total_cmp(&b.1));
            expected.truncate(10);
            let (found, _) = nearest_matching(&store, from, 1e4, 10, &having(statuses, wanted));
            assert_eq!(found, expected, "step {step}");
        }
    }
}

#[test]
fn a_search_passes_over_the_subtrees_in_which_nobody_matches() {
    let (mut random, store) = (StdRng::seed_from_u64(1), PositionStore::new(Default::default()));
    let (centre, [common, rare, of_the_busy, former]) =
        (Point::new(48.85, 2.35).unwrap(), [1, 2, 4, 8]);
    for number in 0..20_000 {
        let point = around(centre, 8000.0, &mut random);
        put_tagged(&store, number, point, FREE, former);
        match number % 100 {
            0 => put_tagged(&store, number, point, FREE, common | rare),
            1..50 => put_tagged(&store, number, point, BUSY, of_the_busy),
            _ => put_tagged(&store, number, point, FREE, common),
        }
    }
    store.tidy();
    let search = |status, tags| nearest_matching(&store, centre, 3e7, 10, &having(&[status], tags));
    for (status, tags) in
        [(Status::Offline, 0), (Status::Available, of_the_busy), (Status::Available, former)]
    {
        let (found, steps) = search(status, tags);
        assert!(found.is_empty() && steps < 10, "{status} with {tags}: {steps}");
    }
    let [(_, unfiltered), (found, filtered)] =
        [0, rare].map(|tags| search(Status::Available, tags));
    assert!(found.len() == 10 && filtered < 2 * unfiltered, "{filtered} against {unfiltered}");
}

#[test]
fn pages_in_order_of_id_follow_a_fleet_that_changes_between_them() {
    let (mut random, store) = (StdRng::seed_from_u64(1), PositionStore::new(Default::default()));
    let (centre, mut model, mut order) =
        (Point::new(48.85, 2.35).unwrap(), BTreeMap::new(), IdOrder::default());
    let north = Bounds::builder().south(48.85).north(50.0).west(0.0).east(4.0).build();
    let mut after = None;
    for _ in 0..200 {
        for number in (0..100).map(|_| random.random_range(0..3000)).collect::<Vec<u64>>() {
            if model.remove(&Id::from(number)).is_some() {
                forget(&store, &number.into());
            } else {
                let point = around(centre, 3000.0, &mut random);
                put(&store, number, point, FREE);
                model.insert(Id::from(number), point);
            }
        }
        let extent = Extent::new(&Region::Box(north)).unwrap();
        let query = PageQuery { extent, criteria: available(), after: after.as_ref(), len: 20 };
        let found = Vec::from_iter(
            store.page_by_order(&query, &mut order).into_iter().map(|courier| courier.id),
        );
        let expected =
            model.iter().filter(|(id, point)| Some(*id) > after.as_ref() && point.lat() >= 48.85);
        assert!(found.iter().eq(expected.map(|(id, _)| id).take(20)));
        after = found.last().cloned();
    }
}
