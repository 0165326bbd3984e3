//! Moves an order's money, through one provider.
//!
//! A payment is opened, and its reference is stored, before any money moves. Whatever happens after
//! that, the provider can be asked for the payment's status.

mod provider;
mod sandbox;
mod stripe;

use std::sync::Arc;

use hexrank_client::Timestamp;
use reqwest::header::HeaderMap;

pub use provider::Provider;
pub use sandbox::Sandbox;
pub use stripe::Stripe;

use crate::config::PaymentSettings;
use crate::error::{Failure, Result};
use crate::model::{Input, Intent, Order, PaymentAction, PaymentStatus, Step};
use crate::ordering::{Author, OrderWriter};
use crate::store::Store;
use crate::support::time::after;
use provider::ProviderError;

pub struct Payments {
    provider: Box<dyn Provider>,
    store: Arc<Store>,
    writer: Arc<OrderWriter>,
    settings: PaymentSettings,
}

impl Payments {
    pub fn new(
        provider: Box<dyn Provider>,
        store: Arc<Store>,
        writer: Arc<OrderWriter>,
        settings: PaymentSettings,
    ) -> Self {
        Self { provider, store, writer, settings }
    }

    /// Checks a webhook from the provider, and makes the payment step of the order that it names
    /// due.
    pub async fn receive_webhook(&self, headers: &HeaderMap, body: &[u8]) -> Result<()> {
        match self.provider.read_webhook(headers, body)? {
            Some(order_id) if self.store.shard_of(&order_id).is_ok() => {
                self.store.make_due(&order_id, Step::Payment).await
            }
            _ => Ok(()),
        }
    }

    /// Does the payment step: acts until the payment is as the order needs it, or there is only
    /// waiting to do. Returns when to look again, if ever.
    pub async fn settle(&self, mut order: Order, failures: i64) -> Result<Option<Timestamp>> {
        let (author, mut last) = (Author::Step(Step::Payment), None);
        while let Some(action) = order.next_payment_action() {
            // The step waits instead of looking up an answer that it has just had, or repeating an
            // action that changed nothing.
            if last.is_some_and(|last| action == last || action == PaymentAction::LookUp) {
                let is_held = action == PaymentAction::LookUp
                    && order.payment.status == PaymentStatus::Authorised;
                let settings = &self.settings;
                return Ok(Some(after(
                    Timestamp::now(),
                    if is_held { settings.check_held_s } else { settings.check_pending_s },
                )));
            }
            let input = match (self.perform(action, &order, failures).await, action) {
                (Ok(_), PaymentAction::Refund { number, .. }) => Input::Refunded { number },
                (Ok(intent), _) => Input::PaymentUpdated(intent),
                (Err(ProviderError { cause, is_key_spent }), _) => {
                    if is_key_spent {
                        let round = order.payment.key_round;
                        self.writer.change(order, Input::KeysSpent { round }, author).await?;
                    }
                    return Err(Failure::unavailable(
                        "the payment provider",
                        format!("{action:?}: {cause}"),
                    ));
                }
            };
            (order, last) = (self.writer.change(order, input, author).await?, Some(action));
        }
        Ok(None)
    }

    async fn perform(
        &self,
        action: PaymentAction,
        order: &Order,
        failures: i64,
    ) -> Result<Intent, ProviderError> {
        if order.total_minor == 0 {
            return Ok(Intent::new(PaymentStatus::Captured, None));
        }
        if order.payment.provider != self.provider.name() {
            let cause = format!("the order was placed with {}", order.payment.provider);
            return Err(ProviderError::new(cause));
        }
        self.provider.perform(action, order, failures).await
    }
}
