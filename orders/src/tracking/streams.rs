//! What a customer's and a restaurant's streams say next.
//!
//! There are very many of the first, so what they wait on is kept small and their work is boxed.

use std::collections::HashMap;
use std::sync::Arc;

use axum::response::sse;
use hexrank_client::{GetCourier, Id, Millis, Timestamp};
use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;

use super::subscriptions::{Subscription, Topic};
use crate::auth::Caller;
use crate::dispatch::minutes_to_door;
use crate::geo::{Place, travel_minutes};
use crate::http::views::OrderView;
use crate::ordering::{Order, OrderId, State};
use crate::problem::Result;
use crate::service::Tier;
use crate::store::{OrderFilter, Party};
use crate::time::after;

/// A stream reads the database unprompted every so many ticks, in case it has missed being woken.
const TICKS_PER_READ: u8 = 6;
const MAX_OPEN_ORDERS: usize = 1000;

/// Where the courier is, while the order is on its way.
#[derive(Serialize, ToSchema)]
#[schema(as = Whereabouts)]
pub struct CourierPosition {
    lat: f64,
    lng: f64,
    /// How old the position is.
    age_ms: u64,
    /// By straight lines to the door, through any stops before it.
    eta: Timestamp,
}

/// What is needed of an order to say when it will arrive.
pub struct Destination {
    order_id: OrderId,
    zone: Id,
    door: Place,
}

impl Destination {
    pub fn of(order: &Order) -> Self {
        Self { order_id: order.order_id.clone(), zone: order.zone.clone(), door: order.dropoff }
    }
}

/// `None` if the courier has no fresh position, or the state server cannot say.
pub async fn courier_position(
    tier: &Tier,
    courier_id: &Id,
    to: &Destination,
) -> Option<CourierPosition> {
    let courier =
        tier.state.call(GetCourier::builder().courier_id(courier_id).build()).await.ok()?;
    let (fix, settings) = (courier.position?, tier.config.dispatch_in(&to.zone));
    let here = Place { lat: fix.lat, lng: fix.lng };
    let minutes = minutes_to_door(tier, &courier, here, &to.order_id, settings).await;
    let minutes =
        minutes.unwrap_or_else(|| travel_minutes(here.distance_m(to.door), settings.speed_kmh));
    let eta = after(Timestamp::now(), Millis::new((minutes * 60_000.0) as u64));
    Some(CourierPosition { lat: fix.lat, lng: fix.lng, age_ms: fix.age_ms, eta })
}

fn message(value: &impl Serialize) -> sse::Event {
    sse::Event::default().json_data(value).expect("its keys are text")
}

/// It keeps proxies from closing a quiet stream.
fn or_comment(messages: Vec<sse::Event>) -> Vec<sse::Event> {
    if messages.is_empty() { vec![sse::Event::default().comment("")] } else { messages }
}

pub struct OrderStream {
    tier: Arc<Tier>,
    listener: Subscription,
    destination: Destination,
    /// As of the last event that has been read.
    version: i64,
    state: State,
    courier_id: Option<Id>,
    ticks_unread: u8,
    has_begun: bool,
}

impl OrderStream {
    /// It starts with the changes after `version`.
    pub fn new(tier: Arc<Tier>, order: &Order, caller: &Caller, version: i64) -> Result<Self> {
        let listener = tier.subscriptions.subscribe(
            Topic::Order(order.order_id.clone()),
            caller,
            tier.config.limits.streams_per_caller,
        )?;
        Ok(Self {
            tier,
            listener,
            destination: Destination::of(order),
            version: version.min(order.version),
            state: order.state,
            courier_id: order.courier_id().cloned(),
            ticks_unread: 0,
            has_begun: false,
        })
    }

    /// `None` at the end, or if the database fails, after which the caller resumes.
    pub async fn next(&mut self) -> Option<Vec<sse::Event>> {
        let mut is_woken = true;
        if std::mem::replace(&mut self.has_begun, true) {
            self.state.is_open().then_some(())?;
            is_woken = tokio::time::timeout(
                self.tier.config.tracking.position_s.into(),
                self.listener.next(),
            )
            .await
            .is_ok();
        }
        self.ticks_unread = if is_woken { 0 } else { (self.ticks_unread + 1) % TICKS_PER_READ };
        Box::pin(self.look()).await.ok().map(or_comment)
    }

    async fn look(&mut self) -> Result<Vec<sse::Event>> {
        let mut messages = Vec::new();
        if self.ticks_unread == 0 {
            for event in self.tier.store.events(&self.destination.order_id, self.version).await? {
                (self.version, self.state, self.courier_id) =
                    (event.version, event.state, event.courier_id.clone());
                let event = event.for_outsiders();
                messages.extend(
                    event.is_status().then(|| message(&event).id(event.version.to_string())),
                );
            }
        }
        if let Some(courier_id) = self.courier_id.as_ref().filter(|_| self.state == State::PickedUp)
            && let Some(courier_position) =
                courier_position(&self.tier, courier_id, &self.destination).await
        {
            let mut position = json!(courier_position);
            position["type"] = "position".into();
            messages.push(message(&position));
        }
        Ok(messages)
    }
}

/// A restaurant's orders: all that are open, and then each again whenever its status changes.
pub struct RestaurantStream {
    tier: Arc<Tier>,
    listener: Subscription,
    caller: Caller,
    /// The version of each open order that has been sent.
    sent: HashMap<OrderId, i64>,
    has_begun: bool,
}

impl RestaurantStream {
    pub fn new(tier: Arc<Tier>, caller: Caller) -> Result<Self> {
        let listener = tier.subscriptions.subscribe(
            Topic::Restaurant(caller.id.clone()),
            &caller,
            tier.config.limits.streams_per_caller,
        )?;
        Ok(Self { tier, listener, caller, sent: HashMap::new(), has_begun: false })
    }

    pub async fn next(&mut self) -> Option<Vec<sse::Event>> {
        let mut changed = None;
        if std::mem::replace(&mut self.has_begun, true) {
            changed = tokio::time::timeout(
                self.tier.config.tracking.position_s.into(),
                self.listener.next(),
            )
            .await
            .ok()
            .flatten();
        }
        let orders = match changed {
            Some(order_id) => vec![self.tier.store.order(&order_id).await.ok()?],
            None => self.unsent().await.ok()?,
        };
        let mut messages = Vec::new();
        for order in orders.into_iter().filter(|order| order.was_sent) {
            if self.sent.insert(order.order_id.clone(), order.version) != Some(order.version) {
                messages.push(message(&OrderView::new(&order, &self.caller)));
            }
            if !order.state.is_open() {
                self.sent.remove(&order.order_id);
            }
        }
        Some(or_comment(messages))
    }

    /// Whatever being woken may have missed. A copy may be behind, so each is read from its own shard.
    async fn unsent(&self) -> Result<Vec<Order>> {
        let open = OrderFilter { is_open: true, limit: MAX_OPEN_ORDERS, ..OrderFilter::default() };
        let listed =
            self.tier.store.orders(&Party::Restaurant(self.caller.id.clone()), &open).await?;
        let ended = self
            .sent
            .keys()
            .filter(|order_id| listed.iter().all(|order| order.order_id != **order_id));
        let changed = listed.iter().rev().filter(|order| {
            self.sent.get(&order.order_id).is_none_or(|sent| *sent < order.version)
        });
        let mut orders = Vec::new();
        for order_id in Vec::from_iter(ended.chain(changed.map(|order| &order.order_id))) {
            orders.push(self.tier.store.order(order_id).await?);
        }
        Ok(orders)
    }
}
