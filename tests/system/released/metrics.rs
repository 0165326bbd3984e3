//! Every metric of the release is still there, with its type, its labels and its buckets.

use std::collections::BTreeSet;

use super::client::Connection;
use super::{assert_none, recorded};
use crate::Served;

/// The lines of `/metrics` without their help and their figures. The value of a label is kept only
/// where it does not depend on what has happened.
fn series(metrics: &str) -> BTreeSet<String> {
    let lines = metrics.lines().filter(|line| !line.starts_with('#') || line.starts_with("# TYPE"));
    let name = |line: &str| match line.split_once('=') {
        _ if line.starts_with('#') => line.to_owned(),
        Some((start, _)) if !start.ends_with("{le") && !start.ends_with("{result") => {
            format!("{start}}}")
        }
        _ => line.rsplit_once(' ').unwrap().0.to_owned(),
    };
    lines.map(name).collect()
}

fn missing(released: &str, metrics: &str) -> Vec<String> {
    let current = series(metrics);
    released.lines().filter(|line| !current.contains(*line)).map(str::to_owned).collect()
}

/// `name` is that of the released list's fixture. A metric with labels shows only once it has counted.
pub fn missing_metrics(name: &str, metrics: &str) -> Vec<String> {
    let current = String::from_iter(series(metrics).into_iter().map(|line| line + "\n"));
    missing(&recorded(name, &current), metrics)
}

#[test]
fn the_state_server_keeps_its_metrics() {
    let server = Served::start();
    let mut connection = Connection::in_session(&server.listen, 0);
    for refused in ["Bytes 00", "Bytes ff"] {
        connection.ask(1, refused);
    }
    let metrics = server.request("GET", "/metrics", &[], "").2;
    assert_none(missing_metrics("release-0.1/server-metrics.txt", &metrics));

    for (before, after, expected) in [
        ("hexrank_backlog", "hexrank_waiting", "hexrank_backlog"),
        ("hexrank_areas gauge", "hexrank_areas counter", "# TYPE hexrank_areas gauge"),
        ("{code=", "{kind=", "hexrank_refusals_total{code}"),
        ("\"busy\"", "\"shed\"", "hexrank_pings_total{result=\"busy\"}"),
    ] {
        let found =
            missing_metrics("release-0.1/server-metrics.txt", &metrics.replace(before, after));
        assert!(found.iter().any(|line| line == expected), "{after}: {found:?}");
    }
}
