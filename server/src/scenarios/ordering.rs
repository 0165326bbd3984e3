//! One connection's operations on one courier apply in order, though it waits for no reply.

use hexrank_protocol::BaseStatus::{Available, Offline, OnTrip};
use hexrank_protocol::{
    AcceptOffer, Code, Courier, GetCourier, MakeOffer, Ping, Reply, Request, SetStatus, Status,
};
use serde_json::json;

use super::{APPLIED, FAR, IN, World, id, op, time};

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
