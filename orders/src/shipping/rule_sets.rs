//! Stores, tries out and activates the versions of the rule set.

use std::sync::Arc;

use hexrank_client::{Id, Timestamp};
use serde::Serialize;
use utoipa::ToSchema;

use super::document_cache::DocumentCache;
use super::replay::{Replay, replay};
use crate::config::RoutingSettings;
use crate::error::Result;
use crate::routing::rules::{Activation, RuleSet};
use crate::store::{DocumentKind, Store};

pub struct RuleSetService {
    store: Arc<Store>,
    documents: Arc<DocumentCache>,
    settings: RoutingSettings,
}

#[derive(Serialize, ToSchema)]
pub struct RuleVersions {
    /// Versions count from 1, so this is 0 until a rule set is stored.
    latest: i64,
    active: Option<Activation>,
}

impl RuleSetService {
    pub fn new(
        store: Arc<Store>,
        documents: Arc<DocumentCache>,
        settings: RoutingSettings,
    ) -> Self {
        Self { store, documents, settings }
    }

    /// Checks and stores a rule set, and returns its version. It has no effect until it is
    /// activated.
    pub async fn add(&self, rules: &RuleSet) -> Result<i64> {
        rules.check(self.documents.current().network()?)?;
        self.store.publish_document(DocumentKind::Rules, rules).await
    }

    pub async fn versions(&self) -> Result<RuleVersions> {
        let [latest] = self.store.document_versions([DocumentKind::Rules]).await?;
        let active = self.store.latest_document(DocumentKind::Activation).await?;
        Ok(RuleVersions { latest, active: active.map(|(_, activation)| activation) })
    }

    pub async fn find(&self, version: i64) -> Result<RuleSet> {
        self.store.document(DocumentKind::Rules, version).await
    }

    /// Reports what a version would have done to the latest `decisions`.
    pub async fn replay(&self, version: i64, decisions: usize) -> Result<Replay> {
        let proposed = self.find(version).await?;
        replay(&self.store, &self.documents.current(), &self.settings, &proposed, decisions).await
    }

    pub async fn activate(&self, version: i64, author: Id) -> Result<Activation> {
        self.find(version).await?.check_safety(self.documents.current().network()?)?;
        let activation = Activation { version, author, at: Timestamp::now() };
        self.store.publish_document(DocumentKind::Activation, &activation).await?;
        self.documents.refresh().await.map(|()| activation)
    }
}
