//! Builds a network from its tables. The error is the first thing that is wrong in them.

use foldhash::HashMap;
use hexrank_client::Id;
use hexrank_files::minute_of_day;
use jiff::tz::TimeZone;

use super::postcodes::normalise;
use super::tables::{
    CarrierRow, ForecastRow, LaneRow, PickupRow, ProductRow, RegionRow, StockRow, Tables,
    WarehouseRow,
};
use super::{Carrier, Lane, Network, Pickup, Product, Warehouse};
use crate::support::geo::Place;

/// A warehouse's name must fit in the id of a counter together with a carrier's name or a SKU.
const MAX_NAME_LEN: usize = 16;
const MAX_SKU_LEN: usize = 40;
const MAX_TRANSIT_DAYS: usize = 60;
/// A lane's chances may miss a sum of 1 by this much, since they may be rounded.
const TOLERANCE: f64 = 0.011;

/// What is wrong with a row of a table. Rows are counted from 0.
#[derive(Debug, thiserror::Error)]
#[error("{table}[{row}]: {cause}")]
pub struct RowError {
    pub(super) table: &'static str,
    pub(super) row: usize,
    pub(super) cause: String,
}

type Checked<T = ()> = Result<T, String>;

impl Network {
    pub fn new(tables: Tables) -> Result<Self, RowError> {
        let mut network = Self::default();
        network.add("warehouses", &tables.warehouses, 1..=100, Self::add_warehouse)?;
        network.add("carriers", &tables.carriers, 1..=50, Self::add_carrier)?;
        network.add("regions", &tables.regions, 1..=10_000, Self::add_region)?;
        network.add("products", &tables.products, 1..=100_000, Self::add_product)?;
        network.add("stock", &tables.stock, 1..=100_000, Self::add_stock)?;
        network.add("pickups", &tables.pickups, 1..=1000, Self::add_pickup)?;
        network.add("lanes", &tables.lanes, 1..=100_000, Self::add_lane)?;
        network.add("forecast", &tables.forecast, 0..=24, Self::add_forecast)?;
        Ok(Self { tables, ..network })
    }

    fn add<T>(
        &mut self,
        table: &'static str,
        rows: &[T],
        counts: std::ops::RangeInclusive<usize>,
        add: fn(&mut Self, &T) -> Checked,
    ) -> Result<(), RowError> {
        if !counts.contains(&rows.len()) {
            let cause = format!("there must be {} to {} rows", counts.start(), counts.end());
            return Err(RowError { table, row: rows.len().min(*counts.end()), cause });
        }
        rows.iter().enumerate().try_for_each(|(row, fields)| {
            add(self, fields).map_err(|cause| RowError { table, row, cause })
        })
    }

    fn add_warehouse(
        &mut self,
        WarehouseRow { warehouse_id, lat, lng, time_zone }: &WarehouseRow,
    ) -> Checked {
        let zone = TimeZone::get(time_zone)
            .map_err(|_| "time_zone must be a name such as America/Chicago")?;
        let warehouse = Warehouse { place: place(*lat, *lng)?, zone };
        require_new(
            self.warehouses.insert(name("warehouse_id", warehouse_id, MAX_NAME_LEN)?, warehouse),
        )
    }

    fn add_carrier(&mut self, row: &CarrierRow) -> Checked {
        if !(0.0..=1.0).contains(&row.on_time_record) {
            return Err("on_time_record must be from 0 to 1".to_owned());
        }
        let carrier =
            Carrier { is_certified: row.hazmat_certified, on_time_rate: row.on_time_record };
        require_new(
            self.carriers.insert(name("carrier_id", &row.carrier_id, MAX_NAME_LEN)?, carrier),
        )
    }

    fn add_region(&mut self, RegionRow { region, lat, lng, postcodes }: &RegionRow) -> Checked {
        let region = name("region", region, Id::MAX_LEN)?;
        require_new(self.regions.insert(region.clone(), place(*lat, *lng)?))?;
        for postcode in
            postcodes.split(' ').filter(|postcode| !postcode.is_empty() || postcodes.is_empty())
        {
            if postcode.is_empty() || !postcode.chars().all(char::is_alphanumeric) {
                return Err(
                    "postcodes must be letters and digits, with spaces between them".to_owned()
                );
            }
            if let Some(other) = self.postcodes.insert(normalise(postcode), region.clone()) {
                return Err(format!("the postcode {postcode} is also that of {other:?}"));
            }
        }
        Ok(())
    }

    fn add_product(
        &mut self,
        ProductRow { sku, category, weight_g, hazardous }: &ProductRow,
    ) -> Checked {
        let category = name("category", category, Id::MAX_LEN)?;
        let product = Product {
            category,
            weight_g: *weight_g,
            is_hazardous: *hazardous,
            warehouses: Vec::new(),
        };
        require_new(self.products.insert(name("sku", sku, MAX_SKU_LEN)?, product))
    }

    fn add_stock(&mut self, StockRow { warehouse_id, sku, quantity }: &StockRow) -> Checked {
        let (warehouse_id, sku) = (
            known("warehouse", warehouse_id, &self.warehouses)?,
            known("product", sku, &self.products)?,
        );
        let kept = &mut self.products.get_mut(&sku).expect("it is known").warehouses;
        require_new(kept.iter().find(|(other, _)| *other == warehouse_id))?;
        kept.push((warehouse_id, *quantity));
        Ok(())
    }

    fn add_pickup(&mut self, row: &PickupRow) -> Checked {
        let cutoff_minute =
            minute_of_day(&row.cutoff).map_err(|cause| format!("cutoff {cause}"))?.into();
        let key = self.pickup_key(&row.carrier_id, &row.warehouse_id)?;
        require_new(
            self.pickups.insert(key, Pickup { cutoff_minute, daily_capacity: row.daily_capacity }),
        )
    }

    fn add_lane(&mut self, row: &LaneRow) -> Checked {
        let key = self.pickup_key(&row.carrier_id, &row.warehouse_id)?;
        let pickup = *self.pickups.get(&key).ok_or("the carrier has no pickup at the warehouse")?;
        let (carrier_id, warehouse_id) = key;
        let lanes = self
            .lanes
            .entry((warehouse_id, known("region", &row.region, &self.regions)?))
            .or_default();
        require_new(lanes.iter().find(|lane| lane.carrier_id == carrier_id))?;
        lanes.push(Lane {
            carrier_id,
            pickup,
            base_minor: row.base_minor,
            per_kg_minor: row.per_kg_minor.unwrap_or_default(),
            max_weight_g: row.max_weight_g,
            within: cumulative(&row.transit_days)?,
        });
        Ok(())
    }

    fn add_forecast(&mut self, ForecastRow { hour, orders }: &ForecastRow) -> Checked {
        let hour = self.forecast.get_or_insert_default().get_mut(usize::from(*hour));
        require_new(hour.ok_or("hour must be from 0 to 23")?.replace(*orders))
    }

    fn pickup_key(&self, carrier_id: &str, warehouse_id: &str) -> Checked<(Id, Id)> {
        Ok((
            known("carrier", carrier_id, &self.carriers)?,
            known("warehouse", warehouse_id, &self.warehouses)?,
        ))
    }
}

fn name(column: &str, text: &str, max_len: usize) -> Checked<Id> {
    let is_valid = text.len() <= max_len
        && !text.contains(|letter: char| letter == ':' || letter.is_control());
    let wrong = || format!("{column} must be 1 to {max_len} bytes of text, without a colon");
    Id::new(text).ok().filter(|_| is_valid).ok_or_else(wrong)
}

fn known<T>(what: &str, text: &str, all: &HashMap<Id, T>) -> Checked<Id> {
    all.get_key_value(text)
        .map(|(id, _)| id.clone())
        .ok_or_else(|| format!("there is no {what} {text:?}"))
}

fn require_new<T>(earlier: Option<T>) -> Checked {
    earlier.map_or(Ok(()), |_| Err("it repeats an earlier row".to_owned()))
}

fn place(lat: f64, lng: f64) -> Checked<Place> {
    Place { lat, lng }.check().map_err(|failure| failure.to_string())
}

fn cumulative(transit_days: &str) -> Checked<Vec<f64>> {
    let mut chances = Vec::new();
    for part in transit_days.split_whitespace() {
        let pair = part
            .split_once('=')
            .and_then(|(days, chance)| days.parse::<usize>().ok().zip(chance.parse::<f64>().ok()));
        let pair =
            pair.filter(|(days, chance)| *days <= MAX_TRANSIT_DAYS && (0.0..=1.0).contains(chance));
        let (days, chance) = pair.ok_or_else(|| {
            format!("transit_days must be like \"2=0.9 3=0.1\", up to 60 days, and not {part:?}")
        })?;
        chances.resize(chances.len().max(days + 1), 0.0);
        chances[days] += chance;
    }
    let total: f64 = chances.iter().sum();
    if (total - 1.0).abs() > TOLERANCE {
        return Err(format!(
            "the chances in transit_days add up to {:.2}, and not to 1",
            total.abs()
        ));
    }
    let mut so_far = 0.0;
    let within = chances.iter().map(|chance| {
        so_far += chance / total;
        (so_far * 1e6).round() / 1e6
    });
    Ok(within.collect())
}
