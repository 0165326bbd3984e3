use macro_rules_attribute::apply;

use crate::derives::{names, record, request};
use crate::{Id, Millis, Timestamp};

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
    /// The version rises with each change of status, offer, jobs, tags or block, and never repeats.
    pub version: u64,
    /// The jobs that the courier has.
    #[builder(default)]
    pub jobs: Vec<Id>,
    /// How many jobs the courier may have at once.
    pub max_jobs: u8,
    /// The live offer.
    pub offer_id: Option<u64>,
    /// The tags last reported.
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
