//! Offers an order to the queue of the pickup area that contains or serves its restaurant.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use futures_util::future::try_join_all;
use hexrank_client::{FindQueues, GetCourier, Id, MemberState, ReadQueue, ReserveNext};

use super::offers::OfferMaker;
use super::round::{Round, UnqueuedOrder};
use crate::config::DispatchSettings;
use crate::error::Result;
use crate::model::{OfferMode, Order, Rationale};
use crate::state_server::StateServer;
use crate::support::geo::{Place, travel_minutes};
use crate::support::time::in_minutes;

/// The positions of this many members, from the head of a queue, are looked at.
const HEAD_LEN: u32 = 100;

/// The first members of a queue.
type QueueHead = Vec<WaitingMember>;

#[derive(Clone)]
struct WaitingMember {
    courier_id: Id,
    tags: Vec<Id>,
    /// It is `None` unless the position is fresh.
    place: Option<Place>,
}

/// Offers each order that is due to its queues, and returns the orders that no queue will take.
pub async fn serve(
    offer_maker: &OfferMaker<'_>,
    mut waiting: Vec<Order>,
) -> Result<Vec<UnqueuedOrder>> {
    let OfferMaker { server, round, .. } = offer_maker;
    waiting.sort_by_key(|order| order.ready_at);
    let areas = try_join_all(waiting.iter().map(|Order { pickup, .. }| {
        server.call(FindQueues::builder().lat(pickup.lat).lng(pickup.lng).build())
    }));
    let (areas, mut queue_heads, mut unserved) = (areas.await?, HashMap::new(), Vec::new());
    'orders: for (order, found) in waiting.into_iter().zip(areas) {
        for area_id in &found.area_ids {
            let queue_head = match queue_heads.entry(area_id.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    unknown.insert(read_head(server, round.settings, area_id).await?)
                }
            };
            if reserve(offer_maker, &order, area_id, queue_head).await? {
                continue 'orders;
            }
        }
        unserved.push(UnqueuedOrder { order, area_ids: found.area_ids });
    }
    Ok(unserved)
}

async fn read_head(
    server: &StateServer,
    settings: &DispatchSettings,
    area_id: &Id,
) -> Result<QueueHead> {
    let read = ReadQueue::builder().area_id(area_id).limit(HEAD_LEN).build();
    let members = server.find(read).await?.into_iter().flat_map(|queue| queue.couriers);
    let waiting = members.filter(|member| member.state == MemberState::Waiting);
    try_join_all(waiting.map(async |member| {
        let get = GetCourier::builder().courier_id(&member.courier_id).build();
        let record = server.find(get).await?;
        let (fix, tags) =
            record.map(|courier| (courier.position, courier.tags)).unwrap_or_default();
        let fresh = fix.filter(|fix| fix.age_ms <= settings.max_age_s.get());
        let place = fresh.map(|fix| Place { lat: fix.lat, lng: fix.lng });
        Ok(WaitingMember { courier_id: member.courier_id, tags, place })
    }))
    .await
}

/// Offers the order to a queue if it is due. Returns true if the queue has taken it, or is expected
/// to once it is due.
async fn reserve(
    offer_maker: &OfferMaker<'_>,
    order: &Order,
    area_id: &Id,
    queue_head: &mut QueueHead,
) -> Result<bool> {
    let OfferMaker { round: round @ Round { settings, clock }, lease_guard, .. } = offer_maker;
    let mut exclude = Vec::from_iter(round.turned_down_by(order).cloned());
    let is_next = |member: &&WaitingMember| {
        member.place.is_some()
            && !exclude.contains(&member.courier_id)
            && order.suits(&member.tags, settings)
    };
    let Some(WaitingMember { courier_id: head, tags, place: Some(place) }) =
        queue_head.iter().find(is_next).cloned()
    else {
        return Ok(false);
    };
    let travel = travel_minutes(place.distance_m(order.pickup), settings.vehicle(&tags).speed_kmh);
    let ahead = travel + in_minutes(settings.pickup_s) / 2.0 + in_minutes(settings.lead_s);
    let due_at = order.ready_at.map_or(0.0, |ready_at| clock.minutes_until(ready_at)) - ahead;
    if due_at > 0.0 {
        // The member is set aside for this order, so that orders beyond the queue's length reach
        // the planner in good time.
        queue_head.retain(|member| member.courier_id != head);
        return Ok(true);
    }
    exclude.extend(
        queue_head
            .iter()
            .filter(|member| member.place.is_none())
            .map(|member| member.courier_id.clone()),
    );
    let next = ReserveNext::builder()
        .area_id(area_id)
        .exclude(exclude)
        .tags(order.required_tags(settings))
        .jobs([order.order_id.job_id()]);
    let Ok(made) = offer_maker.try_offer(next.lease(lease_guard.clone()).build(), &[order]).await?
    else {
        return Ok(false);
    };
    queue_head.retain(|member| member.courier_id != made.courier_id);
    let rationale =
        offer_maker.by_straight_line(OfferMode::Queue, order, made.courier_id, &tags, Some(travel));
    let rationale = Rationale { area_id: Some(made.area_id), ..rationale };
    offer_maker.record(&[order], vec![made.offer_id], rationale, due_at).await.map(|()| true)
}
