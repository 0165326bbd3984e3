//! The workloads that compare hexrank with a peer. The two servers run them alternately.

use std::io;
use std::path::Path;

use hexrank_client::Policy;
use serde::Serialize;

use super::driver::{Concurrency, Round};
use super::hexrank::Hexrank;
use super::peer::Peer;
use super::process::Cores;
use super::target::{Operation, RADIUS_M, Target};
use super::{Bench, FLEET, summarise, to_hundredths};
use crate::city::{City, Layout};

/// The workloads that measure a rate. Compare-and-set comes last, since it leaves couriers on
/// trips.
const RATES: [(&str, Operation, Concurrency); 7] = [
    ("ping", Operation::Ping { is_guarded: true }, Concurrency::PIPELINED),
    ("ping_bare", Operation::Ping { is_guarded: false }, Concurrency::PIPELINED),
    (
        "ping_single",
        Operation::Ping { is_guarded: true },
        Concurrency { connections: 50, in_flight: 1 },
    ),
    ("nearby", Operation::Nearby { radius_m: RADIUS_M }, Concurrency::PIPELINED),
    ("nearby_tuned", Operation::Nearby { radius_m: 250.0 }, Concurrency::PIPELINED),
    ("queue_read", Operation::QueueRead, Concurrency::PIPELINED),
    ("cas", Operation::CompareAndSet, Concurrency::PIPELINED),
];

/// The results of [`Bench::compare`].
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
}

impl Workload {
    /// Summarises a figure of which less is better, such as memory or time.
    fn of_cost(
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
        }
    }

    fn of_rate(name: &'static str, rounds: &[Vec<Round>; 2]) -> Self {
        let rate = |round: &Round| round.operations as f64 / round.elapsed.as_secs_f64();
        let rates = Self::of_cost(
            name,
            FLEET.couriers,
            "ops/s",
            rounds.each_ref().map(|rounds| rounds.iter().map(rate).collect()),
        );
        let [hexrank_cpu_us, peer_cpu_us] =
            rounds.each_ref().map(|rounds| Some(Round::cpu_us(rounds)));
        Self {
            ratio: to_hundredths(rates.hexrank / rates.peer),
            hexrank_cpu_us,
            peer_cpu_us,
            ..rates
        }
    }
}

/// Hexrank and the peer. While one is measured, the other is suspended.
struct Pair([Box<dyn Target>; 2]);

impl Pair {
    fn alternate<T>(
        &mut self,
        rounds: usize,
        mut turn: impl FnMut(&mut dyn Target) -> io::Result<T>,
    ) -> io::Result<[Vec<T>; 2]> {
        let mut results = [Vec::new(), Vec::new()];
        for at in [0, 1].repeat(rounds) {
            self.0[1 - at].process().suspend()?;
            self.0[at].process().resume()?;
            results[at].push(turn(&mut *self.0[at])?);
        }
        Ok(results)
    }
}

impl Bench {
    /// Runs hexrank and `peer`, a Valkey or Redis server program, in turns. `progress` is told the
    /// name of each workload as it begins.
    pub fn compare(&self, peer: &Path, mut progress: impl FnMut(&str)) -> io::Result<Comparison> {
        self.check_names(&[&RATES.map(|(name, ..)| name)[..], &["memory", "restart"]].concat())?;
        let (cores, mut comparison) = (Cores::take()?, Comparison::default());
        let mut start = |layout| {
            let mut peer = Peer::start(peer, cores, City::new(layout))?;
            comparison.peer = peer.describe()?;
            let city = City::new(layout);
            let areas = city.areas(&Policy::default());
            let hexrank = Hexrank::start(&self.program, cores, city, areas)?;
            io::Result::Ok(Pair([Box::new(hexrank), Box::new(peer)]))
        };
        let mut workloads = Vec::new();
        if RATES.iter().any(|(name, ..)| self.wants(name)) {
            workloads
                .extend(self.rates(start(Layout { first_queue: 1000, ..FLEET })?, &mut progress)?);
        }
        if self.wants("memory") || self.wants("restart") {
            // Giving the peer a million couriers would take most of a quick run's time.
            let couriers = if self.quick { 500_000 } else { 1_000_000 };
            workloads.extend(self.costs(start(Layout { couriers, ..FLEET })?, &mut progress)?);
        }
        Ok(Comparison { workloads, ..comparison })
    }

    fn rates(&self, mut pair: Pair, mut progress: impl FnMut(&str)) -> io::Result<Vec<Workload>> {
        pair.alternate(1, |target| target.populate())?;
        let (rounds, time) = self.rounds();
        let measure = |(name, operation, concurrency)| {
            progress(name);
            let rounds = pair.alternate(rounds, |target| {
                let round = target.run(operation, concurrency, time)?;
                if let Operation::Nearby { .. } = operation {
                    target.spot_check()?;
                }
                Ok(round)
            })?;
            Ok(Workload::of_rate(name, &rounds))
        };
        RATES.into_iter().filter(|(name, ..)| self.wants(name)).map(measure).collect()
    }

    fn costs(&self, mut pair: Pair, mut progress: impl FnMut(&str)) -> io::Result<Vec<Workload>> {
        progress("memory");
        let couriers = pair.0[0].city().couriers.len();
        let bytes = pair.alternate(1, |target| {
            let before = target.process().resident_memory()?;
            target.populate()?;
            Ok((target.process().resident_memory()? - before) / couriers as f64)
        })?;
        let mut workloads = vec![Workload::of_cost("memory", couriers, "B/courier", bytes)];
        if self.wants("restart") {
            progress("restart");
            let times = pair.alternate(if self.quick { 1 } else { 3 }, |target| {
                target.prepare_to_stop()?;
                let (from, began) =
                    (target.city().anywhere().position(), target.process().restart()?);
                let (found, time) = (target.nearest(from)?, began.elapsed());
                target.audit(from, &found).map(|()| time.as_secs_f64() * 1e3)
            })?;
            workloads.push(Workload::of_cost("restart", couriers, "ms", times));
        }
        workloads.retain(|workload| self.wants(workload.name));
        Ok(workloads)
    }
}
