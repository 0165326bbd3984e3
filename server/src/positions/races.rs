//! Each lock-free structure of the position plane, under shuttle.

use std::collections::BTreeSet;

use hexrank_engine::Slot;
use hexrank_protocol::{Id, Status, Timestamp};
use parking_lot::Mutex;

use super::blocks::{Blocks, Chain, Entry, EntryId, Occupancy, each_bit};
use super::cells::MAX_CELL_COURIERS;
use super::search_keys::{SearchKeys, Selector};
use super::tests::{BUSY, FREE, forget, having, nearest, nearest_matching, put, put_tagged};
use super::{CourierRecord, Key, PositionStore, PositionUpdate, Roster, TimedPoint};
use crate::sphere::Point;
use crate::sync::{self, explore};

fn point(lat: f64, lng: f64) -> Point {
    Point::new(lat, lng).unwrap()
}

fn store() -> PositionStore {
    PositionStore::new(Default::default())
}

/// Returns every courier, nearest to (0, 0) first.
fn everybody(store: &PositionStore) -> Vec<Id> {
    nearest(store, point(0.0, 0.0), 3e7, 1000).into_iter().map(|(id, _)| id).collect()
}

/// A cell has room for this many couriers, and one more makes it subdivide.
const FULL: u64 = MAX_CELL_COURIERS as u64;

/// Places this many couriers on a grid of 55 by 28 km in one cell of the top level.
fn crowd(count: u64) -> PositionStore {
    let store = store();
    (0..count).for_each(|n| {
        put(&store, n, point(0.5 + (n / 8) as f64 / 4.0, -7.0 + (n % 8) as f64 / 2.0), FREE)
    });
    store
}

fn has_subdivided(store: &PositionStore) -> bool {
    const FAMILIES_OF_ROOTS: u32 = 18;
    store.cells.high_water().0 > FAMILIES_OF_ROOTS
}

#[test]
fn the_roster_finds_an_id_while_its_shard_grows_and_gives_each_one_slot() {
    fn keys_of(ids: &[String]) -> impl Iterator<Item = Key<'_>> {
        ids.iter().map(|id| Key::new(id.as_bytes()))
    }
    fn add_all((roster, keys): &(Roster, Vec<String>)) {
        keys_of(keys).for_each(|key| assert!(roster.holds(roster.find_or_add(key).unwrap(), key)));
    }
    explore(
        || {
            let roster = Roster::default();
            let ids = (0..).map(|n| format!("an id of three words {n}"));
            let ids = ids.filter(|id| roster.hash(Key::new(id.as_bytes())).shard() == 0);
            let keys: Vec<String> = ids.take(8).collect();
            keys_of(&keys[..5]).for_each(|key| assert!(roster.find_or_add(key).is_some()));
            (roster, keys)
        },
        &[add_all, add_all, |(roster, keys)| {
            assert!(keys_of(&keys[..5]).all(|key| roster.find(key).is_some()))
        }],
        |(roster, keys)| {
            let slots = BTreeSet::from_iter(keys_of(keys).map(|key| roster.find(key).unwrap()));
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
            let store = store();
            put(&store, OLD, point(1.0, 0.0), FREE);
            store
        },
        &[
            |store| {
                forget(store, &OLD.into());
                put(store, NEW, point(2.0, 0.0), 3 * FREE);
            },
            |store| {
                let read = || {
                    store.read(Slot(0), |packed_status, record| {
                        record.fix().filter(|_| packed_status.is_known())
                    })
                };
                for (id, packed_status, fix) in (0..3).filter_map(|_| read()) {
                    let seen = (id, packed_status.version(), fix.point.lat());
                    assert!(
                        [(OLD.into(), 1, 1.0), (NEW.into(), 3, 2.0)].contains(&seen),
                        "{seen:?}"
                    );
                }
            },
            |store| {
                assert!(
                    store
                        .lock_known(&OLD.into(), Some(Slot(0)))
                        .is_none_or(|courier| courier.id() == Some(OLD.into()))
                )
            },
        ],
        |store| assert_eq!(everybody(store), [Id::from(NEW)]),
    );
}

#[test]
fn a_record_never_shows_an_old_position_as_fresh() {
    explore(
        || {
            let record = CourierRecord::default();
            record.set_fix(TimedPoint { point: point(1.0, 0.0), at: 1 });
            record
        },
        &[
            |record: &CourierRecord| record.set_fix(TimedPoint { point: point(2.0, 0.0), at: 2 }),
            |record| assert!(record.fix().is_some_and(|fix| fix.point.lat() >= fix.at as f64)),
        ],
        |_| {},
    );
}

#[test]
fn a_scan_sees_an_entry_that_stays_while_blocks_are_added_emptied_and_reused() {
    type Shared = (Blocks, [(sync::AtomicU32, sync::Mutex<Occupancy>); 2], Vec<EntryId>);
    const AVAILABLE: SearchKeys = SearchKeys { flags: 1, tags: 0 };
    fn chain((_, chains, _): &Shared, number: usize) -> Chain<'_> {
        Chain { first: &chains[number].0, occupancy: &chains[number].1 }
    }
    fn add(shared: &Shared, number: usize, slot: u32) -> EntryId {
        let entry = Entry { slot: Slot(slot), point: point(0.0, 0.0), search_keys: AVAILABLE };
        shared.0.add(&mut chain(shared, number).lock(), 0, entry)
    }
    fn churn(shared: &Shared, number: usize) {
        let entry = add(shared, number, 99);
        shared.0.remove(&mut chain(shared, number).lock(), entry, AVAILABLE);
    }
    explore::<Shared>(
        || {
            let mut shared = Shared::default();
            shared.2 = (0..16).map(|slot| add(&shared, 0, slot)).collect();
            shared
        },
        &[
            |shared| {
                churn(shared, 0);
                shared.0.remove(&mut chain(shared, 0).lock(), shared.2[0], AVAILABLE);
            },
            |shared| (0..2).for_each(|_| churn(shared, 1)),
            |shared| {
                let (mut seen, everybody) =
                    (BTreeSet::new(), Selector::new(Status::ALL, 0, None, 0));
                shared.0.select(chain(shared, 0), everybody, |block, selected| {
                    seen.extend(each_bit(selected).map(|at| block.slot(at).0));
                });
                assert!((1..16).all(|slot| seen.contains(&slot)), "{seen:?}");
            },
        ],
        |shared| assert!(chain(shared, 0).lock().len() == 15 && chain(shared, 1).is_empty()),
    );
}

/// The summaries of this subdivided cell still hold a tag, though nobody has it any more.
fn crowd_with_stale_tag() -> PositionStore {
    let store = crowd(FULL + 1);
    store.tidy();
    put_tagged(&store, 0, point(0.5, -7.0), FREE, 1);
    put(&store, 0, point(0.5, -7.0), BUSY);
    store
}

/// With no search among the threads, far more schedules switch between reading a summary and writing it.
#[test]
fn tidying_takes_no_tag_out_of_a_summary_that_is_gaining_it() {
    explore(
        crowd_with_stale_tag,
        &[|store| put_tagged(store, 7, point(0.5, -3.5), FREE, 1), PositionStore::tidy],
        |store| {
            let (found, _) = nearest_matching(store, point(0.0, 0.0), 3e7, 9, &having(&[], 1));
            assert_eq!(Vec::from_iter(found.into_iter().map(|(id, _)| id)), [Id::from(7)]);
        },
    );
}

#[test]
fn a_tag_is_found_as_soon_as_it_is_published_while_others_publish_it_and_the_index_is_tidied() {
    fn tag_and_find(store: &PositionStore, number: u64) {
        put_tagged(store, number, point(0.5, -7.0 + number as f64 / 2.0), FREE, 1);
        let (found, _) = nearest_matching(store, point(0.0, 0.0), 3e7, 9, &having(&[], 1));
        assert!(found.iter().any(|(id, _)| *id == Id::from(number)), "{found:?}");
    }
    explore(
        crowd_with_stale_tag,
        &[
            |store| tag_and_find(store, 1),
            |store| tag_and_find(store, 2),
            |store| tag_and_find(store, 7),
            PositionStore::tidy,
        ],
        |store| {
            store.tidy();
            assert_eq!(
                nearest_matching(store, point(0.0, 0.0), 3e7, 9, &having(&[], 1)).0.len(),
                3
            );
        },
    );
}

#[test]
fn a_search_finds_a_courier_who_changes_cell_once() {
    fn search(store: &PositionStore) {
        let mut found = everybody(store);
        found.sort();
        assert_eq!(found, [0, 1, 2].map(Id::from));
    }
    explore(
        || {
            let store = store();
            (0..)
                .zip([0.0, 60.0, 120.0])
                .for_each(|(n, lng)| put(&store, n, point(0.0, lng), FREE));
            store
        },
        &[
            |store| put(store, 2, point(0.0, 0.1), FREE),
            |store| put(store, 0, point(0.0, 120.0), FREE),
            search,
        ],
        search,
    );
}

#[test]
fn a_courier_who_steps_into_a_neighbouring_cell_as_it_is_pruned_is_not_lost() {
    explore(
        || {
            // Everybody else is in one spot, so the cells around it subdivide many times.
            let store = store();
            (0..=FULL).for_each(|n| put(&store, n, point(2.2, -5.2), FREE));
            put(&store, 0, point(2.2, -5.199), FREE);
            (1..=FULL).for_each(|n| forget(&store, &n.into()));
            store
        },
        &[
            PositionStore::tidy,
            |store| put(store, 0, point(2.2, -5.2), FREE),
            |store| assert_eq!(everybody(store), [Id::from(0)]),
        ],
        |store| {
            store.tidy();
            assert_eq!(nearest(store, point(2.2, -5.2), 1.0, 9).len(), 1);
        },
    );
}

#[test]
fn a_search_misses_nobody_while_a_cell_subdivides() {
    explore(
        || crowd(FULL),
        &[
            |store| put(store, FULL, point(2.2, -5.2), FREE),
            |store| put(store, 0, point(3.9, -3.9), FREE),
            |store| {
                let found = everybody(store);
                assert!(
                    (0..FULL).all(|n| found.iter().filter(|id| **id == Id::from(n)).count() == 1)
                );
            },
        ],
        |store| assert!(everybody(store).len() as u64 == FULL + 1 && has_subdivided(store)),
    );
}

#[test]
fn a_courier_who_enters_a_cell_as_it_is_pruned_is_not_lost() {
    explore(
        || {
            let store = crowd(FULL + 1);
            assert!(has_subdivided(&store));
            (0..=FULL).for_each(|n| forget(&store, &n.into()));
            store
        },
        &[PositionStore::tidy, |store| put(store, 1000, point(2.2, -5.2), FREE)],
        |store| assert_eq!(everybody(store), [Id::from(1000)]),
    );
}

#[test]
fn a_ping_during_a_save_is_saved_then_or_next_time() {
    fn save((store, saved): &(PositionStore, Mutex<Timestamp>)) {
        for update in store.take_unsaved().map(|slot| store.lock(slot).last_update()) {
            *saved.lock() = update.event_ts;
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
            |(store, _)| {
                let update = PositionUpdate::without_fix(Timestamp::from_unix_ms(9), 0);
                store
                    .lock(Slot(0))
                    .commit(PositionUpdate { event_ts: Timestamp::from_unix_ms(8), ..update }, 0);
                store.lock(Slot(0)).commit(update, 0);
            },
        ],
        |shared| {
            save(shared);
            assert_eq!(shared.1.lock().unix_ms(), 9);
        },
    );
}
