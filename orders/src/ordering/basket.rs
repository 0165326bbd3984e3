//! What a customer sends to place an order.
//!
//! A basket's fingerprint is stored, and tells a retry from another use of its key. So a field that
//! is not given must not be written.

use hexrank_client::Id;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::error::{Conflict, Failure, Result, require, require_prose, require_text};
use crate::model::{
    ChosenOption, Line, MAX_OPTIONS, Metadata, PersonalDetails, Restaurant, check_price, random_pin,
};
use crate::support::fingerprint::fingerprint;
use crate::support::geo::Place;

const MAX_LINES: usize = 100;
const MAX_QUANTITY: u32 = 1000;
const MAX_PROSE_LEN: usize = 1000;
const MAX_METADATA_LEN: usize = 4096;
/// JSON readers limit depth, and metadata must still be readable inside an order's record.
const MAX_METADATA_DEPTH: usize = 8;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Basket {
    pub(super) restaurant_id: Id,
    items: Vec<BasketItem>,
    pub(super) dropoff: Dropoff,
    pub(super) payment_method: String,
    /// The fee that the customer was shown. If it has risen since, the order is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) delivery_fee_minor: Option<i64>,
    /// A note for the restaurant, of at most 1,000 bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    /// A tip for the courier, which is added to the total.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tip_minor: Option<i64>,
    /// Any JSON object of at most 4,096 bytes, which is kept with the order.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    metadata: Option<Metadata>,
    /// If true, the courier needs the customer's PIN to deliver.
    #[serde(skip_serializing_if = "Option::is_none")]
    requires_pin: Option<bool>,
}

/// A latitude and a longitude, in degrees. Only a dropoff has an address and instructions.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Place)]
pub struct Dropoff {
    pub lat: f64,
    pub lng: f64,
    /// The street address, in at most 1,000 bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// What the courier should do at the door, in at most 1,000 bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Wanted)]
struct BasketItem {
    item_id: Id,
    quantity: u32,
    /// The price that the customer was shown, without options.
    price_minor: i64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    options: Vec<ChosenOption>,
    /// A note for the kitchen, of at most 1,000 bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

fn depth(value: &Value) -> usize {
    let inner = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => None,
    };
    1 + inner.unwrap_or(0)
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("its keys are text")
}

impl Dropoff {
    pub(super) fn place(&self) -> Place {
        Place { lat: self.lat, lng: self.lng }
    }
}

impl Basket {
    pub(super) fn fingerprint(&self) -> String {
        format!("{:016x}", fingerprint(to_json(self)))
    }

    /// Checks what does not depend on the restaurant.
    pub(super) fn check(&self) -> Result<()> {
        require((1..=MAX_LINES).contains(&self.items.len()), "an order has 1 to 100 items")?;
        for item in &self.items {
            require(
                (1..=MAX_QUANTITY).contains(&item.quantity),
                "quantity must be from 1 to 1000",
            )?;
            require(item.options.len() <= MAX_OPTIONS, "an item has at most 200 options")?;
            require_prose("an item's note", item.note.as_deref(), MAX_PROSE_LEN)?;
        }
        require_text("restaurant_id", self.restaurant_id.as_str(), Id::MAX_LEN)?;
        require_text("payment_method", &self.payment_method, 255)?;
        for (name, text) in [
            ("note", &self.note),
            ("dropoff.address", &self.dropoff.address),
            ("dropoff.instructions", &self.dropoff.instructions),
        ] {
            require_prose(name, text.as_deref(), MAX_PROSE_LEN)?;
        }
        check_price("tip_minor", self.tip_minor.unwrap_or(0))?;
        if let Some(metadata) = &self.metadata {
            let is_shallow = metadata.values().all(|value| depth(value) <= MAX_METADATA_DEPTH);
            require(
                is_shallow && to_json(metadata).len() <= MAX_METADATA_LEN,
                "metadata must be at most 4096 bytes of JSON, and 8 levels deep",
            )?;
        }
        self.dropoff.place().check().map(drop)
    }

    /// Checks the items against the menu, and freezes their names and prices.
    pub(super) fn lines(&self, restaurant: &Restaurant) -> Result<Vec<Line>> {
        self.items.iter().map(|item| item.to_line(restaurant)).collect()
    }

    pub(super) fn personal_details(&self, always_requires_pin: bool) -> PersonalDetails {
        PersonalDetails {
            address: self.dropoff.address.clone(),
            instructions: self.dropoff.instructions.clone(),
            note: self.note.clone(),
            metadata: self.metadata.clone(),
            pin: (always_requires_pin || self.requires_pin == Some(true)).then(random_pin),
            photo_url: None,
        }
    }
}

impl BasketItem {
    fn to_line(&self, restaurant: &Restaurant) -> Result<Line> {
        let Self { item_id, quantity, price_minor, options, note } = self;
        let dish =
            restaurant.menu.iter().find(|dish| dish.item_id == *item_id).ok_or_else(|| {
                Failure::conflict(
                    Conflict::NotOnMenu,
                    format!("item {item_id:?} is not on the menu"),
                )
            })?;
        let line = Line {
            item_id: item_id.clone(),
            name: dish.name.clone(),
            quantity: *quantity,
            price_minor: *price_minor,
            options: dish.choose(*price_minor, options)?,
            note: note.clone(),
        };
        check_price("an item's price with its options", line.price_with_options_minor())
            .map(|()| line)
    }
}
