//! Moving an order's money, through one provider.
//!
//! A payment is opened and its reference stored before any money moves. Whatever happens after
//! that, the provider can be asked how it stands.

mod payment;
mod sandbox;
mod stripe;

use async_trait::async_trait;
use axum::http::HeaderMap;
use hexrank_client::Timestamp;

pub use payment::{Payment, PaymentStatus};

use crate::config::ProviderName;
use crate::ordering::{Author, Input, Order, OrderId, Step};
use crate::problem::{Problem, Result};
use crate::service::Tier;
use crate::time::after;
use crate::{Config, Error};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PaymentAction {
    Open,
    /// Holds the money, or takes it if the method cannot be held.
    Confirm,
    LookUp,
    Capture,
    Void,
    Refund {
        number: usize,
        amount_minor: i64,
    },
}

/// How a payment stands with the provider.
#[derive(Clone)]
pub struct Intent {
    pub status: PaymentStatus,
    pub reference: Option<String>,
    pub client_secret: Option<String>,
    pub message: Option<String>,
}

/// The action may or may not have taken effect.
pub struct ProviderError {
    pub cause: String,
    /// The same idempotency key would only get this answer again.
    pub is_key_spent: bool,
}

#[async_trait]
pub trait Provider: Send + Sync {
    fn name(&self) -> &'static str;

    /// It must be safe to repeat, under the same `key_round` or a later one. `failures` counts the
    /// attempts in a row that have failed.
    async fn perform(
        &self,
        action: PaymentAction,
        order: &Order,
        failures: i64,
    ) -> Result<Intent, ProviderError>;

    /// Checks a webhook, and returns the order that it is about, if any.
    fn read_webhook(&self, headers: &HeaderMap, body: &[u8]) -> Result<Option<OrderId>>;
}

/// It leaves the secret out.
impl std::fmt::Debug for Intent {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.status.fmt(formatter)
    }
}

impl ProviderError {
    /// One that is tried again under the same key.
    fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), is_key_spent: false }
    }
}

impl Intent {
    fn new(status: PaymentStatus, reference: Option<String>) -> Self {
        Self { status, reference, client_secret: None, message: None }
    }
}

pub fn provider(config: &Config, http_client: reqwest::Client) -> Result<Box<dyn Provider>, Error> {
    match config.payments.provider {
        ProviderName::Stripe => Ok(Box::new(stripe::Stripe::new(config, http_client)?)),
        ProviderName::Sandbox => {
            tracing::warn!("payments go to the sandbox provider: no real money moves");
            Ok(Box::new(sandbox::Sandbox))
        }
    }
}

/// The step: acts until the payment is as the order needs it, or there is only waiting to do.
pub async fn settle(tier: &Tier, mut order: Order, failures: i64) -> Result<Option<Timestamp>> {
    let (author, mut last) = (Author::Step(Step::Payment), None);
    while let Some(action) = order.next_payment_action() {
        // An answer that is only to be waited on is fresh, and an action that changed nothing must wait too.
        if last.is_some_and(|last| action == last || action == PaymentAction::LookUp) {
            let is_held = action == PaymentAction::LookUp
                && order.payment.status == PaymentStatus::Authorised;
            let settings = &tier.config.payments;
            return Ok(Some(after(
                Timestamp::now(),
                if is_held { settings.check_held_s } else { settings.check_pending_s },
            )));
        }
        let input = match (perform(tier, action, &order, failures).await, action) {
            (Ok(_), PaymentAction::Refund { number, .. }) => Input::Refunded { number },
            (Ok(intent), _) => Input::PaymentUpdated(intent),
            (Err(ProviderError { cause, is_key_spent }), _) => {
                if is_key_spent {
                    let round = order.payment.key_round;
                    tier.change(order, Input::KeysSpent { round }, author).await?;
                }
                return Err(Problem::unavailable(
                    "the payment provider",
                    format!("{action:?}: {cause}"),
                ));
            }
        };
        (order, last) = (tier.change(order, input, author).await?, Some(action));
    }
    Ok(None)
}

async fn perform(
    tier: &Tier,
    action: PaymentAction,
    order: &Order,
    failures: i64,
) -> Result<Intent, ProviderError> {
    if order.total_minor == 0 {
        return Ok(Intent::new(PaymentStatus::Captured, None));
    }
    if order.payment.provider != tier.provider.name() {
        let cause = format!("the order was placed with {}", order.payment.provider);
        return Err(ProviderError::new(cause));
    }
    tier.provider.perform(action, order, failures).await
}
