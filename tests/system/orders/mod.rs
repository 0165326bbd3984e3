//! The order API as a real process, on SQLite or, if `HEXRANK_TEST_POSTGRES` is a URL, on
//! PostgreSQL.

mod access;
mod admission;
mod catalog;
mod crashes;
mod dispatch;
mod failover;
mod fake_osrm;
mod fake_stripe;
mod formats;
#[cfg(feature = "loadgen")]
mod load;
mod placement;
mod released;
mod routing;
mod routing_rules;
mod saga;
mod shop;
mod simulation;
mod stripe;
mod takeover;
mod tracking;
