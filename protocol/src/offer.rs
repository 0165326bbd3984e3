use macro_rules_attribute::apply;

use crate::derives::{names, record, request};
use crate::{Amounts, Filter, Geofence, Id, LeaseGuard, Millis, Timestamp};

/// Offers work to one courier. It takes effect whole, or is refused with the condition that failed.
#[apply(request!)]
pub struct MakeOffer {
    /// The courier's id.
    #[serde(alias = "driver_id")]
    pub courier_id: Id,
    /// Up to three jobs. With none, accepting sets the courier `on_trip`.
    #[builder(default, into)]
    #[serde(default)]
    pub jobs: Vec<Id>,
    /// The life of the offer; the server's default if absent.
    #[serde(rename = "ttl_s")]
    pub ttl: Option<Millis>,
    /// Refuse unless the courier has this version.
    pub expected_version: Option<u64>,
    /// Refuse unless this lease is still held under this token.
    pub lease: Option<LeaseGuard>,
    /// Capacity to hold with the offer.
    #[builder(default, into)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(value_type = std::collections::BTreeMap<String, u64>))]
    pub capacity: Amounts,
    /// Any JSON value of up to 4,096 bytes, which is shown with the offer. In Rust and on the binary protocol it is the text of its JSON.
    #[codec(tag = 1)]
    #[serde(default, skip_serializing_if = "Option::is_none", with = "crate::embedded_json")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
    pub payload: Option<String>,
}

/// Finds the nearest couriers who can take an offer and makes it to them, in one step.
///
/// With a `count` above 1 each of that many gets an offer of their own for the same jobs, and the
/// first to accept ends the others. Their capacity is held once.
///
/// Where a queue serves the pickup and has somebody free, its head alone is reserved instead.
#[apply(request!)]
pub struct OfferNearest {
    /// The latitude of the pickup.
    pub lat: f64,
    /// The longitude of the pickup.
    pub lng: f64,
    /// How far to look.
    pub radius_m: f64,
    /// The most couriers who get an offer, from 1 to 16; 1 if absent.
    pub count: Option<u8>,
    /// Which couriers count.
    #[builder(default)]
    #[serde(default)]
    pub filter: Filter,
    /// Couriers to pass over.
    #[builder(default, into)]
    #[serde(default)]
    pub exclude: Vec<Id>,
    /// Up to three jobs.
    #[builder(default, into)]
    #[serde(default)]
    pub jobs: Vec<Id>,
    /// The life of the offers; the server's default if absent.
    #[serde(rename = "ttl_s")]
    pub ttl: Option<Millis>,
    /// Refuse unless this lease is still held under this token.
    pub lease: Option<LeaseGuard>,
    /// Capacity to hold until the last of the offers ends.
    #[builder(default, into)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(value_type = std::collections::BTreeMap<String, u64>))]
    pub capacity: Amounts,
    /// Any JSON value of up to 4,096 bytes, which is shown with the offer. In Rust and on the binary protocol it is the text of its JSON.
    #[codec(tag = 1)]
    #[serde(default, skip_serializing_if = "Option::is_none", with = "crate::embedded_json")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
    pub payload: Option<String>,
}

/// The answer to [`OfferNearest`].
#[apply(record!)]
pub struct NearestOffers {
    /// The offer to the nearest courier.
    #[serde(flatten)]
    pub nearest: OfferMade,
    /// The offers to the other couriers, nearer ones first.
    pub others: Vec<OfferMade>,
    /// The area, if the offer is a reservation from its queue.
    pub area_id: Option<Id>,
    /// When the offers lapse unless they are answered.
    pub expires_at: Timestamp,
}

/// One of the offers that [`OfferNearest`] made.
#[apply(record!)]
pub struct OfferMade {
    /// The offer to accept, decline or cancel.
    pub offer_id: u64,
    /// The courier to whom the offer was made.
    pub courier_id: Id,
    /// How far the courier was from the pickup. Absent only for a member with no position.
    pub distance_m: Option<f64>,
}

/// An offer's record.
#[apply(record!)]
pub struct Offer {
    /// The offer's id, which is higher than that of any earlier offer.
    pub offer_id: u64,
    /// The courier to whom the offer was made.
    pub courier_id: Id,
    /// What was offered.
    pub jobs: Vec<Id>,
    /// What became of the offer.
    pub state: OfferState,
    /// The area, if it is a reservation.
    pub area_id: Option<Id>,
    /// The capacity that the offer took.
    #[cfg_attr(feature = "openapi", schema(value_type = std::collections::BTreeMap<String, u64>))]
    pub capacity: Amounts,
    /// When the offer lapses unless it is answered.
    pub expires_at: Timestamp,
    /// The payload that the offer was made with. In Rust and on the binary protocol it is the text of its JSON.
    #[codec(tag = 1)]
    #[serde(default, skip_serializing_if = "Option::is_none", with = "crate::embedded_json")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
    pub payload: Option<String>,
    /// Why the offer was declined, if the caller said so.
    #[codec(tag = 2)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decline_reason: Option<String>,
}

/// What became of an offer. Every state but `live` is final.
#[apply(names!)]
pub enum OfferState {
    /// The offer has not been answered yet.
    Live = 0,
    /// The courier took the offer.
    Accepted = 1,
    /// The courier turned the offer down.
    Declined = 2,
    /// The dispatcher took the offer back.
    Cancelled = 3,
    /// The offer was not answered in time.
    Expired = 4,
    /// The courier stopped being available or left the queue that it was reserved from, or
    /// another courier accepted the same jobs first.
    Withdrawn = 5,
}

/// Accepts a live offer, giving the courier its jobs.
#[apply(request!)]
pub struct AcceptOffer {
    /// The offer's id.
    pub offer_id: u64,
    /// Fences to make for the offer's courier. They end with the offer's work, or with their `job_id`.
    #[codec(tag = 1)]
    #[builder(default, into)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fences: Vec<Geofence>,
}

/// Declines a live offer for the courier.
#[apply(request!)]
pub struct DeclineOffer {
    /// The offer's id.
    pub offer_id: u64,
    /// Why the courier declines.
    #[codec(tag = 1)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// Takes a live offer back.
#[apply(request!)]
pub struct CancelOffer {
    /// The offer's id.
    pub offer_id: u64,
}

/// Reads an offer.
#[apply(request!)]
pub struct GetOffer {
    /// The offer's id.
    pub offer_id: u64,
}

/// Lists the live offers, oldest first.
#[apply(request!)]
#[derive(Default)]
pub struct ListOffers {
    /// The `next` of the previous page, or absent for the first page.
    pub after: Option<Id>,
    /// The size of the page; 100 if absent.
    pub limit: Option<u32>,
}

/// A job's record.
#[apply(record!)]
pub struct Job {
    /// The caller's id for the job.
    pub job_id: Id,
    /// How far the job has come.
    pub state: JobState,
    /// The courier who has the job, had it, or is offered it.
    pub courier_id: Id,
    /// The offer that carried the job.
    pub offer_id: u64,
    /// When the offer that carried the job was made.
    #[codec(tag = 1)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offered_at: Option<Timestamp>,
    /// When that offer was accepted.
    #[codec(tag = 2)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted_at: Option<Timestamp>,
    /// When the job was completed or released.
    #[codec(tag = 3)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
}

/// How far a job has come.
#[apply(names!)]
pub enum JobState {
    /// The job is in a live offer.
    Offered = 0,
    /// A courier has the job.
    Assigned = 1,
    /// The job is done.
    Completed = 2,
    /// The job was taken from its courier, and can be offered again.
    Released = 3,
}

/// Reads a job.
#[apply(request!)]
pub struct GetJob {
    /// The job's id.
    pub job_id: Id,
}

/// Ends an assigned job as done.
#[apply(request!)]
pub struct CompleteJob {
    /// The job's id.
    pub job_id: Id,
    /// Refuse unless this courier has the job.
    #[serde(alias = "driver_id")]
    pub courier_id: Option<Id>,
}

/// Takes an assigned job from its courier, so that it can be offered again.
#[apply(request!)]
pub struct ReleaseJob {
    /// The job's id.
    pub job_id: Id,
    /// Refuse unless this courier has the job.
    #[serde(alias = "driver_id")]
    pub courier_id: Option<Id>,
}

/// Lists the offered and assigned jobs in order of id.
#[apply(request!)]
#[derive(Default)]
pub struct ListJobs {
    /// The `next` of the previous page, or absent for the first page.
    pub after: Option<Id>,
    /// The size of the page; 100 if absent.
    pub limit: Option<u32>,
}
