//! Works out what a customer's stream and a restaurant's stream say next.
//!
//! Customers' streams are very many, so a waiting one keeps little, and its work is boxed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use hexrank_client::Id;

use super::locator::{CourierLocator, CourierPosition, Destination};
use super::subscriptions::{Subscription, Subscriptions, Topic};
use crate::auth::Caller;
use crate::error::Result;
use crate::model::{Event, Order, OrderId, State};
use crate::store::{OrderFilter, Store};

/// An order's stream reads the database after this many quiet ticks, in case it has missed a
/// wake-up.
const TICKS_PER_READ: u8 = 6;
const MAX_OPEN_ORDERS: usize = 1000;

/// Opens streams, and holds what they share.
pub struct Streams {
    store: Arc<Store>,
    subscriptions: Arc<Subscriptions>,
    locator: Arc<CourierLocator>,
    /// A stream that nothing wakes goes on after this long.
    pub tick: Duration,
}

pub enum OrderUpdate {
    Status(Event),
    Position(CourierPosition),
}

/// Follows one order's changes of status and, while it is on its way, its courier.
pub struct OrderStream {
    streams: Arc<Streams>,
    subscription: Subscription,
    destination: Destination,
    /// The version, the state and the courier are those of the last event that has been read.
    version: i64,
    state: State,
    courier_id: Option<Id>,
    ticks_unread: u8,
    has_begun: bool,
}

/// Gives all of a restaurant's open orders, and then each order again whenever its status changes.
pub struct RestaurantStream {
    streams: Arc<Streams>,
    subscription: Subscription,
    restaurant_id: Id,
    /// The version of each open order that has been sent.
    sent: HashMap<OrderId, i64>,
    /// The oldest order that an earlier stream may have left the restaurant thinking open.
    resume_from: Option<OrderId>,
    has_begun: bool,
}

pub struct RestaurantUpdate {
    pub orders: Vec<Order>,
    /// A stream that resumes from this order misses nothing, however few of these have arrived.
    pub resume_from: Option<OrderId>,
}

impl Streams {
    pub fn new(
        store: Arc<Store>,
        subscriptions: Arc<Subscriptions>,
        locator: Arc<CourierLocator>,
        tick: Duration,
    ) -> Self {
        Self { store, subscriptions, locator, tick }
    }

    /// Opens a stream that starts with the order's changes after `version`.
    pub fn of_order(
        self: &Arc<Self>,
        order: &Order,
        caller: &Caller,
        version: i64,
    ) -> Result<OrderStream> {
        Ok(OrderStream {
            streams: self.clone(),
            subscription: self
                .subscriptions
                .subscribe(Topic::Order(order.order_id.clone()), caller)?,
            destination: Destination::of(order),
            version: version.min(order.version),
            state: order.state,
            courier_id: order.courier_id().cloned(),
            ticks_unread: 0,
            has_begun: false,
        })
    }

    /// Subscribes to the offers and the jobs of the courier who is calling.
    pub fn subscribe_courier(&self, caller: &Caller) -> Result<Subscription> {
        self.subscriptions.subscribe(Topic::Courier(caller.id.clone()), caller)
    }

    /// Opens the stream of the restaurant that is calling.
    pub fn of_restaurant(
        self: &Arc<Self>,
        caller: &Caller,
        resume_from: Option<OrderId>,
    ) -> Result<RestaurantStream> {
        Ok(RestaurantStream {
            streams: self.clone(),
            subscription: self
                .subscriptions
                .subscribe(Topic::Restaurant(caller.id.clone()), caller)?,
            restaurant_id: caller.id.clone(),
            sent: HashMap::new(),
            resume_from,
            has_begun: false,
        })
    }
}

impl OrderStream {
    /// Waits for a change or a tick, and returns what there is to say, which may be nothing.
    /// Returns `None` once the order has ended, or if the database fails; the caller can then
    /// resume.
    pub async fn next(&mut self) -> Option<Vec<OrderUpdate>> {
        let mut is_woken = true;
        if std::mem::replace(&mut self.has_begun, true) {
            self.state.is_open().then_some(())?;
            is_woken =
                tokio::time::timeout(self.streams.tick, self.subscription.next()).await.is_ok();
        }
        self.ticks_unread = if is_woken { 0 } else { (self.ticks_unread + 1) % TICKS_PER_READ };
        Box::pin(self.read_updates()).await.ok()
    }

    async fn read_updates(&mut self) -> Result<Vec<OrderUpdate>> {
        let mut updates = Vec::new();
        if self.ticks_unread == 0 {
            for event in self.streams.store.events(&self.destination.order_id, self.version).await?
            {
                (self.version, self.state, self.courier_id) =
                    (event.version, event.state, event.courier_id.clone());
                if event.is_status() {
                    updates.push(OrderUpdate::Status(event.for_outsiders()));
                }
            }
        }
        if let Some(courier_id) = self.courier_id.as_ref().filter(|_| self.state == State::PickedUp)
        {
            let position = self.streams.locator.locate(courier_id, &self.destination).await;
            updates.extend(position.map(OrderUpdate::Position));
        }
        Ok(updates)
    }
}

impl RestaurantStream {
    /// Waits for a change or a tick, and returns the orders to send, which may be none. Returns
    /// `None` if the database fails.
    pub async fn next(&mut self) -> Option<RestaurantUpdate> {
        let mut changed = None;
        if std::mem::replace(&mut self.has_begun, true) {
            changed = tokio::time::timeout(self.streams.tick, self.subscription.next())
                .await
                .ok()
                .flatten();
        }
        let mut orders = match changed {
            Some(order_id) => vec![self.streams.store.order(&order_id).await.ok()?],
            None => self.unsent().await.ok()?,
        };
        if let Some(oldest) = self.resume_from.as_ref() {
            let store = &self.streams.store;
            let missed = store.sent_orders_from(&self.restaurant_id, oldest, MAX_OPEN_ORDERS);
            let missed = missed.await.ok()?;
            orders.retain(|order| missed.iter().all(|later| later.order_id != order.order_id));
            orders.extend(missed);
        }
        let order_ids = self.sent.keys().chain(orders.iter().map(|order| &order.order_id));
        let resume_from = order_ids.cloned().chain(self.resume_from.take()).min();
        orders.retain(|order| order.was_sent && self.mark_sent(order));
        Some(RestaurantUpdate { orders, resume_from })
    }

    /// Returns false if this version of the order has been sent already.
    fn mark_sent(&mut self, order: &Order) -> bool {
        let before = if order.state.is_open() {
            self.sent.insert(order.order_id.clone(), order.version)
        } else {
            self.sent.remove(&order.order_id)
        };
        before != Some(order.version)
    }

    /// Reads the orders whose changes the wake-ups may have missed. A restaurant's copy may be
    /// behind, so each order is read from its own shard.
    async fn unsent(&self) -> Result<Vec<Order>> {
        let open = OrderFilter {
            restaurant_id: Some(self.restaurant_id.clone()),
            is_for_restaurant: true,
            is_open: true,
            limit: MAX_OPEN_ORDERS,
            ..OrderFilter::default()
        };
        let listed = self.streams.store.orders(&open).await?;
        let ended = self
            .sent
            .keys()
            .filter(|order_id| listed.iter().all(|order| order.order_id != **order_id));
        let changed = listed.iter().rev().filter(|order| {
            self.sent.get(&order.order_id).is_none_or(|sent| *sent < order.version)
        });
        let mut orders = Vec::new();
        for order_id in Vec::from_iter(ended.chain(changed.map(|order| &order.order_id))) {
            orders.push(self.streams.store.order(order_id).await?);
        }
        Ok(orders)
    }
}
