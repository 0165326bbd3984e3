//! Recording pings, and replaying the record.

use std::fs;

use hexrank_client::{BaseStatus, Ping, Timestamp};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{LOT, Served, eventually, example, id, ping_in_lot, run};

fn recorded(server: &Served) -> Vec<String> {
    let entries = fs::read_dir(server.folder.path().join("pings")).unwrap();
    let mut paths: Vec<String> =
        entries.map(|entry| entry.unwrap().path().display().to_string()).collect();
    paths.sort();
    paths
}

#[tokio::test]
async fn a_replay_of_the_record_gives_the_servers_own_queue() {
    let mut server = Served::configured(
        "[areas]\nheartbeat_s = 600\n[record]\nfolder = 'pings'\nfile_kb = 1\nfiles = 100",
    );
    let areas = example("areas.geojson");
    run(&["areas", "load", &areas, "--json", "--server", &server.listen], "").lines();
    let (client, start) = (server.client().await, Timestamp::now().unix_ms() - 20_000);
    for step in 0..60 {
        let ping = Ping::new(step as u64 % 20, Timestamp::from_unix_ms(start + step * 300))
            .at(LOT.0, LOT.1);
        let ping = match step % 20 {
            3 => ping.status(BaseStatus::OnTrip),
            4 => ping.accuracy_m(500.0),
            _ => ping.tags([id("van, large")]),
        };
        client.ping_all([ping, Ping::new(id("wrong"), Timestamp::from_unix_ms(start * 2))]).await;
    }
    let live = client
        .queue(id("airport"), 100)
        .await
        .unwrap()
        .couriers
        .into_iter()
        .map(|member| member.courier_id);
    let live: Vec<_> = live.collect();
    server.stop(Signal::TERM);

    let files = recorded(&server);
    let arguments =
        ["replay", "--json", "--areas", &areas].into_iter().chain(files.iter().map(String::as_str));
    let mut lines = run(&arguments.collect::<Vec<_>>(), "").lines();
    assert!(files.len() > 3 && live.len() == 18);
    assert_eq!(lines.pop().unwrap()["couriers"], json!(live));
    assert_eq!(lines.pop().unwrap()["applied"], 60);
}

#[tokio::test]
async fn only_the_newest_files_are_kept_and_a_failing_record_stops_nothing() {
    let mut server = Served::configured("[record]\nfolder = 'pings'\nfile_kb = 1\nfiles = 2");
    let folder = server.folder.path().join("pings");
    fs::write(folder.join("pings-1.jsonl"), "not the server's").unwrap();
    for batch in 0..5 {
        server.client().await.ping_all((0..20).map(|n| ping_in_lot(batch * 20 + n))).await;
    }
    server.stop(Signal::TERM);
    let files = recorded(&server);
    assert!(files.len() == 3 && files[2].ends_with("pings-1.jsonl"), "{files:?}");
    let last: Value =
        serde_json::from_str(fs::read_to_string(&files[1]).unwrap().lines().last().unwrap())
            .unwrap();
    assert_eq!(last["courier_id"], "99");

    server.resume().unwrap();
    fs::remove_dir_all(&folder).unwrap();
    assert!(server.client().await.ping(ping_in_lot(id("a"))).await.unwrap().is_applied());
    eventually(async || server.metric("hexrank_unrecorded_pings_total") == 1.0).await;
}
