use macro_rules_attribute::apply;

use crate::derives::{names, record, request};
use crate::{Amounts, Condition, Id, LeaseGuard, Millis, Timestamp};

/// A stretch of an area's queue, as of one `queue_version`.
#[apply(record!)]
pub struct Queue {
    /// The area's id.
    pub area_id: Id,
    /// The version rises with every change to what a read shows, and never falls.
    pub queue_version: u64,
    /// When the server read the queue.
    pub generated_at: Timestamp,
    /// The length of the whole queue.
    pub queue_length: u32,
    /// How many more couriers are waiting for room in the queue.
    #[builder(default)]
    pub waitlist_length: u32,
    /// The members asked for, in order.
    pub couriers: Vec<Member>,
}

/// A courier in a queue.
#[apply(record!)]
pub struct Member {
    /// The courier's id.
    pub courier_id: Id,
    /// The member's position, which is 1 for the head.
    pub position: u32,
    /// The `event_ts` of the fix with which the courier joined the queue or its waitlist.
    pub joined_at: Timestamp,
    /// What the member is doing.
    pub state: MemberState,
    /// Whether the member joined with a priority pass.
    #[builder(default)]
    pub with_pass: bool,
}

/// What a member of a queue is doing.
#[apply(names!)]
pub enum MemberState {
    /// The member is waiting for an offer.
    Waiting = 0,
    /// The member has a live reservation.
    Reserved = 1,
    /// The member is beyond the area's margin, and the grace is running.
    Leaving = 2,
}

/// Reads an area's queue.
#[apply(request!)]
pub struct ReadQueue {
    /// The area's id.
    pub area_id: Id,
    /// How many members to return at most; 100 if absent.
    pub limit: Option<u32>,
    /// How many to skip from the head.
    #[builder(default)]
    #[serde(default)]
    pub offset: u32,
    /// Return those on the waitlist instead of the members.
    #[builder(default)]
    #[serde(default)]
    pub waitlist: bool,
}

/// Reads a page of a queue, such that all pages show one version however the queue moves.
///
/// The server holds that version for a minute after each page.
#[apply(request!)]
pub struct ExportQueue {
    /// The area's id.
    pub area_id: Id,
    /// The `queue_version` of the first page. It is absent when asking for the first page.
    pub queue_version: Option<u64>,
    /// How many members to return at most; 100 if absent.
    pub limit: Option<u32>,
    /// How many to skip from the head.
    #[builder(default)]
    #[serde(default)]
    pub offset: u32,
    /// Return those on the waitlist instead of the members.
    #[builder(default)]
    #[serde(default)]
    pub waitlist: bool,
}

/// Makes an offer to the first waiting member who matches, and is not cooling down or excluded.
#[apply(request!)]
pub struct ReserveNext {
    /// The area's id.
    pub area_id: Id,
    /// Couriers to pass over.
    #[builder(default, into)]
    #[serde(default)]
    pub exclude: Vec<Id>,
    /// The tags that the member must all have.
    #[builder(default, into)]
    #[serde(default)]
    pub tags: Vec<Id>,
    /// Up to three jobs.
    #[builder(default, into)]
    #[serde(default)]
    pub jobs: Vec<Id>,
    /// The life of the reservation; the area's `reservation_s` if absent.
    #[serde(rename = "ttl_s")]
    pub ttl: Option<Millis>,
    /// Refuse unless the chosen courier has this version.
    pub expected_version: Option<u64>,
    /// Refuse unless this lease is still held under this token.
    pub lease: Option<LeaseGuard>,
    /// Capacity to hold with the offer.
    #[builder(default, into)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(value_type = std::collections::BTreeMap<String, u64>))]
    pub capacity: Amounts,
    /// The member must have at least one of these tags, if any are given.
    #[codec(tag = 1)]
    #[builder(default, into)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub any_tags: Vec<Id>,
    /// The member must have none of these tags.
    #[codec(tag = 2)]
    #[builder(default, into)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_tags: Vec<Id>,
    /// Conditions on attributes, such as `seats>=4`, which must all hold. Outside Rust this is `where`.
    #[codec(tag = 3)]
    #[builder(default, into)]
    #[serde(rename = "where", default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<String>))]
    pub conditions: Vec<Condition>,
    /// Any JSON value of up to 4,096 bytes, which is shown with the offer. In Rust and on the binary protocol it is the text of its JSON.
    #[codec(tag = 4)]
    #[serde(default, skip_serializing_if = "Option::is_none", with = "crate::embedded_json")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
    pub payload: Option<String>,
}

/// The answer to [`ReserveNext`].
#[apply(record!)]
pub struct Reservation {
    /// The area's id.
    pub area_id: Id,
    /// The queue's version with the reservation in it.
    pub queue_version: u64,
    /// Who was reserved.
    pub courier_id: Id,
    /// The offer to accept, decline or cancel.
    pub offer_id: u64,
    /// When the offer lapses.
    pub reservation_expires_at: Timestamp,
}
