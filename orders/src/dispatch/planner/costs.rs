//! Times a courier's trips, and works out what they cost, in minutes of lateness, and which are not
//! allowed.

use std::cell::OnceCell;

use super::forecast::Forecast;
use super::input::{Courier, Order, Rules, Site, Situation, TravelTimes};
use super::trip::{Bundle, Stop, Timetable, Timing, Trip};
use crate::config::MAX_BUNDLE;

const NEAREST: usize = 20;
/// The price of a courier's minute when there are as many orders as couriers. The price follows the
/// square of that ratio, up to `TOP_PRICE`.
const EVEN_PRICE: f64 = 0.12;
/// With fewer recent orders than this the forecast says little, so the price alone has to stand for
/// the orders to come, and is higher.
const FEW_RECENT_ORDERS: usize = 4;
const EVEN_PRICE_WITHOUT_FORECAST: f64 = 0.3;
const TOP_PRICE: f64 = 1.5;
/// Over this last stretch of a shift the price of a courier's time falls to nothing, since no other
/// order could use it.
const SHIFT_END_MINUTES: f64 = 50.0;
/// Taking a courier costs this much for each minute that they are nearer than average to the recent
/// pickups. That stands for the orders beyond the forecast's horizon.
const CENTRALITY_COST: f64 = 0.075;
/// The forecast's loss counts this much for a courier who must leave now. It falls to
/// `LATER_FORECAST_WEIGHT` for one who can wait `LATER_MINUTES`, and may yet be planned otherwise.
const FORECAST_WEIGHT: f64 = 0.9;
const LATER_FORECAST_WEIGHT: f64 = 0.63;
const LATER_MINUTES: f64 = 20.0;
/// A second trip costs this much more, since it depends on the first going as planned.
const SECOND_TRIP_COST: f64 = 0.5;
const HORIZON_MINUTES: f64 = 60.0;
/// The cost of breaking a promise that could still be kept.
const BROKEN_PROMISE_COST: f64 = 10.0;
/// The cost of leaving an order without a courier is more than that of any trip. It falls by
/// `WAIT_DISCOUNT` for each minute that the order can wait.
const UNPLANNED_COST: f64 = 1000.0;
const WAIT_DISCOUNT: f64 = 5.0;
/// An order's minutes count this many times over just before it would be cancelled.
const TOP_URGENCY: f64 = 20.0;

/// Every permutation of one, two and three doors.
const SEQUENCES: [&[&[usize]]; MAX_BUNDLE] = [
    &[&[0]],
    &[&[0, 1], &[1, 0]],
    &[&[0, 1, 2], &[0, 2, 1], &[1, 0, 2], &[1, 2, 0], &[2, 0, 1], &[2, 1, 0]],
];

pub struct Costs<'a, T> {
    pub orders: &'a [Order],
    pub couriers: &'a [Courier],
    pub rules: &'a Rules,
    pub travel: &'a T,
    price: f64,
    vehicle_count: usize,
    /// For each order, these are the couriers who could reach its pickup soonest.
    pub nearest: Vec<Vec<usize>>,
    /// For each order, this is the earliest time at which any courier could reach its pickup.
    first_arrivals: Vec<f64>,
    /// For each order, this is when it would reach the door if the fastest vehicle were waiting for
    /// it alone.
    pub soonest: Vec<f64>,
    /// The cost of taking each courier away from where they are.
    position_costs: Vec<f64>,
    /// It is set once there is a first plan to base it on.
    pub forecast: OnceCell<Forecast>,
}

impl<'a, T: TravelTimes> Costs<'a, T> {
    pub fn new(situation: &'a Situation, rules: &'a Rules, travel: &'a T) -> Self {
        let Situation { orders, couriers, recent_orders } = situation;
        let remoteness = Vec::from_iter(couriers.iter().map(|courier| {
            let ways = recent_orders
                .iter()
                .map(|order| travel.minutes(courier.vehicle, courier.site, order.pickup));
            ways.map(|minutes| minutes.min(HORIZON_MINUTES)).sum::<f64>()
                / recent_orders.len().max(1) as f64
        }));
        let mean = remoteness.iter().sum::<f64>() / couriers.len() as f64;
        let position_costs =
            remoteness.iter().map(|minutes| CENTRALITY_COST * (mean - minutes)).collect();
        let scarcity = orders.len() as f64 / couriers.len().max(1) as f64;
        let even_price = if recent_orders.len() < FEW_RECENT_ORDERS {
            EVEN_PRICE_WITHOUT_FORECAST
        } else {
            EVEN_PRICE
        };
        let price = (even_price * scarcity * scarcity).min(TOP_PRICE);
        let (nearest, first_arrivals) = (orders.iter())
            .map(|order| {
                let arrivals = couriers.iter().map(|courier| {
                    courier.free_at + travel.minutes(courier.vehicle, courier.site, order.pickup)
                });
                let is_allowed =
                    |(_, number): &(f64, usize)| !order.excluded_couriers.contains(number);
                let arrivals = Vec::from_iter(arrivals.zip(0..).filter(is_allowed));
                let first = arrivals.iter().map(|(at, _)| *at).fold(f64::INFINITY, f64::min);
                (least(NEAREST, arrivals), first)
            })
            .unzip();
        let vehicle_count = situation.vehicle_count();
        let soonest = Vec::from_iter(orders.iter().map(|order| {
            let rides = (0..vehicle_count)
                .map(|vehicle| travel.minutes(vehicle, order.pickup, order.dropoff));
            let half = rules.pickup_minutes / 2.0;
            order.ready_at.max(half)
                + half
                + rides.fold(f64::INFINITY, f64::min)
                + rules.dropoff_minutes / 2.0
        }));
        Self {
            orders,
            couriers,
            rules,
            travel,
            price,
            vehicle_count,
            soonest,
            nearest,
            first_arrivals,
            position_costs,
            forecast: OnceCell::new(),
        }
    }

    /// Returns the cost of a courier making these trips in turn. It is infinite if they may not, or
    /// cannot.
    #[inline]
    pub fn of_route<'t>(&self, number: usize, trips: impl IntoIterator<Item = &'t Trip>) -> f64 {
        let courier = &self.couriers[number];
        let (mut site, mut free_at, mut cost) = (courier.site, courier.free_at, 0.0);
        let (mut idle_minutes, mut last_order) = (0.0, None);
        for (at, trip) in trips.into_iter().enumerate() {
            let timing = &trip.timings[courier.vehicle];
            let timetable = self.timetable(trip, courier.vehicle, site, free_at);
            let is_just_load = at == 0 && trip.pickups.len() == courier.load.len();
            if at == self.rules.max_trips
                || !(is_just_load || self.is_allowed(number, trip, &timetable))
            {
                return f64::INFINITY;
            }
            let worth =
                ((courier.shift_end - timetable.start_at) / SHIFT_END_MINUTES).clamp(0.0, 1.0);
            cost +=
                timetable.lateness + self.price * worth * (timetable.end_at - timetable.start_at);
            if (timing.earliest..timetable.loaded_at).contains(&timing.latest) {
                cost += BROKEN_PROMISE_COST;
            }
            if at == 0 {
                cost += self.position_costs[number];
                idle_minutes = timetable.start_at - free_at;
            } else {
                cost += SECOND_TRIP_COST;
            }
            (site, free_at, last_order) = (timing.end, timetable.end_at, timing.dropoffs.last());
        }
        if let (Some(forecast), Some(last_order)) = (self.forecast.get(), last_order)
            && cost.is_finite()
        {
            let later = (idle_minutes / LATER_MINUTES).min(1.0);
            let weight = FORECAST_WEIGHT + (LATER_FORECAST_WEIGHT - FORECAST_WEIGHT) * later;
            cost += weight * forecast.loss(number, courier, *last_order, free_at);
        }
        cost
    }

    /// Returns the weight of an order's lateness. It rises from 1 while the food waits, or short
    /// trips would always go before a long one.
    pub fn urgency(&self, order: usize) -> f64 {
        let Order { ready_at, cancelled_at, .. } = self.orders[order];
        let share = (-ready_at / (cancelled_at - ready_at).max(f64::EPSILON)).clamp(0.0, 1.0);
        1.0 + (TOP_URGENCY - 1.0) * share * share
    }

    pub fn of_leaving(&self, trip: &Trip) -> f64 {
        let wait = |order: &usize| self.orders[*order].ready_at.clamp(0.0, HORIZON_MINUTES);
        trip.pickups
            .iter()
            .map(|order| UNPLANNED_COST * self.urgency(*order) - WAIT_DISCOUNT * wait(order))
            .sum()
    }

    #[inline]
    fn is_allowed(&self, number: usize, trip: &Trip, timetable: &Timetable) -> bool {
        let Courier { capacity, shift_end, vehicle, .. } = self.couriers[number];
        timetable.end_at.is_finite()
            && trip.pickups.len() <= capacity
            && (trip.pickups.len() == 1 || timetable.loaded_at <= trip.timings[vehicle].latest)
            && timetable.loaded_at - self.rules.pickup_minutes / 2.0 <= shift_end
            && trip
                .pickups
                .iter()
                .all(|order| !self.orders[*order].excluded_couriers.contains(&number))
    }

    pub fn trip(&self, orders: &[usize]) -> Trip {
        let ready_there = |site| {
            let there = orders
                .iter()
                .map(|order| &self.orders[*order])
                .filter(|order| order.pickup == site);
            there.map(|order| order.ready_at).fold(f64::MIN, f64::max)
        };
        let mut pickups = Bundle::from_iter(orders.iter().copied());
        pickups.sort_by(|a, b| {
            let (a, b) = (self.orders[*a].pickup, self.orders[*b].pickup);
            ready_there(a).total_cmp(&ready_there(b)).then(a.cmp(&b))
        });
        let timings =
            (0..self.vehicle_count).map(|vehicle| self.timing(&pickups, vehicle)).collect();
        Trip { start: self.orders[pickups[0]].pickup, pickups, timings }
    }

    /// Puts the doors in the cheapest sequence that can keep the promises, or else in the cheapest
    /// of all.
    fn timing(&self, pickups: &[usize], vehicle: usize) -> Timing {
        const LONG_AFTER: f64 = 1e6;
        let earliest = self.load(pickups, vehicle, 0.0, |_| {});
        let loading = self.load(pickups, vehicle, LONG_AFTER, |_| {}) - LONG_AFTER;
        let timings = SEQUENCES[pickups.len() - 1].iter().map(|sequence| {
            let dropoffs = Bundle::from_iter(sequence.iter().map(|at| pickups[*at]));
            let (mut lateness, mut slack) = (0.0, f64::INFINITY);
            let end_at =
                self.unload(pickups, &dropoffs, vehicle, earliest, |Stop { order, at, .. }| {
                    lateness += self.urgency(order) * (at - self.soonest[order]);
                    slack = slack.min(self.orders[order].promised_at - at);
                });
            Timing {
                end: self.orders[dropoffs[dropoffs.len() - 1]].dropoff,
                dropoffs,
                loading,
                earliest,
                latest: earliest + slack,
                delivering: end_at - earliest,
                lateness,
                urgency: pickups.iter().map(|order| self.urgency(*order)).sum(),
            }
        });
        let at_best = earliest.max(self.first_arrivals[pickups[0]] + loading);
        let breaks_promise = |timing: &Timing| timing.latest < at_best;
        let cost = |timing: &Timing| timing.lateness + self.price * timing.delivering;
        timings
            .min_by(|a, b| {
                breaks_promise(a).cmp(&breaks_promise(b)).then(cost(a).total_cmp(&cost(b)))
            })
            .expect("there is a sequence")
    }

    #[inline]
    pub fn timetable(&self, trip: &Trip, vehicle: usize, from: Site, free_at: f64) -> Timetable {
        let (timing, travel) =
            (&trip.timings[vehicle], self.travel.minutes(vehicle, from, trip.start));
        let loaded_at = timing.earliest.max(free_at + travel + timing.loading);
        Timetable {
            travel,
            start_at: loaded_at - timing.loading - travel,
            loaded_at,
            end_at: loaded_at + timing.delivering,
            lateness: timing.lateness + timing.urgency * (loaded_at - timing.earliest),
        }
    }

    pub fn stops(&self, trip: &Trip, vehicle: usize, timetable: &Timetable) -> Vec<Stop> {
        let (mut stops, dropoffs) = (Vec::new(), &trip.timings[vehicle].dropoffs);
        self.load(&trip.pickups, vehicle, timetable.start_at + timetable.travel, |stop| {
            stops.push(stop)
        });
        self.unload(&trip.pickups, dropoffs, vehicle, timetable.loaded_at, |stop| stops.push(stop));
        stops
    }

    /// Returns when the courier leaves the last restaurant.
    fn load(
        &self,
        pickups: &[usize],
        vehicle: usize,
        arrival: f64,
        mut visit: impl FnMut(Stop),
    ) -> f64 {
        let (mut clock, mut site, half) = (arrival, None, self.rules.pickup_minutes / 2.0);
        for orders in pickups.chunk_by(|a, b| self.orders[*a].pickup == self.orders[*b].pickup) {
            let here = self.orders[orders[0]].pickup;
            clock +=
                site.replace(here).map_or(0.0, |from| self.travel.minutes(vehicle, from, here))
                    + half;
            clock = orders.iter().map(|order| self.orders[*order].ready_at).fold(clock, f64::max);
            orders.iter().for_each(|&order| visit(Stop { order, is_pickup: true, at: clock }));
            clock += half;
        }
        clock
    }

    /// Returns when the courier leaves the last door.
    fn unload(
        &self,
        pickups: &[usize],
        dropoffs: &[usize],
        vehicle: usize,
        loaded_at: f64,
        mut visit: impl FnMut(Stop),
    ) -> f64 {
        let mut site = self.orders[pickups[pickups.len() - 1]].pickup;
        let (mut clock, half) = (loaded_at, self.rules.dropoff_minutes / 2.0);
        for &order in dropoffs {
            let door = self.orders[order].dropoff;
            clock += self.travel.minutes(vehicle, std::mem::replace(&mut site, door), door) + half;
            visit(Stop { order, is_pickup: false, at: clock });
            clock += half;
        }
        clock
    }
}

/// Returns the `count` items with the lowest figures, in no particular order.
pub fn least(count: usize, mut items: Vec<(f64, usize)>) -> Vec<usize> {
    if items.len() > count {
        items.select_nth_unstable_by(count, |a, b| a.0.total_cmp(&b.0));
    }
    items.iter().take(count).map(|(_, item)| *item).collect()
}
