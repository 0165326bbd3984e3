//! Events as the engine stores them, and the protocol's events that readers make from those.

pub(crate) mod field_changes;
mod history;
mod recent;

use hexrank_protocol::codec::{Codec, Decoder};
use hexrank_protocol::{
    Actor, Event, EventKind, Events, FieldChange, Id, ListEvents, Reason, Status, Timestamp,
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
    } = 1,
    CourierWithJobs {
        courier_id: Id,
        jobs: Vec<Id>,
    } = 2,
    /// A courier's pass or kept place.
    CourierInArea {
        courier_id: Id,
        area_id: Id,
    } = 3,
    /// A courier's place in a queue or on its waitlist.
    Place {
        courier_id: Id,
        area_id: Id,
        queue_version: u64,
        position: u32,
        joined_at: Timestamp,
    } = 4,
    /// An offer, or one of its jobs.
    Offer {
        offer_id: u64,
        courier_id: Id,
        area_id: Option<Id>,
        jobs: Vec<Id>,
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
}

impl From<EventRecord> for Event {
    fn from(
        EventRecord { kind, reason, seq, at, by, subject, token, changes }: EventRecord,
    ) -> Self {
        let event = Self::builder().seq(seq).at(at).kind(kind).reason(reason).by(by);
        let event = event.maybe_token(token).changes(changes);
        match subject {
            Subject::Server => event.build(),
            Subject::Courier { courier_id, status, version } => {
                event.courier_id(courier_id).status(status).version(version).build()
            }
            Subject::CourierWithJobs { courier_id, jobs } => {
                event.courier_id(courier_id).jobs(jobs).build()
            }
            Subject::CourierInArea { courier_id, area_id } => {
                event.courier_id(courier_id).area_id(area_id).build()
            }
            Subject::Place { courier_id, area_id, queue_version, position, joined_at } => event
                .courier_id(courier_id)
                .area_id(area_id)
                .version(queue_version)
                .position(position)
                .joined_at(joined_at)
                .build(),
            Subject::Offer { offer_id, courier_id, area_id, jobs } => event
                .offer_id(offer_id)
                .courier_id(courier_id)
                .maybe_area_id(area_id)
                .jobs(jobs)
                .build(),
            Subject::Area { area_id } => event.area_id(area_id).build(),
            Subject::Named { name } => event.name(name).build(),
            Subject::Lease { name, token } => event.name(name).version(token).build(),
        }
    }
}

pub(crate) fn decode_event(bytes: &[u8]) -> Event {
    Decoder::strict(bytes).read_whole::<EventRecord>().expect("the engine has encoded it").into()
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
