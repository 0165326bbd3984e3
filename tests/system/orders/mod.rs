//! The order API as a real process, on SQLite or, if `HEXRANK_TEST_POSTGRES` is a URL, on
//! PostgreSQL.

mod access;
mod actions;
mod admission;
mod catalog;
mod crashes;
mod dispatch;
mod failover;
mod fake_osrm;
mod fake_stripe;
mod formats;
mod generated_clients;
mod identity;
#[cfg(feature = "loadgen")]
mod load;
mod localstripe;
mod placement;
mod refunds;
mod released;
mod routing;
mod routing_rules;
mod saga;
mod shop;
mod shops;
mod simulation;
mod stripe;
mod takeover;
mod tracking;

pub use fake_stripe::signature;
