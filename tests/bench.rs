//! `hexrank bench` runs and reports. No test looks at how fast anything was.
//!
//! These keep both cores busy, so they do not run beside the system tests.
#![cfg(all(feature = "loadgen", target_os = "linux"))]

use std::process::Command;

use serde_json::Value;

/// Runs a quick benchmark, and returns its report or its error message.
fn bench(arguments: &[&str]) -> Result<Value, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hexrank"));
    let output = command.args(["bench", "--quick", "--json"]).args(arguments).output().unwrap();
    if output.status.success() {
        return Ok(serde_json::from_slice(&output.stdout).unwrap());
    }
    Err(String::from_utf8(output.stderr).unwrap())
}

#[test]
fn an_unknown_workload_is_named() {
    let message = bench(&["--peer", "false", "--only", "pong"]).unwrap_err();
    assert!(message.contains("\"pong\" is none of ping,"));
}

#[test]
#[ignore = "it needs two cores"]
fn a_bad_peer_is_named() {
    let error_message = |peer| bench(&["--peer", peer, "--only", "ping"]).unwrap_err();
    assert!(error_message("/no/such/server").contains("/no/such/server"));
    assert!(error_message("false").contains("false has ended"));
}

#[test]
#[ignore = "it needs two cores, and a Valkey or Redis server program in HEXRANK_TEST_PEER"]
fn both_sides_do_each_kind_of_work_with_their_replies_checked() {
    let peer = std::env::var("HEXRANK_TEST_PEER").unwrap();
    let names = ["ping", "nearby_tuned", "queue_read", "cas", "nearby_busy", "geosearch"];
    let report = bench(&["--peer", &peer, "--only", &names.join(",")]).unwrap();
    let workloads = report["workloads"].as_array().unwrap();
    assert_eq!(Vec::from_iter(workloads.iter().map(|workload| &workload["name"])), names);
    for workload in workloads {
        let [hexrank, peer, ratio] =
            ["hexrank", "peer", "ratio"].map(|key| workload[key].as_f64().unwrap());
        assert!((hexrank / peer - ratio).abs() < 0.01, "{workload}");
    }
}

#[test]
#[ignore = "it needs two cores"]
fn another_build_can_be_the_peer_in_the_older_protocol() {
    let arguments =
        ["--baseline", env!("CARGO_BIN_EXE_hexrank"), "--protocol", "1", "--only", "offers"];
    let report = bench(&arguments).unwrap();
    assert_eq!(report["workloads"][0]["name"], "offers", "{report}");
}

#[test]
#[ignore = "it needs two cores"]
fn the_cost_of_fences_is_measured_against_a_plain_server() {
    let report = bench(&["--overhead", "--only", "ping_fences"]).unwrap();
    assert_eq!(report["workloads"][0]["name"], "ping_fences", "{report}");
}

#[test]
fn latency_is_measured_in_quiet_and_during_heavy_requests() {
    let report =
        bench(&["--interference", "--only", "within_page,counts_7,fleet_commands"]).unwrap();
    let rows = report["latencies"].as_array().unwrap();
    assert!(
        rows.iter().map(|row| &row["during"]).eq([
            "quiet",
            "within_page",
            "counts_7",
            "fleet_commands"
        ]),
        "{report}"
    );
    assert!(rows.iter().all(|row| row["ping_p99_ms"].is_f64()), "{report}");
}

#[test]
#[ignore = "it needs two cores"]
fn a_series_of_growth_is_measured_and_drawn() {
    let chart = tempfile::NamedTempFile::new().unwrap();
    let path = chart.path().to_str().unwrap();
    let report = bench(&["--growth", "--only", "per_km2", "--chart", path]).unwrap();
    let sizes = report["costs"].as_array().unwrap().iter().map(|cost| cost["size"].as_f64());
    assert!(sizes.eq([0.08, 8.0, 800.0, 80_000.0].map(Some)), "{report}");
    assert!(std::fs::read_to_string(path).unwrap().contains("<polyline"));
}
