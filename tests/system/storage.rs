//! Stopping, starting, torn and damaged files, and what the data folder grows to.

use std::fs;
use std::time::Duration;

use hexrank_client::{
    Area, BaseStatus, Client, Code, GetCounter, Outline, Ping, PingResult, Position, PutAreas,
    RaiseCounter, SetCounter, Status, Timestamp,
};
use rustix::process::Signal;

use crate::limits::is_unanswered;
use crate::{LOT, Served, eventually, id, load_lot, ping_in_lot, run};

pub async fn count_to(client: &Client, from: u64, to: u64) {
    if from == 0 {
        client.call(SetCounter::builder().counter_id(id("c")).limit(0).build()).await.unwrap();
    }
    assert_eq!(
        client.call(GetCounter::builder().counter_id(id("c")).build()).await.unwrap().limit,
        from
    );
    for _ in from..to {
        client.call(RaiseCounter::builder().counter_id(id("c")).amount(1).build()).await.unwrap();
    }
}

fn ago(millis: i64) -> Timestamp {
    Timestamp::from_unix_ms(Timestamp::now().unix_ms() - millis)
}

#[tokio::test]
async fn sigterm_loses_nothing_not_even_the_last_position_or_a_dwell() {
    let mut server = Served::configured("[storage]\nsave_positions_every_s = 3600");
    let client = server.client().await;
    let lot = Area::builder().area_id(id("lot")).outline(Outline::Circle {
        lat: LOT.0,
        lng: LOT.1,
        radius_m: 100.0,
    });
    client.call(PutAreas::builder().areas([lot.build()]).build()).await.unwrap();
    client.ping(Ping::new(id("a"), ago(7000)).at(0.0, 1.0).tags([id("van")])).await.unwrap();
    let last = Ping::new(id("a"), ago(6000)).at(LOT.0, LOT.1);
    client.ping(last.clone()).await.unwrap();

    assert!(server.stop(Signal::TERM).success());
    server.resume().unwrap();
    assert!(!server.start_log.contains("torn"));
    let client = server.client().await;
    let found = client.nearby(Position::new(LOT.0, LOT.1), 1.0, 5).await.unwrap();
    assert!(found.len() == 1 && found[0].age_ms >= 6000, "{found:?}");
    assert_eq!(client.ping(last).await, Ok(PingResult::Duplicate));
    client.ping(ping_in_lot(id("a"))).await.unwrap();
    let courier = client.courier(id("a")).await.unwrap();
    assert_eq!((courier.area_id, courier.tags), (Some(id("lot")), vec![id("van")]));
}

#[tokio::test]
async fn positions_are_written_behind_and_survive_a_kill() {
    let mut server = Served::configured("[storage]\nsegment_kb = 64");
    server.client().await.ping(ping_in_lot(id("written behind"))).await.unwrap();
    let holds_it =
        |path| fs::read(path).unwrap().windows(14).any(|bytes| bytes == b"written behind");
    eventually(async || server.files("positions-").into_iter().any(holds_it)).await;
    server.stop(Signal::KILL);
    server.resume().unwrap();
    assert_eq!(
        server.client().await.courier(id("written behind")).await.unwrap().position.unwrap().lat,
        LOT.0
    );
}

#[tokio::test]
async fn an_old_ping_stays_stale_after_a_kill_that_lost_the_positions() {
    let mut server = Served::configured("[storage]\nsave_positions_every_s = 3600");
    let old = Ping::new(id("a"), ago(2000)).at(1.0, 1.0).status(BaseStatus::Available);
    server
        .client()
        .await
        .ping_all([old.clone(), ping_in_lot(id("a")).status(BaseStatus::Offline)])
        .await;
    server.stop(Signal::KILL);
    server.resume().unwrap();
    let client = server.client().await;
    assert_eq!(client.ping(old).await, Ok(PingResult::Stale));
    let courier = client.courier(id("a")).await.unwrap();
    assert_eq!((courier.status, courier.position), (Status::Offline, None));
}

#[tokio::test]
async fn half_a_record_or_zeros_after_100_commands_lose_none() {
    for is_half_record in [true, false] {
        let mut server = Served::start();
        count_to(&server.client().await, 0, 100).await;
        server.stop(Signal::KILL);
        let segment = server.files("decisions-").pop().unwrap();
        let mut bytes = fs::read(&segment).unwrap();
        if is_half_record {
            let end = bytes.iter().rposition(|byte| *byte != 0).unwrap().next_multiple_of(8) + 16;
            bytes.copy_within(40..100, end);
        } else {
            bytes.extend([0; 4096]);
        }
        fs::write(&segment, bytes).unwrap();

        server.resume().unwrap();
        assert_eq!(server.start_log.contains("dropped a torn write"), is_half_record);
        count_to(&server.client().await, 100, 110).await;
        server.stop(Signal::KILL);
        server.resume().unwrap();
        count_to(&server.client().await, 110, 110).await;
    }
}

#[tokio::test]
async fn damage_stops_start_up_and_names_the_file() {
    let mut server = Served::start();
    let client = server.client().await;
    count_to(&client, 0, 10).await;
    client.ping(ping_in_lot(id("a"))).await.unwrap();
    server.stop(Signal::TERM);
    for path in ["decisions-", "positions-", "snapshot-"].map(|kind| server.files(kind).remove(0)) {
        let original = fs::read(&path).unwrap();
        fs::write(&path, [&original[..100], &[!original[100]], &original[101..]].concat()).unwrap();
        let expected = format!("{} is damaged at offset 4", path.file_name().unwrap().display());
        assert!(server.resume().is_err_and(|log| log.contains(&expected)), "{expected}");
        fs::write(&path, original).unwrap();
    }
    server.resume().unwrap();
    count_to(&server.client().await, 10, 10).await;
}

#[test]
fn a_second_server_cannot_use_the_folder() {
    let server = Served::start();
    let data = server.data().display().to_string();
    run(&["serve", "--data-dir", &data, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"], "")
        .assert_failed_with("is in use by another hexrank server");
}

#[tokio::test]
async fn while_the_log_cannot_grow_reads_go_on_and_nobody_loses_a_place() {
    let server = Served::configured("[storage]\nsegment_kb = 8");
    let client = server.client().await;
    // The heartbeat is longer than it takes to fill the log, and shorter than the outage.
    load_lot(&client, Duration::from_secs(6)).await;
    // A folder in the spare segment's place makes preallocation fail, as a full disk does.
    let spare = server.data().join("decisions.spare");
    eventually(async || fs::remove_file(&spare).and_then(|()| fs::create_dir(&spare)).is_ok())
        .await;
    client.ping(ping_in_lot(id("a"))).await.unwrap();
    let command = |limit| SetCounter::builder().counter_id(id("c")).limit(limit).build();
    let (short_timeout, mut limit) = (client.with_timeout(Duration::from_secs(7)), 0);
    let mut unanswered = 0;
    let error = loop {
        match short_timeout.call(command(limit + 1)).await {
            Ok(counter) => limit = counter.limit,
            // The time may run out while an attempt is on its way, and then no cause is known.
            Err(error) if is_unanswered(&error) && unanswered < 5 => unanswered += 1,
            Err(error) => break error,
        }
    };
    assert!(
        matches!(&error, hexrank_client::Error::NotApplied(cause) if cause.contains("cannot write its log")),
        "{error}"
    );
    assert_eq!(server.get("/readyz").0, 503);
    count_to(&client, limit, limit).await;

    fs::remove_dir(&spare).unwrap();
    client.call(command(0)).await.unwrap();
    assert_eq!(
        (server.get("/readyz").0, client.queue(id("lot"), 5).await.unwrap().queue_length),
        (200, 1)
    );
}

#[tokio::test]
async fn a_silent_member_expires_unless_it_was_the_server_that_stood_still() {
    let server = Served::start();
    let client = server.client().await;
    load_lot(&client, Duration::from_secs(4)).await;
    client.ping(ping_in_lot(id("a"))).await.unwrap();
    server.signal(Signal::STOP);
    tokio::time::sleep(Duration::from_secs(5)).await;
    let resumed = Timestamp::now();
    server.signal(Signal::CONT);
    eventually(async || client.queue(id("lot"), 5).await.unwrap().queue_length == 0).await;
    let left = server.json("events --limit 1")["events"][0].clone();
    let dated: Timestamp = left["at"].as_str().unwrap().parse().unwrap();
    assert!(left["reason"] == "expired" && dated.unix_ms() > resumed.unix_ms() + 3900, "{left}");
}

#[tokio::test]
async fn an_absent_courier_is_forgotten_for_good() {
    let mut server = Served::configured("[couriers]\nforget_after_s = 0.2");
    let client = server.client().await;
    client.ping(ping_in_lot(id("a"))).await.unwrap();
    eventually(async || {
        client.courier(id("a")).await.is_err_and(|error| error.code() == Some(Code::NotFound))
    })
    .await;
    server.stop(Signal::KILL);
    server.resume().unwrap();
    assert_eq!(
        server.client().await.nearby(Position::new(LOT.0, LOT.1), 10.0, 1).await,
        Ok(vec![])
    );
}

#[tokio::test]
async fn the_log_compacts_itself() {
    let server = Served::configured(
        "[storage]\nsegment_kb = 32\nsnapshot_after_kb = 64\n[remember]\nevents_kb = 1",
    );
    let client = server.client().await;
    count_to(&client, 0, 0).await;
    let raise = || client.call(RaiseCounter::builder().counter_id(id("c")).amount(1).build());
    for _ in 0..400 {
        futures_util::future::try_join_all((0..100).map(|_| raise())).await.unwrap();
    }
    // Two megabytes were logged: some sixty segments.
    eventually(async || {
        server.files("decisions-").len() <= 4 && server.files("snapshot-").len() == 1
    })
    .await;
    count_to(&client, 40_000, 40_000).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn ten_million_pings_from_twenty_couriers_leave_memory_and_disk_flat() {
    let server = Served::configured("[storage]\nsegment_kb = 16\nsave_positions_every_s = 0.01");
    let client = server.client().await;
    let (start, mut resident) = (Timestamp::now().unix_ms() - 500_000, Vec::new());
    for million in 0..10 {
        for batch in million * 250..(million + 1) * 250 {
            let pings = (batch * 4000..(batch + 1) * 4000).map(|n: i64| {
                Ping::new(n as u64 % 20, Timestamp::from_unix_ms(start + n / 20))
                    .at((n % 1601) as f64 / 10.0 - 80.0, (n % 359 - 179) as f64)
            });
            assert!(
                client.ping_all(pings).await.into_iter().all(|result| result.unwrap().is_applied())
            );
        }
        resident.push(server.memory_kb("VmRSS"));
        assert!(server.files("").len() <= 8, "{:?}", server.files(""));
    }
    assert!(resident[9] < resident[0] + 2048, "{resident:?}");
}

impl Served {
    /// Opening a named pipe in the next segment's place never returns, as a write to a hung disk does
    /// not. The segments must be small.
    pub async fn hang_the_disk(&self) {
        let client = self.client().await.with_timeout(Duration::from_secs(600));
        let (pipe, spare) = (self.folder.path().join("pipe"), self.data().join("decisions.spare"));
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        eventually(async || spare.exists()).await;
        fs::rename(pipe, spare).unwrap();
        tokio::spawn(async move {
            for limit in 0.. {
                let _ = client
                    .call(SetCounter::builder().counter_id(id("c")).limit(limit).build())
                    .await;
            }
        });
    }
}

#[tokio::test]
async fn a_server_whose_disk_hangs_is_not_ready() {
    let server = Served::configured("[storage]\nsegment_kb = 8");
    assert_eq!((server.get("/readyz").0, server.metric("hexrank_writer_stalled")), (200, 0.0));
    server.hang_the_disk().await;
    eventually(async || server.metric("hexrank_writer_stalled") == 1.0).await;
    assert_eq!(server.get("/readyz").0, 503);
}
