//! What a comparison reports.

use serde::Serialize;

use super::driver::Round;
use super::{summarise, to_hundredths};

/// The results of [`Bench::compare`](super::Bench::compare).
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The peer's name and version.
    pub peer: String,
    /// The workloads, in the order in which they ran.
    pub workloads: Vec<Workload>,
}

/// The median results of hexrank and of the peer on one workload.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Workload {
    /// The workload's name, such as `ping`.
    pub name: &'static str,
    /// The size of the fleet.
    pub couriers: usize,
    /// The unit of `hexrank` and `peer`, such as `ops/s`.
    pub unit: &'static str,
    /// The median of hexrank's rounds.
    pub hexrank: f64,
    /// The median of the peer's rounds.
    pub peer: f64,
    /// How many times better hexrank's figure is than the peer's. Below 1, the peer is better.
    pub ratio: f64,
    /// The range of hexrank's rounds, as a percentage of their median.
    pub hexrank_spread: f64,
    /// The range of the peer's rounds, as a percentage of their median.
    pub peer_spread: f64,
    /// Microseconds of hexrank's processor time for an operation.
    pub hexrank_cpu_us: Option<f64>,
    /// Microseconds of the peer's processor time for an operation.
    pub peer_cpu_us: Option<f64>,
    /// The form of the work in which the peer was fastest, if it had a choice.
    pub peer_form: Option<String>,
}

impl Workload {
    /// Summarises a figure of which less is better, such as memory or time.
    pub(super) fn of_cost(
        name: &'static str,
        couriers: usize,
        unit: &'static str,
        samples: [Vec<f64>; 2],
    ) -> Self {
        let [(hexrank, hexrank_spread), (peer, peer_spread)] = samples.map(summarise);
        Self {
            name,
            couriers,
            unit,
            hexrank: hexrank.round(),
            peer: peer.round(),
            ratio: to_hundredths(peer / hexrank),
            hexrank_spread,
            peer_spread,
            hexrank_cpu_us: None,
            peer_cpu_us: None,
            peer_form: None,
        }
    }

    pub(super) fn of_rate(name: &'static str, couriers: usize, rounds: [&[Round]; 2]) -> Self {
        let rates = Self::of_cost(
            name,
            couriers,
            "ops/s",
            rounds.map(|rounds| rounds.iter().map(Round::rate).collect()),
        );
        let [hexrank_cpu_us, peer_cpu_us] = rounds.map(|rounds| Some(Round::cpu_us(rounds)));
        Self {
            ratio: to_hundredths(rates.hexrank / rates.peer),
            hexrank_cpu_us,
            peer_cpu_us,
            ..rates
        }
    }
}
