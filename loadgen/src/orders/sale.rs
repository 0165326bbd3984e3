//! A flash sale: more parcel orders for one product than there is stock.

use std::io::{Error, ErrorKind, Result};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hexrank_client::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use super::api::{Api, Token};
use super::at_rate;
use crate::report::{Line, Outcome, Recorder};

const WAREHOUSES: [(&str, f64); 2] = [("load_east", -75.0), ("load_west", -118.0)];
const CARRIERS: [(&str, u32); 2] = [("load_ground", 600), ("load_express", 1100)];
/// The stock, unless it is given, as a share of the orders.
const DEFAULT_STOCK_SHARE: f64 = 0.8;
const PROMISE_MS: i64 = 5 * 86_400_000;
/// How long to wait for the shipments that were first answered as `unreserved` to be settled.
const RESERVATION_TIMEOUT: Duration = Duration::from_secs(120);

/// A sale to run on an order API that has no network of its own. Start from [`Sale::default`] and
/// set what differs.
#[derive(Clone)]
#[non_exhaustive]
pub struct Sale {
    /// The API's host and port.
    pub api: String,
    /// The secret that the API checks tokens with.
    pub jwt_secret: String,
    /// How long orders are placed.
    pub duration: Duration,
    /// Orders a second, each for one unit.
    pub orders: f64,
    /// The units in stock, split over two warehouses. If it is `None`, there is enough for four
    /// orders in five.
    pub stock: Option<u32>,
}

/// The outcome of a [`Sale`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SaleReport {
    /// The time from the first order to the answer to the last.
    pub seconds: f64,
    /// One line for each status with which orders were first answered.
    pub operations: Vec<Line>,
    /// The units in stock at the start.
    pub stock: u64,
    /// The number of orders that ended as reserved.
    pub sold: u64,
    /// The units that the API reports as reserved.
    pub reserved: u64,
    /// What went wrong first, if anything did. That includes selling too much or too little.
    pub first_error: Option<String>,
}

struct Shop {
    api: Api,
    token: Token,
    sku: String,
    promised_by: String,
    recorder: Mutex<Recorder>,
    answers: Mutex<Vec<(usize, &'static str)>>,
}

impl Default for Sale {
    fn default() -> Self {
        Self {
            api: "127.0.0.1:7442".to_owned(),
            jwt_secret: String::new(),
            duration: Duration::from_secs(10),
            orders: 1400.0,
            stock: None,
        }
    }
}

impl Sale {
    /// Loads a network with a new product, sells it, and counts what was sold.
    pub async fn run(&self) -> Result<SaleReport> {
        if !(0.0..=1e7).contains(&self.orders) {
            return Err(Error::other("a rate must be from 0 to 10000000"));
        }
        let orders = (self.orders * self.duration.as_secs_f64()).round();
        let stock = self.stock.unwrap_or((orders * DEFAULT_STOCK_SHARE) as u32);
        let shop = Arc::new(Shop::open(Api::new(&self.api, &self.jwt_secret)?, stock).await?);

        let start = Instant::now();
        at_rate(self.orders, self.duration, |number, due| shop.clone().order(number, due)).await;
        let report = std::mem::take(&mut *shop.recorder.lock()).finish(start.elapsed(), 0);

        let (sold, reserved) = (shop.count_sold().await?, shop.count_reserved().await?);
        let due = u64::from(stock).min(orders as u64);
        let wrong = format!("{sold} were sold and {reserved} reserved, and not {due}");
        Ok(SaleReport {
            seconds: report.seconds,
            operations: report.operations,
            stock: stock.into(),
            sold,
            reserved,
            first_error: report.first_error.or(([sold, reserved] != [due; 2]).then_some(wrong)),
        })
    }
}

impl Shop {
    async fn open(api: Api, stock: u32) -> Result<Self> {
        let (token, now_ms) = (api.token("operator", "load"), Timestamp::now().unix_ms());
        match api.get(&token, "/v1/routing/network").await {
            Ok(network) if network["warehouses"][0]["warehouse_id"] != WAREHOUSES[0].0 => {
                return Err(Error::other("the API has a network, which a sale would replace"));
            }
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let sku = format!("load_sale_{now_ms}");
        api.put(&token, "/v1/routing/network", network(&sku, stock)).await?;
        let promised_by = Timestamp::from_unix_ms(now_ms + PROMISE_MS).to_string()[..10].to_owned();
        let (recorder, answers) = Default::default();
        Ok(Self { api, token, sku, promised_by, recorder, answers })
    }

    async fn order(self: Arc<Self>, number: usize, due: Instant) {
        let (status, outcome) = match self.ask(number).await {
            Ok(status) => (status, Outcome::Done),
            Err(error) => ("failed", Outcome::Failed(error.to_string())),
        };
        self.recorder.lock().record(status, due.elapsed(), outcome);
        self.answers.lock().push((number, status));
    }

    /// Routes an order and returns its status. Asking again for the same order returns the stored
    /// decision.
    async fn ask(&self, number: usize) -> Result<&'static str> {
        let order = json!({
            "order_id": format!("{}_{number}", self.sku),
            "items": [{ "sku": self.sku, "quantity": 1 }],
            "postcode": "60601",
            "promised_by": self.promised_by,
        });
        let status = self.api.post(&self.token, "/v1/shipments", order).await?["status"].take();
        let known = ["reserved", "unreserved", "unfilled"].into_iter().find(|name| status == *name);
        known.ok_or_else(|| Error::other(format!("a new shipment is {status}")))
    }

    async fn count_sold(&self) -> Result<u64> {
        let (answers, start) = (self.answers.lock().clone(), Instant::now());
        let mut sold = 0;
        for (number, mut status) in answers {
            while status == "unreserved" && start.elapsed() < RESERVATION_TIMEOUT {
                tokio::time::sleep(Duration::from_millis(1)).await;
                status = self.ask(number).await?;
            }
            sold += u64::from(status == "reserved");
        }
        Ok(sold)
    }

    async fn count_reserved(&self) -> Result<u64> {
        let stock = self.api.get(&self.token, &format!("/v1/routing/stock/{}", self.sku)).await?;
        let warehouses = stock["warehouses"].as_array().into_iter().flatten();
        Ok(warehouses.filter_map(|warehouse| warehouse["reserved"].as_u64()).sum())
    }
}

fn network(sku: &str, stock: u32) -> Value {
    let (mut pickups, mut lanes) = (Vec::new(), Vec::new());
    for (warehouse, _) in WAREHOUSES {
        for (carrier, price) in CARRIERS {
            pickups.push(json!({
                "carrier_id": carrier, "warehouse_id": warehouse, "cutoff": "24:00", "daily_capacity": u32::MAX,
            }));
            lanes.push(json!({
                "carrier_id": carrier, "warehouse_id": warehouse, "region": "all",
                "base_minor": price, "transit_days": "2=0.9 4=0.08 9=0.02",
            }));
        }
    }
    let warehouses = [(WAREHOUSES[0].0, stock / 2), (WAREHOUSES[1].0, stock - stock / 2)];
    json!({
        "warehouses": WAREHOUSES.map(|(id, lng)| json!({ "warehouse_id": id, "lat": 40, "lng": lng, "time_zone": "UTC" })),
        "carriers": CARRIERS.map(|(id, _)| json!({ "carrier_id": id, "hazmat_certified": false, "on_time_record": 0.98 })),
        "regions": [{ "region": "all", "lat": 42, "lng": -88, "postcodes": "6" }],
        "products": [{ "sku": sku, "category": "sale", "weight_g": 500, "hazardous": false }],
        "stock": warehouses.map(|(id, quantity)| json!({ "warehouse_id": id, "sku": sku, "quantity": quantity })),
        "pickups": pickups,
        "lanes": lanes,
    })
}
