use macro_rules_attribute::apply;

use crate::derives::{names, record, request};
use crate::{Id, Millis, Timestamp, WhyNot};

/// Gives a queue and its waitlist this order and these times, in one step.
///
/// Whoever is not listed loses their place, unless they are reserved. A listed courier who cannot
/// stand in the queue now is left out.
#[apply(request!)]
pub struct SetQueue {
    /// The area's id.
    pub area_id: Id,
    /// The command is refused unless the queue still has this version.
    pub queue_version: u64,
    /// The couriers from the head on, each once.
    #[builder(into)]
    pub couriers: Vec<ListedCourier>,
    /// The person or service that gives the command.
    pub author: Id,
    /// Why the author did this.
    pub reason: String,
    /// A courier without a place who has been silent for longer is left out. By default it is the
    /// area's `heartbeat_s` and `rejoin_s` together.
    #[serde(rename = "max_silence_s")]
    pub max_silence: Option<Millis>,
    /// Only says what would change.
    #[builder(default)]
    #[serde(default)]
    pub dry_run: bool,
}

/// One courier of a [`SetQueue`].
#[apply(request!)]
pub struct ListedCourier {
    /// The courier's id.
    #[serde(alias = "driver_id")]
    pub courier_id: Id,
    /// When the courier counts as having arrived.
    pub joined_at: Timestamp,
}

/// The answer to [`SetQueue`].
#[apply(record!)]
pub struct QueueChanges {
    /// The area's id.
    pub area_id: Id,
    /// The queue's version afterwards.
    pub queue_version: u64,
    /// How many couriers the queue and its waitlist have afterwards.
    pub length: u32,
    /// The couriers who come or move, in their new order, and then those who go or are left out.
    pub changes: Vec<PlaceChange>,
}

/// What a [`SetQueue`] does to one courier. Positions count on from the queue into its waitlist.
#[apply(record!)]
pub struct PlaceChange {
    /// The courier's id.
    pub courier_id: Id,
    /// What happens to the courier.
    pub change: PlaceChangeKind,
    /// The position before.
    pub from: Option<u32>,
    /// The position afterwards.
    pub to: Option<u32>,
    /// The courier's time of arrival afterwards.
    pub joined_at: Option<Timestamp>,
    /// Why a listed courier is left out.
    pub why_not: Option<WhyNot>,
}

/// The kind of a [`PlaceChange`].
#[apply(names!)]
pub enum PlaceChangeKind {
    /// The courier gets another position or another `joined_at`.
    Moves = 0,
    /// The courier had no place, and gets one.
    Comes = 1,
    /// The courier is not listed, and loses their place.
    Goes = 2,
    /// The courier is listed, but cannot have a place now.
    LeftOut = 3,
    /// A later server has sent a kind that this release does not know.
    #[codec(unknown)]
    #[serde(skip_deserializing)]
    Unknown = 255,
}
