//! What fences report, case by case. `fence_model.rs` checks their geometry.

use std::collections::{BTreeMap, BTreeSet};

use hexrank_protocol::BaseStatus::OnTrip;
use hexrank_protocol::{
    AcceptOffer, CompleteJob, CouriersInFence, DeleteFence, EraseCourier, Geofence, GetFence,
    ListFences, MakeOffer, PutFences, Reason, ReleaseJob,
};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::input::read_fences;

/// A spot on the side of the lot that is opposite to [`FAR`].
const SOUTH: Spot = (37.612, -122.386);

fn fence(fence_id: &str, bounds: [f64; 4], properties: Value) -> Geofence {
    let geojson = boxed(fence_id, bounds, properties).to_string();
    let mut file = read_fences(geojson.as_bytes(), &AreaOptions::default()).unwrap();
    assert_eq!(file.invalid, []);
    file.fences.remove(0)
}

impl World {
    /// Starts a world with fence F around the lot, and with `a` south of it.
    fn with_fence(properties: Value) -> Self {
        let mut world = Self::new();
        world.put_fence("F", properties);
        world.fix("a", SOUTH);
        world
    }

    pub(super) fn put_fence(&mut self, fence_id: &str, properties: Value) {
        self.call(PutFences::builder().fences([fence(fence_id, LOT, properties)]).build()).unwrap();
    }

    /// Moves `a` through these spots, a second apart, and returns what the fences report.
    fn move_through(&mut self, spots: &[Spot]) -> Vec<String> {
        for spot in spots {
            self.at((self.now.wall.unix_ms() - EPOCH_MS) as f64 / 1e3 + 1.0).fix("a", *spot);
        }
        self.reports()
    }

    /// The fences' events since the last call, as in `a exited F: silent`.
    pub(super) fn reports(&mut self) -> Vec<String> {
        let tell = |event: Event| {
            let cause = event.cause.map(|cause| format!(": {cause}")).unwrap_or_default();
            format!(
                "{} {} {}{cause}",
                event.courier_id.unwrap(),
                event.reason,
                event.fence_id.unwrap()
            )
        };
        self.events().into_iter().filter(|event| event.kind == EventKind::Fence).map(tell).collect()
    }

    fn inside(&mut self, fence_id: &Id) -> BTreeSet<Id> {
        let couriers = self.ok::<CouriersInFence>(json!({ "fence_id": fence_id })).items;
        couriers.into_iter().map(|courier| courier.courier_id).collect()
    }

    fn fence_ids(&mut self) -> Vec<Id> {
        self.ok::<ListFences>(json!({})).items.into_iter().map(|fence| fence.fence_id).collect()
    }
}

#[test]
fn overlapping_fences_each_report_a_courier_on_a_trip_and_make_no_queue() {
    let mut world = World::with_fence(json!({}));
    world.put_fence("G", json!({}));
    world.report("a", OnTrip);
    assert_eq!(world.move_through(&[IN, IN]), ["a entered F", "a entered G"]);
    assert_eq!((world.inside(&id("F")), world.courier("a").area_id), ([id("a")].into(), None));
    assert_eq!(world.move_through(&[FAR]), ["a exited F", "a exited G"]);
    assert_eq!(world.move_through(&[SOUTH]), ["a crossed F", "a crossed G"]);
}

#[test]
fn a_ping_that_meets_no_fence_is_not_logged() {
    let mut world = World::with_fence(json!({}));
    world.move_through(&[IN]);
    let entries = world.log.len();
    world.move_through(&[IN, IN]);
    assert_eq!(world.log.len(), entries);
}

#[test]
fn the_way_between_two_pings_is_unknown_after_five_minutes_or_a_leap() {
    let mut world = World::with_fence(json!({}));
    world.at(300.0).fix("a", FAR);
    assert_eq!(world.reports(), ["a crossed F"]);
    world.at(600.001).fix("a", SOUTH);
    assert_eq!(world.move_through(&[(SOUTH.0 + 0.6, SOUTH.1)]), NOTHING);
}

#[test]
fn a_dwell_delays_the_entry_and_a_margin_the_exit() {
    let mut world = World::with_fence(json!({ "dwell_s": 2, "exit_margin_m": 10 }));
    assert_eq!(world.move_through(&[FAR, IN, IN, EDGE, IN, IN]), NOTHING);
    assert_eq!(world.inside(&id("F")), [].into());
    assert_eq!(world.move_through(&[IN, EDGE, IN, EDGE]), ["a entered F"]);
    assert_eq!(world.move_through(&[FAR]), ["a exited F"]);
}

#[test]
fn every_other_end_of_a_stay_is_an_exit_with_its_cause() {
    type End = fn(&mut World);
    let ends: [(&str, End); 6] = [
        ("silent", |world| _ = world.at(31.001)),
        ("expired", |world| _ = world.at(100.0)),
        ("ineligible", |world| _ = world.update("a", json!({ "tags": [] }))),
        ("changed", |world| world.put_fence("F", json!({ "exit_margin_m": 1 }))),
        ("deleted", |world| _ = world.ok::<DeleteFence>(json!({ "fence_id": "F" }))),
        ("erased", |world| _ = world.ok::<EraseCourier>(json!({ "courier_id": "a" }))),
    ];
    for (cause, end) in ends {
        let ttl_s = if cause == "expired" { 20 } else { 1000 };
        let mut world = World::with_fence(json!({ "tags": ["van"], "ttl_s": ttl_s }));
        world.fix("without the tag", IN);
        world.update("a", json!({ "tags": ["van"] }));
        assert_eq!(world.move_through(&[IN]), ["a entered F"]);
        end(&mut world);
        assert_eq!(world.reports(), [format!("a exited F: {cause}")]);
    }
}

#[test]
fn a_courier_who_was_inside_all_along_enters_with_the_next_ping_and_crosses_nothing() {
    let mut world = World::with_fence(json!({}));
    world.move_through(&[IN]);
    world.put_fence("F", json!({ "name": "only the name is new" }));
    assert_eq!(world.move_through(&[IN]), NOTHING);
    world.put_fence("F", json!({ "exit_margin_m": 1 }));
    assert_eq!(world.move_through(&[IN]), ["a exited F: changed", "a entered F"]);
    world.at(40.0).fix("a", FAR);
    assert_eq!(world.reports(), ["a exited F: silent"]);
}

#[test]
fn a_restart_repeats_no_event_and_its_time_is_no_silence() {
    let mut world = World::with_fence(json!({}));
    assert_eq!(world.move_through(&[FAR]), ["a crossed F"]);
    world.restart(0.0, "");
    assert_eq!(world.move_through(&[FAR, IN]), ["a entered F"]);
    world.restart(1000.0, "");
    assert_eq!(world.move_through(&[IN, FAR]), ["a exited F"]);
}

#[test]
fn a_fence_for_one_courier_reports_nobody_else_and_may_end_with_its_first_event() {
    for (spot, reason) in [(IN, "entered"), (FAR, "crossed")] {
        let mut world = World::with_fence(json!({ "courier_id": "a", "once": true }));
        world.fix("b", IN);
        assert_eq!(world.move_through(&[spot, SOUTH, IN]), [format!("a {reason} F")]);
        assert_eq!(world.refused::<GetFence>(json!({ "fence_id": "F" })), Code::NotFound);
    }
}

#[test]
fn a_couriers_own_fence_sees_its_very_first_ping() {
    let mut world = World::with_fence(json!({ "courier_id": "new", "once": true }));
    world.fix("new", IN);
    assert_eq!(world.reports(), ["new entered F"]);
}

#[test]
fn an_empty_courier_id_does_not_make_a_trigger_for_everybody() {
    let geojson = boxed("F", LOT, json!({ "courier_id": "", "once": true })).to_string();
    let file = read_fences(geojson.as_bytes(), &AreaOptions::default()).unwrap();
    assert!(file.invalid[0].to_string().contains("courier_id is empty"));
}

#[test]
fn fences_that_come_with_an_acceptance_end_with_their_job_or_with_all_the_work() {
    let mut world = World::with_couriers(&["a"]);
    world.ok::<hexrank_protocol::SetMaxJobs>(json!({ "courier_id": "a", "max_jobs": 2 }));
    world.ok::<MakeOffer>(json!({ "courier_id": "a", "jobs": ["j", "k"] }));
    let accept = |properties| {
        let fences = [fence("of j", LOT, properties), fence("of both", LOT, json!({}))];
        AcceptOffer::builder().offer_id(1).fences(fences).build()
    };
    for wrong in [json!({ "courier_id": "b" }), json!({ "job_id": "other" })] {
        assert_eq!(world.call(accept(wrong)).unwrap_err().code, Code::Invalid);
    }
    assert_eq!(world.fence_ids(), [] as [Id; 0]);
    world.call(accept(json!({ "job_id": "j" }))).unwrap();
    world.at(1.0).fix("a", IN);
    let entered = world.events().into_iter().find(|event| event.reason == Reason::Entered).unwrap();
    assert_eq!((entered.offer_id, entered.jobs), (Some(1), vec![id("j")]));

    world.ok::<CompleteJob>(json!({ "job_id": "j" }));
    assert_eq!(world.reports(), ["a exited of j: job_ended"]);
    world.ok::<ReleaseJob>(json!({ "job_id": "k" }));
    assert_eq!(
        (world.reports(), world.fence_ids()),
        (vec!["a exited of both: job_ended".to_owned()], vec![])
    );
    let late = PutFences::builder().fences([fence(
        "late",
        LOT,
        json!({ "courier_id": "a", "job_id": "j" }),
    )]);
    assert_eq!(world.call(late.build()).unwrap_err().code, Code::JobNotAssigned);
}

#[test]
fn a_load_past_a_limit_changes_nothing() {
    let mut world = World::new();
    let own = |count| {
        (0..count).map(|number| fence(&format!("f{number}"), LOT, json!({ "courier_id": "a" })))
    };
    let mut put =
        |count| world.call(PutFences::builder().fences(Vec::from_iter(own(count))).build());
    assert_eq!(put(63).unwrap().created, 63);
    assert_eq!(put(65).unwrap_err().code, Code::TooLarge);
    assert_eq!(put(64).map(|loaded| (loaded.created, loaded.unchanged)), Ok((1, 63)));
}

fn random_request(world: &World, last_offer: u64, random: &mut StdRng) -> Request {
    let (courier_id, fence_id) =
        (*["a", "b", "c"].choose(random).unwrap(), *["F", "G", "H"].choose(random).unwrap());
    let mut properties =
        json!({ "dwell_s": random.random_range(0..2), "once": random.random_bool(0.1) });
    for (name, value) in
        [("tags", json!(["van"])), ("ttl_s", json!(9)), ("courier_id", json!(courier_id))]
    {
        if random.random_bool(0.3) {
            properties[name] = value;
        }
    }
    let fences = [fence(
        fence_id,
        *[LOT, [37.6, -122.39, 37.618, -122.38]].choose(random).unwrap(),
        properties,
    )];
    match random.random_range(0..30) {
        0 | 1 => PutFences::builder().fences(fences).build().into(),
        2 => op::<DeleteFence>(json!({ "fence_id": fence_id })).into(),
        3 => op::<EraseCourier>(json!({ "courier_id": courier_id, "force": true })).into(),
        4 | 5 => world.ping(courier_id).tags(random.random_bool(0.7).then(|| id("van"))).into(),
        6 | 7 => op::<MakeOffer>(json!({ "courier_id": courier_id, "jobs": [courier_id] })).into(),
        8 | 9 => AcceptOffer::builder().offer_id(last_offer).fences(fences).build().into(),
        10 => op::<CompleteJob>(json!({ "job_id": courier_id })).into(),
        _ => {
            let (lat, lng) = *[IN, IN, IN, EDGE, FAR, SOUTH].choose(random).unwrap();
            world.ping(courier_id).at(lat, lng).into()
        }
    }
}

#[test]
fn a_picture_that_is_built_from_the_events_never_drifts() {
    let mut causes = BTreeSet::new();
    for seed in 0..10 {
        // A scrub would put placeholders in the events before the test has read them.
        const SETTINGS: &str = "pings.position_ttl_s = 4\ncouriers.erase_within_s = 20";
        let (mut random, mut world) = (StdRng::seed_from_u64(seed), World::configured(SETTINGS));
        let (mut picture, mut last_offer) = (BTreeMap::<Id, BTreeSet<Id>>::new(), 0);
        for _ in 0..400 {
            world
                .at((world.now.wall.unix_ms() - EPOCH_MS + random.random_range(1..2000)) as f64
                    / 1e3);
            let burst =
                Vec::from_iter((0..3).map(|_| random_request(&world, last_offer, &mut random)));
            world.race(burst);
            for event in world.events() {
                last_offer = last_offer.max(event.offer_id.unwrap_or(0));
                let Some((fence_id, courier_id)) = event.fence_id.zip(event.courier_id) else {
                    continue;
                };
                let inside = picture.entry(fence_id).or_default();
                match event.reason {
                    Reason::Entered if !event.once => {
                        assert!(inside.insert(courier_id), "seed {seed}")
                    }
                    Reason::Exited => assert!(inside.remove(&courier_id), "seed {seed}"),
                    _ => assert!(!inside.contains(&courier_id), "seed {seed}"),
                }
                causes.extend(event.cause.map(|cause| cause.to_string()));
            }
            if random.random_bool(0.01) {
                world.restart(100.0, SETTINGS);
            }
            let mut real = BTreeMap::from_iter(
                world.fence_ids().into_iter().map(|id| (id.clone(), world.inside(&id))),
            );
            for each in [&mut real, &mut picture] {
                each.retain(|_, inside| !inside.is_empty());
            }
            assert_eq!(picture, real, "seed {seed}");
        }
    }
    assert_eq!(
        Vec::from_iter(causes),
        ["changed", "deleted", "erased", "expired", "ineligible", "job_ended", "silent"]
    );
}
