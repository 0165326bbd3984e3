//! The id of an order.

use hexrank_client::{Id, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::Failure;

/// An order's id is `ord_` followed, in hexadecimal, by the time of placement, the shard and a
/// random number. It is also the id of the order's job on the state server.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String)]
pub struct OrderId(Id);

impl OrderId {
    pub const PREFIX: &str = "ord_";

    pub fn new(now: Timestamp, shard: usize) -> Self {
        let text = format!("{}{shard:02x}{:016x}", Self::lowest_at(now), rand::random::<u64>());
        text.parse().expect("it has just been given this form")
    }

    /// Returns a text that sorts after the ids of all orders placed before `time`, and before all
    /// others.
    pub fn lowest_at(time: Timestamp) -> String {
        format!("{}{:012x}", Self::PREFIX, time.unix_ms().clamp(0, 0xffff_ffff_ffff))
    }

    pub fn shard(&self) -> usize {
        usize::from_str_radix(&self.as_str()[16..18], 16).expect("the form is checked")
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub fn job_id(&self) -> Id {
        self.0.clone()
    }
}

impl std::str::FromStr for OrderId {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let digits = text.strip_prefix(Self::PREFIX).filter(|digits| {
            digits.len() == 30 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
        });
        digits.and(Id::new(text).ok()).map(Self).ok_or(Failure::NotFound("order"))
    }
}

impl TryFrom<String> for OrderId {
    type Error = Failure;

    fn try_from(text: String) -> Result<Self, Failure> {
        text.parse()
    }
}
