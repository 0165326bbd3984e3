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
    /// The latest `left`, `left_waitlist` or `forfeited` in the courier's history, other than a kept place's running out.
    pub last_departure: Option<Box<Event>>,
    /// Why the courier is in no queue. Only [`GetPlace`] gives this and the next two fields.
    #[codec(tag = 1)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why_not: Option<WhyNot>,
    /// The area in which the courier was last seen, and to which `why_not` refers.
    #[codec(tag = 2)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen_in: Option<Id>,
    /// The courier's fixes that have lately been held back for their speed.
    #[codec(tag = 3)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_back: Option<Box<HeldBack>>,
}

/// Why a courier is in no queue. The last three only ever explain who is left out of a rebuild.
#[apply(names!)]
pub enum WhyNot {
    /// The courier's last position is in no area.
    Outside = 0,
    /// The courier is inside, and will join by staying there.
    Dwelling = 1,
    /// The courier's last fix was too vague or could not be true, or there has been none.
    Inaccurate = 2,
    /// The courier's last ping was older than `heartbeat_s` when it arrived.
    Late = 3,
    /// The courier lacks one of the area's `required_tags`.
    MissingTags = 4,
    /// The courier is offline, on a trip or has a job.
    NotAvailable = 5,
    /// An operator has blocked the courier.
    Blocked = 6,
    /// The courier was removed from the area, and has not been outside it since.
    Barred = 7,
    /// The area is paused.
    Paused = 8,
    /// The courier's pings have stopped.
    Silent = 9,
    /// The courier stands in another area's queue.
    InOtherQueue = 10,
    /// The server does not know the courier.
    NotFound = 11,
    /// The courier has left the queue since the pings that were replayed.
    Departed = 12,
    /// A later server has given a cause that this release does not know.
    #[codec(unknown)]
    #[serde(skip_deserializing)]
    Unknown = 255,
}

/// Fixes that counted only as heartbeats, since they implied more than `pings.max_speed_mps`.
#[apply(record!)]
pub struct HeldBack {
    /// How many there have been, with less than an hour between them.
    pub fixes: u32,
    /// The time of the latest.
    pub event_ts: Timestamp,
    /// Its latitude.
    pub lat: f64,
    /// Its longitude.
    pub lng: f64,
    /// The speed that it implied.
    pub speed_mps: f64,
}

/// What a departure from a queue rests on: a fix, or a silence.
#[apply(record!)]
#[derive(Default)]
pub struct Evidence {
    /// The latitude of the fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lat: Option<f64>,
    /// The longitude of the fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lng: Option<f64>,
    /// The accuracy that came with the fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy_m: Option<f64>,
    /// How far the fix was from the area, to a tenth of a metre.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outside_m: Option<f64>,
    /// For how long the courier had not been heard.
    #[serde(rename = "silent_s", skip_serializing_if = "Option::is_none")]
    pub silent: Option<Millis>,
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
