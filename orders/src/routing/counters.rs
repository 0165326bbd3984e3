//! Stock and carriers' capacity, as counters on the state server.

use foldhash::HashMap;
use hexrank_client::Id;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Day;

pub const STOCK_PREFIX: &str = "stock:";
pub const CAPACITY_PREFIX: &str = "carrier:";
/// Today's departure has a counter, and so have those of this many more days.
pub const DAYS_AHEAD: i64 = 3;

/// A carrier's pickup at a warehouse on one day.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct Departure {
    pub carrier_id: Id,
    pub warehouse_id: Id,
    pub ships_on: Day,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Counter {
    Stock { warehouse_id: Id, sku: Id },
    Capacity(Departure),
}

/// What is left of each counter, as far as is known.
#[derive(Clone, Default)]
pub struct Availability(Option<HashMap<Counter, u64>>);

impl Counter {
    pub fn stock(warehouse_id: &Id, sku: &Id) -> Self {
        Self::Stock { warehouse_id: warehouse_id.clone(), sku: sku.clone() }
    }

    /// Returns the counter's id on the state server. The names must be the network's, which are
    /// short enough to fit.
    pub fn id(&self) -> Id {
        let text = match self {
            Self::Stock { warehouse_id, sku } => {
                [STOCK_PREFIX, warehouse_id.as_str(), ":", sku.as_str()].concat()
            }
            Self::Capacity(Departure { carrier_id, warehouse_id, ships_on }) => {
                format!(
                    "{CAPACITY_PREFIX}{}:{}:{ships_on}",
                    carrier_id.as_str(),
                    warehouse_id.as_str()
                )
            }
        };
        Id::new(text).expect("the network's names are short")
    }

    pub fn parse(id: &Id) -> Option<Self> {
        match Vec::from_iter(id.as_str().split(':'))[..] {
            ["stock", warehouse_id, sku] => Some(Self::Stock {
                warehouse_id: warehouse_id.parse().ok()?,
                sku: sku.parse().ok()?,
            }),
            ["carrier", carrier_id, warehouse_id, day] => Some(Self::Capacity(Departure {
                carrier_id: carrier_id.parse().ok()?,
                warehouse_id: warehouse_id.parse().ok()?,
                ships_on: day.parse().ok()?,
            })),
            _ => None,
        }
    }
}

impl Availability {
    /// Returns what is left of a counter. Until the counters have first been read, there is assumed
    /// to be enough.
    pub fn left(&self, counter: &Counter) -> u64 {
        self.0.as_ref().map_or(u64::MAX, |all| all.get(counter).copied().unwrap_or(0))
    }

    pub fn set(&mut self, counter: Counter, left: u64) {
        if let Some(all) = &mut self.0 {
            all.insert(counter, left);
        }
    }

    pub fn take(&mut self, amounts: &[(Counter, u64)]) {
        for (counter, amount) in amounts {
            self.set(counter.clone(), self.left(counter).saturating_sub(*amount));
        }
    }
}

impl FromIterator<(Counter, u64)> for Availability {
    fn from_iter<I: IntoIterator<Item = (Counter, u64)>>(counters: I) -> Self {
        Self(Some(counters.into_iter().collect()))
    }
}
