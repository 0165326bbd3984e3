//! Runs the live planner on a recorded day, with a round each minute and couriers who accept at
//! once.

mod benchmark;

use std::fmt;
use std::path::Path;

use serde::Serialize;

use super::planner::{
    self, Assignment, Courier, Order, RECENT_PICKUPS, Rules, Situation, TravelTimes,
};
use crate::config::{Config, ModeChoice};
use crate::error::Error;
use crate::model::Mode;
use benchmark::BenchmarkDay;

/// In batch mode, a courier is planned with if they will be free within this many minutes.
const LOOKAHEAD_MINUTES: f64 = 40.0;
/// Whatever cannot wait for the next round is due in this one.
const LEAD_MINUTES: f64 = 0.999;

/// What [`simulate_dispatch`] decided, and how that turned out.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct DispatchDay {
    /// The number of orders that were placed.
    pub orders: usize,
    /// The number of orders for which no courier was left.
    pub undelivered: usize,
    /// The mean minutes from placement to the door, if any order got there.
    pub click_to_door: Option<f64>,
    /// The instructions, in the order in which they were given.
    pub plan: Vec<Instruction>,
}

/// An instruction to a courier. It displays as `MINUTE COURIER RESTAURANT [ORDER ...]`.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Instruction {
    /// The minute at which the instruction is given.
    pub minute: u32,
    /// The courier to whom it is given.
    pub courier: String,
    /// The restaurant to which the courier is to go.
    pub restaurant: String,
    /// The orders to take from there, in the sequence of their doors. If it is empty, the courier
    /// is told on arrival.
    pub orders: Vec<String>,
}

/// Dispatches a day in the format of Grubhub's meal delivery benchmark, knowing no order before it
/// is placed.
///
/// The day gives the speed, the time at each stop and the promise, and allows bundles from one
/// restaurant only. The mode is batch, unless `config` says single.
pub fn simulate_dispatch(folder: &Path, config: &Config) -> Result<DispatchDay, Error> {
    let benchmark = BenchmarkDay::read(folder)?;
    let mode = if config.dispatch.mode == ModeChoice::Single { Mode::Single } else { Mode::Batch };
    let rules = Rules {
        bundle_m: 0.0,
        pickup_minutes: benchmark.pickup_minutes,
        dropoff_minutes: benchmark.dropoff_minutes,
        lead_minutes: LEAD_MINUTES,
        ..Rules::new(&config.dispatch, mode)
    };
    let end = benchmark.couriers.iter().map(|(_, courier)| courier.shift_end).fold(0.0, f64::max);
    let mut day = Simulation {
        benchmark,
        mode,
        placed: 0,
        open: Vec::new(),
        waits: Vec::new(),
        plan: Vec::new(),
    };
    (0..=end as u32).for_each(|minute| day.round(minute, &rules));

    let (orders, Simulation { waits, plan, .. }) = (day.benchmark.orders.len(), day);
    let click_to_door = (!waits.is_empty()).then(|| waits.iter().sum::<f64>() / waits.len() as f64);
    Ok(DispatchDay { orders, undelivered: orders - waits.len(), click_to_door, plan })
}

struct Simulation {
    /// The day's data. Its couriers are updated as the simulation moves them.
    benchmark: BenchmarkDay,
    mode: Mode,
    placed: usize,
    /// The orders that have been placed and not picked up, in order.
    open: Vec<usize>,
    /// The minutes from placement to the door, for each order that was delivered.
    waits: Vec<f64>,
    plan: Vec<Instruction>,
}

impl Simulation {
    fn round(&mut self, minute: u32, rules: &Rules) {
        let (now, BenchmarkDay { orders, couriers, .. }) = (f64::from(minute), &self.benchmark);
        let placed = orders.partition_point(|(_, order)| order.waiting_since <= now);
        self.open.extend(std::mem::replace(&mut self.placed, placed)..placed);
        if self.open.is_empty() {
            return;
        }
        let is_candidate = |Courier { free_at, shift_end, load, .. }: &Courier| {
            let lookahead = if self.mode == Mode::Batch { LOOKAHEAD_MINUTES } else { 0.0 };
            !load.is_empty() || *free_at <= now + lookahead && free_at.max(now) <= *shift_end
        };
        let candidates =
            Vec::from_iter((0..couriers.len()).filter(|number| is_candidate(&couriers[*number].1)));
        let open = self.open.clone();
        for assignment in
            planner::plan(&self.situation(now, &candidates), rules, &self.benchmark.plane, || true)
        {
            self.instruct(minute, candidates[assignment.courier], &assignment, &open);
        }
    }

    fn situation(&self, now: f64, candidates: &[usize]) -> Situation {
        let BenchmarkDay { orders, couriers, .. } = &self.benchmark;
        let order = |order: &Order| Order {
            ready_at: order.ready_at - now,
            promised_at: order.promised_at - now,
            waiting_since: order.waiting_since - now,
            ..order.clone()
        };
        let courier = |courier: &Courier| Courier {
            free_at: (courier.free_at - now).max(0.0),
            shift_end: courier.shift_end - now,
            load: courier.load.iter().flat_map(|order| self.open.binary_search(order)).collect(),
            ..*courier
        };
        let count = if self.mode == Mode::Batch { RECENT_PICKUPS } else { 0 };
        Situation {
            orders: self.open.iter().map(|number| order(&orders[*number].1)).collect(),
            couriers: candidates.iter().map(|number| courier(&couriers[*number].1)).collect(),
            recent_pickups: orders[..self.placed]
                .iter()
                .rev()
                .take(count)
                .map(|(_, placed)| placed.pickup)
                .collect(),
        }
    }

    /// Gives a courier their instruction. The benchmark has no stacking, so a courier is first only
    /// sent to the restaurant, and is told there what to take.
    fn instruct(&mut self, minute: u32, number: usize, assignment: &Assignment, open: &[usize]) {
        let BenchmarkDay { plane, orders, couriers, restaurants, dropoff_minutes, .. } =
            &mut self.benchmark;
        let (now, (name, courier)) = (f64::from(minute), &mut couriers[number]);
        let restaurant = orders[open[assignment.stops[0].order]].1.pickup;
        let (travel, mut taken) = (plane.minutes(courier.site, restaurant), Vec::new());
        (courier.site, courier.free_at) = (restaurant, courier.free_at.max(now) + travel);
        courier.load.extend(assignment.orders.iter().map(|order| open[*order]));
        if travel == 0.0 {
            for stop in assignment.stops.iter().filter(|stop| !stop.is_pickup) {
                let (order_name, order) = &orders[open[stop.order]];
                self.waits.push(now + stop.at - order.waiting_since);
                (courier.site, courier.free_at) =
                    (order.dropoff, now + stop.at + *dropoff_minutes / 2.0);
                taken.push(order_name.clone());
            }
            self.open.retain(|order| !courier.load.contains(order));
            courier.load.clear();
        }
        let (courier, restaurant) = (name.clone(), restaurants[restaurant].clone());
        self.plan.push(Instruction { minute, courier, restaurant, orders: taken });
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} {}", self.minute, self.courier, self.restaurant)?;
        self.orders.iter().try_for_each(|order| write!(formatter, " {order}"))
    }
}
