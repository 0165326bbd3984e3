//! The demonstration: a city that orders meals and parcels, and an airport beside it.
//!
//! Everybody moves and cooks at many times the real speed, so that something happens every second.
//! The user may change things meanwhile, so a call that is refused is simply given up.

mod airport;
mod courier;
mod meals;
mod parcels;

use std::io::Result;
use std::sync::Arc;

use rand::SeedableRng;
use serde_json::Value;
use tokio::task::JoinSet;

pub use airport::Airport;

use crate::map::{Point, Random};
use crate::orders::api::{Api, Token};
use crate::orders::catalog::Restaurant;
use courier::Courier;

/// The middle of each H3 cell in `orders.toml`, with its numbers of restaurants and couriers. The
/// centre is first.
const DISTRICTS: [(Point, usize, usize); 7] = [
    (Point::new(-4474.0, 6139.0), 12, 40),
    (Point::new(-2263.0, 5105.0), 3, 20),
    (Point::new(-2378.0, 7588.0), 3, 20),
    (Point::new(-4590.0, 8621.0), 3, 20),
    (Point::new(-6685.0, 7172.0), 3, 20),
    (Point::new(-6569.0, 4690.0), 3, 20),
    (Point::new(-4358.0, 3656.0), 3, 20),
];
/// Restaurants stand close enough for their orders to be bundled.
const RESTAURANT_SPREAD_M: f64 = 450.0;

/// Restaurants, customers and couriers who use an order API over HTTP, until this is dropped.
pub struct City {
    api: Arc<Api>,
    operator: Token,
    _users: JoinSet<()>,
}

impl City {
    /// The settings, in TOML, that the order API needs for this city.
    pub const SETTINGS: &str = include_str!("orders.toml");

    /// Adds the city's restaurants and network to the order API at `address`, a host and port, and
    /// starts its users.
    pub async fn open(address: &str, jwt_secret: &str, seed: u64) -> Result<Self> {
        let api = Arc::new(Api::new(address, jwt_secret)?);
        let (operator, mut random) = (api.token("operator", "demo"), Random::seed_from_u64(seed));
        let (mut users, mut restaurants, mut courier_numbers) = (JoinSet::new(), Vec::new(), 1..);
        for (middle, restaurant_count, couriers) in DISTRICTS {
            for number in courier_numbers.by_ref().take(couriers) {
                users.spawn(Courier::new(api.clone(), number, middle, random.fork()).work());
            }
            for _ in 0..restaurant_count {
                let (number, point) =
                    (restaurants.len() + 1, middle.scattered(RESTAURANT_SPREAD_M, &mut random));
                restaurants.push(Restaurant::new("restaurant", number, point, &mut random));
            }
        }
        for Restaurant { id, record, .. } in &restaurants {
            api.put(&operator, &format!("/v1/restaurants/{id}"), record.clone()).await?;
            let token = api.token("restaurant", id);
            let orders = api.listen(&token, "/v1/orders/stream").await?;
            users.spawn(meals::cook(api.clone(), token, orders, random.fork()));
        }
        users.spawn(meals::order(api.clone(), restaurants, DISTRICTS[0].1, random.fork()));
        parcels::prepare(&api, &operator).await?;
        users.spawn(parcels::ship(api.clone(), random.fork()));
        Ok(Self { api, operator, _users: users })
    }

    /// The names of the zones that are in batch mode.
    pub async fn batching_zones(&self) -> Result<Vec<String>> {
        let report = self.api.get(&self.operator, "/v1/zones").await?;
        let batching = list(&report["zones"]).filter(|zone| zone["mode"] == "batch");
        Ok(batching.map(|zone| text(&zone["zone"]).to_owned()).collect())
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn order_path(order: &Value) -> String {
    format!("/v1/orders/{}", text(&order["order_id"]))
}
