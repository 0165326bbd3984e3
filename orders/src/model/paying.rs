//! What an order needs of its payment, and what the provider's answers do to the order.

use hexrank_client::{Millis, Timestamp};

use super::order::{Alert, Order, Reason, State};
use super::payment::{
    CallFault, Dispute, DisputeStatus, FailedCall, Intent, PaymentAction, PaymentStatus,
};
use super::refund::{RefundStatus, ReportedRefund};
use crate::error::{Conflict, Failure, Result};
use crate::support::time::{after, before};

const NOT_THE_CUSTOMERS_FAULT: &str =
    "The payment could not be made, because of a problem on our side. Nothing has been charged.";

impl Order {
    /// Returns what the provider must be asked next to bring the payment in line with the order.
    pub fn next_payment_action(&self) -> Option<PaymentAction> {
        match self.blocking_call() {
            Some(call) => (!call.is_given_up).then_some(PaymentAction::LookUp),
            None => self.needed_payment_action(),
        }
    }

    fn needed_payment_action(&self) -> Option<PaymentAction> {
        let (payment, is_cancelled) = (&self.payment, self.state == State::Cancelled);
        match payment.status {
            PaymentStatus::New => Some(PaymentAction::Open).filter(|_| !is_cancelled),
            PaymentStatus::Voided | PaymentStatus::Expired => None,
            PaymentStatus::Captured => match payment.refunds.next_requested() {
                Some((number, amount_minor)) => {
                    Some(PaymentAction::Refund { number, amount_minor })
                }
                None => (payment.refunds.iter())
                    .any(|refund| {
                        matches!(refund.status, RefundStatus::Pending | RefundStatus::Unknown)
                    })
                    .then_some(PaymentAction::ListRefunds),
            },
            // The provider cannot void a payment that the bank is working on.
            PaymentStatus::Processing => Some(PaymentAction::LookUp),
            PaymentStatus::Authorised if self.is_to_be_captured() => Some(PaymentAction::Capture),
            // A declined payment is voided too, or the customer could still pay it with another
            // card.
            _ if is_cancelled => payment.reference.as_ref().map(|_| PaymentAction::Void),
            PaymentStatus::Opened => Some(PaymentAction::Confirm),
            _ => Some(PaymentAction::LookUp),
        }
    }

    /// Returns the failed call, if it is the one that the order still needs.
    fn blocking_call(&self) -> Option<&FailedCall> {
        let call = self.payment.failed_call.as_ref()?;
        (Some(call.action) == self.needed_payment_action()).then_some(call)
    }

    pub(super) fn taken_minor(&self) -> i64 {
        if self.payment.status == PaymentStatus::Captured { self.total_minor } else { 0 }
    }

    /// Returns the cancellation fee, if the order has ended in a way that incurs it.
    pub(super) fn kept_minor(&self) -> i64 {
        let was_cooking = self.reason == Some(Reason::CustomerCancelled) && self.ready_at.is_some();
        if was_cooking { self.cancellation_fee_minor } else { 0 }
    }

    /// A cancellation fee is taken by capturing everything and refunding the rest, which works with
    /// every payment method.
    fn is_to_be_captured(&self) -> bool {
        self.state.has_left() || self.kept_minor() > 0
    }

    /// Returns true if the order is cancelled and its money has been taken.
    pub(super) fn is_owed_back(&self) -> bool {
        self.state == State::Cancelled && self.taken_minor() > 0
    }

    pub(super) fn follow_payment(&mut self, intent: &Intent) {
        if !self.payment.follow(intent) {
            return;
        }
        let reason = match intent.status {
            PaymentStatus::Authorised | PaymentStatus::Captured if self.state == State::Created => {
                (self.state, self.was_sent) = (State::AwaitingRestaurant, true);
                return;
            }
            PaymentStatus::Declined => Reason::PaymentDeclined,
            PaymentStatus::Voided | PaymentStatus::Expired if self.state == State::Created => {
                Reason::PaymentDeclined
            }
            PaymentStatus::Voided | PaymentStatus::Expired => Reason::AuthorisationExpired,
            _ => return,
        };
        if self.is_to_be_captured() {
            self.alerts.insert(Alert::PaymentLost);
        } else if self.state.is_open() {
            (self.state, self.reason) = (State::Cancelled, Some(reason));
        }
    }

    pub(super) fn follow_refunds(&mut self, reported: &[ReportedRefund], now: Timestamp) {
        let earlier = self.payment.refunds.clone();
        if self.payment.refunds.follow(reported, self.taken_minor(), now) {
            self.alerts.insert(Alert::RefundLate);
        }
        if self.payment.refunds.has_failed_since(&earlier) {
            self.alerts.insert(Alert::RefundFailed);
        }
    }

    pub(super) fn follow_dispute(&mut self, dispute: &Dispute) {
        if !self.payment.follow_dispute(dispute) {
            return;
        }
        if dispute.status == DisputeStatus::Won {
            self.alerts.remove(&Alert::Disputed);
        } else {
            self.alerts.insert(Alert::Disputed);
        }
    }

    /// Records a call that was made under the keys of `key_round`, and that has failed for good.
    pub(super) fn note_failed_call(&mut self, call: &FailedCall, key_round: u32) {
        let payment = &mut self.payment;
        match (call.action, call.fault) {
            _ if key_round != payment.key_round => {}
            (PaymentAction::Refund { number, .. }, CallFault::Unknown) => {
                payment.refunds.note_error(number, RefundStatus::Unknown, &call.cause, call.at)
            }
            (PaymentAction::Refund { number, .. }, CallFault::Refused) => {
                payment.refunds.note_error(number, RefundStatus::Failed, &call.cause, call.at);
                self.alerts.insert(Alert::RefundFailed);
            }
            _ if payment.status.is_final() => {}
            // Opening moves no money, so it can be tried again at once.
            (PaymentAction::Open, CallFault::Unknown) => payment.key_round += 1,
            (_, CallFault::Unknown) => payment.failed_call = Some(call.clone()),
            (_, CallFault::Refused) => {
                payment.failed_call = Some(call.clone());
                self.alerts.insert(Alert::PaymentRefused);
                if self.state == State::Created {
                    payment.message = Some(NOT_THE_CUSTOMERS_FAULT.to_owned());
                    (self.state, self.reason) = (State::Cancelled, Some(Reason::PaymentFailed));
                }
            }
        }
    }

    /// Lets the failed call be made again, under a new key.
    pub(super) fn retry_payment(&mut self) -> Result<()> {
        if self.blocking_call().is_none() {
            let detail = "no call to the payment provider is waiting to be made again";
            return Err(Failure::conflict(Conflict::WrongState, detail));
        }
        (self.payment.failed_call, self.payment.key_round) = (None, self.payment.key_round + 1);
        self.alerts.remove(&Alert::PaymentRefused);
        Ok(())
    }

    /// Stops waiting for the calls that an alert is about.
    pub(super) fn give_up_calls(&mut self, alert: Alert, patience: Millis, now: Timestamp) {
        let fault = match alert {
            Alert::PaymentRefused => CallFault::Refused,
            Alert::PaymentUnknown => CallFault::Unknown,
            _ => return,
        };
        if fault == CallFault::Unknown {
            self.payment.refunds.give_up_unknown(before(now, patience), now);
        }
        if let Some(call) = &mut self.payment.failed_call {
            call.is_given_up |= call.fault == fault;
        }
    }

    /// Keeps the alert up exactly while the outcome of a call has been unknown for `patience`.
    pub(super) fn review_unknown_calls(&mut self, patience: Millis, now: Timestamp) {
        if self.payment.unknown_since().is_some_and(|since| after(since, patience) <= now) {
            self.alerts.insert(Alert::PaymentUnknown);
        } else {
            self.alerts.remove(&Alert::PaymentUnknown);
        }
    }
}
