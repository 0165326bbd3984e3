use serde_json::{Value, json};

use crate::{Served, example, run};

fn replay(extra: &[&str], pings: &str) -> crate::Ran {
    run(&[&["replay", "--json", "--areas", &example("areas.geojson"), "-"], extra].concat(), pings)
}

/// Shortens the lines of a replay to forms such as `joined ana`, `left ana expired` and `queue
/// ana,ben`.
fn summaries(lines: &[Value]) -> Vec<String> {
    let summarise = |line: &Value| {
        assert_eq!(line["restored"] == true, line["reason"] == "restored");
        let parts = ["type", "courier_id", "reason", "couriers"].map(|field| line.get(field));
        let parts: Vec<_> = parts.into_iter().flatten().map(Value::to_string).collect();
        parts.join(" ").replace(['"', '[', ']'], "").replace(" dwelled", "")
    };
    lines.iter().filter(|line| line["type"] != "pings").map(summarise).collect()
}

#[test]
fn replay_tells_the_history_of_the_example_also_with_every_row_twice() {
    let pings = std::fs::read_to_string(example("pings.csv")).unwrap();
    let lines = replay(&[], &pings).lines();
    let expected = [
        "joined ana",
        "joined ben",
        "joined cy",
        "left ben expired",
        "left ana matched",
        "joined ben restored",
        "queue ben,cy",
    ];
    assert_eq!(summaries(&lines), expected);
    assert_eq!(
        lines[3],
        json!({ "type": "left", "area_id": "airport", "courier_id": "ben", "at": "2026-03-02T08:00:38Z", "reason": "expired", "position": 2 })
    );

    let (header, rows) = pings.split_once('\n').unwrap();
    let doubled: String = rows.lines().map(|row| format!("{row}\n{row}\n")).collect();
    assert_eq!(summaries(&replay(&[], &format!("{header}\n{doubled}")).lines()), expected);
    let what_if = replay(&["--set", "rejoin_s=0", "--set", "dwell_s=0"], &pings);
    assert_eq!(summaries(&what_if.lines()).last().unwrap(), "queue cy,ben");
    let newest_first: String = rows.lines().rev().map(|row| format!("{row}\n")).collect();
    assert!(
        replay(&[], &format!("{header}\n{newest_first}"))
            .err
            .contains("line 6: 2026-03-02T08:00:30Z is far behind")
    );
    replay(&["--set", "dwel_s=0"], &pings)
        .assert_failed_with("\"dwel_s\" is not a policy property");
}

#[test]
fn replay_performs_a_script_among_the_pings() {
    let pings = std::fs::read_to_string(example("pings.csv")).unwrap();
    let scripted = ["--script", &example("script.jsonl"), "--set", "on_miss=tail"];
    let lines = replay(&scripted, &pings).lines();
    let expected =
        ["joined cy", "reply", "moved ana missed", "reply", "refused", "reply", "left ben expired"];
    assert_eq!(summaries(&lines)[2..9], expected);
    assert_eq!(
        (&lines[6]["code"], &lines[7]["reply"]["position"]),
        (&json!("offer_ended"), &json!(3))
    );
    let events = replay(&[&scripted[..], &["--events"]].concat(), &pings).lines();
    assert!(events.iter().any(|line| line["event"]["reason"] == "declined"));
}

#[test]
fn bad_rows_are_counted_and_reported() {
    let server = Served::start();
    let ingest = |extra: &[&str], text| {
        run(&[&["ingest", "-", "--json", "--server", &server.listen], extra].concat(), text)
    };
    let text =
        "driver_id;timestamp;lat;lon\na;100;1,5;2\na;100;1,5;2\nb;100;north;2\nc;9000000000;1;2\n";
    let ran = ingest(&[], text);
    assert_eq!(
        ran.lines(),
        [json!({ "rows": 4, "applied": 1, "late": 1, "stale": 0, "duplicate": 1, "refused": 2 })]
    );
    for message in [
        "standard input: line 4: lat \"north\" is not a number",
        "line 5: refused as in_future",
        "2 of 4 rows refused",
    ] {
        assert!(ran.err.contains(message), "{}", ran.err);
    }
    ingest(&["--strict"], text).assert_failed_with("2 of 4 rows refused");
    ingest(&[], "driver_id,timestamp\na,soon\n").assert_failed_with("1 of 1 rows refused");
    server.run("ingest missing.csv").assert_failed_with("missing.csv: No such file");
}

#[test]
fn areas_load_all_or_nothing_unless_told_to_skip() {
    let server = Served::start();
    let load = |extra: &[&str], text: &str| {
        run(&[&["areas", "load", "-", "--json", "--server", &server.listen], extra].concat(), text)
    };
    let sound = std::fs::read_to_string(example("areas.geojson")).unwrap();
    let spoilt = sound.replace("\"radius_m\"", "\"size\"");
    load(&[], &spoilt)
        .assert_failed_with("feature 2 (\"station\"): a Point needs the property radius_m");
    assert_eq!(server.json("areas list")["items"], json!([]));
    assert_eq!(
        load(&["--skip-invalid"], &spoilt).lines(),
        [json!({ "created": 1, "replaced": 0, "unchanged": 0, "skipped": 1 })]
    );
    assert_eq!(
        load(&[], &sound).lines(),
        [json!({ "created": 1, "replaced": 0, "unchanged": 1, "skipped": 0 })]
    );
    assert_eq!(load(&[], &sound.replace("taxi rank", "rank")).lines()[0]["replaced"], 1);
}

#[test]
fn every_operation_has_a_command() {
    let server = Served::configured(
        "[areas]\ndwell_s = 0\nheartbeat_s = 600\n[pings]\nposition_ttl_s = 600",
    );
    run(&["areas", "load", &example("areas.geojson"), "--json", "--server", &server.listen], "")
        .lines();
    for (line, pointer, expected) in [
        ("ping ana 37.616 -122.386 --tags van,cold", "/result", json!("applied")),
        ("ping ben 37.616 -122.386", "/result", json!("applied")),
        ("ping cy -33.9 18.4 --status on_trip", "/result", json!("applied")),
        ("nearby 37.616 -122.386 --tags van", "/couriers/0/courier_id", json!("ana")),
        ("within --box -34,18,-33,19 --status any", "/items/0/courier_id", json!("cy")),
        ("counts --resolution 0", "/counts/0/couriers", json!(2)),
        ("queue airport --offset 1", "/couriers/0/courier_id", json!("ben")),
        ("areas list --city sf --limit 1", "/next", json!("airport")),
        ("areas show station", "/policy/dwell_s", json!(10)),
        ("courier status cy available --expected-version 1", "/version", json!(2)),
        ("courier max-jobs cy 2", "/max_jobs", json!(2)),
        ("courier block cy --author ops --reason papers", "/block/reason", json!("papers")),
        ("courier unblock cy --author ops", "/block", json!(null)),
        ("counter set bays 3", "/limit", json!(3)),
        ("counter raise bays 2 --idempotency-key k", "/limit", json!(5)),
        ("counter raise bays 2 --idempotency-key k", "/limit", json!(5)),
        ("lease acquire zone --holder d1 --ttl-s 600", "/token", json!(1)),
        ("lease renew zone --fencing-token 1 --ttl-s 600", "/holder", json!("d1")),
        (
            "reserve-next airport --exclude ana --job r1 --ttl-s 600 --lease zone=1",
            "/courier_id",
            json!("ben"),
        ),
        ("offer decline 1", "/state", json!("declined")),
        ("offer make cy --job r1 --job r2 --capacity bays=1 --ttl-s 600", "/offer_id", json!(2)),
        ("offer list", "/items/0/jobs", json!(["r1", "r2"])),
        ("offer accept 2", "/state", json!("accepted")),
        ("offer make ana --ttl-s 600", "/offer_id", json!(3)),
        ("offer cancel 3", "/state", json!("cancelled")),
        (
            "offer nearest 37.616 -122.386 --count 2 --queued true",
            "/others/0/courier_id",
            json!("ben"),
        ),
        ("offer show 2", "/capacity/bays", json!(1)),
        ("job complete r1 --courier cy", "/state", json!("completed")),
        ("job list", "/items/0/job_id", json!("r2")),
        ("job release r2", "/state", json!("released")),
        ("job show r1", "/courier_id", json!("cy")),
        ("hold place h bays=2 --ttl-s 600", "/state", json!("held")),
        ("hold confirm h", "/state", json!("confirmed")),
        ("hold list", "/items/0/hold_id", json!("h")),
        ("counter reconcile bays 3", "/drift", json!(1)),
        ("hold consume h", "/state", json!("consumed")),
        ("hold release early", "/state", json!("released")),
        ("hold show h", "/amounts/bays", json!(2)),
        ("counter list", "/items/0/limit", json!(3)),
        ("counter delete bays", "/used", json!(1)),
        ("lease list", "/items/0/name", json!("zone")),
        ("lease show zone", "/token", json!(1)),
        ("lease release zone --fencing-token 1", "/name", json!("zone")),
        ("remove airport ana --author ops --reason touting", "/area_id", json!(null)),
        ("events --limit 1", "/events/0/by/note", json!("touting")),
        ("areas delete airport", "/queue_length", json!(1)),
    ] {
        assert_eq!(server.json(line).pointer(pointer), Some(&expected), "{line}");
    }
    server.run("counter show bays").assert_failed_with("there is no counter \"bays\" (not_found)");
}

#[test]
fn tables_are_readable_and_users_text_cannot_drive_the_terminal() {
    let server = Served::start();
    server.json("ping a\u{1b}[2J 1 2");
    let table = server.run("nearby 1 2.001").out;
    let rows: Vec<Vec<&str>> =
        table.lines().map(|line| line.split_whitespace().take(5).collect()).collect();
    assert_eq!(
        rows,
        [
            ["courier_id", "lat", "lng", "distance_m", "status"],
            ["a\\u{1b}[2J", "1.000000", "2.000000", "111.2", "available"]
        ]
    );
    assert_eq!(server.run("nearby 50 50").out, "no couriers\n");
}

#[test]
fn the_example_config_holds_the_defaults_and_an_unknown_key_stops_the_server() {
    use hexrank_server::Config;

    let text = std::fs::read_to_string(example("hexrank.toml")).unwrap();
    assert_eq!(Config::from_toml(&text).unwrap(), Config::default());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("typo.toml").display().to_string();
    std::fs::write(&path, "[offers]\nttl = 5\n").unwrap();
    run(&["serve", "--config", &path], "")
        .assert_failed_with("typo.toml: line 2 (ttl = 5): unknown field `ttl`");
}

#[test]
fn a_summary_gives_each_areas_departures_and_waits() {
    let pings = std::fs::read_to_string(example("pings.csv")).unwrap();
    let left = |reason, wait: f64| json!({ "reason": reason, "count": 1, "median_wait_s": wait, "p90_wait_s": wait, "max_wait_s": wait });
    let departures = [left("expired", 30.0), left("matched", 44.0)];
    let expected = json!({ "type": "summary", "area_id": "airport", "joins": 3, "restored": 1, "waitlisted": 0, "departures": departures });
    assert_eq!(replay(&["--summary"], &pings).lines()[1..], [expected]);
    let text = run(&["replay", "--summary", "--areas", &example("areas.geojson"), "-"], &pings).out;
    assert!(text.contains("airport: 3 joins, 1 restored, 0 waitlisted\nreason "), "{text}");
}
