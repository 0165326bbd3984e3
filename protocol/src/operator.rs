use macro_rules_attribute::apply;

use crate::derives::{record, request};
use crate::{Actor, Id, Millis, Timestamp};

/// Takes a courier out of a queue or its waitlist, until they have been outside the area.
#[apply(request!)]
pub struct RemoveMember {
    /// The area's id.
    pub area_id: Id,
    /// The id of the courier in the queue.
    #[serde(alias = "driver_id")]
    pub courier_id: Id,
    /// The person or service that gives the command.
    pub author: Id,
    /// Why the author did this.
    pub reason: String,
}

/// Puts a member at another position in its queue, or a waitlisted courier in the waitlist.
#[apply(request!)]
pub struct MoveMember {
    /// The area's id.
    pub area_id: Id,
    /// The id of the courier in the queue.
    #[serde(alias = "driver_id")]
    pub courier_id: Id,
    /// The new position, which is 1 for the head. Any number past the end means the tail.
    pub position: u32,
    /// The person or service that gives the command.
    pub author: Id,
    /// Why the author did this.
    pub reason: String,
}

/// Gives a courier back the place that they last lost in an area, with its `joined_at`.
#[apply(request!)]
pub struct Reinstate {
    /// The area's id.
    pub area_id: Id,
    /// The courier's id.
    #[serde(alias = "driver_id")]
    pub courier_id: Id,
    /// The position, which is 1 for the head. By default it is where that `joined_at` belongs.
    pub position: Option<u32>,
    /// The person or service that gives the command.
    pub author: Id,
    /// Why the author did this.
    pub reason: String,
}

/// Stops joining, expiry and reservation in an area.
#[apply(request!)]
pub struct PauseArea {
    /// The area's id.
    pub area_id: Id,
    /// The person or service that gives the command.
    pub author: Id,
    /// Why the author did this.
    pub reason: String,
    /// Members who drive out keep their places, until `rejoin_s` after the pause has ended.
    #[codec(tag = 1)]
    #[builder(default)]
    #[serde(default)]
    pub keep_places: bool,
}

/// Lets a paused area's queue run again.
#[apply(request!)]
pub struct ResumeArea {
    /// The area's id.
    pub area_id: Id,
    /// The person or service that gives the command.
    pub author: Id,
    /// Why the author did this.
    pub reason: String,
}

/// Lets a courier's next join of an area go ahead of all who joined without a pass.
///
/// It replaces any pass that the courier has for that area.
#[apply(request!)]
pub struct GrantPass {
    /// The area's id.
    pub area_id: Id,
    /// The courier's id.
    #[serde(alias = "driver_id")]
    pub courier_id: Id,
    /// The time that the courier has to come back.
    #[serde(rename = "ttl_s")]
    pub ttl: Millis,
    /// The person or service that grants it.
    pub author: Id,
    /// Why the pass is granted, such as for a short trip.
    pub reason: String,
}

/// Takes back a pass, if it is still unused.
#[apply(request!)]
pub struct RevokePass {
    /// The area's id.
    pub area_id: Id,
    /// The courier's id.
    #[serde(alias = "driver_id")]
    pub courier_id: Id,
    /// The person or service that gives the command.
    pub author: Id,
    /// Why the author did this.
    pub reason: String,
}

/// Stops silence from costing any courier a place, or being reported, until expiry is thawed.
#[apply(request!)]
pub struct FreezeExpiry {
    /// The person or service that gives the command.
    pub author: Id,
    /// Why the author did this.
    pub reason: String,
    /// How long the freeze lasts. Without it, the freeze lasts until expiry is thawed.
    #[serde(rename = "ttl_s")]
    pub ttl: Option<Millis>,
}

/// Ends a freeze. Every courier's silence is counted from here.
#[apply(request!)]
pub struct ThawExpiry {
    /// The person or service that gives the command.
    pub author: Id,
    /// Why the author did this.
    pub reason: String,
}

/// Reads whether expiry is frozen.
#[apply(request!)]
#[derive(Default)]
pub struct GetExpiry {}

/// Whether silence has consequences.
#[apply(record!)]
pub struct Expiry {
    /// Whether expiry is frozen, so that silence has no consequences.
    pub frozen: bool,
    /// Who froze expiry: an operator, or the server when it heard from nobody.
    pub by: Option<Actor>,
    /// When expiry was frozen.
    pub frozen_at: Option<Timestamp>,
    /// When the freeze ends by itself, if it does.
    pub thaws_at: Option<Timestamp>,
}
