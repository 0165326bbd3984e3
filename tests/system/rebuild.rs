//! Repairing a queue through the command line and HTTP.

use std::cell::Cell;
use std::time::Duration;

use hexrank_client::{Area, BaseStatus, Client, Outline, Ping, Policy, PutAreas, Timestamp};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{LOT, Served, eventually, id, load_lot, ping_in_lot, run};

const HOUR: Duration = Duration::from_secs(3600);
pub const RECORDS: &str = "record.folder = 'pings'\n";
pub const APPLY: &str = "--apply --author eve --reason typo";

/// Each ping has a later time than the one before it.
pub async fn arrive(client: &Client, couriers: impl IntoIterator<Item = u64>) {
    for courier in couriers {
        tokio::time::sleep(Duration::from_millis(2)).await;
        assert!(client.ping(ping_in_lot(courier)).await.unwrap().is_applied());
    }
}

/// Empties the lot's queue by requiring a tag that nobody has, and then takes that back.
pub async fn mistype_a_tag(client: &Client) {
    let lot = Area::builder()
        .area_id(id("lot"))
        .policy(Policy::builder().required_tags(vec![id("taxii")]).build());
    let lot = lot.outline(Outline::Circle { lat: LOT.0, lng: LOT.1, radius_m: 100.0 }).build();
    client.call(PutAreas::builder().areas([lot]).build()).await.unwrap();
    load_lot(client, HOUR).await;
}

pub async fn order(client: &Client) -> String {
    let members = client.export_queue(id("lot")).await.unwrap().couriers;
    Vec::from_iter(members.iter().map(|member| member.courier_id.as_str())).join(" ")
}

impl Served {
    /// The paths of its recordings, with spaces between, once they have this many pings.
    pub async fn recordings(&self, pings: usize) -> String {
        let paths = || {
            std::fs::read_dir(self.folder.path().join("pings"))
                .unwrap()
                .map(|entry| entry.unwrap().path())
        };
        let count = |path| std::fs::read_to_string(path).unwrap().matches("event_ts").count();
        eventually(async || paths().map(count).sum::<usize>() >= pings).await;
        Vec::from_iter(paths().map(|path| path.display().to_string())).join(" ")
    }
}

#[tokio::test]
async fn a_busy_queue_is_rebuilt_from_the_recording_across_a_restart_and_survives_a_kill() {
    let mut server = Served::configured(RECORDS);
    load_lot(&server.client().await, HOUR).await;
    arrive(&server.client().await, [1, 2]).await;
    server.stop(Signal::TERM);
    server.resume().unwrap();
    let client = server.client().await;
    arrive(&client, [3]).await;
    mistype_a_tag(&client).await;
    arrive(&client, [3, 2, 1]).await;

    let files = server.recordings(6).await;
    let shown = server.json(&format!("rebuild lot {files}"));
    let moves = Vec::from_iter(
        shown["changes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|change| json!([change["from"], change["to"]])),
    );
    assert_eq!(
        (json!(moves), order(&client).await),
        (json!([[3, 1], [2, 2], [1, 3]]), "3 2 1".to_owned())
    );
    server.run(&format!("rebuild lot {files} --apply")).assert_failed_with("--author");
    server
        .run(&format!("rebuild lot {files} --set dwel_s=1"))
        .assert_failed_with("not a policy property");
    server
        .run(&format!("rebuild lot {files} {APPLY} --queue-version 1"))
        .assert_failed_with("version_mismatch");
    server.run(&format!("rebuild nowhere {files}")).assert_failed_with("not_found");

    let (line, is_done) =
        (format!("rebuild lot {files} {APPLY} --server {}", server.listen), Cell::new(false));
    let rebuilding = async {
        let ran = tokio::task::spawn_blocking(move || run(&Vec::from_iter(line.split(' ')), ""))
            .await
            .unwrap();
        assert!(ran.succeeded, "{}", ran.err);
        is_done.set(true);
    };
    let mut last = 3;
    tokio::join!(rebuilding, async {
        while !is_done.get() {
            last += 1;
            arrive(&client, [last]).await;
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    });
    server.stop(Signal::KILL);
    server.resume().unwrap();
    assert_eq!(
        order(&server.client().await).await,
        Vec::from_iter((1..=last).map(|courier| courier.to_string())).join(" ")
    );
}

#[tokio::test]
async fn http_sets_a_queue_reinstates_and_tries_a_load() {
    let server = Served::start();
    let client = server.client().await;
    load_lot(&client, HOUR).await;
    arrive(&client, [1, 2, 3]).await;
    let (lot, listed) = (
        "/v1/pickup-areas/lot",
        |courier: &str| json!({ "courier_id": courier, "joined_at": "2026-03-02T08:00:00Z" }),
    );
    let version = &server.get(&format!("{lot}/queue")).1["queue_version"];
    let body = json!({ "queue_version": version, "couriers": [listed("3"), listed("1")], "author": "eve", "reason": "why" });
    assert_eq!(server.send("PUT", &format!("{lot}/queue"), body.clone()).1["length"], 2);
    assert_eq!(server.send("PUT", &format!("{lot}/queue"), body).1["code"], "version_mismatch");
    assert_eq!(server.get("/v1/couriers/2/place").1["why_not"], "dwelling");
    let place = server.post(
        &format!("{lot}/reinstate"),
        json!({ "courier_id": "2", "author": "eve", "reason": "why" }),
    );
    assert_eq!(place["position"], 3);
    assert_eq!(
        server.json("reinstate lot 2 --position 1 --author eve --reason why")["position"],
        1
    );

    let properties = json!({ "radius_m": 100, "required_tags": "taxii", "dwel_s": 60 });
    let area = json!({ "type": "Feature", "id": "lot", "properties": properties, "geometry": { "type": "Point", "coordinates": [LOT.1, LOT.0] } });
    let tried = server.post("/v1/pickup-areas?dry_run=true", area.clone());
    let ran = run(
        &["areas", "load", "-", "--dry-run", "--json", "--server", &server.listen],
        &area.to_string(),
    );
    assert_eq!(
        (tried["losses"].as_array().unwrap().len(), &ran.lines()[0]["losses"]),
        (3, &tried["losses"])
    );
    assert!(
        ran.err.contains(tried["warnings"][0].as_str().unwrap()) && ran.err.contains("dwell_s"),
        "{}",
        ran.err
    );
    assert_eq!(server.send("POST", "/v1/fences?dry_run=true", area).0, 422);
    assert_eq!(order(&client).await, "2 3 1");
}

#[tokio::test]
async fn a_bad_row_is_a_sign_of_life_over_http_and_from_a_file() {
    let server = Served::start();
    let client = server.client().await;
    client
        .ping_all([1, 2].map(|courier| {
            Ping::new(courier, Timestamp::now()).at(LOT.0, LOT.1).status(BaseStatus::Available)
        }))
        .await;
    let bad = |courier: &str| json!({ "courier_id": courier, "event_ts": Timestamp::now(), "lat": 999, "lng": 0 });
    assert_eq!(server.post("/v1/pings", json!([bad("1")]))["results"][0]["cause"], "off_globe");
    run(&["ingest", "-", "--server", &server.listen], &bad("2").to_string())
        .assert_failed_with("1 of 1 rows refused");
    let why_not =
        |courier| -> Value { server.json(&format!("place {courier}"))["why_not"].clone() };
    assert_eq!([why_not(1), why_not(2)], ["inaccurate", "inaccurate"]);
}

#[test]
fn a_file_that_is_wholly_late_says_so() {
    let server = Served::start();
    let ingest = |ages_s: [i64; 2]| {
        let rows = ages_s
            .map(|age_s| format!("{age_s},{},1,1\n", Timestamp::now().unix_ms() - age_s * 1000))
            .concat();
        run(
            &["ingest", "-", "--server", &server.listen],
            &format!("courier_id,event_ts,lat,lng\n{rows}"),
        )
        .err
    };
    assert!(
        ingest([900, 600]).contains("every ping is late")
            && ingest([900, 600]).contains("hexrank replay")
    );
    assert_eq!(ingest([900, -25]), "");
}
