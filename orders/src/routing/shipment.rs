//! A decision as it is stored. A new field needs a default, so that older records still read.

use std::collections::BTreeMap;
use std::sync::Arc;

use hexrank_client::{Id, Timestamp};
use ring::digest;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Day;
use super::counters::{Counter, Departure};
use super::network::Network;
use crate::error::{Conflict, Failure, Result, require, require_text};

const MAX_ITEMS: usize = 50;
const MAX_QUANTITY: u32 = 10_000;

#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ParcelOrder {
    pub order_id: Id,
    pub items: Vec<Item>,
    pub postcode: String,
    /// The customer's tier, which rules can refer to.
    pub tier: Option<Id>,
    pub promised_by: Day,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Item {
    pub sku: Id,
    pub quantity: u32,
}

/// An order to ship, with its region and its products' details from the network.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RoutedOrder {
    pub order_id: Id,
    /// The shop whose order it is. Each shop has order ids of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shop: Option<Id>,
    pub goods: Vec<Goods>,
    pub postcode: String,
    pub region: Id,
    pub tier: Option<Id>,
    pub promised_by: Day,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Goods {
    pub sku: Id,
    pub quantity: u32,
    pub category: Id,
    /// The weight of one unit.
    pub weight_g: u32,
    pub hazardous: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Parcel {
    #[serde(flatten)]
    pub departure: Departure,
    #[schema(value_type = Vec<Item>)]
    pub items: Arc<[Item]>,
}

/// One way to ship an order, in one parcel or two.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ShippingOption {
    pub parcels: Vec<Parcel>,
    pub shipping_minor: i64,
    /// The chance that every parcel arrives by the promised day.
    pub on_time: f64,
    pub shadow_price_minor: f64,
    /// The amount that rules add to the score.
    pub adjustment_minor: i64,
    /// The option with the lowest score wins.
    pub score: f64,
    /// Why the option cannot be used, whatever the rules say.
    pub unfit: Option<Unfit>,
    /// The rule of highest precedence that forbids the option, or else the same as `unfit`.
    pub removed_by: Option<Id>,
}

/// The reasons why an option cannot be used, in order of precedence.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unfit {
    UncertifiedCarrier,
    NoStock,
    NoCapacity,
    /// Another order took the last of a counter first.
    Conflict,
    TooSlow,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ShipmentStatus {
    Reserved,
    /// The state server has not answered, so the shipment must not be picked yet.
    Unreserved,
    Confirmed,
    Delivered,
    /// No option can ship the order.
    Unfilled,
    Expired,
    Cancelled,
}

/// Why the best option was not taken.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fallback {
    NoOption,
    Conflicts,
    Timeout,
}

/// An override changed the choice, or in shadow mode would have.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OverrideEffect {
    pub override_id: Id,
    /// What the change adds to shipping and the expected penalty.
    pub cost_minor: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Shipment {
    #[serde(flatten)]
    pub order: RoutedOrder,
    pub version: i64,
    pub status: ShipmentStatus,
    /// The chosen option. It is absent if the shipment is unfilled.
    pub choice: Option<ShippingOption>,
    pub fallback: Option<Fallback>,
    pub needs_review: bool,
    pub hold_id: Option<Id>,
    /// When the reservation ends unless the pick is confirmed.
    pub reserved_until: Option<Timestamp>,
    pub delivered_on: Option<Day>,
    pub decided_at: Timestamp,
    pub latency_us: i64,
    pub conflicts: u32,
    pub late_penalty_minor: f64,
    pub network_version: i64,
    pub rules_version: i64,
    /// All the options, best first. They are shown only when one shipment is read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<ShippingOption>,
    pub overrides: Vec<OverrideEffect>,
}

/// What a shipment is stored under. For a shop's order it is a digest that is longer than any id,
/// and for any other order the order's id.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ShipmentKey(String);

impl ShipmentKey {
    pub const MAX_LEN: usize = Id::MAX_LEN + 1;

    pub fn new(shop: Option<&Id>, order_id: &Id) -> Self {
        let Some(shop) = shop else { return Self(order_id.as_str().to_owned()) };
        let both = [shop.as_str(), order_id.as_str()].join("\n");
        Self(format!("s{}", hex::encode(digest::digest(&digest::SHA256, both.as_bytes()))))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl RoutedOrder {
    pub fn new(request: ParcelOrder, network: &Network) -> Result<Self> {
        let ParcelOrder { order_id, items, postcode, tier, promised_by } = request;
        require((1..=MAX_ITEMS).contains(&items.len()), "an order has 1 to 50 items")?;
        require_text("postcode", &postcode, 32)?;
        tier.iter().try_for_each(|tier| require_text("tier", tier.as_str(), Id::MAX_LEN))?;
        let out_of_range = || {
            Failure::conflict(
                Conflict::OutOfRange,
                format!("no region has the postcode {postcode:?}"),
            )
        };
        let (region, mut goods) =
            (network.region_of(&postcode).ok_or_else(out_of_range)?.clone(), Vec::<Goods>::new());
        for Item { sku, quantity } in items {
            require((1..=MAX_QUANTITY).contains(&quantity), "quantity must be from 1 to 10000")?;
            let product = network
                .products
                .get(&sku)
                .ok_or_else(|| Failure::invalid(format!("there is no product {sku:?}")))?;
            match goods.iter_mut().find(|known| known.sku == sku) {
                Some(same) => same.quantity += quantity,
                None => goods.push(Goods {
                    sku,
                    quantity,
                    category: product.category.clone(),
                    weight_g: product.weight_g,
                    hazardous: product.is_hazardous,
                }),
            }
        }
        Ok(Self { order_id, shop: None, goods, postcode, region, tier, promised_by })
    }

    pub fn key(&self) -> ShipmentKey {
        ShipmentKey::new(self.shop.as_ref(), &self.order_id)
    }

    /// Names the fields in which a request differs from this order.
    pub fn differences(&self, request: &ParcelOrder) -> Vec<&'static str> {
        let mut wanted = BTreeMap::<&Id, u64>::new();
        for Item { sku, quantity } in &request.items {
            *wanted.entry(sku).or_default() += u64::from(*quantity);
        }
        let decided = self.goods.iter().map(|goods| (&goods.sku, u64::from(goods.quantity)));
        let fields = [
            ("items", wanted != decided.collect()),
            ("postcode", request.postcode != self.postcode),
            ("tier", request.tier != self.tier),
            ("promised_by", request.promised_by != self.promised_by),
        ];
        fields.into_iter().filter_map(|(name, differs)| differs.then_some(name)).collect()
    }

    /// Returns the goods behind each of `items`, with the item's quantity.
    pub fn goods_in<'a>(&'a self, items: &'a [Item]) -> impl Iterator<Item = (&'a Goods, u32)> {
        items.iter().filter_map(|item| {
            Some((self.goods.iter().find(|goods| goods.sku == item.sku)?, item.quantity))
        })
    }
}

impl ShippingOption {
    /// Returns how much of each counter the option's hold takes.
    pub fn hold_amounts(&self) -> Vec<(Counter, u64)> {
        let mut amounts = Vec::new();
        for Parcel { departure, items } in &self.parcels {
            amounts.extend(items.iter().map(|item| {
                (Counter::stock(&departure.warehouse_id, &item.sku), item.quantity.into())
            }));
            amounts.push((Counter::Capacity(departure.clone()), 1));
        }
        amounts
    }

    /// Returns the cost of shipping plus the expected penalty.
    pub fn cost_minor(&self, late_penalty_minor: f64) -> f64 {
        self.shipping_minor as f64 + late_penalty_minor * (1.0 - self.on_time)
    }
}

impl Shipment {
    /// Returns when the shipment's hold must next be checked, if ever.
    pub fn due_at(&self) -> Option<Timestamp> {
        match self.status {
            ShipmentStatus::Unreserved => Some(self.decided_at),
            ShipmentStatus::Cancelled => self.hold_id.as_ref().map(|_| self.decided_at),
            _ => self.reserved_until,
        }
    }

    pub fn was_on_time(&self) -> Option<bool> {
        self.delivered_on.map(|day| day <= self.order.promised_by)
    }

    pub fn in_brief(self) -> Self {
        Self { options: Vec::new(), ..self }
    }
}

display_by_name!(ShipmentStatus, Unfit, Fallback);
