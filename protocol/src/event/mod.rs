mod json;

use macro_rules_attribute::apply;

use crate::derives::{choice, names, record, request};
use crate::{Evidence, Id, Millis, Status, Timestamp};

/// One durable change. Which of the optional fields it has depends on its kind.
#[apply(record!)]
#[serde(into = "json::EventJson", from = "json::EventJson")]
pub struct Event {
    /// The event's number. Events count from 1 without gaps.
    pub seq: u64,
    /// The `event_ts` of the ping behind it, the deadline that passed, or else the server's clock.
    pub at: Timestamp,
    /// What changed.
    #[serde(rename = "type")]
    pub kind: EventKind,
    /// Why the event happened.
    pub reason: Reason,
    /// Who caused the event. In JSON it also has `token`, the name of the caller's token.
    pub by: Actor,
    /// The courier concerned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub courier_id: Option<Id>,
    /// The area concerned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub area_id: Option<Id>,
    /// The offer concerned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offer_id: Option<u64>,
    /// The jobs concerned.
    #[builder(default)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<Id>,
    /// The hold, counter, lease, fleet or node concerned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Id>,
    /// The courier's status afterwards, in a `courier` event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    /// The courier's version, the queue's version or the lease's token afterwards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    /// The position in the queue or waitlist that the courier took, holds or gave up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<u32>,
    /// When the courier arrived in the queue or on the waitlist.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub joined_at: Option<Timestamp>,
    /// The name of the token behind the ping or the command. In JSON it is `by.token`.
    #[codec(tag = 1)]
    #[serde(skip)]
    pub token: Option<Id>,
    /// The fields of the area, the fleet or the node that were changed or deleted.
    #[codec(tag = 2)]
    #[builder(default)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<FieldChange>,
    /// The fence concerned.
    #[codec(tag = 3)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fence_id: Option<Id>,
    /// What ended a stay in a fence, if the courier did not move out. An erasure's own event has it too.
    #[codec(tag = 4)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// The fence has ended with this event, and so no `exited` follows.
    #[codec(tag = 5)]
    #[builder(default)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub once: bool,
    /// The payload of an offer that has just been made. In Rust and on the binary protocol it is the text of its JSON.
    #[codec(tag = 6)]
    #[serde(default, skip_serializing_if = "Option::is_none", with = "crate::embedded_json")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
    pub payload: Option<String>,
    /// Why the offer was declined, if the caller said so.
    #[codec(tag = 7)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decline_reason: Option<String>,
    /// The fix or the silence for which a member left.
    #[codec(tag = 8)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Box<Evidence>>,
    /// The area whose queue the courier has joined in place of this one.
    #[codec(tag = 9)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_area_id: Option<Id>,
}

/// One field's value before and after a change.
#[apply(record!)]
pub struct FieldChange {
    /// The field's path, such as `policy.dwell_s`.
    pub field: String,
    /// The value before, if it had one. In Rust and on the binary protocol it is the text of its JSON.
    #[serde(default, with = "crate::embedded_json")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
    pub from: Option<String>,
    /// The value afterwards, in the same form.
    #[serde(default, with = "crate::embedded_json")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
    pub to: Option<String>,
}

/// What an [`Event`] is about.
#[apply(names!)]
pub enum EventKind {
    /// A courier's version rose.
    Courier = 0,
    /// A courier with jobs went offline or fell silent.
    CourierLost = 1,
    /// A courier joined a queue.
    Joined = 2,
    /// A courier left a queue.
    Left = 3,
    /// A courier in a queue or waitlist went beyond the margin, came back, or was moved.
    Member = 4,
    /// An offer was made or ended.
    Offer = 5,
    /// A job ended.
    Job = 6,
    /// A hold was placed, confirmed or ended.
    Hold = 7,
    /// A counter was set, raised, reconciled or deleted.
    Counter = 8,
    /// A lease was granted, renewed or ended.
    Lease = 9,
    /// An area was created, replaced, paused, resumed or deleted.
    Area = 10,
    /// A courier found a queue full, and went on its waitlist.
    Waitlisted = 11,
    /// A courier left a waitlist without being admitted.
    LeftWaitlist = 12,
    /// A priority pass was granted or ended.
    Pass = 13,
    /// Expiry was frozen or thawed.
    Expiry = 14,
    /// A courier lost a place that was still being kept for it.
    Forfeited = 15,
    /// A fleet was created, changed, restored or deleted. Only the audit has this kind.
    #[codec(added)]
    Fleet = 16,
    /// A node was added, removed or made the leader. Only the audit has this kind.
    #[codec(added)]
    Cluster = 17,
    /// A courier entered a fence, left one or passed through one.
    #[codec(added)]
    Fence = 18,
    /// A later server has sent a kind that this release does not know. Subscriptions leave it out.
    #[codec(unknown)]
    #[serde(skip_deserializing)]
    Unknown = 255,
}

/// Why an [`Event`] happened.
#[apply(names!)]
pub enum Reason {
    /// The courier, area, counter, hold, lease or pass was created.
    Created = 0,
    /// The record was set, raised or replaced.
    Changed = 1,
    /// The record was deleted, or the courier was forgotten or erased.
    Deleted = 2,
    /// A deadline passed, or the courier fell silent.
    Expired = 3,
    /// A ping reported a new status or new tags.
    Reported = 4,
    /// An operator blocked the courier.
    Blocked = 5,
    /// The block ended.
    Unblocked = 6,
    /// The courier dwelt in the area for long enough.
    Dwelled = 7,
    /// The courier came back to a place lost to silence, or the fleet was made from a backup.
    Restored = 8,
    /// The member went beyond the margin.
    Leaving = 9,
    /// The member came back within the grace.
    Returned = 10,
    /// The member moved away.
    LeftArea = 11,
    /// The courier went offline.
    Offline = 12,
    /// The member went on a trip or accepted an offer.
    Matched = 13,
    /// The member was blocked, or lacks a required tag.
    Ineligible = 14,
    /// An operator removed or moved the member.
    Manual = 15,
    /// The area was deleted.
    AreaRemoved = 16,
    /// An offer was made.
    Offered = 17,
    /// The offer was accepted.
    Accepted = 18,
    /// The offer was declined.
    Declined = 19,
    /// The offer was cancelled, or the pass revoked.
    Cancelled = 20,
    /// The offer was withdrawn.
    Withdrawn = 21,
    /// The job was completed.
    Completed = 22,
    /// The job, hold or lease was released.
    Released = 23,
    /// The hold was confirmed.
    Confirmed = 24,
    /// The hold was consumed, or the pass used.
    Consumed = 25,
    /// The counter was reconciled.
    Reconciled = 26,
    /// The lease was renewed.
    Renewed = 27,
    /// The courier dwelt in the area, and had a pass.
    WithPass = 28,
    /// There was room for the first on the waitlist.
    Admitted = 29,
    /// The member declined a reservation or let it lapse, and was moved back or removed.
    Missed = 30,
    /// An operator paused the area.
    Paused = 31,
    /// An operator resumed the area.
    Resumed = 32,
    /// Expiry was frozen.
    Frozen = 33,
    /// The freeze ended.
    Thawed = 34,
    /// The courier came into the fence, and has stayed for its dwell.
    #[codec(added)]
    Entered = 35,
    /// The courier is no longer inside the fence.
    #[codec(added)]
    Exited = 36,
    /// The straight path between two of the courier's pings passed through the fence.
    #[codec(added)]
    Crossed = 37,
    /// The member dwelt in an overlapping area that wins over their own.
    #[codec(added)]
    TakenOver = 38,
    /// An operator gave a lost place back.
    #[codec(added)]
    Reinstated = 39,
    /// An operator set the whole queue.
    #[codec(added)]
    Rebuilt = 40,
    /// A later server has given a reason that this release does not know.
    #[codec(unknown)]
    #[serde(skip_deserializing)]
    Unknown = 255,
}

/// Why a courier who has not moved out of a fence no longer counts as inside.
#[apply(names!)]
pub enum Cause {
    /// The courier has not pinged for as long as a position lasts.
    Silent = 0,
    /// The courier was erased.
    Erased = 1,
    /// The courier lost a tag that the fence asks for.
    Ineligible = 2,
    /// The fence was replaced by a different one.
    Changed = 3,
    /// The fence was deleted.
    Deleted = 4,
    /// The fence's life ran out.
    Expired = 5,
    /// The job or the trip that the fence was made for has ended.
    JobEnded = 6,
    /// A later server has given a cause that this release does not know.
    #[codec(unknown)]
    #[serde(skip_deserializing)]
    Unknown = 255,
}

/// Who caused an [`Event`].
#[apply(choice!)]
#[serde(tag = "actor")]
pub enum Actor {
    /// The server, at a deadline.
    Server = 0,
    /// A ping.
    Ping {
        /// The ping's `event_id`.
        #[serde(skip_serializing_if = "Option::is_none")]
        event_id: Option<Id>,
    } = 1,
    /// A command.
    Caller = 2,
    /// A command that names its author.
    Operator {
        /// The person or service that gave the command.
        author: Id,
        /// The reason that they gave.
        note: String,
    } = 3,
    /// A later server has named an actor that this release does not know.
    #[codec(unknown)]
    #[serde(skip_deserializing)]
    Unknown = 255,
}

/// Reads the events that follow a sequence number.
#[apply(request!)]
#[derive(Default)]
pub struct ListEvents {
    /// The last event already seen, or the `event_seq` of a list; 0 for all that are kept.
    #[builder(default)]
    #[serde(default)]
    pub after: u64,
    /// How many to return at most; 100 if absent.
    pub limit: Option<u32>,
    /// Only events of these kinds; events of every kind if it is empty.
    #[codec(tag = 1)]
    #[builder(default, into)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kinds: Vec<EventKind>,
}

/// The answer to [`ListEvents`].
#[apply(record!)]
pub struct Events {
    /// The events, oldest first.
    pub events: Vec<Event>,
    /// How many events between `after` and the first of these are no longer kept.
    pub missed: u64,
    /// The server's latest event.
    pub event_seq: u64,
}

/// Which events a subscriber wants. An event must match one item of each list that is not empty.
#[apply(request!)]
#[derive(Default)]
#[serde(default)]
pub struct EventFilter {
    /// The kinds of event that are wanted.
    #[builder(default, into)]
    pub kinds: Vec<EventKind>,
    /// The areas whose events are wanted.
    #[builder(default, into)]
    pub area_ids: Vec<Id>,
    /// The couriers whose events are wanted.
    #[builder(default, into)]
    pub courier_ids: Vec<Id>,
    /// The fences whose events are wanted.
    #[codec(tag = 1)]
    #[builder(default, into)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fence_ids: Vec<Id>,
}

impl EventFilter {
    /// Whether the event passes.
    pub fn matches(&self, event: &Event) -> bool {
        fn allows<T: PartialEq>(wanted: &[T], value: Option<&T>) -> bool {
            wanted.is_empty() || value.is_some_and(|value| wanted.contains(value))
        }
        allows(&self.kinds, Some(&event.kind))
            && allows(&self.area_ids, event.area_id.as_ref())
            && allows(&self.courier_ids, event.courier_id.as_ref())
            && allows(&self.fence_ids, event.fence_id.as_ref())
    }
}

/// One step of a subscription: it is answered when there are matching events, or after `wait`.
#[apply(request!)]
pub struct AwaitEvents {
    /// The `cursor` of the last answer, or an event's `seq`; the latest event if absent.
    pub after: Option<u64>,
    /// Which events count.
    #[builder(default)]
    #[serde(default)]
    pub filter: EventFilter,
    /// How many to return at most, up to 1,000; 100 if absent.
    pub limit: Option<u32>,
    /// How long the server may wait for a matching event, up to a minute.
    #[serde(rename = "wait_s")]
    pub wait: Millis,
}

/// The answer to [`AwaitEvents`].
#[apply(record!)]
pub struct EventBatch {
    /// The matching events, oldest first. There may be none.
    pub events: Vec<Event>,
    /// How many events before these, matching or not, are no longer kept.
    pub missed: u64,
    /// The `after` to ask with next.
    pub cursor: u64,
}
