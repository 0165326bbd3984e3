//! Checks a basket, holds capacity for it, and turns it into an order.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::try_join;
use hexrank_client::{Code, Id, Timestamp};

use super::admission::{Admission, Cap};
use super::basket::Basket;
use super::capacity::CapacityHolds;
use super::metrics::OrderMetrics;
use super::writer::OrderWriter;
use crate::auth::Caller;
use crate::catalog::Listing;
use crate::config::AdmissionSettings;
use crate::error::{Conflict, Failure, Result};
use crate::model::{Delivery, Order, OrderId, Payment, State};
use crate::store::Store;
use crate::support::keyed_locks::KeyedLocks;
use crate::support::time::{after, minutes};

pub struct Placement {
    store: Arc<Store>,
    admission: Arc<Admission>,
    holds: Arc<CapacityHolds>,
    writer: Arc<OrderWriter>,
    provider_name: &'static str,
    metrics: OrderMetrics,
    /// A customer's placements take turns, so that each sees the keys and the orders of those before.
    customer_locks: KeyedLocks<Id>,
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
            customer_locks: KeyedLocks::default(),
        }
    }

    /// Returns the order that the key stands for, whether this call made it or an earlier one.
    pub async fn place(&self, customer: &Caller, key: &str, basket: &Basket) -> Result<Order> {
        let customer_id = &customer.id;
        let _guard = self.customer_locks.lock(customer_id.clone()).await;
        let request = basket.fingerprint();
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
        let (record, ()) = try_join(
            self.store.restaurant(&basket.restaurant_id),
            self.require_room_for(&customer.id),
        )
        .await?;
        let record =
            record.filter(|record| !record.is_retired).ok_or(Failure::NotFound("restaurant"))?;
        let (listing, now) = (Listing::new(record)?, Timestamp::now());
        let restaurant = &listing.record.restaurant;
        if !listing.is_open(now) {
            return Err(Failure::conflict(Conflict::RestaurantClosed, "the restaurant is closed"));
        }
        let distance_m = listing.delivery_distance_m(basket.dropoff.place()).ok_or_else(|| {
            Failure::conflict(
                Conflict::OutOfRange,
                format!(
                    "the address is out of the restaurant's range of {} m",
                    restaurant.delivery_radius_m
                ),
            )
        })?;
        let (items, tip_minor) = (basket.lines(restaurant)?, basket.tip_minor.unwrap_or(0));
        let step_minor = i64::from(self.admission.minor_unit.step_minor(&restaurant.currency));
        if tip_minor % step_minor != 0 {
            return Err(Failure::invalid(format!(
                "tip_minor must be a multiple of {step_minor} in this currency"
            )));
        }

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

        let subtotal_minor: i64 = items
            .iter()
            .map(|line| line.price_with_options_minor() * i64::from(line.quantity))
            .sum();
        let (before_tip_minor, settings) =
            (subtotal_minor + quote.delivery_fee_minor, &self.admission.settings);
        let share_minor = before_tip_minor * i64::from(settings.cancellation_fee_percent) / 100;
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
            dropoff: basket.dropoff.place(),
            items,
            currency: restaurant.currency.clone(),
            delivery_fee_minor: quote.delivery_fee_minor,
            tip_minor,
            total_minor: before_tip_minor + tip_minor,
            cancellation_fee_minor: share_minor - share_minor % step_minor,
            personal: basket.personal_details(settings.requires_pin),
            is_erasure_requested: false,
            courier_tags: restaurant.courier_tags.clone(),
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
            preparation: None,
            ended_at: None,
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
        let inserted = self.writer.insert(order).await;
        if matches!(inserted, Ok(true)) {
            return Ok(());
        }
        // If the order has been stored after all, its capacity step places a new hold.
        let released = self.holds.release(order).await;
        inserted.and(released)?;
        Err(Failure::conflict(Conflict::KeyReused, "the Idempotency-Key has just been used"))
    }

    /// Instances count side by side, so a customer can pass a limit by one order for each of them.
    async fn require_room_for(&self, customer_id: &Id) -> Result<()> {
        let AdmissionSettings { max_open_per_customer, max_unpaid_per_customer, .. } =
            self.admission.settings;
        let (states, unpaid) =
            (self.store.open_states(customer_id).await?, State::Created.to_string());
        let unpaid_count = states.iter().filter(|state| **state == unpaid).count();
        for (count, limit, kind) in [
            (states.len(), max_open_per_customer, "open"),
            (unpaid_count, max_unpaid_per_customer, "unpaid"),
        ] {
            if count >= limit as usize {
                let detail = format!(
                    "a customer may have at most {limit} {kind} orders; finish or cancel one first"
                );
                return Err(Failure::conflict(Conflict::TooManyOrders, detail));
            }
        }
        Ok(())
    }
}

fn too_busy(what: &str) -> Failure {
    Failure::conflict(Conflict::NoCapacity, format!("{what} is too busy to take an order now"))
}
