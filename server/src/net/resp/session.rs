//! Who a connection's client is, and its scope in each fleet that it has named.

use std::collections::BTreeMap;
use std::sync::Arc;

use hexrank_engine::FleetKey;
use hexrank_protocol::{Code, Id, Refusal};

use crate::access::{Digest, Grant};
use crate::node::{Node, Scope};

/// A client that names more fleets than this has its scopes looked up again.
const MAX_SCOPES: usize = 256;

#[derive(Default)]
pub struct Session {
    pub client_id: i64,
    /// What the client has said of itself, such as its `name`.
    pub labels: BTreeMap<&'static str, String>,
    /// The client has sent `MULTI`, and everything up to `EXEC` is refused.
    pub is_in_refused_transaction: bool,
    pub has_quit: bool,
    /// The fleet of the last scope that was asked for.
    pub fleet: Option<FleetKey>,
    digest: Option<Digest>,
    grant: Option<Arc<Grant>>,
    scopes: BTreeMap<Option<Id>, Arc<Scope>>,
    access_version: u64,
}

impl Session {
    pub fn new(node: &Node, client_id: i64) -> Self {
        let access_version = node.access_version();
        Self {
            client_id,
            grant: node.tokens.authenticate(None).ok(),
            access_version,
            ..Self::default()
        }
    }

    pub fn is_authenticated(&self) -> bool {
        self.grant.is_some()
    }

    pub fn sign_in(&mut self, digest: Digest, grant: Arc<Grant>) {
        (self.digest, self.grant) = (Some(digest), Some(grant));
        self.scopes.clear();
    }

    /// Takes note of changed tokens and fleets. It is refused if the client has lost its token or a right.
    #[inline]
    pub fn renew(&mut self, node: &Node) -> Result<(), Refusal> {
        let version = node.access_version();
        if std::mem::replace(&mut self.access_version, version) == version {
            return Ok(());
        }
        self.scopes.clear();
        let Some(old) = self.grant.take() else { return Ok(()) };
        self.grant =
            Some(node.tokens.authenticate(self.digest.as_ref())?).filter(|new| new.covers(&old));
        self.grant.as_ref().map(drop).ok_or_else(|| {
            Refusal::new(Code::Unauthenticated, "the token has lost some of its rights")
        })
    }

    pub fn scope(&mut self, node: &Node, fleet: &Option<Id>) -> Result<Arc<Scope>, Refusal> {
        let scope = match self.scopes.get(fleet) {
            Some(scope) => scope.clone(),
            None => {
                if self.scopes.len() >= MAX_SCOPES {
                    self.scopes.clear();
                }
                let scope = Arc::new(Scope::open(node, self.digest, fleet.clone())?);
                self.scopes.entry(fleet.clone()).or_insert(scope).clone()
            }
        };
        self.fleet = Some(scope.fleet.key);
        Ok(scope)
    }
}
