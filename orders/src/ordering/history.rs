//! Words each change of an order for its history, which operators read.

use hexrank_client::Id;

use crate::auth::Caller;
use crate::model::{CallFault, FailedCall, Input, Order, ReportedRefund, State, Step};

const STILL_UNKNOWN: &str = "The outcome of a payment call is still unknown";

/// Who changes an order.
#[derive(Clone, Copy)]
pub enum Author<'a> {
    Caller(&'a Caller),
    /// A step carries on by itself after its own change, so that change does not schedule it again.
    Step(Step),
    StateServer,
    Coordinator,
    PaymentProvider,
    Retention,
}

/// `order` is what the change has made of the order.
pub fn describe(input: &Input, order: &Order, author: Author<'_>) -> String {
    let what = match input {
        Input::PaymentUpdated(intent) => format!("Payment: {}", intent.status),
        Input::RefundsUpdated(refunds) if refunds.is_empty() => STILL_UNKNOWN.to_owned(),
        Input::RefundsUpdated(refunds) => {
            let words =
                |refund: &ReportedRefund| format!("{} {}", refund.amount_minor, refund.status);
            format!("Refunds: {}", Vec::from_iter(refunds.iter().map(words)).join(", "))
        }
        Input::Disputed(dispute) => format!("Dispute: {}", dispute.status),
        Input::PaymentCallFailed {
            call: FailedCall { fault: CallFault::Refused, cause, .. },
            ..
        } => {
            format!("The payment provider refused a call: {cause:?}")
        }
        Input::PaymentCallFailed { call: FailedCall { cause, .. }, .. } => {
            format!("The outcome of a payment call is unknown: {cause:?}")
        }
        Input::PaymentAwaited => STILL_UNKNOWN.to_owned(),
        Input::RetryPayment => "The payment call is made again".to_owned(),
        Input::Refund { amount_minor: Some(amount), .. } => format!("Refund of {amount} asked for"),
        Input::Refund { .. } => "Refund of the rest asked for".to_owned(),
        Input::Accept { prep_minutes, default_minutes } => {
            format!("Accepted, with {} min to prepare", prep_minutes.unwrap_or(*default_minutes))
        }
        Input::Reject => "Rejected".to_owned(),
        Input::Ready => "Ready".to_owned(),
        Input::Offered { offers, .. } => format!("Offered as {offers:?}"),
        Input::OffersEnded { missed_by, .. } if missed_by.is_empty() => {
            "Offer taken back".to_owned()
        }
        Input::OffersEnded { missed_by, .. } => {
            format!("Offer not taken by {}", Vec::from_iter(missed_by.iter().map(name)).join(", "))
        }
        Input::OfferForgotten(offer_id) => format!("The state server has no offer {offer_id}"),
        Input::Overdue => "Overdue".to_owned(),
        Input::Assigned { courier_id, offer_id } => {
            format!("Offer {offer_id} taken by {}", name(courier_id))
        }
        Input::GiveBack(_) => "Given back".to_owned(),
        Input::CourierLost(courier_id) => format!("Courier {} lost", name(courier_id)),
        Input::Reassign(Some(courier_id)) => format!("Reassigned to {}", name(courier_id)),
        Input::Reassign(None) => "Reassigned".to_owned(),
        Input::PickUp(_) => "Picked up".to_owned(),
        Input::Deliver(..) if order.state == State::Delivered => "Delivered".to_owned(),
        Input::Deliver(..) => "A wrong PIN was given".to_owned(),
        Input::Erase if order.is_erased() => "Personal details erased".to_owned(),
        Input::Erase => "Personal details are to be erased when the order ends".to_owned(),
        Input::Cancel(_) => "Cancelled".to_owned(),
        Input::DismissAlert(_) => "Alert dismissed".to_owned(),
        Input::TimePassed => "Its deadline passed".to_owned(),
    };
    match (author, input) {
        (_, Input::Assigned { .. }) => what,
        (Author::Caller(caller), _) => format!("{what}, by {} {}", caller.role, name(&caller.id)),
        _ => what,
    }
}

/// Quotes an id, so that it cannot pass for part of the sentence.
fn name(id: &Id) -> String {
    format!("{:?}", id.as_str())
}
