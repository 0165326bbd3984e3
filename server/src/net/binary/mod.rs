//! The binary protocol on one connection: the handshake, and frames in and out.

mod connection;
mod long_requests;
mod peek;
mod prefetch;

pub use connection::Connection;
#[cfg(feature = "rig")]
pub use prefetch::prefetch_couriers;
