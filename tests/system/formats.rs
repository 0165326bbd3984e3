//! Data that format 1 left behind opens whole, and a newer format is refused by name.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Map, Value};

use crate::{Served, copy_folder, eventually, run, text};

/// Nothing runs out, however old the files are.
const SETTINGS: &str = "[storage]\nsegment_kb = 8\nsave_positions_every_s = 0.05\n[pings]\nposition_ttl_s = 316000000\n";
/// These follow the wall clock, since engine time stands still while the server is down.
const MOVING: [&str; 8] = [
    "age_ms",
    "generated_at",
    "expires_at",
    "reservation_expires_at",
    "thaws_at",
    "kept_until",
    "cooldown_until",
    "estimated_wait_s",
];

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1").join(name)
}

fn script(name: &str) -> Vec<String> {
    fs::read_to_string(fixture(name)).unwrap().lines().map(str::to_owned).collect()
}

fn steady(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(steady).collect(),
        Value::Object(fields) => (fields.into_iter())
            .map(|(name, value)| {
                if MOVING.contains(&&*name) {
                    (name, (!value.is_null()).into())
                } else {
                    (name, steady(value))
                }
            })
            .collect(),
        plain => plain,
    }
}

/// A later release may add fields.
pub fn includes(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| includes(a, b))
        }
        (_, Value::Object(expected)) => {
            expected.iter().all(|(name, value)| includes(&found[name], value))
        }
        _ => found == expected,
    }
}

fn folder_with(data: impl FnOnce(&Path)) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("hexrank.toml"), SETTINGS).unwrap();
    data(&folder.path().join("data"));
    folder
}

fn answers() -> Map<String, Value> {
    serde_json::from_slice(&fs::read(fixture("answers.json")).unwrap()).unwrap()
}

#[test]
fn the_golden_folders_open_whole_and_take_more() {
    for name in ["killed", "stopped"] {
        assert_eq!(
            run(&["verify", text(&fixture(name)), "--json"], "").lines()[0]["warnings"],
            serde_json::json!([])
        );
        let mut server =
            Served::start_in(folder_with(|data| copy_folder(&fixture(name), data)), "");
        for signal in [Signal::KILL, Signal::TERM, Signal::KILL] {
            for (line, expected) in answers() {
                let found = steady(server.json(&line));
                assert!(includes(&found, &expected), "{name}: {line} gives {found}");
            }
            server.stop(signal);
            server.resume().unwrap();
        }
        assert_eq!(
            server.json("counter raise bays 1")["limit"],
            answers()["counter list"]["items"][0]["limit"].as_u64().unwrap() + 1
        );
    }
}

#[test]
fn the_golden_backup_is_restored() {
    let restore = |data: &Path| {
        assert!(
            run(
                &["restore", text(&fixture("backup")), "--epoch", "9", "--data-dir", text(data)],
                ""
            )
            .succeeded
        )
    };
    let server = Served::start_in(folder_with(restore), "");
    for (line, field) in [
        ("hold list", "items"),
        ("areas show lot", "outline"),
        ("courier show ben", "jobs"),
        ("history courier ana", "items"),
    ] {
        // The restore has withdrawn an offer, which the whole history shows too.
        let asked = line.replace("history courier", "history courier --queues-only");
        let expected = &answers()[line][field];
        assert!(
            !expected.is_null() && includes(&steady(server.json(&asked))[field], expected),
            "{line}"
        );
    }
}

#[test]
fn a_newer_format_is_refused_by_name_and_left_alone() {
    for (prefix, header_len) in [("decisions-", 36), ("positions-", 36), ("snapshot-", 38)] {
        let mut server =
            Served::start_in(folder_with(|data| copy_folder(&fixture("stopped"), data)), "");
        server.stop(Signal::TERM);
        let path = server.files(prefix).pop().unwrap();
        let mut bytes = fs::read(&path).unwrap();
        bytes[8] = 9;
        let checksum = crc32fast::hash(&bytes[..header_len]);
        bytes[header_len..][..4].copy_from_slice(&checksum.to_le_bytes());
        fs::write(&path, &bytes).unwrap();

        let expected = format!(
            "{} has format 9, and this release reads up to 2",
            path.file_name().unwrap().display()
        );
        assert!(server.resume().unwrap_err().contains(&expected));
        assert!(
            run(&["verify", text(&server.data())], "")
                .out
                .contains("remedy: use the release that wrote it")
        );
        let elsewhere = server.folder.path().join("new");
        run(&["restore", text(&server.data()), "--salvage", "--data-dir", text(&elsewhere)], "")
            .assert_failed_with(&expected);
        assert_eq!(fs::read(&path).unwrap(), bytes);
    }
}

#[tokio::test]
#[ignore = "it writes the fixtures, which never change once their format is released"]
async fn write_the_fixtures() {
    let mut server = Served::configured(&format!("{SETTINGS}[couriers]\nforget_after_s = 0.2"));
    let restart = |server: &mut Served, more: &str| {
        server.stop(Signal::KILL);
        fs::write(server.folder.path().join("hexrank.toml"), format!("{SETTINGS}{more}")).unwrap();
        server.resume().unwrap();
    };
    // First the operations that only the server logs: forgetting, an outage, and silence.
    server.json("ping forgotten 1 1");
    eventually(async || !server.run("courier show forgotten").succeeded).await;
    restart(&mut server, "[couriers]\noutage_over = 0");
    server.json(&format!("areas load {}", text(&fixture("areas.geojson"))));
    server.json("ping silent 20 20");
    eventually(async || server.json("expiry show")["frozen"] == true).await;
    restart(&mut server, "");
    server.json("ping ana 1 1");
    eventually(async || server.json("place silent")["state"] == "kept").await;

    script("commands.txt").iter().for_each(|line| drop(server.json(line)));
    let answers: Map<_, _> = script("reads.txt")
        .into_iter()
        .map(|line| (line.clone(), steady(server.json(&line))))
        .collect();
    fs::write(fixture("answers.json"), serde_json::to_string_pretty(&answers).unwrap() + "\n")
        .unwrap();
    server.json(&format!("backup {}", text(&fixture("backup"))));
    tokio::time::sleep(Duration::from_secs(1)).await;
    for (name, signal) in [("killed", Signal::KILL), ("stopped", Signal::TERM)] {
        server.stop(signal);
        server
            .files("")
            .iter()
            .filter(|path| text(path).ends_with("spare"))
            .for_each(|path| fs::remove_file(path).unwrap());
        let _ = fs::remove_dir_all(fixture(name));
        copy_folder(&server.data(), &fixture(name));
        server.resume().unwrap();
    }
}
