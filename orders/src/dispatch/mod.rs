//! Finds a courier for each order that a restaurant has accepted.
//!
//! ```text
//!  coordinator ─► mode ─► queues ─► snapshot ─► planner ─► offers ─► the state server
//!  (one per zone)                    travel                             │ events
//!                                              the order's row ◄─ job ◄─┘
//! ```

mod coordinator;
mod couriers;
mod events;
mod job;
mod metrics;
mod mode;
mod offer_stream;
mod offers;
mod planner;
mod queues;
mod round;
pub mod simulation;
mod snapshot;
#[cfg(any(test, feature = "rig"))]
pub mod synthetic;
mod travel;

pub use coordinator::Dispatcher;
pub use couriers::{CourierService, LiveOffer};
pub use events::follow_jobs;
pub use job::JobSync;
pub use metrics::DispatchMetrics;
pub use offer_stream::{OfferStream, OfferUpdate};
