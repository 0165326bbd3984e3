//! Imports restaurants in bulk, from JSON Lines.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};

use hexrank_client::Id;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::error::Error;
use crate::model::{Restaurant, RestaurantRecord};
use crate::store::Store;
use crate::support::fingerprint::fingerprint;

/// The values for what a line leaves out, and what to do with an invalid line. Start from the
/// default.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ImportDefaults {
    /// The currency of a restaurant whose line gives none.
    pub currency: Option<String>,
    /// The time zone of a restaurant whose line gives none.
    pub time_zone: Option<String>,
    /// The delivery radius of a restaurant whose line gives none.
    pub delivery_radius_m: Option<f64>,
    /// Whether to import the valid lines even if others are invalid.
    pub skip_invalid: bool,
}

/// What [`import`] did.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// The number of restaurants that are new.
    pub created: usize,
    /// The number of known restaurants that have changed.
    pub replaced: usize,
    /// The number of known restaurants that have not changed.
    pub unchanged: usize,
    /// What is wrong with each line that was left out.
    pub skipped: Vec<String>,
}

/// Creates or replaces the restaurants of a file, all or none. Running instances see them within a
/// second.
///
/// A line is the body of `PUT /v1/restaurants/{id}` with a `restaurant_id`. Without one, the id is
/// made from the name and the place, so importing a file again changes nothing.
pub async fn import(
    databases: &[String],
    input: impl Read,
    defaults: &ImportDefaults,
) -> Result<Imported, Error> {
    let (mut report, mut lines) = (Imported::default(), HashMap::new());
    let (mut ids, mut restaurants) = (Vec::new(), Vec::new());
    for (number, line) in (1..).zip(BufReader::new(input).lines()) {
        let line = line.map_err(|error| {
            Error::Data(format!("line {number}: cannot read it as UTF-8 text: {error}"))
        })?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            continue;
        }
        let read = read_line(line, defaults).and_then(|(id, restaurant)| {
            match *lines.entry(id.clone()).or_insert(number) {
                first if first == number => Ok((id, restaurant)),
                first => Err(format!("it is the same restaurant as line {first}")),
            }
        });
        match read {
            Ok((id, restaurant)) => {
                ids.push(id);
                restaurants.push(restaurant);
            }
            Err(cause) => report.skipped.push(format!("line {number}: {cause}")),
        }
    }
    if let Some(first) = report.skipped.first().filter(|_| !defaults.skip_invalid || ids.is_empty())
    {
        return Err(Error::Data(format!(
            "{first} (nothing was imported; invalid lines: {})",
            report.skipped.len()
        )));
    }

    let replace = |at: usize, before: Option<RestaurantRecord>| {
        let after =
            RestaurantRecord::replacing(before.as_ref(), ids[at].clone(), restaurants[at].clone());
        *match before {
            None => &mut report.created,
            Some(before) if before == after => &mut report.unchanged,
            Some(_) => &mut report.replaced,
        } += 1;
        Ok(after)
    };
    Store::open(databases).await?.edit_restaurants(&ids, replace).await?;
    Ok(report)
}

fn read_line(line: &str, defaults: &ImportDefaults) -> Result<(Id, Restaurant), String> {
    let mut fields: Map<String, Value> = serde_json::from_str(line)
        .map_err(|error| format!("it must be one JSON object: {error}"))?;
    fields.retain(|_, value| !value.is_null());
    let given = [
        ("currency", json!(defaults.currency)),
        ("time_zone", json!(defaults.time_zone)),
        ("delivery_radius_m", json!(defaults.delivery_radius_m)),
    ];
    for (name, value) in given.into_iter().filter(|(_, value)| !value.is_null()) {
        fields.entry(name).or_insert(value);
    }
    let id = fields.remove("restaurant_id").map(serde_json::from_value::<Id>).transpose();
    let id = id.map_err(|error| format!("restaurant_id: {error}"))?;
    let restaurant: Restaurant = serde_path_to_error::deserialize(Value::Object(fields))
        .map_err(|error| error.to_string())?;
    let Restaurant { name, lat, lng, .. } = &restaurant;
    let made_up = || {
        Id::new(format!("r_{:016x}", fingerprint(format!("{name} {lat:.6} {lng:.6}"))))
            .expect("it is short")
    };
    let id = id.unwrap_or_else(made_up);
    restaurant
        .checked(&id)
        .map(|restaurant| (id, restaurant))
        .map_err(|failure| failure.to_string())
}
