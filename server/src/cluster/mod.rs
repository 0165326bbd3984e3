//! Several servers as one. openraft elects the leader and replicates the log.
//!
//! ```text
//!  router ─► leader: gather a round ─► openraft ─► log, on a majority ─► engine ─► replies
//!    │ reads      │ renews                 ▲                               │ on followers too
//!    └► lease ◄───┘                     network ◄─► the other nodes        ▼
//!         ▲                                                          published state
//!         └── positions: followers fetch the latest from the leader, outside the log
//! ```
//!
//! It all runs as tasks on one thread, and what blocks is handed to [`off_thread`]. Only `service`
//! touches real sockets, so that the rest runs unchanged on a simulated network.

mod admin;
mod bootstrap;
mod contacts;
mod leader;
mod link;
mod log;
mod member;
mod network;
mod positions;
mod records;
mod replica;
mod rollback;
mod scrubs;
mod service;
mod settings;
mod state_machine;
#[cfg(test)]
mod tests;
mod upgrade;

pub use member::ClusterMember;
pub use service::{Service, dial_by_tcp};
pub use settings::check;

openraft::declare_raft_types!(
    /// The types that openraft works with. It knows a node by its address.
    pub Types: D = records::RoundEntry, R = (), Node = String
);

type Raft = openraft::Raft<Types, state_machine::StateMachine>;

/// Runs blocking work on another thread, since heartbeats must go on while the disk or the engine
/// is busy.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    #[cfg(test)]
    if crate::clock::SIMULATED.get().is_some() {
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        return work();
    }
    match tokio::task::spawn_blocking(work).await {
        Ok(outcome) => outcome,
        Err(error) if error.is_panic() => std::process::abort(),
        // The runtime is shutting down, and this task with it.
        Err(_) => std::future::pending().await,
    }
}
