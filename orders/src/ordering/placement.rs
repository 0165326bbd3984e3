//! Checks a basket, holds capacity for it, and turns it into an order.

use std::collections::BTreeSet;
use std::sync::Arc;

use hexrank_client::{Code, Id, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::admission::{Admission, Cap};
use super::capacity::CapacityHolds;
use super::metrics::OrderMetrics;
use super::writer::OrderWriter;
use crate::auth::Caller;
use crate::catalog::Listing;
use crate::error::{Conflict, Failure, Result, require, require_text};
use crate::model::{Delivery, Line, Order, OrderId, Payment, Restaurant, State};
use crate::store::Store;
use crate::support::fingerprint::fingerprint;
use crate::support::geo::Place;
use crate::support::keyed_locks::KeyedLocks;
use crate::support::time::{after, minutes};

const MAX_LINES: usize = 100;
const MAX_QUANTITY: u32 = 1000;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Basket {
    restaurant_id: Id,
    items: Vec<BasketItem>,
    dropoff: Place,
    payment_method: String,
    /// The fee that the customer was shown. If it has risen since, the order is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    delivery_fee_minor: Option<i64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Wanted)]
pub struct BasketItem {
    item_id: Id,
    quantity: u32,
    /// The price that the customer was shown.
    price_minor: i64,
}

pub struct Placement {
    store: Arc<Store>,
    admission: Arc<Admission>,
    holds: Arc<CapacityHolds>,
    writer: Arc<OrderWriter>,
    provider_name: &'static str,
    metrics: OrderMetrics,
    /// There is a lock for each customer and idempotency key.
    key_locks: KeyedLocks<(Id, String)>,
}

impl Placement {
    pub fn new(
        store: Arc<Store>,
        admission: Arc<Admission>,
        holds: Arc<CapacityHolds>,
        writer: Arc<OrderWriter>,
        provider_name: &'static str,
        metrics: OrderMetrics,
    ) -> Self {
        Self {
            store,
            admission,
            holds,
            writer,
            provider_name,
            metrics,
            key_locks: KeyedLocks::default(),
        }
    }

    /// Returns the order that the key stands for, whether this call made it or an earlier one.
    pub async fn place(&self, customer: &Caller, key: &str, basket: &Basket) -> Result<Order> {
        let customer_id = &customer.id;
        let _guard = self.key_locks.lock((customer_id.clone(), key.to_owned())).await;
        let request =
            format!("{:016x}", fingerprint(serde_json::to_vec(basket).expect("its keys are text")));
        let first = match self.store.order_by_key(customer_id, key).await? {
            Some(first) => first,
            None => match self.create(customer, key, request.clone(), basket).await {
                Ok(order) => order,
                // Another instance may have been quicker, or the commit may have succeeded though
                // its reply was lost.
                Err(failure) => (self.store.order_by_key(customer_id, key).await?.ok_or(failure))
                    .inspect_err(|failure| {
                    self.metrics.refused_placements.count(failure.code())
                })?,
            },
        };
        if first.request != request {
            return Err(Failure::KeyReused);
        }
        Ok(first)
    }

    async fn create(
        &self,
        customer: &Caller,
        key: &str,
        request: String,
        basket: &Basket,
    ) -> Result<Order> {
        basket.check()?;
        // The restaurant is read from the database, since this instance's catalog may be a moment
        // behind.
        let record = self
            .store
            .restaurant(&basket.restaurant_id)
            .await?
            .ok_or(Failure::NotFound("restaurant"))?;
        let (listing, now) = (Listing::new(record)?, Timestamp::now());
        let restaurant = &listing.record.restaurant;
        if !listing.is_open(now) {
            return Err(Failure::conflict(Conflict::RestaurantClosed, "the restaurant is closed"));
        }
        let distance_m = listing.delivery_distance_m(basket.dropoff).ok_or_else(|| {
            Failure::conflict(
                Conflict::OutOfRange,
                format!(
                    "the address is out of the restaurant's range of {} m",
                    restaurant.delivery_radius_m
                ),
            )
        })?;
        let items =
            basket.items.iter().map(|item| item.to_line(restaurant)).collect::<Result<Vec<_>>>()?;

        let caps = self.admission.caps(&listing).await?;
        if let Some((_, what)) = caps
            .iter()
            .zip(["the restaurant", "the neighbourhood"])
            .find(|(cap, _)| cap.usage() == 1.0)
        {
            return Err(too_busy(what));
        }
        let (zone, usage) =
            (self.admission.zone_of(&listing), caps.iter().map(Cap::usage).fold(0.0, f64::max));
        let quote = self.admission.quote(&listing, usage, distance_m);
        if basket.delivery_fee_minor.is_some_and(|shown| shown < quote.delivery_fee_minor) {
            return Err(Failure::conflict(
                Conflict::FeeChanged,
                format!("the delivery fee is now {}", quote.delivery_fee_minor),
            ));
        }

        let subtotal_minor: i64 =
            items.iter().map(|line| line.price_minor * i64::from(line.quantity)).sum();
        let mut order = Order {
            order_id: OrderId::new(now, self.store.shard_number(&customer.id)),
            version: 1,
            state: State::Created,
            reason: None,
            alerts: BTreeSet::new(),
            customer_id: customer.id.clone(),
            key: key.to_owned(),
            request,
            restaurant_id: basket.restaurant_id.clone(),
            restaurant_name: restaurant.name.clone(),
            zone: zone.name.clone(),
            pickup: restaurant.place(),
            dropoff: basket.dropoff,
            items,
            currency: restaurant.currency.clone(),
            delivery_fee_minor: quote.delivery_fee_minor,
            total_minor: subtotal_minor + quote.delivery_fee_minor,
            counters: caps.map(|cap| cap.counter_id).into(),
            payment: Payment::new(
                self.provider_name,
                basket.payment_method.clone(),
                customer.stripe_customer.clone(),
                self.admission.minor_unit,
            ),
            delivery: Delivery::default(),
            was_sent: false,
            created_at: now,
            promised_at: after(now, minutes(quote.quoted_minutes)),
            ready_at: None,
            deadline: None,
        };
        self.hold_and_insert(&mut order).await.map(|()| order)
    }

    async fn hold_and_insert(&self, order: &mut Order) -> Result<()> {
        match self.holds.hold(order, 0).await {
            Err(error) if error.code() == Some(Code::NoCapacity) => {
                return Err(too_busy("the restaurant or its neighbourhood"));
            }
            held => held?,
        }
        if self.writer.insert(order).await? {
            return Ok(());
        }
        self.holds.release(order).await?;
        Err(Failure::conflict(Conflict::KeyReused, "the Idempotency-Key has just been used"))
    }
}

fn too_busy(what: &str) -> Failure {
    Failure::conflict(Conflict::NoCapacity, format!("{what} is too busy to take an order now"))
}

impl Basket {
    fn check(&self) -> Result<()> {
        require((1..=MAX_LINES).contains(&self.items.len()), "an order has 1 to 100 items")?;
        require(
            self.items.iter().all(|item| (1..=MAX_QUANTITY).contains(&item.quantity)),
            "quantity must be from 1 to 1000",
        )?;
        require_text("restaurant_id", self.restaurant_id.as_str(), Id::MAX_LEN)?;
        require_text("payment_method", &self.payment_method, 255)?;
        self.dropoff.check().map(drop)
    }
}

impl BasketItem {
    fn to_line(&self, restaurant: &Restaurant) -> Result<Line> {
        let Self { item_id, quantity, price_minor } = self;
        match restaurant.menu.iter().find(|dish| dish.item_id == *item_id) {
            None => Err(Failure::conflict(
                Conflict::NotOnMenu,
                format!("item {item_id:?} is not on the menu"),
            )),
            Some(dish) if !dish.available => {
                Err(Failure::conflict(Conflict::SoldOut, format!("item {item_id:?} is sold out")))
            }
            Some(dish) if dish.price_minor != *price_minor => Err(Failure::conflict(
                Conflict::PriceChanged,
                format!("the price of item {item_id:?} is now {}", dish.price_minor),
            )),
            Some(dish) => Ok(Line {
                item_id: item_id.clone(),
                name: dish.name.clone(),
                quantity: *quantity,
                price_minor: *price_minor,
            }),
        }
    }
}
