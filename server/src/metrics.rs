//! What `/metrics` reports. No label holds text that a user chose.

use hexrank_engine::Counts;
use hexrank_protocol::{Code, PingResult, Reply};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

type Labelled = Family<Vec<(&'static str, String)>, Counter>;

const PING_RESULTS: [&str; 5] = ["applied", "stale", "duplicate", "refused", "busy"];

pub struct Metrics {
    registry: Registry,
    pings: [Counter; PING_RESULTS.len()],
    late_pings: Counter,
    refused_pings: Labelled,
    queries: Counter,
    commands: Counter,
    refusals: Labelled,
    engine_counts: [Gauge; 7],
    connections: Gauge,
    http_connections: Gauge,
    buffered_bytes: Gauge,
    subscriptions: Gauge,
    backlog: Gauge,
    log_writable: Gauge,
    pub log_bytes: Counter,
    pub log_sync_seconds: Histogram,
    pub snapshots: Counter,
    pub unrecorded_pings: Counter,
    pub cluster: ClusterMetrics,
}

/// Values that other parts of the server own, as they are when `/metrics` is read.
pub struct Levels {
    pub connections: i64,
    pub http_connections: i64,
    pub buffered_bytes: i64,
    pub subscriptions: i64,
    pub backlog: i64,
    pub is_log_writable: bool,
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
    register(registry, name, help, M::default())
}

fn register<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("hexrank");
        let all = &mut registry;
        let pings: Labelled = add(all, "pings", "Pings by result");
        let engine_counts = [
            ("couriers", "Couriers known"),
            ("areas", "Pickup areas"),
            ("queued_couriers", "Members of all queues"),
            ("live_offers", "Offers not yet answered"),
            ("open_jobs", "Jobs offered or assigned"),
            ("open_holds", "Holds held or confirmed"),
            ("expiry_frozen", "1 while silence costs nobody a place"),
        ];
        let sync_buckets = Histogram::new(exponential_buckets(0.000_062_5, 2.0, 16));
        Self {
            pings: PING_RESULTS
                .map(|result| pings.get_or_create(&vec![("result", result.to_owned())]).clone()),
            late_pings: add(all, "late_pings", "Applied pings whose position had expired"),
            refused_pings: add(all, "refused_pings", "Refused pings by cause"),
            queries: add(all, "queries", "Reads received"),
            commands: add(all, "commands", "Commands received"),
            refusals: add(all, "refusals", "Refused requests and connections by code"),
            engine_counts: engine_counts.map(|(name, help)| add(all, name, help)),
            connections: add(all, "connections", "Open binary connections"),
            http_connections: add(all, "http_connections", "Open HTTP connections"),
            buffered_bytes: add(all, "buffered_bytes", "What counts toward limits.buffers_mb"),
            subscriptions: add(all, "subscriptions", "Subscribers waiting for an event"),
            backlog: add(all, "backlog", "Operations waiting for the writer"),
            log_writable: add(all, "log_writable", "0 while the disk is full"),
            log_bytes: add(all, "log_bytes", "Bytes of decisions logged"),
            log_sync_seconds: register(
                all,
                "log_sync_seconds",
                "Time to write and sync a batch",
                sync_buckets,
            ),
            snapshots: add(all, "snapshots", "Snapshots written"),
            unrecorded_pings: add(all, "unrecorded_pings", "Pings left out of the record"),
            cluster: ClusterMetrics::default(),
            registry,
        }
    }
}

impl Metrics {
    pub fn for_cluster() -> Self {
        let mut metrics = Self::default();
        let all = metrics.registry.sub_registry_with_prefix("cluster");
        metrics.cluster = ClusterMetrics {
            leading: add(all, "leading", "1 on the leader"),
            term: add(all, "term", "It rises with each election"),
            staleness_ms: add(all, "staleness_ms", "Of this node's reads; -1 if unknown"),
            spare_voters: add(
                all,
                "spare_voters",
                "On the leader, the nodes that could be lost now",
            ),
        };
        metrics
    }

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

    pub fn flush(&self, counts: &mut BatchCounts) {
        let BatchCounts { pings, late_pings, queries, commands } = std::mem::take(counts);
        let others =
            [(&self.late_pings, late_pings), (&self.queries, queries), (&self.commands, commands)];
        for (counter, count) in self.pings.iter().zip(pings).chain(others) {
            if count > 0 {
                counter.inc_by(count);
            }
        }
    }

    pub fn record_counts(&self, engine_counts: &Counts) {
        let Counts { couriers, areas, queued, live_offers, open_jobs, open_holds, is_frozen } =
            *engine_counts;
        let counts =
            [couriers, areas, queued, live_offers, open_jobs, open_holds, is_frozen.into()];
        for (gauge, count) in self.engine_counts.iter().zip(counts) {
            gauge.set(count as i64);
        }
    }

    pub fn couriers_and_areas(&self) -> [i64; 2] {
        [self.engine_counts[0].get(), self.engine_counts[1].get()]
    }

    pub fn render(&self, levels: &Levels) -> String {
        self.connections.set(levels.connections);
        self.http_connections.set(levels.http_connections);
        self.buffered_bytes.set(levels.buffered_bytes);
        self.subscriptions.set(levels.subscriptions);
        self.backlog.set(levels.backlog);
        self.log_writable.set(levels.is_log_writable.into());
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("writing to a string cannot fail");
        text
    }
}
