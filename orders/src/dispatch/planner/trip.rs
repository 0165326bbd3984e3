//! A trip: orders that are fetched and then delivered together, and its timetable.

use arrayvec::ArrayVec;

use super::{Costs, Order, Site, TravelTimes};

pub const MAX_BUNDLE: usize = 3;

pub type Bundle = ArrayVec<usize, MAX_BUNDLE>;

/// The ways to order one, two and three things.
const SEQUENCES: [&[&[usize]]; MAX_BUNDLE] = [
    &[&[0]],
    &[&[0, 1], &[1, 0]],
    &[&[0, 1, 2], &[0, 2, 1], &[1, 0, 2], &[1, 2, 0], &[2, 0, 1], &[2, 1, 0]],
];

/// It is summed up so that any courier is quick to try.
#[derive(Clone)]
pub struct Trip {
    pub pickups: Bundle,
    dropoffs: Bundle,
    pub start: Site,
    pub end: Site,
    /// From arriving at the first restaurant to leaving the last, if no food is waited for.
    loading: f64,
    /// The earliest time of leaving the last restaurant, and the latest that keeps the promises.
    pub earliest: f64,
    pub latest: f64,
    /// From leaving until the courier is free.
    delivering: f64,
    /// On leaving at the earliest, and what each further minute adds.
    lateness: f64,
    urgency: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stop {
    pub order: usize,
    pub is_pickup: bool,
    pub at: f64,
}

/// A trip as made from one place and time.
pub struct Timetable {
    travel: f64,
    /// The last time of setting out that delays nothing.
    pub start_at: f64,
    pub loaded_at: f64,
    pub end_at: f64,
    /// Each order's, times its urgency.
    pub lateness: f64,
}

impl<T: TravelTimes> Costs<'_, T> {
    /// With the doors in the cheapest sequence, of those that can keep the promises if any can.
    pub fn trip(&self, orders: &[usize]) -> Trip {
        const LONG_AFTER: f64 = 1e6;
        let ready_there = |site| {
            let there = orders.iter().map(|it| &self.orders[*it]).filter(|it| it.pickup == site);
            there.map(|it| it.ready_at).fold(f64::MIN, f64::max)
        };
        let mut pickups = Bundle::from_iter(orders.iter().copied());
        pickups.sort_by(|a, b| {
            let (a, b) = (self.orders[*a].pickup, self.orders[*b].pickup);
            ready_there(a).total_cmp(&ready_there(b)).then(a.cmp(&b))
        });
        let earliest = self.load(&pickups, 0.0, |_| {});
        let loading = self.load(&pickups, LONG_AFTER, |_| {}) - LONG_AFTER;

        let trips = SEQUENCES[orders.len() - 1].iter().map(|sequence| {
            let dropoffs = Bundle::from_iter(sequence.iter().map(|at| orders[*at]));
            let (mut lateness, mut slack) = (0.0, f64::INFINITY);
            let end_at =
                self.unload(&pickups, &dropoffs, earliest, |Stop { order, at, .. }| {
                    lateness += self.urgency(order) * (at - self.soonest(order));
                    slack = slack.min(self.orders[order].promised_at - at);
                });
            Trip {
                start: self.orders[pickups[0]].pickup,
                end: self.orders[dropoffs[dropoffs.len() - 1]].dropoff,
                pickups: pickups.clone(),
                dropoffs,
                loading,
                earliest,
                latest: earliest + slack,
                delivering: end_at - earliest,
                lateness,
                urgency: orders.iter().map(|order| self.urgency(*order)).sum(),
            }
        });
        let at_best = earliest.max(self.first_arrivals[pickups[0]] + loading);
        let breaks_promise = |trip: &Trip| trip.latest < at_best;
        let cost = |trip: &Trip| trip.lateness + self.price * trip.delivering;
        trips
            .min_by(|a, b| {
                breaks_promise(a).cmp(&breaks_promise(b)).then(cost(a).total_cmp(&cost(b)))
            })
            .expect("there is a sequence")
    }

    #[inline]
    pub fn timetable(&self, trip: &Trip, from: Site, free_at: f64) -> Timetable {
        let travel = self.travel.minutes(from, trip.start);
        let loaded_at = trip.earliest.max(free_at + travel + trip.loading);
        Timetable {
            travel,
            start_at: loaded_at - trip.loading - travel,
            loaded_at,
            end_at: loaded_at + trip.delivering,
            lateness: trip.lateness + trip.urgency * (loaded_at - trip.earliest),
        }
    }

    pub fn stops(&self, trip: &Trip, timetable: &Timetable) -> Vec<Stop> {
        let mut stops = Vec::new();
        self.load(&trip.pickups, timetable.start_at + timetable.travel, |stop| stops.push(stop));
        self.unload(&trip.pickups, &trip.dropoffs, timetable.loaded_at, |stop| stops.push(stop));
        stops
    }

    /// When it would reach the door with a courier waiting for it alone.
    pub fn soonest(&self, order: usize) -> f64 {
        let Order { pickup, dropoff, .. } = self.orders[order];
        let loaded_at = self.load(&[order], 0.0, |_| {});
        loaded_at + self.travel.minutes(pickup, dropoff) + self.rules.dropoff_minutes / 2.0
    }

    /// Returns when the courier leaves the last restaurant.
    fn load(&self, pickups: &[usize], arrival: f64, mut visit: impl FnMut(Stop)) -> f64 {
        let (mut clock, mut site, half) = (arrival, None, self.rules.pickup_minutes / 2.0);
        for orders in pickups.chunk_by(|a, b| self.orders[*a].pickup == self.orders[*b].pickup) {
            let here = self.orders[orders[0]].pickup;
            clock += site.replace(here).map_or(0.0, |from| self.travel.minutes(from, here)) + half;
            clock = orders.iter().map(|it| self.orders[*it].ready_at).fold(clock, f64::max);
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
        loaded_at: f64,
        mut visit: impl FnMut(Stop),
    ) -> f64 {
        let mut site = self.orders[pickups[pickups.len() - 1]].pickup;
        let (mut clock, half) = (loaded_at, self.rules.dropoff_minutes / 2.0);
        for &order in dropoffs {
            let door = self.orders[order].dropoff;
            clock += self.travel.minutes(std::mem::replace(&mut site, door), door) + half;
            visit(Stop { order, is_pickup: false, at: clock });
            clock += half;
        }
        clock
    }
}
