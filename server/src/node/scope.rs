//! Who a caller is, and which fleet its calls are in.

use std::sync::Arc;

use hexrank_engine::{LoggedCommand, Role, unknown_fleet};
use hexrank_protocol::{
    self as protocol, Code, Forwarded, Id, PingResult, Query, Refusal, Reply, Request,
};

use super::{Fleet, Node};
use crate::access::{Allowance, Digest, Grant, Rights};

/// A connection keeps its scope until the tokens or the fleets change.
#[derive(Clone)]
pub struct Scope {
    pub grant: Arc<Grant>,
    digest: Option<Digest>,
    /// The fleet that the caller has named.
    named: Option<Id>,
    /// If the caller has no fleet, this is the registry, which holds none of any fleet's records.
    pub fleet: Arc<Fleet>,
    /// Why the caller has no fleet.
    denial: Option<Refusal>,
    /// The token's rights if the caller has a fleet, and otherwise none.
    rights_in_fleet: Rights,
    access_version: u64,
}

impl Scope {
    /// It is refused only for its token. Without a usable fleet, a caller can still list fleets and
    /// look at the cluster.
    pub fn open(node: &Node, digest: Option<Digest>, named: Option<Id>) -> Result<Self, Refusal> {
        let access_version = node.access_version();
        let grant = node.tokens.authenticate(digest.as_ref())?;
        Ok(Self { digest, access_version, ..Self::new(node, grant, named) })
    }

    /// The scope of a caller who may do anything, as in a replay.
    pub fn unrestricted(node: &Node, named: Option<Id>) -> Self {
        Self::new(node, node.tokens.unrestricted(), named)
    }

    fn new(node: &Node, grant: Arc<Grant>, named: Option<Id>) -> Self {
        let (access_version, name) = (node.access_version(), chosen_fleet(&grant, named.as_ref()));
        let fleet = match grant.may_use(&name) {
            true => node.fleets.named(&name).ok_or_else(|| unknown_fleet(&name)),
            false => Err(outside_of(&grant, &name)),
        };
        let (fleet, denial, rights_in_fleet) = match fleet {
            Ok(fleet) => (fleet, None, grant.rights),
            Err(denial) => (node.fleets.registry(), Some(denial), Rights::NONE),
        };
        Self { grant, digest: None, named, fleet, denial, rights_in_fleet, access_version }
    }

    /// The fleet that the caller has named, or to which its confined token leads. A backup and the
    /// audit cover only this one, and every fleet if there is none.
    pub fn narrowed_to(&self) -> Option<Id> {
        let is_narrowed = self.named.is_some() || !self.grant.fleets.is_empty();
        is_narrowed.then(|| self.fleet_name())
    }

    /// The name of the caller's fleet, even if this node does not know that fleet.
    pub fn fleet_name(&self) -> Id {
        chosen_fleet(&self.grant, self.named.as_ref())
    }

    pub fn digest(&self) -> Option<Digest> {
        self.digest
    }

    pub fn named_fleet(&self) -> Option<&Id> {
        self.named.as_ref()
    }

    pub fn denial(&self) -> Option<&Refusal> {
        self.denial.as_ref()
    }

    /// Refuses unless the caller has the role, and a fleet to use it in.
    #[inline]
    pub fn require(&self, role: Role) -> Result<(), Refusal> {
        if self.rights_in_fleet.has(role) { Ok(()) } else { self.explain_refusal(role) }
    }

    #[cold]
    fn explain_refusal(&self, role: Role) -> Result<(), Refusal> {
        self.grant.rights.require(role)?;
        self.denial.clone().map_or(Ok(()), Err)
    }

    /// Does the same, but lets a fleet pass that this node does not know, since the leader may.
    pub fn permit(&self, role: Role) -> Result<(), Refusal> {
        match self.require(role) {
            Err(refusal) if refusal.code == Code::UnknownFleet => Ok(()),
            outcome => outcome,
        }
    }

    /// Refuses a command that the token does not allow.
    #[inline]
    pub fn permit_command(&self, command: &LoggedCommand) -> Result<(), Refusal> {
        if command.named_fleet().is_some() {
            self.require_server_admin()
        } else {
            self.permit(command.role())
        }
    }

    /// A confined admin could otherwise lift its own limits, or stop the cluster for everybody.
    pub fn require_server_admin(&self) -> Result<(), Refusal> {
        self.grant.rights.require(Role::Admin)?;
        let message = "this needs an admin's token that is not confined to fleets";
        if self.grant.fleets.is_empty() {
            Ok(())
        } else {
            Err(Refusal::new(Code::Forbidden, message))
        }
    }

    /// Whether its requests must be [charged](Self::charge).
    pub fn has_allowance(&self) -> bool {
        self.grant.allowance.is_some() || self.fleet.config.load().allowance.is_some()
    }

    /// Counts a request toward the allowances of the token and the fleet, or returns its reply.
    pub fn charge(&self, node: &Node, request: &Request) -> Result<(), Box<Reply>> {
        let is_about_server = match request {
            Request::Ping(_) if self.charge_ping(node) => return Ok(()),
            Request::Ping(_) => return Err(Box::new(PingResult::Busy.into())),
            // The node that took it has charged it, unless it is a ping.
            Request::Forwarded(_) if self.grant.may_forward() => return Ok(()),
            Request::Query(query) => matches!(query, Query::GetFleet(_) | Query::ListFleets(_)),
            Request::Command(_, command) => matches!(
                command,
                protocol::Command::PutFleet(_)
                    | protocol::Command::DeleteFleet(_)
                    | protocol::Command::RestoreFleet(_)
            ),
            Request::Steering(_) => true,
            _ => false,
        };
        // An operator must be able to change a limit while it is being exceeded.
        let is_exempt = is_about_server && self.require_server_admin().is_ok();
        // A token that may not even read is refused, and must not use up what the others share.
        match if is_exempt { None } else { self.exceeded(self.rights_in_fleet.has(Role::Read)) } {
            None => Ok(()),
            Some((what, limit)) => {
                let message = format!("the {what} is over its limit of {limit} requests a second");
                Err(Box::new(Refusal::new(Code::Overloaded, message).into()))
            }
        }
    }

    /// Returns false if the ping must be shed. Its courier is not blamed for the silence, which only
    /// the leader judges, so a follower leaves the counting of pings to the leader too.
    fn charge_ping(&self, node: &Node) -> bool {
        let is_counted = self.rights_in_fleet.has(Role::Ingest) && node.is_leading();
        let is_shed = is_counted && self.exceeded(true).is_some();
        if is_shed {
            let now = self.fleet.clock.tick();
            self.fleet.clock.note_trouble(now, now);
        }
        !is_shed
    }

    /// Returns whose allowance is used up, and how large it is.
    fn exceeded(&self, counts_for_fleet: bool) -> Option<(&'static str, u32)> {
        let used_up = |what, allowance: Option<&Allowance>| {
            let allowance = allowance.filter(|allowance| !allowance.take())?;
            self.fleet.metrics.count_throttled();
            Some((what, allowance.per_second.get()))
        };
        used_up("token", self.grant.allowance.as_deref()).or_else(|| {
            let config = self.fleet.config.load();
            used_up("fleet", config.allowance.as_ref().filter(|_| counts_for_fleet))
        })
    }

    /// Brings the scope up to date. It is refused if the caller has lost its token, a right or its
    /// fleet, and then whatever the caller has open must end.
    #[inline]
    pub fn renew(&mut self, node: &Node) -> Result<(), Refusal> {
        if self.access_version == node.access_version() { Ok(()) } else { self.reopen(node) }
    }

    #[cold]
    fn reopen(&mut self, node: &Node) -> Result<(), Refusal> {
        let mut new = Self::open(node, self.digest, self.named.clone())?;
        if self.denial.is_none() && new.fleet.key != self.fleet.key {
            // A token that has gained a second fleet no longer leads to its first by itself.
            new = Self::open(node, self.digest, Some(self.fleet.name.clone()))?;
            if new.fleet.key != self.fleet.key {
                return Err(new.denial.unwrap_or_else(|| unknown_fleet(&self.fleet.name)));
            }
        }
        if !new.grant.covers(&self.grant) {
            return Err(Refusal::new(
                Code::Unauthenticated,
                "the token has lost some of its rights",
            ));
        }
        *self = new;
        Ok(())
    }

    /// Waits until the scope can no longer be renewed.
    pub async fn ended(mut self, node: &Node) {
        let mut changes = node.watch_access();
        while self.renew(node).is_ok() && changes.changed().await.is_ok() {}
    }

    /// Wraps a request for the leader, so that it is performed there in this scope.
    pub fn forward(&self, request: Request) -> Request {
        match (self.grant.name.clone(), self.narrowed_to()) {
            (None, None) => request,
            (token, fleet) => {
                let token_fleets = self.grant.fleets.clone();
                Request::Forwarded(Box::new(Forwarded { request, token, token_fleets, fleet }))
            }
        }
    }

    /// Unwraps a request that another node has forwarded, after checking its caller's role.
    pub fn unwrap(&self, node: &Node, forwarded: Forwarded) -> Result<(Self, Request), Refusal> {
        if !self.grant.may_forward() {
            return Err(Refusal::new(
                Code::Forbidden,
                "only a cluster's node may forward a request",
            ));
        }
        let Forwarded { request, token: name, token_fleets: fleets, fleet } = forwarded;
        let allowance = name.as_ref().and_then(|name| node.tokens.allowance_of(name));
        let grant = Grant { name, rights: Rights::ALL, fleets, allowance };
        Ok((Self::new(node, Arc::new(grant), fleet), request))
    }
}

fn chosen_fleet(grant: &Grant, named: Option<&Id>) -> Id {
    match (named, &grant.fleets[..]) {
        (Some(name), _) | (None, [name]) => name.clone(),
        (None, _) => Id::new(protocol::Fleet::DEFAULT).expect("it is short"),
    }
}

/// It is the same whether or not the fleet exists.
pub fn outside_of(grant: &Grant, name: &Id) -> Refusal {
    let message = format!("the token may use the fleets {:?}, and not {name:?}", grant.fleets);
    Refusal::new(Code::Forbidden, message)
}
