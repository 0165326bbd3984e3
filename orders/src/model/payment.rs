//! An order's payment as it is stored, and what a provider can do with it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Conflict, Failure, Result, require};

const MAX_REFUNDS: usize = 50;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PaymentStatus {
    /// The provider has not been asked.
    New,
    /// The provider knows of the payment, and has not touched the money.
    Opened,
    RequiresAction,
    Processing,
    Declined,
    Authorised,
    Captured,
    Voided,
    Expired,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Payment {
    pub provider: String,
    pub method: String,
    pub status: PaymentStatus,
    /// The provider's id for the payment.
    pub reference: Option<String>,
    /// The secret that the customer's app needs. It is kept only while the customer must act.
    pub client_secret: Option<String>,
    /// The provider's message about a decline.
    pub message: Option<String>,
    /// This number is part of every idempotency key, and is raised to get fresh keys.
    pub key_round: u32,
    pub refunds: Vec<Refund>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Refund {
    /// An operator's idempotency key, or `None` for the refund of a cancelled order.
    pub key: Option<String>,
    pub amount_minor: i64,
    pub is_done: bool,
}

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

/// The state of a payment, as the provider reports it.
#[derive(Clone)]
pub struct Intent {
    pub status: PaymentStatus,
    pub reference: Option<String>,
    pub client_secret: Option<String>,
    pub message: Option<String>,
}

/// Shows only the status, so that the client secret stays out of logs.
impl std::fmt::Debug for Intent {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.status.fmt(formatter)
    }
}

impl Intent {
    pub fn new(status: PaymentStatus, reference: Option<String>) -> Self {
        Self { status, reference, client_secret: None, message: None }
    }
}

display_by_name!(PaymentStatus);

impl PaymentStatus {
    /// Ranks the statuses in the order in which they can occur, so that an outdated answer can be
    /// recognised.
    fn progress(self) -> u8 {
        match self {
            Self::New => 0,
            Self::Opened => 1,
            Self::RequiresAction | Self::Processing => 2,
            Self::Declined => 3,
            Self::Authorised => 4,
            Self::Captured | Self::Voided | Self::Expired => 5,
        }
    }
}

impl Payment {
    pub fn new(provider: &str, method: String) -> Self {
        let (reference, client_secret, message, key_round, refunds) = Default::default();
        Self {
            provider: provider.to_owned(),
            method,
            status: PaymentStatus::New,
            reference,
            client_secret,
            message,
            key_round,
            refunds,
        }
    }

    /// Updates the payment from the provider's report. Returns false if the report changes nothing.
    pub fn follow(&mut self, intent: &Intent) -> bool {
        // A second intent that was opened for the same order is never confirmed and holds nothing,
        // so it is ignored.
        let is_own = self.reference.is_none() || self.reference == intent.reference;
        let is_later =
            intent.status != self.status && intent.status.progress() >= self.status.progress();
        let is_change =
            is_own && is_later && self.status.progress() < PaymentStatus::Captured.progress();
        if is_change {
            (self.status, self.reference) = (intent.status, intent.reference.clone());
            self.client_secret = intent
                .client_secret
                .clone()
                .filter(|_| intent.status == PaymentStatus::RequiresAction);
            self.message = intent.message.clone().or(self.message.take());
        }
        is_change
    }

    pub fn refunded_minor(&self) -> i64 {
        self.refunds.iter().filter(|refund| refund.is_done).map(|refund| refund.amount_minor).sum()
    }

    pub fn add_refund(
        &mut self,
        key: &str,
        amount_minor: Option<i64>,
        total_minor: i64,
    ) -> Result<()> {
        if let Some(first) = self.refunds.iter().find(|refund| refund.key.as_deref() == Some(key)) {
            return require(
                amount_minor.is_none_or(|amount| amount == first.amount_minor),
                "the Idempotency-Key was used for another refund",
            );
        }
        let left = self.refundable_minor(total_minor);
        let amount_minor = amount_minor.unwrap_or(left.max(1));
        require(amount_minor > 0, "amount_minor must be at least 1")?;
        require(self.refunds.len() < MAX_REFUNDS, "an order has at most 50 refunds")?;
        if amount_minor > left {
            return Err(Failure::conflict(
                Conflict::NotRefundable,
                format!("only {left} has been taken and not refunded"),
            ));
        }
        self.refunds.push(Refund { key: Some(key.to_owned()), amount_minor, is_done: false });
        Ok(())
    }

    pub fn refund_the_rest(&mut self, total_minor: i64) {
        let amount_minor = self.refundable_minor(total_minor);
        self.refunds.extend((amount_minor > 0).then_some(Refund {
            key: None,
            amount_minor,
            is_done: false,
        }));
    }

    fn refundable_minor(&self, total_minor: i64) -> i64 {
        let promised: i64 = self.refunds.iter().map(|refund| refund.amount_minor).sum();
        if self.status == PaymentStatus::Captured { total_minor - promised } else { 0 }
    }
}
