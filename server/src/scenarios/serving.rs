use hexrank_protocol::{Code, DeclineOffer, FindQueues, OfferNearest, PauseArea};
use serde_json::{Value, json};

use super::{FAR, IN, Spot, World, id, op, time};

/// The terminal is the 100 m around `FAR`, where `kerb` stands.
fn airport(queue_only: bool) -> World {
    let serves = json!({ "type": "Point", "coordinates": [FAR.1, FAR.0], "radius_m": 100 });
    let mut world =
        World::with_policy(json!({ "serves": serves, "queue_only": queue_only }), &["a", "b"]);
    world.fix("kerb", FAR);
    world
}

fn pickup((lat, lng): Spot, mut fields: Value) -> OfferNearest {
    (fields["lat"], fields["lng"], fields["radius_m"]) = (lat.into(), lng.into(), 1000.into());
    op(fields)
}

impl World {
    fn winner(&mut self, spot: Spot, fields: Value) -> String {
        self.call(pickup(spot, fields)).unwrap().nearest.courier_id.to_string()
    }
}

#[test]
fn a_served_pickup_goes_down_the_queue_and_then_to_the_nearest() {
    let mut world = airport(false);
    let first = world.call(pickup(FAR, json!({ "count": 3 }))).unwrap();
    assert_eq!(
        (first.area_id, first.others.len(), first.expires_at),
        (Some(id("L")), 0, time(15.0))
    );
    assert_eq!(world.queue("L"), "a:reserved b");
    world.ok::<DeclineOffer>(json!({ "offer_id": 1 }));
    assert_eq!([(); 2].map(|()| world.winner(FAR, json!({}))), ["b", "kerb"]);
    let past_the_cooldown = world.call(pickup(FAR, json!({})));
    assert_eq!(past_the_cooldown.unwrap_err().code, Code::NobodyFree);
}

#[test]
fn racing_pickups_take_the_queue_in_order() {
    let mut world = airport(false);
    let racing = (0..4).map(|job| pickup(FAR, json!({ "jobs": [job] })).into());
    assert_eq!(world.race(racing), ["a", "b", "kerb", "nobody_free"]);
}

#[test]
fn the_filter_applies_to_the_queue_and_a_paused_one_serves_nobody() {
    let mut world = airport(false);
    world.at(6.0);
    world.send(world.ping("b").tags([id("van")]));
    assert_eq!(world.winner(FAR, json!({ "filter": { "tags": ["van"] } })), "b");
    world.operate::<PauseArea>(json!({ "area_id": "L" }));
    assert_eq!(world.winner(FAR, json!({})), "kerb");
}

#[test]
fn elsewhere_members_are_left_alone_if_the_area_or_the_caller_says_so() {
    assert_eq!(airport(false).winner(IN, json!({})), "a");
    assert_eq!(airport(true).winner(IN, json!({})), "kerb");
    assert_eq!(airport(false).winner(IN, json!({ "filter": { "queued": false } })), "kerb");
}

#[test]
fn the_head_is_served_after_a_restart_has_lost_its_position() {
    let mut world = airport(true);
    world.restart(0.0, "");
    let head = world.call(pickup(FAR, json!({}))).unwrap().nearest;
    assert_eq!((head.courier_id, head.distance_m), (id("a"), None));
}

#[test]
fn the_queues_for_a_pickup_are_those_running_that_serve_or_contain_it() {
    let mut world = airport(false);
    let found = |world: &mut World, (lat, lng): Spot| {
        world.ok::<FindQueues>(json!({ "lat": lat, "lng": lng })).area_ids
    };
    let elsewhere = (FAR.0 + 1.0, FAR.1);
    assert_eq!(
        [FAR, IN, elsewhere].map(|spot| found(&mut world, spot)),
        [vec![id("L")], vec![id("L")], vec![]]
    );
    world.ok::<PauseArea>(json!({ "area_id": "L", "author": "ops", "reason": "storm" }));
    assert_eq!([FAR, IN].map(|spot| found(&mut world, spot).len()), [0, 0]);
}
