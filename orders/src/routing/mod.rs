//! Chooses each parcel order's warehouse and carrier. Nothing here does I/O but reading a network's
//! files; `shipping` runs it against the database and the state server.
//!
//! ```text
//!  selector ─► options ─► rules ─► one hold on the counters ─► the decision log
//!     ▲ prices, penalty                                              │
//!     └───────────────────── planner (a linear programme) ◄──────────┘
//! ```

pub mod counters;
mod day;
mod documents;
pub mod network;
mod options;
pub mod overrides;
pub mod plan;
pub mod planner;
mod programme;
pub mod rules;
pub mod selector;
pub mod shipment;
pub mod simulation;
#[cfg(test)]
mod tests;

pub use day::Day;
pub use documents::Documents;
