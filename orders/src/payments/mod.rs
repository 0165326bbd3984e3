//! Moves an order's money, through one provider.
//!
//! A payment is opened, and its reference is stored, before any money moves. Whatever happens after
//! that, the provider can be asked for the payment's status.

mod provider;
mod sandbox;
mod stripe;

use std::sync::Arc;

use hexrank_client::{Millis, Timestamp};
use reqwest::header::HeaderMap;

pub use provider::Provider;
pub use sandbox::Sandbox;
pub use stripe::Stripe;

use crate::config::PaymentSettings;
use crate::error::{Failure, Result};
use crate::model::{
    Dispute, FailedCall, Input, Intent, Order, PaymentAction, PaymentStatus, RefundStatus, Step,
};
use crate::ordering::{Author, OrderWriter};
use crate::store::Store;
use crate::support::time::after;
use provider::{Change, ProviderError, Report};

const AUTHOR: Author = Author::Step(Step::Payment);
/// The first look for the effect of a call whose outcome is unknown comes this soon.
const FIRST_LOOK: Millis = Millis::new(500);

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

    pub fn per_s(&self) -> Option<f64> {
        self.provider.payments_per_s()
    }

    /// Takes a webhook from the provider. These come in any order and more than once, so most only
    /// prompt a look at the payment.
    pub async fn receive_webhook(&self, headers: &HeaderMap, body: &[u8]) -> Result<()> {
        let Some((order_id, change)) = self.provider.read_webhook(headers, body).await? else {
            return Ok(());
        };
        let order = match self.store.order(&order_id).await {
            Err(Failure::NotFound(_)) => return Ok(()),
            found => found?,
        };
        match change {
            Change::Intent if order.payment.status.is_final() => Ok(()),
            Change::Intent | Change::Refunds => self.store.make_due(&order_id, Step::Payment).await,
            Change::Dispute(dispute) => {
                let amount_minor = self.provider.to_minor(&order, dispute.amount_minor);
                let input = Input::Disputed(Dispute { amount_minor, ..dispute });
                self.writer.change(order, input, Author::PaymentProvider).await.map(drop)
            }
        }
    }

    /// Does the payment step: acts until the payment is as the order needs it, or there is only
    /// waiting to do. Returns when to look again, if ever.
    pub async fn settle(&self, mut order: Order, failures: i64) -> Result<Option<Timestamp>> {
        let mut last = None;
        while let Some(action) = choose_action(&order, last) {
            let input = match self.perform(action, &order, failures).await {
                Ok(Report::Intent(intent)) => Input::PaymentUpdated(intent),
                Ok(Report::Refunds(refunds)) => Input::RefundsUpdated(refunds),
                Err(ProviderError { cause, fault: Some(fault) }) if !action.only_reads() => {
                    let order_id = order.order_id.as_str();
                    tracing::error!(order_id, ?action, ?fault, ?cause, "a payment call has failed");
                    let at = Timestamp::now();
                    let call = FailedCall { action, fault, cause, at, is_given_up: false };
                    Input::PaymentCallFailed { call, key_round: order.payment.key_round }
                }
                Err(ProviderError { cause, .. }) => {
                    // An operator is alerted in time even while the provider cannot be read.
                    self.writer.change(order, Input::PaymentAwaited, AUTHOR).await?;
                    let cause = format!("{action:?}: {cause}");
                    return Err(Failure::unavailable("the payment provider", cause));
                }
            };
            (order, last) = (self.writer.change(order, input, AUTHOR).await?, Some(action));
        }
        let now = Timestamp::now();
        Ok(order.next_payment_action().map(|_| after(now, self.pause(&order, now))))
    }

    /// Returns how long to wait before the next look. What has taken long is looked at less often.
    fn pause(&self, Order { payment, created_at, .. }: &Order, now: Timestamp) -> Millis {
        let PaymentSettings { check_pending_s, check_held_s, .. } = self.settings;
        let by_age = |since: Timestamp, shortest: Millis| {
            let quarter = Millis::new(now.unix_ms().abs_diff(since.unix_ms()) / 4);
            quarter.min(check_held_s).max(shortest)
        };
        let pending_since = payment.refunds.times_of(RefundStatus::Pending).max();
        match (payment.unknown_since(), pending_since) {
            (Some(since), _) => by_age(since, FIRST_LOOK.min(check_pending_s)),
            _ if payment.status == PaymentStatus::New => by_age(*created_at, FIRST_LOOK),
            (None, Some(since)) => by_age(since, check_pending_s),
            _ if payment.status == PaymentStatus::Authorised => check_held_s,
            _ => check_pending_s,
        }
    }

    async fn perform(
        &self,
        action: PaymentAction,
        order: &Order,
        failures: i64,
    ) -> Result<Report, ProviderError> {
        if order.total_minor == 0 {
            return Ok(Report::Intent(Intent::new(PaymentStatus::Captured, None)));
        }
        if order.payment.provider != self.provider.name() {
            let cause = format!("the order was placed with {}", order.payment.provider);
            return Err(ProviderError::temporary(cause));
        }
        self.provider.perform(action, order, failures).await
    }
}

/// Returns what one run of the payment step does after `last`, or `None` if the run is over.
fn choose_action(order: &Order, last: Option<PaymentAction>) -> Option<PaymentAction> {
    let payment = &order.payment;
    match (order.next_payment_action(), last) {
        // The refund may have been made already, by an earlier attempt or at the provider.
        (Some(PaymentAction::Refund { .. }), _) if last != Some(PaymentAction::ListRefunds) => {
            Some(PaymentAction::ListRefunds)
        }
        // The step waits instead of looking up an answer that it has just had, or repeating an
        // action that changed nothing.
        (Some(action), Some(last)) if action == last || action.only_reads() => None,
        (Some(action), _) => Some(action),
        // With nothing to do, the step has been prompted by a webhook.
        (None, None) if payment.status == PaymentStatus::Captured => {
            Some(PaymentAction::ListRefunds)
        }
        (None, None) if payment.reference.is_some() => Some(PaymentAction::LookUp),
        // That look has found the money taken, and the webhook may have been about a refund of it.
        (None, Some(PaymentAction::LookUp)) if payment.status == PaymentStatus::Captured => {
            Some(PaymentAction::ListRefunds)
        }
        (None, _) => None,
    }
}
