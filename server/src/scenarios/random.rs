//! Seeded random traffic, with restarts, under the invariants that no scenario may break.

use std::collections::{BTreeMap, BTreeSet};

use hexrank_protocol::{
    self as protocol, BaseStatus, Event, EventKind, Id, Reason, Request, Status,
};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::{EDGE, EPOCH_MS, FAR, IN, LOT, World, boxed, id, op, signed};

pub const COURIERS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
const LIMIT: u64 = 4;

pub fn request(world: &World, random: &mut StdRng, last_offer: u64) -> Request {
    let courier_id = *COURIERS.choose(random).unwrap();
    let (job_id, hold_id) =
        (random.random_range(0..8u64), format!("h{}", random.random_range(0..300)));
    let (offer_id, area_id) =
        (last_offer.saturating_sub(random.random_range(0..3)), *["L", "M"].choose(random).unwrap());
    let (jobs, capacity) =
        (if random.random_bool(0.9) { vec![job_id] } else { vec![] }, json!({ "c": 1 }));
    let status =
        *[BaseStatus::Available, BaseStatus::Available, BaseStatus::OnTrip, BaseStatus::Offline]
            .choose(random)
            .unwrap();
    match random.random_range(0..54) {
        0 => world.ping(courier_id).status(status).into(),
        1 | 2 => op::<protocol::SetStatus>(json!({ "courier_id": courier_id, "status": "available", "expected_status": Status::from(status) })).into(),
        3 => op::<protocol::MakeOffer>(json!({ "courier_id": courier_id, "jobs": jobs, "capacity": capacity })).into(),
        4 | 5 => op::<protocol::ReserveNext>(json!({ "area_id": area_id, "jobs": jobs, "capacity": capacity })).into(),
        6 => op::<protocol::AcceptOffer>(json!({ "offer_id": offer_id })).into(),
        7 => op::<protocol::DeclineOffer>(json!({ "offer_id": offer_id })).into(),
        8..=10 => op::<protocol::CompleteJob>(json!({ "job_id": job_id })).into(),
        11 => op::<protocol::PlaceHold>(json!({ "hold_id": hold_id, "amounts": capacity, "ttl_s": 9 })).into(),
        12 => op::<protocol::BlockCourier>(json!({ "courier_id": courier_id, "author": "x", "reason": "y", "ttl_s": 3 })).into(),
        13 => op::<protocol::RemoveMember>(json!({ "area_id": area_id, "courier_id": courier_id, "author": "x", "reason": "y" })).into(),
        14 => op::<protocol::SetMaxJobs>(json!({ "courier_id": courier_id, "max_jobs": random.random_range(1..3) })).into(),
        15 | 16 => op::<protocol::OfferNearest>(json!({ "lat": IN.0, "lng": IN.1 + f64::from(random.random_range(0..2)) / 100.0, "radius_m": 5000, "jobs": jobs, "capacity": capacity })).into(),
        17 => op::<protocol::MoveMember>(signed(json!({ "area_id": area_id, "courier_id": courier_id, "position": random.random_range(1..4) }))).into(),
        18 => op::<protocol::GrantPass>(signed(json!({ "area_id": area_id, "courier_id": courier_id, "ttl_s": 20 }))).into(),
        19 => world.ping(courier_id).tags(random.random_bool(0.8).then(|| id("permit"))).into(),
        20 if random.random_bool(0.1) => op::<protocol::FreezeExpiry>(signed(json!({ "ttl_s": 9 }))).into(),
        21 => op::<protocol::Reinstate>(signed(json!({ "area_id": area_id, "courier_id": courier_id, "position": random.random_bool(0.3).then_some(2) }))).into(),
        22 if random.random_bool(0.3) => {
            let listed = COURIERS.sample(random, 4).map(|courier_id| json!({ "courier_id": courier_id, "joined_at": world.now.wall }));
            let queue_version = world.engine().find_area(&id(area_id)).unwrap().1.queue.version;
            op::<protocol::SetQueue>(signed(json!({ "area_id": area_id, "queue_version": queue_version, "couriers": Vec::from_iter(listed) }))).into()
        }
        23 if random.random_bool(0.1) => op::<protocol::PauseArea>(signed(json!({ "area_id": area_id, "keep_places": random.random_bool(0.5) }))).into(),
        23 => op::<protocol::ResumeArea>(signed(json!({ "area_id": area_id }))).into(),
        24 => world.ping(courier_id).at(*[0.0, 99.0].choose(random).unwrap(), 0.0).into(),
        _ => {
            let (lat, lng) = *[IN, IN, IN, EDGE, FAR, FAR].choose(random).unwrap();
            world.ping(courier_id).at(lat, lng).into()
        }
    }
}

/// Each area's members and its waitlist, as the events alone give them.
#[derive(Default)]
struct Told(BTreeMap<Id, [Vec<Id>; 2]>);

impl Told {
    fn follow(&mut self, event: Event) {
        let (Some(area), Some(courier), Some(position)) =
            (event.area_id, event.courier_id, event.position)
        else {
            return;
        };
        let ([members, waitlist], at) = (self.0.entry(area).or_default(), position as usize - 1);
        match event.kind {
            EventKind::Joined => {
                if event.reason == Reason::Admitted {
                    assert_eq!(waitlist.remove(0), courier);
                }
                members.insert(at, courier);
            }
            EventKind::Waitlisted => waitlist.insert(at, courier),
            EventKind::Left => assert_eq!(members.remove(at), courier),
            EventKind::LeftWaitlist => assert_eq!(waitlist.remove(at), courier),
            _ => {
                let list = if members.contains(&courier) { members } else { waitlist };
                list.retain(|listed| *listed != courier);
                list.insert(at, courier);
            }
        }
    }
}

fn check(world: &mut World, told: &mut Told, versions: &mut BTreeMap<Id, u64>) {
    let mut queued = BTreeMap::new();
    for area in ["L", "M"] {
        let queue = world.read_queue(area);
        assert!(
            versions
                .insert(queue.area_id.clone(), queue.queue_version)
                .is_none_or(|earlier| earlier <= queue.queue_version)
        );
        let waitlist =
            world.ok::<protocol::ReadQueue>(json!({ "area_id": area, "waitlist": true }));
        let lists = [&queue, &waitlist].map(|list| {
            list.couriers.iter().map(|member| member.courier_id.clone()).collect::<Vec<_>>()
        });
        assert_eq!(&lists, told.0.entry(id(area)).or_default(), "the events tell another story");
        for member in queue.couriers {
            assert!(
                queued.insert(member.courier_id, queue.area_id.clone()).is_none(),
                "in two queues"
            );
        }
    }
    let placed: Vec<&Id> = told.0.values().flatten().flatten().collect();
    assert_eq!(placed.len(), BTreeSet::from_iter(&placed).len(), "a courier has two places");

    let offers = world.ok::<protocol::ListOffers>(json!({})).items;
    let mut jobs: Vec<Id> = offers.iter().flat_map(|offer| offer.jobs.clone()).collect();
    for courier in COURIERS.map(|courier| world.courier(courier)) {
        assert!(
            versions
                .insert(courier.courier_id.clone(), courier.version)
                .is_none_or(|earlier| earlier <= courier.version)
        );
        let own: Vec<u64> = offers
            .iter()
            .filter(|offer| offer.courier_id == courier.courier_id)
            .map(|offer| offer.offer_id)
            .collect();
        assert_eq!(own, Vec::from_iter(courier.offer_id));
        assert_eq!(courier.area_id.as_ref(), queued.get(&courier.courier_id));
        let is_free = courier.base_status == BaseStatus::Available && courier.block.is_none();
        assert!(is_free || own.is_empty());
        assert!((is_free && courier.jobs.is_empty()) || courier.area_id.is_none());
        jobs.extend(courier.jobs);
    }
    assert_eq!(jobs.len(), BTreeSet::from_iter(&jobs).len(), "a job is with two couriers");
    assert_eq!(jobs.len(), world.ok::<protocol::ListJobs>(json!({})).items.len());

    let counter = world.ok::<protocol::GetCounter>(json!({ "counter_id": "c" }));
    assert_eq!(
        counter.held as usize,
        offers.len() + world.ok::<protocol::ListHolds>(json!({})).items.len()
    );
    assert!(counter.used <= LIMIT);
}

/// Sets up the couriers, the counter, and the areas L and M under a policy that the seed chooses.
pub fn load_areas(world: &mut World, seed: u64, dwell_s: u32) {
    let mut policy =
        json!({ "dwell_s": dwell_s, "exit_grace_s": 3, "heartbeat_s": 8, "cooldown_s": 2 });
    // Format 1 can be compared only where no kept place runs out.
    policy["rejoin_s"] = json!(seed.is_multiple_of(3).then_some(10));
    if seed % 2 == 1 {
        (policy["on_miss"], policy["max_misses"], policy["max_length"]) =
            ("back".into(), 2.into(), 2.into());
        policy["serves"] = boxed("terminal", LOT, json!({}));
    }
    COURIERS.iter().for_each(|courier| world.fix(courier, (37.7, -122.4)));
    world.load(boxed("L", LOT, policy.clone()));
    policy["required_tags"] = json!((seed % 4 == 1).then_some("permit"));
    world.load(boxed("M", [37.619, -122.387, 37.621, -122.385], policy));
    world.ok::<protocol::SetCounter>(json!({ "counter_id": "c", "limit": LIMIT }));
}

#[test]
fn random_traffic_keeps_the_invariants() {
    let mut reasons = BTreeSet::new();
    for seed in 0..20 {
        println!("seed {seed}");
        let mut random = StdRng::seed_from_u64(seed);
        let mut world = World::new();
        load_areas(&mut world, seed, 2);
        let (mut told, mut versions, mut last_offer) = (Told::default(), BTreeMap::new(), 0);
        for _ in 0..400 {
            let seconds =
                (world.now.wall.unix_ms() - EPOCH_MS + random.random_range(1..2000)) as f64 / 1e3;
            world.at(seconds);
            let burst: Vec<_> = (0..4)
                .map(|_| (request(&world, &mut random, last_offer), Default::default()))
                .collect();
            world.pipeline(burst);
            for event in world.events() {
                reasons.insert(event.reason as u8);
                last_offer = last_offer.max(event.offer_id.unwrap_or(0));
                told.follow(event);
            }
            if random.random_bool(0.01) {
                world.restart(100.0, "");
            }
            check(&mut world, &mut told, &mut versions);
        }
    }
    for reason in [
        Reason::Restored,
        Reason::LeftArea,
        Reason::Manual,
        Reason::Matched,
        Reason::Withdrawn,
        Reason::Completed,
        Reason::Admitted,
        Reason::WithPass,
        Reason::Missed,
        Reason::Thawed,
        Reason::Reinstated,
        Reason::Rebuilt,
    ] {
        assert!(reasons.contains(&(reason as u8)), "the traffic never led to {reason}");
    }
}
