//! Admits and places orders, and stores each change to one.

mod admission;
mod capacity;
mod history;
mod metrics;
mod next_steps;
mod placement;
mod writer;

pub use admission::{Admission, Quote};
pub use capacity::CapacityHolds;
pub use history::Author;
pub use metrics::OrderMetrics;
pub use placement::{Basket, Placement};
pub use writer::{OrderWriter, own_order};
