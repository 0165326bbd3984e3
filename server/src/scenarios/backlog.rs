//! Catching up on late pings gives the order that a replay of them gives.

use hexrank_protocol::{BaseStatus, PauseArea, Ping, Request, ResumeArea, UpdateCourier};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::impossible_fixes::csv;
use super::recording::{replay, timeline};
use super::{FAR, IN, LOT, World, boxed, id, time};
use crate::config::Config;
use crate::router::Caller;

fn inside(courier: &str, seconds: f64) -> Ping {
    Ping::new(id(courier), time(seconds)).at(IN.0, IN.1)
}

impl World {
    fn catch_up(&mut self, pings: &[Ping]) {
        self.pipeline(pings.iter().map(|ping| (Request::from(ping.clone()), Caller::default())));
    }
}

#[test]
fn whoever_came_first_is_first_though_the_other_is_on_time_sooner() {
    let mut world = World::with_lot(json!({}));
    let mut pings =
        Vec::from_iter((0..10).map(|step| inside("first", f64::from(step) * 10.0 - 97.0)));
    pings.extend((2..10).map(|step| inside("second", f64::from(step) * 10.0 - 99.0)));
    pings.sort_by_key(|ping| ping.event_ts);
    // The backlog is older than the server.
    world.catch_up(&pings);
    assert_eq!(world.queue("L"), "first second");
    assert_eq!(world.place("first").joined_at, Some(time(-87.0)));
}

#[test]
fn late_pings_alone_put_nobody_in_a_queue_and_earn_nothing_across_a_long_gap() {
    let mut world = World::with_lot(json!({}));
    world.at(1000.0).catch_up(&[inside("a", 0.0), inside("a", 5.0)]);
    assert_eq!(world.queue("L"), "");
    world.stay(&["a"], IN, 1010.0);
    assert_eq!(world.place("a").joined_at, Some(time(1010.0)));
}

#[test]
fn a_slow_clock_that_is_put_right_earns_no_earlier_place() {
    let mut world = World::with_queue(&["a"]);
    (10..18).for_each(|seconds| {
        world.at(f64::from(seconds)).catch_up(&[inside("slow", f64::from(seconds - 240))])
    });
    world.stay(&["a", "slow"], IN, 30.0);
    assert_eq!(
        (world.queue("L"), world.place("slow").joined_at),
        ("a slow".to_owned(), Some(time(27.0)))
    );
}

#[test]
fn late_pings_earn_nothing_for_a_time_on_a_trip_or_in_a_pause() {
    for is_pause in [false, true] {
        let mut world = World::with_lot(json!({}));
        let hinder = |world: &mut World, is_on: bool| match (is_pause, is_on) {
            (true, true) => drop(world.operate::<PauseArea>(json!({ "area_id": "L" }))),
            (true, false) => drop(world.operate::<ResumeArea>(json!({ "area_id": "L" }))),
            (false, _) => drop(world.ok::<UpdateCourier>(
                json!({ "courier_id": "a", "status": if is_on { "on_trip" } else { "available" } }),
            )),
        };
        hinder(&mut world, true);
        hinder(world.at(98.0), false);
        world
            .at(200.0)
            .catch_up(&Vec::from_iter((1..=40).map(|step| inside("a", f64::from(step) * 5.0))));
        assert_eq!(world.place("a").joined_at, Some(time(105.0)), "{is_pause}");
    }
}

#[test]
fn nobody_overtakes_a_ping_that_waits_for_its_couriers_earlier_one() {
    let mut world = World::with_lot(json!({}));
    world.at(1.0).fix("known", IN);
    world.at(6.0).catch_up(&[inside("new", 0.0), inside("new", 5.0), inside("known", 6.0)]);
    assert_eq!(world.queue("L"), "new known");
}

#[test]
fn after_any_outage_upstream_the_queue_is_the_replays() {
    let lot = boxed("L", LOT, json!({ "rejoin_s": 60 }));
    let mut longest = 0;
    for seed in 0..100 {
        let mut random = StdRng::seed_from_u64(seed);
        let (mut world, mut pings) = (World::with_lot(json!({ "rejoin_s": 60 })), Vec::new());
        let outage = random.random_range(50.0..200.0)..random.random_range(250.0..500.0);
        let mut drivers = ["a", "b", "c", "d", "e", "f"]
            .map(|courier| (courier, IN, BaseStatus::Available, random.random_range(0.0..300.0)));
        let mut delivered = 0;
        for step in 1..=2400 {
            let seconds = f64::from(step) / 4.0;
            // One ping at a time, so that no two couriers join at the same moment.
            if let Some((courier, spot, status, due)) =
                drivers.iter_mut().find(|driver| driver.3 <= seconds)
            {
                if random.random_bool(0.04) {
                    *spot = *[IN, IN, FAR].choose(&mut random).unwrap();
                    *status = if random.random_bool(0.2) {
                        BaseStatus::OnTrip
                    } else {
                        BaseStatus::Available
                    };
                }
                // The server counts a silence from a ping's arrival, so none here is near the end of a kept place.
                *due = seconds
                    + if random.random_bool(0.02) {
                        *[40.0, 55.0, 130.0].choose(&mut random).unwrap()
                    } else {
                        random.random_range(3.0..9.0)
                    };
                pings
                    .push(Ping::new(id(courier), time(seconds)).at(spot.0, spot.1).status(*status));
            }
            if !outage.contains(&seconds) {
                world.at(seconds).catch_up(&pings[delivered..]);
                delivered = pings.len();
            }
        }
        pings.push(Ping::new(id("clock"), time(600.0)));
        let config = Config::default();
        let replayed = replay(&config, &lot, timeline(&[csv(&pings)], &config));
        let live = world
            .read_queue("L")
            .couriers
            .into_iter()
            .map(|member| (member.courier_id.to_string(), member.joined_at));
        assert_eq!(Vec::from_iter(live), replayed, "seed {seed}");
        longest = longest.max(replayed.len());
    }
    assert_eq!(longest, 6);
}
