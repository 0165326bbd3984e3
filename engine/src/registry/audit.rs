//! The audit: operators' actions, erasures, and changes to areas, fleets and the cluster.
//!
//! Only time removes an entry. The registry keeps those of every fleet, so they outlast the fleet too.

use std::sync::Arc;

use hexrank_protocol::codec::{self, Codec};
use hexrank_protocol::{Actor, AuditEntry, Cause, EventKind, Id, ListAudit, Page};

use crate::checks::page_len;
use crate::events::{EventRecord, Subject, decode_event};
use crate::map::Map;
use crate::pages::numeric_cursor;
use crate::storage::Format;
use crate::{Engine, NodeChange, Now, Result, Scrubber, Tick, ticks};

/// Roughly the memory that an entry takes besides its event.
const OVERHEAD_LEN: u64 = 128;

/// The entries that are still kept. A clone is cheap, so readers search their own.
#[derive(Clone, Default, Codec)]
pub struct Audit {
    entries: Map<u64, Arc<AuditRecord>>,
    /// The bytes that the entries of each fleet take.
    len_by_fleet: Map<Id, u64>,
    last_id: u64,
    /// How often entries have been rewritten in this run.
    #[codec(skip)]
    rewrites: u64,
}

#[derive(Codec)]
struct AuditRecord {
    /// Its age is counted in engine time, so that a wall clock which leaps ahead cannot end it early.
    added_at: Tick,
    fleet: Option<Id>,
    event: Vec<u8>,
}

/// An event of some engine, on its way to the registry.
pub struct AuditedEvent {
    /// The fleet concerned, if that is not the one whose engine made the event.
    fleet: Option<Id>,
    encoded: Vec<u8>,
}

impl AuditRecord {
    fn len(&self) -> u64 {
        self.event.len() as u64 + OVERHEAD_LEN
    }
}

impl Audit {
    /// Roughly how many bytes the entries of this fleet take.
    pub fn len_of(&self, fleet: &Id) -> u64 {
        self.len_by_fleet.get(fleet).copied().unwrap_or(0)
    }

    /// Whether both have the same entries, given that one is an earlier clone of the other.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let stamp = |audit: &Self| (audit.last_id, audit.entries.len(), audit.rewrites);
        stamp(self) == stamp(other)
    }

    /// Lists the matching entries of one fleet, or of all. It may go through every entry.
    pub fn list(&self, fleet: Option<&Id>, query: &ListAudit) -> Result<Page<AuditEntry>> {
        let after = numeric_cursor(query.after.as_ref(), "an entry_id")?;
        let allows = |wanted: &Option<Id>, value: &Option<Id>| wanted.is_none() || wanted == value;
        let mut matching = (self.entries.after(after.as_ref()))
            .filter(|(_, record)| fleet.is_none() || record.fleet.as_ref() == fleet)
            .map(|(entry_id, record)| {
                let entry = AuditEntry::builder().entry_id(*entry_id);
                entry.maybe_fleet(record.fleet.clone()).event(decode_event(&record.event)).build()
            })
            .filter(|AuditEntry { event, .. }| {
                query.since.is_none_or(|since| event.at >= since)
                    && allows(&query.area_id, &event.area_id)
                    && allows(&query.courier_id, &event.courier_id)
                    && allows(&query.token, &event.token)
            });
        let items = Vec::from_iter(matching.by_ref().take(page_len(query.limit)));
        let next = matching.next().and(items.last()).map(|last| Id::from(last.entry_id));
        Ok(Page::builder().items(items).maybe_next(next).event_seq(0).build())
    }

    pub(crate) fn of_only(&self, fleet: &Id) -> Self {
        let mut only = Self::default();
        let own = self.entries.iter().filter(|(_, record)| record.fleet.as_ref() == Some(fleet));
        own.for_each(|(entry_id, record)| only.insert(*entry_id, record.clone()));
        only
    }

    fn insert(&mut self, entry_id: u64, record: Arc<AuditRecord>) {
        if let Some(fleet) = &record.fleet {
            *self.len_by_fleet.entry(fleet.clone()).or_default() += record.len();
        }
        self.entries.insert(entry_id, record);
        self.last_id = self.last_id.max(entry_id);
    }

    fn remove(&mut self, entry_id: u64) {
        let Some(record) = self.entries.remove(&entry_id) else { return };
        if let Some(fleet) = &record.fleet {
            match self.len_of(fleet).saturating_sub(record.len()) {
                0 => self.len_by_fleet.remove(fleet),
                rest => self.len_by_fleet.insert(fleet.clone(), rest),
            };
        }
    }
}

impl Engine {
    /// The audit, which is empty unless this is the registry.
    pub fn audit(&self) -> &Audit {
        &self.state.audit
    }

    /// Hands over the events since the last call that belong in the audit.
    #[inline]
    pub fn take_audited(&mut self) -> Vec<AuditedEvent> {
        std::mem::take(&mut self.audited)
    }

    /// Adds the events that the engine of `fleet` has made, or this registry itself, at `now`.
    pub fn add_to_audit(&mut self, now: Now, fleet: Option<&Id>, events: Vec<AuditedEvent>) {
        let audit = &mut self.state.audit;
        for AuditedEvent { fleet: concerned, encoded } in events {
            // A plain count would tell one fleet how much the others are doing.
            let entry_id = (audit.last_id + 1).max(now.wall.unix_ms().max(0) as u64 * 1000);
            let fleet = concerned.or_else(|| fleet.cloned());
            audit.insert(
                entry_id,
                Arc::new(AuditRecord { added_at: now.tick, fleet, event: encoded }),
            );
        }
    }

    /// Takes the couriers whom `fleet` has erased out of that fleet's entries.
    pub fn scrub_audit(&mut self, fleet: &Id, scrubber: &Scrubber) {
        let audit = &mut self.state.audit;
        for (&entry_id, record) in audit.entries.clone().iter() {
            if record.fleet.as_ref() == Some(fleet)
                && let Some(event) = scrubber.event(&record.event)
            {
                audit.remove(entry_id);
                let (added_at, fleet) = (record.added_at, record.fleet.clone());
                audit.insert(entry_id, Arc::new(AuditRecord { added_at, fleet, event }));
                audit.rewrites += 1;
            }
        }
    }

    /// Keeps the event for the audit if it belongs there. Format 1 has no audit.
    #[inline]
    pub(crate) fn offer_to_audit(&mut self, event: &EventRecord) {
        let belongs = matches!(event.by, Actor::Operator { .. })
            || matches!(event.kind, EventKind::Area | EventKind::Fleet | EventKind::Cluster)
            || matches!(event.subject, Subject::Courier { cause: Some(Cause::Erased), .. });
        if belongs && self.state.format > Format::V1 {
            let fleet = match (event.kind, &event.subject) {
                (EventKind::Fleet, Subject::Named { name }) => Some(name.clone()),
                _ => None,
            };
            self.audited.push(AuditedEvent { fleet, encoded: codec::to_vec(event) });
        }
    }

    /// When the oldest entry runs out. None does before the registry has been given its settings.
    #[inline]
    pub(crate) fn audit_deadline(&self) -> Option<Tick> {
        let (_, oldest) = self.state.audit.entries.get_min()?;
        let life = Some(ticks(self.state.settings.remember_audit)).filter(|life| *life > 0)?;
        Some(oldest.added_at + life)
    }

    pub(crate) fn expire_audit(&mut self) {
        while self.audit_deadline().is_some_and(|deadline| deadline <= self.state.now.tick) {
            let (oldest, _) = self.state.audit.entries.get_min().expect("it has a deadline");
            self.state.audit.remove(*oldest);
        }
    }

    pub(crate) fn record_node_change(&mut self, change: &NodeChange) {
        (self.actor, self.token) = (Actor::Caller, change.token.clone());
        let subject = Subject::Named { name: change.node_id.into() };
        self.emit_changes(EventKind::Cluster, change.reason, subject, vec![change.change.clone()]);
    }
}
