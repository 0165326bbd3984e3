use hexrank_protocol::BaseStatus::{Available, OnTrip};
use hexrank_protocol::{
    AcceptOffer, AcquireLease, CancelOffer, Code, CompleteJob, DeclineOffer, GetCounter, GetJob,
    GetOffer, JobState, ListJobs, ListOffers, MakeOffer, Nearby, OfferState, ReleaseJob,
    SetCounter, SetMaxJobs, Status,
};
use serde_json::json;

use super::{FAR, World, id, time};

impl World {
    fn with_slots(couriers: &[&str]) -> Self {
        let mut world = Self::with_couriers(couriers);
        world.ok::<SetCounter>(json!({ "counter_id": "slots", "limit": 2 }));
        world
    }

    /// Returns how much of the counter is held, and how much is confirmed.
    fn slots(&mut self) -> (u64, u64) {
        let counter = self.ok::<GetCounter>(json!({ "counter_id": "slots" }));
        (counter.held, counter.confirmed)
    }
}

#[test]
fn a_job_goes_to_one_of_two_couriers_and_the_other_stays_free() {
    let mut world = World::with_couriers(&["a", "b"]);
    let to_b = json!({ "courier_id": "b", "jobs": ["j"] });
    let offer = world.ok::<MakeOffer>(json!({ "courier_id": "a", "jobs": ["j"] }));
    assert_eq!(offer.expires_at, time(15.0));
    assert_eq!(world.refused::<MakeOffer>(to_b.clone()), Code::JobTaken);
    world.ok::<AcceptOffer>(json!({ "offer_id": offer.offer_id }));
    assert_eq!(world.refused::<MakeOffer>(to_b.clone()), Code::JobTaken);
    let [a, b] = ["a", "b"].map(|courier| world.courier(courier));
    assert_eq!(
        (a.status, a.jobs, b.status, b.version),
        (Status::Assigned, vec![id("j")], Status::Available, 1)
    );

    assert_eq!(world.ok::<ReleaseJob>(json!({ "job_id": "j" })).state, JobState::Released);
    assert_eq!(world.courier("a").status, Status::Available);
    world.ok::<MakeOffer>(to_b);
}

#[test]
fn each_failed_condition_is_named_and_nothing_takes_effect() {
    let mut world = World::with_slots(&["a", "busy", "offered", "full"]);
    world.at(1.0).report("busy", OnTrip);
    world.ok::<MakeOffer>(json!({ "courier_id": "full", "jobs": ["taken"] }));
    world.ok::<AcceptOffer>(json!({ "offer_id": 1 }));
    world.ok::<MakeOffer>(json!({ "courier_id": "offered" }));
    world.ok::<AcquireLease>(json!({ "name": "zone", "holder": "me", "ttl_s": 5 }));
    world.events();

    let sound = json!({
        "courier_id": "a", "jobs": ["j"], "expected_version": null,
        "lease": { "name": "zone", "token": 1 }, "capacity": { "slots": 1 },
    });
    for (field, value, code) in [
        ("courier_id", json!("nobody"), Code::NotFound),
        ("courier_id", json!("busy"), Code::CourierUnavailable),
        ("courier_id", json!("offered"), Code::CourierHasOffer),
        ("courier_id", json!("full"), Code::NoRoom),
        ("expected_version", json!(9), Code::VersionMismatch),
        ("jobs", json!(["j", "k"]), Code::NoRoom),
        ("jobs", json!(["taken"]), Code::JobTaken),
        ("jobs", json!(["j", "j"]), Code::Invalid),
        ("jobs", json!(["1", "2", "3", "4"]), Code::Invalid),
        ("lease", json!({ "name": "zone", "token": 2 }), Code::LeaseLost),
        ("capacity", json!({ "slots": 3 }), Code::NoCapacity),
        ("capacity", json!({ "slots": 1, "unknown": 1 }), Code::NotFound),
        ("ttl_s", json!(0), Code::Invalid),
        ("ttl_s", json!(1e300), Code::Invalid),
    ] {
        let mut offer = sound.clone();
        offer[field] = value;
        assert_eq!(world.refused::<MakeOffer>(offer.clone()), code, "{offer}");
    }
    assert_eq!((world.events(), world.slots()), (vec![], (0, 0)));
    let offer = world.ok::<MakeOffer>(sound.clone());
    world.ok::<CancelOffer>(json!({ "offer_id": offer.offer_id }));
    assert_eq!(world.at(6.0).refused::<MakeOffer>(sound), Code::LeaseLost);
}

#[test]
fn accepting_at_the_deadline_has_one_outcome_and_capacity_moves_once() {
    let mut world = World::with_slots(&["a", "b"]);
    for (courier, job) in [("a", "j"), ("b", "k")] {
        world.ok::<MakeOffer>(
            json!({ "courier_id": courier, "jobs": [job], "capacity": { "slots": 1 } }),
        );
    }
    assert_eq!(world.slots(), (2, 0));
    for _ in 0..2 {
        assert_eq!(
            world.at(14.999).ok::<AcceptOffer>(json!({ "offer_id": 1 })).state,
            OfferState::Accepted
        );
    }
    // No timer has run: the accept itself brings the entry at which the deadline passes.
    world.now.tick += 1;
    assert_eq!(world.refused::<AcceptOffer>(json!({ "offer_id": 2 })), Code::OfferEnded);
    assert_eq!(world.ok::<GetOffer>(json!({ "offer_id": 2 })).state, OfferState::Expired);
    assert_eq!((world.slots(), world.courier("b").status), ((0, 1), Status::Available));
    assert_eq!(world.refused::<GetJob>(json!({ "job_id": "k" })), Code::NotFound);
}

#[test]
fn cancelling_twice_frees_capacity_once() {
    let mut world = World::with_slots(&["a", "b"]);
    for courier in ["a", "b"] {
        world.ok::<MakeOffer>(json!({ "courier_id": courier, "capacity": { "slots": 1 } }));
    }
    let first = json!({ "offer_id": 1 });
    assert_eq!(world.ok::<CancelOffer>(first.clone()), world.ok::<CancelOffer>(first.clone()));
    assert_eq!(world.refused::<DeclineOffer>(first.clone()), Code::OfferEnded);
    assert_eq!(world.refused::<AcceptOffer>(first), Code::OfferEnded);
    assert_eq!(world.slots(), (1, 0));
}

#[test]
fn capacity_is_freed_when_the_last_job_of_its_offer_ends() {
    let mut world = World::with_slots(&["a"]);
    world.ok::<SetMaxJobs>(json!({ "courier_id": "a", "max_jobs": 3 }));
    let with_room = json!({ "position": { "lat": FAR.0, "lng": FAR.1 }, "radius_m": 1, "filter": { "with_room": true } });
    for (offer_id, jobs) in [(1, json!(["j", "k"])), (2, json!(["l"]))] {
        assert_eq!(world.ok::<Nearby>(with_room.clone()).couriers.len(), 1);
        world.ok::<MakeOffer>(
            json!({ "courier_id": "a", "jobs": jobs, "capacity": { "slots": 1 } }),
        );
        world.ok::<AcceptOffer>(json!({ "offer_id": offer_id }));
    }
    assert_eq!(world.ok::<Nearby>(with_room).couriers, []);

    assert_eq!(
        world.refused::<CompleteJob>(json!({ "job_id": "j", "courier_id": "b" })),
        Code::JobNotAssigned
    );
    for (job, confirmed) in [("j", 2), ("j", 2), ("k", 1), ("l", 0)] {
        assert_eq!(world.ok::<CompleteJob>(json!({ "job_id": job })).state, JobState::Completed);
        assert_eq!(world.slots(), (0, confirmed));
    }
    assert_eq!(world.refused::<ReleaseJob>(json!({ "job_id": "j" })), Code::JobNotAssigned);
    assert_eq!(world.ok::<GetJob>(json!({ "job_id": "j" })).courier_id, "a");
}

#[test]
fn accepting_an_offer_without_jobs_starts_a_trip() {
    let mut world = World::with_slots(&["a"]);
    world.ok::<MakeOffer>(json!({ "courier_id": "a", "capacity": { "slots": 1 } }));
    world.ok::<AcceptOffer>(json!({ "offer_id": 1 }));
    world.at(1.0).report("a", OnTrip);
    assert_eq!((world.courier("a").status, world.slots()), (Status::OnTrip, (0, 1)));
    world.at(2.0).report("a", Available);
    assert_eq!(world.slots(), (0, 0));
}

#[test]
fn lists_come_in_pages_stamped_with_the_last_event() {
    let couriers: Vec<String> = (0..12).map(|number| format!("c{number}")).collect();
    let mut world = World::with_couriers(&couriers.iter().map(String::as_str).collect::<Vec<_>>());
    couriers.iter().for_each(|name| {
        drop(world.ok::<MakeOffer>(json!({ "courier_id": name, "jobs": [name] })))
    });
    world.ok::<DeclineOffer>(json!({ "offer_id": 3 }));

    let first = world.ok::<ListOffers>(json!({ "limit": 8 }));
    let second = world.ok::<ListOffers>(json!({ "limit": 3, "after": first.next }));
    let offer_ids: Vec<u64> =
        first.items.iter().chain(&second.items).map(|offer| offer.offer_id).collect();
    assert_eq!((offer_ids, second.next), (vec![1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12], None));
    assert_eq!(second.event_seq, world.events().last().unwrap().seq);
    assert_eq!(world.ok::<ListJobs>(json!({ "after": "c7" })).items.len(), 2);
}
