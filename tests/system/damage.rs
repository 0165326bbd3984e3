//! Bytes flipped and files lost: a store starts whole, reports a tear, or does not start.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hexrank_client::{Client, GetCounter, Position};
use hexrank_persistence::{LogScan, OsDisk, Snapshot};
use hexrank_server::{Config, Server, offline};
use hexrank_testkit::effort;
use rustix::process::Signal;

use crate::storage::count_to;
use crate::{LOT, Served, copy_folder, eventually, id, ping_in_lot, run, text};

const SETTINGS: &str =
    "[storage]\nsegment_kb = 1\nsave_positions_every_s = 3600\n[pings]\nposition_ttl_s = 86400";
const COUNT: u64 = 30;

/// Makes a data folder with a snapshot, several segments after it and a saved position, and ends
/// its server with `signal`.
async fn stored(signal: Signal) -> Served {
    let mut server = Served::configured(SETTINGS);
    count_to(&server.client().await, 0, 10).await;
    server.client().await.ping(ping_in_lot(id("saved"))).await.unwrap();
    server.stop(Signal::TERM);
    server.resume().unwrap();
    count_to(&server.client().await, 10, COUNT).await;
    eventually(async || server.data().join("decisions.spare").exists()).await;
    server.stop(signal);
    server
}

/// Starts a server on the folder, and returns the counter's limit and how many couriers have a
/// position, or else why it did not start.
async fn start(folder: &Path) -> Result<(u64, usize), String> {
    let mut config = Config::from_toml(SETTINGS).unwrap();
    (config.data_dir, config.listen, config.http) =
        (folder.to_owned(), "127.0.0.1:0".into(), "127.0.0.1:0".into());
    let server = Server::start(config).map_err(|error| error.to_string())?;
    let client = Client::connect(server.listen_address().to_string()).await.unwrap();
    let counter = client.call(GetCounter::builder().counter_id(id("c")).build()).await.unwrap();
    Ok((counter.limit, client.nearby(Position::new(LOT.0, LOT.1), 1.0, 5).await.unwrap().len()))
}

fn copy_of(server: &Served) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    copy_folder(&server.data(), copy.path());
    copy
}

fn flip(path: &Path, offset: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[offset] ^= 1 << (offset % 8);
    fs::write(path, bytes).unwrap();
}

fn name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

fn contents(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut all: Vec<_> = paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect();
    all.sort();
    all
}

#[tokio::test]
async fn a_flipped_byte_never_makes_a_store_start_silently_short() {
    let stride = effort("HEXRANK_FLIP_EVERY", 29) as usize;
    for signal in [Signal::TERM, Signal::KILL] {
        let server = stored(signal).await;
        let (mut refused, mut torn, mut whole) = (Vec::new(), 0, 0);
        for file in server.files("").iter().filter(|file| !name(file).ends_with("spare")) {
            for offset in (0..fs::metadata(file).unwrap().len() as usize).step_by(stride) {
                let (copy, place) = (copy_of(&server), format!("{} at {offset}", name(file)));
                flip(&copy.path().join(name(file)), offset);
                let before = contents(copy.path());
                let report = offline::verify(copy.path()).unwrap();
                match start(copy.path()).await {
                    Err(error) => {
                        assert!(error.contains(name(file)), "{place}: {error}");
                        assert_eq!(report.problems[0].cause, error, "{place}");
                        assert!(contents(copy.path()) == before, "{place}: the folder was changed");
                        refused.push(name(file).split('-').next().unwrap().to_owned());
                    }
                    Ok(found) if found == (COUNT, 1) => {
                        assert!(report.problems.is_empty(), "{place}");
                        whole += 1;
                    }
                    Ok(found) => {
                        assert_eq!((signal, found), (Signal::KILL, (COUNT - 1, 1)), "{place}");
                        assert!(report.warnings[0].contains("torn write"), "{place}");
                        torn += 1;
                    }
                }
            }
        }
        println!("{signal:?}: {} refused, {torn} torn, {whole} whole", refused.len());
        refused.dedup();
        assert!(
            refused == ["decisions", "positions", "snapshot"]
                && (torn > 0) == (signal == Signal::KILL)
        );
    }
}

#[tokio::test]
async fn a_lost_or_shortened_file_of_decisions_stops_the_start() {
    let server = stored(Signal::KILL).await;
    // The segment that was open at the snapshot may have had no room for a later entry. Nothing is
    // lost with such a segment, so it is taken out first.
    let without_first = copy_of(&server);
    let first = server.files("decisions-").remove(0);
    fs::remove_file(without_first.path().join(name(&first))).unwrap();
    let disk = Arc::new(OsDisk::lock_existing(without_first.path()).unwrap());
    let covered = Snapshot::load(&*disk).unwrap().unwrap().last_entry().index;
    if LogScan::take(disk, "decisions", 0).unwrap().indexes().start == covered + 1 {
        fs::remove_file(first).unwrap();
    }
    let (segments, snapshot) = (server.files("decisions-"), server.files("snapshot-"));
    assert!(segments.len() >= 3);
    let each = segments.iter().chain(&snapshot).map(|file| vec![file.clone()]);
    for lost in each.chain([segments.clone(), [segments.clone(), snapshot.clone()].concat()]) {
        for kept_len in [None, Some(0), Some(100)] {
            let copy = copy_of(&server);
            for path in lost.iter().map(|file| copy.path().join(name(file))) {
                let kept = fs::read(&path).unwrap();
                kept_len
                    .map_or_else(|| fs::remove_file(&path), |len| fs::write(&path, &kept[..len]))
                    .unwrap();
            }
            assert!(!offline::verify(copy.path()).unwrap().problems.is_empty(), "{lost:?}");
            assert!(start(copy.path()).await.is_err(), "{lost:?} {kept_len:?}");
        }
    }
}

#[tokio::test]
async fn an_end_of_the_log_that_is_lost_after_the_next_save_is_no_tear() {
    let mut server =
        Served::configured("[storage]\nsegment_kb = 64\nsave_positions_every_s = 0.05");
    let client = server.client().await;
    client.ping(ping_in_lot(id("a"))).await.unwrap();
    count_to(&client, 0, COUNT).await;
    // The first save to change the file may have begun before the last command.
    for _ in 0..2 {
        let saved = || fs::read(&server.files("positions-")[0]).unwrap();
        let before = saved();
        eventually(async || client.ping(ping_in_lot(id("a"))).await.is_ok() && saved() != before)
            .await;
    }
    server.stop(Signal::KILL);
    let segment = server.files("decisions-").remove(0);
    let original = fs::read(&segment).unwrap();
    let end = original.iter().rposition(|byte| *byte != 0).unwrap() + 1;
    for zeroed_len in [1, 128, 512, 1024] {
        fs::write(
            &segment,
            [&original[..end - zeroed_len], &vec![0; zeroed_len], &original[end..]].concat(),
        )
        .unwrap();
        assert!(server.resume().unwrap_err().contains("were synced, and are lost"));
        run(&["verify", text(&server.data())], "").assert_failed_with("were synced, and are lost");
    }
}

#[tokio::test]
async fn what_verify_advises_works() {
    let mut server = stored(Signal::KILL).await;
    let (data, saved) = (server.data(), server.folder.path().join("saved"));
    let verify = || run(&["verify", text(&data)], "");
    assert!(verify().out.ends_with("it can be used\n"));

    flip(&server.files("positions-")[0], 50);
    assert!(!verify().succeeded && verify().out.contains("remedy: delete every positions-*.log"));
    server.files("positions-").into_iter().for_each(|file| fs::remove_file(file).unwrap());
    server.resume().unwrap();
    assert!(server.start_log.contains("starting without positions"));
    verify().assert_failed_with("is in use by another hexrank server");
    server.stop(Signal::KILL);

    let segments = server.files("decisions-");
    flip(&segments[segments.len() - 2], 300);
    verify().assert_failed_with(&format!(
        "{} is damaged at offset",
        name(&segments[segments.len() - 2])
    ));
    assert!(verify().out.contains("remedy: `hexrank restore --salvage`"));
    let restore = ["restore", text(&data), "--data-dir", text(&saved), "--salvage"];
    run(&restore[..4], "").assert_failed_with("is damaged");
    assert!(run(&restore, "").succeeded);
    assert!((11..COUNT).contains(&start(&saved).await.unwrap().0));

    run(&["verify", text(server.folder.path())], "").assert_failed_with("holds no hexrank data");
    run(&["verify", text(&data.join("absent"))], "").assert_failed_with("absent: No such file");
}
