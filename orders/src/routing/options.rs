//! Lists every way to ship an order, before any is scored.

use std::sync::Arc;

use hexrank_client::{Id, Timestamp};

use super::Day;
use super::counters::{Availability, Counter, Departure};
use super::network::Network;
use super::shipment::{Goods, Item, Parcel, RoutedOrder, ShippingOption, Unfit};

/// At most this many ways of dividing an order are tried, between the nearest warehouses first.
const MAX_SPLITS: usize = 6;

pub struct OptionLister<'a> {
    pub network: &'a Network,
    pub availability: &'a Availability,
    pub order: &'a RoutedOrder,
    pub now: Timestamp,
    pub min_on_time: f64,
}

impl OptionLister<'_> {
    /// Lists the options for each carrier's next departure, or for the one `days_later` days after
    /// that.
    pub fn list(
        &self,
        days_later: i64,
        is_forbidden: impl Fn(&ShippingOption) -> bool,
    ) -> Vec<ShippingOption> {
        let all: Arc<[Item]> = self
            .order
            .goods
            .iter()
            .map(|goods| Item { sku: goods.sku.clone(), quantity: goods.quantity })
            .collect();
        let warehouses = self.warehouses();
        let with_everything = warehouses.iter().filter(|warehouse_id| {
            self.order.goods.iter().all(|goods| {
                self.network.warehouses_with(&goods.sku).any(|other| other == **warehouse_id)
            })
        });
        let mut choices = Vec::from_iter(
            with_everything
                .flat_map(|warehouse_id| self.parcels(warehouse_id, all.clone(), days_later)),
        );
        if choices.iter().all(|choice| {
            matches!(choice.unfit, Some(Unfit::NoStock | Unfit::UncertifiedCarrier))
                || is_forbidden(choice)
        }) {
            for [first, second] in self.splits(&warehouses) {
                let [firsts, seconds] = [first, second].map(|(warehouse_id, items)| {
                    self.parcels(warehouse_id, items.into(), days_later)
                });
                choices.extend(
                    firsts
                        .iter()
                        .flat_map(|first| seconds.iter().map(|second| together(first, second))),
                );
            }
        }
        for choice in choices.iter_mut().filter(|choice| choice.on_time < self.min_on_time) {
            choice.unfit.get_or_insert(Unfit::TooSlow);
        }
        choices
    }

    /// Returns true if all warehouses together have too little of some product in the order.
    pub fn is_sold_out(&self) -> bool {
        self.order.goods.iter().any(|goods| {
            let stock = self
                .network
                .warehouses_with(&goods.sku)
                .map(|warehouse_id| self.in_stock(warehouse_id, goods));
            stock.fold(0, u64::saturating_add) < goods.quantity.into()
        })
    }

    /// Returns the warehouses that keep any of the order's products and have a lane to its address,
    /// sorted by name.
    fn warehouses(&self) -> Vec<&Id> {
        let mut warehouses = Vec::from_iter(
            self.order.goods.iter().flat_map(|goods| self.network.warehouses_with(&goods.sku)),
        );
        warehouses.sort();
        warehouses.dedup();
        warehouses.retain(|warehouse_id| {
            !self.network.lanes(warehouse_id, &self.order.region).is_empty()
        });
        warehouses
    }

    fn in_stock(&self, warehouse_id: &Id, goods: &Goods) -> u64 {
        let is_kept = self.network.warehouses_with(&goods.sku).any(|other| other == warehouse_id);
        if is_kept { self.availability.left(&Counter::stock(warehouse_id, &goods.sku)) } else { 0 }
    }

    pub fn distance_m(&self, warehouse_id: &Id) -> f64 {
        let region = self.network.regions.get(&self.order.region);
        region.map_or(0.0, |place| self.network.warehouses[warehouse_id].place.distance_m(*place))
    }

    /// Lists ways to divide the order, in which one warehouse sends all that it can and another
    /// sends the rest.
    fn splits<'w>(&self, warehouses: &[&'w Id]) -> Vec<[(&'w Id, Vec<Item>); 2]> {
        let stocks = Vec::from_iter(warehouses.iter().map(|&warehouse_id| {
            (
                warehouse_id,
                self.distance_m(warehouse_id),
                Vec::from_iter(
                    self.order.goods.iter().map(|goods| self.in_stock(warehouse_id, goods)),
                ),
            )
        }));
        let pairs =
            stocks.iter().flat_map(|first| stocks.iter().map(move |second| (first, second)));
        let mut pairs = Vec::from_iter(pairs.filter(|((first, _, some), (second, _, more))| {
            let is_enough = |(at, goods): (usize, &Goods)| {
                some[at].saturating_add(more[at]) >= goods.quantity.into()
            };
            first != second && self.order.goods.iter().enumerate().all(is_enough)
        }));
        pairs.sort_by(|a, b| (a.0.1 + a.1.1).total_cmp(&(b.0.1 + b.1.1)));
        let mut splits = Vec::new();
        for ((first, _, some), (second, ..)) in pairs {
            let mut split = [(*first, Vec::new()), (*second, Vec::new())];
            for (Goods { sku, quantity, .. }, some) in self.order.goods.iter().zip(some) {
                let sent = u64::from(*quantity).min(*some) as u32;
                for ((_, items), quantity) in split.iter_mut().zip([sent, quantity - sent]) {
                    items.extend((quantity > 0).then(|| Item { sku: sku.clone(), quantity }));
                }
            }
            split.sort_by_key(|(warehouse_id, _)| *warehouse_id);
            if splits.len() < MAX_SPLITS
                && split.iter().all(|(_, items)| !items.is_empty())
                && !splits.contains(&split)
            {
                splits.push(split);
            }
        }
        splits
    }

    /// Returns an option for each carrier that takes these items from the warehouse to the address.
    fn parcels(
        &self,
        warehouse_id: &Id,
        items: Arc<[Item]>,
        days_later: i64,
    ) -> Vec<ShippingOption> {
        let Self { network, order, .. } = self;
        let weight_g = order
            .goods_in(&items)
            .map(|(goods, count)| u64::from(goods.weight_g) * u64::from(count))
            .sum();
        let is_hazardous = order.goods_in(&items).any(|(goods, _)| goods.hazardous);
        let is_stocked = order
            .goods_in(&items)
            .all(|(goods, count)| self.in_stock(warehouse_id, goods) >= count.into());
        let local_time = Day::at(self.now, &network.warehouses[warehouse_id].zone);
        let lanes = network.lanes(warehouse_id, &order.region).iter();
        let choices = lanes.filter_map(|lane| {
            let ships_on = lane.pickup.departure(local_time).plus(days_later);
            let departure = Departure {
                carrier_id: lane.carrier_id.clone(),
                warehouse_id: warehouse_id.clone(),
                ships_on,
            };
            let objections = [
                (
                    is_hazardous && !network.carriers[&lane.carrier_id].is_certified,
                    Unfit::UncertifiedCarrier,
                ),
                (!is_stocked, Unfit::NoStock),
                (
                    self.availability.left(&Counter::Capacity(departure.clone())) == 0,
                    Unfit::NoCapacity,
                ),
            ];
            Some(ShippingOption {
                shipping_minor: lane.rate_minor(weight_g)?,
                parcels: vec![Parcel { departure, items: items.clone() }],
                on_time: lane.chance_within(order.promised_by.since(ships_on)),
                shadow_price_minor: 0.0,
                adjustment_minor: 0,
                score: 0.0,
                unfit: objections.into_iter().find_map(|(applies, unfit)| applies.then_some(unfit)),
                removed_by: None,
            })
        });
        choices.collect()
    }
}

fn together(first: &ShippingOption, second: &ShippingOption) -> ShippingOption {
    ShippingOption {
        parcels: [&first.parcels[..], &second.parcels].concat(),
        shipping_minor: first.shipping_minor + second.shipping_minor,
        on_time: first.on_time * second.on_time,
        unfit: [first.unfit, second.unfit].into_iter().flatten().min_by_key(|unfit| *unfit as u8),
        ..first.clone()
    }
}
