//! The reads that can concern several fleets: the list of fleets, the audit and backups. Each shows a
//! confined caller only its own.

use hexrank_engine::checks::page_len;
use hexrank_engine::{Role, unknown_fleet};
use hexrank_protocol::{BackupPart, Fleet, Id, ListAudit, ListFleets, Page, ReadBackup, Refusal};

use super::queries::RECORD_LEN;
use super::{Routed, Router};
use crate::node::{BackupOf, outside_of};

impl<'a> Router<'a, '_> {
    pub(super) fn get_fleet(&self, name: &Id) -> Result<Fleet, Refusal> {
        let grant = &self.scope.grant;
        let is_allowed = if grant.may_use(name) { Ok(()) } else { Err(outside_of(grant, name)) };
        self.on_leader(grant.rights.require(Role::Read).and(is_allowed))?;
        let fleet = self.node.fleets.named(name).ok_or_else(|| unknown_fleet(name))?;
        let mut described = fleet.describe();
        described.in_effect = Some(Box::new(fleet.config.load().in_effect()));
        Ok(described)
    }

    pub(super) fn list_fleets(&self, query: &ListFleets) -> Result<Page<Fleet>, Refusal> {
        let (grant, limit) = (&self.scope.grant, page_len(query.limit));
        self.on_leader(grant.rights.require(Role::Read))?;
        let mut fleets = self.node.fleets.all();
        fleets
            .retain(|fleet| grant.may_use(&fleet.name) && Some(&fleet.name) > query.after.as_ref());
        fleets.sort_unstable_by(|first, second| first.name.cmp(&second.name));
        let next = (fleets.len() > limit).then(|| fleets[limit - 1].name.clone());
        let items = fleets.iter().take(limit).map(|fleet| fleet.describe()).collect();
        Ok(Page::builder().items(items).maybe_next(next).event_seq(0).build())
    }

    /// The fleet need not exist any more.
    pub(super) fn list_audit(&self, query: ListAudit) -> Result<Routed<'a>, Refusal> {
        self.on_leader(self.scope.permit(Role::Read))?;
        let likely_reply_len = RECORD_LEN * page_len(query.limit);
        self.node.admission.memory.check(likely_reply_len)?;
        let (audit, fleet) = (self.node.fleets.audit.load_full(), self.scope.narrowed_to());
        self.scan(
            Box::new(move |_, _, _| audit.list(fleet.as_ref(), &query).into()),
            likely_reply_len,
        )
    }

    pub(super) fn read_backup(&self, query: &ReadBackup) -> Result<BackupPart, Refusal> {
        let only = self.scope.narrowed_to().map(|_| BackupOf::Fleet(self.scope.fleet.key));
        self.node.backups.read(query, only.unwrap_or(BackupOf::Server), self.server_now.tick)
    }
}
