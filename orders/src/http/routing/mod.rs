//! The routes of shipment routing.

pub mod network;
pub mod overrides;
pub mod reports;
pub mod rules;
pub mod shipments;
