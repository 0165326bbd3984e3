//! Stripe's PaymentIntents, with manual capture.
//!
//! Each call has its own idempotency key, and is repeated under it until Stripe gives an answer.
//! Stripe stores even a 500 under the key, and may carry the request out afterwards, so such an
//! answer is reported as unknown.

mod api;
mod objects;

use std::time::Duration;

use async_trait::async_trait;
use hexrank_client::Timestamp;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::provider::{Change, Provider, ProviderError, Report};
use crate::config::PaymentSettings;
use crate::error::{Error, Failure, Result};
use crate::model::{Intent, Order, OrderId, PaymentAction, PaymentStatus, ReportedRefund};
use crate::support::signature;
use api::{Api, ApiError, Endpoint, Fields};

/// These kinds of method can hold money. Others are charged at once, and refunded if the order is
/// cancelled.
const HOLDABLE: [&str; 10] = [
    "affirm",
    "afterpay_clearpay",
    "amazon_pay",
    "card",
    "cashapp",
    "klarna",
    "link",
    "mobilepay",
    "paypal",
    "revolut_pay",
];
/// These kinds of method take days to say whether they have paid, and an order waits for minutes.
const SLOW: [&str; 12] = [
    "acss_debit",
    "au_becs_debit",
    "bacs_debit",
    "boleto",
    "customer_balance",
    "konbini",
    "multibanco",
    "nz_bank_account",
    "oxxo",
    "sepa_debit",
    "sofort",
    "us_bank_account",
];

const DECLINED: &str = "The payment was declined.";
/// Somebody else's method gets the same message as one that does not exist.
const NO_SUCH_METHOD: &str = "This payment method cannot be used.";
const TOO_SLOW: &str = "This payment method takes days to confirm. Please choose another.";

const CHECK_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Stripe {
    api: Api,
    webhook_secret: String,
    settings: PaymentSettings,
}

impl Stripe {
    pub fn new(
        settings: &PaymentSettings,
        key: Option<String>,
        webhook_secret: Option<String>,
        http_client: reqwest::Client,
    ) -> Result<Self, Error> {
        let secret = |value: Option<String>, name| {
            value
                .filter(|text| !text.is_empty())
                .ok_or_else(|| Error::Config(format!("payments by Stripe need {name}")))
        };
        let key = secret(key, "STRIPE_SECRET_KEY")?;
        Ok(Self {
            api: Api::new(http_client, &settings.stripe_url, key, settings.requests_per_s)?,
            webhook_secret: secret(webhook_secret, "STRIPE_WEBHOOK_SECRET")?,
            settings: settings.clone(),
        })
    }

    /// Makes a call that succeeds whenever the URL and the key are right.
    async fn probe(&self) -> Result<Value, ApiError> {
        self.api.send(Endpoint::ListIntents, "", &[("limit", "1")], None).await
    }

    /// Returns `None` if Stripe has no such payment method.
    async fn read_method(&self, id: &str) -> Result<Option<Value>, ApiError> {
        if !is_id(id) {
            return Ok(None);
        }
        match self.api.send(Endpoint::ReadMethod, id, &[], None).await {
            // A wrong URL is not found either, and that is not the customer's fault.
            Err(ApiError::NotFound(_)) => self.probe().await.map(|_| None),
            found => found.map(Some),
        }
    }

    async fn open(&self, order: &Order) -> Result<Intent, ProviderError> {
        let (payment, order_id) = (&order.payment, order.order_id.as_str());
        let declined = |message: &str| {
            let message = Some(message.to_owned());
            Ok(Intent { message, ..Intent::new(PaymentStatus::Declined, None) })
        };
        let Some(method) = self.read_method(&payment.method).await? else {
            tracing::warn!(order_id, "Stripe does not know the payment method, under this key");
            return declined(NO_SUCH_METHOD);
        };
        let (kind, owner) =
            (method["type"].as_str().unwrap_or("card"), method["customer"].as_str());
        if owner.is_some() && owner != payment.customer.as_deref() {
            tracing::warn!(order_id, "the payment method is not the token's stripe_customer's");
            return declined(NO_SUCH_METHOD);
        }
        if SLOW.contains(&kind) {
            return declined(TOO_SLOW);
        }
        let amount = objects::to_stripe_amount(order, order.total_minor)?;
        let currency = order.currency.to_lowercase();
        let mut fields = vec![
            ("amount", &*amount),
            ("currency", &currency),
            ("payment_method", &payment.method),
            ("payment_method_types[]", kind),
            ("capture_method", if HOLDABLE.contains(&kind) { "manual" } else { "automatic" }),
            ("metadata[order_id]", order_id),
        ];
        fields.extend(payment.customer.as_deref().map(|customer| ("customer", customer)));
        match self.api.send(Endpoint::CreateIntent, "", &fields, key(order, "open")).await {
            Err(ApiError::Declined(message)) => declined(&message),
            created => objects::intent(&created?),
        }
    }

    async fn confirm(&self, order: &Order) -> Result<Intent, ProviderError> {
        let return_url = self.settings.return_url.as_deref().map(|url| ("return_url", url));
        let use_sdk = self.settings.use_stripe_sdk.then_some(("use_stripe_sdk", "true"));
        let fields = Vec::from_iter(return_url.into_iter().chain(use_sdk));
        self.advance(order, Endpoint::Confirm, "confirm", &fields).await
    }

    /// Confirms, captures or cancels the intent. If that fails, the intent is read, since it may
    /// have moved on all the same.
    async fn advance(
        &self,
        order: &Order,
        endpoint: Endpoint,
        name: &str,
        fields: &Fields<'_>,
    ) -> Result<Intent, ProviderError> {
        let error = match self.api.send(endpoint, reference(order), fields, key(order, name)).await
        {
            Ok(object) => return objects::intent(&object),
            Err(ApiError::Declined(message)) if endpoint == Endpoint::Confirm => {
                let intent = Intent::new(PaymentStatus::Declined, order.payment.reference.clone());
                return Ok(Intent { message: Some(message), ..intent });
            }
            Err(error @ ApiError::BadKey(_)) => return Err(error.into()),
            Err(error) => error,
        };
        let intent = match (self.look_up(order).await, &error) {
            (Ok(intent), _) => intent,
            (Err(_), ApiError::Unknown(_)) => return Err(error.into()),
            (Err(unread), _) => return Err(ProviderError::temporary(unread.cause)),
        };
        // A refused confirmation can leave the intent looking declined, though the card was not.
        let is_own_refusal =
            matches!(error, ApiError::Refused(_)) && intent.status == PaymentStatus::Declined;
        let is_progress = order.payment.clone().follow(&intent) && !is_own_refusal;
        if is_progress { Ok(intent) } else { Err(error.into()) }
    }

    async fn look_up(&self, order: &Order) -> Result<Intent, ProviderError> {
        objects::intent(&self.api.send(Endpoint::ReadIntent, reference(order), &[], None).await?)
    }

    /// Lists the refunds of the order's intent, the newest first.
    async fn list_refunds(&self, order: &Order) -> Result<Vec<ReportedRefund>, ProviderError> {
        let mut refunds = Vec::<ReportedRefund>::new();
        loop {
            let mut fields = vec![("payment_intent", reference(order)), ("limit", "100")];
            fields.extend(refunds.last().map(|last| ("starting_after", &*last.reference)));
            let page = self.api.send(Endpoint::ListRefunds, "", &fields, None).await?;
            let objects = page["data"].as_array();
            for object in objects.ok_or_else(|| ProviderError::temporary("a list has no data"))? {
                refunds.push(objects::refund(order, object)?);
            }
            if page["has_more"] != true {
                return Ok(refunds);
            }
        }
    }

    async fn refund(
        &self,
        order: &Order,
        number: usize,
        amount_minor: i64,
    ) -> Result<ReportedRefund, ProviderError> {
        let name = format!("{}{number}", objects::REFUND_PREFIX);
        let amount = objects::to_stripe_amount(order, amount_minor)?;
        let fields =
            [("payment_intent", reference(order)), ("amount", &amount), ("metadata[step]", &name)];
        let made = self.api.send(Endpoint::CreateRefund, "", &fields, key(order, &name)).await?;
        Ok(ReportedRefund { number: Some(number), ..objects::refund(order, &made)? })
    }

    /// Finds the order that an event's object belongs to. A refund or a dispute names only its
    /// intent.
    async fn order_of(&self, object: &Value) -> Result<Option<OrderId>> {
        let order_id = |intent: &Value| intent["metadata"]["order_id"].as_str()?.parse().ok();
        let Some(intent_id) = object["payment_intent"].as_str().filter(|id| is_id(id)) else {
            return Ok(order_id(object));
        };
        match self.api.send(Endpoint::ReadIntent, intent_id, &[], None).await {
            Ok(intent) => Ok(order_id(&intent)),
            Err(ApiError::NotFound(_)) => Ok(None),
            Err(error) => {
                Err(Failure::unavailable("the payment provider", ProviderError::from(error).cause))
            }
        }
    }
}

/// An id is checked before it becomes part of a path that is called with the secret key.
fn is_id(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn key(order: &Order, name: &str) -> Option<String> {
    Some(format!("{}-{name}-{}", order.order_id.as_str(), order.payment.key_round))
}

fn reference(order: &Order) -> &str {
    order.payment.reference.as_deref().expect("only an opened payment is acted on")
}

#[async_trait]
impl Provider for Stripe {
    fn name(&self) -> &'static str {
        "stripe"
    }

    async fn check(&self) -> Result<(), Error> {
        let no_answer = || Err(ApiError::Temporary("there was no answer in time".to_owned()));
        let answer = tokio::time::timeout(CHECK_TIMEOUT, self.probe()).await;
        match answer.unwrap_or_else(|_| no_answer()) {
            Ok(_) => Ok(()),
            Err(ApiError::BadKey(status)) => {
                Err(Error::Config(format!("Stripe does not accept STRIPE_SECRET_KEY: {status}")))
            }
            Err(ApiError::NotFound(cause)) => Err(Error::Config(format!(
                "payments.stripe_url must be the address of Stripe's API, without /v1: {cause:?}"
            ))),
            Err(error) => {
                let cause = ProviderError::from(error).cause;
                tracing::warn!(?cause, "cannot check STRIPE_SECRET_KEY");
                Ok(())
            }
        }
    }

    fn payments_per_s(&self) -> Option<f64> {
        Some(self.settings.requests_per_s)
    }

    fn to_minor(&self, order: &Order, amount: i64) -> i64 {
        objects::to_minor(order, amount)
    }

    async fn perform(
        &self,
        action: PaymentAction,
        order: &Order,
        _: i64,
    ) -> Result<Report, ProviderError> {
        use Report::{Intent, Refunds};
        Ok(match action {
            PaymentAction::Open => Intent(self.open(order).await?),
            PaymentAction::Confirm => Intent(self.confirm(order).await?),
            PaymentAction::LookUp => Intent(self.look_up(order).await?),
            PaymentAction::Capture => {
                Intent(self.advance(order, Endpoint::Capture, "capture", &[]).await?)
            }
            PaymentAction::Void => {
                Intent(self.advance(order, Endpoint::Cancel, "cancel", &[]).await?)
            }
            PaymentAction::ListRefunds => Refunds(self.list_refunds(order).await?),
            PaymentAction::Refund { number, amount_minor } => {
                Refunds(vec![self.refund(order, number, amount_minor).await?])
            }
        })
    }

    async fn read_webhook(
        &self,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Option<(OrderId, Change)>> {
        let header = headers
            .get("stripe-signature")
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default();
        if !signature::verify(&self.webhook_secret, header, body, Timestamp::now()) {
            return Err(Failure::Malformed("the signature is wrong, or too old".to_owned()));
        }
        let event: Value = serde_json::from_slice(body).unwrap_or_default();
        let object = &event["data"]["object"];
        let change = match object["object"].as_str() {
            Some("dispute") => objects::dispute(object).map(Change::Dispute),
            Some("refund") => Some(Change::Refunds),
            Some("charge") => (event["type"] == "charge.refunded").then_some(Change::Refunds),
            _ => (event["type"] != "payment_intent.created").then_some(Change::Intent),
        };
        let Some(change) = change else { return Ok(None) };
        Ok(self.order_of(object).await?.map(|order_id| (order_id, change)))
    }
}
