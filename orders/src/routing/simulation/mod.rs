//! Runs the real selector and planner over a seeded day, against counters in memory.

pub(super) mod memory;
mod scenario;

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::FutureExt;
use hexrank_client::Timestamp;
use jiff::tz::TimeZone;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::Serialize;

use super::Documents;
use super::counters::{Availability, Counter};
use super::planner::{self, DayProgress, SAMPLE_LEN};
use super::programme::{Limit, Programme, Resource};
use super::selector::OptionSelector;
use super::shipment::{Shipment, ShipmentStatus, ShippingOption};
use crate::config::{Config, RoutingSettings};
use crate::error::Error;
use crate::support::time::after;
use memory::MemoryCounters;
use scenario::{START_MS, Scenario};

/// This many simulated instances take the orders in turn, each with its own view of the counters.
const INSTANCES: usize = 3;
const MAX_ORDERS: usize = 1_000_000;
/// This price is higher than any option's, so that the lower bound exceeds no limit.
const PROHIBITIVE_MINOR: f64 = 100_000.0;

/// What [`simulate_routing`] found. A cost is shipping plus the expected late penalty, in major
/// units.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RoutingDay {
    /// The number of orders that were placed.
    pub orders: usize,
    /// The share that arrived on time, with each transit time drawn at random. An unfilled order
    /// counts as late.
    pub on_time_rate: f64,
    /// The share that was predicted to arrive on time.
    pub predicted_on_time_rate: f64,
    /// The units of stock and capacity that were given out beyond what there was.
    pub oversold: u64,
    /// The mean cost of the orders that were shipped.
    pub cost_per_order: f64,
    /// The mean cost on the same day without the planner.
    pub cost_without_prices: f64,
    /// The lowest mean cost that anybody could reach who knew all orders beforehand.
    pub cost_lower_bound: f64,
    /// The 99th percentile of a decision's time, without the network or a database.
    pub p99_ms: f64,
    /// The number of orders that nothing could ship.
    pub unfilled: usize,
    /// The share of orders that went in two parcels.
    pub split_rate: f64,
    /// The share of orders that got the fallback.
    pub fallback_rate: f64,
    /// The share of orders that lost a race for a counter.
    pub conflict_rate: f64,
    /// The highest late penalty that the planner set.
    pub top_penalty: f64,
    /// The number of times that the planner found no solution.
    pub failed_plans: usize,
}

/// Routes a day of `orders` orders, with tight capacity and an imperfect forecast. The same seed
/// gives the same day.
pub fn simulate_routing(orders: usize, seed: u64, config: &Config) -> Result<RoutingDay, Error> {
    if !(1..=MAX_ORDERS).contains(&orders) {
        return Err(Error::Config(format!("there must be 1 to {MAX_ORDERS} orders")));
    }
    let (scenario, settings) = (
        Scenario::new(orders, seed),
        RoutingSettings { time_zone: TimeZone::UTC, ..config.routing.clone() },
    );
    let opening = memory::opening(&scenario.network, Timestamp::from_unix_ms(START_MS));
    let ((shipments, failed_plans), (unpriced, _)) = std::thread::scope(|scope| {
        let unpriced = scope.spawn(|| run(&scenario, &settings, &opening, false));
        (run(&scenario, &settings, &opening, true), unpriced.join().expect("it does not panic"))
    });

    let (penalty, mut random) = (settings.late_penalty_minor.into(), StdRng::seed_from_u64(!seed));
    let choices = || shipments.iter().filter_map(|shipment| shipment.choice.as_ref());
    let cost = |shipments: &[Shipment]| {
        let costs = Vec::from_iter(
            shipments
                .iter()
                .filter_map(|shipment| Some(shipment.choice.as_ref()?.cost_minor(penalty))),
        );
        costs.iter().sum::<f64>() / costs.len() as f64 / 100.0
    };
    let rate = |holds: fn(&Shipment) -> bool| {
        shipments.iter().filter(|shipment| holds(shipment)).count() as f64 / orders as f64
    };
    let mut latencies = Vec::from_iter(shipments.iter().map(|shipment| shipment.latency_us));
    latencies.sort_unstable();
    let bound = lower_bound(&scenario, &settings, &opening, &shipments).map_err(Error::Data)?;
    Ok(RoutingDay {
        orders,
        on_time_rate: choices().filter(|choice| random.random_bool(choice.on_time)).count() as f64
            / orders as f64,
        predicted_on_time_rate: choices().map(|choice| choice.on_time).sum::<f64>() / orders as f64,
        oversold: held_amounts(choices())
            .iter()
            .map(|(counter, amount)| amount.saturating_sub(opening.left(counter)))
            .sum(),
        cost_per_order: cost(&shipments),
        cost_without_prices: cost(&unpriced),
        cost_lower_bound: bound / choices().count() as f64 / 100.0,
        p99_ms: latencies[orders * 99 / 100] as f64 / 1000.0,
        unfilled: shipments
            .iter()
            .filter(|shipment| shipment.status == ShipmentStatus::Unfilled)
            .count(),
        split_rate: rate(|shipment| {
            shipment.choice.as_ref().is_some_and(|choice| choice.parcels.len() > 1)
        }),
        fallback_rate: rate(|shipment| shipment.fallback.is_some()),
        conflict_rate: rate(|shipment| shipment.conflicts > 0),
        top_penalty: shipments
            .iter()
            .map(|shipment| shipment.late_penalty_minor / 100.0)
            .fold(0.0, f64::max),
        failed_plans,
    })
}

fn held_amounts<'a>(choices: impl Iterator<Item = &'a ShippingOption>) -> HashMap<Counter, u64> {
    let mut held_amounts = HashMap::default();
    choices
        .flat_map(ShippingOption::hold_amounts)
        .for_each(|(counter, amount)| *held_amounts.entry(counter).or_default() += amount);
    held_amounts
}

/// Routes the day's orders. Returns the decisions, and how many plans failed.
fn run(
    Scenario { network, orders }: &Scenario,
    settings: &RoutingSettings,
    opening: &Availability,
    is_priced: bool,
) -> (Vec<Shipment>, usize) {
    let (instances, mut documents) =
        (MemoryCounters::several::<INSTANCES>(opening), Documents::default());
    let (mut refreshed, mut plan_at) =
        ([Timestamp::from_unix_ms(0); INSTANCES], Timestamp::from_unix_ms(0));
    let (mut shipments, mut failed_plans) = (Vec::with_capacity(orders.len()), 0);
    let (mut sample, mut shipped, mut late) = (VecDeque::new(), 0.0, 0.0);
    for (number, (order, now)) in orders.iter().enumerate() {
        let (counter_store, refreshed) =
            (&instances[number % INSTANCES], &mut refreshed[number % INSTANCES]);
        if after(*refreshed, settings.refresh_s) <= *now {
            counter_store.catch_up();
            *refreshed = *now;
        }
        if is_priced && plan_at <= *now {
            let progress =
                DayProgress { sample: Vec::from(sample.clone()), shipped, late, in_last_hour: 0.0 };
            match planner::plan(
                &OptionSelector::new(settings, network, &documents, *now),
                &counter_store.actual(),
                &progress,
            ) {
                Ok(plan) => documents.plan = Arc::new(plan),
                Err(_) => failed_plans += 1,
            }
            plan_at = after(*now, settings.plan_s);
        }
        let selector = OptionSelector::new(settings, network, &documents, *now);
        let shipment = selector
            .decide(order.clone(), counter_store)
            .now_or_never()
            .expect("memory never waits");
        if let Some(choice) = &shipment.choice {
            (shipped, late) = (shipped + 1.0, late + 1.0 - choice.on_time);
        }
        sample.push_front((order.clone(), *now));
        sample.truncate(SAMPLE_LEN);
        shipments.push(shipment.in_brief());
    }
    (shipments, failed_plans)
}

/// Returns the least total cost of the orders that were shipped, by a linear programme over all
/// their options and the one that each got. The programme ignores the aim for punctuality, which
/// can only lower the bound.
fn lower_bound(
    Scenario { network, .. }: &Scenario,
    settings: &RoutingSettings,
    opening: &Availability,
    shipments: &[Shipment],
) -> Result<f64, String> {
    // Stock that could serve every order for its product limits nothing, and would only make the
    // programme larger.
    let mut wanted = HashMap::<_, u64>::default();
    for goods in shipments.iter().flat_map(|shipment| &shipment.order.goods) {
        *wanted.entry(&goods.sku).or_default() += u64::from(goods.quantity);
    }
    let is_scarce = |counter: &Counter| match counter {
        Counter::Stock { sku, .. } => opening.left(counter) < wanted[sku],
        Counter::Capacity(_) => true,
    };
    let alternative = |choice: &ShippingOption| {
        let uses = choice.hold_amounts().into_iter().filter(|(counter, _)| is_scarce(counter));
        (
            choice.cost_minor(settings.late_penalty_minor.into()),
            uses.map(|(counter, amount)| (Resource::Counter(counter), amount as f64)).collect(),
        )
    };
    let limit = |resource: &Resource| match resource {
        Resource::Counter(counter) => {
            Limit { amount: opening.left(counter) as f64, max_price: PROHIBITIVE_MINOR }
        }
        Resource::Lateness => unreachable!("no way uses it"),
    };
    let (mut programme, documents) = (Programme::default(), Documents::default());
    for Shipment { order, choice, decided_at, .. } in
        shipments.iter().filter(|shipment| shipment.choice.is_some())
    {
        let options = OptionSelector::new(settings, network, &documents, *decided_at).options(
            order,
            opening,
            0,
            &[],
        );
        programme.add(
            1.0,
            options
                .iter()
                .filter(|option| option.removed_by.is_none())
                .chain(choice)
                .map(alternative),
            limit,
        );
    }
    Ok(programme.solve()?.cost)
}
