use hexrank_protocol::BaseStatus::{Available, Offline, OnTrip};
use hexrank_protocol::{
    AcceptOffer, Actor, BlockCourier, Code, EventKind, GetCourier, GetOffer, MakeOffer, Nearby,
    OfferState, Reason, SetStatus, Status, UnblockCourier,
};
use serde_json::json;

use super::{FAR, IN, NOTHING, World, id, op, time};
use crate::handoff::{ReplyTo, Task, Work};

#[test]
fn compare_and_set_takes_a_version_a_status_or_both() {
    let mut world = World::with_couriers(&["a"]);
    let set = |version: Option<u64>, expected: Option<&str>| {
        op::<SetStatus>(
            json!({ "courier_id": "a", "status": "on_trip", "expected_version": version, "expected_status": expected }),
        )
    };
    assert_eq!(world.call(set(None, None)).unwrap_err().code, Code::Invalid);
    assert_eq!(world.call(set(Some(1), Some("offline"))).unwrap_err().code, Code::StatusMismatch);
    assert_eq!(world.call(set(Some(1), Some("available"))).unwrap().version, 2);

    let conflict = world.call(set(Some(1), None)).unwrap_err();
    let current = conflict.current.unwrap();
    assert_eq!(
        (conflict.code, current.version, current.status),
        (Code::VersionMismatch, 2, Status::OnTrip)
    );
    assert_eq!(world.call(set(None, Some("on_trip"))).unwrap().version, 3);
    let unknown = json!({ "courier_id": "b", "status": "offline", "expected_version": 0 });
    assert_eq!(world.refused::<SetStatus>(unknown), Code::NotFound);
}

#[test]
fn a_heartbeat_never_undoes_a_decision() {
    let mut world = World::with_couriers(&["a"]);
    world.ok::<SetStatus>(json!({ "courier_id": "a", "status": "on_trip", "expected_version": 1 }));
    world.at(1.0).report("a", Available);
    assert_eq!(world.courier("a").status, Status::OnTrip);
    world.at(2.0).report("a", OnTrip);
    assert_eq!(world.courier("a").version, 2);
    world.at(3.0).report("a", Available);
    assert_eq!(world.courier("a").status, Status::Available);
}

#[test]
fn a_courier_who_stops_being_available_loses_the_offer() {
    let mut world = World::with_couriers(&["a", "b"]);
    let offer = world.ok::<MakeOffer>(json!({ "courier_id": "a", "jobs": ["j"] }));
    assert_eq!(world.courier("a").status, Status::Offered);
    world.at(1.0).report("a", Offline);
    assert_eq!(
        world.ok::<GetOffer>(json!({ "offer_id": offer.offer_id })).state,
        OfferState::Withdrawn
    );
    assert_eq!(world.courier("a").status, Status::Offline);
    world.ok::<MakeOffer>(json!({ "courier_id": "b", "jobs": ["j"] }));
}

#[test]
fn a_courier_with_jobs_is_reported_lost_once_for_each_silence() {
    let mut world = World::with_couriers(&["a", "idle"]);
    world.ok::<MakeOffer>(json!({ "courier_id": "a", "jobs": ["j"] }));
    world.ok::<AcceptOffer>(json!({ "offer_id": 1 }));
    world.at(100.0).at(200.0).fix("a", FAR);
    world.at(300.0).report("a", Offline);
    let lost = world.events().into_iter().filter(|event| event.kind == EventKind::CourierLost);
    let lost: Vec<_> = lost.map(|event| (event.at, event.reason, event.jobs)).collect();
    let expected = [(30.0, Reason::Expired), (230.0, Reason::Expired), (300.0, Reason::Offline)];
    assert_eq!(lost, expected.map(|(seconds, reason)| (time(seconds), reason, vec![id("j")])));
    let courier = world.courier("a");
    assert_eq!(
        (courier.status, courier.base_status, courier.jobs),
        (Status::Assigned, Offline, vec![id("j")])
    );
}

#[test]
fn a_block_bars_searches_offers_and_queues_until_it_ends() {
    let mut world = World::with_queue(&["a"]);
    world.ok::<BlockCourier>(
        json!({ "courier_id": "a", "author": "ops", "reason": "papers", "ttl_s": 20 }),
    );
    let left = world.events().into_iter().find(|event| event.kind == EventKind::Left).unwrap();
    assert_eq!(
        (left.reason, left.by),
        (Reason::Ineligible, Actor::Operator { author: id("ops"), note: "papers".into() })
    );

    world.at(6.0).report("a", Offline);
    world.at(7.0).report("a", Available);
    world.at(8.0).fix("a", IN);
    world.at(24.0).fix("a", IN);
    let search = json!({ "position": { "lat": IN.0, "lng": IN.1 }, "radius_m": 1000 });
    assert_eq!(world.ok::<Nearby>(search.clone()).couriers, []);
    assert_eq!(world.refused::<MakeOffer>(json!({ "courier_id": "a" })), Code::CourierBlocked);
    assert_eq!(world.courier("a").block.unwrap().expires_at, Some(time(25.0)));
    assert_eq!(world.story(), NOTHING);

    assert_eq!(world.at(25.0).ok::<Nearby>(search).couriers.len(), 1);
    world.ok::<BlockCourier>(
        json!({ "courier_id": "a", "author": "ops", "reason": "again", "ttl_s": 1 }),
    );
    world.ok::<BlockCourier>(json!({ "courier_id": "a", "author": "ops", "reason": "for good" }));
    assert!(world.at(9999.0).courier("a").block.is_some());
    assert!(
        world.ok::<UnblockCourier>(json!({ "courier_id": "a", "author": "ops" })).block.is_none()
    );
}

#[test]
fn an_idle_courier_is_forgotten_after_a_day_and_its_versions_never_repeat() {
    let mut world = World::with_couriers(&["idle", "blocked", "recent"]);
    world.at(1.0).report("idle", Offline);
    world.ok::<BlockCourier>(
        json!({ "courier_id": "blocked", "author": "ops", "reason": "papers" }),
    );
    world.at(2.0).fix("recent", FAR);
    world.at(86_401.0);
    let positions = &world.fleet().positions;
    let check = |slot| Work {
        fleet: hexrank_engine::FleetKey::DEFAULT,
        task: Task::CheckAbsence,
        pending_slot: Some(positions.lock(slot).mark_pending()),
        reply_to: ReplyTo::Driver,
    };
    let mut checks = positions.slots().map(check).collect();
    world.round(&mut checks);

    assert_eq!(world.refused::<GetCourier>(json!({ "courier_id": "idle" })), Code::NotFound);
    assert_eq!(world.rounds.engine().counts().couriers, 2);
    world.fix("idle", IN);
    let again = world.courier("idle");
    assert!(again.version > 2 && again.status == Status::Available);
    assert_eq!(world.fleet().positions.slots().len(), 3, "its slot is reused");
}

#[test]
fn a_list_of_events_can_be_held_to_some_kinds_and_its_limit_counts_only_those() {
    let mut world = World::with_queue(&["a", "b", "c"]);
    let list = |world: &mut World, fields| {
        let events = world.ok::<hexrank_protocol::ListEvents>(fields).events;
        Vec::from_iter(events.iter().map(|event| format!("{} {}", event.seq, event.kind)))
    };
    assert_eq!(list(&mut world, json!({ "limit": 2 })), ["1 area", "2 courier"]);
    let some = json!({ "limit": 3, "kinds": ["joined", "area"] });
    assert_eq!(list(&mut world, some), ["1 area", "5 joined", "6 joined"]);
}
