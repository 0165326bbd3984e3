//! Makes offers on the state server, under the zone's lease, and then records them on their orders.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::{join_all, try_join_all};
use hexrank_client::{
    Code, Error, Filter, Id, LeaseGuard, MakeOffer, OfferMade, OfferNearest, Operation, Timestamp,
};

use super::metrics::DispatchMetrics;
use super::planner::{self, Assignment, TravelTimes};
use super::round::Round;
use super::snapshot::ZoneSnapshot;
use crate::error::Result;
use crate::model::{
    Candidate, Input, Mode, OfferMode, Order, Rationale, Step, Stop, StopKind, rounded,
};
use crate::ordering::{Author, OrderWriter};
use crate::state_server::StateServer;
use crate::store::Store;
use crate::support::background::wait_briefly;
use crate::support::geo::travel_minutes;
use crate::support::time::{MinuteClock, in_minutes};

/// These refusals mean that something has changed since the round's snapshot. The next round will
/// see it.
const STALE_REFUSALS: [Code; 9] = [
    Code::LeaseLost,
    Code::VersionMismatch,
    Code::NotFound,
    Code::NobodyFree,
    Code::AreaPaused,
    Code::CourierUnavailable,
    Code::CourierBlocked,
    Code::CourierHasOffer,
    Code::NoRoom,
];
/// The state server lets a request exclude at most this many couriers.
const MAX_EXCLUDED: usize = 1000;

/// Makes the offers of one round.
pub struct OfferMaker<'a> {
    pub store: &'a Arc<Store>,
    pub server: &'a StateServer,
    pub writer: &'a Arc<OrderWriter>,
    pub metrics: &'a DispatchMetrics,
    pub round: Round<'a>,
    pub lease_guard: LeaseGuard,
}

pub struct RoundPlan {
    pub snapshot: ZoneSnapshot,
    pub assignments: Vec<Assignment>,
    pub mode: Mode,
    pub is_hurried: bool,
}

/// Has each order compared with its job on the state server, without waiting. If that is lost, the
/// order's next offer is refused as taken, which comes here again.
pub fn schedule_syncs<'a>(store: &Arc<Store>, orders: impl Iterator<Item = &'a Order>) {
    for order in orders {
        let (store, order_id) = (store.clone(), order.order_id.clone());
        tokio::spawn(async move { store.make_due(&order_id, Step::Dispatch).await });
    }
}

impl OfferMaker<'_> {
    /// Sends an offer to the state server. The inner error is the code of a refusal that is to be
    /// expected.
    pub async fn try_offer<O: Operation>(
        &self,
        offer: O,
        orders: &[&Order],
    ) -> Result<Result<O::Output, Code>> {
        match self.server.call(offer).await {
            Err(Error::Refused(refusal)) if refusal.code == Code::JobTaken => {
                schedule_syncs(self.store, orders.iter().copied());
                Ok(Err(refusal.code))
            }
            Err(Error::Refused(refusal)) if STALE_REFUSALS.contains(&refusal.code) => {
                Ok(Err(refusal.code))
            }
            outcome => Ok(Ok(outcome?)),
        }
    }

    pub async fn record(
        &self,
        orders: &[&Order],
        offers: Vec<u64>,
        mut rationale: Rationale,
        due_at: f64,
    ) -> Result<()> {
        let (metrics, now) = (self.metrics, MinuteClock(Timestamp::now()));
        metrics.offers.count(rationale.mode);
        metrics.bundle_size.observe(rationale.stops.len() as f64 / 2.0);
        for order in orders {
            let due = order.delivery.waiting_since.max(Some(self.round.clock.time_in(due_at)));
            metrics
                .time_to_offer
                .observe(due.map_or(0.0, |due| -60.0 * now.minutes_until(due)).max(0.0));
        }
        rationale.lease_token = Some(self.lease_guard.token);
        let input = Input::Offered { offers, rationale: Box::new(rationale) };
        // One order whose row is locked must not hold up the zone's rounds.
        let changes = orders.iter().map(|order| {
            let (writer, order, input) = (self.writer.clone(), (*order).clone(), input.clone());
            wait_briefly(
                async move { writer.change(order, input, Author::Coordinator).await.map(drop) },
            )
        });
        try_join_all(changes).await.map(drop)
    }

    /// Builds the rationale for a courier whom the planner did not choose, with times by the
    /// straight line.
    pub fn by_straight_line(
        &self,
        mode: OfferMode,
        order: &Order,
        courier_id: Id,
        courier_tags: &[Id],
        travel: Option<f64>,
    ) -> Rationale {
        let ready_at =
            order.ready_at.map_or(0.0, |ready_at| self.round.clock.minutes_until(ready_at));
        let pickup_at = ready_at.max(travel.unwrap_or_default());
        let ride = travel_minutes(
            order.pickup.distance_m(order.dropoff),
            self.round.settings.vehicle(courier_tags).speed_kmh,
        );
        let stop = |(kind, at)| Stop {
            kind,
            order_id: order.order_id.clone(),
            at: self.round.clock.time_in(at),
        };
        Rationale {
            candidates: vec![Candidate {
                courier_id,
                offered: true,
                travel_minutes: travel.and_then(rounded),
                cost: None,
            }],
            stops: [(StopKind::Pickup, pickup_at), (StopKind::Dropoff, pickup_at + ride)]
                .map(stop)
                .into(),
            ..Rationale::new(mode)
        }
    }

    /// Offers each order to the courier that an operator has named for it. Returns the orders for
    /// which nobody is named, or somebody who cannot take them.
    pub async fn offer_to_preferred(&self, waiting: Vec<Order>) -> Result<Vec<Order>> {
        let mut rest = Vec::new();
        for order in waiting {
            let Some(courier_id) = order.delivery.preferred.clone() else {
                rest.push(order);
                continue;
            };
            match self.to_courier(&courier_id, None, &[&order]).await? {
                Ok(offer_id) => {
                    let rationale =
                        self.by_straight_line(OfferMode::Operator, &order, courier_id, &[], None);
                    self.record(&[&order], vec![offer_id], rationale, 0.0).await?;
                }
                // The previous courier still has the job, so the order waits for the next round.
                Err(Code::JobTaken) => {}
                Err(_) => rest.push(order),
            }
        }
        Ok(rest)
    }

    /// Makes the plan's offers. A courier who has no room yet for their planned orders is offered
    /// them in a later round.
    pub async fn offer_planned(&self, plan: &RoundPlan) -> Result<()> {
        let mut taken: HashSet<usize> =
            plan.assignments.iter().map(|assignment| assignment.courier).collect();
        let possible = plan.assignments.iter().filter(|assignment| {
            let courier = &plan.snapshot.couriers[assignment.courier];
            (1..=usize::from(courier.max_jobs).saturating_sub(courier.jobs.len()))
                .contains(&assignment.orders.len())
        });
        let offers = possible.map(|assignment| {
            let count =
                if self.is_thin(plan, assignment) { self.round.settings.thin_offers } else { 1 };
            let others = assignment.candidates[1..].iter().map(|candidate| candidate.courier);
            let extras = others
                .filter(|courier| {
                    plan.snapshot.couriers[*courier].jobs.is_empty() && taken.insert(*courier)
                })
                .take(usize::from(count) - 1);
            self.offer(plan, assignment, [assignment.courier].into_iter().chain(extras).collect())
        });
        join_all(Vec::from_iter(offers)).await.into_iter().collect()
    }

    /// Returns true if the order should be offered to several couriers at once. That is so when it
    /// goes alone and the best courier is idle but far off, since a decline would then cost more time than the order has. It is
    /// never so near a queue, where the state server would choose for itself and might go by a
    /// stale position.
    fn is_thin(
        &self,
        plan: &RoundPlan,
        Assignment { courier, orders, candidates, .. }: &Assignment,
    ) -> bool {
        orders.len() == 1
            && plan.snapshot.couriers[*courier].jobs.is_empty()
            && candidates[0].travel_minutes > in_minutes(self.round.settings.thin_s)
            && !plan.snapshot.has_queue[orders[0]]
    }

    async fn offer(
        &self,
        plan: &RoundPlan,
        assignment: &Assignment,
        couriers: Vec<usize>,
    ) -> Result<()> {
        let snapshot = &plan.snapshot;
        let orders = Vec::from_iter(assignment.orders.iter().map(|order| &snapshot.orders[*order]));
        let made = match couriers[..] {
            [only] => {
                let courier = &snapshot.couriers[only];
                let offer_id =
                    self.to_courier(&courier.courier_id, Some(courier.version), &orders).await?;
                Vec::from_iter(offer_id.map(|offer_id| (offer_id, courier.courier_id.clone())))
            }
            _ => self.to_several(snapshot, assignment.orders[0], &couriers).await?,
        };
        if made.is_empty() {
            return Ok(());
        }
        let candidate =
            |planner::Candidate { courier, travel_minutes, cost }: &planner::Candidate| {
                let courier_id = snapshot.couriers[*courier].courier_id.clone();
                let offered = made.iter().any(|(_, to)| *to == courier_id);
                Candidate {
                    courier_id,
                    offered,
                    travel_minutes: rounded(*travel_minutes),
                    cost: rounded(*cost),
                }
            };
        let stop = |stop: &planner::Stop| Stop {
            kind: if stop.is_pickup { StopKind::Pickup } else { StopKind::Dropoff },
            order_id: snapshot.orders[stop.order].order_id.clone(),
            at: self.round.clock.time_in(stop.at),
        };
        let (planned, courier) =
            (&snapshot.situation.orders, &snapshot.situation.couriers[assignment.courier]);
        let sites = assignment
            .stops
            .iter()
            .flat_map(|stop| [planned[stop.order].pickup, planned[stop.order].dropoff]);
        let rationale = Rationale {
            candidates: assignment.candidates.iter().map(candidate).collect(),
            stops: assignment.stops.iter().map(stop).collect(),
            courier_minutes: rounded(assignment.courier_minutes),
            late_minutes: rounded(assignment.late_minutes),
            by_road: snapshot.map.is_by_road(courier.vehicle, sites.chain([courier.site])),
            hurried: plan.is_hurried,
            ..Rationale::new(plan.mode.into())
        };
        let offers = made.iter().map(|(offer_id, _)| *offer_id).collect();
        self.record(&orders, offers, rationale, assignment.due_at).await
    }

    async fn to_courier(
        &self,
        courier_id: &Id,
        version: Option<u64>,
        orders: &[&Order],
    ) -> Result<Result<u64, Code>> {
        let offer = MakeOffer::builder()
            .courier_id(courier_id)
            .maybe_expected_version(version)
            .jobs(Vec::from_iter(orders.iter().map(|order| order.order_id.job_id())))
            .ttl(self.round.settings.offer_s)
            .lease(self.lease_guard.clone());
        Ok(self.try_offer(offer.build(), orders).await?.map(|offer| offer.offer_id))
    }

    /// Offers one order to several couriers. Only offer-nearest can do that, so every other courier
    /// who is as near is excluded.
    async fn to_several(
        &self,
        snapshot: &ZoneSnapshot,
        number: usize,
        chosen: &[usize],
    ) -> Result<Vec<(u64, Id)>> {
        /// The radius allows for couriers having moved this far since the snapshot.
        const MARGIN_M: f64 = 100.0;
        let (order, ZoneSnapshot { situation, map, .. }) = (&snapshot.orders[number], snapshot);
        let metres = |courier: usize| {
            map.metres(situation.couriers[courier].site, situation.orders[number].pickup)
        };
        let radius_m = chosen.iter().map(|courier| metres(*courier)).fold(0.0, f64::max) + MARGIN_M;
        let others = (0..snapshot.couriers.len())
            .filter(|courier| !chosen.contains(courier) && metres(*courier) <= radius_m + MARGIN_M);
        let others = others.map(|courier| &snapshot.couriers[courier].courier_id);
        let exclude = self.round.turned_down_by(order).chain(others).take(MAX_EXCLUDED).cloned();
        let settings = self.round.settings;
        let filter =
            Filter::builder().tags(order.required_tags(settings)).max_age(settings.max_age_s);
        let offer = OfferNearest::builder()
            .lat(order.pickup.lat)
            .lng(order.pickup.lng)
            .radius_m(radius_m)
            .count(chosen.len() as u8)
            .filter(filter.build())
            .exclude(Vec::from_iter(exclude))
            .jobs([order.order_id.job_id()])
            .ttl(self.round.settings.offer_s)
            .lease(self.lease_guard.clone());
        let made = self.try_offer(offer.build(), &[order]).await?;
        let all = made.into_iter().flat_map(|made| [made.nearest].into_iter().chain(made.others));
        Ok(all.map(|OfferMade { offer_id, courier_id, .. }| (offer_id, courier_id)).collect())
    }
}
