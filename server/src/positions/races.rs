//! Each lock-free structure of the position plane, under shuttle.

use std::collections::BTreeSet;

use hexrank_protocol::{Id, Timestamp};
use parking_lot::Mutex;

use super::blocks::{Blocks, Chain, EntryId};
use super::tests::{FREE, nearest, put};
use super::{Fleet, Key, Record, Roster, Slot, TimedPoint, Trace};
use crate::engine::{Standing, Ties};
use crate::sphere::Point;
use crate::sync::explore;

fn point(lat: f64, lng: f64) -> Point {
    Point::new(lat, lng).unwrap()
}

fn fleet() -> Fleet {
    Fleet::new(Default::default())
}

fn forget(fleet: &Fleet, id: &Id) {
    fleet.lock_known(id).unwrap().publish(Standing::UNKNOWN, 0, Ties::default());
}

/// Everybody, nearest to (0, 0) first.
fn everybody(fleet: &Fleet) -> Vec<Id> {
    nearest(fleet, point(0.0, 0.0), 3e7, 100).into_iter().map(|(id, _)| id).collect()
}

/// So many on a grid of 55 km in one cell of the top level, which the 64th makes subdivide.
fn crowd(count: u64) -> Fleet {
    let fleet = fleet();
    (0..count).for_each(|n| {
        put(&fleet, n, point(0.5 + (n / 8) as f64 / 2.0, -7.0 + (n % 8) as f64 / 2.0), FREE)
    });
    fleet
}

fn has_subdivided(fleet: &Fleet) -> bool {
    const FAMILIES_OF_ROOTS: u32 = 18;
    fleet.cells.high_water().0 > FAMILIES_OF_ROOTS
}

#[test]
fn the_roster_finds_an_id_while_its_shard_grows_and_gives_each_one_slot() {
    fn add_all((roster, keys): &(Roster, Vec<Key>)) {
        keys.iter().for_each(|key| assert!(roster.holds(roster.find_or_add(key).unwrap(), key)));
    }
    explore(
        || {
            let roster = Roster::default();
            let ids = (0..).map(|n| format!("an id of three words {n}"));
            let ids = ids.filter(|id| roster.hash(id.as_bytes()).shard() == 0);
            let keys: Vec<Key> = ids.take(8).map(Key::new).collect();
            keys[..5].iter().for_each(|key| assert!(roster.find_or_add(key).is_some()));
            (roster, keys)
        },
        &[add_all, add_all, |(roster, keys)| {
            assert!(keys[..5].iter().all(|key| roster.find(key).is_some()))
        }],
        |(roster, keys)| {
            let slots = BTreeSet::from_iter(keys.iter().map(|key| roster.find(key).unwrap()));
            assert_eq!((slots.len(), roster.slots().len()), (8, 8));
        },
    );
}

#[test]
fn a_slot_that_passes_to_another_courier_is_never_read_or_locked_as_a_mixture() {
    const OLD: u64 = 11_111_111_111_111_111_111;
    const NEW: u64 = 2_222_222_222_222_222_222;
    explore(
        || {
            let fleet = fleet();
            put(&fleet, OLD, point(1.0, 0.0), FREE);
            fleet
        },
        &[
            |fleet| {
                forget(fleet, &OLD.into());
                put(fleet, NEW, point(2.0, 0.0), 3 * FREE);
            },
            |fleet| {
                let read = || {
                    fleet.read(Slot(0), |standing, record| {
                        record.fix().filter(|_| standing.is_known())
                    })
                };
                for (id, standing, fix) in (0..3).filter_map(|_| read()) {
                    let seen = (id, standing.version(), fix.point.lat());
                    assert!(
                        [(OLD.into(), 1, 1.0), (NEW.into(), 3, 2.0)].contains(&seen),
                        "{seen:?}"
                    );
                }
            },
            |fleet| {
                assert!(fleet.lock_known(&OLD.into()).is_none_or(|it| it.id() == Some(OLD.into())))
            },
        ],
        |fleet| assert_eq!(everybody(fleet), [Id::from(NEW)]),
    );
}

#[test]
fn a_record_never_shows_an_old_position_as_fresh() {
    explore(
        || {
            let record = Record::default();
            record.set_fix(TimedPoint { point: point(1.0, 0.0), at: 1 });
            record
        },
        &[
            |record: &Record| record.set_fix(TimedPoint { point: point(2.0, 0.0), at: 2 }),
            |record| assert!(record.fix().is_some_and(|fix| fix.point.lat() >= fix.at as f64)),
        ],
        |_| {},
    );
}

#[test]
fn a_scan_sees_an_entry_that_stays_while_blocks_are_added_emptied_and_reused() {
    type Shared = (Blocks, [Chain; 2], Vec<EntryId>);
    fn churn((blocks, chains, _): &Shared, chain: usize) {
        let entry = blocks.add(&mut chains[chain].lock(), 0, Slot(99), point(0.0, 0.0));
        blocks.remove(&mut chains[chain].lock(), entry);
    }
    explore::<Shared>(
        || {
            let (blocks, chains): (Blocks, [Chain; 2]) = Default::default();
            let add = |n| blocks.add(&mut chains[0].lock(), 0, Slot(n), point(0.0, 0.0));
            let entries = (0..16).map(add).collect();
            (blocks, chains, entries)
        },
        &[
            |shared| {
                churn(shared, 0);
                shared.0.remove(&mut shared.1[0].lock(), shared.2[0]);
            },
            |shared| (0..2).for_each(|_| churn(shared, 1)),
            |(blocks, chains, _)| {
                let mut seen = BTreeSet::new();
                blocks.scan(&chains[0], |slot, _| seen.extend([slot.0]));
                assert!((1..16).all(|slot| seen.contains(&slot)), "{seen:?}");
            },
        ],
        |(_, chains, _)| assert!(chains[0].lock().len() == 15 && chains[1].is_empty()),
    );
}

#[test]
fn a_search_finds_a_courier_who_changes_cell_once() {
    fn search(fleet: &Fleet) {
        let mut found = everybody(fleet);
        found.sort();
        assert_eq!(found, [0, 1, 2].map(Id::from));
    }
    explore(
        || {
            let fleet = fleet();
            (0..)
                .zip([0.0, 60.0, 120.0])
                .for_each(|(n, lng)| put(&fleet, n, point(0.0, lng), FREE));
            fleet
        },
        &[
            |fleet| put(fleet, 2, point(0.0, 0.1), FREE),
            |fleet| put(fleet, 0, point(0.0, 120.0), FREE),
            search,
        ],
        search,
    );
}

#[test]
fn a_search_misses_nobody_while_a_cell_subdivides() {
    explore(
        || crowd(63),
        &[
            |fleet| put(fleet, 63, point(2.2, -5.2), FREE),
            |fleet| put(fleet, 0, point(3.9, -3.9), FREE),
            |fleet| {
                let found = everybody(fleet);
                assert!(
                    (0..63).all(|n| found.iter().filter(|id| **id == Id::from(n)).count() == 1)
                );
            },
        ],
        |fleet| assert!(everybody(fleet).len() == 64 && has_subdivided(fleet)),
    );
}

#[test]
fn a_courier_who_enters_a_cell_as_it_is_pruned_is_not_lost() {
    explore(
        || {
            let fleet = crowd(64);
            assert!(has_subdivided(&fleet));
            (0..64).for_each(|n| forget(&fleet, &n.into()));
            fleet
        },
        &[Fleet::prune, |fleet| put(fleet, 100, point(2.2, -5.2), FREE)],
        |fleet| assert_eq!(everybody(fleet), [Id::from(100)]),
    );
}

#[test]
fn a_ping_during_a_save_is_saved_then_or_next_time() {
    fn save((fleet, saved): &(Fleet, Mutex<Timestamp>)) {
        for trace in fleet.take_unsaved().map(|slot| fleet.lock(slot).trace()) {
            *saved.lock() = trace.event_ts;
        }
    }
    explore(
        || {
            let shared = (crowd(1), Mutex::new(Timestamp::from_unix_ms(-1)));
            save(&shared);
            shared
        },
        &[
            |shared| (0..2).for_each(|_| save(shared)),
            |(fleet, _)| {
                let trace = Trace {
                    event_ts: Timestamp::from_unix_ms(9),
                    heard_at: 0,
                    fix: None,
                    run: None,
                };
                fleet
                    .lock(Slot(0))
                    .commit(Trace { event_ts: Timestamp::from_unix_ms(8), ..trace }, 0);
                fleet.lock(Slot(0)).commit(trace, 0);
            },
        ],
        |shared| {
            save(shared);
            assert_eq!(shared.1.lock().unix_ms(), 9);
        },
    );
}
