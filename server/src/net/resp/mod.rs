//! The Redis protocol, RESP2 and RESP3.
//!
//! ```text
//! connection   the socket and its limits
//! pipeline/    runs commands in order, and gets their requests to the router or to the leader
//! commands/    turn a command's words into requests, and their replies into Redis's
//! ```

mod commands;
mod connection;
mod error;
mod geohash;
mod output;
mod parse;
mod pipeline;
mod session;
mod step;
mod words;

pub use connection::Connection;
#[cfg(feature = "rig")]
pub use pipeline::offline::serve_offline;
