use macro_rules_attribute::apply;

use crate::derives::{names, record, request};
use crate::{Event, Id, Millis, Timestamp};

/// Reads where a courier stands, and why they last left a queue.
#[apply(request!)]
pub struct GetPlace {
    /// The courier's id.
    pub courier_id: Id,
}

/// Where a courier stands.
#[apply(record!)]
pub struct Place {
    /// The courier's id.
    pub courier_id: Id,
    /// What kind of place the courier has, if any.
    pub state: PlaceState,
    /// The area in whose queue the place is.
    pub area_id: Option<Id>,
    /// 1 for the head of the queue or, for a waitlisted courier, of the waitlist.
    pub position: Option<u32>,
    /// The members of that queue, without its waitlist.
    pub queue_length: Option<u32>,
    /// The version that `position` belongs to.
    pub queue_version: Option<u64>,
    /// When the courier arrived.
    pub joined_at: Option<Timestamp>,
    /// The wait to expect. It is absent if the area is paused, or too few have left it lately to tell.
    #[serde(rename = "estimated_wait_s")]
    pub estimated_wait: Option<Millis>,
    /// Reservations declined or left to lapse since joining.
    #[builder(default)]
    pub misses: u32,
    /// Until when reservations pass the courier over.
    pub cooldown_until: Option<Timestamp>,
    /// When a kept place runs out. A freeze or the server's trouble puts it off.
    pub kept_until: Option<Timestamp>,
    /// Unused passes, for any area.
    #[builder(default)]
    pub passes: Vec<Pass>,
    /// The latest `left`, `left_waitlist` or `forfeited` in the courier's history.
    pub last_departure: Option<Box<Event>>,
}

/// What kind of [`Place`] a courier has.
#[apply(names!)]
pub enum PlaceState {
    /// A member, standing in line.
    Waiting = 0,
    /// A member with a live reservation.
    Reserved = 1,
    /// A member beyond the area's margin, with the grace running.
    Leaving = 2,
    /// The courier is waiting for room in a full queue.
    Waitlisted = 3,
    /// The courier fell silent, and can still get the place back.
    Kept = 4,
    /// The courier has no place.
    NotQueued = 5,
}

/// The right to join one queue ahead of its ordinary members, once.
#[apply(record!)]
pub struct Pass {
    /// The area's id.
    pub area_id: Id,
    /// When the pass runs out unless it is used.
    pub expires_at: Timestamp,
}

/// Lists a courier's latest queue events, offers and jobs, oldest first.
#[apply(request!)]
pub struct CourierHistory {
    /// The courier's id.
    pub courier_id: Id,
    /// The `next` of the previous page, which is an event's `seq`.
    pub after: Option<Id>,
    /// The size of the page; 100 if absent.
    pub limit: Option<u32>,
    /// Lists only what has happened in queues, without the other offers and the jobs.
    #[codec(tag = 1)]
    #[builder(default)]
    #[serde(default)]
    pub queues_only: bool,
}

/// Lists what has lately happened to an area and in its queue, oldest first.
#[apply(request!)]
pub struct AreaHistory {
    /// The area's id.
    pub area_id: Id,
    /// The `next` of the previous page, which is an event's `seq`.
    pub after: Option<Id>,
    /// The size of the page; 100 if absent.
    pub limit: Option<u32>,
}
