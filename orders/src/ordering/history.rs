//! Words each change of an order for its history, which operators read.

use hexrank_client::Id;

use crate::auth::Caller;
use crate::model::{Input, Step};

/// Who changes an order.
#[derive(Clone, Copy)]
pub enum Author<'a> {
    Caller(&'a Caller),
    /// A step carries on by itself after its own change, so that change does not schedule it again.
    Step(Step),
    StateServer,
    Coordinator,
}

pub fn describe(input: &Input, author: Author<'_>) -> String {
    let what = match input {
        Input::PaymentUpdated(intent) => format!("Payment: {}", intent.status),
        Input::KeysSpent { .. } => "The payment is tried again under new keys".to_owned(),
        Input::Refund { amount_minor: Some(amount), .. } => format!("Refund of {amount} asked for"),
        Input::Refund { .. } => "Refund of the rest asked for".to_owned(),
        Input::Refunded { number } => format!("Refund {} paid", number + 1),
        Input::Accept { prep_minutes } => format!("Accepted, with {prep_minutes} min to prepare"),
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
        Input::Deliver(_) => "Delivered".to_owned(),
        Input::Cancel(_) => "Cancelled".to_owned(),
        Input::DismissAlert => "Alert dismissed".to_owned(),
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
