//! Checks each query and command by itself, without looking at the state.

use std::collections::BTreeSet;

use hexrank_protocol::{Amounts, Area, Command, Filter, Id, Millis, Query, Refusal};

use super::check_area;
use crate::engine::TagNames;
use crate::error::invalid;
use crate::limits::{
    DEFAULT_PAGE_LEN, MAX_AMOUNT, MAX_KEY_LEN, MAX_LIST_LEN, MAX_PAGE_LEN, MAX_RIVALS,
    MAX_TEXT_LEN, MAX_WAIT, at_most, check_duration, check_life, page_len,
};
use crate::sphere::Point;

type Check = Result<(), Refusal>;

pub fn point(lat: f64, lng: f64) -> Result<Point, Refusal> {
    Point::new(lat, lng).map_err(|_| {
        invalid("lat must be from -90 to 90, and lng from -180 to 180; are they swapped?")
    })
}

/// Returns the most items that a read of a list asks for, or `None` for a subscription or any other
/// read.
#[inline]
fn items_wanted(query: &Query) -> Option<u32> {
    let limit = match query {
        Query::Nearby(query) => query.limit,
        Query::CouriersWithin(query) => query.limit,
        Query::ReadQueue(query) => query.limit,
        Query::ExportQueue(query) => query.limit,
        Query::ListAreas(query) => query.limit,
        Query::ListOffers(query) => query.limit,
        Query::ListJobs(query) => query.limit,
        Query::ListCounters(query) => query.limit,
        Query::ListHolds(query) => query.limit,
        Query::ListLeases(query) => query.limit,
        Query::ListEvents(query) => query.limit,
        Query::CourierHistory(query) => query.limit,
        Query::AreaHistory(query) => query.limit,
        _ => return None,
    };
    Some(limit.unwrap_or(DEFAULT_PAGE_LEN))
}

/// Estimates how many bytes a read may be answered with.
pub fn likely_reply_len(query: &Query) -> usize {
    const ITEM_LEN: usize = 256;
    match query {
        Query::GetArea(_) | Query::CountCouriers(_) => 1 << 20,
        _ => ITEM_LEN * items_wanted(query).unwrap_or(1) as usize,
    }
}

pub fn check_query(query: &Query) -> Check {
    let page = |limit: Option<u32>| match limit {
        Some(0) => Err(invalid("limit must be at least 1")),
        _ => reply_len(limit),
    };
    match query {
        Query::Nearby(query) => {
            radius(query.radius_m).and(reply_len(query.limit)).and(filter(&query.filter))
        }
        Query::CouriersWithin(query) => page(query.limit).and(filter(&query.filter)),
        Query::ReadQueue(query) => reply_len(query.limit),
        Query::ListEvents(query) => reply_len(query.limit),
        Query::AwaitEvents(query) if query.wait > MAX_WAIT => {
            Err(invalid("wait_s must be at most 60"))
        }
        Query::AwaitEvents(query) => {
            let named = query.filter.kinds.len()
                + query.filter.area_ids.len()
                + query.filter.courier_ids.len();
            page(query.limit)?;
            at_most("limit", page_len(query.limit), MAX_LIST_LEN)?;
            at_most("the items of a filter", named, MAX_LIST_LEN)
        }
        _ => page(items_wanted(query)),
    }
}

/// `max_jobs` is the most jobs that one offer may carry.
pub fn check_command(key: Option<&str>, command: &Command, max_jobs: u8) -> Check {
    if key.is_some_and(|key| !(1..=MAX_KEY_LEN).contains(&key.len())) {
        return Err(invalid(format!("an idempotency key must be 1 to {MAX_KEY_LEN} bytes long")));
    }
    match command {
        Command::SetStatus(command)
            if command.expected_version.is_none() && command.expected_status.is_none() =>
        {
            Err(invalid("give expected_version, expected_status or both"))
        }
        Command::SetMaxJobs(command) if command.max_jobs == 0 => {
            Err(invalid("max_jobs must be at least 1"))
        }
        Command::BlockCourier(command) => reason(&command.reason).and(ttl(command.ttl)),
        Command::RemoveMember(command) => reason(&command.reason),
        Command::MoveMember(command) if command.position == 0 => {
            Err(invalid("position must be at least 1, which is the head"))
        }
        Command::MoveMember(command) => reason(&command.reason),
        Command::PauseArea(command) => reason(&command.reason),
        Command::ResumeArea(command) => reason(&command.reason),
        Command::GrantPass(command) => reason(&command.reason).and(ttl(Some(command.ttl))),
        Command::RevokePass(command) => reason(&command.reason),
        Command::FreezeExpiry(command) => reason(&command.reason).and(ttl(command.ttl)),
        Command::ThawExpiry(command) => reason(&command.reason),
        Command::PutAreas(command) => areas(&command.areas),
        Command::MakeOffer(command) => {
            jobs(&command.jobs, max_jobs).and(ttl(command.ttl)).and(amounts(&command.capacity))
        }
        Command::ReserveNext(command) => jobs(&command.jobs, max_jobs)
            .and(at_most("tags", command.tags.len(), TagNames::MAX))
            .and(ttl(command.ttl))
            .and(amounts(&command.capacity))
            .and(at_most("exclude", command.exclude.len(), MAX_LIST_LEN)),
        Command::OfferNearest(command)
            if command.count.is_some_and(|count| !(1..=MAX_RIVALS).contains(&count)) =>
        {
            Err(invalid(format!("count must be from 1 to {MAX_RIVALS}")))
        }
        Command::OfferNearest(command) => point(command.lat, command.lng)
            .and(radius(command.radius_m))
            .and(filter(&command.filter))
            .and(jobs(&command.jobs, max_jobs))
            .and(ttl(command.ttl))
            .and(amounts(&command.capacity))
            .and(at_most("exclude", command.exclude.len(), MAX_LIST_LEN)),
        Command::SetCounter(command) => amount("limit", command.limit),
        Command::RaiseCounter(command) => amount("amount", command.amount),
        Command::ReconcileCounter(command) => amount("confirmed", command.confirmed),
        Command::PlaceHold(command) if command.amounts.is_empty() => {
            Err(invalid("amounts must name a counter"))
        }
        Command::PlaceHold(command) => amounts(&command.amounts).and(ttl(command.ttl)),
        Command::AcquireLease(command) => ttl(Some(command.ttl)),
        Command::RenewLease(command) => ttl(Some(command.ttl)),
        _ => Ok(()),
    }
}

fn reply_len(limit: Option<u32>) -> Check {
    match limit {
        Some(limit) if limit > MAX_PAGE_LEN => {
            Err(invalid(format!("limit must be at most {MAX_PAGE_LEN}")))
        }
        _ => Ok(()),
    }
}

fn radius(radius_m: f64) -> Check {
    if radius_m >= 0.0 { Ok(()) } else { Err(invalid("radius_m must be a number from 0 up")) }
}

fn filter(filter: &Filter) -> Check {
    at_most("tags", filter.tags.len(), TagNames::MAX)?;
    at_most("status", filter.status.len(), MAX_LIST_LEN)?;
    filter.max_age.map_or(Ok(()), |age| check_duration("max_age_s", age).map_err(invalid))
}

fn ttl(ttl: Option<Millis>) -> Check {
    ttl.map_or(Ok(()), |ttl| check_life("ttl_s", ttl).map_err(invalid))
}

fn reason(text: &str) -> Check {
    if text.trim().is_empty() {
        return Err(invalid("reason must not be empty"));
    }
    at_most("the bytes of reason", text.len(), MAX_TEXT_LEN)
}

fn amount(name: &str, amount: u64) -> Check {
    if amount <= MAX_AMOUNT {
        Ok(())
    } else {
        Err(invalid(format!("{name} must be at most {MAX_AMOUNT}")))
    }
}

fn amounts(amounts: &Amounts) -> Check {
    at_most("counters", amounts.len(), MAX_LIST_LEN)?;
    amounts.iter().try_for_each(|(counter_id, wanted)| match *wanted {
        0 => Err(invalid(format!("the amount for counter {counter_id:?} must be at least 1"))),
        wanted => amount("an amount", wanted),
    })
}

fn jobs(jobs: &[Id], max: u8) -> Check {
    if jobs.len() > max.into() {
        return Err(invalid(format!("jobs: an offer carries at most {max}")));
    }
    repeated(jobs.iter())
        .map_or(Ok(()), |job_id| Err(invalid(format!("job {job_id:?} is named twice"))))
}

fn areas(areas: &[Area]) -> Check {
    if let Some(area_id) = repeated(areas.iter().map(|area| &area.area_id)) {
        return Err(invalid(format!("area {area_id:?} is given twice")));
    }
    areas.iter().try_for_each(|area| {
        check_area(area).map_err(|refusal| {
            Refusal::new(refusal.code, format!("area {:?}: {refusal}", area.area_id))
        })
    })
}

fn repeated<'a>(mut ids: impl Iterator<Item = &'a Id>) -> Option<&'a Id> {
    let mut seen = BTreeSet::new();
    ids.find(|id| !seen.insert(*id))
}
