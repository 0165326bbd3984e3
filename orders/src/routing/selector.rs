//! Chooses an option from what is in memory, and reserves it.

use std::time::Instant;

use hexrank_client::{Id, Timestamp};

use super::counters::{Availability, Counter, DAYS_AHEAD, Departure};
use super::network::Network;
use super::options::OptionLister;
use super::rules::{self, Class, Rule};
use super::shipment::{
    Fallback, OverrideEffect, Parcel, RoutedOrder, Shipment, ShipmentStatus, ShippingOption, Unfit,
};
use super::{Day, Documents};
use crate::config::RoutingSettings;
use crate::support::time::after;

pub const HOLD_PREFIX: &str = "shipment:";
/// This many options are tried, best first, before the fallback is taken.
const ATTEMPTS: usize = 3;

/// The counters on which holds are placed: the state server's, or a simulation's.
pub trait CounterStore {
    fn with_availability<T>(&self, read: impl FnOnce(&Availability) -> T) -> T;

    /// Places a hold. Whatever the outcome, what is known of these counters is brought up to date.
    fn hold(
        &self,
        hold_id: &Id,
        amounts: &[(Counter, u64)],
    ) -> impl Future<Output = HoldOutcome> + Send;

    fn read_again(&self, counters: Vec<Counter>) -> impl Future<Output = ()> + Send;

    /// Releases a hold that is no longer wanted, without waiting to hear whether it had been
    /// placed.
    fn abandon(&self, hold_id: Id);
}

#[derive(PartialEq)]
pub enum HoldOutcome {
    Placed,
    Conflict,
    Unanswered,
}

/// Chooses among the ways to ship an order, by the documents that are in force at one moment.
pub struct OptionSelector<'a> {
    pub settings: &'a RoutingSettings,
    pub network: &'a Network,
    pub documents: &'a Documents,
    /// The first list has the overrides that are in force, and the second those in shadow mode.
    overrides: [Vec<Rule>; 2],
    pub now: Timestamp,
}

fn new_hold_id() -> Id {
    Id::new(format!("{HOLD_PREFIX}{:032x}", rand::random::<u128>())).expect("it is short")
}

impl<'a> OptionSelector<'a> {
    pub fn new(
        settings: &'a RoutingSettings,
        network: &'a Network,
        documents: &'a Documents,
        now: Timestamp,
    ) -> Self {
        let overrides = [false, true].map(|shadow| {
            let live = documents
                .overrides
                .iter()
                .filter(|candidate| candidate.terms.shadow == shadow && now < candidate.ends_at);
            live.map(super::overrides::Override::rule).collect()
        });
        Self { settings, network, documents, overrides, now }
    }

    pub async fn decide(&self, order: RoutedOrder, counter_store: &impl CounterStore) -> Shipment {
        let started = Instant::now();
        let mut shipment = Shipment {
            order,
            version: 1,
            status: ShipmentStatus::Unfilled,
            choice: None,
            fallback: None,
            needs_review: false,
            hold_id: None,
            reserved_until: None,
            delivered_on: None,
            decided_at: self.now,
            latency_us: 0,
            conflicts: 0,
            late_penalty_minor: self.late_penalty_minor(),
            network_version: self.documents.network_version,
            rules_version: self.documents.rules_version,
            options: Vec::new(),
            overrides: Vec::new(),
        };
        if let Err(cause) = self.reserve_best(&mut shipment, counter_store).await {
            self.fall_back(&mut shipment, cause, counter_store).await;
        }
        if matches!(shipment.fallback, None | Some(Fallback::NoOption)) {
            shipment.overrides = counter_store
                .with_availability(|availability| self.effects(&shipment, availability));
        }
        Shipment { latency_us: started.elapsed().as_micros() as i64, ..shipment }
    }

    async fn reserve_best(
        &self,
        shipment: &mut Shipment,
        counter_store: &impl CounterStore,
    ) -> Result<(), Fallback> {
        let (mut lost, mut has_read_again) = (Vec::<ShippingOption>::new(), false);
        while lost.len() < ATTEMPTS {
            shipment.options = counter_store.with_availability(|availability| {
                self.options(&shipment.order, availability, 0, &lost)
            });
            let Some(best) =
                shipment.options.first().filter(|option| option.removed_by.is_none()).cloned()
            else {
                // The counters are read again once, so that no order is turned away on figures that
                // may be seconds old.
                if std::mem::replace(&mut has_read_again, true) {
                    return Err(Fallback::NoOption);
                }
                counter_store.read_again(self.counters(shipment)).await;
                continue;
            };
            let hold_id = new_hold_id();
            match counter_store.hold(&hold_id, &best.hold_amounts()).await {
                HoldOutcome::Placed => {
                    (shipment.choice, shipment.hold_id) = (Some(best), Some(hold_id));
                    self.mark_reserved(shipment);
                    return Ok(());
                }
                HoldOutcome::Conflict => {
                    shipment.conflicts += 1;
                    lost.push(best);
                }
                HoldOutcome::Unanswered => {
                    counter_store.abandon(hold_id);
                    return Err(Fallback::Timeout);
                }
            }
        }
        shipment.options = counter_store.with_availability(|availability| {
            self.options(&shipment.order, availability, 0, &lost)
        });
        Err(Fallback::Conflicts)
    }

    /// Chooses and reserves the fallback. If it cannot be reserved now, the shipment is left
    /// unreserved, to be tried again under the same hold id.
    pub async fn fall_back(
        &self,
        shipment: &mut Shipment,
        cause: Fallback,
        counter_store: &impl CounterStore,
    ) {
        for attempt in 0..=ATTEMPTS {
            shipment.choice = counter_store.with_availability(|availability| {
                self.fallback(&self.rules(), &shipment.order, availability)
            });
            let Some(choice) = &shipment.choice else {
                // Being sold out needs nobody's attention.
                shipment.needs_review |= !counter_store.with_availability(|availability| {
                    self.lister(&shipment.order, availability).is_sold_out()
                });
                (shipment.status, shipment.hold_id) = (ShipmentStatus::Unfilled, None);
                return;
            };
            let (amounts, hold_id) = (choice.hold_amounts(), new_hold_id());
            (shipment.status, shipment.hold_id) =
                (ShipmentStatus::Unreserved, Some(hold_id.clone()));
            (shipment.fallback, shipment.needs_review) = (Some(cause), true);
            match if attempt < ATTEMPTS {
                counter_store.hold(&hold_id, &amounts).await
            } else {
                HoldOutcome::Unanswered
            } {
                HoldOutcome::Placed => return self.mark_reserved(shipment),
                HoldOutcome::Conflict => shipment.conflicts += 1,
                HoldOutcome::Unanswered => return,
            }
        }
    }

    pub fn mark_reserved(&self, shipment: &mut Shipment) {
        (shipment.status, shipment.reserved_until) =
            (ShipmentStatus::Reserved, Some(after(self.now, self.settings.hold_s)));
    }

    /// Lists and scores the order's options. Those that nothing has removed come first, and each
    /// group is sorted by score.
    pub fn options(
        &self,
        order: &RoutedOrder,
        availability: &Availability,
        days_later: i64,
        lost: &[ShippingOption],
    ) -> Vec<ShippingOption> {
        let (rules, penalty) = (self.rules(), self.late_penalty_minor());
        let is_forbidden =
            |option: &ShippingOption| rules::evaluate(&rules, order, option).forbidden_by.is_some();
        let mut options = self.lister(order, availability).list(days_later, is_forbidden);
        for choice in &mut options {
            if lost.iter().any(|other| other.parcels == choice.parcels) {
                choice.unfit = Some(Unfit::Conflict);
            }
            let outcome = rules::evaluate(&rules, order, choice);
            choice.shadow_price_minor = choice
                .parcels
                .iter()
                .map(|parcel| self.documents.plan.price_minor(&parcel.departure))
                .sum();
            choice.adjustment_minor = outcome.adjustment_minor;
            let score = choice.cost_minor(penalty)
                + choice.shadow_price_minor
                + outcome.adjustment_minor as f64;
            choice.score = (score * 100.0).round() / 100.0;
            let unfit = || choice.unfit.and_then(|unfit| Id::new(unfit.to_string()).ok());
            choice.removed_by =
                outcome.forbidden_by.map(|rule| rule.rule_id.clone()).or_else(unfit);
        }
        options.sort_by(|a, b| {
            a.removed_by.is_some().cmp(&b.removed_by.is_some()).then(a.score.total_cmp(&b.score))
        });
        options
    }

    /// Returns the closest stocked warehouse and its most punctual carrier, on the first day with
    /// room. It breaks a rule only if it must, and never a safety rule.
    fn fallback(
        &self,
        rules: &[&Rule],
        order: &RoutedOrder,
        availability: &Availability,
    ) -> Option<ShippingOption> {
        let lister = self.lister(order, availability);
        let days = (0..DAYS_AHEAD).flat_map(|days| {
            self.options(order, availability, days, &[])
                .into_iter()
                .map(move |option| (days, option))
        });
        let ranked = days
            .filter(|(_, option)| matches!(option.unfit, None | Some(Unfit::TooSlow)))
            .filter_map(|(days, choice)| {
                let broken =
                    rules::evaluate(rules, order, &choice).forbidden_by.map(|rule| rule.class);
                let departures = || choice.parcels.iter().map(|parcel| &parcel.departure);
                let distance_m: f64 =
                    departures().map(|departure| lister.distance_m(&departure.warehouse_id)).sum();
                let on_time_rate: f64 = departures()
                    .map(|departure| self.on_time_rate(&departure.carrier_id))
                    .product();
                let rank = (
                    broken.map(std::cmp::Reverse),
                    days,
                    distance_m as u64,
                    ((1.0 - on_time_rate) * 1e9) as u64,
                );
                (broken != Some(Class::Safety)).then_some((rank, choice))
            });
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, choice)| choice)
    }

    /// Returns true if the option's departures are yet to leave, and it breaks no safety rule.
    pub fn is_still_possible(&self, order: &RoutedOrder, choice: &ShippingOption) -> bool {
        let is_possible = |Parcel { departure, items }: &Parcel| {
            let Departure { carrier_id, warehouse_id, ships_on } = departure;
            let lanes = self.network.lanes(warehouse_id, &order.region);
            lanes.iter().find(|lane| lane.carrier_id == *carrier_id).is_some_and(|lane| {
                let local_time = Day::at(self.now, &self.network.warehouses[warehouse_id].zone);
                let is_hazardous = order.goods_in(items).any(|(goods, _)| goods.hazardous);
                lane.pickup.departure(local_time) <= *ships_on
                    && (!is_hazardous || self.network.carriers[carrier_id].is_certified)
            })
        };
        let broken =
            rules::evaluate(&self.rules(), order, choice).forbidden_by.map(|rule| rule.class);
        choice.parcels.iter().all(is_possible) && broken != Some(Class::Safety)
    }

    /// Measures each override, by comparing the choice with it and without it.
    fn effects(
        &self,
        Shipment { order, options, .. }: &Shipment,
        availability: &Availability,
    ) -> Vec<OverrideEffect> {
        let (rules, penalty) = (self.rules(), self.settings.late_penalty_minor.into());
        let choose = |rules: &Vec<&Rule>| {
            let best = rules::winner(rules, order, options).cloned();
            best.or_else(|| self.fallback(rules, order, availability))
        };
        let effects = self.overrides.iter().flatten().filter_map(|rule| {
            let without =
                Vec::from_iter(rules.iter().copied().filter(|other| !std::ptr::eq(*other, rule)));
            let [with, without] = [&[&without[..], &[rule]].concat(), &without].map(choose);
            let (with, without) = with.zip(without).filter(|(a, b)| a.parcels != b.parcels)?;
            let cost = with.cost_minor(penalty) - without.cost_minor(penalty);
            Some(OverrideEffect {
                override_id: rule.rule_id.clone(),
                cost_minor: cost.round() as i64,
            })
        });
        effects.collect()
    }

    fn rules(&self) -> Vec<&Rule> {
        let rules = self.documents.rules.rules.iter().filter(|rule| rule.is_in_force(self.now));
        rules.chain(self.overrides_in_force()).collect()
    }

    pub fn overrides_in_force(&self) -> &[Rule] {
        &self.overrides[0]
    }

    fn lister<'l>(
        &'l self,
        order: &'l RoutedOrder,
        availability: &'l Availability,
    ) -> OptionLister<'l> {
        OptionLister {
            network: self.network,
            availability,
            order,
            now: self.now,
            min_on_time: self.settings.min_on_time,
        }
    }

    /// Returns the counters that could give the order an option if they were read again.
    pub fn counters(&self, Shipment { order, options, .. }: &Shipment) -> Vec<Counter> {
        let stock = order.goods.iter().flat_map(|goods| {
            self.network
                .warehouses_with(&goods.sku)
                .map(|warehouse_id| Counter::stock(warehouse_id, &goods.sku))
        });
        let full = options
            .iter()
            .filter(|option| option.unfit == Some(Unfit::NoCapacity))
            .flat_map(|option| &option.parcels);
        stock.chain(full.map(|parcel| Counter::Capacity(parcel.departure.clone()))).collect()
    }

    fn late_penalty_minor(&self) -> f64 {
        f64::from(self.settings.late_penalty_minor) + self.documents.plan.extra_penalty_minor
    }

    fn on_time_rate(&self, carrier_id: &Id) -> f64 {
        self.documents
            .plan
            .records
            .get(carrier_id)
            .copied()
            .unwrap_or(self.network.carriers[carrier_id].on_time_rate)
    }
}
