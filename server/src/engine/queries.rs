//! Look-ups and paged lists.

use std::inputs::Bound;

use hexrank_protocol::{
    Area, AreaHistory, AreaSummary, Code, Counter, Courier, CourierHistory, Event, Events, Hold,
    Id, Job, Lease, ListAreas, ListCounters, ListEvents, ListHolds, ListJobs, ListLeases,
    ListOffers, Offer, Page, Refusal,
};
use imbl::OrdMap;

use super::{Engine, Outcome};
use crate::limits::page_len;

fn after<'a, K: Ord + Clone, V>(
    map: &'a OrdMap<K, V>,
    cursor: Option<&K>,
) -> impl Iterator<Item = (&'a K, &'a V)> + use<'a, K, V> {
    map.range((cursor.cloned().map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded))
}

fn number(cursor: Option<&Id>, what: &str) -> Outcome<Option<u64>> {
    let parsed = cursor.map(|cursor| cursor.as_str().parse()).transpose();
    parsed.map_err(|_| Refusal::new(Code::Invalid, format!("after must be {what}")))
}

impl Engine {
    pub(super) fn get_courier(&self, courier_id: &Id) -> Outcome<Courier> {
        Ok(self.describe_courier(self.find_courier(courier_id)?))
    }

    pub(super) fn get_area(&self, area_id: &Id) -> Outcome<Area> {
        let (_, state) = self.find_area(area_id)?;
        let mut area = Area::clone(&state.definition);
        area.policy = state.rules.to_policy();
        Ok(area)
    }

    pub(super) fn list_areas(&self, query: &ListAreas) -> Page<AreaSummary> {
        let areas = after(&self.state.areas.keys, query.after.as_ref())
            .filter_map(|(_, key)| self.area(*key));
        let in_city = areas
            .filter(|area| query.city_id.is_none() || area.definition.city_id == query.city_id);
        self.page(in_city.map(|area| area.summary()), query.limit, |area| area.area_id.clone())
    }

    pub(super) fn list_offers(&self, query: &ListOffers) -> Outcome<Page<Offer>> {
        let cursor = number(query.after.as_ref(), "an offer id")?;
        let offers = after(&self.state.offers.live, cursor.as_ref());
        let offers = offers.map(|(offer_id, offer)| self.describe_offer(*offer_id, offer));
        Ok(self.page(offers, query.limit, |offer| offer.offer_id.into()))
    }

    pub(super) fn list_jobs(&self, query: &ListJobs) -> Page<Job> {
        let jobs =
            after(&self.state.jobs.open, query.after.as_ref()).map(|(id, job)| job.describe(id));
        self.page(jobs, query.limit, |job| job.job_id.clone())
    }

    pub(super) fn list_counters(&self, query: &ListCounters) -> Page<Counter> {
        let counters =
            after(&self.state.counters.by_id, query.after.as_ref()).map(|(id, it)| it.describe(id));
        self.page(counters, query.limit, |counter| counter.counter_id.clone())
    }

    pub(super) fn list_holds(&self, query: &ListHolds) -> Page<Hold> {
        let holds = after(&self.state.holds.open, query.after.as_ref());
        self.page(holds.map(|(id, hold)| self.describe_hold(id, hold)), query.limit, |hold| {
            hold.hold_id.clone()
        })
    }

    pub(super) fn list_leases(&self, query: &ListLeases) -> Page<Lease> {
        let leases = after(&self.state.leases.held, query.after.as_ref());
        self.page(leases.map(|(name, it)| self.describe_lease(name, it)), query.limit, |lease| {
            lease.name.clone()
        })
    }

    pub(super) fn list_events(&self, query: &ListEvents) -> Events {
        Events::builder()
            .events(
                self.recent_events()
                    .events_after(query.after)
                    .take(page_len(query.limit))
                    .collect(),
            )
            .missed(self.state.recent_events.dropped_through().saturating_sub(query.after))
            .event_seq(self.last_event_seq())
            .build()
    }

    pub(super) fn courier_history(&self, query: &CourierHistory) -> Outcome<Page<Event>> {
        let events = self.courier_events(self.find_courier(&query.courier_id)?);
        self.page_of_events(events, query.after.as_ref(), query.limit)
    }

    pub(super) fn area_history(&self, query: &AreaHistory) -> Outcome<Page<Event>> {
        let (_, area) = self.find_area(&query.area_id)?;
        self.page_of_events(area.history.events(), query.after.as_ref(), query.limit)
    }

    fn page_of_events(
        &self,
        events: impl Iterator<Item = Event>,
        after: Option<&Id>,
        limit: Option<u32>,
    ) -> Outcome<Page<Event>> {
        let after = number(after, "an event's seq")?.unwrap_or(0);
        Ok(self
            .page(events.skip_while(|event| event.seq <= after), limit, |event| event.seq.into()))
    }

    fn page<T>(
        &self,
        mut rest: impl Iterator<Item = T>,
        limit: Option<u32>,
        cursor: impl Fn(&T) -> Id,
    ) -> Page<T> {
        let items: Vec<T> = rest.by_ref().take(page_len(limit)).collect();
        let next = rest.next().and(items.last()).map(cursor);
        Page::builder().items(items).maybe_next(next).event_seq(self.last_event_seq()).build()
    }
}
