//! Fleets: what they keep apart, their own settings and limits, and their comings and goings.

use hexrank_protocol::{
    AcceptOffer, AcquireLease, Actor, DeleteFleet, FreezeExpiry, GetCounter, GetExpiry, GetFleet,
    GetOffer, Keyed, ListFleets, MakeOffer, Nearby, PingRefusal, PutFleet, RestoreFleet,
    SetCounter,
};

use super::*;
use crate::handoff::Answer;

impl World {
    /// Creates a fleet with these settings, or changes it, and sends the next requests in it.
    pub(super) fn with_fleet(&mut self, name: &str, settings: Value) -> &mut Self {
        self.enter("default").ok::<PutFleet>(json!({ "name": name, "settings": settings }));
        self.enter(name)
    }

    fn near_lot(&mut self) -> Vec<Id> {
        let search = json!({ "position": { "lat": IN.0, "lng": IN.1 }, "radius_m": 5000.0 });
        self.ok::<Nearby>(search).couriers.into_iter().map(|found| found.courier_id).collect()
    }

    /// Routes requests in the present scope without running a round, and returns the work that results.
    fn route(&self, requests: impl IntoIterator<Item = Request>) -> (Vec<Work>, Vec<Reply>) {
        let (mut router, mut works) = (Router::new(&self.node, self.now, &self.scope), Vec::new());
        let route = |request| {
            router.route(Ok(request), Caller::default()).or_defer(&mut works, || ReplyTo::Driver)
        };
        let replies = requests.into_iter().filter_map(route).collect();
        (works, replies)
    }

    fn finish_waiting_work(&mut self) {
        while self.rounds.has_waiting() {
            self.round(&mut Vec::new());
        }
        self.rounds.answers().clear();
    }
}

fn set_counter(name: &str, limit: u64) -> SetCounter {
    SetCounter::builder().counter_id(id(name)).limit(limit).build()
}

#[test]
fn the_same_ids_in_two_fleets_are_different_things() {
    let mut world = World::with_queue(&["a", "b"]);
    let offer = world.ok::<MakeOffer>(json!({ "courier_id": "a", "jobs": ["j"] }));
    world.ok::<AcquireLease>(json!({ "name": "zone", "holder": "x", "ttl_s": 60 }));
    world.call(Keyed::new("key", set_counter("vans", 1))).unwrap();

    world.with_fleet("north", json!({}));
    assert_eq!(world.near_lot(), NOTHING);
    assert_eq!(world.refused::<GetCourier>(json!({ "courier_id": "a" })), Code::NotFound);
    assert_eq!(world.refused::<ReadQueue>(json!({ "area_id": "L" })), Code::NotFound);
    assert_eq!(world.refused::<AcceptOffer>(json!({ "offer_id": offer.offer_id })), Code::NotFound);
    world.load(boxed("L", LOT, json!({ "dwell_s": 0 })));
    world.fix("b", IN);
    assert_eq!((world.queue("L"), world.events()[0].seq), ("b".to_owned(), 1));
    world.ok::<MakeOffer>(json!({ "courier_id": "b", "jobs": ["j"] }));
    world.ok::<AcquireLease>(json!({ "name": "zone", "holder": "y", "ttl_s": 60 }));
    assert_eq!(world.call(Keyed::new("key", set_counter("vans", 2))).unwrap().limit, 2);

    world.enter("default");
    assert_eq!((world.queue("L"), world.near_lot()), ("a b".to_owned(), vec![id("b")]));
    assert_eq!(world.ok::<GetCounter>(json!({ "counter_id": "vans" })).limit, 1);
}

#[test]
fn a_fleets_deadlines_pass_though_only_others_have_work() {
    let mut world = World::new();
    world.with_fleet("north", json!({ "areas": { "dwell_s": 0 } })).load(boxed(
        "L",
        LOT,
        json!({}),
    ));
    world.fix("a", IN);
    assert_eq!(world.at(40.0).story(), ["a joined L: dwelled at 0", "a left L: expired at 30"]);
}

#[test]
fn a_fleets_own_settings_hold_only_there_and_outlast_a_restart() {
    let mut world = World::with_lot(json!({}));
    let own = json!({ "pings": { "position_ttl_s": 100 }, "couriers": { "max_jobs": 2 }, "areas": { "dwell_s": 0 } });
    world.with_fleet("north", own).load(boxed("L", LOT, json!({})));
    world.restart(0.0, "");
    for (fleet, queue, max_jobs) in [("default", "", 1), ("north", "a", 2)] {
        world.enter(fleet).fix("a", IN);
        assert_eq!((world.queue("L").as_str(), world.courier("a").max_jobs), (queue, max_jobs));
    }
    assert_eq!(world.at(50.0).near_lot(), ["a"]);
    assert_eq!(world.enter("default").near_lot(), NOTHING);

    // Without settings, the command leaves a fleet as it is.
    let kept = world.ok::<PutFleet>(json!({ "name": "north" })).settings;
    assert_eq!(kept.couriers.max_jobs, Some(2));
    world.with_fleet("north", json!({ "areas": { "dwell_s": 9 } })).at(51.0);
    assert_eq!(world.engine().get_area(&id("L")).unwrap().policy.dwell.unwrap().get(), 9000);
    assert_eq!(world.near_lot(), NOTHING);
}

#[test]
fn a_wrong_name_or_setting_is_refused() {
    let mut world = World::configured("[limits]\nfleets = 2");
    for name in ["a/b", "..", "a b", "ü", "a\"", "-a"] {
        assert_eq!(world.refused::<PutFleet>(json!({ "name": name })), Code::Invalid, "{name}");
    }
    for settings in [
        json!({ "limits": { "couriers": 0 } }),
        json!({ "areas": { "heartbeat_s": 0 } }),
        json!({ "pings": { "position_ttl_s": 0 } }),
    ] {
        assert_eq!(
            world.refused::<PutFleet>(json!({ "name": "a", "settings": settings })),
            Code::Invalid
        );
    }
    assert_eq!(world.refused::<DeleteFleet>(json!({ "name": "default" })), Code::Invalid);
    assert_eq!(world.refused::<DeleteFleet>(json!({ "name": "a" })), Code::UnknownFleet);
    assert_eq!(
        world.refused::<RestoreFleet>(json!({ "name": "a", "settings": {}, "state": [1] })),
        Code::Invalid
    );
    world.ok::<PutFleet>(json!({ "name": "drivers:sf" }));
    assert_eq!(world.refused::<PutFleet>(json!({ "name": "third" })), Code::TooLarge);
    assert_eq!(world.enter("third").refused::<GetExpiry>(json!({})), Code::UnknownFleet);
}

#[test]
fn a_fleet_at_its_limits_is_refused_and_the_others_are_not() {
    let mut world = World::new();
    world.with_fleet("north", json!({ "limits": { "couriers": 1, "areas": 1, "records": 1 } }));
    for (fleet, is_limited) in [("north", true), ("default", false)] {
        world.enter(fleet).fix("a", FAR);
        world.load(boxed("L", LOT, json!({})));
        world.call(set_counter("first", 1)).unwrap();
        let full = PingResult::Refused { cause: PingRefusal::FleetFull };
        assert_eq!(world.send(world.ping("b")), if is_limited { full } else { APPLIED });
        let areas =
            read_areas(boxed("M", LOT, json!({})).to_string().as_bytes(), &AreaOptions::default());
        let loaded = world.call(PutAreas::builder().areas(areas.unwrap().areas).build());
        let refusals = [loaded.err(), world.call(set_counter("second", 1)).err()];
        let expected = [
            "limits.areas allows no more than 1 areas",
            "limits.records allows no more than 1 counters",
        ];
        assert_eq!(
            refusals.map(|refusal| refusal.map(|refusal| refusal.message)),
            expected.map(|message| is_limited.then(|| message.to_owned()))
        );
    }
}

#[test]
fn a_fleet_that_floods_the_writer_neither_shuts_out_nor_holds_up_another() {
    let mut world = World::configured("[limits]\nbacklog = 20000");
    world.with_fleet("north", json!({}));
    let (mut works, refused) = world.route((0..21_000).map(|limit| set_counter("c", limit).into()));
    assert_eq!((works.len(), refused.len()), (20_000, 1000));

    world.enter("default");
    let (quiet, refused) = world.route([world.ping("a").into(), set_counter("c", 7).into()]);
    assert_eq!(refused, []);
    works.extend(quiet);
    world.round(&mut works);
    let answers = world.rounds.answers();
    assert!(matches!(answers[..2], [(_, Answer::Ping(APPLIED)), (_, Answer::Command(_))]));
    assert!(answers.len() <= 4098, "one round took {} commands", answers.len());
    world.finish_waiting_work();
}

#[test]
fn a_fleet_in_use_is_deleted_only_when_confirmed_and_its_numbers_are_never_used_again() {
    let mut world = World::new();
    world.with_fleet("empty", json!({})).ok::<DeleteFleet>(json!({ "name": "empty" }));
    world.with_fleet("north", json!({})).fix("a", FAR);
    let old = world.ok::<MakeOffer>(json!({ "courier_id": "a" })).offer_id;
    assert_eq!(world.refused::<DeleteFleet>(json!({ "name": "north" })), Code::FleetInUse);
    assert_eq!(
        world.refused::<DeleteFleet>(json!({ "name": "north", "confirm": "yes" })),
        Code::Invalid
    );

    // What is on its way when the fleet goes is refused, whether or not it shares the round.
    let (late, _) = world.route([set_counter("c", 1).into()]);
    let delete = op::<DeleteFleet>(json!({ "name": "north", "confirm": "north" }));
    let replies = world.pipeline(
        [set_counter("c", 1).into(), delete.into()].map(|request| (request, Caller::default())),
    );
    assert!(matches!(
        &replies[..],
        [Reply::Refused(Refusal { code: Code::UnknownFleet, .. }), Reply::Fleet(_)]
    ));
    world.rounds.accept(late);
    assert!(matches!(world.rounds.answers().pop(), Some((_, Answer::Reply(_)))));
    assert_eq!(world.enter("default").ok::<ListFleets>(json!({})).items.len(), 1);

    world.with_fleet("north", json!({}));
    assert_eq!(world.ok::<GetFleet>(json!({ "name": "north" })).couriers, Some(0));
    world.fix("a", FAR);
    assert!(world.ok::<MakeOffer>(json!({ "courier_id": "a" })).offer_id > old);
    assert_eq!(world.refused::<AcceptOffer>(json!({ "offer_id": old })), Code::NotFound);
}

#[test]
fn the_automatic_freeze_judges_each_fleet_apart() {
    let mut world = World::new();
    for fleet in ["silent", "busy"] {
        world.with_fleet(
            fleet,
            json!({ "couriers": { "outage_over": 2 }, "areas": { "dwell_s": 0 } }),
        );
        world.load(boxed("L", LOT, json!({})));
        ["a", "b", "c"].into_iter().for_each(|courier| world.fix(courier, IN));
    }
    for seconds in [20.0, 40.0, 60.0] {
        world.at(seconds).fix("a", IN);
    }
    assert_eq!((world.queue("L").as_str(), world.ok::<GetExpiry>(json!({})).by), ("a", None));
    world.enter("silent");
    assert_eq!(
        (world.queue("L").as_str(), world.ok::<GetExpiry>(json!({})).by),
        ("a b c", Some(Actor::Server))
    );
    world.fix("b", IN);
    world.at(61.0).enter("default").fix("anybody", FAR);
    assert!(!world.enter("silent").ok::<GetExpiry>(json!({})).frozen);
}

#[test]
fn a_place_that_is_kept_through_a_freeze_outlasts_a_crash_while_other_fleets_work() {
    let mut world = World::new();
    world.with_fleet("north", json!({ "areas": { "dwell_s": 0 } })).load(boxed(
        "L",
        LOT,
        json!({}),
    ));
    world.fix("a", IN);
    world.at(40.0).operate::<FreezeExpiry>(json!({}));
    world.at(1000.0).enter("default").fix("anybody", FAR);
    let engines = world.replayed_in(Format::NEWEST).unwrap();
    world = World::start(Config::default(), engines, world.now, world.log.clone());
    world.enter("north").at(1001.0).fix("a", IN);
    assert_eq!(world.story(), ["a joined L: restored at 1001"]);
}

#[test]
fn a_restored_fleet_keeps_its_queue_and_its_deadlines_on_a_server_of_another_age() {
    let mut source = World::with_lot(json!({ "dwell_s": 0 }));
    source.at(5000.0).fix("a", IN);
    let offer_id = source.ok::<MakeOffer>(json!({ "courier_id": "a" })).offer_id;
    source.operate::<FreezeExpiry>(json!({ "ttl_s": 100 }));
    let mut state = Vec::new();
    save_snapshot(
        Format::V2,
        source.engine().state(),
        &**source.fleet().positions.roster(),
        &mut state,
    );

    let mut world = World::new();
    let restore = RestoreFleet::builder().name(id("moved")).state(state).build();
    world.at(10.0).call(restore.clone()).unwrap();
    assert_eq!(world.call(restore).unwrap_err().code, Code::FleetInUse);
    assert_eq!(world.enter("moved").queue("L"), "a");
    // The source may have given the courier to somebody since the backup.
    assert_eq!(
        world.ok::<GetOffer>(json!({ "offer_id": offer_id })).state.to_string(),
        "withdrawn"
    );
    world.at(50.0).restart(0.0, "");
    assert!(world.enter("moved").at(109.0).ok::<GetExpiry>(json!({})).frozen);
    assert_eq!(world.at(200.0).story(), ["a left L: expired at 140"]);
}
