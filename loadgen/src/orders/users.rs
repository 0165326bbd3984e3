//! Simulated customers, restaurants and couriers who take no time: food is ready, and delivered, at
//! once.

use std::io::{Error, Result};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::time::sleep;

use super::LoadContext;
use super::api::{Events, TAKEN, Token};
use crate::map::Point;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const PING_EVERY: Duration = Duration::from_secs(5);
const CAPTURE_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// An order, and the customer who may follow it.
pub struct PlacedOrder {
    customer: Token,
    path: String,
}

pub struct Courier {
    token: Token,
    point: Point,
    pinged: Option<Instant>,
}

fn order_path(order: &Value) -> String {
    format!("/v1/orders/{}", order["order_id"].as_str().unwrap_or_default())
}

impl PlacedOrder {
    pub async fn new(
        context: &LoadContext,
        customer: Token,
        basket: Value,
        due: Instant,
    ) -> Result<Self> {
        let order =
            context.timed("place", due, context.api.post(&customer, "/v1/orders", basket)).await?;
        Ok(Self { customer, path: order_path(&order) })
    }

    pub async fn track(&self, context: &LoadContext) -> Result<Events> {
        context.api.listen(&self.customer, &format!("{}/track", self.path)).await
    }

    pub async fn follow_until(&self, context: &LoadContext, state: &str) -> Result<()> {
        let (mut events, mut last) = (self.track(context).await?, Value::Null);
        while let Some(event) = events.next().await? {
            // The stream of a delivered order is read to its end, so that its connection can be
            // used again.
            if event["state"] == state && state != "delivered" {
                return Ok(());
            }
            last = event;
        }
        match last["state"] == state {
            true => Ok(()),
            false => Err(Error::other(format!("its stream ended with {last}"))),
        }
    }

    pub async fn await_capture(&self, context: &LoadContext) -> Result<()> {
        loop {
            match context.api.get(&self.customer, &self.path).await?["payment"]["status"].as_str() {
                Some("captured") => return Ok(()),
                Some("authorised") => sleep(CAPTURE_POLL_INTERVAL).await,
                other => return Err(Error::other(format!("its payment is {other:?}"))),
            }
        }
    }
}

/// Accepts each order that is pushed, and marks it ready.
pub async fn cook(context: &LoadContext, token: &Token, mut orders: Events) -> Result<()> {
    while let Some(order) = orders.next().await? {
        if order["state"] == "awaiting_restaurant" {
            let path = order_path(&order);
            context
                .post("accept", token, &format!("{path}/accept"), json!({ "prep_minutes": 0 }))
                .await?;
            context.post("ready", token, &format!("{path}/ready"), json!({})).await?;
        }
    }
    Err(Error::other("a restaurant's stream ended"))
}

impl Courier {
    pub fn new(token: Token, point: Point) -> Self {
        Self { token, point, pinged: None }
    }

    /// Delivers orders until the load ends. While orders are being held in transit, it returns the
    /// first that it picks up instead.
    pub async fn work(&mut self, context: &LoadContext) -> Result<Vec<String>> {
        // Without this wait, all couriers would poll and ping in the same moment.
        sleep(POLL_INTERVAL.mul_f64(rand::random())).await;
        self.ping(context).await?;
        self.pinged = Instant::now().checked_sub(PING_EVERY.mul_f64(rand::random()));
        loop {
            self.ping(context).await?;
            let orders = self.pick_up(context).await?;
            if !orders.is_empty() && context.is_holding_in_transit() {
                return Ok(orders);
            }
            self.deliver(context, &orders).await?;
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Keeps pinging, without delivering, until the load ends.
    pub async fn stay_in_transit(&mut self, context: &LoadContext) -> Result<()> {
        loop {
            self.ping(context).await?;
            if tokio::time::timeout(PING_EVERY, context.ending()).await.is_ok() {
                return Ok(());
            }
        }
    }

    pub async fn deliver(&self, context: &LoadContext, orders: &[String]) -> Result<()> {
        for path in orders {
            context.post("deliver", &self.token, &format!("{path}/deliver"), json!({})).await?;
        }
        Ok(())
    }

    async fn ping(&mut self, context: &LoadContext) -> Result<()> {
        if self.pinged.is_none_or(|at| at.elapsed() >= PING_EVERY) {
            let here = self.point.position();
            self.pinged = Some(Instant::now());
            context
                .post(
                    "ping",
                    &self.token,
                    "/v1/courier/ping",
                    json!({ "lat": here.lat, "lng": here.lng }),
                )
                .await?;
        }
        Ok(())
    }

    /// Accepts the courier's offer, if there is one, picks up its orders, and returns their paths.
    async fn pick_up(&self, context: &LoadContext) -> Result<Vec<String>> {
        let offers = context.api.get(&self.token, "/v1/courier/offers");
        let offers = context.timed("look for offers", Instant::now(), offers).await?;
        let Some(offer_id) = offers["offers"][0]["offer_id"].as_u64() else {
            return Ok(Vec::new());
        };
        let accept = format!("/v1/courier/offers/{offer_id}/accept");
        let taken = match context.post("take offer", &self.token, &accept, json!({})).await {
            Err(error) if error.kind() == TAKEN => return Ok(Vec::new()),
            taken => taken?,
        };
        let orders =
            Vec::from_iter(taken["orders"].as_array().into_iter().flatten().map(order_path));
        for path in &orders {
            context.post("pick up", &self.token, &format!("{path}/pickup"), json!({})).await?;
        }
        Ok(orders)
    }
}
