//! The table of the fleets that are being served. Only the writer changes it.

use std::sync::Arc;

use arc_swap::ArcSwap;
use dashmap::DashMap;
use hexrank_engine::{Audit, FleetKey};
use hexrank_protocol::Id;

use super::Fleet;

/// A connection looks its fleet up once, and not for each request.
pub struct Fleets {
    /// This has the registry too, which no caller can name.
    by_key: DashMap<FleetKey, Arc<Fleet>>,
    by_name: DashMap<Id, Arc<Fleet>>,
    pub audit: ArcSwap<Audit>,
}

impl Default for Fleets {
    fn default() -> Self {
        // Going through every fleet locks each shard, and the default number grows with the cores.
        const SHARDS: usize = 16;
        let (by_key, by_name) =
            (DashMap::with_shard_amount(SHARDS), DashMap::with_shard_amount(SHARDS));
        Self { by_key, by_name, audit: ArcSwap::default() }
    }
}

impl Fleets {
    pub fn get(&self, key: FleetKey) -> Option<Arc<Fleet>> {
        self.by_key.get(&key).map(|fleet| fleet.clone())
    }

    pub fn named(&self, name: &Id) -> Option<Arc<Fleet>> {
        self.by_name.get(name).map(|fleet| fleet.clone())
    }

    pub fn registry(&self) -> Arc<Fleet> {
        self.get(FleetKey::REGISTRY).expect("it is opened before anything is served")
    }

    /// Returns every fleet that has a name, in order of key.
    pub fn all(&self) -> Vec<Arc<Fleet>> {
        let mut all = Vec::from_iter(self.by_name.iter().map(|fleet| fleet.clone()));
        all.sort_unstable_by_key(|fleet| fleet.key);
        all
    }

    pub(super) fn insert(&self, fleet: Arc<Fleet>) {
        self.by_key.insert(fleet.key, fleet.clone());
        if fleet.key != FleetKey::REGISTRY {
            self.by_name.insert(fleet.name.clone(), fleet);
        }
    }

    pub(super) fn remove(&self, fleet: &Fleet) {
        self.by_name.remove_if(&fleet.name, |_, named| named.key == fleet.key);
        self.by_key.remove(&fleet.key);
    }
}
