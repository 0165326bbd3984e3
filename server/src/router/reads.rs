//! The reads that take no lock and never wait for the writer.

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::Guard;
use hexrank_engine::checks::{invalid, not_found, page_len};
use hexrank_engine::{ListKind, Now, TagNames};
use hexrank_protocol::{
    CellCount, CellCounts, Code, CountCouriers, Counter, Courier, CouriersWithin, ExportQueue,
    Filter, FindQueues, Id, Located, Nearby, NearbyCourier, Nearest, Page, Queue, QueuesFound,
    ReadQueue, Refusal, Status,
};

use crate::geofence::AreaIndex;
use crate::node::Fleet;
use crate::positions::nearest::Neighbour;
use crate::positions::region::Extent;
use crate::positions::search::{CourierView, Criteria};
use crate::sphere::Haversine;
use crate::validation::point;

const DEFAULT_NEARBY_LIMIT: u32 = 10;

/// One fleet as one batch of requests sees it. The areas and tag names are loaded once for the batch.
pub struct FleetReader<'a> {
    pub fleet: &'a Fleet,
    pub areas: Guard<Arc<AreaIndex>>,
    pub tag_names: Guard<Arc<TagNames>>,
    now: Now,
}

impl<'a> FleetReader<'a> {
    #[inline]
    pub fn new(fleet: &'a Fleet, now: Now) -> Self {
        let (areas, tag_names) = (fleet.published.areas.load(), fleet.published.tag_names.load());
        Self { fleet, areas, tag_names, now }
    }

    pub fn nearby(&self, query: &Nearby) -> Result<Nearest, Refusal> {
        let from = point(query.position.lat, query.position.lng)?;
        let limit = query.limit.unwrap_or(DEFAULT_NEARBY_LIMIT) as usize;
        let radius = Haversine::from_metres(query.radius_m);
        let found = self.fleet.positions.nearest(
            from,
            radius,
            limit,
            &self.criteria(&query.filter),
            |_| true,
        );
        let couriers = found.into_iter().map(|Neighbour { distance, courier }| {
            NearbyCourier::builder()
                .courier_id(courier.id)
                .lat(courier.fix.point.lat())
                .lng(courier.fix.point.lng())
                .distance_m(distance.metres())
                .status(courier.packed_status.status())
                .version(courier.packed_status.version())
                .age_ms(courier.fix.age_ms(self.now))
                .build()
        });
        Ok(Nearest::builder().couriers(couriers.collect()).build())
    }

    pub fn couriers_within(&self, query: &CouriersWithin) -> Result<Page<Located>, Refusal> {
        let (extent, limit) = (Extent::new(&query.region)?, page_len(query.limit));
        let event_seq = self.fleet.published.recent_events.load().last_seq();
        // This keeps one courier more than the page holds, to tell whether another page follows.
        let mut first: BTreeMap<Id, CourierView> = BTreeMap::new();
        self.fleet.positions.within(&extent, &self.criteria(&query.filter), |courier| {
            let is_beyond = first.len() > limit
                && first.last_key_value().is_some_and(|(last, _)| *last < courier.id);
            if !is_beyond && query.after.as_ref().is_none_or(|after| *after < courier.id) {
                first.insert(courier.id.clone(), courier);
                if first.len() > limit + 1 {
                    first.pop_last();
                }
            }
        });
        let next = first.keys().nth(limit - 1).filter(|_| first.len() > limit).cloned();
        let items = first.into_values().take(limit).map(
            |CourierView { id, packed_status, fix, .. }| {
                Located::builder()
                    .courier_id(id)
                    .lat(fix.point.lat())
                    .lng(fix.point.lng())
                    .status(packed_status.status())
                    .version(packed_status.version())
                    .age_ms(fix.age_ms(self.now))
                    .build()
            },
        );
        Ok(Page::builder().items(items.collect()).maybe_next(next).event_seq(event_seq).build())
    }

    pub fn count_couriers(&self, query: &CountCouriers) -> Result<CellCounts, Refusal> {
        let resolution =
            query.resolution.try_into().map_err(|_| invalid("resolution must be from 0 to 15"))?;
        let extent = query.region.as_ref().map_or(Ok(Extent::Everywhere), Extent::new)?;
        let everybody = self.criteria(&Filter::builder().status(Status::ALL).build());
        let mut counts = BTreeMap::new();
        self.fleet.positions.within(&extent, &everybody, |courier| {
            *counts
                .entry((courier.fix.point.to_cell(resolution), courier.packed_status.status()))
                .or_insert(0) += 1;
        });
        let counts = counts.into_iter().map(|((cell, status), couriers)| {
            CellCount::builder().cell(cell.to_string()).status(status).couriers(couriers).build()
        });
        Ok(CellCounts::builder().counts(counts.collect()).build())
    }

    pub fn find_queues(&self, query: &FindQueues) -> Result<QueuesFound, Refusal> {
        let pickup = point(query.lat, query.lng)?;
        let serving = self.areas.serving(pickup);
        let around =
            self.areas.winner(pickup, |_| true).filter(|area| !serving.contains(&area.key));
        let serving_areas =
            serving.iter().filter_map(|key| self.areas.get(*key).map(|area| &**area));
        let running = serving_areas.chain(around).filter(|area| !area.rules.paused);
        Ok(QueuesFound::builder().area_ids(running.map(|area| area.id.clone()).collect()).build())
    }

    pub fn read_queue(&self, query: &ReadQueue) -> Result<Queue, Refusal> {
        let queues = self.fleet.published.queues.pin();
        let queue = queues.get(&query.area_id).ok_or_else(|| not_found("area", &query.area_id))?;
        let (list, limit) = (ListKind::chosen(query.waitlist), page_len(query.limit));
        Ok(queue.read(query.area_id.clone(), list, query.offset, limit, self.now.wall))
    }

    /// This is the only read here that takes a lock, to find the version and keep it for the next
    /// page.
    pub fn export_queue(&self, query: &ExportQueue) -> Result<Queue, Refusal> {
        let (ExportQueue { area_id, offset, .. }, exports) = (query, &self.fleet.exports);
        let current = self.fleet.published.queues.pin().get(area_id).cloned();
        let queue = match query.queue_version {
            None => current.ok_or_else(|| not_found("area", area_id))?,
            Some(version) => {
                let kept = exports.find(area_id, version, self.now.tick);
                kept.or(current.filter(|queue| queue.version == version)).ok_or_else(|| {
                    let message = format!("version {version} of {area_id:?} is not held; start again without queue_version");
                    Refusal::new(Code::ExportEnded, message)
                })?
            }
        };
        let list = ListKind::chosen(query.waitlist);
        let page = queue.read(area_id.clone(), list, *offset, page_len(query.limit), self.now.wall);
        if page.couriers.len() < queue.len_of(ListKind::Members) + queue.len_of(ListKind::Waitlist)
        {
            exports.keep(area_id.clone(), queue, self.now.tick);
        }
        Ok(page)
    }

    pub fn get_counter(&self, counter_id: &Id) -> Result<Counter, Refusal> {
        let counters = self.fleet.published.counters.pin();
        counters.get(counter_id).cloned().ok_or_else(|| not_found("counter", counter_id))
    }

    /// Returns `None` if the courier is unknown, and `Some(None)` if only the engine has its whole
    /// record.
    pub fn plain_courier(&self, courier_id: &Id) -> Option<Option<Courier>> {
        let fleet = self.fleet;
        let slot = fleet.positions.find(courier_id)?;
        let (id, packed_status, courier) =
            fleet.positions.read(slot, |packed_status, record| {
                let tags = fleet.positions.tags(slot, packed_status);
                let mut courier = Courier::builder()
                    .courier_id(courier_id)
                    .status(packed_status.status())
                    .base_status(packed_status.base())
                    .version(packed_status.version())
                    .max_jobs(fleet.default_max_jobs)
                    // Names are published before the bits that stand for them, and so are read after.
                    .tags(fleet.published.tag_names.load().names(tags))
                    .build();
                fleet.add_position(&mut courier, record, self.now);
                packed_status.is_known().then_some(courier)
            })?;
        (id == *courier_id).then(|| Some(courier).filter(|_| !packed_status.has_details()))
    }

    fn criteria(&self, filter: &Filter) -> Criteria {
        Criteria::new(filter, &self.tag_names, self.now.tick, self.fleet.position_ttl)
    }
}
