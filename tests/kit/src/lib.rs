//! What the simulation and the tests of real processes share. It knows nothing of the server's code.
#![allow(missing_docs, reason = "it is never published")]

mod disk;
mod dispatcher;
mod history;
mod model;
mod namespace;

pub use disk::{Halt, SimulatedDisk};
pub use dispatcher::Dispatcher;
pub use history::History;
pub use model::Model;
pub use namespace::{COURIERS, Namespace, Outcome, Step};

/// Returns the number in the environment variable `name`, or `quick` if it is not set. Long runs
/// use it to test more.
pub fn effort(name: &str, quick: u64) -> u64 {
    std::env::var(name).map_or(quick, |text| text.parse().expect("it must be a whole number"))
}
