//! Gathers the planner's input: a zone's waiting orders, and the couriers on either side of its
//! border who could take them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures_util::future::try_join_all;
use hexrank_client::{
    AreaStatus, BaseStatus, Courier, Filter, GetArea, GetCourier, Id, Nearby, Position, Status,
};

use super::planner::{self, Situation};
use super::round::{Round, UnqueuedOrder};
use super::travel::SiteMap;
use crate::config::MAX_BUNDLE;
use crate::error::Result;
use crate::model::{Mode, Order, itinerary};
use crate::state_server::StateServer;
use crate::store::Store;
use crate::support::geo::Place;
use crate::support::time::MinuteClock;

/// One search around a restaurant finds at most this many couriers.
const MAX_FOUND: usize = 1000;

/// The planner's input, with the records behind it. `orders` and `couriers` are numbered as in
/// `situation`, with the waiting orders first.
pub struct ZoneSnapshot {
    pub situation: Situation,
    pub map: SiteMap,
    pub orders: Vec<Order>,
    pub couriers: Vec<Courier>,
    /// For each waiting order, this says whether a queue serves its pickup.
    pub has_queue: Vec<bool>,
}

impl ZoneSnapshot {
    pub async fn take(
        store: &Store,
        server: &StateServer,
        round: Round<'_>,
        mode: Mode,
        waiting: Vec<UnqueuedOrder>,
    ) -> Result<Self> {
        let mut snapshot = Self {
            situation: Situation::default(),
            map: SiteMap::default(),
            orders: Vec::new(),
            couriers: Vec::new(),
            has_queue: waiting.iter().map(|unqueued| !unqueued.area_ids.is_empty()).collect(),
        };
        let couriers = find_couriers(server, round, mode, &waiting).await?;
        let mut queues = Vec::new();
        for UnqueuedOrder { order, area_ids } in waiting {
            snapshot.add_order(order, round.clock);
            queues.push(area_ids);
        }
        let jobs = try_join_all(couriers.iter().map(|(courier, _)| store.orders_held_by(courier)));
        for (held, (courier, place)) in jobs.await?.into_iter().zip(couriers) {
            if let Some(held) = held {
                snapshot.add_courier(round, courier, place, held);
            }
        }

        let numbers: HashMap<&Id, usize> =
            snapshot.couriers.iter().map(|courier| &courier.courier_id).zip(0..).collect();
        for ((order, planned), area_ids) in
            snapshot.orders.iter().zip(&mut snapshot.situation.orders).zip(queues)
        {
            planned.excluded_couriers.extend(
                round.turned_down_by(order).filter_map(|courier_id| numbers.get(courier_id)),
            );
            if !order.required_tags(round.settings).is_empty() {
                let lacks_tags =
                    |number: &usize| !order.suits(&snapshot.couriers[*number].tags, round.settings);
                planned.excluded_couriers.extend((0..snapshot.couriers.len()).filter(lacks_tags));
            }
            if !area_ids.is_empty() {
                // A member of the pickup's queue must not get past a cooldown, or past those ahead,
                // by being near.
                let is_member = |number: &usize| {
                    snapshot.couriers[*number]
                        .area_id
                        .as_ref()
                        .is_some_and(|area_id| area_ids.contains(area_id))
                };
                planned.excluded_couriers.extend((0..snapshot.couriers.len()).filter(is_member));
            }
        }
        Ok(snapshot)
    }

    fn add_order(&mut self, order: Order, clock: MinuteClock) -> usize {
        let minutes = |time: Option<_>| time.map_or(0.0, |time| clock.minutes_until(time));
        self.situation.orders.push(planner::Order {
            pickup: self.map.site(order.pickup),
            dropoff: self.map.site(order.dropoff),
            ready_at: minutes(order.ready_at),
            promised_at: clock.minutes_until(order.promised_at),
            waiting_since: minutes(order.delivery.waiting_since),
            cancelled_at: order
                .deadline
                .map_or(f64::INFINITY, |deadline| clock.minutes_until(deadline)),
            excluded_couriers: BTreeSet::new(),
        });
        self.orders.push(order);
        self.orders.len() - 1
    }

    /// Adds a courier with the orders that they hold. More can be stacked on a trip until its first
    /// pickup. After that, the courier counts as free at the trip's end.
    fn add_courier(&mut self, round: Round<'_>, courier: Courier, place: Place, held: Vec<Order>) {
        let visits = itinerary::visits(place, &held, &courier.tags, round.settings, round.clock);
        // A courier who is behind plan is expected to lose as much again, so that no order waits
        // for long on somebody who is stuck.
        let behind = visits.last().map_or(0.0, |visit| (visit.at - visit.planned_at).max(0.0));
        let can_stack =
            held.len() <= MAX_BUNDLE && held.iter().all(|order| order.state.is_in_kitchen());
        let (place, free_at) = match (visits.first(), visits.last()) {
            (Some(pickup), _) if can_stack => (place, (-pickup.planned_at).max(0.0)),
            (_, Some(last)) => (last.place, last.leaves_at + behind),
            _ => (place, 0.0),
        };
        let load = held
            .into_iter()
            .filter(|_| can_stack)
            .map(|order| self.add_order(order, round.clock))
            .collect();
        let (site, capacity) = (self.map.site(place), courier.max_jobs.into());
        self.situation.couriers.push(planner::Courier {
            site,
            free_at,
            shift_end: f64::INFINITY,
            capacity,
            vehicle: self.map.vehicle(round.settings.vehicle(&courier.tags)),
            load,
        });
        self.couriers.push(courier);
    }
}

/// Finds the couriers nearest to each restaurant who have a fresh position and could take an offer,
/// now or soon.
async fn find_couriers(
    server: &StateServer,
    round: Round<'_>,
    mode: Mode,
    waiting: &[UnqueuedOrder],
) -> Result<Vec<(Courier, Place)>> {
    let settings = round.settings;
    let mut wanted = BTreeMap::new();
    for UnqueuedOrder { order, .. } in waiting {
        let (_, count) = wanted
            .entry((&order.restaurant_id, order.required_tags(settings)))
            .or_insert((order.pickup, settings.candidates as usize));
        *count += 1 + round.turned_down_by(order).count();
    }
    // Each kind of courier has its own search, so that many of one kind do not hide the others.
    let kinds = [(Status::Available, false), (Status::Available, true), (Status::Assigned, false)];
    let kinds =
        kinds.iter().filter(|(status, _)| mode == Mode::Batch || *status == Status::Available);
    let mut searches = Vec::new();
    for ((_, tags), (Place { lat, lng }, count)) in wanted {
        for (status, queued) in kinds.clone() {
            let filter = Filter::builder()
                .status([*status])
                .tags(tags)
                .queued(*queued)
                .max_age(settings.max_age_s);
            let search =
                Nearby::builder().position(Position::new(lat, lng)).radius_m(settings.radius_m);
            searches
                .push(server.call(
                    search.limit(count.min(MAX_FOUND) as u32).filter(filter.build()).build(),
                ));
        }
    }
    let found = try_join_all(searches).await?.into_iter().flat_map(|reply| reply.couriers);
    let places = BTreeMap::from_iter(
        found.map(|hit| (hit.courier_id, Place { lat: hit.lat, lng: hit.lng })),
    );
    let records = places
        .keys()
        .map(|courier_id| server.find(GetCourier::builder().courier_id(courier_id).build()));
    let records = try_join_all(records).await?.into_iter().zip(places.into_values());
    let mut couriers =
        Vec::from_iter(records.filter_map(|(courier, place)| Some((courier?, place))));

    let queue_only_areas = queue_only(
        server,
        couriers.iter().filter_map(|(courier, _)| courier.area_id.clone()).collect(),
    )
    .await?;
    couriers.retain(|(courier, _)| {
        courier.base_status == BaseStatus::Available
            && courier.offer_id.is_none()
            && (mode == Mode::Batch || courier.jobs.is_empty())
            && courier.area_id.as_ref().is_none_or(|area_id| !queue_only_areas.contains(area_id))
    });
    Ok(couriers)
}

/// Returns those of the areas whose members take work only through their queue.
async fn queue_only(server: &StateServer, area_ids: BTreeSet<Id>) -> Result<Vec<Id>> {
    let areas = area_ids
        .into_iter()
        .map(|area_id| server.find(GetArea::builder().area_id(area_id).build()));
    let areas = try_join_all(areas).await?.into_iter().flatten();
    let closed = areas.filter(|area| {
        area.policy.queue_only == Some(true) && area.policy.status != Some(AreaStatus::Paused)
    });
    Ok(closed.map(|area| area.area_id).collect())
}
