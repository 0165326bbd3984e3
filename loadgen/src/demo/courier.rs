//! A courier who takes most offers, rides to each stop, and between trips drifts back home.

use std::collections::VecDeque;
use std::io::{ErrorKind, Result};
use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::{list, order_path};
use crate::map::{Point, Random};
use crate::orders::api::{Api, Token};

const STEP: Duration = Duration::from_secs(1);
const BUSY_STEP_M: f64 = 100.0;
const IDLE_STEP_M: f64 = 45.0;
const DISTRICT_M: f64 = 1300.0;

pub struct Courier {
    api: Arc<Api>,
    token: Token,
    random: Random,
    home: Point,
    point: Point,
    /// Where the courier is heading while they have no order.
    idle_destination: Point,
    stops: VecDeque<Stop>,
}

struct Stop {
    order_path: String,
    point: Point,
    is_pickup: bool,
}

impl Stop {
    fn new(order: &Value, is_pickup: bool) -> Self {
        let place = &order[if is_pickup { "pickup" } else { "dropoff" }];
        let [lat, lng] = ["lat", "lng"].map(|name| place[name].as_f64().unwrap_or_default());
        Self { order_path: order_path(order), point: Point::of(lat, lng), is_pickup }
    }
}

impl Courier {
    pub fn new(api: Arc<Api>, number: usize, home: Point, mut random: Random) -> Self {
        let token = api.token("courier", &format!("rider_{number:03}"));
        let point = home.around(DISTRICT_M, &mut random);
        Self { api, token, random, home, point, idle_destination: point, stops: VecDeque::new() }
    }

    pub async fn work(mut self) {
        // Without this wait, all couriers would ping in the same moment.
        sleep(STEP.mul_f64(self.random.random())).await;
        let _ = self.ride().await;
        let _ = self.api.put(&self.token, "/v1/courier/capacity", json!({ "max_jobs": 3 })).await;
        let mut steps = interval(STEP);
        steps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            steps.tick().await;
            let _ = (self.ride().await, self.serve_stop().await, self.answer_offer().await);
        }
    }

    async fn ride(&mut self) -> Result<Value> {
        if self.point == self.idle_destination {
            self.idle_destination = self.home.around(DISTRICT_M, &mut self.random);
        }
        self.point = match self.stops.front() {
            Some(stop) => self.point.toward(stop.point, BUSY_STEP_M),
            None => self.point.toward(self.idle_destination, IDLE_STEP_M),
        };
        let here = self.point.position();
        self.api
            .post(&self.token, "/v1/courier/ping", json!({ "lat": here.lat, "lng": here.lng }))
            .await
    }

    async fn serve_stop(&mut self) -> Result<()> {
        let Some(stop) = self.stops.front().filter(|stop| stop.point == self.point) else {
            return Ok(());
        };
        let path = &stop.order_path;
        let state = match self.api.get(&self.token, path).await {
            // An operator has given it to another courier.
            Err(error) if error.kind() == ErrorKind::NotFound => Value::Null,
            order => order?["state"].take(),
        };
        let action = match state.as_str() {
            Some("preparing") => return Ok(()),
            Some("ready") if stop.is_pickup => Some("pickup"),
            Some("picked_up") if !stop.is_pickup => Some("deliver"),
            _ => None,
        };
        if let Some(action) = action {
            self.api.post(&self.token, &format!("{path}/{action}"), json!({})).await?;
        }
        self.stops.pop_front();
        Ok(())
    }

    async fn answer_offer(&mut self) -> Result<()> {
        let offers = self.api.get(&self.token, "/v1/courier/offers").await?;
        let Some(offer_id) = offers["offers"][0]["offer_id"].as_u64() else { return Ok(()) };
        let answer = if self.random.random_bool(0.9) { "accept" } else { "decline" };
        let path = format!("/v1/courier/offers/{offer_id}/{answer}");
        let taken = self.api.post(&self.token, &path, json!({})).await?;
        // A new pickup follows the current one if the courier is on the way to a pickup, and else
        // the last drop-off.
        let is_fetching = self.stops.front().is_some_and(|stop| stop.is_pickup);
        for is_pickup in [true, false] {
            for stop in list(&taken["orders"]).map(|order| Stop::new(order, is_pickup)) {
                let at = if is_pickup && is_fetching { 1 } else { self.stops.len() };
                self.stops.insert(at, stop);
            }
        }
        Ok(())
    }
}
