//! The hexrank dispatch state server, as a library.
//!
//! ```text
//!  sockets ─► I/O threads ─► positions, geofence ─► reply        (a ping that decides nothing)
//!  HTTP    ─►      │    └──► published state ─────► reply        (searches, queues, counters)
//!                  │ batches              ▲
//!                  ▼                      │ publishes
//!               writer: log ─► sync ─► engine ────► reply        (every decision)
//!                  │
//!                  ├─► background tasks: snapshots and backups
//!                  └─► background tasks: preallocating and deleting segments
//!  maintenance: saves positions, drops expired ones, proposes couriers to forget
//!  feed: answers subscribers from the published events
//!  recorder, if asked for: writes the pings that arrive to files
//!  cluster, in place of the writer and its background tasks: the same rounds, logged by a majority
//! ```
//!
//! ```
//! use hexrank_server::{Config, Server};
//!
//! let folder = tempfile::tempdir()?;
//! let server = Server::start(Config::ephemeral(folder.path()))?;
//! println!("listening on {}", server.listen_address());
//! server.shut_down()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod access;
mod admission;
mod cache;
mod clock;
mod cluster;
mod config;
mod error;
mod fatal;
mod feed;
mod geofence;
mod handoff;
mod http;
pub mod input;
mod limits;
mod maintenance;
mod metrics;
mod net;
mod node;
mod positions;
mod recorder;
pub mod replay;
mod router;
mod scanner;
#[cfg(test)]
mod scenarios;
mod server;
#[cfg(test)]
mod simulation;
mod sphere;
mod storage;
mod sync;
mod validation;
mod writer;

pub use access::{new_confined_token, new_token};
pub use config::{Access, Cluster, Config, Console, LogFormat, Logging, Peers, Record, Tls};
pub use error::Error;
pub use hexrank_engine::Role;
pub use server::Server;
pub use storage::offline;
