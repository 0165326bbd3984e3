use std::cell::Cell;
use std::collections::{BTreeSet, HashSet};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::matching::{CostRow, assign};
use super::*;
use crate::config::{DispatchSettings, Vehicle};
use crate::dispatch::synthetic::SyntheticZone;
use crate::model::Mode::{self, Batch, Single};

/// A plane on which one unit is a minute of travel, and 250 m. The restaurant is at the origin.
struct Scenario {
    points: Vec<(f64, f64)>,
    situation: Situation,
    rules: Rules,
}

impl TravelTimes for Scenario {
    /// Vehicle 1 is twice as fast as vehicle 0.
    fn minutes(&self, vehicle: usize, from: Site, to: Site) -> f64 {
        let ((x, y), (u, v)) = (self.points[from], self.points[to]);
        (x - u).hypot(y - v) / (1 + vehicle) as f64
    }

    fn metres(&self, from: Site, to: Site) -> f64 {
        self.minutes(0, from, to) * 250.0
    }
}

impl Scenario {
    fn new(mode: Mode) -> Self {
        let rules = Rules {
            pickup_minutes: 0.0,
            dropoff_minutes: 0.0,
            ..Rules::new(&DispatchSettings::default(), mode)
        };
        Self { points: vec![(0.0, 0.0)], situation: Situation::default(), rules }
    }

    fn site(&mut self, point: (f64, f64)) -> Site {
        self.points.push(point);
        self.points.len() - 1
    }

    fn order(&mut self, door: (f64, f64), ready_at: f64) -> &mut Order {
        let (dropoff, excluded_couriers) = (self.site(door), BTreeSet::new());
        self.situation.orders.push_mut(Order {
            pickup: 0,
            dropoff,
            ready_at,
            promised_at: 90.0,
            waiting_since: -1.0,
            cancelled_at: f64::INFINITY,
            excluded_couriers,
        })
    }

    fn courier(&mut self, at: (f64, f64)) -> &mut Courier {
        let (site, load) = (self.site(at), Vec::new());
        self.situation.couriers.push_mut(Courier {
            site,
            free_at: 0.0,
            shift_end: f64::INFINITY,
            capacity: 3,
            vehicle: 0,
            load,
        })
    }

    fn plan(&self) -> Vec<Assignment> {
        plan(&self.situation, &self.rules, self, || true)
    }

    /// Returns each courier who gets an offer now, and how many orders are in it.
    fn offers(&self) -> Vec<(usize, usize)> {
        self.plan()
            .iter()
            .map(|assignment| (assignment.courier, assignment.orders.len()))
            .filter(|(_, count)| *count > 0)
            .collect()
    }
}

/// Sets up two couriers 8 minutes from the restaurant, and two doors that are 12 minutes from it
/// and 4 apart.
fn two_doors(mode: Mode) -> Scenario {
    let mut scenario = Scenario::new(mode);
    for side in [2.0, -2.0] {
        scenario.order((140f64.sqrt(), side), 0.0);
        scenario.courier((-8.0, 0.0));
    }
    scenario
}

#[test]
fn two_doors_take_24_courier_minutes_stacked_against_40() {
    let minutes = |mode| {
        two_doors(mode)
            .plan()
            .iter()
            .map(|assignment| assignment.courier_minutes)
            .sum::<f64>()
            .round()
    };
    assert_eq!([Batch, Single].map(minutes), [24.0, 40.0]);
}

#[test]
fn orders_are_bundled_only_within_every_rule() {
    fn from(scenario: &mut Scenario, minutes: f64) {
        scenario.situation.orders[1].pickup = scenario.site((minutes, 0.0));
    }
    type Change = fn(&mut Scenario);
    let changes: [(Change, usize); 10] = [
        (|scenario| from(scenario, 1.9), 2),
        (|scenario| from(scenario, 2.1), 1),
        (|scenario| scenario.situation.orders[1].ready_at = 5.0, 2),
        (|scenario| scenario.situation.orders[1].ready_at = 5.1, 1),
        (|scenario| scenario.points[1] = (0.5, 3.0), 2),
        (|scenario| scenario.points[1] = (-0.5, 3.0), 1),
        (|scenario| scenario.situation.orders[1].promised_at = 21.0, 2),
        (
            |scenario| {
                scenario.situation.orders.iter_mut().for_each(|order| order.promised_at = 23.0)
            },
            1,
        ),
        (|scenario| scenario.situation.couriers[0].capacity = 1, 1),
        (|scenario| scenario.rules.max_bundle = 1, 1),
    ];
    for (number, (change, size)) in changes.into_iter().enumerate() {
        let mut scenario = two_doors(Batch);
        (scenario.rules.bundle_minutes, scenario.rules.bundle_degrees) = (5.0, 90.0);
        scenario.situation.couriers.pop();
        scenario.points[3] = (12.0, if number / 2 == 2 { 0.0 } else { -2.0 });
        change(&mut scenario);
        assert_eq!(scenario.offers(), [(0, size)], "change {number}");
    }
}

#[test]
fn an_offer_is_timed_for_the_courier_to_arrive_as_the_food_is_ready() {
    for (mode, ready_at, waited, is_due) in [
        (Single, 11.1, 9.0, false),
        (Single, 10.9, 0.0, true),
        (Batch, 11.1, 9.0, false),
        (Batch, 10.0, 0.49, false),
        (Batch, 10.0, 0.51, true),
        (Batch, 8.01, 0.0, false),
        (Batch, 8.0, 0.0, true),
    ] {
        let mut scenario = Scenario::new(mode);
        scenario.courier((8.0, 0.0));
        scenario.order((0.0, 5.0), ready_at).waiting_since = -waited;
        assert_eq!(scenario.offers().len(), usize::from(is_due), "{mode:?} {ready_at} {waited}");
    }
}

#[test]
fn a_courier_who_can_stack_or_will_soon_be_free_beats_one_far_off() {
    let mut scenario = two_doors(Batch);
    scenario.situation.couriers[1].load = vec![0];
    assert_eq!(scenario.offers(), [(1, 1)]);

    let mut scenario = Scenario::new(Batch);
    scenario.order((0.0, 5.0), 0.0);
    scenario.courier((15.0, 0.0));
    for (free_at, offers) in [(2.0, vec![(1, 1)]), (9.0, vec![]), (20.0, vec![(0, 1)])] {
        scenario.situation.couriers.truncate(1);
        scenario.courier((1.0, 0.0)).free_at = free_at;
        assert_eq!(scenario.offers(), offers, "{free_at}");
    }
}

#[test]
fn food_that_is_ready_gets_the_only_courier_however_far() {
    for mode in [Single, Batch] {
        let mut scenario = Scenario::new(mode);
        scenario.courier((10.0, 0.0));
        for ready_at in [40.0, 30.0, 0.0, 50.0] {
            scenario.order((0.0, 5.0), ready_at);
        }
        assert_eq!(scenario.plan()[0].orders, [2]);
        scenario.situation.orders.drain(..2);
        scenario.situation.orders.pop();
        scenario.points[1] = (200.0, 0.0);
        assert_eq!(scenario.offers(), [(0, 1)]);
    }
}

#[test]
fn a_courier_is_kept_back_where_orders_have_lately_come_in_at_short_notice() {
    for (side, taken) in [(9.0, 1), (-9.0, 0)] {
        let mut scenario = Scenario::new(Batch);
        scenario.order((0.0, 5.0), 10.0);
        scenario.courier((9.0, 0.0));
        scenario.courier((-9.0, 0.0));
        let pickup = scenario.site((side, 1.0));
        let recent = (1..5).map(|age| RecentOrder {
            pickup,
            placed_at: f64::from(age - 5) * 10.0,
            prep_minutes: 3.0,
        });
        scenario.situation.recent_orders = recent.collect();
        assert_eq!(scenario.offers(), [(taken, 1)]);
    }
}

#[test]
fn the_faster_vehicle_takes_the_longer_ride() {
    for mode in [Single, Batch] {
        let mut scenario = Scenario::new(mode);
        scenario.order((2.0, 0.0), 0.0);
        scenario.order((-20.0, 0.0), 0.0);
        scenario.courier((0.0, 0.0)).capacity = 1;
        scenario.courier((0.0, 0.0)).capacity = 1;
        scenario.situation.couriers[0].vehicle = 1;
        let doors = Vec::from_iter(
            scenario.plan().iter().map(|trip| (trip.stops[1].order, trip.stops[1].at)),
        );
        assert_eq!(doors, [(1, 10.0), (0, 2.0)], "{mode:?}");
    }
}

#[test]
fn a_long_trip_is_not_passed_over_for_short_ones_until_it_is_cancelled() {
    for mode in [Single, Batch] {
        let mut scenario = Scenario::new(mode);
        scenario.courier((0.0, 0.0));
        scenario.order((-12.0, 0.0), -8.0).cancelled_at = 7.0;
        for side in [3.0, -3.0] {
            scenario.order((3.0, side), 0.0).cancelled_at = 15.0;
        }
        scenario.situation.couriers[0].capacity = 1;
        assert_eq!(scenario.plan()[0].orders, [0], "{mode:?}");
    }
}

#[test]
fn any_plan_keeps_the_rules_whenever_its_time_runs_out() {
    let mut bundles = 0;
    for seed in 0..200 {
        let mut random = StdRng::seed_from_u64(seed);
        let (orders, couriers) = (random.random_range(1..60), random.random_range(1..40));
        let mut synthetic = SyntheticZone::new(orders, couriers, 2000.0, seed);
        for (number, courier) in synthetic.situation.couriers.iter_mut().enumerate() {
            (courier.capacity, courier.shift_end) =
                (random.random_range(1..=3), random.random_range(5.0..90.0));
            courier.load.extend((number < orders && random.random_bool(0.2)).then_some(number));
            synthetic.situation.orders[random.random_range(0..orders)]
                .excluded_couriers
                .insert(number);
            courier.vehicle = number % 2;
        }
        synthetic.map.vehicle(Vehicle { speed_kmh: 25.0, osrm_url: None });
        let time = Cell::new(random.random_range(0..300));
        let (Situation { orders, couriers, .. }, mut seen) = (&synthetic.situation, HashSet::new());
        for Assignment { courier: number, orders: new, stops, .. } in
            synthetic.assignments(|| time.replace(time.get() - 1) > 0)
        {
            let (courier, (pickups, doors)) = (&couriers[number], stops.split_at(stops.len() / 2));
            assert!(
                doors.iter().all(|door| !door.is_pickup && seen.insert(door.order)),
                "seed {seed}"
            );
            assert_eq!(doors.len(), new.len() + courier.load.len());
            assert!(stops.is_sorted_by(|a, b| a.at <= b.at));
            assert!(pickups.iter().all(
                |pickup| pickup.is_pickup && pickup.at >= orders[pickup.order].ready_at - 1e-6
            ));
            if !new.is_empty() {
                assert!(
                    doors.len() <= courier.capacity
                        && pickups.iter().all(|pickup| pickup.at <= courier.shift_end + 1e-6)
                );
                assert!(
                    new.iter().all(|order| !orders[*order].excluded_couriers.contains(&number)),
                    "seed {seed}"
                );
                assert!(
                    doors.len() == 1
                        || doors
                            .iter()
                            .all(|door| door.at <= orders[door.order].promised_at + 1e-6),
                    "seed {seed}"
                );
                bundles += doors.len() - 1;
            }
        }
    }
    assert!(bundles > 200, "{bundles}");
}

#[test]
fn matching_is_as_good_as_trying_everything_and_greedy_once_out_of_time() {
    fn best(table: &[(Vec<f64>, f64)], used: u32) -> f64 {
        let [(costs, alone), rest @ ..] = table else { return 0.0 };
        let free =
            (0..costs.len()).filter(|column| used >> column & 1 == 0 && costs[*column].is_finite());
        free.map(|column| costs[column] + best(rest, used | 1 << column))
            .fold(alone + best(rest, used), f64::min)
    }
    let mut beaten = 0;
    for seed in 0..1000 {
        let mut random = StdRng::seed_from_u64(seed);
        let (rows, columns) = [(6, 6), (7, 3), (3, 20), (4, 0)][seed as usize % 4];
        let mut cost = || f64::from(random.random_range(-3..12));
        let mut row = || {
            (
                (0..columns)
                    .map(|_| Some(cost()).filter(|cost| *cost != 5.0).unwrap_or(f64::INFINITY))
                    .collect(),
                cost() + 4.0,
            )
        };
        let table: Vec<(Vec<f64>, f64)> = (0..rows).map(|_| row()).collect();
        let rows = Vec::from_iter(
            table.iter().map(|(costs, alone)| CostRow::new(costs.iter().copied(), *alone)),
        );
        let [optimal, greedy] = [true, false].map(|has_time| {
            let (chosen, mut seen) = (assign(&rows, || has_time), HashSet::new());
            assert!(chosen.iter().flatten().all(|column| seen.insert(column)));
            table
                .iter()
                .zip(&chosen)
                .map(|((costs, alone), column)| column.map_or(*alone, |column| costs[column]))
                .sum::<f64>()
        });
        assert!(
            optimal == best(&table, 0) && greedy >= optimal && greedy.is_finite(),
            "seed {seed}"
        );
        beaten += u32::from(greedy > optimal);
    }
    assert!(beaten > 100);
}
