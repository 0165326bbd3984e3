//! The order API as a real process, on SQLite or, if `HEXRANK_TEST_POSTGRES` is a URL, on
//! PostgreSQL.

mod access;
mod actions;
mod admission;
mod catalog;
mod crashes;
mod delivery;
mod details;
mod dispatch;
mod erasure;
mod failover;
mod fake_osrm;
mod fake_stripe;
mod finding;
mod formats;
mod generated_clients;
mod identity;
#[cfg(feature = "loadgen")]
mod load;
mod localstripe;
#[cfg(target_os = "linux")]
mod monitoring;
mod offer_stream;
mod outages;
mod placement;
mod postgres;
mod refunds;
mod released;
mod roads;
mod routing;
mod routing_rules;
mod saga;
mod shop;
mod shops;
mod simulation;
mod stripe;
mod tags;
mod takeover;
mod tracking;

pub use fake_stripe::signature;
