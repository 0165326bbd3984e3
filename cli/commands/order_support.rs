//! The commands with which an operator finds and repairs orders.

use anyhow::Result;
use hexrank_client::Timestamp;
use serde_json::{Map, Value, json};

use super::order_api::{Api, delete, get, post};
use crate::output;
use crate::remote::Remote;

/// A table of whole orders would be too wide to read.
const LISTED_FIELDS: [&str; 10] = [
    "order_id",
    "state",
    "created_at",
    "customer_id",
    "restaurant_id",
    "courier_id",
    "total_minor",
    "currency",
    "late_minutes",
    "alert",
];

#[derive(clap::Subcommand)]
pub enum OrderSupport {
    /// List the orders that meet every condition given, newest first
    Find(Search),
    /// Show an order
    Show(OneOrder),
    /// Take an order from its courier, and offer it to another
    Reassign {
        #[command(flatten)]
        order: OneOrder,
        /// The courier who is asked first
        #[arg(long, value_name = "ID")]
        courier: Option<String>,
    },
    /// Cancel an order, and give all of its money back
    Cancel(OneOrder),
    /// Refund money that has been taken; with --idempotency-key it is safe to repeat
    Refund {
        #[command(flatten)]
        order: OneOrder,
        /// How much, in the currency's minor unit, such as cents
        #[arg(long, value_name = "N", required_unless_present = "all")]
        amount_minor: Option<i64>,
        /// Refund all that is left
        #[arg(long, conflicts_with = "amount_minor")]
        all: bool,
        /// Why the money is refunded
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Erase the personal details in a customer's orders
    EraseCustomer {
        customer_id: String,
        #[command(flatten)]
        api: Api,
    },
}

#[derive(clap::Args)]
pub struct OneOrder {
    order_id: String,
    #[command(flatten)]
    api: Api,
}

#[derive(clap::Args)]
pub struct Search {
    /// Only this customer's orders
    #[arg(long, value_name = "ID")]
    customer: Option<String>,
    /// Only this restaurant's orders
    #[arg(long, value_name = "ID")]
    restaurant: Option<String>,
    /// Only the orders that this courier has, or had at their end
    #[arg(long, value_name = "ID")]
    courier: Option<String>,
    /// Only orders placed at this time or later
    #[arg(long, value_name = "TIME")]
    since: Option<Timestamp>,
    /// Only orders placed before this time
    #[arg(long, value_name = "TIME")]
    until: Option<Timestamp>,
    /// Only orders in this state, such as picked_up
    #[arg(long)]
    state: Option<String>,
    /// Only orders that have not ended
    #[arg(long)]
    open: bool,
    /// Only orders that are open past their promise, or have ended after it
    #[arg(long)]
    late: bool,
    /// The length of the page, up to 200
    #[arg(long, default_value_t = 50, value_name = "N")]
    limit: u8,
    /// The `next` of the page before
    #[arg(long, value_name = "ORDER_ID")]
    after: Option<String>,
    #[command(flatten)]
    api: Api,
}

impl OrderSupport {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let act = |OneOrder { order_id, api }, verb, body: Value| {
            post(&["orders", &order_id, verb], body).send(&api, remote)
        };
        let answer = match self {
            Self::Find(search) => search.run(remote),
            Self::Show(OneOrder { order_id, api }) => {
                get(&["orders", &order_id]).send(&api, remote)
            }
            Self::Reassign { order, courier } => {
                act(order, "reassign", json!({ "courier_id": courier }))
            }
            Self::Cancel(order) => act(order, "cancel", json!({})),
            Self::Refund { order, amount_minor, reason, .. } => {
                act(order, "refund", json!({ "amount_minor": amount_minor, "reason": reason }))
            }
            Self::EraseCustomer { customer_id, api } => {
                delete(&["customers", &customer_id]).send(&api, remote)
            }
        };
        output::print(&answer?, remote.json)
    }
}

impl Search {
    fn run(self, remote: &Remote) -> Result<Value> {
        let mut page = get(&["orders"])
            .query("customer_id", self.customer)
            .query("restaurant_id", self.restaurant)
            .query("courier_id", self.courier)
            .query("since", self.since)
            .query("until", self.until)
            .query("state", self.state)
            .query("open", Some(self.open))
            .query("late", Some(self.late))
            .query("limit", Some(self.limit))
            .query("after", self.after)
            .send(&self.api, remote)?;
        for order in page["orders"].as_array_mut().filter(|_| !remote.json).into_iter().flatten() {
            *order =
                Map::from_iter(LISTED_FIELDS.map(|name| (name.to_owned(), order[name].take())))
                    .into();
        }
        Ok(page)
    }
}
