//! Choosing each parcel order's warehouse and carrier.
//!
//! ```text
//!  desk ─► decider ─► options ─► rules ─► one hold on the state server ─► the decision log
//!             ▲ prices, penalty                                               │
//!             └────────────────────── planner (a linear programme) ◄──────────┘
//! ```
//!
//! Each instance holds the network, the rules, the plan and what is left of each counter in memory.

mod chores;
pub mod counters;
mod day;
mod decider;
pub mod desk;
mod ledger;
pub mod network;
mod options;
pub mod overrides;
pub mod planner;
mod programme;
pub mod replay;
pub mod rules;
pub mod shipment;
pub mod simulation;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use hexrank_client::Id;
use parking_lot::RwLock;

pub use chores::{catch_up, do_chores};
pub use day::Day;

use crate::problem::{Problem, Result};
use crate::store::{Kind, Store};
use crate::turns::Turns;
use counters::Availability;
use network::Network;
use overrides::Override;
use planner::Plan;
use rules::{Activation, RuleSet};

#[derive(Default)]
pub struct Routing {
    knowledge: RwLock<Knowledge>,
    /// The version of each kind of document that has been read. It is locked while more are.
    versions: tokio::sync::Mutex<[i64; 4]>,
    availability: RwLock<Availability>,
    turns: Turns<Id>,
}

/// The documents that are in force.
#[derive(Clone, Default)]
pub struct Knowledge {
    pub network: Option<Arc<Network>>,
    pub network_version: i64,
    pub rules: Arc<RuleSet>,
    pub rules_version: i64,
    pub overrides: Arc<Vec<Override>>,
    pub plan: Arc<Plan>,
}

impl Knowledge {
    pub fn network(&self) -> Result<&Arc<Network>> {
        self.network
            .as_ref()
            .ok_or_else(|| Problem::conflict("no_network", "no network has been loaded"))
    }
}

impl Routing {
    pub fn knowledge(&self) -> Knowledge {
        self.knowledge.read().clone()
    }

    /// Reads whichever documents have changed.
    pub async fn refresh(&self, store: &Store) -> Result<()> {
        let mut versions = self.versions.lock().await;
        let latest = store
            .document_versions([Kind::Network, Kind::Activation, Kind::Overrides, Kind::Plan])
            .await?;
        let [network, activation, overrides, plan] =
            std::array::from_fn(|at| latest[at] != versions[at]);
        let mut known = self.knowledge();
        if network && let Some((version, tables)) = store.latest_document(Kind::Network).await? {
            let network = Network::new(tables)
                .map_err(|fault| Problem::unavailable("the stored network", fault))?;
            (known.network, known.network_version) = (Some(Arc::new(network)), version);
        }
        if activation
            && let Some((_, Activation { version, .. })) =
                store.latest_document(Kind::Activation).await?
        {
            (known.rules, known.rules_version) =
                (store.document(Kind::Rules, version).await?, version);
        }
        if overrides && let Some((_, overrides)) = store.latest_document(Kind::Overrides).await? {
            known.overrides = overrides;
        }
        if plan && let Some((_, plan)) = store.latest_document(Kind::Plan).await? {
            known.plan = plan;
        }
        (*self.knowledge.write(), *versions) = (known, latest);
        Ok(())
    }
}
