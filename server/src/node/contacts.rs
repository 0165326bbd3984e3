//! When each node of the cluster last answered this one, and where it serves HTTP.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::OnceLock;

use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Default)]
pub struct Contacts {
    own_http: OnceLock<SocketAddr>,
    others: Mutex<BTreeMap<u64, Contact>>,
}

#[derive(Clone)]
pub struct Contact {
    pub answered_at: Instant,
    /// The host and the port.
    pub http: String,
}

impl Contacts {
    pub fn own_http(&self) -> Option<SocketAddr> {
        self.own_http.get().copied()
    }

    pub fn set_own(&self, http: SocketAddr) {
        self.own_http.get_or_init(|| http);
    }

    /// Notes that the node at `address` has said that it serves HTTP at `http`. If that is every
    /// interface, its host is taken to be the one that the cluster knows it by.
    pub fn note_answer(&self, node_id: u64, address: &str, http: SocketAddr) {
        let host = address.rsplit_once(':').filter(|_| http.ip().is_unspecified());
        let http = host.map_or(http.to_string(), |(host, _)| format!("{host}:{}", http.port()));
        self.others.lock().insert(node_id, Contact { answered_at: Instant::now(), http });
    }

    pub fn others(&self) -> BTreeMap<u64, Contact> {
        self.others.lock().clone()
    }
}
