//! The table of the tokens that are accepted now. It is replaced while the server runs.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use dashmap::DashMap;
use hexrank_protocol::{Code, Id, Refusal};

use super::{Allowance, Digest, Rights, TokenRecord};

/// What one token allows.
pub struct Grant {
    /// A cluster's node has no name, and neither has any caller of a server without tokens.
    pub name: Option<Id>,
    pub rights: Rights,
    /// The fleets that it is confined to. If there are none, it may use every fleet.
    pub fleets: Vec<Id>,
    pub allowance: Option<Arc<Allowance>>,
}

/// The time of a look-up depends only on the digest, which tells nothing of any token.
pub struct Tokens {
    by_digest: DashMap<Digest, Arc<Grant>>,
    digests: DashMap<Id, Digest>,
    are_required: AtomicBool,
    /// The digest of the token with which a cluster's nodes forward requests.
    of_nodes: Option<Digest>,
    unrestricted: Arc<Grant>,
}

impl Grant {
    pub fn may_use(&self, fleet: &Id) -> bool {
        self.fleets.is_empty() || self.fleets.contains(fleet)
    }

    /// Whether its holder may send requests in the names of other tokens.
    pub fn may_forward(&self) -> bool {
        self.name.is_none()
    }

    /// Whether it allows all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let has_fleets = self.fleets.is_empty()
            || (!other.fleets.is_empty() && other.fleets.iter().all(|fleet| self.may_use(fleet)));
        has_fleets && self.rights.covers(other.rights)
    }
}

impl Tokens {
    pub fn new(records: &[TokenRecord], of_nodes: Option<Digest>) -> Self {
        let all = Grant { name: None, rights: Rights::ALL, fleets: Vec::new(), allowance: None };
        let (by_digest, digests, are_required) = Default::default();
        let tokens =
            Self { by_digest, digests, are_required, of_nodes, unrestricted: Arc::new(all) };
        tokens.replace(records);
        tokens
    }

    /// A token that is in both the old and the new records is accepted throughout.
    pub fn replace(&self, records: &[TokenRecord]) {
        for TokenRecord { name, roles, fleets, requests_per_s, sha256 } in records {
            let grant = Grant {
                name: Some(name.clone()),
                rights: Rights::of(roles),
                fleets: fleets.clone().unwrap_or_default(),
                allowance: requests_per_s.map(Allowance::new).map(Arc::new),
            };
            self.by_digest.insert(*sha256, Arc::new(grant));
            self.digests.insert(name.clone(), *sha256);
        }
        self.are_required.store(!records.is_empty(), Release);
        let kept = HashSet::<Digest>::from_iter(records.iter().map(|record| record.sha256));
        self.by_digest.retain(|digest, _| kept.contains(digest));
        let names = HashSet::<&Id>::from_iter(records.iter().map(|record| &record.name));
        self.digests.retain(|name, _| names.contains(name));
    }

    /// A server without tokens lets anybody do anything.
    pub fn are_required(&self) -> bool {
        self.are_required.load(Acquire)
    }

    pub fn unrestricted(&self) -> Arc<Grant> {
        self.unrestricted.clone()
    }

    pub fn authenticate(&self, digest: Option<&Digest>) -> Result<Arc<Grant>, Refusal> {
        if !self.are_required() {
            return Ok(self.unrestricted());
        }
        let refusal = |message| Refusal::new(Code::Unauthenticated, message);
        let digest = digest.ok_or_else(|| refusal("the server needs a token"))?;
        let of_node = || (self.of_nodes.as_ref() == Some(digest)).then(|| self.unrestricted());
        let grant = self.by_digest.get(digest).map(|grant| grant.clone()).or_else(of_node);
        grant.ok_or_else(|| refusal("the server does not know the token"))
    }

    pub fn digest_of(&self, name: &Id) -> Option<Digest> {
        self.digests.get(name).map(|digest| *digest)
    }

    pub fn allowance_of(&self, name: &Id) -> Option<Arc<Allowance>> {
        self.by_digest.get(&self.digest_of(name)?)?.allowance.clone()
    }
}
