//! Runs the workloads on hexrank and on a peer, which take turns.

use std::io;
use std::path::Path;

use super::driver::Round;
use super::hexrank::Hexrank;
use super::peer::Peer;
use super::process::Cores;
use super::results::{Comparison, Workload};
use super::stock::STOCK_WORKLOADS;
use super::target::Target;
use super::workloads::{Operation, Rate, rates};
use super::{Bench, FLEET, summarise};
use crate::city::{City, Layout, QUEUED_EVERY};

const COSTS: [&str; 4] = ["memory", "memory_queued", "restart", "memory_uuid"];
const HEXRANK: usize = 0;
const PEER: usize = 1;

/// Hexrank and the peer. While one is measured, the other is suspended.
pub struct Pair(pub [Box<dyn Target>; 2]);

impl Pair {
    /// Lets only one side run, and returns it.
    fn turn(&mut self, side: usize) -> io::Result<&mut dyn Target> {
        self.0[1 - side].process().suspend()?;
        self.0[side].process().resume()?;
        Ok(&mut *self.0[side])
    }

    /// Gives each side `rounds` turns. The peer goes first, since hexrank's positions expire while
    /// it waits.
    fn alternate<T>(
        &mut self,
        rounds: usize,
        mut work: impl FnMut(&mut dyn Target) -> io::Result<T>,
    ) -> io::Result<[Vec<T>; 2]> {
        let mut results = [Vec::new(), Vec::new()];
        for side in [PEER, HEXRANK].repeat(rounds) {
            results[side].push(work(self.turn(side)?)?);
        }
        Ok(results)
    }

    /// Measures the resident memory that each side gains from `work`, for each of `couriers`.
    fn memory(
        &mut self,
        name: &'static str,
        couriers: usize,
        work: impl Fn(&mut dyn Target) -> io::Result<()>,
    ) -> io::Result<Workload> {
        let bytes = self.alternate(1, |target| {
            let before = target.process().resident_memory()?;
            work(target)?;
            Ok((target.process().resident_memory()? - before) / couriers as f64)
        })?;
        Ok(Workload::of_cost(name, couriers, "B/courier", bytes))
    }
}

impl Bench {
    /// Runs hexrank and `peer`, a Valkey or Redis server program, in turns. `progress` is told the
    /// name of each workload as it begins.
    pub fn compare(&self, peer: &Path, mut progress: impl FnMut(&str)) -> io::Result<Comparison> {
        self.check_workloads(&STOCK_WORKLOADS)?;
        let cores = Cores::take()?;
        let mut comparison = self.compare_with(
            cores,
            |city| Ok(Box::new(Peer::start(peer, cores, city)?)),
            &mut progress,
        )?;
        comparison.workloads.extend(self.measure_stock(peer, cores, progress)?);
        Ok(comparison)
    }

    /// Runs the same workloads with another build of hexrank as the peer, to show what a change
    /// has gained or cost.
    pub fn compare_builds(
        &self,
        baseline: &Path,
        progress: impl FnMut(&str),
    ) -> io::Result<Comparison> {
        self.check_workloads(&[])?;
        let cores = Cores::take()?;
        self.compare_with(
            cores,
            |city| Ok(Box::new(Hexrank::start(baseline, self.protocol, cores, city)?)),
            progress,
        )
    }

    fn check_workloads(&self, others: &[&str]) -> io::Result<()> {
        let names = rates(self.quick).map(|rate| rate.name);
        self.check_names(&[&names[..], &COSTS, others].concat())
    }

    fn compare_with(
        &self,
        cores: Cores,
        start_peer: impl Fn(City) -> io::Result<Box<dyn Target>>,
        mut progress: impl FnMut(&str),
    ) -> io::Result<Comparison> {
        let mut rates = rates(self.quick).to_vec();
        rates.retain(|rate| self.wants(rate.name));

        let (mut peer_name, mut workloads) = (String::new(), Vec::new());
        let mut start = |layout| {
            let mut peer = start_peer(City::new(layout))?;
            peer_name = peer.describe()?;
            let hexrank = Hexrank::start(&self.program, self.protocol, cores, City::new(layout))?;
            io::Result::Ok(Pair([Box::new(hexrank), peer]))
        };
        for same_fleet in rates.chunk_by(|a, b| a.layout == b.layout) {
            let mut pair = start(same_fleet[0].layout)?;
            pair.alternate(1, |target| target.populate())?;
            for rate in same_fleet {
                progress(rate.name);
                workloads.extend(self.measure_rate(&mut pair, rate)?);
            }
        }
        workloads.extend(self.measure_costs(start, progress)?);
        workloads.retain(|workload| self.wants(workload.name));
        Ok(Comparison { peer: peer_name, workloads })
    }

    /// Gives rounds in turn to hexrank and to each of the peer's forms, and compares hexrank with
    /// the fastest form. Returns `None` if the peer cannot do the work at all.
    pub(super) fn measure_rate(
        &self,
        pair: &mut Pair,
        rate: &Rate,
    ) -> io::Result<Option<Workload>> {
        let forms = pair.turn(PEER)?.forms_among(rate.forms)?;
        if forms.is_empty() {
            return Ok(None);
        }
        let (rounds, time) = self.rounds();
        let mut run = |side, operation| {
            let target = pair.turn(side)?;
            let round = target.run(operation, rate.concurrency, time)?;
            if let Operation::Nearby { .. } = operation {
                target.spot_check()?;
            }
            io::Result::Ok(round)
        };
        let mut ours = Vec::new();
        let mut theirs: Vec<(_, Vec<Round>)> =
            forms.into_iter().map(|form| (form, vec![])).collect();
        for _ in 0..rounds {
            ours.push(run(HEXRANK, rate.forms[0])?);
            for (form, rounds) in &mut theirs {
                rounds.push(run(PEER, form.operation)?);
            }
        }
        let median = |rounds: &[Round]| summarise(rounds.iter().map(Round::rate)).0;
        let fastest = theirs.into_iter().max_by(|a, b| median(&a.1).total_cmp(&median(&b.1)));
        Ok(fastest.map(|(form, theirs)| Workload {
            peer_form: form.description,
            ..Workload::of_rate(rate.name, rate.layout.couriers, [&ours, &theirs])
        }))
    }

    fn measure_costs(
        &self,
        mut start: impl FnMut(Layout) -> io::Result<Pair>,
        mut progress: impl FnMut(&str),
    ) -> io::Result<Vec<Workload>> {
        // Giving the peer a million couriers would take most of a quick run's time.
        let couriers = if self.quick { 500_000 } else { 1_000_000 };
        let (layout, mut workloads) = (Layout { couriers, ..FLEET }, Vec::new());
        if COSTS[..3].iter().any(|name| self.wants(name)) {
            progress("memory");
            let mut pair = start(layout)?;
            workloads.push(pair.memory("memory", couriers, |target| target.register_couriers())?);
            pair.alternate(1, |target| target.add_areas())?;
            let queued = couriers / QUEUED_EVERY;
            workloads.push(pair.memory("memory_queued", queued, |target| target.fill_queues())?);
            if self.wants("restart") {
                progress("restart");
                let times = pair.alternate(if self.quick { 1 } else { 3 }, restart_ms)?;
                workloads.push(Workload::of_cost("restart", couriers, "ms", times));
            }
        }
        if self.wants("memory_uuid") {
            progress("memory_uuid");
            let mut pair = start(Layout { has_uuids: true, ..layout })?;
            workloads
                .push(pair.memory("memory_uuid", couriers, |target| target.register_couriers())?);
        }
        Ok(workloads)
    }
}

/// Stops the server cleanly, and times it from its start to its first correct search.
fn restart_ms(target: &mut dyn Target) -> io::Result<f64> {
    target.prepare_to_stop()?;
    let (from, began) = (target.city().anywhere().position(), target.process().restart()?);
    let (found, time) = (target.nearest(from)?, began.elapsed());
    target.audit(from, &found).map(|()| time.as_secs_f64() * 1e3)
}
