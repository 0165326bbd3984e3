//! Benchmarks of whole servers over loopback: hexrank beside a peer, hexrank as things grow,
//! hexrank with conditions and fences, and hexrank under heavy requests.
//!
//! Each server runs on one core and the driver on another. The driver speaks the wire protocols
//! directly, since the async client would cost more than the server that it measures.

mod chart;
mod compare;
mod driver;
mod fences;
mod frames;
mod growth;
mod heavy;
mod hexrank;
mod interference;
mod overhead;
mod peer;
mod process;
mod resp;
mod results;
mod stock;
mod target;
mod workloads;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use hexrank_client::wire::Version;

pub use growth::{Cost, Growth};
pub use interference::{Interference, Latency};
pub use results::{Comparison, Workload};

use crate::city::Layout;

const FLEET: Layout = Layout::STANDARD;

/// The settings of a benchmark. It runs on Linux with two cores or more, and keeps the servers'
/// data in the temporary folder.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Bench {
    /// The `hexrank` program.
    pub program: PathBuf,
    /// Whether to run fewer and shorter rounds, and to make the largest fleets smaller.
    pub quick: bool,
    /// The names of the workloads or series to run; all if empty.
    pub only: Vec<String>,
    /// The version of the protocol in which hexrank is spoken to.
    pub protocol: Version,
}

impl Bench {
    /// Makes a benchmark of `program` that runs every workload at full length.
    pub fn new(program: PathBuf) -> Self {
        Self { program, quick: false, only: Vec::new(), protocol: Version::NEWEST }
    }

    /// How many rounds each server gets, and how long they are.
    fn rounds(&self) -> (usize, Duration) {
        if self.quick { (3, Duration::from_millis(200)) } else { (7, Duration::from_secs(1)) }
    }

    fn wants(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|wanted| wanted == name)
    }

    fn check_names(&self, known: &[&str]) -> io::Result<()> {
        self.only.iter().try_for_each(|name| {
            ensure(known.contains(&name.as_str()), || {
                format!("{name:?} is none of {}", known.join(", "))
            })
        })
    }
}

fn ensure(holds: bool, message: impl FnOnce() -> String) -> io::Result<()> {
    if holds { Ok(()) } else { Err(io::Error::other(message())) }
}

/// Returns the median of the samples, and their range as a percentage of it.
fn summarise(samples: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let mut sorted: Vec<f64> = samples.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    let last = sorted.len() - 1;
    let median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
    (median, (100.0 * (sorted[last] - sorted[0]) / median).round())
}

fn to_hundredths(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}

#[cfg(test)]
mod tests {
    #[test]
    fn samples_are_summarised_by_median_and_range() {
        assert_eq!(super::summarise([120.0, 90.0, 100.0]), (100.0, 30.0));
        assert_eq!(super::summarise([1.0, 3.0]), (2.0, 100.0));
        assert_eq!(super::summarise([7.0]), (7.0, 0.0));
    }
}
