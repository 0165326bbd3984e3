//! The versioned documents that every decision goes by.

use std::sync::Arc;

use super::network::Network;
use super::overrides::Override;
use super::plan::Plan;
use super::rules::RuleSet;
use crate::error::{Conflict, Failure, Result};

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
            .ok_or_else(|| Failure::conflict(Conflict::NoNetwork, "no network has been loaded"))
    }
}
