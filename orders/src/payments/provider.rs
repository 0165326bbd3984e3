//! What a payment provider must be able to do.

use async_trait::async_trait;
use reqwest::header::HeaderMap;

use crate::error::{Error, Result};
use crate::model::{CallFault, Dispute, Intent, Order, OrderId, PaymentAction, ReportedRefund};

/// What the provider has answered.
pub enum Report {
    Intent(Intent),
    Refunds(Vec<ReportedRefund>),
}

pub struct ProviderError {
    pub cause: String,
    /// Without a fault, the call is made again under the same idempotency key.
    pub fault: Option<CallFault>,
}

/// What a webhook says has changed.
pub enum Change {
    Intent,
    Refunds,
    /// Its amount is in the provider's unit.
    Dispute(Dispute),
}

#[async_trait]
pub trait Provider: Send + Sync {
    fn name(&self) -> &'static str;

    /// Fails if the provider says that the settings are wrong, and not if it cannot be reached.
    async fn check(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Returns how many payments can be worked on in a second, if there is a limit.
    fn payments_per_s(&self) -> Option<f64> {
        None
    }

    /// Converts an amount of the order from the provider's unit.
    fn to_minor(&self, _order: &Order, amount: i64) -> i64 {
        amount
    }

    /// Carries out an action, which must be safe to repeat under the same `key_round`. `failures`
    /// counts the attempts in a row that have failed.
    async fn perform(
        &self,
        action: PaymentAction,
        order: &Order,
        failures: i64,
    ) -> Result<Report, ProviderError>;

    /// Checks a webhook, and returns the order that it is about, if any.
    async fn read_webhook(
        &self,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Option<(OrderId, Change)>>;
}

impl ProviderError {
    pub fn temporary(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), fault: None }
    }

    pub fn refused(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), fault: Some(CallFault::Refused) }
    }
}
