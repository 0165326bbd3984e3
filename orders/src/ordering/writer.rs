//! The one place where orders are written. Each version is stored with its event and its next
//! steps.

use std::sync::Arc;

use hexrank_client::Timestamp;

use super::history::{self, Author};
use super::metrics::OrderMetrics;
use super::next_steps::NextSteps;
use crate::auth::{Caller, Role};
use crate::config::SagaSettings;
use crate::error::{Failure, Result};
use crate::model::{Event, Input, Order, OrderId};
use crate::store::Store;
use crate::support::fingerprint::fingerprint;
use crate::zones::Zones;

/// A change gives up after losing this many races. Each loss means that another change went
/// through.
const MAX_RACES: usize = 50;

pub struct OrderWriter {
    store: Arc<Store>,
    zones: Arc<Zones>,
    settings: SagaSettings,
    next_steps: NextSteps,
    metrics: OrderMetrics,
}

/// Reads an order, if the caller is an operator or one of its parties.
pub async fn own_order(store: &Store, caller: &Caller, order_id: &OrderId) -> Result<Order> {
    let order = store.order(order_id).await?;
    let is_party = caller.role == Role::Operator
        || caller.is(Role::Customer, &order.customer_id)
        || caller.is(Role::Restaurant, &order.restaurant_id)
        || order.courier_id().is_some_and(|courier_id| caller.is(Role::Courier, courier_id));
    if is_party { Ok(order) } else { Err(Failure::NotFound("order")) }
}

impl OrderWriter {
    pub fn new(
        store: Arc<Store>,
        zones: Arc<Zones>,
        settings: SagaSettings,
        webhook_urls: &[String],
        metrics: OrderMetrics,
    ) -> Self {
        let next_steps = NextSteps {
            has_restaurant_copies: store.shards.len() > 1,
            webhook_urls: webhook_urls.iter().map(fingerprint).collect(),
        };
        Self { store, zones, settings, next_steps, metrics }
    }

    /// Gives a new order its first deadline, and stores it. Returns false if the customer has used
    /// its idempotency key already.
    pub(super) async fn insert(&self, order: &mut Order) -> Result<bool> {
        order.set_deadline(&self.settings, order.created_at);
        let event = Event::new(None, order, "Placed".to_owned(), order.created_at);
        let steps =
            self.next_steps.following(None, order, &event, self.zones.settings(&order.zone));
        let is_stored = self.store.write(None, order.clone(), event, steps).await?;
        if is_stored {
            self.metrics.transitions.count(order.state);
        }
        Ok(is_stored)
    }

    /// Applies `input` to the order, and returns the result. If `before` is out of date, the order
    /// is read again and the input is applied to that.
    pub async fn change(
        &self,
        mut before: Order,
        input: Input,
        author: Author<'_>,
    ) -> Result<Order> {
        let dispatch = self.zones.settings(&before.zone);
        for _ in 0..MAX_RACES {
            let (mut order, now) = (before.clone(), Timestamp::now());
            order.apply(&input, &self.settings, dispatch, now)?;
            if order == before {
                return Ok(order);
            }
            order.version += 1;
            let mut event =
                Event::new(Some(&before), &order, history::describe(&input, &order, author), now);
            if let Input::Offered { rationale, .. } = &input {
                event.rationale = Some(rationale.clone());
            }
            let mut steps = self.next_steps.following(Some(&before), &order, &event, dispatch);
            steps.retain(|(step, _)| !matches!(author, Author::Step(own) if own == *step));
            let new_alert = event.alert;
            if self.store.write(Some(before.state), order.clone(), event, steps).await? {
                self.metrics.count_change(&before, &order);
                if let Some(alert) = new_alert {
                    tracing::error!(
                        order_id = order.order_id.as_str(),
                        ?alert,
                        "an order needs an operator"
                    );
                }
                return Ok(order);
            }
            before = self.store.order(&order.order_id).await?;
        }
        Err(Failure::unavailable("the order", "it keeps changing"))
    }

    /// Applies `input` on behalf of a caller, who must be an operator or one of the order's
    /// parties.
    pub async fn change_own(
        &self,
        caller: &Caller,
        order_id: &OrderId,
        input: Input,
    ) -> Result<Order> {
        let order = own_order(&self.store, caller, order_id).await?;
        self.change(order, input, Author::Caller(caller)).await
    }
}
