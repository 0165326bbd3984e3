//! What a run measured.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

/// How far a run has come.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Progress {
    /// Time since the first operation.
    pub elapsed: Duration,
    /// Operations answered or given up on.
    pub done: u64,
    /// How many of those failed.
    pub errors: u64,
}

/// The outcome of a run.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The time from the first operation to the last reply.
    pub seconds: f64,
    /// One line for each kind of operation that was made.
    pub operations: Vec<Line>,
    /// How far the server's queue versions rose in all: joins, departures and changes of state.
    pub queue_changes: u64,
    /// What went wrong first, if anything did.
    pub first_error: Option<String>,
}

/// The figures of one kind of operation.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Line {
    /// The name of the operation, such as `ping`.
    pub operation: &'static str,
    /// The number of such operations that were made.
    pub count: u64,
    /// That number, divided by the length of the run in seconds.
    pub per_second: u64,
    /// Calls that failed, and pings that were refused or shed.
    pub errors: u64,
    /// Pings that were stale or duplicates, and offers that lost to another.
    pub no_effect: u64,
    /// The median latency, from when the operation was due to be sent.
    pub p50_ms: f64,
    /// The 99th percentile of the latency.
    pub p99_ms: f64,
    /// The 99.9th percentile of the latency.
    pub p99_9_ms: f64,
}

pub(crate) enum Outcome {
    Done,
    NoEffect,
    Failed(String),
}

#[derive(Default)]
pub(crate) struct Recorder {
    kinds: Vec<Kind>,
    pub first_error: Option<String>,
}

struct Kind {
    name: &'static str,
    micros: Histogram<u64>,
    errors: u64,
    no_effect: u64,
}

impl Recorder {
    pub fn record(&mut self, name: &'static str, latency: Duration, outcome: Outcome) {
        let at = self.kinds.iter().position(|kind| kind.name == name).unwrap_or_else(|| {
            let micros =
                Histogram::new_with_max(3_600_000_000, 3).expect("the bounds are constants");
            self.kinds.push(Kind { name, micros, errors: 0, no_effect: 0 });
            self.kinds.len() - 1
        });
        let kind = &mut self.kinds[at];
        kind.micros.saturating_record(latency.as_micros() as u64);
        match outcome {
            Outcome::Done => {}
            Outcome::NoEffect => kind.no_effect += 1,
            Outcome::Failed(cause) => {
                kind.errors += 1;
                self.first_error.get_or_insert_with(|| format!("{name}: {cause}"));
            }
        }
    }

    pub fn progress(&self, elapsed: Duration) -> Progress {
        let sum = |count: fn(&Kind) -> u64| self.kinds.iter().map(count).sum();
        Progress { elapsed, done: sum(|kind| kind.micros.len()), errors: sum(|kind| kind.errors) }
    }

    pub fn finish(self, elapsed: Duration, queue_changes: u64) -> Report {
        let line = |kind: Kind| {
            let [p50_ms, p99_ms, p99_9_ms] = [0.5, 0.99, 0.999]
                .map(|quantile| kind.micros.value_at_quantile(quantile) as f64 / 1e3);
            let count = kind.micros.len();
            let per_second = (count as f64 / elapsed.as_secs_f64()).round() as u64;
            Line {
                operation: kind.name,
                count,
                per_second,
                errors: kind.errors,
                no_effect: kind.no_effect,
                p50_ms,
                p99_ms,
                p99_9_ms,
            }
        };
        let mut operations: Vec<Line> = self.kinds.into_iter().map(line).collect();
        operations.sort_by_key(|line| std::cmp::Reverse(line.count));
        Report {
            seconds: elapsed.as_secs_f64(),
            operations,
            queue_changes,
            first_error: self.first_error,
        }
    }
}
