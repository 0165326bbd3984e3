use hexrank_protocol::BaseStatus::{Available, Offline, OnTrip};
use hexrank_protocol::{Code, GetCourier, Id, Ping, PingRefusal, PingResult, Status};
use serde_json::json;

use super::{APPLIED, FAR, IN, World, id, time};

fn refused(cause: PingRefusal) -> PingResult {
    PingResult::Refused { cause }
}

#[test]
fn only_a_newer_ping_moves_a_courier() {
    let mut world = World::new();
    world.at(100.0).fix("a", FAR);
    let inside = |seconds| Ping::new(id("a"), time(seconds)).at(IN.0, IN.1);
    assert_eq!(world.send(inside(99.0).status(Offline)), PingResult::Stale);
    assert_eq!(world.send(inside(100.0)), PingResult::Duplicate);
    let courier = world.courier("a");
    assert_eq!((courier.status, courier.position.unwrap().lat), (Status::Available, FAR.0));

    assert_eq!(world.send(inside(100.001)), APPLIED);
    let moved = world.courier("a");
    assert_eq!((moved.version, moved.position.unwrap().lat), (courier.version, IN.0));
}

#[test]
fn a_duplicate_may_only_make_a_courier_less_available() {
    let mut world = World::with_couriers(&["a"]);
    for (status, result) in [
        (OnTrip, APPLIED),
        (Available, PingResult::Duplicate),
        (Offline, APPLIED),
        (OnTrip, PingResult::Duplicate),
    ] {
        assert_eq!(world.send(world.ping("a").at(IN.0, IN.1).status(status)), result);
    }
    let courier = world.courier("a");
    assert_eq!((courier.status, courier.position.unwrap().lat), (Status::Offline, FAR.0));
}

#[test]
fn a_bad_ping_is_refused_and_its_batch_goes_on() {
    let mut world = World::new();
    let pings = [
        world.ping("a").at(f64::NAN, 0.0),
        world.ping("a").at(95.5, -191.3),
        world.ping("a").at(0.0, 0.0).accuracy_m(f64::INFINITY),
        world.ping("b").at(IN.0, IN.1),
    ];
    let results = world.pipeline(pings.map(|ping| (ping.into(), Default::default())));
    let [not_finite, off_globe] = [PingRefusal::NotFinite, PingRefusal::OffGlobe].map(refused);
    assert_eq!(results, [not_finite, off_globe, not_finite, APPLIED].map(Into::into));
    assert_eq!(world.refused::<GetCourier>(json!({ "courier_id": "a" })), Code::NotFound);
}

#[test]
fn a_ping_from_the_future_cannot_freeze_a_courier() {
    let mut world = World::new();
    let six_years = 6.0 * 365.0 * 86_400.0;
    assert_eq!(world.send(Ping::new(id("a"), time(six_years))), refused(PingRefusal::InFuture));
    world.fix("a", IN);
    assert_eq!(world.send(Ping::new(id("a"), time(30.001))), refused(PingRefusal::InFuture));
    assert_eq!(world.send(Ping::new(id("a"), time(30.0))), APPLIED);
}

#[test]
fn a_position_lasts_30_s_from_the_earlier_of_its_time_and_its_arrival() {
    let mut world = World::new();
    world.at(100.0);
    for (courier, seconds, late) in
        [("slow", 70.0, true), ("behind", 90.0, false), ("ahead", 120.0, false)]
    {
        let ping = Ping::new(id(courier), time(seconds)).at(IN.0, IN.1);
        assert_eq!(world.send(ping), PingResult::Applied { late });
    }
    let mut ages = |seconds| {
        ["slow", "behind", "ahead"]
            .map(|courier| world.at(seconds).courier(courier).position.map(|fix| fix.age_ms))
    };
    assert_eq!(ages(119.0), [None, Some(29_000), Some(19_000)]);
    assert_eq!(ages(120.0), [None, None, Some(20_000)]);
    assert_eq!(ages(130.0), [None, None, None]);
    assert!(world.node.render_metrics(&world.scope).contains("hexrank_late_pings_total 1\n"));
    assert_eq!(world.courier("slow").last_ping_at, Some(time(70.0)));
}

#[test]
fn what_a_ping_leaves_out_is_unchanged() {
    let mut world = World::new();
    world.send(world.ping("a").at(IN.0, IN.1).tags([id("van"), id("cold")]));
    world.at(10.0).report("a", OnTrip);
    let courier = world.courier("a");
    assert_eq!((courier.status, courier.tags), (Status::OnTrip, vec![id("cold"), id("van")]));
    assert_eq!(courier.position.unwrap().age_ms, 10_000);

    world.at(11.0).fix("a", FAR);
    assert_eq!(world.courier("a").status, Status::OnTrip);
    let untagged = world.at(12.0).ping("a").tags([]);
    world.send(untagged);
    assert_eq!(world.courier("a").tags, [] as [Id; 0]);
}
