//! What a courier's trips cost, in minutes of lateness, and which they may not make.

use super::trip::{Timetable, Trip};
use super::{Courier, Order, Rules, Situation, TravelTimes, least};

const NEAREST: usize = 20;
/// Of a courier's minute, with as many orders as couriers. It goes with the square of that ratio, up to 1.
const EVEN_PRICE: f64 = 0.35;
/// Over this last stretch of a shift a courier's time loses its worth, since no other order would get it.
const SHIFT_END_MINUTES: f64 = 45.0;
/// For each minute that a courier is nearer than the others to where orders have been starting.
const CENTRALITY_COST: f64 = 0.3;
const HORIZON_MINUTES: f64 = 60.0;
/// For breaking a promise that could still be kept.
const BROKEN_PROMISE_COST: f64 = 10.0;
/// For leaving an order without a courier: more than any trip, and less for each minute that it can wait.
const UNPLANNED_COST: f64 = 1000.0;
const WAIT_DISCOUNT: f64 = 5.0;
/// What an order's minutes count for just before it would be cancelled.
const TOP_URGENCY: f64 = 20.0;

pub struct Costs<'a, T> {
    pub orders: &'a [Order],
    pub couriers: &'a [Courier],
    pub rules: &'a Rules,
    pub travel: &'a T,
    pub price: f64,
    /// For each order, the couriers who could be there soonest, and when the first could.
    pub nearest: Vec<Vec<usize>>,
    pub first_arrivals: Vec<f64>,
    /// Of taking each courier from where they are.
    position_costs: Vec<f64>,
}

impl<'a, T: TravelTimes> Costs<'a, T> {
    pub fn new(situation: &'a Situation, rules: &'a Rules, travel: &'a T) -> Self {
        let Situation { orders, couriers, recent_pickups } = situation;
        let remoteness = Vec::from_iter(couriers.iter().map(|courier| {
            let ways = recent_pickups.iter().map(|pickup| travel.minutes(courier.site, *pickup));
            ways.map(|minutes| minutes.min(HORIZON_MINUTES)).sum::<f64>()
                / recent_pickups.len().max(1) as f64
        }));
        let mean = remoteness.iter().sum::<f64>() / couriers.len() as f64;
        let position_costs = remoteness.iter().map(|it| CENTRALITY_COST * (mean - it)).collect();
        let scarcity = orders.len() as f64 / couriers.len().max(1) as f64;
        let price = (EVEN_PRICE * scarcity * scarcity).min(1.0);
        let (nearest, first_arrivals) = (orders.iter())
            .map(|order| {
                let arrivals =
                    couriers.iter().map(|it| it.free_at + travel.minutes(it.site, order.pickup));
                let arrivals = Vec::from_iter(arrivals.zip(0..));
                let first = arrivals.iter().map(|(at, _)| *at).fold(f64::INFINITY, f64::min);
                (least(NEAREST, arrivals), first)
            })
            .unzip();
        Self { orders, couriers, rules, travel, price, nearest, first_arrivals, position_costs }
    }

    /// Of making these trips in turn. It is infinite if the courier may not, or cannot.
    #[inline]
    pub fn of_route<'t>(&self, number: usize, trips: impl IntoIterator<Item = &'t Trip>) -> f64 {
        let courier = &self.couriers[number];
        let (mut site, mut free_at, mut cost) = (courier.site, courier.free_at, 0.0);
        for (at, trip) in trips.into_iter().enumerate() {
            let timetable = self.timetable(trip, site, free_at);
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
            if (trip.earliest..timetable.loaded_at).contains(&trip.latest) {
                cost += BROKEN_PROMISE_COST;
            }
            if at == 0 {
                cost += self.position_costs[number];
            }
            (site, free_at) = (trip.end, timetable.end_at);
        }
        cost
    }

    /// It rises from 1 while the food stands, or short trips would always go before a long one.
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
        let Courier { capacity, shift_end, .. } = self.couriers[number];
        timetable.end_at.is_finite()
            && trip.pickups.len() <= capacity
            && (trip.pickups.len() == 1 || timetable.loaded_at <= trip.latest)
            && timetable.loaded_at - self.rules.pickup_minutes / 2.0 <= shift_end
            && trip
                .pickups
                .iter()
                .all(|order| !self.orders[*order].excluded_couriers.contains(&number))
    }
}
