//! Simulated customers, restaurants and couriers who take no time: food is ready, and delivered, at
//! once.

use std::io::{Error, Result};
use std::time::{Duration, Instant};

use hexrank_client::Timestamp;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::LoadContext;
use super::api::{Events, TAKEN, Token};
use crate::map::Point;
use crate::report::Outcome;

const PING_EVERY: Duration = Duration::from_secs(5);
/// Couriers begin within this time, so that they do not all connect at once.
const START_WITHIN: Duration = Duration::from_secs(1);
/// The default of `dispatch.offer_s`. An offer was made this long before it expires.
const OFFER_LIFE_MS: i64 = 15_000;
const CAPTURE_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// An order, and the customer who may follow it.
pub struct PlacedOrder {
    customer: Token,
    path: String,
}

pub struct Courier {
    token: Token,
    /// Where the courier is, as the body of a ping.
    place: Value,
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
        let here = point.position();
        Self { token, place: json!({ "lat": here.lat, "lng": here.lng }), pinged: None }
    }

    /// Delivers orders until the load ends. While orders are being held in transit, it returns the
    /// first that it picks up instead.
    pub async fn work(&mut self, context: &LoadContext) -> Result<Vec<Value>> {
        sleep(START_WITHIN.mul_f64(rand::random())).await;
        self.ping(context).await?;
        // Without this, all couriers would ping in the same moment.
        self.pinged = Instant::now().checked_sub(PING_EVERY.mul_f64(rand::random()));
        let (mut offers, mut last_offer) =
            (context.api.listen(&self.token, "/v1/courier/offers/stream").await?, 0);
        loop {
            self.ping(context).await?;
            let until_ping =
                PING_EVERY.saturating_sub(self.pinged.map_or(PING_EVERY, |at| at.elapsed()));
            let Ok(message) = timeout(until_ping, offers.next()).await else { continue };
            let message = message?.ok_or_else(|| Error::other("a courier's stream ended"))?;
            let offer_id = message["offer_id"].as_u64().unwrap_or_default();
            if message["type"] != "offer"
                || std::mem::replace(&mut last_offer, offer_id) == offer_id
            {
                continue;
            }
            let expires_at: Timestamp = serde_json::from_value(message["expires_at"].clone())?;
            let age_ms = Timestamp::now().unix_ms() - (expires_at.unix_ms() - OFFER_LIFE_MS);
            context.recorder.lock().record(
                "offer to stream",
                Duration::from_millis(age_ms.max(0) as u64),
                Outcome::Done,
            );
            let orders = self.pick_up(context, offer_id).await?;
            if !orders.is_empty() && context.is_holding_in_transit() {
                return Ok(orders);
            }
            self.deliver(context, &orders).await?;
        }
    }

    /// Keeps pinging, without delivering, until the load ends. The courier goes on a trip, or
    /// dispatch would expect them back soon and keep orders for them.
    pub async fn stay_in_transit(&mut self, context: &LoadContext) -> Result<()> {
        context
            .post(
                "ping",
                &self.token,
                "/v1/courier/ping",
                json!({ "availability_status": "on_trip" }),
            )
            .await?;
        loop {
            self.ping(context).await?;
            if timeout(PING_EVERY, context.ending()).await.is_ok() {
                return Ok(());
            }
        }
    }

    pub async fn deliver(&mut self, context: &LoadContext, orders: &[Value]) -> Result<()> {
        for order in orders {
            self.go_to(context, &order["dropoff"]).await?;
            context
                .post("deliver", &self.token, &format!("{}/deliver", order_path(order)), json!({}))
                .await?;
        }
        Ok(())
    }

    async fn ping(&mut self, context: &LoadContext) -> Result<()> {
        if self.pinged.is_none_or(|at| at.elapsed() >= PING_EVERY) {
            self.go_to(context, &self.place.clone()).await?;
        }
        Ok(())
    }

    async fn go_to(&mut self, context: &LoadContext, place: &Value) -> Result<()> {
        self.place = json!({ "lat": place["lat"], "lng": place["lng"] });
        self.pinged = Some(Instant::now());
        context.post("ping", &self.token, "/v1/courier/ping", self.place.clone()).await.map(drop)
    }

    /// Accepts an offer, picks up its orders, and returns them.
    async fn pick_up(&mut self, context: &LoadContext, offer_id: u64) -> Result<Vec<Value>> {
        let accept = format!("/v1/courier/offers/{offer_id}/accept");
        let taken = match context.post("take offer", &self.token, &accept, json!({})).await {
            Err(error) if error.kind() == TAKEN => return Ok(Vec::new()),
            taken => taken?,
        };
        let orders = taken["orders"].as_array().cloned().unwrap_or_default();
        for order in &orders {
            self.go_to(context, &order["pickup"]).await?;
            context
                .post("pick up", &self.token, &format!("{}/pickup", order_path(order)), json!({}))
                .await?;
        }
        Ok(orders)
    }
}
