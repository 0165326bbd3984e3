use macro_rules_attribute::apply;

use crate::derives::{record, request};
use crate::{Id, Millis, Timestamp};

/// A lease's record.
#[apply(record!)]
pub struct Lease {
    /// The name of what is leased.
    pub name: Id,
    /// Who holds the lease.
    pub holder: Id,
    /// The fencing token: higher than that of any earlier grant, of any lease.
    pub token: u64,
    /// When the lease runs out unless it is renewed.
    pub expires_at: Timestamp,
}

/// A condition for an offer: that a lease is still held under this fencing token.
#[apply(request!)]
#[cfg_attr(feature = "openapi", schema(as = Fence))]
pub struct LeaseGuard {
    /// The lease's name.
    pub name: Id,
    /// The token of the caller's grant.
    pub token: u64,
}

/// The former name of [`LeaseGuard`].
#[deprecated = "use `LeaseGuard`"]
pub type Fence = LeaseGuard;

impl From<&Lease> for LeaseGuard {
    fn from(lease: &Lease) -> Self {
        Self { name: lease.name.clone(), token: lease.token }
    }
}

/// Takes a free lease. If `holder` has it already, it is renewed and keeps its token.
#[apply(request!)]
pub struct AcquireLease {
    /// The lease's name.
    pub name: Id,
    /// The caller, by a name that no other running process uses.
    pub holder: Id,
    /// How long the lease lasts unless it is renewed.
    #[serde(rename = "ttl_s")]
    pub ttl: Millis,
}

/// Gives a lease that has not run out a new life, counted from now.
#[apply(request!)]
pub struct RenewLease {
    /// The lease's name.
    pub name: Id,
    /// The token of the caller's grant.
    pub token: u64,
    /// How long the lease lasts from now.
    #[serde(rename = "ttl_s")]
    pub ttl: Millis,
}

/// Gives a lease up.
#[apply(request!)]
pub struct ReleaseLease {
    /// The lease's name.
    pub name: Id,
    /// The token of the caller's grant.
    pub token: u64,
}

/// Reads a lease that is held.
#[apply(request!)]
pub struct GetLease {
    /// The lease's name.
    pub name: Id,
}

/// Lists the leases that are held, in order of name.
#[apply(request!)]
#[derive(Default)]
pub struct ListLeases {
    /// The `next` of the previous page, or absent for the first page.
    pub after: Option<Id>,
    /// The size of the page; 100 if absent.
    pub limit: Option<u32>,
}
