//! `ingest --kafka` and `watch --kafka`, against librdkafka's mock cluster and against a broker.

mod broker;
mod events;
mod pings;
#[path = "../system/prometheus.rs"]
mod prometheus;
mod rig;
#[path = "../system/running.rs"]
mod running;
mod troubles;

use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(90);

async fn eventually(mut condition: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !condition().await {
        assert!(started.elapsed() < TIMEOUT, "it never came");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
