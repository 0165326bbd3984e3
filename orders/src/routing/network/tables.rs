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
        /// Of its cut-offs, such as `America/Chicago`.
        pub time_zone: String,
    }

    pub struct CarrierRow {
        pub carrier_id: String,
        #[serde(deserialize_with = "yes_or_no")]
        pub hazmat_certified: bool,
        /// The share that has been on time, until deliveries are reported.
        pub on_time_record: f64,
    }

    pub struct RegionRow {
        pub region: String,
        pub lat: f64,
        pub lng: f64,
        /// Their beginnings, with spaces between. The longest that fits an address decides.
        pub postcodes: String,
    }

    pub struct ProductRow {
        pub sku: String,
        pub category: String,
        pub weight_g: u32,
        #[serde(deserialize_with = "yes_or_no")]
        pub hazardous: bool,
    }

    /// The quantity counts only when the state server does not have the pair yet.
    pub struct StockRow {
        pub warehouse_id: String,
        pub sku: String,
        pub quantity: u32,
    }

    /// A carrier's daily call at a warehouse.
    pub struct PickupRow {
        pub carrier_id: String,
        pub warehouse_id: String,
        /// Such as `17:30`. An order from then on leaves the next day.
        pub cutoff: String,
        /// In parcels.
        pub daily_capacity: u32,
    }

    pub struct LaneRow {
        pub carrier_id: String,
        pub warehouse_id: String,
        pub region: String,
        pub base_minor: u32,
        /// For each kilogram that is begun.
        pub per_kg_minor: Option<u32>,
        pub max_weight_g: Option<u32>,
        /// The chance of each number of days, such as `2=0.9 3=0.08 5=0.02`.
        pub transit_days: String,
    }

    pub struct ForecastRow {
        /// From 0 to 23, in the time zone of the routing's settings.
        pub hour: u8,
        pub orders: u32,
    }
}

/// Spreadsheets have their own words for a flag.
fn yes_or_no<'de, D: Deserializer<'de>>(source: D) -> Result<bool, D::Error> {
    let given = serde_json::Value::deserialize(source)?;
    match &*given.as_str().map_or(given.to_string(), str::to_lowercase) {
        "true" | "yes" | "1" => Ok(true),
        "false" | "no" | "0" => Ok(false),
        _ => Err(de::Error::custom(format!("{given} is neither yes nor no"))),
    }
}
