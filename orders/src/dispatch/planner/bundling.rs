//! Decides which orders may share a trip, and makes a first choice of bundles.

use super::costs::{Costs, least};
use super::input::{Order, Rules, TravelTimes};
use super::trip::{Bundle, Trip};

/// Each order is tried in a bundle with at most this many others.
const PARTNERS: usize = 12;
/// A door this near to the restaurant is on the way to anywhere.
const NEXT_DOOR_M: f64 = 500.0;

/// Returns for each order those that it may share a trip with, keeping the ones with the nearest
/// doors.
pub fn partners(costs: &Costs<'_, impl TravelTimes>) -> Vec<Vec<usize>> {
    let Costs { orders, rules, travel, .. } = *costs;
    let of = |(number, order): (usize, &Order)| {
        let others = orders.iter().zip(0..).filter(|(other, at)| {
            rules.max_bundle > 1 && *at != number && go_together(order, other, rules, travel)
        });
        least(
            PARTNERS,
            others.map(|(other, at)| (travel.metres(order.dropoff, other.dropoff), at)).collect(),
        )
    };
    orders.iter().enumerate().map(of).collect()
}

/// Returns one trip for both sets of orders, if they may share it.
pub fn join(costs: &Costs<'_, impl TravelTimes>, some: &[usize], more: &[usize]) -> Option<Trip> {
    let Costs { orders, rules, travel, .. } = *costs;
    let suits =
        |a: &usize| more.iter().all(|b| go_together(&orders[*a], &orders[*b], rules, travel));
    (some.len() + more.len() <= rules.max_bundle && some.iter().all(suits))
        .then(|| costs.trip(&Bundle::from_iter(some.iter().chain(more).copied())))
}

fn go_together(a: &Order, b: &Order, rules: &Rules, travel: &impl TravelTimes) -> bool {
    let head_the_same_way = || {
        let from = a.pickup.min(b.pickup);
        let [to_a, to_b] = [a, b].map(|order| travel.metres(from, order.dropoff));
        let between = travel.metres(a.dropoff, b.dropoff);
        // The law of cosines gives the angle between the two doors, as seen from the restaurant.
        let cosine = (to_a * to_a + to_b * to_b - between * between) / (2.0 * to_a * to_b);
        to_a.min(to_b) <= NEXT_DOOR_M || cosine.max(-1.0) >= rules.bundle_degrees.to_radians().cos()
    };
    (a.ready_at - b.ready_at).abs() <= rules.bundle_minutes
        && (a.pickup == b.pickup || travel.metres(a.pickup, b.pickup) < rules.bundle_m)
        && head_the_same_way()
}

/// Joins the `unassigned` orders into trips, starting with the pairs that save the most. Each trip
/// is costed with the best of the couriers who are nearest to it.
pub fn select(
    costs: &Costs<'_, impl TravelTimes>,
    unassigned: &[usize],
    partners: &[Vec<usize>],
) -> Vec<Trip> {
    let cost = |trip: &Trip| {
        let couriers = costs.nearest[trip.pickups[0]].iter();
        couriers.map(|courier| costs.of_route(*courier, [trip])).fold(f64::INFINITY, f64::min)
    };
    // Each trip is stored under one of its orders, which is called its leader.
    let mut trips: Vec<Option<(Trip, f64)>> = vec![None; costs.orders.len()];
    let mut leaders = Vec::from_iter(0..costs.orders.len());
    for &order in unassigned {
        let trip = costs.trip(&[order]);
        trips[order] = Some((trip.clone(), cost(&trip)));
    }
    let merge = |trips: &[Option<(Trip, f64)>], a: usize, b: usize| {
        let ((first, first_cost), (second, second_cost)) = (trips[a].as_ref()?, trips[b].as_ref()?);
        let trip = join(costs, &first.pickups, &second.pickups)?;
        let together = cost(&trip);
        Some((first_cost + second_cost - together, trip, together)).filter(|merged| merged.0 > 0.0)
    };

    let pairs = unassigned.iter().flat_map(|&a| partners[a].iter().map(move |&b| (a, b)));
    let savings = pairs.filter_map(|(a, b)| Some((merge(&trips, a, b)?.0, a, b)));
    let mut savings = Vec::from_iter(savings);
    savings.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (_, a, b) in savings {
        let (a, b) = (leaders[a], leaders[b]);
        if let Some((_, trip, cost)) = (a != b).then(|| merge(&trips, a, b)).flatten() {
            trip.pickups.iter().for_each(|order| leaders[*order] = a);
            (trips[a], trips[b]) = (Some((trip, cost)), None);
        }
    }
    trips.into_iter().flatten().map(|(trip, _)| trip).collect()
}
