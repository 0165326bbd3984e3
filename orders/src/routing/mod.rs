//! Choosing each parcel order's warehouse and carrier.
//!
//! ```text
//!  desk ─► decider ─► options ─► rules ─► one hold on the state server ─► the decision log
//!             ▲ prices, penalty                                               │
//!             └────────────────────── planner (a linear programme) ◄──────────┘
//! ```
//!
//! Each instance holds the network, the rules, the plan and what is left of each counter in memory.

pub mod counters;
mod day;
mod maintenance;
pub mod network;
mod options;
pub mod overrides;
pub mod planner;
mod programme;
mod remote_counters;
pub mod replay;
pub mod rules;
mod selector;
pub mod shipment;
pub mod shipments;
pub mod simulation;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use hexrank_client::Id;
use parking_lot::RwLock;

pub use day::Day;
pub use maintenance::{catch_up, maintain};

use crate::keyed_locks::KeyedLocks;
use crate::problem::{Problem, Result};
use crate::store::{DocumentKind, Store};
use counters::Availability;
use network::Network;
use overrides::Override;
use planner::Plan;
use rules::{Activation, RuleSet};

#[derive(Default)]
pub struct Routing {
    documents: RwLock<Documents>,
    /// The version of each kind of document that has been read. It is locked while more are.
    versions: tokio::sync::Mutex<[i64; 4]>,
    availability: RwLock<Availability>,
    order_locks: KeyedLocks<Id>,
}

/// The documents that are in force.
#[derive(Clone, Default)]
pub struct Documents {
    pub network: Option<Arc<Network>>,
    pub network_version: i64,
    pub rules: Arc<RuleSet>,
    pub rules_version: i64,
    pub overrides: Arc<Vec<Override>>,
    pub plan: Arc<Plan>,
}

impl Documents {
    pub fn network(&self) -> Result<&Arc<Network>> {
        self.network
            .as_ref()
            .ok_or_else(|| Problem::conflict("no_network", "no network has been loaded"))
    }
}

impl Routing {
    pub fn documents(&self) -> Documents {
        self.documents.read().clone()
    }

    /// Reads whichever documents have changed.
    pub async fn refresh(&self, store: &Store) -> Result<()> {
        let mut versions = self.versions.lock().await;
        let latest = store
            .document_versions([
                DocumentKind::Network,
                DocumentKind::Activation,
                DocumentKind::Overrides,
                DocumentKind::Plan,
            ])
            .await?;
        let [network, activation, overrides, plan] =
            std::array::from_fn(|at| latest[at] != versions[at]);
        let mut known = self.documents();
        if network
            && let Some((version, tables)) = store.latest_document(DocumentKind::Network).await?
        {
            let network = Network::new(tables)
                .map_err(|row_error| Problem::unavailable("the stored network", row_error))?;
            (known.network, known.network_version) = (Some(Arc::new(network)), version);
        }
        if activation
            && let Some((_, Activation { version, .. })) =
                store.latest_document(DocumentKind::Activation).await?
        {
            (known.rules, known.rules_version) =
                (store.document(DocumentKind::Rules, version).await?, version);
        }
        if overrides
            && let Some((_, overrides)) = store.latest_document(DocumentKind::Overrides).await?
        {
            known.overrides = overrides;
        }
        if plan && let Some((_, plan)) = store.latest_document(DocumentKind::Plan).await? {
            known.plan = plan;
        }
        (*self.documents.write(), *versions) = (known, latest);
        Ok(())
    }
}
