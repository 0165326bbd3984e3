use hexrank_protocol::BaseStatus::{Available, Offline, OnTrip};
use hexrank_protocol::{
    AcceptOffer, CancelOffer, Code, DeclineOffer, DeleteArea, GetOffer, MakeOffer, OfferState,
    Ping, PingResult, ReadQueue, RemoveMember, ReserveNext, SetStatus,
};
use serde_json::json;

use super::{APPLIED, EDGE, FAR, IN, LOT, NOTHING, Spot, World, boxed, id, time};

/// A lot around FAR.
const NEXT_LOT: [f64; 4] = [37.619, -122.387, 37.621, -122.385];

impl World {
    fn drive(&mut self, courier: &str, fixes: &[(f64, Spot)]) -> Vec<String> {
        fixes.iter().for_each(|(seconds, spot)| self.at(*seconds).fix(courier, *spot));
        self.story()
    }

    fn vague_fix(&mut self, courier: &str, (lat, lng): Spot) {
        assert_eq!(self.send(self.ping(courier).at(lat, lng).accuracy_m(101.0)), APPLIED);
    }
}

#[test]
fn a_courier_joins_at_the_first_fix_after_the_dwell() {
    let mut world = World::with_lot(json!({}));
    assert_eq!(world.drive("a", &[(0.0, IN), (4.999, IN)]), NOTHING);
    assert_eq!(world.drive("a", &[(7.0, IN), (8.0, IN)]), ["a joined L: dwelled at 7"]);
    let member = world.read_queue("L").couriers.remove(0);
    assert_eq!((member.position, member.joined_at), (1, time(7.0)));
    assert_eq!(world.courier("a").area_id, Some(id("L")));
}

#[test]
fn a_fix_elsewhere_another_status_or_a_gap_breaks_the_run() {
    let mut world = World::with_lot(json!({}));
    assert_eq!(world.drive("a", &[(0.0, IN), (3.0, EDGE), (6.0, IN), (36.001, IN)]), NOTHING);
    world.at(37.0).report("a", OnTrip);
    world.at(38.0).report("a", Available);
    assert_eq!(world.drive("a", &[(42.0, IN)]), NOTHING);
    for status in ["offline", "available"] {
        let version = world.courier("a").version;
        world.ok::<SetStatus>(
            json!({ "courier_id": "a", "status": status, "expected_version": version }),
        );
    }
    assert_eq!(world.drive("a", &[(48.0, IN), (78.0, IN)]), ["a joined L: dwelled at 78"]);
}

#[test]
fn a_vague_fix_is_a_heartbeat_only() {
    let mut world = World::with_lot(json!({}));
    world.vague_fix("a", IN);
    assert_eq!(world.drive("a", &[(10.0, IN)]), NOTHING);
    world.at(20.0).vague_fix("a", IN);
    world.at(45.0).vague_fix("a", FAR);
    assert_eq!(world.drive("a", &[(70.0, IN)]), ["a joined L: dwelled at 70"]);
    world.at(95.0).vague_fix("a", FAR);
    assert_eq!(world.drive("a", &[(120.0, FAR)]), NOTHING);
    world.at(130.0).vague_fix("a", IN);
    world.at(141.0).vague_fix("a", FAR);
    assert_eq!(world.drive("a", &[(142.0, FAR)]), ["a left L: left_area at 142"]);
}

#[test]
fn order_is_that_of_joining_and_not_of_timestamps() {
    let mut world = World::with_lot(json!({ "dwell_s": 0 }));
    world.at(100.0).fix("first", IN);
    world.send(Ping::new(id("second"), time(80.0)).at(IN.0, IN.1));
    assert_eq!(world.queue("L"), "first second");
    let page = world.ok::<ReadQueue>(json!({ "area_id": "L", "offset": 1, "limit": 5 }));
    assert_eq!((page.queue_length, page.couriers.len(), page.couriers[0].position), (2, 1, 2));
}

#[test]
fn buffered_fixes_do_not_join() {
    let mut world = World::with_lot(json!({}));
    world.at(100.0).fix("a", FAR);
    for (courier, result) in [("a", PingResult::Stale), ("b", PingResult::Applied { late: true })] {
        for seconds in [40.0, 50.0] {
            assert_eq!(world.send(Ping::new(id(courier), time(seconds)).at(IN.0, IN.1)), result);
        }
    }
    assert_eq!(world.story(), NOTHING);
}

#[test]
fn a_box_that_holds_no_cell_centre_can_be_joined() {
    let (mut world, spot) = (World::new(), (28.9884, 117.5236));
    world.load(boxed(
        "tiny",
        [spot.0 - 0.00009, spot.1 - 0.0001, spot.0 + 0.00009, spot.1 + 0.0001],
        json!({}),
    ));
    assert_eq!(world.drive("a", &[(0.0, spot), (5.0, spot)]), ["a joined tiny: dwelled at 5"]);
}

#[test]
fn an_area_across_the_antimeridian_holds_both_sides() {
    let mut world = World::new();
    world.load(boxed("fiji", [-17.0, 179.9, -16.0, -179.9], json!({ "dwell_s": 0 })));
    for (courier, lng) in
        [("east", 179.95), ("greenwich", 0.0), ("west", -179.95), ("on", 180.0), ("past", 179.85)]
    {
        world.fix(courier, (-16.5, lng));
    }
    assert_eq!(world.queue("fiji"), "east west on");
}

#[test]
fn jitter_across_the_outline_changes_nothing() {
    let mut world = World::with_queue(&["a"]);
    let before = world.read_queue("L").queue_version;
    for step in 0..60 {
        world
            .at(6.0 + f64::from(step))
            .fix("a", if step % 2 == 0 { (37.61692, -122.386) } else { EDGE });
    }
    assert_eq!(world.events(), []);
    assert_eq!(world.read_queue("L").queue_version, before);
}

#[test]
fn one_wild_fix_costs_no_place_and_staying_away_does() {
    let mut world = World::with_queue(&["a", "b"]);
    world.at(6.0).fix("a", FAR);
    assert_eq!(world.queue("L"), "a:leaving b");
    world.at(7.0).fix("a", IN);
    assert_eq!(world.queue("L"), "a b");
    assert_eq!(world.drive("a", &[(10.0, FAR), (29.999, FAR)]), NOTHING);
    assert_eq!(world.drive("a", &[(30.0, FAR)]), ["a left L: left_area at 30"]);
}

#[test]
fn a_change_of_status_removes_a_member_at_once() {
    let mut world = World::with_queue(&["a", "b", "c"]);
    world.at(6.0).report("a", Offline);
    world.report("b", OnTrip);
    world.ok::<MakeOffer>(json!({ "courier_id": "c", "jobs": ["j"] }));
    assert_eq!(world.queue("L"), "c");
    world.ok::<AcceptOffer>(json!({ "offer_id": 1 }));
    assert_eq!(
        world.story(),
        ["a left L: offline at 6", "b left L: matched at 6", "c left L: matched at 6"]
    );
    assert_eq!(world.drive("c", &[(7.0, IN), (20.0, IN)]), NOTHING);
}

#[test]
fn silence_removes_members_only_and_is_dated_at_the_deadline() {
    let mut world = World::with_queue(&["a"]);
    world.fix("b", FAR);
    assert_eq!(world.at(35.0).story(), NOTHING);
    assert_eq!(world.at(500.0).story(), ["a left L: expired at 35"]);
}

#[test]
fn a_place_lost_to_silence_comes_back_in_time() {
    let mut world = World::with_queue(&["a", "b", "c"]);
    for seconds in (30..=330).step_by(30) {
        ["a", "c"].iter().for_each(|courier| world.at(seconds.into()).fix(courier, IN));
    }
    assert_eq!(
        world.drive("b", &[(331.0, FAR), (335.0, IN)]),
        ["b left L: expired at 35", "b joined L: restored at 335"]
    );
    assert_eq!(world.queue("L"), "a b c");
    assert_eq!(world.read_queue("L").couriers[1].joined_at, time(5.0));
}

#[test]
fn a_kept_place_is_lost_to_time_to_work_and_to_another_queue() {
    let mut world = World::with_queue(&["late", "worked", "strayed", "buffered"]);
    world.load(boxed("M", NEXT_LOT, json!({ "dwell_s": 0, "exit_grace_s": 0 })));
    world.at(40.0).report("worked", OnTrip);
    world.at(41.0).report("worked", Available);
    world.fix("strayed", FAR);
    world.at(42.0).story();
    assert_eq!(world.drive("worked", &[(43.0, IN)]), NOTHING);
    assert_eq!(world.drive("strayed", &[(44.0, IN)]), ["strayed left M: left_area at 44"]);
    world.at(100.0).send(Ping::new(id("buffered"), time(60.0)).at(IN.0, IN.1));
    assert_eq!(world.drive("late", &[(335.001, IN)]), NOTHING);
}

#[test]
fn after_two_hours_of_silence_a_member_goes_to_the_tail() {
    let mut world = World::with_queue(&["a"]);
    world.drive("b", &[(7200.0, IN), (7205.0, IN)]);
    world.told_through = 0;
    let story = world.drive("a", &[(7206.0, FAR), (7207.0, IN), (7212.0, IN)]);
    assert_eq!(
        story[1..],
        ["a left L: expired at 35", "b joined L: dwelled at 7205", "a joined L: dwelled at 7212"]
    );
    assert_eq!(world.queue("L"), "b a");
}

#[test]
fn moving_to_the_next_lot_leaves_first_and_counts_the_grace_as_dwell() {
    let mut world = World::with_queue(&["a"]);
    world.load(boxed("M", NEXT_LOT, json!({})));
    assert_eq!(world.drive("a", &[(10.0, FAR), (20.0, FAR)]), NOTHING);
    assert_eq!([world.queue("L"), world.queue("M")], ["a:leaving", ""]);
    assert_eq!(
        world.drive("a", &[(30.0, FAR)]),
        ["a left L: left_area at 30", "a joined M: dwelled at 30"]
    );
    assert_eq!([world.queue("L"), world.queue("M")], ["", "a"]);
}

#[test]
fn among_overlapping_areas_priority_then_size_then_id_wins() {
    let mut world = World::with_queue(&["a"]);
    let (inner, wide) = ([37.6158, -122.3862, 37.6162, -122.3858], [37.6, -122.4, 37.63, -122.37]);
    world.load(boxed("wide", wide, json!({})));
    world.load(boxed("M", LOT, json!({})));
    assert_eq!(world.drive("a", &[(10.0, IN), (15.0, EDGE), (20.0, EDGE), (25.0, IN)]), NOTHING);
    world.load(boxed("z", inner, json!({})));
    assert_eq!(
        world.drive("a", &[(30.0, IN), (35.0, IN)]),
        ["a left L: taken_over at 35", "a joined z: dwelled at 35"]
    );
    world.load(boxed("wide", wide, json!({ "priority": 1 })));
    assert_eq!(
        world.drive("a", &[(40.0, IN), (45.0, IN)]),
        ["a left z: taken_over at 45", "a joined wide: dwelled at 45"]
    );
}

#[test]
fn a_paused_area_takes_nobody_in_and_lets_nobody_expire() {
    let mut world = World::with_queue(&["a", "b"]);
    world.load(boxed("L", LOT, json!({ "status": "paused" })));
    assert_eq!(world.refused::<ReserveNext>(json!({ "area_id": "L" })), Code::AreaPaused);
    assert_eq!(world.drive("c", &[(10.0, IN), (20.0, IN)]), NOTHING);
    world.load(boxed("wide", [37.6, -122.4, 37.63, -122.37], json!({})));
    assert_eq!(world.drive("a", &[(900.0, IN), (910.0, IN)]), NOTHING);
    world.at(1000.0).load(boxed("L", LOT, json!({})));
    assert_eq!(world.drive("a", &[(1029.0, IN)]), NOTHING);
    assert_eq!(world.at(1031.0).story(), ["b left L: expired at 1030"]);
}

#[test]
fn a_changed_area_keeps_its_queue_and_is_judged_at_the_next_fix() {
    let mut world = World::with_queue(&["a", "b"]);
    assert_eq!(world.load(boxed("L", LOT, json!({}))), (0, 0, 1));
    assert_eq!(world.events(), []);
    assert_eq!(
        world.load(boxed("L", NEXT_LOT, json!({ "heartbeat_s": 10, "exit_grace_s": 2 }))),
        (0, 1, 0)
    );
    assert_eq!(world.queue("L"), "a b");
    assert_eq!(world.drive("a", &[(6.0, IN), (8.0, IN)]), ["a left L: left_area at 8"]);
    assert_eq!(world.at(16.0).story(), ["b left L: expired at 15"]);
}

#[test]
fn an_operators_removal_lasts_until_the_courier_has_been_outside() {
    let mut world = World::with_queue(&["a"]);
    let removal =
        json!({ "area_id": "L", "courier_id": "a", "author": "ops", "reason": "touting" });
    world.ok::<RemoveMember>(removal.clone());
    assert_eq!(world.refused::<RemoveMember>(removal), Code::NotQueued);
    let stayed = [(10.0, IN), (15.0, EDGE), (20.0, IN), (30.0, IN)];
    assert_eq!(world.drive("a", &stayed), ["a left L: manual at 5"]);
    assert_eq!(
        world.drive("a", &[(31.0, FAR), (32.0, IN), (37.0, IN)]),
        ["a joined L: dwelled at 37"]
    );
}

#[test]
fn deleting_an_area_ends_its_queue_and_its_reservations() {
    let mut world = World::with_queue(&["a", "b"]);
    let reserved = world.ok::<ReserveNext>(json!({ "area_id": "L" }));
    world.ok::<DeleteArea>(json!({ "area_id": "L" }));
    assert_eq!(world.story(), ["a left L: area_removed at 5", "b left L: area_removed at 5"]);
    assert_eq!(
        world.ok::<GetOffer>(json!({ "offer_id": reserved.offer_id })).state,
        OfferState::Withdrawn
    );
    assert_eq!(world.refused::<ReadQueue>(json!({ "area_id": "L" })), Code::NotFound);
    world.load(boxed("L", LOT, json!({})));
    assert!(world.read_queue("L").queue_version > reserved.queue_version);
}

#[test]
fn reserve_next_takes_the_first_who_is_waiting_and_free() {
    let mut world = World::with_queue(&["leaving", "offered", "excluded", "a", "b"]);
    world.at(6.0).fix("leaving", FAR);
    world.ok::<MakeOffer>(json!({ "courier_id": "offered" }));
    let request = json!({ "area_id": "L", "exclude": ["excluded"] });
    let [first, second] = [(); 2].map(|()| world.ok::<ReserveNext>(request.clone()));
    assert_eq!([first.courier_id, second.courier_id], ["a", "b"]);
    assert_eq!(
        (first.reservation_expires_at, second.queue_version),
        (time(16.0), first.queue_version + 1)
    );
    assert_eq!(world.refused::<ReserveNext>(request), Code::NobodyFree);
    assert_eq!(world.queue("L"), "leaving:leaving offered excluded a:reserved b:reserved");
    world.ok::<AcceptOffer>(json!({ "offer_id": first.offer_id }));
    assert_eq!(world.story(), ["a left L: matched at 6"]);
}

#[test]
fn declining_or_lapsing_keeps_the_place_and_starts_a_cooldown() {
    let mut world = World::with_queue(&["declines", "lapses", "cancelled"]);
    let reserve = |world: &mut World| world.ok::<ReserveNext>(json!({ "area_id": "L" })).courier_id;
    (0..3).for_each(|_| drop(reserve(&mut world)));
    world.ok::<DeclineOffer>(json!({ "offer_id": 1 }));
    world.ok::<CancelOffer>(json!({ "offer_id": 3 }));
    for courier in ["declines", "lapses", "cancelled"] {
        world.at(30.0).fix(courier, IN);
    }
    assert_eq!(world.queue("L"), "declines lapses cancelled");
    assert_eq!(reserve(world.at(34.999)), "cancelled");
    assert_eq!(reserve(world.at(35.0)), "declines");
    assert_eq!(world.at(44.0).refused::<ReserveNext>(json!({ "area_id": "L" })), Code::NobodyFree);
    assert_eq!(reserve(world.at(45.0)), "lapses");
}

#[test]
fn leaving_cancels_a_reservation() {
    let mut world = World::with_queue(&["a"]);
    let reserved = world.ok::<ReserveNext>(json!({ "area_id": "L", "jobs": ["j"], "ttl_s": 100 }));
    world.drive("a", &[(6.0, FAR), (26.0, FAR)]);
    assert_eq!(
        world.refused::<AcceptOffer>(json!({ "offer_id": reserved.offer_id })),
        Code::OfferEnded
    );
    assert_eq!(world.courier("a").offer_id, None);
}

#[test]
fn a_removal_from_an_inner_area_does_not_lift_the_one_from_the_outer() {
    let mut world = World::with_lot(json!({ "dwell_s": 0 }));
    world.load(boxed("wide", [37.6, -122.4, 37.63, -122.37], json!({ "dwell_s": 0 })));
    for (seconds, spot, area) in [(0.0, FAR, "wide"), (1.0, IN, "L")] {
        world.at(seconds).fix("a", spot);
        world.ok::<RemoveMember>(
            json!({ "area_id": area, "courier_id": "a", "author": "x", "reason": "y" }),
        );
    }
    world.story();
    assert_eq!(
        world.drive("a", &[(2.0, FAR), (3.0, FAR), (4.0, IN)]),
        ["a joined L: dwelled at 4"]
    );
}
