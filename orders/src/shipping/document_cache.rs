//! This instance's copy of the routing's documents.

use std::sync::Arc;

use parking_lot::RwLock;

use crate::error::{Failure, Result};
use crate::routing::Documents;
use crate::routing::network::Network;
use crate::routing::rules::Activation;
use crate::store::{DocumentKind, Store};

pub struct DocumentCache {
    store: Arc<Store>,
    current: RwLock<Documents>,
    /// The version of each kind of document that has been read. The lock is held during a refresh.
    versions: tokio::sync::Mutex<[i64; 4]>,
}

impl DocumentCache {
    pub fn new(store: Arc<Store>) -> Self {
        Self { store, current: RwLock::default(), versions: tokio::sync::Mutex::default() }
    }

    pub fn current(&self) -> Documents {
        self.current.read().clone()
    }

    /// Reads whichever documents have changed.
    pub async fn refresh(&self) -> Result<()> {
        let store = &self.store;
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
        let mut known = self.current();
        if network
            && let Some((version, tables)) = store.latest_document(DocumentKind::Network).await?
        {
            let network = Network::new(tables)
                .map_err(|row_error| Failure::unavailable("the stored network", row_error))?;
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
        (*self.current.write(), *versions) = (known, latest);
        Ok(())
    }
}
