//! Leases with fencing tokens.

use hexrank_protocol::{
    AcquireLease, Code, EventKind, Id, Lease, Millis, Reason, ReleaseLease, RenewLease,
};
use imbl::OrdMap;

use super::{Engine, Outcome, Timer, not_found, refuse};
use crate::clock::{Tick, ticks};

#[derive(Clone, Default)]
pub struct Leases {
    pub held: OrdMap<Id, Grant>,
    /// One sequence for all names, so that nothing need be kept of a lease that has ended.
    pub last_token: u64,
}

#[derive(Clone)]
pub struct Grant {
    pub holder: Id,
    pub token: u64,
    pub deadline: Tick,
}

impl Leases {
    pub(super) fn timers(&self) -> impl Iterator<Item = (Tick, Timer)> {
        self.held.iter().map(|(name, grant)| (grant.deadline, Timer::Lease(name.clone())))
    }
}

impl Engine {
    pub(super) fn acquire_lease(
        &mut self,
        AcquireLease { name, holder, ttl, .. }: &AcquireLease,
    ) -> Outcome<Lease> {
        let (token, reason) = match self.state.leases.held.get(name) {
            Some(grant) if grant.holder == *holder => (grant.token, Reason::Renewed),
            Some(grant) => {
                return refuse(
                    Code::LeaseHeld,
                    format!("lease {name:?} is held by {:?}", grant.holder),
                );
            }
            None => {
                self.state.leases.last_token += 1;
                (self.state.leases.last_token, Reason::Created)
            }
        };
        Ok(self.grant(name, holder.clone(), token, *ttl, reason))
    }

    pub(super) fn renew_lease(
        &mut self,
        RenewLease { name, token, ttl, .. }: &RenewLease,
    ) -> Outcome<Lease> {
        let holder = self.held_lease(name, *token)?.holder.clone();
        Ok(self.grant(name, holder, *token, *ttl, Reason::Renewed))
    }

    pub(super) fn release_lease(
        &mut self,
        ReleaseLease { name, token, .. }: &ReleaseLease,
    ) -> Outcome<Lease> {
        let ended =
            Grant { deadline: self.state.now.tick, ..self.held_lease(name, *token)?.clone() };
        self.revoke(name);
        self.emit_about_lease(name, *token, Reason::Released);
        Ok(self.describe_lease(name, &ended))
    }

    pub(super) fn expire_lease(&mut self, name: &Id) {
        if let Some(grant) = self.revoke(name) {
            self.emit_about_lease(name, grant.token, Reason::Expired);
        }
    }

    pub(super) fn held_lease(&self, name: &Id, token: u64) -> Outcome<&Grant> {
        match self.state.leases.held.get(name) {
            Some(grant) if grant.token == token => Ok(grant),
            _ => refuse(Code::LeaseLost, format!("lease {name:?} is not held under token {token}")),
        }
    }

    pub(super) fn get_lease(&self, name: &Id) -> Outcome<Lease> {
        let grant = self.state.leases.held.get(name).ok_or_else(|| not_found("lease", name))?;
        Ok(self.describe_lease(name, grant))
    }

    pub(super) fn describe_lease(&self, name: &Id, grant: &Grant) -> Lease {
        let expires_at = self.state.now.wall_at(grant.deadline);
        Lease::builder()
            .name(name)
            .holder(&grant.holder)
            .token(grant.token)
            .expires_at(expires_at)
            .build()
    }

    fn grant(&mut self, name: &Id, holder: Id, token: u64, ttl: Millis, reason: Reason) -> Lease {
        self.revoke(name);
        let grant = Grant { holder, token, deadline: self.state.now.tick + ticks(ttl) };
        self.timers.insert((grant.deadline, Timer::Lease(name.clone())));
        self.emit_about_lease(name, token, reason);
        let lease = self.describe_lease(name, &grant);
        self.state.leases.held.insert(name.clone(), grant);
        lease
    }

    fn revoke(&mut self, name: &Id) -> Option<Grant> {
        let grant = self.state.leases.held.remove(name)?;
        self.timers.remove(&(grant.deadline, Timer::Lease(name.clone())));
        Some(grant)
    }

    fn emit_about_lease(&mut self, name: &Id, token: u64, reason: Reason) {
        self.emit(EventKind::Lease, reason, |event| {
            event.name = Some(name.clone());
            event.version = Some(token);
        });
    }
}
