//! Admits and places orders, and stores each change to one.

mod admission;
mod basket;
mod capacity;
mod erasure;
mod history;
mod metrics;
mod next_steps;
mod placement;
mod writer;

pub use admission::{Admission, Quote};
pub use basket::{Basket, Dropoff};
pub use capacity::CapacityHolds;
pub use erasure::{Eraser, Erasure};
pub use history::Author;
pub use metrics::OrderMetrics;
pub use placement::Placement;
pub use writer::{OrderWriter, own_order};
