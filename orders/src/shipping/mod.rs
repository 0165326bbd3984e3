//! Runs the routing of parcels against the database and the state server.
//!
//! Each instance keeps the network, the rules, the plan and what is left of each counter in memory,
//! so that a decision needs only one hold and one row.

mod document_cache;
mod inventory;
mod maintenance;
mod metrics;
mod overrides;
mod remote_counters;
mod replay;
mod rule_sets;
mod shipments;

pub use document_cache::DocumentCache;
pub use inventory::{Drift, Inventory, Stock};
pub use maintenance::{Maintenance, catch_up};
pub use metrics::{DocumentGauges, ShippingMetrics};
pub use overrides::{MeasuredOverride, OverrideService};
pub use remote_counters::RemoteCounters;
pub use replay::Replay;
pub use rule_sets::{RuleSetService, RuleVersions};
pub use shipments::ShipmentService;
