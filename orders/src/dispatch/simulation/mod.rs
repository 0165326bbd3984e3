//! Runs the live planner and the live switch of modes on a recorded day, with a round each minute.

mod benchmark;
mod conditions;
mod day;
mod nearest_first;

use std::fmt;
use std::path::Path;

use serde::Serialize;

use crate::config::Config;
use crate::error::Error;
use benchmark::BenchmarkDay;
pub use conditions::DispatchConditions;
use day::{Policy, SimulatedDay};
use nearest_first::Form;

/// What [`simulate_dispatch`] decided, and how that turned out.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct DispatchDay {
    /// The number of orders that were placed.
    pub orders: usize,
    /// The number of orders for which no courier was left.
    pub undelivered: usize,
    /// The mean minutes from placement to the door, if any order got there.
    pub click_to_door: Option<f64>,
    /// The share of the rounds with open orders that were in batch mode.
    pub batch_share: f64,
    /// The instructions, in the order in which they were given.
    pub plan: Vec<Instruction>,
}

/// An instruction to a courier. It displays as `MINUTE COURIER RESTAURANT [ORDER ...]`.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Instruction {
    /// The minute at which the instruction is given.
    pub minute: u32,
    /// The courier to whom it is given.
    pub courier: String,
    /// The restaurant to which the courier is to go.
    pub restaurant: String,
    /// The orders to take from there, in the sequence of their doors. If it is empty, the courier
    /// is told on arrival.
    pub orders: Vec<String>,
}

/// Dispatches a day in the format of Grubhub's meal delivery benchmark, knowing no order before it
/// is placed.
///
/// The day gives the speed, the time at each stop and the promise, and allows bundles from one
/// restaurant only. It is one zone, whose mode follows `config`.
pub fn simulate_dispatch(folder: &Path, config: &Config) -> Result<DispatchDay, Error> {
    simulate_dispatch_with(folder, config, &DispatchConditions::default())
}

/// Runs [`simulate_dispatch`] under other conditions than the benchmark's own.
pub fn simulate_dispatch_with(
    folder: &Path,
    config: &Config,
    conditions: &DispatchConditions,
) -> Result<DispatchDay, Error> {
    best_day(folder, config, conditions, &[Policy::Planner])
}

/// Runs the same day with each order given to the nearest idle courier, for comparison. It tries
/// three forms of that rule, and returns the one with the least time from click to door.
pub fn simulate_nearest_first(
    folder: &Path,
    config: &Config,
    conditions: &DispatchConditions,
) -> Result<DispatchDay, Error> {
    best_day(folder, config, conditions, &Form::ALL.map(Policy::NearestFirst))
}

/// Runs the day under each policy, and returns the run with the least time from click to door.
fn best_day(
    folder: &Path,
    config: &Config,
    conditions: &DispatchConditions,
    policies: &[Policy],
) -> Result<DispatchDay, Error> {
    conditions.check().map_err(Error::Config)?;
    let benchmark = BenchmarkDay::read(folder)?;
    let days = policies
        .iter()
        .map(|policy| SimulatedDay::new(&benchmark, &config.dispatch, conditions).run(*policy));
    let minutes = |day: &DispatchDay| day.click_to_door.unwrap_or(f64::INFINITY);
    Ok(days.min_by(|a, b| minutes(a).total_cmp(&minutes(b))).expect("there is a policy"))
}

impl fmt::Display for Instruction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} {}", self.minute, self.courier, self.restaurant)?;
        self.orders.iter().try_for_each(|order| write!(formatter, " {order}"))
    }
}
