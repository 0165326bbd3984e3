//! What a benchmark asks of either server.

use std::io;
use std::time::Duration;

use hexrank_client::{BaseStatus, Position};
use rand::seq::SliceRandom;

use super::driver::{Concurrency, Round};
use super::ensure;
use super::process::Process;
use super::workloads::{NEAREST, Operation};
use crate::city::{City, MovingCourier};

/// One way in which a server can do a workload.
pub struct Form {
    pub operation: Operation,
    /// This is `None` for a server that has only one way.
    pub description: Option<String>,
}

/// A server under test: hexrank or the peer.
pub trait Target {
    fn process(&mut self) -> &mut Process;
    fn city(&mut self) -> &mut City;
    /// Returns the server's name and version.
    fn describe(&mut self) -> io::Result<String>;
    /// Makes every courier known, in order of id.
    fn register_couriers(&mut self) -> io::Result<()>;
    fn add_areas(&mut self) -> io::Result<()>;
    /// Puts each courier who has a lot in its queue.
    fn fill_queues(&mut self) -> io::Result<()>;
    /// Returns those of a workload's forms that the server has, and that differ for it.
    fn forms_among(&mut self, operations: &[Operation]) -> io::Result<Vec<Form>>;
    fn run(
        &mut self,
        operation: Operation,
        concurrency: Concurrency,
        time: Duration,
    ) -> io::Result<Round>;
    /// Returns the ids of the nearest available couriers. It waits for a server that is starting.
    fn nearest(&mut self, from: Position) -> io::Result<Vec<String>>;
    /// Brings the server's data up to date, and into the form that is quickest to start from.
    fn prepare_to_stop(&mut self) -> io::Result<()>;

    /// If this is n, searches ask for something that only every nth courier has.
    fn wanted_every(&self) -> usize {
        1
    }

    /// Gives the server the whole city, and then shuffles the couriers, so that requests do not
    /// follow their order in the server's memory.
    fn populate(&mut self) -> io::Result<()> {
        self.register_couriers()?;
        self.add_areas()?;
        self.fill_queues()?;
        let city = self.city();
        city.couriers.shuffle(&mut city.random);
        Ok(())
    }

    /// Makes one search and audits it.
    fn spot_check(&mut self) -> io::Result<()> {
        let from = self.city().anywhere().position();
        self.nearest(from).and_then(|found| self.audit(from, &found))
    }

    /// Compares the answer to a search with brute force.
    fn audit(&mut self, from: Position, found: &[String]) -> io::Result<()> {
        // The peer keeps positions to within about half a metre.
        const TOLERANCE_M: f64 = 2.0;
        let every = self.wanted_every();
        let couriers = (self.city().couriers.iter())
            .filter(|courier| courier.status == BaseStatus::Available && is_wanted(courier, every));
        let mut all: Vec<_> = couriers
            .map(|courier| (metres_between(from, courier.point.position()), &courier.id))
            .collect();
        let reach = all.select_nth_unstable_by(NEAREST - 1, |a, b| a.0.total_cmp(&b.0)).1.0;
        all.retain(|(metres, _)| *metres <= reach + TOLERANCE_M);
        let right =
            all.iter().filter(|(_, id)| found.iter().any(|found_id| found_id == id.as_str()));
        ensure(found.len() == NEAREST && right.count() == NEAREST, || {
            format!("a search from {from:?} has found {found:?}, and should have found {all:?}")
        })
    }
}

/// Whether the courier has what searches ask for. That is the last of each `every` couriers, since the
/// first ones all stand in lots.
pub fn is_wanted(courier: &MovingCourier, every: usize) -> bool {
    (courier.number + 1).is_multiple_of(every)
}

/// The distance on a flat map, which is close enough for nearby points.
fn metres_between(a: Position, b: Position) -> f64 {
    const METRES_PER_DEGREE: f64 = 111_195.0;
    let (north, east) = (a.lat - b.lat, (a.lng - b.lng) * a.lat.midpoint(b.lat).to_radians().cos());
    (north * north + east * east).sqrt() * METRES_PER_DEGREE
}

/// Fails unless at least 99% of the round's pings were applied. `took_effect` is how many were.
pub fn check_pings(round: Round, took_effect: usize) -> io::Result<Round> {
    ensure(took_effect * 100 >= round.operations * 99, || {
        format!("only {took_effect} of {} pings were applied", round.operations)
    })?;
    Ok(round)
}
