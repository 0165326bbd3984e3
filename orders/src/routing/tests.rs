//! Tests of the selector and the planner, on counters in memory.

use std::sync::Arc;

use futures_util::FutureExt;
use hexrank_client::{Id, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Documents;
use super::counters::{Availability, Counter};
use super::network::Network;
use super::plan::Plan;
use super::planner::{self, DayProgress};
use super::selector::{CounterStore, HoldOutcome, OptionSelector};
use super::shipment::{Fallback, RoutedOrder, Shipment, ShipmentStatus};
use super::simulation::memory::{MemoryCounters, opening};
use crate::config::RoutingSettings;

const NOON: &str = "2026-03-02T12:00:00Z";

struct Fixture {
    network: Network,
    documents: Documents,
    settings: RoutingSettings,
    now: Timestamp,
    memory: MemoryCounters,
}

/// Gives these answers to the first holds.
struct Scripted<'a>(&'a MemoryCounters, parking_lot::Mutex<Vec<HoldOutcome>>);

fn from<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

/// Builds a network. A carrier is given as its name, its price, its chance of taking two days, and
/// its capacity. Only the last is certified, and the first is the most punctual. `far` costs a
/// dollar more than `near`.
fn tables(carriers: &[(&str, u32, f64, u32)], stock: &[(&str, &str, u32)]) -> Value {
    let (mut pickups, mut lanes) = (Vec::new(), Vec::new());
    for (carrier, price, chance, capacity) in carriers {
        for (warehouse, extra) in [("near", 0), ("far", 100)] {
            pickups.push(json!({ "carrier_id": carrier, "warehouse_id": warehouse, "cutoff": "24:00", "daily_capacity": capacity }));
            let transit_days = format!("2={chance} 9={}", 1.0 - chance);
            lanes.push(json!({ "carrier_id": carrier, "warehouse_id": warehouse, "region": "home", "base_minor": price + extra, "transit_days": transit_days }));
        }
    }
    let carrier = |(at, (name, ..)): (usize, &(&str, u32, f64, u32))| json!({ "carrier_id": name, "hazmat_certified": at + 1 == carriers.len(), "on_time_record": 0.99 - at as f64 / 100.0 });
    json!({
        "warehouses": ([("near", 1), ("far", 9)].map(|(name, lng)| json!({ "warehouse_id": name, "lat": 0, "lng": lng, "time_zone": "UTC" }))),
        "carriers": Vec::from_iter(carriers.iter().enumerate().map(carrier)),
        "regions": [{ "region": "home", "lat": 0, "lng": 0, "postcodes": "1" }],
        "products": (["mug", "tent", "fuel"].map(|sku| json!({ "sku": sku, "category": sku, "weight_g": 600, "hazardous": sku == "fuel" }))),
        "stock": Vec::from_iter(stock.iter().map(|(at, sku, quantity)| json!({ "warehouse_id": at, "sku": sku, "quantity": quantity }))),
        "pickups": pickups,
        "lanes": lanes,
    })
}

const ABC: [(&str, u32, f64, u32); 3] =
    [("a", 610, 0.97, 100), ("b", 620, 0.95, 100), ("c", 490, 0.86, 100)];
const MUGS: [(&str, &str, u32); 1] = [("near", "mug", 100_000)];

impl Fixture {
    fn new(tables: Value) -> Self {
        let (network, now) = (Network::new(from(tables)).unwrap(), NOON.parse().unwrap());
        let [memory] = MemoryCounters::several(&opening(&network, now));
        Self {
            network,
            documents: Documents::default(),
            settings: RoutingSettings::default(),
            now,
            memory,
        }
    }

    fn selector(&self) -> OptionSelector<'_> {
        OptionSelector::new(&self.settings, &self.network, &self.documents, self.now)
    }

    fn order(&self, items: &[(&str, u32)]) -> RoutedOrder {
        let items = Vec::from_iter(
            items.iter().map(|(sku, quantity)| json!({ "sku": sku, "quantity": quantity })),
        );
        let request = json!({ "order_id": "o", "items": items, "postcode": "10", "tier": "gold", "promised_by": "2026-03-04" });
        RoutedOrder::new(from(request), &self.network).unwrap()
    }

    fn route(&self, items: &[(&str, u32)]) -> Shipment {
        self.route_after([], items)
    }

    fn route_after<const N: usize>(
        &self,
        answers: [HoldOutcome; N],
        items: &[(&str, u32)],
    ) -> Shipment {
        let counter_store =
            Scripted(&self.memory, Vec::from_iter(answers.into_iter().rev()).into());
        self.selector().decide(self.order(items), &counter_store).now_or_never().unwrap()
    }

    /// Sets the rules. Each is given as a class, a scope and an effect, and is named after its
    /// class.
    fn set_rules(&mut self, rules: &[(&str, Value, Value)]) {
        let (overrides, rules): (Vec<_>, Vec<_>) =
            rules.iter().partition(|rule| rule.0 == "override");
        let rule = |(class, scope, effect): &(&str, Value, Value)| json!({ "rule_id": class, "class": class, "scope": scope, "effect": effect });
        self.documents.rules =
            from(json!({ "rules": Vec::from_iter(rules.into_iter().map(rule)) }));
        let end = "2026-03-02T13:00:00Z";
        let one = |(name, scope, effect): &(&str, Value, Value)| {
            let terms = json!({ "override_id": name, "author": "a", "reason": "r", "scope": scope, "effect": effect, "expires_at": end });
            json!({ "terms": terms, "created_by": "a", "created_at": NOON, "ends_at": end })
        };
        self.documents.overrides = from(overrides.into_iter().map(one).collect());
    }

    /// Plans with `to_come` orders expected in the twelve hours that are left.
    fn plan(&self, to_come: f64, shipped: f64, late: f64) -> Plan {
        let sample = vec![(self.order(&[("mug", 1)]), self.now)];
        let progress = DayProgress { sample, shipped, late, in_last_hour: to_come / 12.0 };
        planner::plan(&self.selector(), &self.memory.actual(), &progress).unwrap()
    }
}

impl CounterStore for Scripted<'_> {
    fn with_availability<T>(&self, read: impl FnOnce(&Availability) -> T) -> T {
        self.0.with_availability(read)
    }

    async fn hold(&self, hold_id: &Id, amounts: &[(Counter, u64)]) -> HoldOutcome {
        let scripted = self.1.lock().pop();
        match scripted {
            Some(answer) => answer,
            None => self.0.hold(hold_id, amounts).await,
        }
    }

    async fn read_again(&self, counters: Vec<Counter>) {
        self.0.read_again(counters).await;
    }

    fn abandon(&self, _: Id) {}
}

/// Returns the chosen carriers and warehouses, such as `a@near`, or `a@far b@near` for two parcels.
fn chosen(shipment: &Shipment) -> String {
    let departures =
        shipment.choice.iter().flat_map(|choice| &choice.parcels).map(|parcel| &parcel.departure);
    Vec::from_iter(
        departures.map(|departure| format!("{}@{}", departure.carrier_id, departure.warehouse_id)),
    )
    .join(" ")
}

fn removals(shipment: &Shipment) -> Vec<&str> {
    shipment
        .options
        .iter()
        .filter_map(|option| Some(option.removed_by.as_ref()?.as_str()))
        .collect()
}

fn carrier(name: &str) -> Value {
    json!({ "carriers": [name] })
}

#[test]
fn the_lowest_expected_cost_wins_until_a_shadow_price_says_otherwise() {
    let mut fixture = Fixture::new(tables(&ABC, &MUGS));
    let first = fixture.route(&[("mug", 1)]);
    assert_eq!(
        Vec::from_iter(first.options.iter().map(|option| option.score)),
        [670.0, 720.0, 770.0]
    );
    assert_eq!((&*chosen(&first), first.status), ("a@near", ShipmentStatus::Reserved));
    assert_eq!(first.reserved_until, "2026-03-02T12:30:00Z".parse().ok());

    let price = json!({ "carrier_id": "a", "warehouse_id": "near", "ships_on": "2026-03-02", "price_minor": 80 });
    fixture.documents.plan = Arc::new(Plan { prices: vec![from(price)], ..Plan::default() });
    let second = fixture.route(&[("mug", 1)]);
    assert_eq!((&*chosen(&second), second.options[1].score), ("b@near", 750.0));
}

#[test]
fn an_option_that_is_too_slow_too_heavy_or_past_its_cutoff_does_not_win() {
    let mut given = tables(
        &[
            ("slow", 10, 0.84, 9),
            ("light", 100, 0.9, 9),
            ("early", 200, 0.9, 9),
            ("dear", 900, 0.85, 9),
        ],
        &MUGS,
    );
    given["lanes"][2]["max_weight_g"] = 1199.into();
    given["lanes"][6]["per_kg_minor"] = 7.into();
    given["pickups"][4]["cutoff"] = "12:00".into();
    let fixture = Fixture::new(given);
    let shipment = fixture.route(&[("mug", 1), ("mug", 1)]);
    assert_eq!((&*chosen(&shipment), removals(&shipment)), ("dear@near", vec!["too_slow"; 2]));
    assert_eq!(shipment.choice.unwrap().shipping_minor, 914);
    assert_eq!(chosen(&fixture.route(&[("mug", 1)])), "light@near");
}

#[test]
fn an_order_is_split_only_when_no_warehouse_has_all_of_it() {
    let fixture =
        Fixture::new(tables(&ABC, &[("near", "mug", 3), ("far", "mug", 2), ("far", "tent", 9)]));
    assert_eq!(chosen(&fixture.route(&[("mug", 1), ("tent", 1)])), "a@far");
    let split = fixture.route(&[("mug", 4), ("tent", 1)]);
    assert_eq!(chosen(&split), "a@far a@near");
    let choice = split.choice.unwrap();
    assert_eq!((choice.shipping_minor, choice.on_time), (1320, 0.97 * 0.97));

    let sold_out = fixture.route(&[("mug", 1)]);
    assert_eq!(
        (sold_out.status, sold_out.needs_review, sold_out.hold_id),
        (ShipmentStatus::Unfilled, false, None)
    );
}

#[test]
fn an_order_is_split_when_rules_bar_the_warehouse_that_has_it_all() {
    let stock = [("near", "mug", 9), ("near", "tent", 9), ("far", "tent", 9)];
    let mut fixture = Fixture::new(tables(&ABC, &stock));
    fixture.set_rules(&[(
        "safety",
        json!({ "warehouses": ["near"], "categories": ["tent"] }),
        json!("forbid"),
    )]);
    assert_eq!(chosen(&fixture.route(&[("mug", 1), ("tent", 1)])), "a@far a@near");
}

#[test]
fn what_is_unfilled_needs_review_unless_it_is_sold_out() {
    let mut given = tables(&ABC, &[("near", "fuel", 1), ("far", "mug", 1)]);
    given["lanes"].as_array_mut().unwrap().retain(|lane| lane["warehouse_id"] == "near");
    let fixture = Fixture::new(given);
    for (item, needs_review) in [(("fuel", 2), false), (("mug", 1), true)] {
        let shipment = fixture.route(&[item]);
        assert_eq!(
            (shipment.status, shipment.needs_review),
            (ShipmentStatus::Unfilled, needs_review)
        );
    }
}

#[test]
fn a_choice_lapses_when_its_carrier_loses_its_certificate() {
    let mut given = tables(&ABC, &[("near", "fuel", 1)]);
    let fixture = Fixture::new(given.clone());
    let Shipment { order, choice, .. } = fixture.route(&[("fuel", 1)]);
    given["carriers"][2]["hazmat_certified"] = false.into();
    let is_possible =
        |fixture: &Fixture| fixture.selector().is_still_possible(&order, choice.as_ref().unwrap());
    assert!(is_possible(&fixture) && !is_possible(&Fixture::new(given)));
}

#[test]
fn an_override_that_forces_the_fallback_shows_what_that_costs() {
    let mut fixture = Fixture::new(tables(&[("slow", 500, 0.5, 9), ("sure", 800, 1.0, 9)], &MUGS));
    fixture.set_rules(&[("override", carrier("sure"), json!("forbid"))]);
    assert_eq!(fixture.route(&[("mug", 1)]).overrides[0].cost_minor, 700);
}

#[test]
fn a_conflict_tries_the_next_option_twice_and_then_the_fallback() {
    let carriers =
        [("steady", 900, 0.9, 9), ("a", 610, 0.97, 9), ("b", 620, 0.95, 9), ("c", 490, 0.86, 9)];
    let fixture = Fixture::new(tables(&carriers, &MUGS));
    let third = fixture.route_after([HoldOutcome::Conflict, HoldOutcome::Conflict], &[("mug", 1)]);
    assert_eq!((&*chosen(&third), third.conflicts, third.needs_review), ("c@near", 2, false));
    assert_eq!(removals(&third), ["conflict"; 2]);

    let fell = fixture.route_after(
        [HoldOutcome::Conflict, HoldOutcome::Conflict, HoldOutcome::Conflict],
        &[("mug", 1)],
    );
    assert_eq!((&*chosen(&fell), fell.status), ("steady@near", ShipmentStatus::Reserved));
    assert_eq!((fell.fallback, fell.needs_review), (Some(Fallback::Conflicts), true));
}

#[test]
fn the_fallback_is_safe_and_says_when_it_is_not_reserved() {
    let mut fixture =
        Fixture::new(tables(&ABC, &[("near", "fuel", 1), ("far", "fuel", 1), ("near", "mug", 9)]));
    let unheard =
        fixture.route_after([HoldOutcome::Unanswered, HoldOutcome::Unanswered], &[("fuel", 1)]);
    assert_eq!(
        (&*chosen(&unheard), unheard.status, unheard.reserved_until),
        ("c@near", ShipmentStatus::Unreserved, None)
    );
    for place in ["c@near", "c@far", ""] {
        assert_eq!(chosen(&fixture.route_after([HoldOutcome::Unanswered], &[("fuel", 1)])), place);
    }

    let forbid = json!("forbid");
    fixture.set_rules(&[
        ("safety", carrier("a"), forbid.clone()),
        ("capacity", carrier("b"), forbid.clone()),
        ("cost", carrier("c"), forbid.clone()),
    ]);
    let least_bad = fixture.route(&[("mug", 1)]);
    assert_eq!((&*chosen(&least_bad), least_bad.fallback), ("c@near", Some(Fallback::NoOption)));
    fixture.set_rules(&[("safety", json!({}), forbid)]);
    let none = fixture.route(&[("mug", 1)]);
    assert_eq!((none.status, none.needs_review), (ShipmentStatus::Unfilled, true));
}

#[test]
fn a_higher_class_beats_a_lower_and_nothing_beats_safety() {
    let mut fixture = Fixture::new(tables(&ABC, &[("near", "mug", 99), ("near", "fuel", 9)]));
    let classes = ["safety", "time_window", "capacity", "override", "priority", "cost"];
    for (at, higher) in classes.into_iter().enumerate() {
        for lower in &classes[at + 1..] {
            fixture.set_rules(&[
                (lower, carrier("a"), json!("allow")),
                (higher, carrier("a"), json!("forbid")),
            ]);
            assert_eq!(removals(&fixture.route(&[("mug", 1)])), [higher]);
            if higher != "safety" {
                fixture.set_rules(&[
                    (lower, carrier("a"), json!("forbid")),
                    (higher, carrier("a"), json!("allow")),
                ]);
                assert_eq!(chosen(&fixture.route(&[("mug", 1)])), "a@near", "{higher} {lower}");
            }
        }
    }
    fixture.set_rules(&[("override", carrier("a"), json!("allow"))]);
    assert_eq!(removals(&fixture.route(&[("fuel", 1)])), ["uncertified_carrier"; 2]);
}

#[test]
fn a_rule_counts_only_within_its_scope_and_its_time() {
    let mut fixture = Fixture::new(tables(&ABC, &MUGS));
    let cheaper = json!({ "adjust_minor": -101 });
    for (scope, winner) in [
        (
            json!({ "carriers": ["c"], "tiers": ["gold"], "regions": ["home"], "categories": ["tent", "mug"] }),
            "c@near",
        ),
        (
            json!({ "carriers": ["C"], "tiers": ["Gold "], "regions": ["HOME"], "categories": ["Ｍug"], "warehouses": ["Near"] }),
            "c@near",
        ),
        (json!({ "carriers": ["c"], "tiers": ["tin", "gold+", "go_ld"] }), "a@near"),
        (json!({ "carriers": ["c"], "categories": ["tent"] }), "a@near"),
        (json!({ "carriers": ["c"], "warehouses": ["far"] }), "a@near"),
    ] {
        fixture.set_rules(&[("cost", scope, cheaper.clone())]);
        assert_eq!(chosen(&fixture.route(&[("mug", 1)])), winner);
    }
    for (bound, winner) in [("from", "b@near"), ("until", "a@near")] {
        fixture.documents.rules = from(
            json!({ "rules": [{ "rule_id": "r", "class": "cost", "scope": carrier("a"), "effect": "forbid", bound: NOON }] }),
        );
        assert_eq!(chosen(&fixture.route(&[("mug", 1)])), winner);
    }

    fixture.set_rules(&[("override", carrier("a"), json!("forbid"))]);
    assert_eq!(fixture.route(&[("mug", 1)]).overrides[0].cost_minor, 50);
    fixture.now = "2026-03-02T13:00:00Z".parse().unwrap();
    assert_eq!(chosen(&fixture.route(&[("mug", 1)])), "a@near");
}

#[test]
fn a_full_carriers_price_is_what_the_standby_costs_more() {
    let fixture =
        Fixture::new(tables(&[("full", 610, 0.97, 600), ("standby", 690, 0.97, 9000)], &MUGS));
    let prices = |plan: Plan| {
        Vec::from_iter(
            plan.prices
                .iter()
                .map(|price| (price.departure.carrier_id.to_string(), price.price_minor)),
        )
    };
    assert_eq!(prices(fixture.plan(1000.0, 0.0, 0.0)), [("full".to_owned(), 80.0)]);
    assert_eq!(prices(fixture.plan(500.0, 0.0, 0.0)), []);
    assert_eq!(prices(fixture.plan(0.0, 0.0, 0.0)), []);
}

#[test]
fn the_penalty_rises_only_as_the_day_nears_its_limit() {
    let mut fixture =
        Fixture::new(tables(&[("cheap", 500, 0.9, 9000), ("sure", 800, 1.0, 9000)], &MUGS));
    let easy = fixture.plan(1000.0, 9000.0, 0.0);
    assert_eq!(easy.extra_penalty_minor, 0.0);
    assert_eq!(chosen(&fixture.route(&[("mug", 1)])), "cheap@near");

    // At $30, a tenth of a late parcel costs the $3 that the sure carrier asks.
    let tight = fixture.plan(1000.0, 9000.0, 400.0);
    assert_eq!(tight.extra_penalty_minor, 1000.0);
    assert!((tight.predicted_on_time.unwrap() - 0.955).abs() < 1e-4);
    fixture.documents.plan = Arc::new(fixture.plan(1000.0, 9000.0, 460.0));
    assert_eq!(chosen(&fixture.route(&[("mug", 1)])), "sure@near");
}

#[test]
fn a_cutoff_goes_by_the_warehouses_clock_in_summer_and_winter() {
    let mut given = tables(&ABC[..1], &MUGS);
    (given["warehouses"][0]["time_zone"], given["pickups"][0]["cutoff"]) =
        ("America/New_York".into(), "17:00".into());
    let mut fixture = Fixture::new(given);
    for (now, ships_on) in [
        ("2026-03-07T21:59:59Z", "2026-03-07"),
        ("2026-03-08T03:00:00Z", "2026-03-08"),
        ("2026-03-08T21:00:00Z", "2026-03-09"),
    ] {
        fixture.now = now.parse().unwrap();
        let options = fixture.selector().options(
            &fixture.order(&[("mug", 1)]),
            &Availability::default(),
            0,
            &[],
        );
        assert_eq!(options[0].parcels[0].departure.ships_on.to_string(), ships_on);
    }
}
