//! Traffic for a hexrank server: seeded fleets, recorded traces, the demonstration's airport, the
//! comparison with a peer, and load on the order API.
//!
//! It reaches the server through the client crate alone, and the order API over HTTP, as
//! any user's program does.

mod airport;
mod bench;
mod city;
mod fleet;
mod map;
mod orders;
mod report;
mod runner;
mod trace;

pub use airport::Airport;
pub use bench::{Bench, Comparison, Cost, Growth, Workload};
pub use fleet::{FleetLoad, Rates};
pub use orders::{OrderLoad, OrderReport, Sale, SaleReport};
pub use report::{Line, Progress, Report};
pub use runner::{Pace, Runner};

use hexrank_client::Id;

fn id(text: std::fmt::Arguments<'_>) -> Id {
    Id::new(text.to_string()).expect("generated ids are short")
}
