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

/// The most items that a read of a list asks for. `None` for any other read, and for a subscription.
#[inline]
fn items_wanted(query: &Query) -> Option<u32> {
    let limit = match query {
        Query::Nearby(it) => it.limit,
        Query::CouriersWithin(it) => it.limit,
        Query::ReadQueue(it) => it.limit,
        Query::ExportQueue(it) => it.limit,
        Query::ListAreas(it) => it.limit,
        Query::ListOffers(it) => it.limit,
        Query::ListJobs(it) => it.limit,
        Query::ListCounters(it) => it.limit,
        Query::ListHolds(it) => it.limit,
        Query::ListLeases(it) => it.limit,
        Query::ListEvents(it) => it.limit,
        Query::CourierHistory(it) => it.limit,
        Query::AreaHistory(it) => it.limit,
        _ => return None,
    };
    Some(limit.unwrap_or(DEFAULT_PAGE_LEN))
}

/// Roughly how many bytes a read may be answered with.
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
        Query::Nearby(it) => radius(it.radius_m).and(reply_len(it.limit)).and(filter(&it.filter)),
        Query::CouriersWithin(it) => page(it.limit).and(filter(&it.filter)),
        Query::ReadQueue(it) => reply_len(it.limit),
        Query::ListEvents(it) => reply_len(it.limit),
        Query::AwaitEvents(it) if it.wait > MAX_WAIT => Err(invalid("wait_s must be at most 60")),
        Query::AwaitEvents(it) => {
            let named =
                it.filter.kinds.len() + it.filter.area_ids.len() + it.filter.courier_ids.len();
            page(it.limit)?;
            at_most("limit", page_len(it.limit), MAX_LIST_LEN)?;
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
        Command::SetStatus(it) if it.expected_version.is_none() && it.expected_status.is_none() => {
            Err(invalid("give expected_version, expected_status or both"))
        }
        Command::SetMaxJobs(it) if it.max_jobs == 0 => Err(invalid("max_jobs must be at least 1")),
        Command::BlockCourier(it) => reason(&it.reason).and(ttl(it.ttl)),
        Command::RemoveMember(it) => reason(&it.reason),
        Command::MoveMember(it) if it.position == 0 => {
            Err(invalid("position must be at least 1, which is the head"))
        }
        Command::MoveMember(it) => reason(&it.reason),
        Command::PauseArea(it) => reason(&it.reason),
        Command::ResumeArea(it) => reason(&it.reason),
        Command::GrantPass(it) => reason(&it.reason).and(ttl(Some(it.ttl))),
        Command::RevokePass(it) => reason(&it.reason),
        Command::FreezeExpiry(it) => reason(&it.reason).and(ttl(it.ttl)),
        Command::ThawExpiry(it) => reason(&it.reason),
        Command::PutAreas(it) => areas(&it.areas),
        Command::MakeOffer(it) => {
            jobs(&it.jobs, max_jobs).and(ttl(it.ttl)).and(amounts(&it.capacity))
        }
        Command::ReserveNext(it) => jobs(&it.jobs, max_jobs)
            .and(at_most("tags", it.tags.len(), TagNames::MAX))
            .and(ttl(it.ttl))
            .and(amounts(&it.capacity))
            .and(at_most("exclude", it.exclude.len(), MAX_LIST_LEN)),
        Command::OfferNearest(it)
            if it.count.is_some_and(|count| !(1..=MAX_RIVALS).contains(&count)) =>
        {
            Err(invalid(format!("count must be from 1 to {MAX_RIVALS}")))
        }
        Command::OfferNearest(it) => point(it.lat, it.lng)
            .and(radius(it.radius_m))
            .and(filter(&it.filter))
            .and(jobs(&it.jobs, max_jobs))
            .and(ttl(it.ttl))
            .and(amounts(&it.capacity))
            .and(at_most("exclude", it.exclude.len(), MAX_LIST_LEN)),
        Command::SetCounter(it) => amount("limit", it.limit),
        Command::RaiseCounter(it) => amount("amount", it.amount),
        Command::ReconcileCounter(it) => amount("confirmed", it.confirmed),
        Command::PlaceHold(it) if it.amounts.is_empty() => {
            Err(invalid("amounts must name a counter"))
        }
        Command::PlaceHold(it) => amounts(&it.amounts).and(ttl(it.ttl)),
        Command::AcquireLease(it) => ttl(Some(it.ttl)),
        Command::RenewLease(it) => ttl(Some(it.ttl)),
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
        check_area(area)
            .map_err(|it| Refusal::new(it.code, format!("area {:?}: {it}", area.area_id)))
    })
}

fn repeated<'a>(mut ids: impl Iterator<Item = &'a Id>) -> Option<&'a Id> {
    let mut seen = BTreeSet::new();
    ids.find(|id| !seen.insert(*id))
}
