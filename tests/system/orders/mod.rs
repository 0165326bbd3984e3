//! The order API as a real process, on SQLite or, if `HEXRANK_TEST_POSTGRES` is a URL, on PostgreSQL.

mod access;
mod admission;
mod catalog;
mod crashes;
mod fake_stripe;
#[cfg(feature = "loadgen")]
mod load;
mod placement;
mod saga;
mod shop;
mod stripe;
mod tracking;
