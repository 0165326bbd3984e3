//! Customers who order, with a dinner peak in the centre, and the restaurants that cook for them.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::order_path;
use crate::map::Random;
use crate::orders::api::{Api, Events, Token};
use crate::orders::catalog::Restaurant;

/// The simulated day is counted in orders and not in time, so that a slow machine has its peak too.
const ORDERS_PER_DAY: u64 = 290;
const DINNER: Range<u64> = 17..167;
const BETWEEN_ORDERS: Duration = Duration::from_millis(900);
const BETWEEN_DINNERS: Duration = Duration::from_millis(200);
const MAX_DROPOFF_DISTANCE_M: f64 = 2200.0;
const CUSTOMERS: u32 = 500;

/// Places orders for ever. The first `central` restaurants are in the centre, and get most of the
/// dinner peak.
pub async fn order(
    api: Arc<Api>,
    restaurants: Vec<Restaurant>,
    central: usize,
    mut random: Random,
) {
    let mut placing = JoinSet::new();
    for number in (0..ORDERS_PER_DAY).cycle() {
        while placing.try_join_next().is_some() {}
        let is_dinner = DINNER.contains(&number);
        let among = if is_dinner && random.random_bool(0.85) { central } else { restaurants.len() };
        let restaurant = &restaurants[random.random_range(0..among)];
        let dropoff = restaurant.point.scattered(MAX_DROPOFF_DISTANCE_M, &mut random);
        let mut basket = restaurant.basket(dropoff, &mut random);
        if random.random_bool(0.02) {
            basket["payment_method"] = "pm_card_declined".into();
        }
        let customer = format!("customer_{}", random.random_range(1..=CUSTOMERS));
        let (api, token) = (api.clone(), api.token("customer", &customer));
        placing.spawn(async move { api.post(&token, "/v1/orders", basket).await });
        sleep(if is_dinner { BETWEEN_DINNERS } else { BETWEEN_ORDERS }).await;
    }
}

pub async fn cook(api: Arc<Api>, token: Token, mut orders: Events, mut random: Random) {
    let mut cooking_tasks = JoinSet::new();
    while let Ok(Some(order)) = orders.next().await {
        while cooking_tasks.try_join_next().is_some() {}
        if order["state"] == "awaiting_restaurant" {
            let (api, token, path) = (api.clone(), token.clone(), order_path(&order));
            let [answer, cooking] =
                [500..2500, 6000..16_000].map(|ms| Duration::from_millis(random.random_range(ms)));
            cooking_tasks.spawn(async move {
                sleep(answer).await;
                api.post(&token, &format!("{path}/accept"), json!({})).await?;
                sleep(cooking).await;
                api.post(&token, &format!("{path}/ready"), json!({})).await
            });
        }
    }
}
