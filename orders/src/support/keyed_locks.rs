//! Makes requests with the same key wait for each other, so that they do not each reserve
//! something. Between instances, the database's unique key decides.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};

pub struct KeyedLocks<K>(moka::sync::Cache<K, Arc<Mutex<()>>>);

impl<K: Hash + Eq + Send + Sync + 'static> Default for KeyedLocks<K> {
    fn default() -> Self {
        Self(moka::sync::Cache::builder().time_to_idle(Duration::from_secs(10)).build())
    }
}

impl<K: Hash + Eq + Send + Sync + 'static> KeyedLocks<K> {
    pub async fn lock(&self, key: K) -> OwnedMutexGuard<()> {
        self.0.get_with(key, Arc::default).lock_owned().await
    }
}
