//! The roles that a token may have, and the rights that follow from them.

use hexrank_protocol::{Code, Refusal};
use serde::{Deserialize, Serialize};

/// A role says which operations a token may perform.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The token may search, read, subscribe and read the metrics.
    Read,
    /// The token may send pings, and nothing else.
    Ingest,
    /// The token may do all that `read` may, and change states, offers, jobs, counters, holds and
    /// leases.
    Dispatch,
    /// The token may do everything, including loading areas, an operator's actions and backups.
    Admin,
}

/// The roles that a caller has, with one bit for each.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rights(pub(super) u8);

impl std::fmt::Display for Role {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl std::str::FromStr for Role {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

impl Role {
    #[inline]
    fn bit(self) -> u8 {
        1 << self as u8
    }
}

impl Rights {
    pub const ALL: Self = Self(u8::MAX);
    pub const NONE: Self = Self(0);

    pub(super) fn of(roles: &[Role]) -> Self {
        let implied = |role: &Role| match role {
            Role::Admin => Self::ALL.0,
            Role::Dispatch => role.bit() | Role::Read.bit(),
            Role::Read | Role::Ingest => role.bit(),
        };
        Self(roles.iter().map(implied).fold(0, |all, bits| all | bits))
    }

    #[inline]
    pub fn require(self, role: Role) -> Result<(), Refusal> {
        if self.0 & role.bit() != 0 { Ok(()) } else { Err(lacking(role)) }
    }
}

#[cold]
fn lacking(role: Role) -> Refusal {
    Refusal::new(Code::Forbidden, format!("this needs a token with the role {role}"))
}
