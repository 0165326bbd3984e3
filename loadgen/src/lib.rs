//! Traffic for a hexrank server: seeded fleets, recorded traces, the demonstration's city, the
//! comparison with a peer, and load on the order API.
//!
//! It reaches the server through the client crate alone, and the order API over HTTP, as
//! any user's program does.

mod bench;
mod city;
mod demo;
mod fleet;
mod map;
mod orders;
mod report;
mod runner;
mod trace;

pub use bench::{Bench, Comparison, Cost, Growth, Interference, Latency, Workload};
pub use demo::{Airport, City};
pub use fleet::{FleetLoad, Rates};
pub use orders::{OrderLoad, OrderReport, Sale, SaleReport};
pub use report::{Line, Progress, Report};
pub use runner::{Pace, Runner};

use hexrank_client::Id;

fn id(text: std::fmt::Arguments<'_>) -> Id {
    Id::new(text.to_string()).expect("generated ids are short")
}
