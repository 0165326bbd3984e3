use anyhow::Result;
use hexrank_client::{AuditEntry, Id, ListAudit, Timestamp};
use serde_json::{Value, json};

use crate::output;
use crate::remote::{Paging, Remote};

#[derive(clap::Args)]
pub struct Audit {
    /// Only from this time on, in RFC 3339
    #[arg(long, value_name = "TIME")]
    since: Option<Timestamp>,
    /// Only what concerns this area
    #[arg(long, value_name = "ID")]
    area: Option<Id>,
    /// Only what concerns this courier
    #[arg(long, value_name = "ID")]
    courier: Option<Id>,
    /// Only what was done with the token of this name
    #[arg(long, value_name = "NAME")]
    by_token: Option<Id>,
    #[command(flatten)]
    paging: Paging,
}

impl Audit {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let query = ListAudit::builder()
            .maybe_since(self.since)
            .maybe_area_id(self.area)
            .maybe_courier_id(self.courier)
            .maybe_token(self.by_token)
            .maybe_after(self.paging.after)
            .limit(self.paging.limit);
        let page = remote.call(query.build())?;
        match remote.json {
            true => output::print(&page, true),
            false => {
                let rows = Vec::from_iter(page.items.iter().map(row));
                output::print(&json!({ "next": page.next, "items": rows }), false)
            }
        }
    }
}

/// Picks what a person wants to know of an entry: when, who, what and why.
fn row(AuditEntry { fleet, event, .. }: &AuditEntry) -> Value {
    let (by, shown) =
        (json!(event.by), |value: &Option<String>| value.clone().unwrap_or("none".into()));
    let changes = event.changes.iter().map(|change| {
        format!("{}: {} -> {}", change.field, shown(&change.from), shown(&change.to))
    });
    json!({
        "at": event.at,
        "fleet": fleet,
        "token": event.token,
        "author": by["author"],
        "type": event.kind,
        "reason": event.reason,
        "area_id": event.area_id,
        "courier_id": event.courier_id,
        "name": event.name,
        "note": by["note"],
        "changes": Vec::from_iter(changes),
    })
}
