//! A network's tables, as they are given and stored.

use serde::{Deserialize, Deserializer, Serialize, de};
use utoipa::ToSchema;

macro_rules! rows {
    ($($(#[$meta:meta])* pub struct $name:ident $fields:tt)*) => {
        $(
            #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
            #[serde(deny_unknown_fields)]
            $(#[$meta])*
            pub struct $name $fields
        )*
    };
}

rows! {
    #[schema(as = Network)]
    pub struct Tables {
        pub warehouses: Vec<WarehouseRow>,
        pub carriers: Vec<CarrierRow>,
        pub regions: Vec<RegionRow>,
        pub products: Vec<ProductRow>,
        pub stock: Vec<StockRow>,
        pub pickups: Vec<PickupRow>,
        pub lanes: Vec<LaneRow>,
        #[serde(default)]
        pub forecast: Vec<ForecastRow>,
    }

    pub struct WarehouseRow {
        pub warehouse_id: String,
        pub lat: f64,
        pub lng: f64,
        /// The time zone of the warehouse's cut-offs, such as `America/Chicago`.
        pub time_zone: String,
    }

    pub struct CarrierRow {
        pub carrier_id: String,
        #[serde(deserialize_with = "yes_or_no")]
        pub hazmat_certified: bool,
        /// The share of the carrier's parcels that have been on time. Reported deliveries take over
        /// from it.
        pub on_time_record: f64,
    }

    pub struct RegionRow {
        pub region: String,
        pub lat: f64,
        pub lng: f64,
        /// The prefixes of the region's postcodes, with spaces between them. An address belongs to
        /// the region with the longest prefix that fits.
        pub postcodes: String,
    }

    pub struct ProductRow {
        pub sku: String,
        pub category: String,
        pub weight_g: u32,
        #[serde(deserialize_with = "yes_or_no")]
        pub hazardous: bool,
    }

    /// A product's opening stock in a warehouse. The quantity is used only if the state server has
    /// no counter for the pair yet.
    pub struct StockRow {
        pub warehouse_id: String,
        pub sku: String,
        pub quantity: u32,
    }

    /// A carrier's daily pickup at a warehouse.
    pub struct PickupRow {
        pub carrier_id: String,
        pub warehouse_id: String,
        /// A time of day, such as `17:30`. An order that is placed from then on leaves the next
        /// day.
        pub cutoff: String,
        /// The number of parcels that the carrier takes each day.
        pub daily_capacity: u32,
    }

    pub struct LaneRow {
        pub carrier_id: String,
        pub warehouse_id: String,
        pub region: String,
        pub base_minor: u32,
        /// The price for each kilogram or part of one.
        pub per_kg_minor: Option<u32>,
        pub max_weight_g: Option<u32>,
        /// The chance of each number of days, such as `2=0.9 3=0.08 5=0.02`.
        pub transit_days: String,
    }

    pub struct ForecastRow {
        /// The hour of the day, from 0 to 23, in the time zone of the routing's settings.
        pub hour: u8,
        pub orders: u32,
    }
}

/// Reads a flag in any of the ways that spreadsheets write one.
fn yes_or_no<'de, D: Deserializer<'de>>(source: D) -> Result<bool, D::Error> {
    let given = serde_json::Value::deserialize(source)?;
    let flag = hexrank_files::Kind::Flag.read(&given).map_err(de::Error::custom)?;
    flag.and_then(|flag| flag.as_bool())
        .ok_or_else(|| de::Error::custom(format!("{given} is neither yes nor no")))
}
