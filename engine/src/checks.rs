//! The limits on a request's fields, and the checks that several operations share.

use std::collections::BTreeSet;
use std::fmt::Debug;

use hexrank_protocol::{Amounts, Code, Filter, Id, Millis, Outline, Refusal};

use crate::Result;

/// The greatest integer that a JSON reader in any language takes exactly.
pub(crate) const MAX_AMOUNT: u64 = (1 << 53) - 1;
/// Ten years, which is longer than any real deadline and far from overflowing a sum of times.
const MAX_DURATION: Millis = Millis::from_secs(10 * 366 * 86_400);
/// The most counters in a hold, exclusions in a command, or items in a subscriber's filter or batch.
pub const MAX_LIST_LEN: usize = 1000;
/// The most bytes in an area's name or an operator's reason.
pub(crate) const MAX_TEXT_LEN: usize = 1024;
/// The most tags of one courier, or in one list of a filter, a policy or a fence.
pub const MAX_TAGS: usize = 64;
/// The most attributes of one courier, or conditions in a filter.
pub(crate) const MAX_ATTRIBUTES: usize = 32;
const MAX_PAYLOAD_LEN: usize = 4096;
const MAX_KEY_LEN: usize = 255;
const DEFAULT_PAGE_LEN: u32 = 100;

/// What a check needs from the server, because the engine has neither a config nor geometry.
pub struct CheckContext {
    /// The most jobs that one offer may carry.
    pub max_jobs_per_offer: usize,
    /// Refuses a latitude and a longitude that are not on the globe.
    pub check_point: fn(f64, f64) -> Result<()>,
    /// Refuses an outline that the geofence cannot use.
    pub check_outline: fn(&Outline) -> Result<()>,
    /// Refuses bytes from which a fleet cannot be restored.
    pub check_saved_fleet: fn(&[u8]) -> Result<()>,
}

/// The refusal of a request that is wrong in itself.
#[cold]
pub fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(Code::Invalid, message)
}

/// The refusal of a request for a record that does not exist. `kind` is a word such as "offer".
#[cold]
pub fn not_found(kind: &str, id: impl Debug) -> Refusal {
    Refusal::new(Code::NotFound, format!("there is no {kind} {id:?}"))
}

#[cold]
pub(crate) fn refuse<T>(code: Code, message: String) -> Result<T> {
    Err(Refusal::new(code, message))
}

/// Refuses the request as invalid, with this message, unless the condition holds.
#[inline]
pub fn require(condition: bool, message: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(invalid(message)) }
}

/// Refuses the request as too large if it has more than `max` of something.
#[inline]
pub fn at_most(what: &str, count: usize, max: usize) -> Result<()> {
    if count <= max {
        return Ok(());
    }
    refuse(Code::TooLarge, format!("{what}: {count} is over the limit of {max}"))
}

/// The number of items that a request's `limit` asks for.
#[inline]
pub fn page_len(limit: Option<u32>) -> usize {
    limit.unwrap_or(DEFAULT_PAGE_LEN) as usize
}

/// Checks the length of a caller's idempotency key.
#[inline]
pub fn idempotency_key(key: Option<&str>) -> Result<()> {
    if key.is_none_or(|key| (1..=MAX_KEY_LEN).contains(&key.len())) {
        return Ok(());
    }
    Err(invalid(format!("an idempotency key must be 1 to {MAX_KEY_LEN} bytes long")))
}

/// Checks a duration that may be zero. `name` is that of its field or setting.
pub fn duration(name: &str, duration: Millis) -> Result<(), String> {
    if duration <= MAX_DURATION { Ok(()) } else { Err(format!("{name} must be at most ten years")) }
}

/// Checks a duration that may not be zero. `name` is that of its field or setting.
pub fn lifetime(name: &str, lifetime: Millis) -> Result<(), String> {
    match lifetime.get() {
        0 => Err(format!("{name} must be at least 0.001")),
        _ => duration(name, lifetime),
    }
}

/// Checks the radius of a search.
#[inline]
pub fn radius(radius_m: f64) -> Result<()> {
    require(radius_m >= 0.0, "radius_m must be a number from 0 up")
}

/// Checks the filter of a search.
#[inline]
pub fn filter(filter: &Filter) -> Result<()> {
    at_most("tags", filter.tags.len(), MAX_TAGS)?;
    at_most("any_tags", filter.any_tags.len(), MAX_TAGS)?;
    at_most("not_tags", filter.not_tags.len(), MAX_TAGS)?;
    at_most("where", filter.conditions.len(), MAX_ATTRIBUTES)?;
    at_most("status", filter.status.len(), MAX_LIST_LEN)?;
    filter.max_age.map_or(Ok(()), |age| duration("max_age_s", age).map_err(invalid))
}

pub(crate) fn ttl(ttl: impl Into<Option<Millis>>) -> Result<()> {
    ttl.into().map_or(Ok(()), |ttl| lifetime("ttl_s", ttl).map_err(invalid))
}

pub(crate) fn payload(payload: Option<&str>) -> Result<()> {
    let Some(json) = payload else { return Ok(()) };
    at_most("the bytes of payload", json.len(), MAX_PAYLOAD_LEN)?;
    let parsed = serde_json::from_str::<serde_json::Value>(json);
    parsed.map(drop).map_err(|error| invalid(format!("payload must be JSON: {error}")))
}

/// Checks the reason that an operator gives.
pub(crate) fn reason(text: &str) -> Result<()> {
    require(!text.trim().is_empty(), "reason must not be empty")?;
    at_most("the bytes of reason", text.len(), MAX_TEXT_LEN)
}

pub(crate) fn amount(name: &str, amount: u64) -> Result<()> {
    if amount <= MAX_AMOUNT {
        return Ok(());
    }
    Err(invalid(format!("{name} must be at most {MAX_AMOUNT}")))
}

pub(crate) fn amounts(amounts: &Amounts) -> Result<()> {
    at_most("counters", amounts.len(), MAX_LIST_LEN)?;
    amounts.iter().try_for_each(|(counter_id, wanted)| match *wanted {
        0 => Err(invalid(format!("the amount for counter {counter_id:?} must be at least 1"))),
        wanted => amount("an amount", wanted),
    })
}

pub(crate) fn jobs(jobs: &[Id], context: &CheckContext) -> Result<()> {
    let max = context.max_jobs_per_offer;
    if jobs.len() > max {
        return Err(invalid(format!("jobs: an offer carries at most {max}")));
    }
    first_repeated(jobs.iter())
        .map_or(Ok(()), |job_id| Err(invalid(format!("job {job_id:?} is named twice"))))
}

pub(crate) fn first_repeated<'a>(mut ids: impl Iterator<Item = &'a Id>) -> Option<&'a Id> {
    let mut seen = BTreeSet::new();
    ids.find(|id| !seen.insert(*id))
}

/// Refuses a `pings.max_speed_mps` that no courier could keep to.
pub fn max_speed(speed_mps: Option<f64>) -> Result<(), String> {
    match speed_mps.is_none_or(|speed| speed > 0.0 && speed.is_finite()) {
        true => Ok(()),
        false => Err("pings.max_speed_mps must be a number above 0, or be left out".to_owned()),
    }
}
