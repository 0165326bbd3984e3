//! Estimates what a free courier at a given place and time is worth to the orders that are yet to
//! be placed, in minutes of lateness that they save.
//!
//! The latest orders stand for the next ones: each is a sample, placed again at some time within
//! the horizon. The couriers, as the plan leaves them, are shared out among the samples in
//! fractions, more to those that they reach in time. That is a smoothed assignment, which
//! Sinkhorn's iteration solves. It gives a high weight to a sample that few couriers can reach, and
//! a courier is worth the more, the more weight is within their reach.

use super::input::{Courier, Site, Situation, TravelTimes};

const HORIZON_MINUTES: f64 = 15.0;
/// Being this late makes a courier fit a sample about a third as well as being in time.
const SMOOTHING_MINUTES: f64 = 3.0;
/// A sample that no courier takes counts as this late.
const UNSERVED_MINUTES: f64 = 18.0;
/// The samples together stand for this share of the orders that the latest rate would bring, since
/// some of those will join other trips.
const DEMAND_SHARE: f64 = 0.85;
/// The rate of orders is taken over at least this long, so that a burst does not count as a rate.
const SHORTEST_SPAN_MINUTES: f64 = 10.0;
const ITERATIONS: usize = 3;
/// Over this last stretch of a shift, a courier's worth falls to nothing.
const SHIFT_END_MINUTES: f64 = 25.0;
/// The worth at each door is worked out for this many times from now, `STEP_MINUTES` apart.
const STEPS: usize = 8;
const STEP_MINUTES: f64 = 10.0;
/// The multiples of the golden ratio, less their whole parts, spread evenly however many are taken.
const GOLDEN_RATIO: f64 = 1.618_034;

pub struct Forecast {
    /// What each courier is worth if they take no more trips.
    staying: Vec<f64>,
    /// What a courier is worth who comes free at a door, by vehicle, order and step.
    at_doors: Vec<Vec<[f64; STEPS]>>,
}

struct Sample {
    pickup: Site,
    placed_at: f64,
    ready_at: f64,
}

impl Sample {
    /// Returns 1 for a courier who would be in time, and less the later they would be.
    fn fit(&self, free_at: f64, travel_minutes: f64) -> f64 {
        let late = free_at.max(self.placed_at) + travel_minutes - self.ready_at;
        if late <= 0.0 { 1.0 } else { (-late / SMOOTHING_MINUTES).exp() }
    }
}

fn share_of_worth(shift_end: f64, free_at: f64) -> f64 {
    ((shift_end - free_at) / SHIFT_END_MINUTES).clamp(0.0, 1.0)
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Forecast {
    /// `route_ends` says where and when each courier is done with their planned trips. Returns
    /// `None` if there are no recent orders to go by.
    pub fn new(
        situation: &Situation,
        travel: &impl TravelTimes,
        route_ends: &[(Site, f64)],
    ) -> Option<Self> {
        let Situation { orders, couriers, recent_orders } = situation;
        let span_minutes = (-recent_orders.first()?.placed_at).max(SHORTEST_SPAN_MINUTES);
        let samples = Vec::from_iter(recent_orders.iter().rev().zip(0..).map(|(order, number)| {
            let placed_at = HORIZON_MINUTES * (f64::from(number) * GOLDEN_RATIO).fract();
            Sample { pickup: order.pickup, placed_at, ready_at: placed_at + order.prep_minutes }
        }));
        let ways = |vehicle, from| {
            Vec::from_iter(
                samples.iter().map(|sample| travel.minutes(vehicle, from, sample.pickup)),
            )
        };
        let fits =
            Vec::from_iter(couriers.iter().zip(route_ends).map(|(courier, &(site, free_at))| {
                Vec::from_iter(samples.iter().zip(ways(courier.vehicle, site)).map(
                    |(sample, way)| {
                        let pickup_at = sample.ready_at.max(free_at.max(sample.placed_at) + way);
                        if pickup_at > courier.shift_end { 0.0 } else { sample.fit(free_at, way) }
                    },
                ))
            }));
        let weights = weigh(&fits, samples.len(), DEMAND_SHARE * HORIZON_MINUTES / span_minutes);
        let worth = |ways: &[f64], free_at: f64| {
            let fits = samples.iter().zip(ways).map(|(sample, way)| sample.fit(free_at, *way));
            SMOOTHING_MINUTES
                * fits.zip(&weights).map(|(fit, weight)| fit * weight).sum::<f64>().ln_1p()
        };
        let staying = couriers.iter().map(|courier| {
            worth(&ways(courier.vehicle, courier.site), courier.free_at)
                * share_of_worth(courier.shift_end, courier.free_at)
        });
        let at_doors = (0..situation.vehicle_count()).map(|vehicle| {
            Vec::from_iter(orders.iter().map(|order| {
                let ways = ways(vehicle, order.dropoff);
                std::array::from_fn(|step| worth(&ways, step as f64 * STEP_MINUTES))
            }))
        });
        Some(Self { staying: staying.collect(), at_doors: at_doors.collect() })
    }

    /// Returns the worth that a courier loses by a route that ends at this order's door.
    #[inline]
    pub fn loss(&self, number: usize, courier: &Courier, last_order: usize, end_at: f64) -> f64 {
        let step = (end_at / STEP_MINUTES).clamp(0.0, (STEPS - 1) as f64);
        let (by_step, earlier) =
            (&self.at_doors[courier.vehicle][last_order], (step as usize).min(STEPS - 2));
        let at_door =
            by_step[earlier] + (by_step[earlier + 1] - by_step[earlier]) * (step - earlier as f64);
        self.staying[number] - at_door * share_of_worth(courier.shift_end, end_at)
    }
}

/// Returns the weights at which each sample gets about `demand` couriers. `fits` has a row for each
/// courier, who shares themselves between staying idle and the samples, by fit times weight.
fn weigh(fits: &[Vec<f64>], sample_count: usize, demand: f64) -> Vec<f64> {
    let mut weights = vec![demand / fits.len().max(1) as f64; sample_count];
    for _ in 0..ITERATIONS {
        let mut supplies = vec![(-UNSERVED_MINUTES / SMOOTHING_MINUTES).exp(); sample_count];
        for row in fits {
            let idle_share = 1.0 / (1.0 + dot(row, &weights));
            supplies.iter_mut().zip(row).for_each(|(supply, fit)| *supply += idle_share * fit);
        }
        weights = supplies.into_iter().map(|supply| demand / supply).collect();
    }
    weights
}
