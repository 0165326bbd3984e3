use hexrank_protocol::BaseStatus::{Available, OnTrip};
use hexrank_protocol::{
    Actor, CancelOffer, Code, GrantPass, MoveMember, PauseArea, Reason, ReserveNext, ResumeArea,
    RevokePass,
};
use serde_json::json;

use super::{FAR, IN, LOT, NOTHING, World, boxed, id, signed, time};

const FOUR: [&str; 4] = ["a", "b", "c", "d"];

impl World {
    fn grant(&mut self, courier: &str, ttl_s: u32) {
        self.operate::<GrantPass>(json!({ "area_id": "L", "courier_id": courier, "ttl_s": ttl_s }));
    }

    fn move_to(&mut self, courier: &str, position: u32) {
        self.operate::<MoveMember>(
            json!({ "area_id": "L", "courier_id": courier, "position": position }),
        );
    }

    /// Sends two fixes, 5 s apart.
    fn dwell(&mut self, from_s: f64, couriers: &[&str]) {
        for seconds in [from_s, from_s + 5.0] {
            couriers.iter().for_each(|courier| self.at(seconds).fix(courier, IN));
        }
    }
}

#[test]
fn a_declined_or_lapsed_reservation_costs_what_the_policy_says() {
    for (policy, expected) in [
        (json!({}), "a b c d"),
        (json!({ "on_miss": "back" }), "b a c d"),
        (json!({ "on_miss": "back", "back_places": 2 }), "b c a d"),
        (json!({ "on_miss": "back", "back_places": 9 }), "b c d a"),
        (json!({ "on_miss": "tail" }), "b c d a"),
        (json!({ "on_miss": "tail", "max_misses": 1 }), "b c d"),
    ] {
        let [mut declined, mut lapsed] =
            [(); 2].map(|()| World::with_policy(policy.clone(), &FOUR));
        declined.miss();
        lapsed.ok::<ReserveNext>(json!({ "area_id": "L" }));
        lapsed.at(15.0).restart(1.0, "");
        assert_eq!([declined.queue("L"), lapsed.queue("L")], [expected; 2], "{policy}");
    }
}

#[test]
fn a_cancelled_reservation_or_one_that_lapsed_over_a_restart_is_no_miss() {
    let mut world = World::with_policy(json!({ "max_misses": 1 }), &FOUR);
    world.ok::<ReserveNext>(json!({ "area_id": "L" }));
    world.ok::<CancelOffer>(json!({ "offer_id": 1 }));
    world.ok::<ReserveNext>(json!({ "area_id": "L" }));
    world.at(6.0).restart(0.0, "");
    assert_eq!((world.at(16.0).queue("L"), world.place("a").misses), ("a b c d".into(), 0));
}

#[test]
fn too_many_misses_remove_a_member_until_it_has_been_outside() {
    let mut world = World::with_policy(json!({ "max_misses": 2, "cooldown_s": 0 }), &["a"]);
    world.miss();
    world.restart(0.0, "");
    assert_eq!((world.queue("L"), world.place("a").misses), ("a".into(), 1));
    world.miss();
    world.dwell(6.0, &["a"]);
    assert_eq!(world.story(), ["a left L: missed at 5"]);
    world.at(12.0).fix("a", FAR);
    world.dwell(13.0, &["a"]);
    assert_eq!((world.queue("L"), world.place("a").misses), ("a".into(), 0));
}

#[test]
fn pass_holders_go_ahead_in_the_order_of_their_return_and_once() {
    let mut world = World::with_queue(&["a", "b"]);
    for courier in ["x", "y", "late", "revoked"] {
        world.fix(courier, FAR);
        world.grant(courier, if courier == "late" { 6 } else { 600 });
    }
    world.operate::<RevokePass>(json!({ "area_id": "L", "courier_id": "revoked" }));
    world.restart(0.0, "");
    world.dwell(6.0, &["late", "revoked", "y", "x"]);
    assert_eq!(world.queue("L"), "y x a b late revoked");
    world.at(12.0).report("y", OnTrip);
    world.at(13.0).report("y", Available);
    world.dwell(14.0, &["y"]);
    assert_eq!(world.queue("L"), "x a b late revoked y");
}

#[test]
fn a_pass_waits_for_the_next_join_of_its_own_area() {
    let mut world = World::with_queue(&["a", "b"]);
    world.grant("b", 600);
    world.dwell(40.0, &["a", "b"]);
    assert_eq!((world.queue("L"), world.place("b").passes.len()), ("a b".into(), 1));
    world.load(boxed("M", [37.619, -122.387, 37.621, -122.385], json!({ "dwell_s": 0 })));
    for seconds in [50.0, 70.0] {
        ["a", "b"].iter().for_each(|courier| world.at(seconds).fix(courier, FAR));
    }
    assert_eq!(
        (world.queue("M"), world.place("b").passes[0].expires_at),
        ("a b".into(), time(605.0))
    );
}

#[test]
fn required_tags_decide_who_joins_and_who_stays() {
    let mut world = World::with_lot(json!({ "required_tags": "permit" }));
    for (courier, tags) in
        [("a", &["van"][..]), ("b", &["permit"]), ("c", &["permit", "van"]), ("d", &["permit"])]
    {
        world.send(world.ping(courier).tags(tags.iter().map(|tag| id(tag))));
    }
    world.dwell(1.0, &FOUR);
    assert_eq!((world.queue("L"), world.story().len()), ("b c d".into(), 3));
    world.at(7.0);
    world.send(world.ping("b").at(IN.0, IN.1).tags([]));
    world.load(boxed("L", LOT, json!({ "required_tags": ["van", "permit"] })));
    assert_eq!(world.story(), ["b left L: ineligible at 7", "d left L: ineligible at 7"]);
}

#[test]
fn an_area_that_a_courier_may_not_join_does_not_hide_the_one_beneath() {
    let mut world = World::with_lot(json!({}));
    world.load(boxed("V", LOT, json!({ "required_tags": ["van"], "priority": 1 })));
    world.send(world.ping("van").tags([id("van")]));
    world.dwell(1.0, &["car", "van"]);
    assert_eq!([world.queue("L"), world.queue("V")], ["car", "van"]);
}

#[test]
fn reserve_next_finds_the_first_with_the_tags() {
    let mut world = World::with_queue(&FOUR);
    world.at(6.0);
    for courier in ["d", "c"] {
        world.send(world.ping(courier).tags([id("van")]));
    }
    world.restart(0.0, "");
    assert_eq!(world.ok::<ReserveNext>(json!({ "area_id": "L", "tags": ["van"] })).courier_id, "c");
    assert_eq!(
        world.refused::<ReserveNext>(json!({ "area_id": "L", "tags": ["van", "bus"] })),
        Code::NobodyFree
    );
}

#[test]
fn those_turned_away_are_admitted_in_their_order_of_arrival() {
    let mut world = World::with_policy(json!({ "max_length": 2 }), &["a", "b", "c", "d", "e"]);
    world.restart(0.0, "");
    assert_eq!([world.queue("L"), world.waitlist()], ["a b", "c d e"]);
    assert_eq!(world.courier("c").area_id, None);
    world.at(6.0).report("c", OnTrip);
    world.report("a", OnTrip);
    world.load(boxed("L", LOT, json!({ "max_length": 1 })));
    assert_eq!(
        world.story(),
        ["c left_waitlist L: matched at 6", "a left L: matched at 6", "d joined L: admitted at 6"]
    );
    world.load(boxed("L", LOT, json!({})));
    assert_eq!(world.queue("L"), "b d e");
    assert_eq!(world.read_queue("L").couriers[2].joined_at, time(5.0));
}

#[test]
fn a_full_queue_takes_nobody_but_a_restored_place_or_a_pass_is_first_to_get_in() {
    let mut world = World::with_policy(json!({ "max_length": 1 }), &["a", "b", "c"]);
    world.dwell(25.0, &["b", "c"]);
    world.fix("p", FAR);
    world.grant("p", 600);
    world.dwell(40.0, &["a", "p"]);
    assert_eq!([world.queue("L"), world.waitlist()], ["b", "p a c"]);
}

#[test]
fn the_tail_is_still_ahead_of_the_waitlist() {
    let mut world =
        World::with_policy(json!({ "max_length": 2, "on_miss": "tail" }), &["a", "b", "c"]);
    world.miss();
    world.at(6.0).report("b", OnTrip);
    assert_eq!(world.queue("L"), "a c");
}

#[test]
fn an_operator_moves_a_member_and_the_event_says_who_and_why() {
    let mut world = World::with_queue(&FOUR);
    for (courier, position, expected) in
        [("d", 1, "d a b c"), ("d", 3, "a b d c"), ("a", 99, "b d c a"), ("c", 2, "b c d a")]
    {
        world.move_to(courier, position);
        assert_eq!(world.queue("L"), expected);
    }
    let event = world.events().pop().unwrap();
    let by = Actor::Operator { author: id("ops"), note: "because".into() };
    assert_eq!((event.reason, event.position, event.by), (Reason::Manual, Some(2), by));
    world.dwell(40.0, &["a", "d", "c", "b"]);
    assert_eq!(world.queue("L"), "b c d a", "restored places keep the order given");
    world.fix("outside", FAR);
    for (courier, position, code) in [("outside", 1, Code::NotQueued), ("a", 0, Code::Invalid)] {
        let fields = signed(json!({ "area_id": "L", "courier_id": courier, "position": position }));
        assert_eq!(world.refused::<MoveMember>(fields), code);
    }
}

#[test]
fn an_operators_pause_outlasts_a_reload_and_a_restart() {
    let mut world = World::with_policy(json!({ "max_length": 2 }), &["a", "b", "c"]);
    world.operate::<PauseArea>(json!({ "area_id": "L" }));
    world.load(boxed("L", LOT, json!({ "max_length": 3 })));
    world.restart(0.0, "");
    world.dwell(100.0, &["d"]);
    assert_eq!(world.refused::<ReserveNext>(json!({ "area_id": "L" })), Code::AreaPaused);
    assert_eq!(world.story(), NOTHING);
    world.operate::<ResumeArea>(json!({ "area_id": "L" }));
    assert_eq!(world.at(135.0).queue("L"), "a b c");
    assert_eq!(world.at(135.001).queue("L"), "");
}

#[test]
fn a_move_ahead_of_a_pass_holder_on_the_waitlist_passes_no_member() {
    let mut world = World::with_policy(json!({ "max_length": 3 }), &["a", "b", "c", "w"]);
    world.fix("p", FAR);
    world.grant("p", 60);
    world.dwell(6.0, &["p"]);
    world.move_to("w", 1);
    world.restart(0.0, "");
    world.at(12.0).report("c", OnTrip);
    assert_eq!((world.queue("L"), world.waitlist()), ("a b w".into(), "p".into()));
}

#[test]
fn a_kept_place_is_restored_in_a_pause_and_its_loss_is_on_record() {
    let mut world = World::with_queue(&["a", "b", "c"]);
    world.at(30.0).fix("c", IN);
    world.at(40.0).operate::<PauseArea>(json!({ "area_id": "L" }));
    world.fix("a", IN);
    assert_eq!(world.queue("L"), "a c");
    world.operate::<hexrank_protocol::RemoveMember>(json!({ "area_id": "L", "courier_id": "b" }));
    let lost = world.place("b").last_departure.unwrap();
    assert_eq!((lost.kind.to_string(), lost.reason), ("forfeited".into(), Reason::Manual));
    assert!(matches!(lost.by, Actor::Operator { .. }));
}

#[test]
fn a_reload_that_makes_room_admits_nobody_whom_it_makes_ineligible() {
    let mut world = World::with_policy(json!({ "max_length": 1 }), &["a", "b", "c"]);
    world.load(boxed("L", LOT, json!({ "max_length": 9, "required_tags": ["van"] })));
    let story = world.story();
    assert!(story.len() == 3 && story.iter().all(|line| line.contains("ineligible")), "{story:?}");
}
