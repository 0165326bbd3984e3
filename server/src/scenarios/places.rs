use hexrank_protocol::BaseStatus::{Available, OnTrip};
use hexrank_protocol::{
    AreaHistory, Code, CourierHistory, Event, ExportQueue, Millis, MoveMember, PlaceState, Queue,
    Reason, RemoveMember,
};
use serde_json::json;

use super::{FAR, IN, LOT, World, boxed, time};

fn told(events: Vec<Event>) -> Vec<String> {
    events.iter().map(|event| format!("{}: {}", event.kind, event.reason)).collect()
}

/// Couriers `0` and up, in order, who never expire.
fn long_queue(len: u32) -> World {
    let mut world = World::with_lot(json!({ "dwell_s": 0, "heartbeat_s": 1e6 }));
    let pings =
        (0..len).map(|n| (world.ping(&n.to_string()).at(IN.0, IN.1).into(), Default::default()));
    let pings: Vec<_> = pings.collect();
    for batch in pings.chunks(10_000) {
        world.pipeline(batch.to_vec());
    }
    world
}

#[test]
fn a_courier_learns_its_place_and_why_it_lost_it() {
    let mut world = World::with_policy(json!({ "max_length": 2 }), &["a", "b", "c"]);
    let places =
        ["b", "c"].map(|courier| world.place(courier)).map(|place| (place.state, place.position));
    assert_eq!(places, [(PlaceState::Waiting, Some(2)), (PlaceState::Waitlisted, Some(1))]);
    world.at(40.0).restart(0.0, "");
    let place = world.place("a");
    assert_eq!((place.state, place.kept_until), (PlaceState::Kept, Some(time(335.0))));
    let place = world.at(335.001).place("a");
    let departure = place.last_departure.unwrap();
    assert_eq!(
        (place.state, departure.reason, departure.position),
        (PlaceState::NotQueued, Reason::Expired, Some(1))
    );
}

#[test]
fn the_wait_is_estimated_from_the_pace_of_those_ahead() {
    let mut world = long_queue(20);
    world.at(60.0).report("0", OnTrip);
    assert_eq!(world.place("9").estimated_wait, None);
    (1..5).for_each(|n| world.at(60.0 + 60.0 * f64::from(n)).report(&n.to_string(), OnTrip));
    world.operate::<RemoveMember>(json!({ "area_id": "L", "courier_id": "19" }));
    world.restart(0.0, "");
    let place = world.place("9");
    assert_eq!((place.position, place.estimated_wait), (Some(5), Some(Millis::from_secs(300))));
    assert_eq!(world.at(9000.0).place("9").estimated_wait, None);
}

#[test]
fn histories_keep_the_latest_through_a_restart_and_a_flood_of_other_events() {
    let config = "[remember]\nevents_kb = 1\ncourier_history = 3\narea_history = 4";
    let mut world = World::configured(config);
    world.load(boxed("L", LOT, json!({ "dwell_s": 0, "on_miss": "tail" })));
    ["a", "b"].iter().for_each(|courier| world.fix(courier, IN));
    world.miss();
    world.at(1.0).report("a", OnTrip);
    world.at(2.0).report("a", Available);
    (0..1000).for_each(|n| world.fix(&format!("c{n}"), FAR));
    world.restart(0.0, config);
    let of_a = world.ok::<CourierHistory>(json!({ "courier_id": "a" })).items;
    assert_eq!(
        told(of_a),
        ["offer: offered", "offer: declined", "member: missed", "left: matched"]
    );
    let in_queues = world.ok::<CourierHistory>(json!({ "courier_id": "a", "queues_only": true }));
    assert_eq!(told(in_queues.items), ["offer: declined", "member: missed", "left: matched"]);
    let first = world.ok::<AreaHistory>(json!({ "area_id": "L", "limit": 3 }));
    let rest = world.ok::<AreaHistory>(json!({ "area_id": "L", "after": first.next }));
    assert_eq!(told(first.items), ["joined: dwelled", "offer: declined", "member: missed"]);
    assert_eq!((told(rest.items), rest.next), (vec!["left: matched".to_owned()], None));
}

#[test]
fn an_export_of_a_hundred_thousand_shows_one_version_while_the_queue_churns() {
    const LEN: u32 = 100_000;
    let mut world = long_queue(LEN);
    let (mut version, mut exported) = (None, Vec::new());
    for (turn, offset) in (1..).zip((0..LEN).step_by(10_000)) {
        let page =
            json!({ "area_id": "L", "queue_version": version, "offset": offset, "limit": 10_000 });
        let Queue { queue_version, couriers, .. } = world.ok::<ExportQueue>(page);
        assert_eq!(*version.get_or_insert(queue_version), queue_version);
        exported.extend(
            couriers.into_iter().map(|member| (member.position, member.courier_id.to_string())),
        );
        world.at(turn.into()).report(&turn.to_string(), OnTrip);
        world.operate::<MoveMember>(
            json!({ "area_id": "L", "courier_id": LEN - turn, "position": 1 }),
        );
    }
    assert!(exported.into_iter().eq((0..LEN).map(|n| (n + 1, n.to_string()))));
    assert_eq!(world.place("50000").position, Some(50_001));
    let late = json!({ "area_id": "L", "queue_version": version });
    assert_eq!(world.at(71.0).refused::<ExportQueue>(late), Code::ExportEnded);
}
