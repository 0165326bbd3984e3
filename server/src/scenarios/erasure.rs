//! Erasing a courier: what ends at once, and what is left in the state after the scrub.

use hexrank_protocol::BaseStatus::OnTrip;
use hexrank_protocol::{
    AcceptOffer, BlockCourier, CompleteJob, CourierHistory, DeleteFleet, EraseCourier, Erasure,
    GetJob, GetOffer, GrantPass, JobState, Keyed, ListAudit, ListEvents, ListFences, ListTags,
    MakeOffer, OfferState, SetStatus, UnblockCourier,
};

use super::*;

/// Everything that is about the erased courier has this in it.
const SECRET: &str = "SECRET";

impl World {
    fn erase(&mut self, force: bool) -> Result<Erasure, Refusal> {
        self.call(EraseCourier::builder().courier_id(id(SECRET)).force(force).build())
    }

    fn state_has_secret(&self) -> bool {
        String::from_utf8_lossy(&self.rounds.copy_state().save().bytes).contains(SECRET)
    }

    /// Leaves the courier's id, and texts about the courier, in every kind of record.
    fn leave_traces(&mut self) {
        self.load(boxed("L", LOT, json!({ "dwell_s": 0 })));
        self.put_fence("shared", json!({}));
        self.put_fence("own", json!({ "courier_id": SECRET }));
        self.update(
            SECRET,
            json!({ "tags": ["SECRET tag"], "attributes": { "plate": "SECRET plate" } }),
        );
        let about = json!({ "courier_id": SECRET, "author": "ops", "reason": "SECRET note" });
        self.call(Keyed::new("block", op::<BlockCourier>(about))).unwrap();
        self.ok::<UnblockCourier>(json!({ "courier_id": SECRET, "author": "ops" }));
        let stale = op::<SetStatus>(
            json!({ "courier_id": SECRET, "status": "offline", "expected_version": 999 }),
        );
        self.call(Keyed::new("refused", stale)).unwrap_err();

        let offer = op::<MakeOffer>(
            json!({ "courier_id": SECRET, "jobs": ["done"], "payload": { "to": "SECRET street" } }),
        );
        let first = self.call(Keyed::new("offer", offer)).unwrap().offer_id;
        self.ok::<DeclineOffer>(json!({ "offer_id": first, "reason": "SECRET excuse" }));
        let second =
            self.ok::<MakeOffer>(json!({ "courier_id": SECRET, "jobs": ["done"] })).offer_id;
        self.ok::<AcceptOffer>(json!({ "offer_id": second }));
        self.call(Keyed::new("complete", op::<CompleteJob>(json!({ "job_id": "done" })))).unwrap();

        let mut ping = self.ping(SECRET).at(IN.0, IN.1);
        ping.event_id = Some(id("SECRET ping"));
        self.send(ping);
        self.fix("other", IN);
        self.operate::<GrantPass>(json!({ "area_id": "L", "courier_id": SECRET, "ttl_s": 900 }));
        self.call(Keyed::new(
            "reserve",
            op::<ReserveNext>(json!({ "area_id": "L", "jobs": ["open"] })),
        ))
        .unwrap();
    }
}

#[test]
fn an_erasure_ends_all_that_the_courier_has_and_subscribers_are_told_whose_it_was() {
    let mut world = World::new();
    world.leave_traces();
    let offer_id = world.courier(SECRET).offer_id;
    world.events();
    assert!(world.erase(false).unwrap().was_known);

    let events = world.events();
    let told =
        Vec::from_iter(events.iter().map(|event| format!("{} {}", event.kind, event.reason)));
    assert_eq!(
        told,
        [
            "fence exited",
            "fence exited",
            "offer withdrawn",
            "left deleted",
            "pass cancelled",
            "courier deleted"
        ]
    );
    assert!(events.iter().all(|event| event.courier_id == Some(id(SECRET))));
    assert_eq!(world.ok::<GetOffer>(json!({ "offer_id": offer_id })).state, OfferState::Withdrawn);
    assert_eq!(
        (world.queue("L"), world.nearby(IN, 1000.0, json!({}))),
        ("other".to_owned(), vec!["other 0.0".to_owned()])
    );
    assert_eq!(world.refused::<GetCourier>(json!({ "courier_id": SECRET })), Code::NotFound);
    assert_eq!(world.refused::<CourierHistory>(json!({ "courier_id": SECRET })), Code::NotFound);
    assert_eq!(world.ok::<ListTags>(json!({})).items, []);
    assert_eq!(world.ok::<ListFences>(json!({})).items.len(), 1);
    assert!(!world.erase(false).unwrap().was_known);
}

#[test]
fn a_job_or_a_trip_stops_an_erasure_unless_it_is_forced() {
    let mut world = World::with_couriers(&[SECRET]);
    world.ok::<MakeOffer>(json!({ "courier_id": SECRET, "jobs": ["j"] }));
    world.ok::<AcceptOffer>(json!({ "offer_id": 1 }));
    assert_eq!(world.erase(false).unwrap_err().code, Code::CourierHasJobs);
    world.erase(true).unwrap();
    assert_eq!(world.ok::<GetJob>(json!({ "job_id": "j" })).state, JobState::Released);

    world.at(1.0).fix(SECRET, FAR);
    world.ok::<MakeOffer>(json!({ "courier_id": SECRET }));
    world.ok::<AcceptOffer>(json!({ "offer_id": 2 }));
    assert_eq!(world.erase(false).unwrap_err().code, Code::CourierHasJobs);
    world.erase(true).unwrap();
    // What only the phone says of itself is no job.
    world.at(2.0).report(SECRET, OnTrip);
    world.erase(false).unwrap();
}

#[test]
fn the_traces_stay_for_half_of_the_set_time_and_are_gone_after_all_of_it() {
    for erased_at in [0.0, 29.9, 30.0, 45.0] {
        let mut world = World::new();
        world.at(erased_at).leave_traces();
        world.erase(false).unwrap();
        let kept = world.ok::<ListEvents>(json!({ "limit": 1000 })).events;
        assert!(world.at(erased_at + 29.9).state_has_secret(), "{erased_at}");
        assert!(!world.at(erased_at + 60.0).state_has_secret(), "{erased_at}");

        let scrubbed = world.ok::<ListEvents>(json!({ "limit": kept.len() })).events;
        assert_eq!(scrubbed.len(), kept.len());
        for (before, after) in kept.into_iter().zip(scrubbed) {
            match before.courier_id == Some(id(SECRET)) {
                true => assert_eq!(
                    (after.seq, after.reason, after.courier_id),
                    (before.seq, before.reason, Some(id(Erasure::PLACEHOLDER)))
                ),
                false => assert_eq!(after, before),
            }
        }
        let last_entry = world.ok::<ListAudit>(json!({})).items.pop().unwrap().event;
        assert_eq!(
            json!([last_entry.reason, last_entry.cause, last_entry.courier_id]),
            json!(["deleted", "erased", "(erased)"])
        );
    }
}

#[test]
fn a_retry_after_the_scrub_is_not_performed_again() {
    let mut world = World::with_couriers(&[SECRET]);
    let offer = || Keyed::new("key", op::<MakeOffer>(json!({ "courier_id": SECRET })));
    world.call(offer()).unwrap();
    world.erase(false).unwrap();
    let again = world.at(60.0).call(offer()).unwrap();
    assert_eq!((again.offer_id, again.courier_id), (1, id(Erasure::PLACEHOLDER)));
}

#[test]
fn a_later_ping_makes_a_new_courier_whom_the_scrub_leaves_alone() {
    let mut world = World::configured("pings.position_ttl_s = 600");
    world.fix(SECRET, FAR);
    let old = world.update(SECRET, json!({ "attributes": { "seats": 4 } }));
    world.erase(false).unwrap();
    world.at(1.0).fix(SECRET, IN);
    let offer = || Keyed::new("key", op::<MakeOffer>(json!({ "courier_id": SECRET })));
    let offer_id = world.call(offer()).unwrap().offer_id;
    let new = world.at(60.0).courier(SECRET);
    assert!(new.version > old.version && new.attributes.is_empty() && new.position.is_some());
    assert_eq!(world.ok::<GetOffer>(json!({ "offer_id": offer_id })).courier_id, id(SECRET));
    assert_eq!(world.call(offer()).unwrap().courier_id, id(SECRET));
}

#[test]
fn deleting_the_fleet_does_not_keep_the_courier_in_the_audit() {
    let mut world = World::new();
    world.with_fleet("north", json!({})).enter("north").leave_traces();
    world.erase(false).unwrap();
    world.enter("default").ok::<DeleteFleet>(json!({ "name": "north", "confirm": "north" }));
    assert!(!world.state_has_secret());
}
