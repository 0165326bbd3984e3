//! What a payment provider must be able to do.

use async_trait::async_trait;
use reqwest::header::HeaderMap;

use crate::error::Result;
use crate::model::{Intent, Order, OrderId, PaymentAction};

/// A call to the provider has failed. Its action may or may not have taken effect.
pub struct ProviderError {
    pub cause: String,
    /// The same idempotency key would only get this answer again.
    pub is_key_spent: bool,
}

#[async_trait]
pub trait Provider: Send + Sync {
    fn name(&self) -> &'static str;

    /// Carries out an action. It must be safe to repeat, under the same `key_round` or a later one.
    /// `failures` counts the attempts in a row that have failed.
    async fn perform(
        &self,
        action: PaymentAction,
        order: &Order,
        failures: i64,
    ) -> Result<Intent, ProviderError>;

    /// Checks a webhook, and returns the order that it is about, if any.
    fn read_webhook(&self, headers: &HeaderMap, body: &[u8]) -> Result<Option<OrderId>>;
}

impl ProviderError {
    /// Makes an error after which the call is tried again under the same key.
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), is_key_spent: false }
    }
}
