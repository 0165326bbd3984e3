use std::collections::BTreeMap;

use macro_rules_attribute::apply;

use crate::derives::{names, record, request};
use crate::{AttributeValue, Id, Millis, Timestamp};

/// What a courier is doing apart from offers and jobs, from most to least available.
#[apply(names!)]
#[derive(PartialOrd, Ord, Default)]
pub enum BaseStatus {
    /// The courier is open to offers.
    #[default]
    Available = 0,
    /// The courier is on work that was booked elsewhere.
    OnTrip = 1,
    /// The courier is not working.
    Offline = 2,
}

/// The status that reads show. Jobs hide an offer, and either hides the base status.
#[apply(names!)]
#[derive(PartialOrd, Ord)]
pub enum Status {
    /// The courier is open to offers.
    Available = 0,
    /// The courier is on work that was booked elsewhere.
    OnTrip = 1,
    /// The courier is not working.
    Offline = 2,
    /// The courier has a live offer and no jobs.
    Offered = 3,
    /// The courier has jobs.
    Assigned = 4,
}

impl Status {
    /// Every status, for a search that leaves none out.
    pub const ALL: &[Self] =
        &[Self::Available, Self::OnTrip, Self::Offline, Self::Offered, Self::Assigned];
}

impl From<BaseStatus> for Status {
    fn from(base: BaseStatus) -> Self {
        match base {
            BaseStatus::Available => Self::Available,
            BaseStatus::OnTrip => Self::OnTrip,
            BaseStatus::Offline => Self::Offline,
        }
    }
}

/// A courier's record.
#[apply(record!)]
pub struct Courier {
    /// The courier whose record this is.
    pub courier_id: Id,
    /// The status shown.
    pub status: Status,
    /// The status beneath any offer or jobs.
    pub base_status: BaseStatus,
    /// The version rises with each change of status, offer, jobs, tags, attributes or block, and never repeats.
    pub version: u64,
    /// The jobs that the courier has.
    #[builder(default)]
    pub jobs: Vec<Id>,
    /// How many jobs the courier may have at once.
    pub max_jobs: u8,
    /// The live offer.
    pub offer_id: Option<u64>,
    /// The tags that were last reported or set.
    #[builder(default)]
    pub tags: Vec<Id>,
    /// The area in whose queue the courier stands.
    pub area_id: Option<Id>,
    /// An operator's block.
    pub block: Option<Box<Block>>,
    /// The position, while it is visible. Replies to commands leave it out.
    pub position: Option<Fix>,
    /// The `event_ts` of the last applied ping. Replies to commands leave it out.
    pub last_ping_at: Option<Timestamp>,
    /// What [`UpdateCourier`] has set, by name.
    #[codec(tag = 1)]
    #[builder(default)]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, AttributeValue>))]
    pub attributes: BTreeMap<Id, AttributeValue>,
}

/// A position and its age.
#[apply(record!)]
#[derive(Copy)]
pub struct Fix {
    /// The latitude, in degrees.
    pub lat: f64,
    /// The longitude, in degrees.
    pub lng: f64,
    /// The time since the position was taken, or since it arrived if that is longer.
    pub age_ms: u64,
    /// The direction of travel in degrees, clockwise from north, if the ping gave it.
    #[codec(tag = 1)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heading_deg: Option<f64>,
    /// The speed in metres a second, if the ping gave it.
    #[codec(tag = 2)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speed_mps: Option<f64>,
}

/// An operator's bar on a courier's searches, offers and queues.
#[apply(record!)]
pub struct Block {
    /// The person or service that set the block.
    pub author: Id,
    /// Why the author did this.
    pub reason: String,
    /// When the block ends by itself, if it does.
    pub expires_at: Option<Timestamp>,
}

/// Reads a courier's record.
#[apply(request!)]
pub struct GetCourier {
    /// The courier's id.
    pub courier_id: Id,
}

/// Sets the base status by compare-and-set. At least one expectation must be given.
#[apply(request!)]
pub struct SetStatus {
    /// The courier's id.
    #[serde(alias = "driver_id")]
    pub courier_id: Id,
    /// The new base status.
    pub status: BaseStatus,
    /// Refuse unless the courier has this version.
    pub expected_version: Option<u64>,
    /// Refuse unless the courier shows this status.
    pub expected_status: Option<Status>,
}

/// Sets a courier's tags, attributes or base status, and creates the courier if it is new. What is
/// absent is unchanged.
///
/// It carries no time, so it makes no ping stale and no ping makes it so.
#[apply(request!)]
pub struct UpdateCourier {
    /// The courier's id.
    #[serde(alias = "driver_id")]
    pub courier_id: Id,
    /// All of the courier's tags, replacing the earlier ones.
    #[builder(into)]
    pub tags: Option<Vec<Id>>,
    /// The attributes to set. A name without a value removes that attribute.
    #[builder(default, into)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub attributes: BTreeMap<Id, Option<AttributeValue>>,
    /// The new base status.
    pub status: Option<BaseStatus>,
    /// Refuse unless the courier exists and has this version.
    pub expected_version: Option<u64>,
}

/// Removes a courier from every read at once, and from everything that the server keeps soon after.
///
/// It also takes the id of a courier who has been forgotten, since old events may still name it.
#[apply(request!)]
pub struct EraseCourier {
    /// The courier's id.
    pub courier_id: Id,
    /// Release the courier's jobs and end its trip. Without this, having either refuses the command.
    #[builder(default)]
    #[serde(default)]
    pub force: bool,
}

/// The answer to [`EraseCourier`].
#[apply(record!)]
pub struct Erasure {
    /// The courier's id.
    pub courier_id: Id,
    /// Whether the courier had a record. Its traces are removed either way.
    pub was_known: bool,
}

impl Erasure {
    /// What stands in place of an erased courier's id in the events and records that are kept.
    pub const PLACEHOLDER: &str = "(erased)";
}

/// Lists the tags that any courier has, in alphabetical order.
#[apply(request!)]
#[derive(Default)]
pub struct ListTags {
    /// The `next` of the previous page, or absent for the first page.
    pub after: Option<Id>,
    /// The size of the page; 100 if absent.
    pub limit: Option<u32>,
}

/// A tag that is in use.
#[apply(record!)]
pub struct Tag {
    /// The tag's name.
    pub name: Id,
    /// How many couriers have the tag.
    pub couriers: u32,
}

/// Sets how many jobs a courier may have at once. Lowering it takes no job away.
#[apply(request!)]
pub struct SetMaxJobs {
    /// The courier's id.
    pub courier_id: Id,
    /// The new number of jobs, from 1 to 255.
    pub max_jobs: u8,
}

/// Takes a courier out of dispatch altogether, replacing any earlier block.
#[apply(request!)]
pub struct BlockCourier {
    /// The courier's id.
    pub courier_id: Id,
    /// The person or service that gives the command.
    pub author: Id,
    /// Why the author did this.
    pub reason: String,
    /// How long the block lasts. Without it, the block lasts until it is lifted.
    #[serde(rename = "ttl_s")]
    pub ttl: Option<Millis>,
}

/// Lifts a block.
#[apply(request!)]
pub struct UnblockCourier {
    /// The courier's id.
    pub courier_id: Id,
    /// The person or service that gives the command.
    pub author: Id,
}
