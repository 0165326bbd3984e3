//! Warehouses, carriers and the lanes between them, checked and ready for look-ups.

mod checks;
mod folder;
mod postcodes;
pub mod tables;

use foldhash::HashMap;
use hexrank_client::{Id, Timestamp};
use jiff::tz::TimeZone;

pub use folder::read_network;
pub use tables::Tables;

use super::Day;
use super::counters::{Counter, DAYS_AHEAD, Departure};
use crate::support::geo::Place;

#[derive(Default)]
pub struct Network {
    pub tables: Tables,
    pub warehouses: HashMap<Id, Warehouse>,
    pub carriers: HashMap<Id, Carrier>,
    pub regions: HashMap<Id, Place>,
    pub products: HashMap<Id, Product>,
    /// The pickups are keyed by carrier and warehouse.
    pub pickups: HashMap<(Id, Id), Pickup>,
    /// The lanes are keyed by warehouse and region.
    lanes: HashMap<(Id, Id), Vec<Lane>>,
    postcodes: HashMap<String, Id>,
    /// The number of orders that is expected in each hour of the day.
    pub forecast: Option<[Option<u32>; 24]>,
}

pub struct Warehouse {
    pub place: Place,
    pub zone: TimeZone,
}

pub struct Carrier {
    pub is_certified: bool,
    pub on_time_rate: f64,
}

pub struct Product {
    pub category: Id,
    pub weight_g: u32,
    pub is_hazardous: bool,
    /// The warehouses that keep the product, each with its opening stock.
    pub warehouses: Vec<(Id, u32)>,
}

#[derive(Clone, Copy)]
pub struct Pickup {
    cutoff_minute: i64,
    pub daily_capacity: u32,
}

pub struct Lane {
    pub carrier_id: Id,
    pub pickup: Pickup,
    base_minor: u32,
    per_kg_minor: u32,
    max_weight_g: Option<u32>,
    /// The chance of arriving within each number of days.
    within: Vec<f64>,
}

impl Network {
    pub fn region_of(&self, postcode: &str) -> Option<&Id> {
        postcodes::beginnings(postcode).iter().find_map(|beginning| self.postcodes.get(beginning))
    }

    pub fn lanes(&self, warehouse_id: &Id, region: &Id) -> &[Lane] {
        self.lanes.get(&(warehouse_id.clone(), region.clone())).map_or(&[], Vec::as_slice)
    }

    /// Returns the warehouses that keep the product.
    pub fn warehouses_with(&self, sku: &Id) -> impl Iterator<Item = &Id> + use<'_> {
        let product = self.products.get(sku);
        product
            .into_iter()
            .flat_map(|product| &product.warehouses)
            .map(|(warehouse_id, _)| warehouse_id)
    }

    pub fn opening_stock(&self) -> impl Iterator<Item = (Counter, u32)> {
        self.products.iter().flat_map(|(sku, product)| {
            product
                .warehouses
                .iter()
                .map(move |(warehouse_id, quantity)| (Counter::stock(warehouse_id, sku), *quantity))
        })
    }

    /// Returns the departures of today and the next few days, each with its capacity.
    pub fn departures(&self, now: Timestamp) -> impl Iterator<Item = (Departure, u32)> {
        self.pickups.iter().flat_map(move |((carrier_id, warehouse_id), pickup)| {
            let (today, _) = Day::at(now, &self.warehouses[warehouse_id].zone);
            (0..=DAYS_AHEAD).map(move |days| {
                let (carrier_id, warehouse_id) = (carrier_id.clone(), warehouse_id.clone());
                (
                    Departure { carrier_id, warehouse_id, ships_on: today.plus(days) },
                    pickup.daily_capacity,
                )
            })
        })
    }

    /// Returns the first day on which anything ordered at `time` could leave any warehouse.
    pub fn first_departure(&self, time: Timestamp) -> Day {
        let days = self.pickups.iter().map(|((_, warehouse_id), pickup)| {
            pickup.departure(Day::at(time, &self.warehouses[warehouse_id].zone))
        });
        days.min().expect("there is a pickup")
    }
}

impl Pickup {
    /// Returns the day on which an order leaves if it is placed on this day and minute, by the
    /// warehouse's clock.
    pub fn departure(self, (day, minute): (Day, i64)) -> Day {
        day.plus((minute >= self.cutoff_minute).into())
    }
}

impl Lane {
    /// Returns the price of a parcel, or `None` if it is too heavy for the lane.
    pub fn rate_minor(&self, weight_g: u64) -> Option<i64> {
        let rate =
            u64::from(self.per_kg_minor).saturating_mul(weight_g.div_ceil(1000)).min(1 << 40)
                + u64::from(self.base_minor);
        self.max_weight_g.is_none_or(|most| weight_g <= most.into()).then_some(rate as i64)
    }

    pub fn chance_within(&self, days: i64) -> f64 {
        usize::try_from(days).map_or(0.0, |days| self.within.get(days).copied().unwrap_or(1.0))
    }
}
