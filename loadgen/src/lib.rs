//! Traffic for a hexrank server: seeded fleets, recorded traces, and the demonstration's airport.
//!
//! It reaches the server through the client crate alone, as any user's program does.

mod airport;
mod fleet;
mod map;
mod report;
mod runner;
mod trace;

pub use airport::Airport;
pub use fleet::{FleetLoad, Rates};
pub use report::{Line, Progress, Report};
pub use runner::{Pace, Runner};

use hexrank_client::Id;

fn id(text: std::fmt::Arguments<'_>) -> Id {
    Id::new(text.to_string()).expect("generated ids are short")
}
