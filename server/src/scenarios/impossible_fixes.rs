//! Values that no device could mean cost nobody a place, on the server, in a replay or in a rebuild.

use hexrank_protocol::{Ping, PingRefusal, PingResult, Timestamp, WhyNot};
use serde_json::json;

use super::recording::{Recorded, replay, timeline};
use super::{EPOCH_MS, FAR, IN, LOT, NOTHING, Spot, World, boxed, id, time};
use crate::config::Config;

const MAX_SPEED: &str = "pings.max_speed_mps = 60\n";
const LONDON: Spot = (51.47, -0.45);

fn with_max_speed() -> World {
    let mut world = World::configured(MAX_SPEED);
    world.load(boxed("L", LOT, json!({ "dwell_s": 0, "exit_grace_s": 0 })));
    world
}

#[test]
fn zero_zero_is_a_heartbeat_without_a_position() {
    let mut world = World::with_queue(&["a", "b"]);
    world.stay(&["a", "b"], (0.0, 0.0), 100.0);
    assert_eq!((world.story(), world.queue("L")), (vec![], "a b".to_owned()));
    assert_eq!(world.courier("a").position, None);
    world.at(101.0).fix("a", (0.0, 0.000_001));
    assert_eq!(world.queue("L"), "a:leaving b");
}

#[test]
fn a_jump_is_held_back_counted_and_shown() {
    let mut world = with_max_speed();
    world.fix("a", LONDON);
    world.at(0.05).fix("a", IN);
    assert_eq!(world.story(), NOTHING);
    world.fix("vague", LONDON);
    assert_eq!(world.courier("a").position.unwrap().lat, LONDON.0);
    let place = world.place("a");
    let held = place.held_back.unwrap();
    assert_eq!(
        (place.why_not, held.fixes, held.lat, held.event_ts),
        (Some(WhyNot::Inaccurate), 1, IN.0, time(0.05))
    );
    assert!(held.speed_mps > 1e8);
    assert!(world.node.render_metrics(&world.scope).contains("hexrank_held_back_fixes_total 1\n"));

    world.at(1.0).fix("a", LONDON);
    world.send(world.ping("vague").at(IN.0, IN.1).accuracy_m(1e7));
    assert!(world.place("vague").held_back.is_some());
    assert!(
        world.place("a").held_back.is_some() && world.at(3601.0).place("a").held_back.is_none()
    );
}

#[test]
fn a_run_of_fixes_that_agree_is_believed_and_scattered_ones_are_not() {
    let mut world = with_max_speed();
    world.fix("pinned", LONDON);
    world.fix("scattered", IN);
    for step in 1..=6 {
        world.at(f64::from(step)).fix("pinned", IN);
        world.fix("scattered", (f64::from(step), 10.0));
    }
    assert_eq!(
        world.story(),
        ["scattered joined L: dwelled at 0", "pinned joined L: dwelled at 3"]
    );
}

#[test]
fn the_accuracy_of_both_fixes_is_allowed_for() {
    // The two spots are 445 m apart.
    for (accuracies_m, is_believed) in
        [([5.0, 5.0], false), ([5.0, 400.0], true), ([400.0, 5.0], true), ([190.0, 190.0], false)]
    {
        let mut world = World::configured(MAX_SPEED);
        world.send(world.ping("a").at(IN.0, IN.1).accuracy_m(accuracies_m[0]));
        world.at(1.0);
        world.send(world.ping("a").at(FAR.0, FAR.1).accuracy_m(accuracies_m[1]));
        assert_eq!(world.place("a").held_back.is_none(), is_believed, "{accuracies_m:?}");
    }
}

#[test]
fn a_refused_ping_is_a_sign_of_life_and_changes_nothing_else() {
    let mut world = World::with_queue(&["a"]);
    let before = world.courier("a").last_ping_at;
    world.at(30.0);
    assert_eq!(
        world.send(world.ping("a").at(91.0, 0.0)),
        PingResult::Refused { cause: PingRefusal::OffGlobe }
    );
    assert_eq!(
        (world.at(60.0).queue("L"), world.courier("a").last_ping_at),
        ("a".to_owned(), before)
    );
    assert_eq!(world.at(61.0).story(), ["a left L: expired at 60"]);
}

/// A fault's name, how many pings in a row have it, and what it does to a good one.
type Fault = (&'static str, usize, fn(Ping) -> Ping);

const FAULTS: [Fault; 10] = [
    ("0,0", 80, |ping| ping.at(0.0, 0.0)),
    ("off the globe", 80, |ping| ping.at(999.0, 999.0)),
    ("not a number", 80, |ping| ping.at(f64::NAN, f64::NAN)),
    ("a negative accuracy", 80, |ping| ping.accuracy_m(-1.0)),
    ("a heading out of range", 80, |ping| ping.heading_deg(511.0).speed_mps(1e9)),
    ("a clock that was reset", 80, |ping| dated(ping, 1000 - EPOCH_MS)),
    ("a time in the next century", 1, |ping| dated(ping, 3_000_000_000_000)),
    ("a time some minutes ahead", 1, |ping| dated(ping, 600_000)),
    ("a time just within max_ahead_s", 1, |ping| dated(ping, 30_000)),
    ("a jump", 2, |ping| ping.at(LONDON.0, LONDON.1)),
];

fn dated(mut ping: Ping, shift_ms: i64) -> Ping {
    ping.event_ts = Timestamp::from_unix_ms(ping.event_ts.unix_ms() + shift_ms);
    ping
}

pub fn csv(pings: &[Ping]) -> String {
    let cell = |number: Option<f64>| number.map_or(String::new(), |number| number.to_string());
    let row = |ping: &Ping| {
        let numbers = [
            ping.position.map(|at| at.lat),
            ping.position.map(|at| at.lng),
            ping.accuracy_m,
            ping.heading_deg,
            ping.speed_mps,
        ];
        let status = ping.availability_status.map_or(String::new(), |status| status.to_string());
        format!("{},{},{status},{}\n", ping.courier_id, ping.event_ts, numbers.map(cell).join(","))
    };
    format!(
        "courier_id,event_ts,status,lat,lng,accuracy_m,heading_deg,speed_mps\n{}",
        pings.iter().map(row).collect::<String>()
    )
}

#[test]
fn no_wrong_value_costs_a_place_on_the_server_in_a_replay_or_in_a_rebuild() {
    // With this policy, one believed fix outside or one expiry sends the head to the tail.
    let lot = boxed(
        "L",
        LOT,
        json!({ "dwell_s": 0, "exit_grace_s": 0, "rejoin_s": 0, "heartbeat_s": 34 }),
    );
    for (name, len, spoil) in FAULTS {
        let (mut recorded, mut sent) = (Recorded::start(MAX_SPEED), Vec::new());
        recorded.world.load(lot.clone());
        for step in 0..100 {
            for courier in ["head", "tail"] {
                let ping = Ping::new(id(courier), time(step as f64 * 5.0)).at(IN.0, IN.1);
                let ping = if courier == "head" && (5..5 + len).contains(&step) {
                    spoil(ping)
                } else {
                    ping
                };
                recorded.world.at(step as f64 * 5.0).send(ping.clone());
                sent.push(ping);
            }
        }
        assert_eq!(recorded.world.queue("L"), "head tail", "{name}");
        let config = Config::from_toml(MAX_SPEED).unwrap();
        for files in [recorded.files(), vec![csv(&sent)]] {
            assert_eq!(
                replay(&config, &lot, timeline(&files, &config)),
                [("head".to_owned(), time(0.0)), ("tail".to_owned(), time(0.0))],
                "{name}"
            );
            assert_eq!(recorded.world.rebuild(&files, |_| {}), NOTHING, "{name}");
        }
    }
}
