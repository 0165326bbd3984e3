//! Events as the engine stores them, and the protocol's events that readers make from those.

pub(crate) mod field_changes;
mod history;
mod recent;

use std::sync::Arc;

use hexrank_protocol::codec::{Codec, Decoder};
use hexrank_protocol::{
    Actor, Cause, Event, EventKind, Events, Evidence, FieldChange, Id, ListEvents, Reason, Status,
    Timestamp,
};

pub(crate) use history::{CourierEvents, History};
pub use recent::RecentEvents;

use crate::Engine;
use crate::checks::page_len;
use crate::storage::Format;

/// One durable change.
#[derive(Codec)]
pub(crate) struct EventRecord {
    /// The kind comes first, so that a reader can pass over an event without decoding the rest.
    pub kind: EventKind,
    pub reason: Reason,
    pub seq: u64,
    pub at: Timestamp,
    pub by: Actor,
    pub subject: Subject,
    #[codec(tag = 1)]
    pub token: Option<Id>,
    #[codec(tag = 2)]
    pub changes: Vec<FieldChange>,
}

/// What an event is about. The fields are as they stand after the change.
#[derive(Codec)]
#[repr(u8)]
pub(crate) enum Subject {
    /// The fleet as a whole.
    Server = 0,
    Courier {
        courier_id: Id,
        status: Status,
        version: u64,
        #[codec(tag = 1)]
        cause: Option<Cause>,
    } = 1,
    CourierWithJobs {
        courier_id: Id,
        jobs: Vec<Id>,
    } = 2,
    /// A courier's pass or kept place.
    CourierInArea {
        courier_id: Id,
        area_id: Id,
        #[codec(tag = 1)]
        grounds: Option<Box<Grounds>>,
    } = 3,
    /// A courier's place in a queue or on its waitlist.
    Place {
        courier_id: Id,
        area_id: Id,
        queue_version: u64,
        position: u32,
        joined_at: Timestamp,
        #[codec(tag = 1)]
        grounds: Option<Box<Grounds>>,
    } = 4,
    /// An offer, or one of its jobs.
    Offer {
        offer_id: u64,
        courier_id: Id,
        area_id: Option<Id>,
        jobs: Vec<Id>,
        #[codec(tag = 1)]
        payload: Option<Arc<str>>,
        #[codec(tag = 2)]
        decline_reason: Option<Arc<str>>,
    } = 5,
    Area {
        area_id: Id,
    } = 6,
    /// A counter, a hold, a fleet or a node.
    Named {
        name: Id,
    } = 7,
    Lease {
        name: Id,
        token: u64,
    } = 8,
    /// A courier at a fence, with the work that the fence was made for.
    #[codec(added)]
    Fence {
        courier_id: Id,
        fence_id: Id,
        offer_id: Option<u64>,
        job_id: Option<Id>,
        cause: Option<Cause>,
        once: bool,
    } = 9,
}

/// What explains the end of a place, beyond its reason.
#[derive(Debug, Clone, Default, PartialEq, Codec)]
pub(crate) struct Grounds {
    pub evidence: Option<Box<Evidence>>,
    pub other_area_id: Option<Id>,
}

impl Subject {
    pub fn courier_id_mut(&mut self) -> Option<&mut Id> {
        match self {
            Self::Courier { courier_id, .. }
            | Self::CourierWithJobs { courier_id, .. }
            | Self::CourierInArea { courier_id, .. }
            | Self::Place { courier_id, .. }
            | Self::Offer { courier_id, .. }
            | Self::Fence { courier_id, .. } => Some(courier_id),
            Self::Server | Self::Area { .. } | Self::Named { .. } | Self::Lease { .. } => None,
        }
    }
}

impl From<EventRecord> for Event {
    fn from(
        EventRecord { kind, reason, seq, at, by, subject, token, changes }: EventRecord,
    ) -> Self {
        let event = Self::builder().seq(seq).at(at).kind(kind).reason(reason).by(by);
        let event = event.maybe_token(token).changes(changes);
        match subject {
            Subject::Server => event.build(),
            Subject::Courier { courier_id, status, version, cause } => event
                .courier_id(courier_id)
                .status(status)
                .version(version)
                .maybe_cause(cause)
                .build(),
            Subject::CourierWithJobs { courier_id, jobs } => {
                event.courier_id(courier_id).jobs(jobs).build()
            }
            Subject::CourierInArea { courier_id, area_id, grounds } => {
                with_grounds(event.courier_id(courier_id).area_id(area_id).build(), grounds)
            }
            Subject::Place { courier_id, area_id, queue_version, position, joined_at, grounds } => {
                let event = event.courier_id(courier_id).area_id(area_id).version(queue_version);
                with_grounds(event.position(position).joined_at(joined_at).build(), grounds)
            }
            Subject::Offer { offer_id, courier_id, area_id, jobs, payload, decline_reason } => {
                event
                    .offer_id(offer_id)
                    .courier_id(courier_id)
                    .maybe_area_id(area_id)
                    .jobs(jobs)
                    .maybe_payload(payload.as_deref())
                    .maybe_decline_reason(decline_reason.as_deref())
                    .build()
            }
            Subject::Fence { courier_id, fence_id, offer_id, job_id, cause, once } => event
                .courier_id(courier_id)
                .fence_id(fence_id)
                .maybe_offer_id(offer_id)
                .jobs(Vec::from_iter(job_id))
                .maybe_cause(cause)
                .once(once)
                .build(),
            Subject::Area { area_id } => event.area_id(area_id).build(),
            Subject::Named { name } => event.name(name).build(),
            Subject::Lease { name, token } => event.name(name).version(token).build(),
        }
    }
}

fn with_grounds(mut event: Event, grounds: Option<Box<Grounds>>) -> Event {
    if let Some(grounds) = grounds {
        (event.evidence, event.other_area_id) = (grounds.evidence, grounds.other_area_id);
    }
    event
}

pub(crate) fn decode_event(bytes: &[u8]) -> Event {
    decode_record(bytes).into()
}

pub(crate) fn decode_record(bytes: &[u8]) -> EventRecord {
    Decoder::strict(bytes).read_whole().expect("the engine has encoded it")
}

impl Engine {
    /// The sequence number of the latest event.
    #[inline]
    pub fn last_event_seq(&self) -> u64 {
        self.state.recent_events.last_seq()
    }

    /// The events that are still kept.
    #[inline]
    pub fn recent_events(&self) -> &RecentEvents {
        &self.state.recent_events
    }

    /// Reads the events that follow a sequence number.
    pub fn list_events(&self, ListEvents { after, limit, kinds, .. }: &ListEvents) -> Events {
        // Looking only at each event's first byte, a search of all the kept ones is still quick.
        let mut is_wanted = [kinds.is_empty(); 1 << u8::BITS];
        kinds.iter().for_each(|kind| is_wanted[*kind as usize] = true);
        let encoded = self.recent_events().encoded_after(*after);
        let events = encoded.filter(|bytes| is_wanted[usize::from(bytes[0])]).map(decode_event);
        Events::builder()
            .events(events.take(page_len(*limit)).collect())
            .missed(self.recent_events().dropped_through().saturating_sub(*after))
            .event_seq(self.last_event_seq())
            .build()
    }

    /// Records an event of the current input.
    pub(crate) fn emit(
        &mut self,
        kind: EventKind,
        reason: Reason,
        subject: Subject,
    ) -> EventRecord {
        self.emit_changes(kind, reason, subject, Vec::new())
    }

    /// Records an event that says which fields have changed. Format 1 has no room for those.
    #[inline]
    pub(crate) fn emit_changes(
        &mut self,
        kind: EventKind,
        reason: Reason,
        subject: Subject,
        changes: Vec<FieldChange>,
    ) -> EventRecord {
        let (seq, at, by) = (self.last_event_seq() + 1, self.event_time, self.actor.clone());
        let token = self.token.as_ref().filter(|_| !matches!(by, Actor::Server)).cloned();
        let changes = if self.state.format > Format::V1 { changes } else { Vec::new() };
        let event = EventRecord { kind, reason, seq, at, by, subject, token, changes };
        self.state.recent_events.push(&event, self.state.settings.event_bytes);
        self.offer_to_audit(&event);
        event
    }
}
