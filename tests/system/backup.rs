//! A backup of a live server, and its restore in a new epoch.

use std::fs;
use std::path::Path;

use futures_util::StreamExt;
use hexrank_client::{EventFilter, GetCounter, ListHolds, Notice, PlaceHold, SetCounter};
use hexrank_server::offline;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{Served, example, id, put_in_lot, run, text};

pub fn restored(source: &Path) -> Served {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("hexrank.toml"), "").unwrap();
    run(&["restore", text(source), "--data-dir", text(&folder.path().join("data")), "--json"], "")
        .lines();
    Served::start_in(folder, "")
}

/// Makes the server hand out every kind of number (token, offer id, version, event), and returns
/// the latest of each.
fn use_numbers(server: &Served, newcomer: &str) -> [u64; 6] {
    server.json(&format!("ping {newcomer} 1 1"));
    let token = server.json("lease acquire zone --holder a --ttl-s 600")["token"].clone();
    server.json(&format!("lease release zone --fencing-token {token}"));
    let offer = server.json("reserve-next airport");
    server.json(&format!("offer cancel {}", offer["offer_id"]));
    let version = |courier| server.json(&format!("courier show {courier}"))["version"].clone();
    let event_seq = server.json("events --limit 1")["event_seq"].clone();
    [
        &token,
        &offer["offer_id"],
        &offer["queue_version"],
        &version("ana"),
        &version(newcomer),
        &event_seq,
    ]
    .map(|number| number.as_u64().unwrap())
}

#[tokio::test]
async fn a_restore_never_reuses_a_number_and_tells_old_cursors_of_the_gap() {
    let mut server = Served::configured("[areas]\ndwell_s = 0\nheartbeat_s = 600");
    let file = server.folder.path().join("backup");
    server.json(&format!("areas load {}", example("areas.geojson")));
    for line in [
        "ping ana 37.616 -122.386",
        "ping ben 1 1",
        "ping cy 1 1",
        "counter set bays 5",
        "offer make ben --job kept --capacity bays=1",
        "offer accept 1",
        "offer make cy --job open --capacity bays=1 --ttl-s 600",
        "lease acquire zone --holder a --ttl-s 600",
    ] {
        server.json(line);
    }
    let taken = server.json(&format!("backup {}", text(&file)));
    assert_eq!((&taken["couriers"], &taken["areas"]), (&json!(3), &json!(2)));
    let mut handed_out = [(); 3].map(|()| use_numbers(&server, "dee"))[2];
    server.stop(Signal::KILL);

    // The second restore must also pass what was handed out after the first.
    for _ in 0..2 {
        let server = restored(&file);
        let shown = |line: &str, field: &str| server.json(line)[field].clone();
        assert_eq!(shown("job show kept", "state"), "assigned");
        assert_eq!(
            (shown("offer show 2", "state"), shown("counter show bays", "used")),
            ("withdrawn".into(), 1.into())
        );
        assert_eq!(shown("lease list", "items"), Value::Array(Vec::new()));
        server.run("courier show dee").assert_failed_with("not_found");
        assert!(shown("courier show ana", "version").as_u64().unwrap() > handed_out[3]);

        let client = server.client().await;
        for cursor in [taken["event_seq"].as_u64().unwrap(), handed_out[5]] {
            let mut notices = client.subscribe(EventFilter::default(), Some(cursor)).await.unwrap();
            assert!(matches!(notices.next().await, Some(Ok(Notice::Gap(_)))));
        }
        let fresh = use_numbers(&server, "dee");
        assert!(
            fresh.iter().zip(handed_out).all(|(new, old)| (old + 1..1 << 53).contains(new)),
            "{fresh:?}"
        );
        handed_out = [(); 3].map(|()| use_numbers(&server, "dee"))[2];
    }
}

#[tokio::test]
async fn a_backup_under_load_is_one_moment_and_has_all_that_was_acknowledged() {
    let server = Served::start();
    let client = server.client().await;
    put_in_lot(&client, 0..60_000).await;
    client.call(SetCounter::builder().counter_id(id("c")).limit(1 << 40).build()).await.unwrap();
    let hold =
        |n: u64| client.call(PlaceHold::builder().hold_id(n).amounts([(id("c"), 1)]).build());
    futures_util::future::try_join_all((0..500).map(hold)).await.unwrap();
    let load = async {
        for n in 500.. {
            hold(n).await.unwrap();
        }
    };
    let other = server.client().await;
    let [first, second] = tokio::select! {
        (first, second) = futures_util::future::join(client.backup(), other.backup()) => [first, second],
        () = load => unreachable!(),
    }
    .map(Result::unwrap);
    assert!(first.len() > 2 << 20 && second.len() > 2 << 20, "it takes several parts");

    let file = server.folder.path().join("backup");
    fs::write(&file, second).unwrap();
    assert_eq!(offline::verify(&file).unwrap().contents.unwrap().couriers, 60_000);
    let server = restored(&file);
    let client = server.client().await;
    let holds =
        client.call(ListHolds::builder().limit(100_000).build()).await.unwrap().items.len() as u64;
    let used = client.call(GetCounter::builder().counter_id(id("c")).build()).await.unwrap().used;
    assert!(holds >= 500 && used == holds, "{holds} {used}");
}

#[test]
fn a_restore_overwrites_nothing_and_takes_no_damaged_backup() {
    let mut server = Served::start();
    let (file, new) = (server.folder.path().join("backup"), server.folder.path().join("new"));
    server.json("counter set c 1");
    server.json(&format!("backup {}", text(&file)));
    let restore = |folder: &Path, more: &[&str]| {
        run(&[&["restore", text(&file), "--data-dir", text(folder)], more].concat(), "")
    };
    restore(&server.data(), &[]).assert_failed_with("is in use");
    server.stop(Signal::TERM);
    restore(&server.data(), &[]).assert_failed_with("holds data already");
    restore(&new, &["--epoch", "0"]).assert_failed_with("the epoch must be from 1 to");

    let original = fs::read(&file).unwrap();
    server.run(&format!("backup {}", text(&file))).assert_failed_with("cannot reach");
    assert_eq!(fs::read(&file).unwrap(), original);
    for offset in 0..original.len() {
        fs::write(
            &file,
            [&original[..offset], &[!original[offset]], &original[offset + 1..]].concat(),
        )
        .unwrap();
        assert_eq!(offline::verify(&file).unwrap().problems.len(), 1);
    }
    restore(&new, &["--salvage"]).assert_failed_with("backup is damaged");
    assert!(!new.exists());

    // A restore in a later epoch than the clock's stands for a clock that has been set back.
    fs::write(&file, original).unwrap();
    assert!(restore(&new, &["--epoch", "4000000000"]).succeeded);
    run(&["restore", text(&new), "--data-dir", text(&new.join("again"))], "")
        .assert_failed_with("give an --epoch above 4000000000");

    // The snapshot is written last, so this is what an interrupted restore leaves.
    fs::remove_file(new.join(format!("snapshot-{:020}.snap", 1))).unwrap();
    run(&["verify", text(&new)], "").assert_failed_with("a file is missing");
}
