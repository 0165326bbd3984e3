use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use hexrank_client::Timestamp;
use serde_json::{Value, json};

use super::order_api::{Api, Call, get, post, put};
use crate::remote::Remote;
use crate::{files, output};

const DAY_MS: i64 = 86_400_000;

#[derive(clap::Args)]
pub struct Routing {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    api: Api,
    /// The shop whose order id is meant
    #[arg(long, global = true, value_name = "NAME")]
    shop: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Replace the network with a folder of CSV files or a JSON file, whole or not at all
    Load { path: PathBuf },
    /// Choose and reserve an order's warehouse and carrier
    Route {
        order_id: String,
        /// What is ordered
        #[arg(required = true, value_name = "SKU[=QUANTITY]")]
        items: Vec<String>,
        /// Of the address
        #[arg(long)]
        postcode: String,
        /// A date such as 2026-03-31, or +N for so many days from today in UTC
        #[arg(long, value_name = "DATE")]
        promised_by: String,
        /// The customer's
        #[arg(long)]
        tier: Option<String>,
    },
    /// Show a decision, with every option
    Show { order_id: String },
    /// Confirm the pick
    Confirm { order_id: String },
    /// Cancel a shipment, and free what it holds
    Cancel { order_id: String },
    /// Report the day of delivery
    Delivered { order_id: String, date: String },
    /// List the shipments that are marked for review, or take one off the list
    Reviews {
        /// The order that has been reviewed
        #[arg(long, value_name = "ORDER_ID")]
        done: Option<String>,
    },
    /// Show a product's stock
    Stock { sku: String },
    /// Add to a product's stock
    Restock {
        sku: String,
        warehouse: String,
        quantity: u32,
        /// The quantity is all that is on the shelf
        #[arg(long)]
        counted: bool,
    },
    /// Give a carrier's own count of the parcels booked for a day
    Booked { carrier: String, warehouse: String, date: String, parcels: u32 },
    /// Show the shadow prices
    Plan,
    /// Show punctuality, cost and rates
    Report {
        /// Of the decisions [default: a week ago]
        #[arg(long, value_name = "TIME")]
        since: Option<Timestamp>,
    },
    /// Add, try and activate rule sets
    #[command(subcommand)]
    Rules(Rules),
    /// Add, end and list operators' overrides
    #[command(subcommand)]
    Overrides(Overrides),
}

#[derive(clap::Subcommand)]
enum Rules {
    /// Store a JSON file as a new version
    Add { file: PathBuf },
    /// Show a version, or say which is in force
    Show { version: Option<u64> },
    /// Say what a version would have done to the latest decisions
    Replay {
        version: u64,
        /// How many
        #[arg(long, default_value_t = 10_000, value_name = "N")]
        decisions: u32,
    },
    /// Put a version in force
    Activate { version: u64 },
}

#[derive(clap::Subcommand)]
enum Overrides {
    /// Put the override of a JSON file in force
    Add { file: PathBuf },
    /// End one before its expiry
    End { override_id: String },
    /// List them with their age and cost
    List,
}

/// Reads a file that is sent unchanged, so that positions in the API's messages match the file.
fn read_text(path: &Path) -> Result<String> {
    std::io::read_to_string(files::open(path)?).with_context(|| files::label(path))
}

fn date(given: &str) -> String {
    match given.strip_prefix('+').and_then(|days| days.parse::<u16>().ok()) {
        Some(days) => {
            Timestamp::from_unix_ms(Timestamp::now().unix_ms() + i64::from(days) * DAY_MS)
                .to_string()[..10]
                .to_owned()
        }
        None => given.to_owned(),
    }
}

fn item(given: &str) -> Result<Value> {
    let (sku, quantity) = given.rsplit_once('=').unwrap_or((given, "1"));
    let quantity: u32 =
        quantity.parse().map_err(|_| anyhow!("the quantity in {given:?} is not a whole number"))?;
    Ok(json!({ "sku": sku, "quantity": quantity }))
}

impl Action {
    fn into_call(self) -> Result<Call> {
        let nothing = json!({});
        Ok(match self {
            Self::Load { path } => {
                let network = if path.is_dir() {
                    hexrank_orders::read_network(&path)?.to_string()
                } else {
                    read_text(&path)?
                };
                put(&["routing", "network"], network)
            }
            Self::Route { order_id, items, postcode, promised_by, tier } => {
                let items = items.iter().map(|text| item(text)).collect::<Result<Vec<_>>>()?;
                let promised_by = date(&promised_by);
                post(
                    &["shipments"],
                    json!({ "order_id": order_id, "items": items, "postcode": postcode, "promised_by": promised_by, "tier": tier }),
                )
            }
            Self::Show { order_id } => get(&["shipments", &order_id]),
            Self::Confirm { order_id } => post(&["shipments", &order_id, "confirm"], nothing),
            Self::Cancel { order_id } => post(&["shipments", &order_id, "cancel"], nothing),
            Self::Delivered { order_id, date: day } => {
                post(&["shipments", &order_id, "delivered"], json!({ "delivered_on": date(&day) }))
            }
            Self::Reviews { done: Some(order_id) } => {
                post(&["shipments", &order_id, "reviewed"], nothing)
            }
            Self::Reviews { done: None } => get(&["routing", "reviews"]),
            Self::Stock { sku } => get(&["routing", "stock", &sku]),
            Self::Restock { sku, warehouse, quantity, counted } => {
                let field = if counted { "on_hand" } else { "add" };
                post(
                    &["routing", "stock", &sku],
                    json!({ "warehouse_id": warehouse, field: quantity }),
                )
            }
            Self::Booked { carrier, warehouse, date: day, parcels } => {
                let booking = json!({ "carrier_id": carrier, "warehouse_id": warehouse, "ships_on": date(&day), "booked": parcels });
                post(&["routing", "bookings"], json!({ "bookings": [booking] }))
            }
            Self::Plan => get(&["routing", "plan"]),
            Self::Report { since } => get(&["routing", "report"]).query("since", since),
            Self::Rules(Rules::Add { file }) => post(&["routing", "rules"], read_text(&file)?),
            Self::Rules(Rules::Show { version: None }) => get(&["routing", "rules"]),
            Self::Rules(Rules::Show { version: Some(version) }) => {
                get(&["routing", "rules", &version.to_string()])
            }
            Self::Rules(Rules::Replay { version, decisions }) => post(
                &["routing", "rules", &version.to_string(), "replay"],
                json!({ "decisions": decisions }),
            ),
            Self::Rules(Rules::Activate { version }) => {
                post(&["routing", "rules", &version.to_string(), "activate"], nothing)
            }
            Self::Overrides(Overrides::Add { file }) => {
                post(&["routing", "overrides"], read_text(&file)?)
            }
            Self::Overrides(Overrides::End { override_id }) => {
                post(&["routing", "overrides", &override_id, "end"], nothing)
            }
            Self::Overrides(Overrides::List) => get(&["routing", "overrides"]),
        })
    }
}

impl Routing {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let call = self.action.into_call()?.query("shop", self.shop);
        output::print(&call.send(&self.api, remote)?, remote.json)
    }
}
