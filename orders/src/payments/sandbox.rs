//! A provider that moves no money. The name of the payment method decides how it behaves.

use async_trait::async_trait;
use reqwest::header::HeaderMap;

use super::provider::{Change, Provider, ProviderError, Report};
use crate::error::{Failure, Result};
use crate::model::{
    Intent, Order, OrderId, PaymentAction, PaymentStatus, RefundStatus, ReportedRefund,
};

const ACCEPTED_METHODS: [&str; 7] = [
    "pm_card_visa",
    "pm_card_mastercard",
    "pm_card_requires_action",
    "pm_card_expiring",
    "pm_card_flaky",
    "pm_card_capture_fails",
    "pm_instant",
];

pub struct Sandbox;

#[async_trait]
impl Provider for Sandbox {
    fn name(&self) -> &'static str {
        "sandbox"
    }

    async fn perform(
        &self,
        action: PaymentAction,
        order: &Order,
        failures: i64,
    ) -> Result<Report, ProviderError> {
        let outage = || Err(ProviderError::temporary("a scripted failure"));
        let status = match (action, &*order.payment.method) {
            (_, "pm_card_flaky") if failures < 2 => return outage(),
            (PaymentAction::Capture, "pm_card_capture_fails") => return outage(),
            (PaymentAction::ListRefunds, _) => return Ok(Report::Refunds(Vec::new())),
            (PaymentAction::Refund { number, amount_minor }, _) => {
                return Ok(Report::Refunds(vec![ReportedRefund {
                    reference: format!("sandbox_refund_{number}"),
                    number: Some(number),
                    amount_minor,
                    status: RefundStatus::Succeeded,
                    reason: None,
                    failure_reason: None,
                }]));
            }
            (PaymentAction::Open, _) => PaymentStatus::Opened,
            (PaymentAction::Confirm, method) if !ACCEPTED_METHODS.contains(&method) => {
                PaymentStatus::Declined
            }
            (PaymentAction::Confirm, "pm_card_requires_action") => PaymentStatus::RequiresAction,
            (PaymentAction::Confirm, "pm_instant") | (PaymentAction::Capture, _) => {
                PaymentStatus::Captured
            }
            (PaymentAction::LookUp, "pm_card_expiring") => PaymentStatus::Expired,
            (PaymentAction::Confirm | PaymentAction::LookUp, _) => PaymentStatus::Authorised,
            (PaymentAction::Void, _) => PaymentStatus::Voided,
        };
        Ok(Report::Intent(Intent {
            client_secret: Some("sandbox".to_owned()),
            message: (status == PaymentStatus::Declined)
                .then(|| "the sandbox declines this payment method".to_owned()),
            ..Intent::new(status, Some(format!("sandbox_{}", order.order_id.as_str())))
        }))
    }

    async fn read_webhook(&self, _: &HeaderMap, _: &[u8]) -> Result<Option<(OrderId, Change)>> {
        Err(Failure::NotFound("route while payments go to the sandbox"))
    }
}
