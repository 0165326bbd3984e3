//! Reads Stripe's objects, and converts amounts to and from its units.

use serde_json::Value;

use super::DECLINED;
use crate::config::MinorUnit;
use crate::model::{
    Dispute, DisputeStatus, Intent, Order, PaymentStatus, RefundStatus, ReportedRefund,
};
use crate::payments::provider::ProviderError;

/// A refund's metadata names it by this and its number.
pub const REFUND_PREFIX: &str = "refund-";

/// Returns two amounts that are worth the same: one in the order's unit, and one in Stripe's.
/// Stripe departs from ISO 4217 for three currencies.
fn equal_amounts(order: &Order) -> (i64, i64) {
    match (order.payment.minor_unit, &*order.currency) {
        (MinorUnit::Iso4217, "ISK" | "UGX") => (1, 100),
        (MinorUnit::Iso4217, "MGA") => (100, 1),
        _ => (1, 1),
    }
}

pub fn to_stripe_amount(order: &Order, amount_minor: i64) -> Result<String, ProviderError> {
    let (ours, theirs) = equal_amounts(order);
    if amount_minor % ours != 0 {
        let cause = format!("Stripe takes {} only in multiples of {ours}", order.currency);
        return Err(ProviderError::refused(cause));
    }
    Ok((i128::from(amount_minor / ours) * i128::from(theirs)).to_string())
}

pub fn to_minor(order: &Order, stripe_amount: i64) -> i64 {
    let (ours, theirs) = equal_amounts(order);
    (stripe_amount / theirs).saturating_mul(ours)
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

pub fn intent(object: &Value) -> Result<Intent, ProviderError> {
    let has_expired =
        matches!(object["cancellation_reason"].as_str(), Some("automatic" | "expired"));
    let error = &object["last_payment_error"];
    let status = match object["status"].as_str().filter(|_| object["id"].is_string()) {
        Some("requires_confirmation") => PaymentStatus::Opened,
        Some("requires_action") => PaymentStatus::RequiresAction,
        Some("processing") => PaymentStatus::Processing,
        Some("requires_payment_method") if error["type"] == "api_error" => {
            return Err(ProviderError::temporary("Stripe has failed while it made the payment"));
        }
        Some("requires_payment_method") => PaymentStatus::Declined,
        Some("requires_capture") => PaymentStatus::Authorised,
        Some("succeeded") => PaymentStatus::Captured,
        Some("canceled") if has_expired => PaymentStatus::Expired,
        Some("canceled") => PaymentStatus::Voided,
        other => {
            return Err(ProviderError::temporary(format!("an intent has the status {other:?}")));
        }
    };
    // Only a card error's message is written for customers.
    let message = error["message"].as_str().filter(|_| error["type"] == "card_error");
    Ok(Intent {
        status,
        reference: text(&object["id"]),
        client_secret: text(&object["client_secret"]),
        next_action: Some(object["next_action"].clone()).filter(Value::is_object),
        message: (status == PaymentStatus::Declined)
            .then(|| message.unwrap_or(DECLINED).to_owned()),
    })
}

pub fn refund(order: &Order, object: &Value) -> Result<ReportedRefund, ProviderError> {
    let (Some(reference), Some(amount)) = (text(&object["id"]), object["amount"].as_i64()) else {
        return Err(ProviderError::temporary("a refund has no id or no amount"));
    };
    let (status, failure_reason) = match object["status"].as_str() {
        Some("succeeded") => (RefundStatus::Succeeded, None),
        Some(status @ ("failed" | "canceled")) => {
            (RefundStatus::Failed, text(&object["failure_reason"]).or(Some(status.to_owned())))
        }
        _ => (RefundStatus::Pending, None),
    };
    let name = object["metadata"]["step"].as_str().unwrap_or_default();
    Ok(ReportedRefund {
        reference,
        number: name.strip_prefix(REFUND_PREFIX).and_then(|number| number.parse().ok()),
        amount_minor: to_minor(order, amount),
        status,
        reason: text(&object["reason"]),
        failure_reason,
    })
}

/// The amount stays in Stripe's unit.
pub fn dispute(object: &Value) -> Option<Dispute> {
    let status = match object["status"].as_str()? {
        "won" | "warning_closed" | "prevented" => DisputeStatus::Won,
        "lost" => DisputeStatus::Lost,
        _ => DisputeStatus::Open,
    };
    Some(Dispute {
        reference: text(&object["id"])?,
        amount_minor: object["amount"].as_i64()?,
        status,
        reason: text(&object["reason"]),
    })
}
