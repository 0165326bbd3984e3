//! Imports restaurants in bulk.

use std::collections::HashMap;
use std::io::Read;

use hexrank_client::Id;
use serde::Serialize;
use serde_json::{Value, json};

use super::file::{self, RestaurantFile};
use crate::error::{Error, require};
use crate::model::{Restaurant, RestaurantRecord};
use crate::store::Store;
use crate::support::fingerprint::fingerprint;
use crate::support::table::typed;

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
    /// Whether a known restaurant keeps its menu if its line has no dishes.
    pub keep_menus: bool,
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
    /// What the file's author should know: of fields that were ignored, of doubtful hours, and of
    /// menus that were emptied.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// Creates or replaces the restaurants of a file, all or none. Running instances see them within a
/// second.
///
/// The file is JSON Lines, CSV, a JSON array or GeoJSON points. A restaurant has the fields of
/// `PUT /v1/restaurants/{id}`, and a `restaurant_id`. Without one, the id is made from the name and the place, so importing a file again changes nothing.
pub async fn import(
    databases: &[String],
    input: impl Read,
    defaults: &ImportDefaults,
) -> Result<Imported, Error> {
    let RestaurantFile { records, warnings } = file::read(input).map_err(Error::Data)?;
    let mut report = Imported { warnings, ..Imported::default() };
    let (mut ids, mut restaurants, mut places) = (Vec::new(), Vec::new(), HashMap::new());
    for (place, record) in records {
        let read =
            record.and_then(|record| restaurant(record, defaults)).and_then(|(id, restaurant)| {
                match places.entry(id.clone()).or_insert_with(|| place.clone()) {
                    first if *first == place => Ok((id, restaurant)),
                    first => Err(format!("it is the same restaurant as {first}")),
                }
            });
        match read {
            Ok((id, restaurant)) => {
                let warnings =
                    restaurant.parse_hours().map(|hours| hours.warnings).unwrap_or_default();
                report.warnings.extend(
                    warnings.iter().map(|warning| format!("{place}: in its hours, {warning}")),
                );
                ids.push(id);
                restaurants.push(restaurant);
            }
            Err(cause) => report.skipped.push(format!("{place}: {cause}")),
        }
    }
    if let Some(first) = report.skipped.first().filter(|_| !defaults.skip_invalid || ids.is_empty())
    {
        return Err(Error::Data(format!(
            "{first} (nothing was imported; invalid lines: {})",
            report.skipped.len()
        )));
    }

    let mut emptied_menus = 0;
    let replace = |at: usize, before: Option<RestaurantRecord>| {
        let (id, mut restaurant) = (&ids[at], restaurants[at].clone());
        let known = before.as_ref().map(|record| &record.restaurant);
        match known.filter(|known| restaurant.menu.is_empty() && !known.menu.is_empty()) {
            Some(Restaurant { menu, currency, .. }) if defaults.keep_menus => {
                let message = format!(
                    "{}: the currency changes, so the prices of its menu in {currency} cannot be kept",
                    places[id]
                );
                require(*currency == restaurant.currency, &message)?;
                restaurant.menu.clone_from(menu);
            }
            Some(_) => emptied_menus += 1,
            None => {}
        }
        let after = RestaurantRecord::replacing(before.as_ref(), id.clone(), restaurant);
        *match before {
            None => &mut report.created,
            Some(before) if before == after => &mut report.unchanged,
            Some(_) => &mut report.replaced,
        } += 1;
        Ok(after)
    };
    Store::open(databases).await?.edit_restaurants(&ids, replace).await?;
    if emptied_menus > 0 {
        report.warnings.push(format!(
            "menus that are now empty, since the file has no dishes for them: {emptied_menus} (--keep-menus prevents that)"
        ));
    }
    Ok(report)
}

fn restaurant(mut record: Value, defaults: &ImportDefaults) -> Result<(Id, Restaurant), String> {
    let fields = record.as_object_mut().expect("a record is an object");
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
    let restaurant: Restaurant = typed(record)?;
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
