//! One run through a day: what really happens, and what of it the dispatcher gets to see.
//!
//! The benchmark has no stacking, so a courier who accepts is first only sent to the restaurant,
//! and is told there what to take.

use std::collections::BTreeMap;

use hexrank_client::{Id, Timestamp};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::benchmark::BenchmarkDay;
use super::conditions::{DispatchConditions, draw_factor};
use super::{DispatchDay, Instruction, nearest_first};
use crate::config::DispatchSettings;
use crate::dispatch::planner::{
    self, Assignment, Courier, Order, RECENT_ORDERS, RecentOrder, Rules, Site, Situation,
    TravelTimes,
};
use crate::model::{Mode, ZoneReport};
use crate::support::time::in_minutes;

/// In batch mode, a courier is planned with if they will be free within this many minutes.
const LOOKAHEAD_MINUTES: f64 = 40.0;
/// Whatever cannot wait for the next round is due in this one.
const ROUND_MINUTES: f64 = 0.999;

#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    Planner,
    NearestFirst(nearest_first::Form),
}

/// Its times count from the start of the day.
pub struct SimulatedDay<'a> {
    benchmark: &'a BenchmarkDay,
    settings: &'a DispatchSettings,
    conditions: &'a DispatchConditions,
    random: StdRng,
    orders: Vec<SimulatedOrder>,
    couriers: Vec<SimulatedCourier>,
    now: f64,
    mode: Mode,
    placed: usize,
    /// The orders that have been placed and not picked up, in order.
    open: Vec<usize>,
    /// The minutes from placement to the door, for each order that was delivered.
    waits: Vec<f64>,
    plan: Vec<Instruction>,
}

/// Its chances are drawn at the start, so that every policy meets the same ones.
struct SimulatedOrder {
    ready_at: f64,
    /// The real travel times to its restaurant and to its door are these multiples of the expected.
    approach_factor: f64,
    ride_factor: f64,
    /// The order is in an offer that will be declined at this time.
    offered_until: f64,
    /// When each courier who has declined it may be asked again.
    declines: BTreeMap<usize, f64>,
}

struct SimulatedCourier {
    /// The courier will be here at `free_at`, and the dispatcher expects that at `expected_at`.
    site: Site,
    free_at: f64,
    expected_at: f64,
    /// The courier has an offer that they will decline at this time.
    offered_until: f64,
    load: Vec<usize>,
}

/// A courier, and all the orders of their next trip in the sequence of the doors.
struct NextTrip {
    courier: usize,
    orders: Vec<usize>,
}

impl<'a> SimulatedDay<'a> {
    pub fn new(
        benchmark: &'a BenchmarkDay,
        settings: &'a DispatchSettings,
        conditions: &'a DispatchConditions,
    ) -> Self {
        let mut random = StdRng::seed_from_u64(conditions.seed);
        let orders = Vec::from_iter(benchmark.orders.iter().map(|(_, order)| {
            let prep_minutes = order.ready_at - order.waiting_since;
            SimulatedOrder {
                ready_at: order.waiting_since
                    + prep_minutes * draw_factor(conditions.prep_noise, &mut random),
                approach_factor: draw_factor(conditions.travel_noise, &mut random),
                ride_factor: draw_factor(conditions.travel_noise, &mut random),
                offered_until: 0.0,
                declines: BTreeMap::new(),
            }
        }));
        let couriers =
            Vec::from_iter(benchmark.couriers.iter().map(|(_, courier)| SimulatedCourier {
                site: courier.site,
                free_at: courier.free_at,
                expected_at: courier.free_at,
                offered_until: 0.0,
                load: Vec::new(),
            }));
        let (now, placed, open, waits, plan) = Default::default();
        Self {
            benchmark,
            settings,
            conditions,
            random,
            orders,
            couriers,
            now,
            mode: Mode::Single,
            placed,
            open,
            waits,
            plan,
        }
    }

    pub fn run(mut self, policy: Policy) -> DispatchDay {
        let BenchmarkDay { orders, couriers, .. } = self.benchmark;
        let end = couriers.iter().map(|(_, courier)| courier.shift_end).fold(0.0, f64::max);
        let (mut rounds, mut batch_rounds) = (0, 0);
        while self.now <= end || self.couriers.iter().any(|courier| !courier.load.is_empty()) {
            let placed = orders.partition_point(|(_, order)| order.waiting_since <= self.now);
            self.open.extend(std::mem::replace(&mut self.placed, placed)..placed);
            self.mode = if policy == Policy::Planner { self.next_mode() } else { Mode::Single };
            if !self.open.is_empty() {
                (rounds, batch_rounds) =
                    (rounds + 1, batch_rounds + u32::from(self.mode == Mode::Batch));
                self.decide(policy).into_iter().for_each(|trip| self.carry_out(trip));
            }
            self.now += 1.0;
        }
        let Self { waits, plan, .. } = self;
        DispatchDay {
            orders: orders.len(),
            undelivered: orders.len() - waits.len(),
            click_to_door: (!waits.is_empty())
                .then(|| waits.iter().sum::<f64>() / waits.len() as f64),
            batch_share: f64::from(batch_rounds) / f64::from(rounds.max(1)),

            plan,
        }
    }

    fn shift(&self, courier: usize) -> std::ops::RangeInclusive<f64> {
        let (_, Courier { free_at, shift_end, .. }) = &self.benchmark.couriers[courier];
        *free_at..=*shift_end
    }

    fn next_mode(&self) -> Mode {
        let is_idle = |(number, courier): &(usize, &SimulatedCourier)| {
            courier.load.is_empty()
                && courier.free_at.max(courier.offered_until) <= self.now
                && self.shift(*number).contains(&self.now)
        };
        let unoffered =
            self.open.iter().filter(|order| self.orders[**order].offered_until <= self.now);
        let in_loads: usize = self.couriers.iter().map(|courier| courier.load.len()).sum();
        let since = self.now - in_minutes(self.settings.density_s);
        let earlier =
            self.benchmark.orders.partition_point(|(_, order)| order.waiting_since <= since);
        let report = ZoneReport {
            zone: Id::from(0),
            cells: Vec::new(),
            mode: self.mode,
            pending_orders: (unoffered.count() - in_loads) as u64,
            idle_couriers: self.couriers.iter().enumerate().filter(is_idle).count() as u64,
            orders_per_km2: (self.placed - earlier) as f64 / self.benchmark.area_km2(),
            updated_at: Timestamp::from_unix_ms(0),
        };
        report.next_mode(self.settings)
    }

    fn decide(&self, policy: Policy) -> Vec<NextTrip> {
        let BenchmarkDay { plane, pickup_minutes, dropoff_minutes, .. } = self.benchmark;
        let lead_minutes =
            if self.conditions.needs_lead() { in_minutes(self.settings.lead_s) } else { 0.0 };
        let rules = Rules {
            bundle_m: 0.0,
            pickup_minutes: *pickup_minutes,
            dropoff_minutes: *dropoff_minutes,
            lead_minutes: lead_minutes.max(ROUND_MINUTES),
            ..Rules::new(self.settings, self.mode)
        };
        let orders = Vec::from_iter(
            self.open.iter().copied().filter(|order| self.orders[*order].offered_until <= self.now),
        );
        let couriers =
            Vec::from_iter((0..self.couriers.len()).filter(|courier| self.is_candidate(*courier)));
        let situation = self.situation(&orders, &couriers);
        match policy {
            Policy::Planner => {
                let trip = |Assignment { courier, stops, .. }| {
                    let doors = stops.iter().filter(|stop| !stop.is_pickup);
                    NextTrip {
                        courier: couriers[courier],
                        orders: doors.map(|door| orders[door.order]).collect(),
                    }
                };
                planner::plan(&situation, &rules, plane, || true).into_iter().map(trip).collect()
            }
            Policy::NearestFirst(form) => {
                let offers = nearest_first::assign(&situation, &rules, plane, form).into_iter();
                let offers =
                    offers.map(|(courier, order)| (couriers[courier], vec![orders[order]]));
                let loads =
                    couriers.iter().map(|courier| (*courier, self.couriers[*courier].load.clone()));
                let trips = offers.chain(loads.filter(|(_, load)| !load.is_empty()));
                trips.map(|(courier, orders)| NextTrip { courier, orders }).collect()
            }
        }
    }

    /// Returns the minutes until something is expected. It is known once it has happened, and
    /// while it is overdue it is expected at any moment.
    fn minutes_until(&self, expected_at: f64, really_at: f64) -> f64 {
        if really_at <= self.now { really_at - self.now } else { (expected_at - self.now).max(0.0) }
    }

    fn is_candidate(&self, number: usize) -> bool {
        let (courier, shift) = (&self.couriers[number], self.shift(number));
        let free_in = self.minutes_until(courier.expected_at, courier.free_at).max(0.0);
        let is_known = match self.conditions.has_unknown_shifts {
            true => shift.contains(&self.now),
            false => self.now + free_in <= *shift.end(),
        };
        let is_soon_free =
            courier.free_at <= self.now || self.mode == Mode::Batch && free_in <= LOOKAHEAD_MINUTES;
        courier.offered_until <= self.now && (!courier.load.is_empty() || is_known && is_soon_free)
    }

    fn situation(&self, orders: &[usize], couriers: &[usize]) -> Situation {
        let order = |number: usize| {
            let ((_, given), SimulatedOrder { ready_at, declines, .. }) =
                (&self.benchmark.orders[number], &self.orders[number]);
            let excluded = declines.iter().filter(|(_, until)| **until > self.now);
            Order {
                ready_at: self.minutes_until(given.ready_at, *ready_at),
                promised_at: given.promised_at - self.now,
                waiting_since: given.waiting_since - self.now,
                excluded_couriers: excluded
                    .flat_map(|(courier, _)| couriers.binary_search(courier))
                    .collect(),
                ..*given
            }
        };
        let courier = |number: &usize| {
            let SimulatedCourier { site, free_at, expected_at, load, .. } = &self.couriers[*number];
            let shift_end = self.shift(*number).end() - self.now;
            Courier {
                site: *site,
                free_at: self.minutes_until(*expected_at, *free_at).max(0.0),
                shift_end: if self.conditions.has_unknown_shifts {
                    f64::INFINITY
                } else {
                    shift_end
                },
                capacity: self.conditions.max_jobs.into(),
                vehicle: 0,
                load: load.iter().flat_map(|order| orders.binary_search(order)).collect(),
            }
        };
        let count = if self.mode == Mode::Batch { RECENT_ORDERS } else { 0 };
        let recent = self.placed.saturating_sub(count)..self.placed;
        Situation {
            orders: orders.iter().copied().map(order).collect(),
            couriers: couriers.iter().map(courier).collect(),
            recent_orders: recent.map(|number| RecentOrder::from(&order(number))).collect(),
        }
    }

    fn carry_out(&mut self, trip: NextTrip) {
        let BenchmarkDay { plane, orders, pickup_minutes, .. } = self.benchmark;
        let (courier, restaurant) = (&self.couriers[trip.courier], orders[trip.orders[0]].1.pickup);
        let travel = plane.minutes(0, courier.site, restaurant);
        let arrival =
            self.now + self.minutes_until(courier.expected_at, courier.free_at).max(0.0) + travel;
        let ready_in = |order: &usize| {
            self.minutes_until(orders[*order].1.ready_at, self.orders[*order].ready_at)
        };
        let pickup_at = trip
            .orders
            .iter()
            .map(|order| self.now + ready_in(order))
            .fold(arrival + pickup_minutes / 2.0, f64::max);
        if trip.orders.len() > courier.load.len() && !self.offer(&trip, pickup_at) {
            return;
        }
        let courier = &mut self.couriers[trip.courier];
        let taken = if travel > 0.0 {
            courier.free_at = courier.free_at.max(self.now)
                + travel * self.orders[trip.orders[0]].approach_factor;
            (courier.site, courier.expected_at) = (restaurant, arrival);
            Vec::new()
        } else if pickup_at - pickup_minutes / 2.0 - self.now <= ROUND_MINUTES {
            courier.site = restaurant;
            self.deliver(&trip, pickup_at);
            trip.orders.iter().map(|order| orders[*order].0.clone()).collect()
        } else {
            return;
        };
        self.plan.push(Instruction {
            minute: self.now as u32,
            courier: self.benchmark.couriers[trip.courier].0.clone(),
            restaurant: self.benchmark.restaurants[restaurant].clone(),
            orders: taken,
        });
    }

    /// Offers the trip's new orders, and returns true if the courier accepts.
    fn offer(&mut self, trip: &NextTrip, pickup_at: f64) -> bool {
        let answered_at = self.now + self.conditions.draw_answer_minutes(&mut self.random);
        let is_after_shift =
            self.conditions.has_unknown_shifts && pickup_at > *self.shift(trip.courier).end();
        let is_declined = self.random.random_bool(self.conditions.declines) || is_after_shift;
        let courier = &mut self.couriers[trip.courier];
        if is_declined {
            courier.offered_until = answered_at;
            for number in trip.orders.iter().filter(|order| !courier.load.contains(order)) {
                let order = &mut self.orders[*number];
                order.offered_until = answered_at;
                order
                    .declines
                    .insert(trip.courier, answered_at + in_minutes(self.settings.offer_again_s));
            }
        } else {
            courier.free_at = courier.free_at.max(answered_at);
            courier.load.clone_from(&trip.orders);
        }
        !is_declined
    }

    fn deliver(&mut self, trip: &NextTrip, expected_pickup_at: f64) {
        let BenchmarkDay { plane, orders, pickup_minutes, dropoff_minutes, .. } = self.benchmark;
        let (courier, half) = (&mut self.couriers[trip.courier], pickup_minutes / 2.0);
        let ready_times = trip.orders.iter().map(|order| self.orders[*order].ready_at);
        courier.free_at = ready_times.fold(courier.free_at.max(self.now) + half, f64::max) + half;
        courier.expected_at = expected_pickup_at + half;
        for number in &trip.orders {
            let (_, order) = &orders[*number];
            let ride = plane.minutes(
                0,
                std::mem::replace(&mut courier.site, order.dropoff),
                order.dropoff,
            );
            courier.free_at += ride * self.orders[*number].ride_factor + dropoff_minutes;
            courier.expected_at += ride + dropoff_minutes;
            self.waits.push(courier.free_at - dropoff_minutes / 2.0 - order.waiting_since);
        }
        courier.load.clear();
        self.open.retain(|order| !trip.orders.contains(order));
    }
}
