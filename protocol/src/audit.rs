use macro_rules_attribute::apply;

use crate::derives::{record, request};
use crate::{Event, Id, Timestamp};

/// An operator's action, or a change to an area, a fleet or the cluster.
#[apply(record!)]
pub struct AuditEntry {
    /// The entry's number. Numbers rise with time, and have gaps.
    pub entry_id: u64,
    /// The fleet concerned. A change to the cluster has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fleet: Option<Id>,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

/// Lists the audit, oldest first: that of the call's fleet, or all of it if the call names no fleet
/// and its token is confined to none.
#[apply(request!)]
#[derive(Default)]
pub struct ListAudit {
    /// Lists only the entries from this time on.
    pub since: Option<Timestamp>,
    /// Lists only the entries about this area.
    pub area_id: Option<Id>,
    /// Lists only the entries about this courier.
    pub courier_id: Option<Id>,
    /// Lists only what was done with the token of this name.
    pub token: Option<Id>,
    /// The `next` of the previous page, or absent for the first page.
    pub after: Option<Id>,
    /// The size of the page; 100 if absent.
    pub limit: Option<u32>,
}
