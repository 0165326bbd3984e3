//! Fits the rest of the day's expected orders into the capacity that is left. The dual values of
//! that linear programme are the shadow prices.
//!
//! The latest orders stand in for those to come, and are spread over the hours by the forecast.

use hexrank_client::Timestamp;

use super::counters::{Availability, Counter};
use super::day::{Day, MINUTES_PER_DAY};
use super::plan::{Plan, Price};
use super::programme::{Limit, Programme, Resource};
use super::selector::OptionSelector;
use super::shipment::{RoutedOrder, ShippingOption};

/// A [`DayProgress`] samples this many orders, and the rest of the day is divided into as many
/// parts.
pub const SAMPLE_LEN: usize = 400;
/// At most this many of each order's options are planned with, the best first.
const MAX_ALTERNATIVES: usize = 16;
/// Once this share of the day's orders was due, the orders so far weigh as much as the forecast
/// does.
const TRUSTED_SHARE: f64 = 0.05;

/// What has happened so far today.
pub struct DayProgress {
    /// The latest orders, each with its time.
    pub sample: Vec<(RoutedOrder, Timestamp)>,
    pub shipped: f64,
    /// How many of the shipped orders are expected to be late.
    pub late: f64,
    pub in_last_hour: f64,
}

pub fn plan(
    selector: &OptionSelector<'_>,
    availability: &Availability,
    progress: &DayProgress,
) -> Result<Plan, String> {
    let OptionSelector { settings, network, documents, now, .. } = *selector;
    let by_minute = expected_by_minute(selector, progress);
    let expected =
        by_minute.last().copied().filter(|_| !progress.sample.is_empty()).unwrap_or_default();
    let (penalty, orders) = (f64::from(settings.late_penalty_minor), progress.shipped + expected);
    let limit = |resource: &Resource| match resource {
        Resource::Counter(counter) => Limit {
            amount: availability.left(counter) as f64,
            max_price: settings.max_price_minor.into(),
        },
        Resource::Lateness => Limit {
            amount: (1.0 - settings.aim_on_time) * orders - progress.late,
            max_price: f64::from(settings.max_late_penalty_minor) - penalty,
        },
    };
    let alternative = |choice: &ShippingOption| {
        let room = choice
            .parcels
            .iter()
            .map(|parcel| (Resource::Counter(Counter::Capacity(parcel.departure.clone())), 1.0));
        let cost = choice.cost_minor(penalty) + choice.adjustment_minor as f64;
        (cost, room.chain([(Resource::Lateness, 1.0 - choice.on_time)]).collect())
    };

    let (mut programme, share) = (Programme::default(), expected / SAMPLE_LEN as f64);
    let sample = progress.sample.iter().cycle().take(if expected > 0.0 { SAMPLE_LEN } else { 0 });
    for (number, (order, placed_at)) in sample.enumerate() {
        let minutes = by_minute.partition_point(|total| *total < (number as f64 + 0.5) * share);
        let then = Timestamp::from_unix_ms(now.unix_ms() + minutes as i64 * 60_000);
        let delay = network.first_departure(then).since(network.first_departure(*placed_at));
        let order = RoutedOrder { promised_by: order.promised_by.plus(delay), ..order.clone() };
        let options = OptionSelector::new(settings, network, documents, then).options(
            &order,
            availability,
            0,
            &[],
        );
        programme.add(
            share,
            options
                .iter()
                .filter(|option| option.removed_by.is_none())
                .take(MAX_ALTERNATIVES)
                .map(alternative),
            limit,
        );
    }

    let mut plan =
        Plan { planned_at: Some(now), expected_orders: expected.round(), ..Plan::default() };
    let mut late = progress.late;
    for (resource, price, used) in programme.solve()?.resources {
        let price_minor = (price * 10.0).round() / 10.0;
        match resource {
            Resource::Lateness => (plan.extra_penalty_minor, late) = (price_minor, late + used),
            Resource::Counter(Counter::Capacity(departure)) if price_minor > 0.0 => {
                plan.prices.push(Price { departure, price_minor })
            }
            Resource::Counter(_) => {}
        }
    }
    plan.prices.sort_by(|a, b| a.departure.cmp(&b.departure));
    Ok(Plan { predicted_on_time: (orders > 0.0).then(|| 1.0 - late / orders), ..plan })
}

/// Returns how many more orders there will have been by the end of each minute that is left of the
/// day. Without a forecast, the last hour's pace goes on.
fn expected_by_minute(
    OptionSelector { settings, network, now, .. }: &OptionSelector<'_>,
    progress: &DayProgress,
) -> Vec<f64> {
    let (_, present) = Day::at(*now, &settings.time_zone);
    let pace = |minute: i64| {
        let hourly = network.forecast.map(|hours| hours[minute as usize / 60].unwrap_or(0).into());
        hourly.unwrap_or(progress.in_last_hour) / 60.0
    };
    let [so_far, whole] = [present, MINUTES_PER_DAY].map(|end| (0..end).map(pace).sum::<f64>());
    let prior_orders = (TRUSTED_SHARE * whole).max(1.0);
    let correction = network
        .forecast
        .map_or(1.0, |_| (progress.shipped + prior_orders) / (so_far + prior_orders));
    let mut total = 0.0;
    let totals = (present..MINUTES_PER_DAY).map(|minute| {
        total += correction * pace(minute);
        total
    });
    totals.collect()
}
