//! What `/metrics` reports.

mod fleet;
mod latency;
mod queues;

use std::sync::OnceLock;

use hexrank_protocol::{Code, Id, PingResult, Reply};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

pub use fleet::FleetMetrics;
use fleet::PING_RESULTS;
pub use latency::{Latencies, Stopwatch};
pub use queues::LongestQueues;

type Labels = Vec<(&'static str, String)>;

/// The figures of the server as a whole.
pub struct Metrics {
    refused_pings: Family<Labels, Counter>,
    refusals: Family<Labels, Counter>,
    pub log_bytes: Counter,
    pub log_sync_seconds: Histogram,
    pub snapshots: Counter,
    pub unrecorded_pings: Counter,
    pub cluster: ClusterMetrics,
    /// Only a running server has them, since a replay has no real time.
    pub latencies: OnceLock<Latencies>,
}

/// What one reading of `/metrics` shows, of the values that other parts of the server own.
pub struct Reading<'a> {
    /// A fleet without a name counts only toward the totals.
    pub fleets: Vec<(Option<&'a Id>, &'a FleetMetrics)>,
    /// A token that is confined to fleets is not shown the load, since all fleets add to it.
    pub load: Option<Load>,
    pub queues: LongestQueues,
    pub is_log_writable: bool,
    pub is_writer_stalled: bool,
    pub is_in_cluster: bool,
}

pub struct Load {
    pub connections: i64,
    pub http_connections: i64,
    pub buffered_bytes: i64,
    pub subscriptions: i64,
    pub backlog: i64,
    pub unfinished_scrubs: i64,
}

/// These metrics are shown only in a cluster.
#[derive(Default)]
pub struct ClusterMetrics {
    pub leading: Gauge,
    pub term: Gauge,
    pub staleness_ms: Gauge,
    pub spare_voters: Gauge,
}

/// One thread's counts for one batch. Threads would contend if each ping touched a shared counter.
#[derive(Default)]
pub struct BatchCounts {
    pings: [u64; PING_RESULTS.len()],
    late_pings: u64,
    pub queries: u64,
    pub commands: u64,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Default for Metrics {
    fn default() -> Self {
        let log_sync_seconds = Histogram::new(exponential_buckets(0.000_062_5, 2.0, 16));
        let (refused_pings, refusals, log_bytes, snapshots, unrecorded_pings, cluster) =
            Default::default();
        Self {
            refused_pings,
            refusals,
            log_bytes,
            log_sync_seconds,
            snapshots,
            unrecorded_pings,
            cluster,
            latencies: OnceLock::new(),
        }
    }
}

impl Metrics {
    #[inline]
    pub fn count(&self, counts: &mut BatchCounts, reply: &Reply) {
        match reply {
            Reply::Ping(result) => self.count_ping(counts, *result),
            Reply::Refused(refusal) => self.count_refusal(refusal.code),
            _ => {}
        }
    }

    pub fn count_refusal(&self, code: Code) {
        self.refusals.get_or_create(&vec![("code", code.to_string())]).inc();
    }

    #[inline]
    pub fn count_ping(&self, counts: &mut BatchCounts, result: PingResult) {
        let position = match result {
            PingResult::Applied { late } => {
                counts.late_pings += u64::from(late);
                0
            }
            PingResult::Stale => 1,
            PingResult::Duplicate => 2,
            PingResult::Refused { cause } => {
                self.refused_pings.get_or_create(&vec![("cause", cause.to_string())]).inc();
                3
            }
            _ => 4,
        };
        counts.pings[position] += 1;
    }

    pub fn render(&self, reading: &Reading<'_>) -> String {
        let mut all = Registry::with_prefix("hexrank");
        fleet::report(&mut all, &reading.fleets);
        let is_writable = ConstGauge::new(i64::from(reading.is_log_writable));
        all.register("log_writable", "0 while the disk is full", is_writable);
        let is_stalled = ConstGauge::new(i64::from(reading.is_writer_stalled));
        all.register("writer_stalled", "1 while a round of decisions does not end", is_stalled);
        reading.queues.report(&mut all);
        if let Some(load) = &reading.load {
            self.report_load(&mut all, load);
        }
        if reading.is_in_cluster {
            self.cluster.report(all.sub_registry_with_prefix("cluster"));
        }
        let mut text = String::new();
        encode(&mut text, &all).expect("writing to a string cannot fail");
        text
    }

    fn report_load(&self, all: &mut Registry, load: &Load) {
        for (name, help, value) in [
            ("connections", "Open binary connections", load.connections),
            ("http_connections", "Open HTTP connections", load.http_connections),
            ("buffered_bytes", "What counts toward limits.buffers_mb", load.buffered_bytes),
            ("subscriptions", "Subscribers waiting for an event", load.subscriptions),
            ("backlog", "Operations waiting for the writer", load.backlog),
            (
                "unfinished_scrubs",
                "Scrubs whose erased couriers are still in files",
                load.unfinished_scrubs,
            ),
        ] {
            all.register(name, help, ConstGauge::new(value));
        }
        all.register("refused_pings", "Refused pings by cause", self.refused_pings.clone());
        all.register("refusals", "Refused requests and connections by code", self.refusals.clone());
        all.register("log_bytes", "Bytes of decisions logged", self.log_bytes.clone());
        let sync_seconds = self.log_sync_seconds.clone();
        all.register("log_sync_seconds", "Time to write and sync a batch", sync_seconds);
        if let Some(latencies) = self.latencies.get() {
            all.register("request_seconds", "Time to answer, of a sample", latencies.clone());
        }
        all.register("snapshots", "Snapshots written", self.snapshots.clone());
        let unrecorded = self.unrecorded_pings.clone();
        all.register("unrecorded_pings", "Pings left out of the record", unrecorded);
    }
}

impl ClusterMetrics {
    fn report(&self, all: &mut Registry) {
        for (name, help, gauge) in [
            ("leading", "1 on the leader", &self.leading),
            ("term", "It rises with each election", &self.term),
            ("staleness_ms", "Of this node's reads; -1 if unknown", &self.staleness_ms),
            ("spare_voters", "On the leader, the nodes that could be lost now", &self.spare_voters),
        ] {
            all.register(name, help, gauge.clone());
        }
    }
}
