//! Leases with fencing tokens.

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{
    AcquireLease, Code, EventKind, Id, Lease, ListLeases, Millis, Page, Reason, ReleaseLease,
    RenewLease, Timestamp,
};

use crate::checks::{self, not_found, refuse};
use crate::commands::{Definition, Target};
use crate::engine::Timer;
use crate::events::Subject;
use crate::map::Map;
use crate::{Engine, RecordKind, Result, Role, Tick, ticks};

pub(crate) const ACQUIRE_LEASE: Definition<AcquireLease, LeaseOutcome> = Definition {
    role: Role::Dispatch,
    check: |command, _| checks::ttl(command.ttl),
    target: |_| Target::Nobody,
    growth: |engine, command| {
        RecordKind::Leases.one_unless(engine.state.leases.held.contains_key(&command.name))
    },
    effect: Engine::acquire_lease,
};

pub(crate) const RENEW_LEASE: Definition<RenewLease, LeaseOutcome> = Definition {
    role: Role::Dispatch,
    check: |command, _| checks::ttl(command.ttl),
    target: |_| Target::Nobody,
    growth: |_, _| None,
    effect: Engine::renew_lease,
};

pub(crate) const RELEASE_LEASE: Definition<ReleaseLease, LeaseOutcome> = Definition {
    role: Role::Dispatch,
    check: |_, _| Ok(()),
    target: |_| Target::Nobody,
    growth: |_, _| None,
    effect: Engine::release_lease,
};

#[derive(Clone, Default, Codec)]
pub(crate) struct Leases {
    pub held: Map<Id, LeaseRecord>,
    /// All names share one sequence of tokens, so that nothing need be kept of a lease that has ended.
    pub last_token: u64,
}

#[derive(Clone, Codec)]
pub(crate) struct LeaseRecord {
    pub holder: Id,
    pub token: u64,
    pub deadline: Tick,
}

/// A lease as a command left it.
#[derive(Debug, Clone, Codec)]
pub struct LeaseOutcome {
    name: Id,
    holder: Id,
    token: u64,
    expires_at: Timestamp,
}

impl From<LeaseOutcome> for Lease {
    fn from(LeaseOutcome { name, holder, token, expires_at }: LeaseOutcome) -> Self {
        Self::builder().name(name).holder(holder).token(token).expires_at(expires_at).build()
    }
}

impl Leases {
    pub fn timers(&self) -> impl Iterator<Item = (Tick, Timer)> {
        self.held.iter().map(|(name, lease)| (lease.deadline, Timer::Lease(name.clone())))
    }
}

impl Engine {
    /// Reads a lease that is held.
    pub fn get_lease(&self, name: &Id) -> Result<Lease> {
        let lease = self.state.leases.held.get(name).ok_or_else(|| not_found("lease", name))?;
        Ok(self.lease_outcome(name, lease).into())
    }

    /// Lists the leases that are held, in order of name.
    pub fn list_leases(&self, query: &ListLeases) -> Page<Lease> {
        let leases = self.state.leases.held.after(query.after.as_ref());
        let leases = leases.map(|(name, lease)| Lease::from(self.lease_outcome(name, lease)));
        self.page(leases, query.limit, |lease| lease.name.clone())
    }

    fn acquire_lease(&mut self, command: &AcquireLease) -> Result<LeaseOutcome> {
        let AcquireLease { name, holder, ttl, .. } = command;
        let (token, reason) = match self.state.leases.held.get(name) {
            Some(lease) if lease.holder == *holder => (lease.token, Reason::Renewed),
            Some(LeaseRecord { holder, .. }) => {
                return refuse(Code::LeaseHeld, format!("lease {name:?} is held by {holder:?}"));
            }
            None => {
                self.state.leases.last_token += 1;
                (self.state.leases.last_token, Reason::Created)
            }
        };
        Ok(self.grant_lease(name, holder.clone(), token, *ttl, reason))
    }

    fn renew_lease(&mut self, command: &RenewLease) -> Result<LeaseOutcome> {
        let RenewLease { name, token, ttl, .. } = command;
        let holder = self.held_lease(name, *token)?.holder.clone();
        Ok(self.grant_lease(name, holder, *token, *ttl, Reason::Renewed))
    }

    fn release_lease(&mut self, command: &ReleaseLease) -> Result<LeaseOutcome> {
        let ReleaseLease { name, token, .. } = command;
        let ended =
            LeaseRecord { deadline: self.state.now.tick, ..self.held_lease(name, *token)?.clone() };
        self.remove_lease(name);
        self.emit_about_lease(name, *token, Reason::Released);
        Ok(self.lease_outcome(name, &ended))
    }

    pub(crate) fn expire_lease(&mut self, name: &Id) {
        if let Some(lease) = self.remove_lease(name) {
            self.emit_about_lease(name, lease.token, Reason::Expired);
        }
    }

    /// Refuses unless the lease is held under this token.
    pub(crate) fn held_lease(&self, name: &Id, token: u64) -> Result<&LeaseRecord> {
        match self.state.leases.held.get(name) {
            Some(lease) if lease.token == token => Ok(lease),
            _ => refuse(Code::LeaseLost, format!("lease {name:?} is not held under token {token}")),
        }
    }

    fn lease_outcome(&self, name: &Id, lease: &LeaseRecord) -> LeaseOutcome {
        let LeaseRecord { holder, token, deadline } = lease.clone();
        LeaseOutcome {
            name: name.clone(),
            holder,
            token,
            expires_at: self.state.now.wall_at(deadline),
        }
    }

    fn grant_lease(
        &mut self,
        name: &Id,
        holder: Id,
        token: u64,
        ttl: Millis,
        reason: Reason,
    ) -> LeaseOutcome {
        self.remove_lease(name);
        let lease = LeaseRecord { holder, token, deadline: self.state.now.tick + ticks(ttl) };
        self.timers.insert((lease.deadline, Timer::Lease(name.clone())));
        self.emit_about_lease(name, token, reason);
        let outcome = self.lease_outcome(name, &lease);
        self.state.leases.held.insert(name.clone(), lease);
        outcome
    }

    fn remove_lease(&mut self, name: &Id) -> Option<LeaseRecord> {
        let lease = self.state.leases.held.remove(name)?;
        self.timers.remove(&(lease.deadline, Timer::Lease(name.clone())));
        Some(lease)
    }

    fn emit_about_lease(&mut self, name: &Id, token: u64, reason: Reason) {
        self.emit(EventKind::Lease, reason, Subject::Lease { name: name.clone(), token });
    }
}
