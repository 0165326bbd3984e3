//! Reads a network from a folder that has a CSV file for each table.

use std::collections::HashMap;
use std::path::Path;

use serde::de::DeserializeOwned;

use super::Network;
use super::checks::RowError;
use super::tables::Tables;
use crate::error::Error;
use crate::support::table::{error_at, read_rows};

struct Folder<'a> {
    path: &'a Path,
    /// For each table, these are the line numbers of its rows.
    lines: HashMap<&'static str, Vec<u64>>,
}

impl Folder<'_> {
    fn file(&self, table: &str) -> std::path::PathBuf {
        self.path.join(format!("{table}.csv"))
    }

    fn read<T: DeserializeOwned>(&mut self, table: &'static str) -> Result<Vec<T>, Error> {
        let (lines, rows) = read_rows(&self.file(table), |row| Ok((row.line, row.parse::<T>()?)))?
            .into_iter()
            .unzip();
        self.lines.insert(table, lines);
        Ok(rows)
    }
}

/// Reads and checks a folder of CSV files, and returns the body for `PUT /v1/routing/network`.
pub fn read_network(folder: &Path) -> Result<serde_json::Value, Error> {
    let mut folder = Folder { path: folder, lines: HashMap::new() };
    let tables = Tables {
        warehouses: folder.read("warehouses")?,
        carriers: folder.read("carriers")?,
        regions: folder.read("regions")?,
        products: folder.read("products")?,
        stock: folder.read("stock")?,
        pickups: folder.read("pickups")?,
        lanes: folder.read("lanes")?,
        forecast: if folder.file("forecast").exists() {
            folder.read("forecast")?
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
