//! The public items of `hexrank-loadgen`.

use std::fmt::Debug;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hexrank_loadgen::{
    Airport, Bench, City, Comparison, Cost, FleetLoad, Growth, Line, OrderLoad, OrderReport, Pace,
    Progress, Rates, Report, Runner, Sale, SaleReport, Workload,
};
use hexrank_protocol as protocol;
use serde::Serialize;

use super::AutoTraits;

implement! {
    Airport, City, Runner: [Send + Sync + Unpin]
    Bench: [AutoTraits + Clone + Debug]
    Comparison: [AutoTraits + Clone + Debug + Default + Serialize]
    Cost, Growth, Line, OrderReport, Report, SaleReport, Workload:
        [AutoTraits + Clone + Debug + Serialize]
    FleetLoad: [AutoTraits + Clone + Debug + Default]
    OrderLoad, Sale: [AutoTraits + Clone + Default]
    Pace, Progress: [AutoTraits + Clone + Copy + Debug]
    Rates: [AutoTraits + Clone + Copy + Debug + Default]
}

fields! {
    Bench { program: PathBuf, quick: bool, only: Vec<String> }
    Comparison { peer: String, workloads: Vec<Workload> }
    Cost { series: &'static str, size: f64, ping_us: f64, nearby_us: f64 }
    FleetLoad {
        couriers: usize, areas: usize, subscriptions: usize, half_silent: bool, seed: u64,
        rates: Rates
    }
    Growth { costs: Vec<Cost> }
    Line {
        operation: &'static str, count: u64, per_second: u64, errors: u64, no_effect: u64,
        p50_ms: f64, p99_ms: f64, p99_9_ms: f64
    }
    OrderLoad {
        api: String, jwt_secret: String, duration: Duration, orders: f64, reads: f64,
        streams: usize, restaurants: usize, couriers: usize, seed: u64
    }
    OrderReport {
        seconds: f64, operations: Vec<Line>, streams: Option<u64>,
        bytes_per_stream: Option<u64>, resident_bytes: u64, first_error: Option<String>
    }
    Progress { elapsed: Duration, done: u64, errors: u64 }
    Rates {
        pings: f64, queue_reads: f64, searches: f64, offers: f64, churn: f64, place_reads: f64
    }
    Report {
        seconds: f64, operations: Vec<Line>, queue_changes: u64, first_error: Option<String>
    }
    Sale {
        api: String, jwt_secret: String, duration: Duration, orders: f64, stock: Option<u32>
    }
    SaleReport {
        seconds: f64, operations: Vec<Line>, stock: u64, sold: u64, reserved: u64,
        first_error: Option<String>
    }
    Workload {
        name: &'static str, couriers: usize, unit: &'static str, hexrank: f64, peer: f64,
        ratio: f64, hexrank_spread: f64, peer_spread: f64, hexrank_cpu_us: Option<f64>,
        peer_cpu_us: Option<f64>
    }
}

variants! {
    Pace { OpenLoop, FlatOut(usize) }
}

functions! {
    Airport {
        fn position() -> protocol::Position;
        async fn open(
            client: hexrank_client::Client, seed: u64
        ) -> Result<Airport, hexrank_client::Error>;
        async fn run(this: Airport) -> Result<std::convert::Infallible, hexrank_client::Error>;
    }
    Bench {
        fn compare(this: &Bench, peer: &Path, progress: impl FnMut(&str)) -> io::Result<Comparison>;
        fn grow(
            this: &Bench, outlines: &[protocol::Outline], progress: impl FnMut(&str)
        ) -> io::Result<Growth>;
        fn new(program: PathBuf) -> Bench;
    }
    City {
        async fn open(address: &str, jwt_secret: &str, seed: u64) -> io::Result<City>;
        async fn batching_zones(this: &City) -> io::Result<Vec<String>>;
    }
    Growth {
        fn chart(this: &Growth) -> io::Result<String>;
    }
    OrderLoad {
        local async fn run(
            this: &OrderLoad, progress: impl FnMut(&'static str)
        ) -> io::Result<OrderReport>;
    }
    Runner {
        fn new(
            clients: Vec<hexrank_client::Client>, pace: Pace, duration: Option<Duration>
        ) -> Runner;
        local async fn run_fleet(
            this: &Runner, load: FleetLoad, progress: impl FnMut(Progress)
        ) -> Result<Report, hexrank_client::Error>;
        async fn run_trace(
            this: &Runner, pings: impl Iterator<Item = protocol::Ping> + Send, speed: f64,
            progress: impl FnMut(Progress) + Send
        ) -> Result<Report, hexrank_client::Error>;
    }
    Sale {
        async fn run(this: &Sale) -> io::Result<SaleReport>;
    }
}

const _: &str = Airport::AREA;
const _: &str = City::SETTINGS;
