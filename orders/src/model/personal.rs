//! What an order holds about its customer, and how that is erased.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::order::Order;

/// The caller's own data, which is kept with an order and never read.
pub type Metadata = BTreeMap<String, Value>;

/// The personal details of an order, besides its `dropoff` and its items' notes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PersonalDetails {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Metadata>,
    /// What the courier must be told at the door, if the order asks for that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pin: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub photo_url: Option<String>,
}

impl Order {
    /// An open order needs its details, so an erasure takes effect when the order has ended.
    pub fn is_erased(&self) -> bool {
        self.is_erasure_requested && !self.state.is_open()
    }

    pub(super) fn erase(&mut self) {
        self.personal = PersonalDetails::default();
        self.items.iter_mut().for_each(|line| line.note = None);
        self.dropoff = self.pickup;
        // A guessed address could be checked against the fingerprint.
        self.request.clear();
    }
}
