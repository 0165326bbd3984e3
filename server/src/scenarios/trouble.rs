//! The server's own trouble costs nobody a place.

use hexrank_protocol::BaseStatus::Offline;
use hexrank_protocol::{
    AcquireLease, Code, GetArea, GetLease, ListEvents, Millis, Ping, PingResult, Reply, Request,
    SetCounter, Status, Timestamp,
};
use serde_json::json;

use super::{APPLIED, FAR, IN, NOTHING, World, id, op, time};

#[test]
fn after_a_restart_silence_starts_afresh_and_the_downtime_uses_up_nothing() {
    let mut world = World::with_queue(&["kept", "member"]);
    world.at(30.0).fix("member", IN);
    world.at(50.0).ok::<AcquireLease>(json!({ "name": "zone", "holder": "a", "ttl_s": 60 }));
    world.restart(3600.0, "");
    assert_eq!(world.ok::<GetLease>(json!({ "name": "zone" })).expires_at, time(3710.0));
    assert_eq!(world.at(3680.0).story(), NOTHING);
    world.at(3681.0).fix("kept", IN);
    assert_eq!(
        world.story(),
        ["member left L: expired at 3680", "kept joined L: restored at 3681"]
    );
}

#[test]
fn a_spell_of_trouble_extends_silence_and_kept_places() {
    let mut world = World::with_queue(&["kept", "member"]);
    world.at(30.0).fix("member", IN);
    world.at(40.0).story();
    world.fleet().clock.note_trouble(40_000, 1_040_000);
    assert_eq!(world.at(1070.0).story(), NOTHING);
    world.at(1335.0).fix("kept", IN);
    assert_eq!(
        world.story(),
        ["member left L: expired at 1070", "kept joined L: restored at 1335"]
    );
}

#[test]
fn a_wall_clock_that_leaps_neither_empties_a_queue_nor_stops_expiry() {
    for leap_ms in [86_400_000, -86_400_000] {
        let mut world = World::with_queue(&["a"]);
        world.now.wall = Timestamp::from_unix_ms(world.now.wall.unix_ms() + leap_ms);
        let leap_s = leap_ms as f64 / 1e3;
        assert_eq!(world.at(leap_s + 35.0).queue("L"), "a");
        assert_eq!(world.at(leap_s + 36.0).queue("L"), "");
    }
}

#[test]
fn a_full_disk_refuses_decisions_without_a_trace_and_keeps_the_rest_going() {
    let mut world = World::with_queue(&["a"]);
    world.disk_is_full = true;
    world.at(6.0).fix("a", (37.6161, -122.386));
    let sign_off = Ping::new(id("a"), time(7.0)).at(FAR.0, FAR.1).status(Offline);
    assert_eq!(
        [world.send(sign_off.clone()), world.send(world.ping("new"))],
        [PingResult::Busy; 2]
    );
    assert_eq!(
        world.refused::<SetCounter>(json!({ "counter_id": "c", "limit": 1 })),
        Code::Unavailable
    );
    assert_eq!(
        (world.queue("L"), world.courier("a").position.unwrap().lat),
        ("a".to_owned(), 37.6161)
    );

    world.disk_is_full = false;
    assert_eq!(world.send(sign_off), APPLIED);
    assert_eq!(world.courier("a").status, Status::Offline);
}

#[test]
fn pings_are_shed_before_commands() {
    let mut world = World::configured("[limits]\nbacklog = 4");
    let pings = (0..3).map(|n| Request::from(Ping::new(n, time(0.0))));
    let commands =
        (0..3).map(|_| op::<SetCounter>(json!({ "counter_id": "c", "limit": 1 })).into());
    let replies =
        world.at(9.0).pipeline(pings.chain(commands).map(|request| (request, Default::default())));
    assert_eq!(replies[..3], [APPLIED, APPLIED, PingResult::Busy].map(Reply::from));
    assert!(
        matches!(&replies[3..], [Reply::Counter(_), Reply::Counter(_), Reply::Refused(last)] if last.code == Code::Overloaded)
    );
    assert_eq!(world.fleet().clock.troubled_at(), 9000);
}

#[test]
fn changed_defaults_apply_from_the_restart_on() {
    let mut world = World::with_queue(&["a"]);
    world.restart(0.0, "[areas]\nheartbeat_s = 100\n[couriers]\nmax_jobs = 2");
    assert_eq!(
        world.ok::<GetArea>(json!({ "area_id": "L" })).policy.heartbeat,
        Some(Millis::from_secs(100))
    );
    assert_eq!(world.courier("a").max_jobs, 2);
    assert_eq!(world.at(200.0).story(), ["a left L: expired at 105"]);
}

#[test]
fn old_events_are_dropped_and_a_reader_is_told_how_many() {
    let mut world = World::configured("[remember]\nevents_kb = 32");
    (0..5000).for_each(|n| assert_eq!(world.send(Ping::new(n, time(0.0))), APPLIED));
    let kept = world.ok::<ListEvents>(json!({ "after": 10, "limit": 5000 }));
    assert!((300..1500).contains(&kept.events.len()), "{}", kept.events.len());
    assert!(kept.events.iter().map(|event| event.seq).eq(11 + kept.missed..=5000));
    let latest = world.ok::<ListEvents>(json!({ "after": 4998 }));
    assert_eq!((latest.events.len(), latest.missed, latest.event_seq), (2, 0, 5000));
}
