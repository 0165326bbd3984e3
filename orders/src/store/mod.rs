//! The databases. One set of SQL statements serves both SQLite and PostgreSQL.

mod batcher;
mod commit;
mod connect;
mod databases;
mod documents;
mod events;
mod listing;
mod lookup;
mod orders;
mod pool;
mod restaurants;
mod shipment_writer;
mod shipments;
mod sql;
mod steps;
mod zones;

pub use commit::{FinishedStep, LockedStep};
pub use databases::{Store, migrate};
pub use documents::DocumentKind;
pub use listing::OrderFilter;
pub use shipments::{ShipmentCursor, ShipmentTotals};
pub use steps::FailingStep;
