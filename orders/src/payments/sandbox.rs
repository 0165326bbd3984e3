//! A provider that moves no money. The name of the payment method is its script.

use async_trait::async_trait;
use axum::http::HeaderMap;

use super::{Action, Failure, Intent, Provider, Status};
use crate::ordering::{Order, OrderId};
use crate::problem::{Problem, Result};

const SOUND_METHODS: [&str; 7] = [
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
        action: Action,
        order: &Order,
        failures: i64,
    ) -> Result<Intent, Failure> {
        let outage = || Err(Failure::new("a scripted failure"));
        let status = match (action, &*order.payment.method) {
            (_, "pm_card_flaky") if failures < 2 => return outage(),
            (Action::Capture, "pm_card_capture_fails") => return outage(),
            (Action::Open, _) => Status::Opened,
            (Action::Confirm, method) if !SOUND_METHODS.contains(&method) => Status::Declined,
            (Action::Confirm, "pm_card_requires_action") => Status::RequiresAction,
            (Action::Confirm, "pm_instant") | (Action::Capture | Action::Refund { .. }, _) => {
                Status::Captured
            }
            (Action::LookUp, "pm_card_expiring") => Status::Expired,
            (Action::Confirm | Action::LookUp, _) => Status::Authorised,
            (Action::Void, _) => Status::Voided,
        };
        Ok(Intent {
            client_secret: Some("sandbox".to_owned()),
            message: (status == Status::Declined)
                .then(|| "the sandbox declines this payment method".to_owned()),
            ..Intent::new(status, Some(format!("sandbox_{}", order.order_id.as_str())))
        })
    }

    fn read_webhook(&self, _: &HeaderMap, _: &[u8]) -> Result<Option<OrderId>> {
        Err(Problem::not_found("route while payments go to the sandbox"))
    }
}
