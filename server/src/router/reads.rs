//! The reads that take no lock and never wait for the writer.

use std::sync::Arc;

use arc_swap::Guard;
use hexrank_engine::checks::{not_found, page_len};
use hexrank_engine::{ListKind, Now, TagNames};
use hexrank_protocol::{
    Code, Counter, Courier, ExportQueue, Filter, FindQueues, Id, Queue, QueuesFound, ReadQueue,
    Refusal,
};

use crate::config::FleetConfig;
use crate::geofence::AreaIndex;
use crate::geofence::fences::FenceIndex;
use crate::node::Fleet;
use crate::positions::search::Criteria;
use crate::validation::point;

/// One fleet as one batch of requests sees it. Its settings, areas, fences and tag names are loaded once for the batch.
pub struct FleetReader<'a> {
    pub fleet: &'a Fleet,
    pub config: Guard<Arc<FleetConfig>>,
    pub areas: Guard<Arc<AreaIndex>>,
    pub fences: Guard<Arc<FenceIndex>>,
    pub tag_names: Guard<Arc<TagNames>>,
    pub now: Now,
}

impl<'a> FleetReader<'a> {
    #[inline]
    pub fn new(fleet: &'a Fleet, now: Now) -> Self {
        let (areas, tag_names) = (fleet.published.areas.load(), fleet.published.tag_names.load());
        Self {
            fleet,
            config: fleet.config.load(),
            areas,
            fences: fleet.published.fences.load(),
            tag_names,
            now,
        }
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
        let (id, packed_status, courier) = fleet.positions.read(slot, |packed_status, _| {
            let (tags, attributes) = fleet.positions.with_profile(slot, packed_status, |own| {
                (own.tags.clone(), own.attributes.iter().cloned().collect())
            });
            let mut courier = Courier::builder()
                .courier_id(courier_id)
                .status(packed_status.status())
                .base_status(packed_status.base())
                .version(packed_status.version())
                .max_jobs(self.config.engine.max_jobs)
                .tags(tags)
                .attributes(attributes)
                .build();
            fleet.add_position(&mut courier, slot, self.now);
            packed_status.is_known().then_some(courier)
        })?;
        (id == *courier_id).then(|| Some(courier).filter(|_| !packed_status.has_details()))
    }

    #[inline]
    pub fn criteria(&self, filter: &Filter) -> Criteria {
        Criteria::new(filter, &self.tag_names, self.now.tick, self.config.position_ttl)
    }
}
