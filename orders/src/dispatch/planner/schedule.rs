//! Each courier's next trips, and the ways of improving them.

use super::bundling;
use super::costs::Costs;
use super::input::{Courier, Site, TravelTimes};
use super::matching::{self, CostRow};
use super::trip::{Bundle, Stop, Trip};
use crate::config::MAX_CANDIDATES;

const NEGLIGIBLE: f64 = 1e-6;

/// A courier's next trip, which should be offered now.
#[derive(Debug)]
pub struct Assignment {
    pub courier: usize,
    /// The new orders of the trip. The courier's load is not among them, so there may be none.
    pub orders: Vec<usize>,
    pub stops: Vec<Stop>,
    /// The time since which the offer has been due.
    pub due_at: f64,
    pub courier_minutes: f64,
    /// How much later the trip's orders arrive than if each had a courier waiting for it alone.
    pub late_minutes: f64,
    /// The chosen courier comes first, and then those who would be next best if there were no other
    /// orders.
    pub candidates: Vec<Candidate>,
}

#[derive(Debug)]
pub struct Candidate {
    pub courier: usize,
    pub travel_minutes: f64,
    pub cost: f64,
}

pub struct Schedule<'a, T> {
    costs: &'a Costs<'a, T>,
    /// Each courier's trips, in order. A courier's load is in their first trip.
    routes: Vec<Vec<Trip>>,
    unplanned: Vec<Trip>,
    /// The orders that are in nobody's load.
    unassigned: Vec<usize>,
    /// For each order, this is the courier in whose route it is.
    courier_of: Vec<Option<usize>>,
    /// For each order, these are the orders that it may share a trip with.
    partners: Vec<Vec<usize>>,
}

impl<'a, T: TravelTimes> Schedule<'a, T> {
    pub fn new(costs: &'a Costs<'a, T>) -> Self {
        let Costs { orders, couriers, .. } = costs;
        let mut courier_of = vec![None; orders.len()];
        let routes = Vec::from_iter(couriers.iter().enumerate().map(|(number, courier)| {
            courier.load.iter().for_each(|order| courier_of[*order] = Some(number));
            Vec::from_iter((!courier.load.is_empty()).then(|| costs.trip(&courier.load)))
        }));
        Self {
            costs,
            routes,
            unplanned: Vec::new(),
            unassigned: (0..orders.len()).filter(|order| courier_of[*order].is_none()).collect(),
            courier_of,
            partners: bundling::partners(costs),
        }
    }

    pub fn bundle(&mut self) {
        self.unplanned = bundling::select(self.costs, &self.unassigned, &self.partners);
    }

    /// Returns where and when each courier is done with their trips.
    pub fn route_ends(&self) -> Vec<(Site, f64)> {
        let end = |(route, &Courier { vehicle, site, free_at, .. }): (&Vec<Trip>, &Courier)| {
            route.iter().fold((site, free_at), |(site, free_at), trip| {
                (
                    trip.timings[vehicle].end,
                    self.costs.timetable(trip, vehicle, site, free_at).end_at,
                )
            })
        };
        self.routes.iter().zip(self.costs.couriers).map(end).collect()
    }

    /// Takes each courier's last trip away, and matches those and the unplanned trips to the
    /// couriers again, at most one to each.
    pub fn rematch(&mut self, has_time: impl Fn() -> bool) {
        let (costs, mut trips) = (self.costs, std::mem::take(&mut self.unplanned));
        for (route, courier) in self.routes.iter_mut().zip(costs.couriers) {
            if route.len() > usize::from(!courier.load.is_empty()) {
                trips.extend(route.pop());
            }
        }
        // The most pressing trips go first, so that they have had their pick if time runs out.
        trips.sort_by(|a, b| {
            let ready_at = |trip: &Trip| costs.orders[trip.pickups[0]].ready_at;
            ready_at(a).total_cmp(&ready_at(b))
        });
        let routes = self.routes.iter().enumerate();
        let before = Vec::from_iter(routes.clone().map(|(at, route)| costs.of_route(at, route)));
        let rows = Vec::from_iter(trips.iter().map(|trip| {
            let added = |(at, route): (usize, &Vec<Trip>)| {
                costs.of_route(at, route.iter().chain([trip])) - before[at]
            };
            CostRow::new(routes.clone().map(added), costs.of_leaving(trip))
        }));
        let couriers = matching::assign(&rows, has_time);
        for (trip, courier) in trips.into_iter().zip(couriers) {
            trip.pickups.iter().for_each(|order| self.courier_of[*order] = courier);
            courier.map_or(&mut self.unplanned, |courier| &mut self.routes[courier]).push(trip);
        }
    }

    /// Takes each order out in turn and puts it where it costs least, in up to two passes.
    pub fn move_orders(&mut self, has_time: impl Fn() -> bool) {
        for _ in 0..2 {
            let orders = self.unassigned.clone().into_iter().take_while(|_| has_time());
            if orders.filter(|order| self.move_order(*order)).count() == 0 {
                return;
            }
        }
    }

    /// Returns false if the order is best where it is.
    fn move_order(&mut self, order: usize) -> bool {
        let (costs, current_courier) = (self.costs, self.courier_of[order]);
        let alone = costs.trip(&[order]);
        let rest = current_courier.map(|courier| self.without(&self.routes[courier], order));
        let present = current_courier.zip(rest.as_ref()).map_or(
            costs.of_leaving(&alone),
            |(courier, rest)| {
                costs.of_route(courier, &self.routes[courier]) - costs.of_route(courier, rest)
            },
        );

        let sharers = self.partners[order].iter().filter_map(|partner| self.courier_of[*partner]);
        let mut best = (present - NEGLIGIBLE, None);
        for courier in costs.nearest[order].iter().copied().chain(sharers).chain(current_courier) {
            let route = rest
                .as_ref()
                .filter(|_| current_courier == Some(courier))
                .unwrap_or(&self.routes[courier]);
            let before = costs.of_route(courier, route);
            let mut consider = |ahead: &[Trip], trip: &Trip, behind: &[Trip]| {
                let route = ahead.iter().chain([trip]).chain(behind);
                let added = costs.of_route(courier, route.clone()) - before;
                if added < best.0 {
                    best = (added, Some((courier, Vec::from_iter(route.cloned()))));
                }
            };
            let first = usize::from(!costs.couriers[courier].load.is_empty());
            for at in (first..=route.len()).filter(|_| route.len() < costs.rules.max_trips) {
                consider(&route[..at], &alone, &route[at..]);
            }
            for (at, trip) in route.iter().enumerate() {
                if let Some(joined) = bundling::join(costs, &trip.pickups, &[order]) {
                    consider(&route[..at], &joined, &route[at + 1..]);
                }
            }
        }

        let Some((courier, route)) = best.1 else { return false };
        match current_courier.zip(rest) {
            Some((current_courier, rest)) => self.routes[current_courier] = rest,
            None => self.unplanned = self.without(&self.unplanned, order),
        }
        (self.routes[courier], self.courier_of[order]) = (route, Some(courier));
        true
    }

    fn without(&self, trips: &[Trip], order: usize) -> Vec<Trip> {
        let rest = trips.iter().filter_map(|trip| {
            let others =
                Bundle::from_iter(trip.pickups.iter().copied().filter(|other| *other != order));
            match others.len() {
                0 => None,
                len if len == trip.pickups.len() => Some(trip.clone()),
                _ => Some(self.costs.trip(&others)),
            }
        });
        rest.collect()
    }

    pub fn due(&self) -> Vec<Assignment> {
        let Costs { orders, couriers, rules, .. } = self.costs;
        let assignments = couriers.iter().enumerate().filter_map(|(number, courier)| {
            let trip = self.routes[number].first()?;
            let timetable =
                self.costs.timetable(trip, courier.vehicle, courier.site, courier.free_at);
            let new = Vec::from_iter(
                trip.pickups.iter().copied().filter(|order| !courier.load.contains(order)),
            );
            let since = new
                .iter()
                .map(|order| orders[*order].waiting_since)
                .reduce(f64::min)
                .unwrap_or(f64::MIN);
            let collected_at = (since + rules.collect_minutes).min(timetable.start_at);
            let due_at = collected_at.max(timetable.start_at - rules.lead_minutes);
            let stops = (due_at <= NEGLIGIBLE)
                .then(|| self.costs.stops(trip, courier.vehicle, &timetable))?;
            let doors = stops.iter().filter(|stop| !stop.is_pickup);
            Some(Assignment {
                courier: number,
                due_at,
                courier_minutes: timetable.end_at - timetable.start_at,
                late_minutes: doors.map(|door| door.at - self.costs.soonest[door.order]).sum(),
                stops,
                candidates: self.candidates(number, trip, &new),
                orders: new,
            })
        });
        assignments.collect()
    }

    fn candidates(&self, chosen: usize, trip: &Trip, new: &[usize]) -> Vec<Candidate> {
        let costs = self.costs;
        let candidate = |courier: usize| Candidate {
            courier,
            travel_minutes: costs.travel.minutes(
                costs.couriers[courier].vehicle,
                costs.couriers[courier].site,
                trip.start,
            ),
            cost: costs.of_route(courier, [trip]),
        };
        let others = new.first().into_iter().flat_map(|order| &costs.nearest[*order]);
        let others = others
            .filter(|courier| **courier != chosen && costs.couriers[**courier].load.is_empty());
        let mut others = Vec::from_iter(
            others
                .map(|courier| candidate(*courier))
                .filter(|candidate| candidate.cost.is_finite()),
        );
        others.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        [candidate(chosen)].into_iter().chain(others).take(MAX_CANDIDATES).collect()
    }
}
