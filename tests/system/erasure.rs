//! An erased courier's id and position leave every file of the server.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hexrank_client::{
    AcceptOffer, BlockCourier, Client, CompleteJob, EraseCourier, GetCourier, Keyed, MakeOffer,
    Ping, Timestamp,
};
use rustix::process::Signal;

use crate::{LOT, Served, eventually, id, load_lot, ping_in_lot};

const ERASED: &str = "to-be-erased";
const KEPT: &str = "to-be-kept";
/// Where the erased courier was last, to the server's seven decimals. It is in the lot.
const LAST_SPOT: (i32, i32) = (376_161_234, -1_223_861_234);

/// The settings of a server that records pings, and whose logs have several segments.
pub fn settings(erase_within_s: u32) -> String {
    format!(
        "couriers.erase_within_s = {erase_within_s}\npings.position_ttl_s = 600\nstorage.segment_kb = 4\n\
         record = {{ folder = 'pings', file_kb = 1, files = 100 }}\n"
    )
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

impl Served {
    /// The files that have these bytes. One that is deleted meanwhile has none.
    fn files_with(&self, bytes: &[u8]) -> Vec<PathBuf> {
        let has_them = |path: &PathBuf| {
            fs::read(path).unwrap_or_default().windows(bytes.len()).any(|window| window == bytes)
        };
        files_under(self.folder.path()).into_iter().filter(has_them).collect()
    }

    /// The files with the erased courier's id, with its position as text, and with its position as stored.
    pub fn traces(&self) -> [Vec<PathBuf>; 3] {
        let stored = u64::from(LAST_SPOT.0 as u32) << 32 | u64::from(LAST_SPOT.1 as u32);
        [ERASED.as_bytes(), b"37.6161234", &hexrank_protocol::codec::to_vec(&stored)]
            .map(|bytes| self.files_with(bytes))
    }

    pub async fn until_without_traces(&self) {
        eventually(async || self.traces().iter().all(Vec::is_empty)).await;
        assert!(self.files_with(KEPT.as_bytes()).iter().any(|path| path.starts_with(self.data())));
    }
}

pub async fn leave_traces(client: &Client) {
    load_lot(client, Duration::from_secs(600)).await;
    for courier in [ERASED, KEPT] {
        client.ping(ping_in_lot(id(courier))).await.unwrap();
        let offer = MakeOffer::builder().courier_id(id(courier)).jobs([id("job")]).build();
        let offer_id =
            client.call(Keyed::new(courier.len().to_string(), offer)).await.unwrap().offer_id;
        client.call(AcceptOffer::builder().offer_id(offer_id).build()).await.unwrap();
        client.call(CompleteJob::builder().job_id(id("job")).build()).await.unwrap();
    }
    client
        .ping_all((0..100).map(|number| Ping::new(number, Timestamp::now()).at(LOT.0, 0.0)))
        .await;
    let block =
        BlockCourier::builder().courier_id(id(ERASED)).author(id("ops")).reason("why").build();
    client.call(block).await.unwrap();
    let last = Ping::new(id(ERASED), Timestamp::now())
        .at(f64::from(LAST_SPOT.0) / 1e7, f64::from(LAST_SPOT.1) / 1e7);
    assert!(client.ping(last).await.unwrap().is_applied());
}

pub async fn erase(client: &Client) {
    assert!(
        client
            .call(EraseCourier::builder().courier_id(id(ERASED)).build())
            .await
            .unwrap()
            .was_known
    );
}

/// Starts a server whose snapshot, logs and recordings all have the courier, and erases the courier.
async fn server_after_erasure(erase_within_s: u32) -> Served {
    let mut server = Served::configured(&settings(erase_within_s));
    leave_traces(&server.client().await).await;
    server.stop(Signal::TERM);
    assert!(server.traces().iter().all(|files| !files.is_empty()), "{:?}", server.traces());
    server.resume().unwrap();
    erase(&server.client().await).await;
    server
}

async fn assert_the_rest_is_whole(server: &Served) {
    let client = server.client().await;
    assert!(
        client
            .call(GetCourier::builder().courier_id(id(KEPT)).build())
            .await
            .unwrap()
            .position
            .is_some()
    );
    assert_eq!(server.get(&format!("/v1/couriers/{ERASED}")).0, 404);
    assert_eq!(
        server
            .files_with(KEPT.as_bytes())
            .iter()
            .filter(|path| !path.starts_with(server.data()))
            .count(),
        1
    );
}

#[tokio::test]
async fn the_files_are_clean_soon_after_and_the_recordings_still_replay() {
    let mut server = server_after_erasure(1).await;
    server.until_without_traces().await;
    eventually(async || server.metric("hexrank_unfinished_scrubs") == 0.0).await;
    server.stop(Signal::KILL);
    server.resume().unwrap();
    assert_the_rest_is_whole(&server).await;

    let mut recordings = files_under(&server.folder.path().join("pings"));
    recordings.sort();
    let (areas, paths) =
        (crate::example("areas.geojson"), recordings.iter().map(|path| crate::text(path)));
    let lines = crate::run(
        &Vec::from_iter(["replay", "--json", "--areas", &areas].into_iter().chain(paths)),
        "",
    )
    .lines();
    assert!(lines.iter().any(|line| line["applied"] == 101), "{lines:?}");
}

#[tokio::test]
async fn a_clean_stop_does_not_wait_for_the_set_time() {
    let mut server = server_after_erasure(3600).await;
    assert!(server.stop(Signal::TERM).success());
    assert_eq!(server.traces(), <[Vec<PathBuf>; 3]>::default());
    server.resume().unwrap();
    assert_the_rest_is_whole(&server).await;
}

#[tokio::test]
async fn an_erasure_is_finished_after_a_crash_at_any_moment() {
    for pause_ms in [0, 300, 550, 800] {
        let mut server = server_after_erasure(1).await;
        tokio::time::sleep(Duration::from_millis(pause_ms)).await;
        server.stop(Signal::KILL);
        server.resume().unwrap();
        server.until_without_traces().await;
        assert_the_rest_is_whole(&server).await;
    }
}
