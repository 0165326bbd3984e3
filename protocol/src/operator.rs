use macro_rules_attribute::apply;

use crate::derives::{record, request};
use crate::{Actor, Id, Millis, Timestamp};

/// Takes a courier out of a queue or its waitlist, until they have been outside the area.
#[apply(request!)]
pub struct RemoveMember {
    /// The area.
    pub area_id: Id,
    /// The member.
    #[serde(alias = "driver_id")]
    pub courier_id: Id,
    /// Who asks for it.
    pub author: Id,
    /// Why.
    pub reason: String,
}

/// Puts a member at another position in its queue, or a waitlisted courier in the waitlist.
#[apply(request!)]
pub struct MoveMember {
    /// The area.
    pub area_id: Id,
    /// The member.
    #[serde(alias = "driver_id")]
    pub courier_id: Id,
    /// 1 for the head. Any number past the end means the tail.
    pub position: u32,
    /// Who asks for it.
    pub author: Id,
    /// Why.
    pub reason: String,
}

/// Stops joining, expiry and reservation in an area.
#[apply(request!)]
pub struct PauseArea {
    /// The area.
    pub area_id: Id,
    /// Who asks for it.
    pub author: Id,
    /// Why.
    pub reason: String,
}

/// Lets a paused area's queue run again.
#[apply(request!)]
pub struct ResumeArea {
    /// The area.
    pub area_id: Id,
    /// Who asks for it.
    pub author: Id,
    /// Why.
    pub reason: String,
}

/// Lets a courier's next join of an area go ahead of all who joined without a pass.
///
/// It replaces any pass that the courier has for that area.
#[apply(request!)]
pub struct GrantPass {
    /// The area.
    pub area_id: Id,
    /// The courier.
    #[serde(alias = "driver_id")]
    pub courier_id: Id,
    /// The time that the courier has to come back.
    #[serde(rename = "ttl_s")]
    pub ttl: Millis,
    /// The person or service that grants it.
    pub author: Id,
    /// Why, such as a short trip.
    pub reason: String,
}

/// Takes back a pass, if it is still unused.
#[apply(request!)]
pub struct RevokePass {
    /// The area.
    pub area_id: Id,
    /// The courier.
    #[serde(alias = "driver_id")]
    pub courier_id: Id,
    /// Who asks for it.
    pub author: Id,
    /// Why.
    pub reason: String,
}

/// Stops silence from costing any courier a place, or being reported, until expiry is thawed.
#[apply(request!)]
pub struct FreezeExpiry {
    /// Who asks for it.
    pub author: Id,
    /// Why.
    pub reason: String,
    /// How long it lasts; until thawed if absent.
    #[serde(rename = "ttl_s")]
    pub ttl: Option<Millis>,
}

/// Ends a freeze. Every courier's silence is counted from here.
#[apply(request!)]
pub struct ThawExpiry {
    /// Who asks for it.
    pub author: Id,
    /// Why.
    pub reason: String,
}

/// Reads whether expiry is frozen.
#[apply(request!)]
#[derive(Default)]
pub struct GetExpiry {}

/// Whether silence has consequences.
#[apply(record!)]
pub struct Expiry {
    /// True while it has none.
    pub frozen: bool,
    /// Who froze it: an operator, or the server on hearing from nobody.
    pub by: Option<Actor>,
    /// When.
    pub frozen_at: Option<Timestamp>,
    /// When it thaws by itself.
    pub thaws_at: Option<Timestamp>,
}
