//! The rights that follow from a token's roles.

use hexrank_engine::Role;
use hexrank_protocol::{Code, Refusal};

/// The roles that a caller has, with one bit for each.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rights(u8);

#[inline]
fn bit(role: Role) -> u8 {
    1 << role as u8
}

impl Rights {
    pub const ALL: Self = Self(u8::MAX);
    pub const NONE: Self = Self(0);

    pub(super) fn of(roles: &[Role]) -> Self {
        let implied = |role: &Role| match role {
            Role::Admin => Self::ALL.0,
            Role::Dispatch => bit(*role) | bit(Role::Read) | bit(Role::Metrics),
            Role::Read => bit(*role) | bit(Role::Metrics),
            _ => bit(*role),
        };
        Self(roles.iter().map(implied).fold(0, |all, bits| all | bits))
    }

    pub(super) fn covers(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }

    #[inline]
    pub fn has(self, role: Role) -> bool {
        self.0 & bit(role) != 0
    }

    #[inline]
    pub fn require(self, role: Role) -> Result<(), Refusal> {
        if self.has(role) { Ok(()) } else { Err(lacking(role)) }
    }
}

#[cold]
fn lacking(role: Role) -> Refusal {
    Refusal::new(Code::Forbidden, format!("this needs a token with the role {role}"))
}
