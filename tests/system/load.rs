//! `hexrank load` does what it says. How fast is for the benchmarks.

use serde_json::Value;

use crate::{Served, example, run};

pub fn count(report: &Value, operation: &str) -> u64 {
    let mut lines = report["operations"].as_array().unwrap().iter();
    lines.find(|line| line["operation"] == operation).unwrap()["count"].as_u64().unwrap()
}

#[test]
fn an_open_loop_sends_exactly_what_the_rates_ask_for() {
    let server = Served::start();
    let report = server.json("load --couriers 500 --areas 9 --pings 1000 --queue-reads 100 --searches 50 --offers 20 --duration-s 1");
    let counts = ["ping", "queue read", "search", "offer", "accept", "complete"]
        .map(|operation| count(&report, operation));
    assert_eq!(counts, [1000, 100, 50, 20, 20, 20]);
    assert_eq!((server.metric("hexrank_couriers"), server.metric("hexrank_areas")), (500.0, 9.0));
    assert!(server.metric("hexrank_queued_couriers") >= 50.0);
    assert!(
        count(
            &server.json("load --couriers 500 --subscriptions 20 --flat-out --duration-s 0.3"),
            "ping"
        ) > 0
    );
    server.run("load --areas 0 --queue-reads 5").assert_failed_with("need areas");
}

#[test]
fn each_ping_of_churn_is_a_join_or_a_leave() {
    let report =
        Served::start().json("load --couriers 1000 --areas 9 --pings 0 --churn 400 --duration-s 1");
    // Roaming couriers that start in a lot join before the run, and do not move in it.
    assert_eq!(
        (count(&report, "join or leave"), report["queue_changes"].as_u64()),
        (400, Some(400))
    );
}

#[test]
fn a_trace_is_shifted_to_now_and_sped_up() {
    let server = Served::start();
    let report = run(
        &[
            "load",
            "--trace",
            &example("pings.csv"),
            "--speed",
            "100",
            "--json",
            "--server",
            &server.listen,
        ],
        "",
    )
    .lines()
    .remove(0);
    assert_eq!(
        count(&report, "ping") as usize,
        std::fs::read_to_string(example("pings.csv")).unwrap().lines().count() - 1
    );
    assert_eq!(server.metric("hexrank_late_pings_total"), 0.0);
    assert_eq!(server.json("courier show ana")["status"], "on_trip");
}
