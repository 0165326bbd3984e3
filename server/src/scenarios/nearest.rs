use hexrank_protocol::BaseStatus::{Available, Offline, OnTrip};
use hexrank_protocol::{
    AcceptOffer, Code, DeclineOffer, GetCounter, GetJob, Keyed, MakeOffer, NearestOffers,
    OfferNearest, Ping, Reply, Request, ReserveNext, SetCounter, SetMaxJobs, Status,
};
use serde_json::{Value, json};

use super::{IN, World, id, op, time};

fn nearest(fields: Value) -> OfferNearest {
    let mut all = json!({ "lat": IN.0, "lng": IN.1, "radius_m": 10_000 });
    all.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    op(all)
}

impl World {
    /// Couriers `c0` and up, each 111 m farther north than the last.
    fn with_row(count: u32) -> Self {
        let mut world = Self::new();
        (0..count).for_each(|n| world.fix(&format!("c{n}"), (IN.0 + f64::from(n) / 1000.0, IN.1)));
        world
    }

    /// Who was offered to, or why nobody was, for each of these sent at once.
    pub(super) fn race(&mut self, requests: impl IntoIterator<Item = Request>) -> Vec<String> {
        let tell = |reply| match reply {
            Reply::NearestOffers(NearestOffers { nearest, others, .. }) => {
                let names: Vec<_> = [nearest]
                    .into_iter()
                    .chain(others)
                    .map(|offer| offer.courier_id.to_string())
                    .collect();
                names.join(" ")
            }
            Reply::Refused(refusal) => refusal.code.to_string(),
            _ => "done".to_owned(),
        };
        self.pipeline(requests.into_iter().map(|request| (request, Default::default())))
            .into_iter()
            .map(tell)
            .collect()
    }

    fn held(&mut self) -> (u64, u64) {
        let counter = self.ok::<GetCounter>(json!({ "counter_id": "slots" }));
        (counter.held, counter.confirmed)
    }
}

#[test]
fn the_nearest_who_matches_and_can_be_won_gets_the_offer() {
    let mut world = World::with_row(6);
    world.at(1.0).report("c0", Offline);
    world.ok::<MakeOffer>(json!({ "courier_id": "c1" }));
    world.ok::<SetMaxJobs>(json!({ "courier_id": "c4", "max_jobs": 2 }));
    world.send(world.ping("c5").tags([id("van")]));
    for (fields, expected) in [
        (json!({ "radius_m": 200, "filter": { "status": Status::ALL } }), "nobody_free"),
        (json!({ "filter": { "max_age_s": 0.5 } }), "nobody_free"),
        (json!({ "jobs": ["j", "k"] }), "c4"),
        (json!({ "jobs": ["j"] }), "job_taken"),
        (json!({ "filter": { "tags": ["van"] } }), "c5"),
        (json!({ "lease": { "name": "zone", "token": 1 } }), "lease_lost"),
        (json!({ "count": 0 }), "invalid"),
        (json!({ "lat": 91 }), "invalid"),
        (json!({ "exclude": ["c2"] }), "c3"),
        (json!({ "count": 3 }), "c2"),
    ] {
        assert_eq!(world.race([nearest(fields.clone()).into()]), [expected], "{fields}");
    }
}

#[test]
fn two_hundred_callers_win_fifty_couriers_in_two_log_entries() {
    let mut world = World::with_row(50);
    let entries = world.log.len();
    let outcomes = world.race((0..200).map(|job| nearest(json!({ "jobs": [job] })).into()));
    assert_eq!(outcomes[..50], (0..50).map(|n| format!("c{n}")).collect::<Vec<_>>());
    assert!(outcomes[50..].iter().all(|outcome| outcome == "nobody_free"));
    assert_eq!(world.log.len(), entries + 2);
}

#[test]
fn a_caller_is_not_refused_for_a_courier_whom_another_fails_to_take() {
    let mut world = World::with_row(1);
    world.ok::<SetCounter>(json!({ "counter_id": "slots", "limit": 1 }));
    let close = op::<SetCounter>(json!({ "counter_id": "slots", "limit": 0 }));
    let [first, second] = [json!({ "capacity": { "slots": 1 } }), json!({})].map(nearest);
    assert_eq!(
        world.race([close.into(), first.into(), second.into()]),
        ["done", "no_capacity", "c0"]
    );
}

#[test]
fn a_courier_taken_earlier_in_the_batch_leads_to_the_next_and_one_outcome() {
    let mut world = World::with_queue(&["queued"]);
    world.fix("next", (IN.0 + 0.01, IN.1));
    let keyed = || Keyed::new("k", nearest(json!({ "jobs": ["j"] }))).into();
    let reservation = op::<ReserveNext>(json!({ "area_id": "L" }));
    assert_eq!(world.race([reservation.into(), keyed()]), ["done", "next"]);
    assert_eq!(world.race([keyed()]), ["next"]);
}

#[test]
fn the_first_acceptance_withdraws_the_other_offers() {
    let mut world = World::with_row(4);
    world.ok::<SetCounter>(json!({ "counter_id": "slots", "limit": 1 }));
    let to_three = nearest(json!({ "count": 3, "jobs": ["j"], "capacity": { "slots": 1 } }));
    assert_eq!(world.race([to_three.into()]), ["c0 c1 c2"]);
    world.ok::<DeclineOffer>(json!({ "offer_id": 1 }));
    world.restart(0.0, "");
    assert_eq!(
        (world.held(), world.ok::<GetJob>(json!({ "job_id": "j" })).courier_id),
        ((1, 0), id("c1"))
    );

    let accepts = [3, 2].map(|offer_id| op::<AcceptOffer>(json!({ "offer_id": offer_id })).into());
    assert_eq!(world.race(accepts), ["done", "offer_ended"]);
    let statuses = ["c0", "c1", "c2"].map(|courier| world.courier(courier).status);
    assert_eq!(
        (statuses, world.held()),
        ([Status::Available, Status::Available, Status::Assigned], (0, 1))
    );
    assert_eq!(world.ok::<GetJob>(json!({ "job_id": "j" })).offer_id, 3);
}

#[test]
fn when_all_the_offers_lapse_the_job_and_its_capacity_are_free() {
    let mut world = World::with_row(2);
    world.ok::<SetCounter>(json!({ "counter_id": "slots", "limit": 1 }));
    world.call(nearest(json!({ "count": 2, "jobs": ["j"], "capacity": { "slots": 1 } }))).unwrap();
    assert_eq!(world.at(15.0).held(), (0, 0));
    assert_eq!(world.refused::<GetJob>(json!({ "job_id": "j" })), Code::NotFound);
}

#[test]
fn a_courier_freed_earlier_in_the_batch_is_found() {
    let mut world = World::with_row(1);
    world.ok::<MakeOffer>(json!({ "courier_id": "c0", "jobs": ["j"] }));
    let decline = op::<DeclineOffer>(json!({ "offer_id": 1 }));
    assert_eq!(
        world.race([decline.into(), nearest(json!({ "jobs": ["j"] })).into()]),
        ["done", "c0"]
    );
}

#[test]
fn calls_that_are_bound_to_fail_share_one_log_entry() {
    let mut world = World::with_row(1);
    let entries = world.log.len();
    let doomed = nearest(json!({ "lease": { "name": "zone", "token": 1 } }));
    assert_eq!(world.race(vec![doomed.into(); 100]), ["lease_lost"; 100]);
    assert_eq!(world.log.len(), entries + 1);
}

/// A crowd whose positions are a second old stands nearer than `c0` to `c299`, who have just pinged.
/// The index cannot tell them apart, so a search for fresh positions is long.
fn behind_a_stale_crowd() -> World {
    let mut world = World::with_couriers(&["c0"]);
    let crowd =
        (0..40_000).map(|n| world.ping(&format!("old{n}")).at(IN.0, IN.1 - f64::from(n) * 1e-7));
    world.race(Vec::from_iter(crowd.map(Request::from)));
    (1..300).for_each(|n| {
        world.at(1.0).fix(&format!("c{n}"), (IN.0 + 0.01 + f64::from(n) * 1e-4, IN.1))
    });
    world
}

fn nearest_fresh(count: u8) -> Request {
    nearest(json!({ "filter": { "max_age_s": 0.5 }, "count": count })).into()
}

#[test]
fn long_searches_give_the_nearest_in_turn_and_keep_no_other_command_waiting() {
    let mut world = behind_a_stale_crowd();
    let counter = op::<SetCounter>(json!({ "counter_id": "slots", "limit": 1 })).into();
    world.events();
    assert_eq!(world.race([nearest_fresh(2), nearest_fresh(1), counter]), ["c1 c2", "c3", "done"]);
    assert_eq!(world.events()[0].name, Some(id("slots")));
    world.at(2.0);
    assert_eq!(world.race([nearest_fresh(1)]), ["nobody_free"]);
}

#[test]
fn a_long_search_sees_a_courier_who_becomes_free_after_it_has_been_passed() {
    let mut world = behind_a_stale_crowd();
    // One courier's pings take a round each, and so does each slice of the search.
    let pings = [(0.7, Offline), (0.8, OnTrip), (0.9, Available)].map(|(seconds, status)| {
        Ping::new(id("c0"), time(seconds)).at(IN.0 + 0.01, IN.1).status(status).into()
    });
    assert_eq!(world.race([nearest_fresh(1)].into_iter().chain(pings))[0], "c0");
}
