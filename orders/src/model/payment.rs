//! An order's payment as it is stored, and what a provider can do with it.

use hexrank_client::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::refund::{RefundStatus, Refunds};
use crate::config::MinorUnit;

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
    /// The provider's id for the customer, as their token gave it.
    pub customer: Option<String>,
    /// What the order's amounts are counted in.
    #[serde(default = "unit_of_the_first_release")]
    pub minor_unit: MinorUnit,
    pub status: PaymentStatus,
    /// The provider's id for the payment.
    pub reference: Option<String>,
    /// The secret that the customer's app needs. It is kept only while the customer must act.
    pub client_secret: Option<String>,
    /// What the customer must do, in the provider's own terms. It is kept as long as the secret.
    pub next_action: Option<Value>,
    /// Tells the customer why they have not paid.
    pub message: Option<String>,
    /// This number is part of every idempotency key, and is raised to get fresh keys. It never
    /// changes once the money is taken, so a refund has one key for ever.
    pub key_round: u32,
    pub failed_call: Option<FailedCall>,
    pub refunds: Refunds,
    pub dispute: Option<Dispute>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PaymentAction {
    Open,
    /// Holds the money, or takes it if the method cannot be held.
    Confirm,
    LookUp,
    Capture,
    Void,
    ListRefunds,
    Refund {
        number: usize,
        amount_minor: i64,
    },
}

/// How a call has failed, when repeating it under the same key would only give the same answer.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallFault {
    /// The provider has done nothing, for a cause that is not the customer's.
    Refused,
    /// The provider failed part of the way. The call may have taken effect, or may yet.
    Unknown,
}

/// A call that is not made again until an operator says so.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FailedCall {
    pub action: PaymentAction,
    pub fault: CallFault,
    /// The provider's message, which is for developers and not for customers.
    pub cause: String,
    pub at: Timestamp,
    pub is_given_up: bool,
}

/// The customer has asked their bank for the money back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Dispute {
    /// The provider's id for the dispute.
    pub reference: String,
    pub amount_minor: i64,
    pub status: DisputeStatus,
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DisputeStatus {
    Open,
    /// The dispute has ended, and the merchant keeps the money.
    Won,
    Lost,
}

/// The state of a payment, as the provider reports it.
#[derive(Clone)]
pub struct Intent {
    pub status: PaymentStatus,
    pub reference: Option<String>,
    pub client_secret: Option<String>,
    pub next_action: Option<Value>,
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
        Self { status, reference, client_secret: None, next_action: None, message: None }
    }
}

display_by_name!(PaymentStatus, DisputeStatus);

fn unit_of_the_first_release() -> MinorUnit {
    MinorUnit::Provider
}

impl PaymentAction {
    pub fn only_reads(self) -> bool {
        matches!(self, Self::LookUp | Self::ListRefunds)
    }
}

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

    pub fn is_final(self) -> bool {
        self.progress() == Self::Captured.progress()
    }
}

impl Payment {
    pub fn new(
        provider: &str,
        method: String,
        customer: Option<String>,
        minor_unit: MinorUnit,
    ) -> Self {
        Self {
            provider: provider.to_owned(),
            method,
            customer,
            minor_unit,
            status: PaymentStatus::New,
            reference: None,
            client_secret: None,
            next_action: None,
            message: None,
            key_round: 0,
            failed_call: None,
            refunds: Refunds::default(),
            dispute: None,
        }
    }

    /// Updates the payment from the provider's report. Returns true if its status has changed.
    pub fn follow(&mut self, intent: &Intent) -> bool {
        // A second intent that was opened for the same order is never confirmed and holds nothing,
        // so it is ignored.
        let is_own = self.reference.is_none() || self.reference == intent.reference;
        if !is_own || self.status.is_final() || intent.status.progress() < self.status.progress() {
            return false;
        }
        let must_act = intent.status == PaymentStatus::RequiresAction;
        self.client_secret = intent.client_secret.clone().filter(|_| must_act);
        self.next_action = intent.next_action.clone().filter(|_| must_act);
        let is_change = intent.status != self.status;
        if is_change {
            (self.status, self.reference) = (intent.status, intent.reference.clone());
            self.message = self.message.take().or(intent.message.clone());
            // The cause of a refusal stays, for the operator who is alerted to it.
            self.failed_call.take_if(|call| call.fault == CallFault::Unknown);
        }
        is_change
    }

    /// Records a dispute, and returns true if that is news. Events come in any order, so one that has
    /// ended is not opened again, and a won dispute does not hide another.
    pub fn follow_dispute(&mut self, dispute: &Dispute) -> bool {
        let is_news = match &self.dispute {
            None => true,
            Some(known) if known.reference != dispute.reference => {
                dispute.status != DisputeStatus::Won
            }
            Some(known) => known.status != dispute.status && dispute.status != DisputeStatus::Open,
        };
        if is_news {
            self.dispute = Some(dispute.clone());
        }
        is_news
    }

    /// Returns since when the outcome of a call has been unknown, for the one that has waited
    /// longest.
    pub fn unknown_since(&self) -> Option<Timestamp> {
        let calls = self.failed_call.iter();
        let calls = calls.filter(|call| call.fault == CallFault::Unknown && !call.is_given_up);
        calls.map(|call| call.at).chain(self.refunds.times_of(RefundStatus::Unknown)).min()
    }
}
