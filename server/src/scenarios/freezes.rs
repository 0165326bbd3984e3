use hexrank_protocol::{Actor, EventKind, FreezeExpiry, GetExpiry, ReserveNext, ThawExpiry};
use serde_json::json;

use super::{FAR, IN, NOTHING, World, time};

/// Starts a world with this many couriers, of whom `a` and `b` are queued. All were last heard from
/// at 5 s.
fn fleet(size: u32) -> World {
    let mut world = World::with_queue(&["a", "b"]);
    (2..size).for_each(|n| world.fix(&format!("c{n}"), FAR));
    world
}

#[test]
fn a_freeze_outlasts_a_restart_and_silence_counts_from_the_thaw() {
    let mut world = World::with_queue(&["a"]);
    world.operate::<FreezeExpiry>(json!({}));
    world.at(500.0).restart(0.0, "");
    assert_eq!(world.at(1000.0).ok::<GetExpiry>(json!({})).frozen_at, Some(time(5.0)));
    assert!(!world.operate::<ThawExpiry>(json!({})).frozen);
    assert_eq!(world.at(2000.0).story(), ["a left L: expired at 1030"]);
}

#[test]
fn a_freeze_with_a_life_ends_by_itself_and_kept_places_last_through_it() {
    let mut world = World::with_queue(&["a", "b"]);
    world.at(30.0).fix("b", IN);
    world.at(40.0).operate::<FreezeExpiry>(json!({ "ttl_s": 1000 }));
    world.at(1300.0).fix("a", IN);
    assert_eq!(
        world.story(),
        ["a left L: expired at 35", "b left L: expired at 1070", "a joined L: restored at 1300"]
    );
}

#[test]
fn a_reservation_lapses_in_a_freeze_and_is_no_miss() {
    let mut world = World::with_policy(json!({ "max_misses": 1 }), &["a"]);
    world.ok::<ReserveNext>(json!({ "area_id": "L" }));
    world.operate::<FreezeExpiry>(json!({}));
    assert_eq!(world.at(100.0).queue("L"), "a");
}

#[test]
fn a_wholly_silent_fleet_of_over_a_thousand_freezes_expiry_until_the_next_ping() {
    let mut world = fleet(1001);
    assert_eq!(world.at(600.0).ok::<GetExpiry>(json!({})).by, Some(Actor::Server));
    assert_eq!(world.story(), NOTHING);
    world.fix("b", IN);
    world.at(625.0).fix("b", IN);
    let events = world.at(640.0).events();
    let told: Vec<_> = events.iter().map(|event| (event.kind, event.at)).collect();
    assert_eq!(told, [(EventKind::Expiry, time(600.0)), (EventKind::Left, time(630.0))]);
    assert_eq!(world.queue("L"), "b");
}

#[test]
fn a_smaller_fleet_or_a_single_voice_freezes_nothing() {
    assert_eq!(fleet(1000).at(36.0).queue("L"), "");
    let mut world = fleet(1001);
    world.at(25.0).fix("c2", FAR);
    assert_eq!(world.at(36.0).queue("L"), "");
}

#[test]
fn a_ping_does_not_end_an_operators_freeze() {
    let mut world = fleet(1001);
    world.at(100.0).operate::<FreezeExpiry>(json!({}));
    world.at(101.0).fix("c2", FAR);
    assert_eq!(world.at(500.0).queue("L"), "a b");
}

#[test]
fn couriers_who_are_offline_or_long_gone_make_no_large_fleet() {
    let mut world = fleet(1001);
    world.at(6.0).report("c2", hexrank_protocol::BaseStatus::Offline);
    assert_eq!(world.at(40.0).queue("L"), "");

    let mut world = fleet(1001);
    for step in 1..20 {
        world.at(20.0 * f64::from(step)).fix("a", IN);
    }
    assert_eq!(world.at(500.0).queue("L"), "");
}

#[test]
fn a_reservation_made_in_an_outage_is_no_miss() {
    let mut world = World::with_policy(json!({ "max_misses": 1 }), &["a"]);
    (0..1000).for_each(|n| world.fix(&format!("c{n}"), FAR));
    world.at(6.0).ok::<ReserveNext>(json!({ "area_id": "L" }));
    assert_eq!(world.at(17.0).queue("L"), "a");
    world.restart(60.0, "");
    assert_eq!(world.ok::<GetExpiry>(json!({})).frozen_at, Some(time(16.0)));
}
