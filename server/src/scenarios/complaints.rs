//! What a driver who complains can be told, and giving a place back.

use hexrank_protocol::{
    AreaHistory, BaseStatus, BlockCourier, Code, EventKind, FreezeExpiry, PauseArea, Ping,
    PlaceState, Reason, Reinstate, RemoveMember, ThawExpiry, UpdateCourier, WhyNot,
};
use serde_json::{Value, json};

use super::{FAR, IN, LOT, World, boxed, id, signed, time};

impl World {
    fn why_not(&mut self, courier: &str) -> WhyNot {
        self.place(courier).why_not.unwrap()
    }

    fn last_departure(&mut self, courier: &str) -> Value {
        json!(self.place(courier).last_departure)
    }

    fn reinstate(&mut self, courier: &str) -> u32 {
        self.operate::<Reinstate>(json!({ "area_id": "L", "courier_id": courier }))
            .position
            .unwrap()
    }
}

#[test]
fn a_place_says_why_its_courier_is_in_no_queue() {
    let mut world = World::with_queue(&["member", "barred", "blocked", "busy"]);
    world.load(boxed(
        "M",
        [37.619, -122.387, 37.621, -122.385],
        json!({ "required_tags": "taxi" }),
    ));
    world.operate::<RemoveMember>(json!({ "area_id": "L", "courier_id": "barred" }));
    world.operate::<BlockCourier>(json!({ "courier_id": "blocked" }));
    world.at(6.0).report("busy", BaseStatus::OnTrip);
    world.fix("outside", (37.7, -122.4));
    world.fix("dwelling", IN);
    world.fix("untagged", FAR);
    world.fix("no fix", (0.0, 0.0));
    world.send(world.ping("vague").at(IN.0, IN.1).accuracy_m(101.0));
    world.send(Ping::new(id("slow"), time(-25.0)).at(IN.0, IN.1));
    world.ok::<UpdateCourier>(json!({ "courier_id": "never heard" }));
    for (courier, expected) in [
        ("barred", WhyNot::Barred),
        ("blocked", WhyNot::Blocked),
        ("busy", WhyNot::NotAvailable),
        ("outside", WhyNot::Outside),
        ("dwelling", WhyNot::Dwelling),
        ("untagged", WhyNot::MissingTags),
        ("no fix", WhyNot::Inaccurate),
        ("vague", WhyNot::Inaccurate),
        ("slow", WhyNot::Late),
        ("never heard", WhyNot::Silent),
    ] {
        assert_eq!(world.why_not(courier), expected, "{courier}");
    }
    assert_eq!(world.place("member").why_not, None);
    assert_eq!(world.place("untagged").seen_in, Some(id("M")));

    world.at(7.0).fix("vague", IN);
    assert_eq!(world.why_not("vague"), WhyNot::Dwelling);
    let kept = world.at(37.0).place("member");
    assert_eq!((kept.state, kept.why_not), (PlaceState::Kept, Some(WhyNot::Silent)));
    world.send(Ping::new(id("member"), time(-3600.0)).at(IN.0, IN.1));
    assert_eq!(world.why_not("member"), WhyNot::Late);
    world.operate::<PauseArea>(json!({ "area_id": "L" }));
    assert_eq!(world.why_not("vague"), WhyNot::Paused);
}

#[test]
fn a_departure_carries_its_fix_or_its_silence() {
    let mut world = World::with_queue(&["driver", "silent"]);
    world.at(10.0).fix("driver", FAR);
    world.at(30.0);
    world.send(world.ping("driver").at(FAR.0, FAR.1).accuracy_m(8.0));
    // Three thousandths of a degree of latitude are 333.6 m.
    let fix = json!({ "lat": FAR.0, "lng": FAR.1, "accuracy_m": 8.0, "outside_m": 333.6 });
    assert_eq!(world.last_departure("driver")["evidence"], fix);
    assert_eq!(world.at(36.0).last_departure("silent")["evidence"], json!({ "silent_s": 30 }));
}

#[test]
fn a_parked_member_who_is_taken_over_is_told_by_which_area() {
    let mut world = World::with_queue(&["a"]);
    world.load(boxed("rank", LOT, json!({ "priority": 1 })));
    world.stay(&["a"], IN, 15.0);
    assert_eq!(world.story(), ["a left L: taken_over at 15", "a joined rank: dwelled at 15"]);
    let departure = world.last_departure("a");
    assert_eq!(
        (&departure["other_area_id"], &departure["evidence"]["outside_m"]),
        (&json!("rank"), &json!(0.0))
    );
}

#[test]
fn a_kept_place_that_runs_out_is_in_the_history_and_a_freeze_puts_that_off() {
    let mut world = World::with_queue(&["a"]);
    world.at(100.0).operate::<FreezeExpiry>(json!({}));
    world.at(400.0).operate::<ThawExpiry>(json!({}));
    assert_eq!(world.at(635.0).place("a").state, PlaceState::Kept);
    assert_eq!(world.at(636.0).place("a").state, PlaceState::NotQueued);
    let event = world.ok::<AreaHistory>(json!({ "area_id": "L" })).items.pop().unwrap();
    assert_eq!(
        (event.kind, event.reason, event.at),
        (EventKind::Forfeited, Reason::Expired, time(635.0))
    );
    world.restart(10.0, "");
    assert!(world.at(2000.0).events().is_empty(), "it ran out twice");
}

fn queue_of_three() -> World {
    let mut world = World::with_lot(json!({ "dwell_s": 0, "exit_grace_s": 0 }));
    for (seconds, courier) in [(1.0, "a"), (2.0, "b"), (3.0, "c")] {
        world.at(seconds).fix(courier, IN);
    }
    world
}

#[test]
fn a_reinstated_courier_stands_where_its_time_of_joining_belongs() {
    let mut world = queue_of_three();
    world.at(4.0).fix("b", FAR);
    assert_eq!((world.reinstate("b"), world.place("b").joined_at), (2, Some(time(2.0))));
    let event = world.events().pop().unwrap();
    assert_eq!((event.reason, &json!(event)["by"]["author"]), (Reason::Reinstated, &json!("ops")));

    // Mostly the driver has joined again at the tail by the time of the complaint.
    world.at(5.0).fix("a", FAR);
    world.at(6.0).fix("a", IN);
    assert_eq!(world.queue("L"), "b c a");
    assert_eq!([world.reinstate("a"), world.reinstate("a")], [1, 1]);
    world.operate::<Reinstate>(json!({ "area_id": "L", "courier_id": "c", "position": 1 }));
    assert_eq!(world.queue("L"), "c a b");
}

#[test]
fn reinstating_lifts_a_bar_and_counts_silence_afresh_but_overrides_no_live_fact() {
    let mut world = queue_of_three();
    world.operate::<RemoveMember>(json!({ "area_id": "L", "courier_id": "a" }));
    world.at(4.0).report("b", BaseStatus::OnTrip);
    world.fix("stranger", FAR);
    let mut refusal = |courier| {
        world.refused::<Reinstate>(signed(json!({ "area_id": "L", "courier_id": courier })))
    };
    assert_eq!(
        ["b", "stranger", "nobody"].map(&mut refusal),
        [Code::CourierUnavailable, Code::NotQueued, Code::NotFound]
    );

    assert_eq!(world.at(1000.0).reinstate("a"), 1);
    assert_eq!(world.at(1030.0).queue("L"), "a");
    assert_eq!(world.at(1031.0).place("a").state, PlaceState::Kept);
}
