use macro_rules_attribute::apply;

use crate::derives::{record, request};
use crate::{Id, Millis, Outline, Timestamp};

/// A fence: a place that reports who enters it, leaves it or passes through it, and has no queue.
// The plain name belongs to a released alias of `LeaseGuard`.
#[apply(request!)]
pub struct Geofence {
    /// The id of the fence.
    pub fence_id: Id,
    /// The fence's name, as people see it.
    pub name: Option<String>,
    /// The fence's shape.
    pub outline: Outline,
    /// How long a courier must be inside to have entered. A fence with a dwell reports no crossings.
    #[builder(default)]
    #[serde(default, rename = "dwell_s")]
    pub dwell: Millis,
    /// How far outside a courier who has entered may stray without leaving.
    #[builder(default)]
    #[serde(default)]
    pub exit_margin_m: f64,
    /// The tags that a courier must all have to be reported.
    #[builder(default, into)]
    #[serde(default)]
    pub tags: Vec<Id>,
    /// The only courier who is reported.
    #[serde(alias = "driver_id")]
    pub courier_id: Option<Id>,
    /// A job of that courier, with which the fence ends.
    pub job_id: Option<Id>,
    /// The life of the fence. Without it, the fence lasts until it is deleted.
    #[serde(rename = "ttl_s")]
    pub ttl: Option<Millis>,
    /// Whether the fence ends with its first `entered` or `crossed`.
    #[builder(default)]
    #[serde(default)]
    pub once: bool,
}

/// A fence as reads show it.
#[apply(record!)]
pub struct FenceSummary {
    /// The id of the fence.
    pub fence_id: Id,
    /// The fence's name, as people see it.
    pub name: Option<String>,
    /// How many couriers have entered and not left.
    pub couriers_inside: u32,
    /// How long a courier must be inside to have entered.
    #[serde(rename = "dwell_s")]
    pub dwell: Millis,
    /// How far outside a courier who has entered may stray without leaving.
    pub exit_margin_m: f64,
    /// The tags that a courier must all have to be reported.
    pub tags: Vec<Id>,
    /// The only courier who is reported.
    pub courier_id: Option<Id>,
    /// The job with which the fence ends.
    pub job_id: Option<Id>,
    /// Whether the fence ends with its first event.
    pub once: bool,
    /// When the fence ends by itself, if it does.
    pub expires_at: Option<Timestamp>,
    /// The fence's shape. Only [`GetFence`] gives it.
    pub outline: Option<Box<Outline>>,
}

/// Creates or replaces fences, all or none.
///
/// Whoever is inside a fence that changes leaves it, and enters the new one with their next ping.
#[apply(request!)]
pub struct PutFences {
    /// The fences, each id once.
    #[builder(into)]
    pub fences: Vec<Geofence>,
}

/// The answer to [`PutFences`].
#[apply(record!)]
pub struct FencesLoaded {
    /// How many fences were new.
    pub created: u32,
    /// How many fences existed and were changed.
    pub replaced: u32,
    /// How many fences existed, and differed at most in their name and their life, which begins again.
    pub unchanged: u32,
}

/// Reads a fence.
#[apply(request!)]
pub struct GetFence {
    /// The fence's id.
    pub fence_id: Id,
}

/// Deletes a fence. Whoever is inside leaves it.
#[apply(request!)]
pub struct DeleteFence {
    /// The fence's id.
    pub fence_id: Id,
}

/// Lists fences in order of id.
#[apply(request!)]
#[derive(Default)]
pub struct ListFences {
    /// Lists only the fences that are for this one courier.
    pub courier_id: Option<Id>,
    /// The `next` of the previous page, or absent for the first page.
    pub after: Option<Id>,
    /// The size of the page; 100 if absent.
    pub limit: Option<u32>,
}

/// Lists the couriers who are inside a fence, in order of id.
#[apply(request!)]
pub struct CouriersInFence {
    /// The fence's id.
    pub fence_id: Id,
    /// The `next` of the previous page, or absent for the first page.
    pub after: Option<Id>,
    /// The size of the page; 100 if absent.
    pub limit: Option<u32>,
}

/// A courier who is inside a fence.
#[apply(record!)]
pub struct CourierInFence {
    /// The courier's id.
    pub courier_id: Id,
    /// The time of the courier's `entered` event.
    pub entered_at: Timestamp,
}
