//! The server's error type, and the refusals that several layers give.

use std::io;

pub use hexrank_files::excerpt;
use hexrank_protocol::{Code, Refusal};

/// Why a server could not start or stop, or its data could not be checked or restored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration is wrong.
    #[error("{0}")]
    Config(String),
    /// A backup or a folder cannot be used as asked.
    #[error("{0}")]
    Refused(String),
    /// An address cannot be listened on.
    #[error("cannot listen on {address}: {cause}")]
    #[non_exhaustive]
    Listen {
        /// The address as it was given.
        address: String,
        /// The system's error.
        cause: io::Error,
    },
    /// The data folder cannot be used.
    #[error(transparent)]
    Storage(#[from] hexrank_persistence::Error),
    /// The system would not provide something.
    #[error(transparent)]
    System(#[from] io::Error),
}

#[cold]
pub fn not_leader() -> Refusal {
    Refusal::new(Code::NotLeader, "this node is not the leader, or has no majority")
}

/// The refusal of a request whose fleet was deleted while it waited.
pub fn fleet_deleted() -> Refusal {
    Refusal::new(Code::UnknownFleet, "the fleet has been deleted")
}
