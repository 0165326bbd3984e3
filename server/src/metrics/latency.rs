//! How long each kind of operation takes, from being decoded until its reply is ready.
//!
//! Reading the clock for each request would slow the quickest, so one request of each operation is timed
//! in each millisecond. The histograms are atomics, since a read must not take a lock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use heck::ToSnakeCase;
use hexrank_engine::Tick;
use hexrank_protocol::{Query, Request};
use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

/// Each bucket's bound is four times the last one's, from 4 µs to 17 s. One more bucket has no bound.
const BOUNDS: usize = 12;
const FIRST_BOUND_NS: u64 = 4000;
/// A class of operations, such as the queries, has at most this many.
const CLASS_LEN: usize = 1 << u8::BITS;

/// The pings, and then the queries and the commands by their codes.
#[derive(Debug, Clone)]
pub struct Latencies(Arc<[Histogram; 1 + 2 * CLASS_LEN]>);

/// It fills whole cache lines, since each operation's is written by its own callers.
#[derive(Debug, Default)]
#[repr(align(64))]
struct Histogram {
    /// No other request is timed before this time.
    next_at: AtomicI64,
    name: OnceLock<&'static str>,
    total_ns: AtomicU64,
    buckets: [AtomicU64; BOUNDS + 1],
}

/// Times one request. Dropping it records the time.
pub struct Stopwatch {
    latencies: Latencies,
    index: usize,
    started: Instant,
}

impl Default for Latencies {
    fn default() -> Self {
        Self(Arc::new(std::array::from_fn(|_| Histogram::default())))
    }
}

impl Latencies {
    #[inline]
    pub fn time_ping(&self, now: Tick) -> Option<Stopwatch> {
        self.time_if_due(0, "Ping", now)
    }

    /// A wait for events is never timed, since it is meant to take long.
    #[inline]
    pub fn time(&self, request: &Request, now: Tick) -> Option<Stopwatch> {
        let (first, (code, name)) = match request {
            Request::Query(Query::AwaitEvents(_)) => return None,
            Request::Query(query) => (1, query.code_and_name()),
            Request::Stale(_, query) => (1, query.code_and_name()),
            Request::Command(_, command) => (1 + CLASS_LEN, command.code_and_name()),
            _ => return None,
        };
        self.time_if_due(first + usize::from(code), name, now)
    }

    #[inline]
    fn time_if_due(&self, index: usize, name: &'static str, now: Tick) -> Option<Stopwatch> {
        // A time far ahead is from before the clock was set back, as it is when a node takes the lead.
        let is_due = !(1..1000).contains(&(self.0[index].next_at.load(Relaxed) - now));
        is_due.then(|| self.start(index, name, now))
    }

    #[cold]
    fn start(&self, index: usize, name: &'static str, now: Tick) -> Stopwatch {
        self.0[index].next_at.store(now + 1, Relaxed);
        self.0[index].name.get_or_init(|| name);
        Stopwatch { latencies: self.clone(), index, started: Instant::now() }
    }
}

fn bound_ns(bucket: usize) -> u64 {
    FIRST_BOUND_NS << (2 * bucket)
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        let (histogram, ns) =
            (&self.latencies.0[self.index], self.started.elapsed().as_nanos() as u64);
        let bucket = (0..BOUNDS).find(|bucket| ns <= bound_ns(*bucket)).unwrap_or(BOUNDS);
        histogram.buckets[bucket].fetch_add(1, Relaxed);
        histogram.total_ns.fetch_add(ns, Relaxed);
    }
}

impl EncodeMetric for Latencies {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> std::fmt::Result {
        for histogram in self.0.iter() {
            let Some(name) = histogram.name.get() else { continue };
            let bounds =
                (0..BOUNDS).map(|bucket| bound_ns(bucket) as f64 / 1e9).chain([f64::INFINITY]);
            let buckets = Vec::from_iter(
                bounds.zip(histogram.buckets.iter().map(|count| count.load(Relaxed))),
            );
            let total_s = histogram.total_ns.load(Relaxed) as f64 / 1e9;
            let count = buckets.iter().map(|(_, count)| count).sum();
            encoder
                .encode_family(&[("operation", name.to_snake_case())])?
                .encode_histogram::<NoLabelSet>(total_s, count, &buckets, None)?;
        }
        Ok(())
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}
