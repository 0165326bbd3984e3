//! Reads a network from a folder that has a CSV file for each table.

use std::collections::HashMap;
use std::path::Path;

use hexrank_files::{Field, Kind, minute_of_day, share};
use serde::de::DeserializeOwned;

use super::Network;
use super::checks::RowError;
use super::tables::Tables;
use crate::error::Error;
use crate::support::table::{OtherColumns, error_at, read_rows, typed};

const WAREHOUSE: Field = Field::required("warehouse_id; warehouse", Kind::Name);
const CARRIER: Field = Field::required("carrier_id; carrier", Kind::Name);
const REGION: Field = Field::required("region; region_id", Kind::Name);
const SKU: Field = Field::required("sku", Kind::Name);
const LAT: Field = Field::required("lat latitude; y", Kind::Degrees);
const LNG: Field = Field::required("lng lon long longitude; x", Kind::Degrees);

const WAREHOUSES: &[Field] = &[WAREHOUSE, LAT, LNG, Field::required("time_zone; tz", Kind::Text)];
const CARRIERS: &[Field] = &[
    CARRIER,
    Field::required("hazmat_certified", Kind::Flag),
    Field::required("on_time_record", Kind::Share),
];
const REGIONS: &[Field] =
    &[REGION, LAT, LNG, Field::required("postcodes", Kind::Tidied(postcodes))];
const PRODUCTS: &[Field] = &[
    SKU,
    Field::required("category", Kind::Name),
    Field::required("weight_g", Kind::Count),
    Field::required("hazardous", Kind::Flag),
];
const STOCK: &[Field] = &[WAREHOUSE, SKU, Field::required("quantity; qty", Kind::Count)];
const PICKUPS: &[Field] = &[
    CARRIER,
    WAREHOUSE,
    Field::required("cutoff", Kind::Tidied(cutoff)),
    Field::required("daily_capacity", Kind::Count),
];
const LANES: &[Field] = &[
    CARRIER,
    WAREHOUSE,
    REGION,
    Field::required("base_minor", Kind::MinorUnits),
    Field::optional("per_kg_minor", Kind::MinorUnits),
    Field::optional("max_weight_g", Kind::Count),
    Field::required("transit_days", Kind::Tidied(transit_days)),
];
const FORECAST: &[Field] =
    &[Field::required("hour", Kind::Count), Field::required("orders", Kind::Count)];

fn cutoff(text: &str) -> Result<String, String> {
    let minute = minute_of_day(text)?;
    Ok(format!("{:02}:{:02}", minute / 60, minute % 60))
}

/// In a list with commas or semicolons, a space would be part of a postcode.
fn postcodes(text: &str) -> Result<String, String> {
    let (text, separators) = (hexrank_files::name(text)?, [',', ';', '\n']);
    let postcodes = Vec::from_iter(
        text.split(separators).map(str::trim).filter(|postcode| !postcode.is_empty()),
    );
    match postcodes.len() > 1 && postcodes.iter().any(|postcode| postcode.contains(' ')) {
        true => {
            Err("has spaces and other marks between its postcodes; use one or the other".to_owned())
        }
        false => Ok(postcodes.join(" ")),
    }
}

/// What is not like `2=0,9` or `2=90%` is left for the network's checks.
fn transit_days(text: &str) -> Result<String, String> {
    let tidy = |part: &str| {
        let (days, chance) = part.trim_end_matches([',', ';']).split_once('=')?;
        Some(format!("{days}={}", share(chance).ok()?))
    };
    Ok(Vec::from_iter(text.split_whitespace().map(|part| tidy(part).unwrap_or(part.to_owned())))
        .join(" "))
}

struct Folder<'a> {
    path: &'a Path,
    /// For each table, these are the line numbers of its rows.
    lines: HashMap<&'static str, Vec<u64>>,
}

impl Folder<'_> {
    fn file(&self, table: &str) -> std::path::PathBuf {
        self.path.join(format!("{table}.csv"))
    }

    fn read<T: DeserializeOwned>(
        &mut self,
        table: &'static str,
        fields: &[Field],
    ) -> Result<Vec<T>, Error> {
        let read = |record, line| Ok((line, typed::<T>(record)?));
        let (lines, rows) =
            read_rows(&self.file(table), fields, OtherColumns::Refuse, read)?.into_iter().unzip();
        self.lines.insert(table, lines);
        Ok(rows)
    }
}

/// Reads and checks a folder of CSV files, and returns the body for `PUT /v1/routing/network`.
pub fn read_network(folder: &Path) -> Result<serde_json::Value, Error> {
    let mut folder = Folder { path: folder, lines: HashMap::new() };
    let tables = Tables {
        warehouses: folder.read("warehouses", WAREHOUSES)?,
        carriers: folder.read("carriers", CARRIERS)?,
        regions: folder.read("regions", REGIONS)?,
        products: folder.read("products", PRODUCTS)?,
        stock: folder.read("stock", STOCK)?,
        pickups: folder.read("pickups", PICKUPS)?,
        lanes: folder.read("lanes", LANES)?,
        forecast: if folder.file("forecast").exists() {
            folder.read("forecast", FORECAST)?
        } else {
            Vec::new()
        },
    };
    match Network::new(tables) {
        Ok(network) => Ok(serde_json::json!(network.tables)),
        Err(RowError { table, row, cause }) => {
            Err(error_at(&folder.file(table), *folder.lines[table].get(row).unwrap_or(&1), cause))
        }
    }
}
