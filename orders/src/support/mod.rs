//! Small tools that know nothing of orders or shipments.

pub mod background;
pub mod cached_count;
pub mod failure_log;
pub mod fingerprint;
pub mod geo;
pub mod health;
pub mod http_client;
pub mod jwt;
pub mod keyed_locks;
pub mod metrics;
pub mod shutdown;
pub mod signature;
pub mod table;
pub mod time;
