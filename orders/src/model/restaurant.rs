//! A restaurant as it is given and stored.

use hexrank_client::Id;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::hours::Hours;
use super::menu::{Dish, check_menu};
use crate::config::MAX_COURIER_TAGS;
use crate::error::{Result, require, require_text};
use crate::support::geo::Place;

/// A restaurant's id, with a prefix, must fit in the id of a counter.
pub const MAX_ID_LEN: usize = 48;
pub const MAX_RADIUS_M: f64 = 50_000.0;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Restaurant {
    pub name: String,
    pub lat: f64,
    pub lng: f64,
    pub delivery_radius_m: f64,
    /// The currency's ISO 4217 code, such as `DKK`.
    pub currency: String,
    /// Words that a search finds the restaurant by, such as `sushi;wok`.
    pub cuisine: Option<String>,
    /// The opening hours in OpenStreetMap's syntax, such as `Mo-Sa 11:30-02:00; Su off`. Without
    /// them, the restaurant is always open.
    #[serde(alias = "opening_hours")]
    pub hours: Option<String>,
    /// The time zone of the opening hours, such as `Europe/Copenhagen`.
    pub time_zone: Option<String>,
    pub max_open_orders: Option<u32>,
    /// The tags that a courier must all have to deliver its orders, in place of those of its zone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub courier_tags: Option<Vec<Id>>,
    #[serde(default)]
    pub menu: Vec<Dish>,
}

/// A restaurant as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RestaurantRecord {
    pub restaurant_id: Id,
    pub restaurant: Restaurant,
    /// The restaurant has marked itself closed, whatever its hours. Replacing the restaurant leaves
    /// this as it is.
    pub is_closed: bool,
    /// An operator has retired the restaurant. Its record stays, so that every instance learns that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_retired: bool,
}

impl Restaurant {
    pub fn place(&self) -> Place {
        Place { lat: self.lat, lng: self.lng }
    }

    pub fn parse_hours(&self) -> Result<Hours> {
        Hours::parse(self.hours.as_deref(), self.time_zone.as_deref())
    }

    pub fn checked(mut self, restaurant_id: &Id) -> Result<Self> {
        require_text("a restaurant's id", restaurant_id.as_str(), MAX_ID_LEN)?;
        require_text("name", &self.name, 200)?;
        self.cuisine.iter().try_for_each(|cuisine| require_text("cuisine", cuisine, 200))?;
        self.place().check()?;
        let radius = 0.0..=MAX_RADIUS_M;
        require(
            radius.contains(&self.delivery_radius_m),
            "delivery_radius_m must be from 0 to 50000",
        )?;
        let is_code = self.currency.len() == 3
            && self.currency.bytes().all(|letter| letter.is_ascii_alphabetic());
        require(is_code, "currency must be three letters, such as EUR")?;
        self.currency.make_ascii_uppercase();
        self.parse_hours()?;
        let tag_count = self.courier_tags.as_ref().map_or(0, Vec::len);
        require(tag_count <= MAX_COURIER_TAGS, "courier_tags has at most 16 tags")?;
        check_menu(&self.menu)?;
        Ok(self)
    }
}

impl RestaurantRecord {
    pub fn replacing(before: Option<&Self>, restaurant_id: Id, restaurant: Restaurant) -> Self {
        Self {
            restaurant_id,
            restaurant,
            is_closed: before.is_some_and(|record| record.is_closed),
            is_retired: before.is_some_and(|record| record.is_retired),
        }
    }
}
