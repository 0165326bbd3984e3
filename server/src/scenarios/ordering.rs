//! Pipelining about one courier has the effect of waiting for each reply.

use hexrank_protocol::BaseStatus::{Available, Offline, OnTrip};
use hexrank_protocol::{
    AcceptOffer, Code, CompleteJob, Courier, GetCourier, MakeOffer, Ping, Reply, Request,
    SetStatus, Status,
};
use serde_json::json;

use super::{APPLIED, FAR, IN, NOTHING, World, id, op, time};
use crate::handoff::ReplyTo;
use crate::router::Router;

impl World {
    fn burst<const N: usize>(&mut self, requests: [Request; N]) -> [Reply; N] {
        self.pipeline(requests.map(|request| (request, Default::default()))).try_into().unwrap()
    }
}

#[test]
fn a_burst_of_pings_has_the_effect_of_one_at_a_time() {
    let mut world = World::with_lot(json!({}));
    let fixes = [
        (0.0, IN),
        (5.0, IN),
        (6.0, FAR),
        (7.0, IN),
        (8.0, FAR),
        (27.0, FAR),
        (28.0, FAR),
        (29.0, IN),
    ];
    let pings =
        fixes.map(|(seconds, (lat, lng))| Ping::new(id("a"), time(seconds)).at(lat, lng).into());
    assert_eq!(world.at(29.0).burst(pings), [APPLIED; 8].map(Reply::from));
    assert_eq!(world.story(), ["a joined L: dwelled at 5", "a left L: left_area at 28"]);
}

#[test]
fn commands_pings_and_reads_keep_their_order() {
    let mut world = World::new();
    let report = |seconds, status| Ping::new(id("a"), time(seconds)).status(status).into();
    let read = || op::<GetCourier>(json!({ "courier_id": "a" })).into();
    let set = op::<SetStatus>(
        json!({ "courier_id": "a", "status": "available", "expected_status": "offline" }),
    );
    let replies = world.burst([
        report(1.0, OnTrip),
        report(2.0, Offline),
        read(),
        set.into(),
        read(),
        report(3.0, OnTrip),
        read(),
    ]);
    let statuses: Vec<Status> = replies
        .into_iter()
        .filter_map(|reply| Some(Courier::try_from(reply).ok()?.status))
        .collect();
    assert_eq!(statuses, [Status::Offline, Status::Available, Status::Available, Status::OnTrip]);
}

#[test]
fn an_answer_to_an_offer_waits_behind_its_couriers_pings() {
    let mut world = World::with_couriers(&["a"]);
    world.ok::<MakeOffer>(json!({ "courier_id": "a", "jobs": ["j"] }));
    let tagged = Ping::new(id("a"), time(1.0)).status(Available).tags([id("van")]);
    let offline = Ping::new(id("a"), time(2.0)).status(Offline);
    let [.., answer] = world.burst([
        tagged.into(),
        offline.into(),
        op::<AcceptOffer>(json!({ "offer_id": 1 })).into(),
    ]);
    assert!(matches!(answer, Reply::Refused(refusal) if refusal.code == Code::OfferEnded));
}

#[test]
fn many_couriers_share_one_log_entry_and_plain_moves_need_none() {
    let mut world = World::new();
    let entries = world.log.len();
    for seconds in [1.0, 2.0] {
        world.pipeline(
            (0..100)
                .map(|n| (Ping::new(n, time(seconds)).at(IN.0, IN.1).into(), Default::default())),
        );
        assert_eq!(world.log.len(), entries + 1);
    }
}

#[test]
fn a_ping_follows_the_end_of_its_couriers_job() {
    let mut world = World::with_lot(json!({ "dwell_s": 0 }));
    world.fix("a", FAR);
    world.ok::<MakeOffer>(json!({ "courier_id": "a", "jobs": ["j"] }));
    world.ok::<AcceptOffer>(json!({ "offer_id": 1 }));
    let inside = Ping::new(id("a"), time(1.0)).at(IN.0, IN.1);
    world.burst([op::<CompleteJob>(json!({ "job_id": "j" })).into(), inside.into()]);
    assert_eq!(world.queue("L"), "a");
}

#[test]
fn silence_does_not_overtake_a_ping_that_came_in_time() {
    let mut world = World::with_queue(&["a"]);
    let (tagged, mut on_its_way) = (world.at(35.0).ping("a").tags([id("van")]), Vec::new());
    let routed = Router::new(&world.node, world.now, &world.scope)
        .route(Ok(tagged.into()), Default::default());
    assert!(routed.or_defer(&mut on_its_way, || ReplyTo::Driver).is_none());
    world.now.tick += 5;
    world.round(&mut Vec::new());
    world.round(&mut on_its_way);
    assert_eq!(world.at(40.0).story(), NOTHING);
}
