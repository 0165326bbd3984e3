//! Stripe's PaymentIntents, with manual capture.
//!
//! Stripe stores the first answer under an idempotency key, even a 500. So a request is repeated
//! under its key until Stripe says that would not help, and then under a new one. That cannot move
//! money twice: an intent is confirmed, captured or cancelled only once, and a refund is looked for
//! before it is made.

use async_trait::async_trait;
use hexrank_client::Timestamp;
use reqwest::header::HeaderMap;
use reqwest::{Method, Url};
use serde_json::Value;

use super::provider::{Provider, ProviderError};
use crate::config::PaymentSettings;
use crate::error::{Error, Failure, Result};
use crate::model::{Intent, Order, OrderId, PaymentAction, PaymentStatus};
use crate::support::signature;

/// The version is pinned, so that the account's own setting cannot change what the answers mean.
const API_VERSION: &str = "2024-06-20";
/// These kinds of method can hold money. Others are charged at once, and refunded if the order is
/// cancelled.
const HOLDABLE: [&str; 7] =
    ["card", "link", "affirm", "afterpay_clearpay", "cashapp", "klarna", "paypal"];

pub struct Stripe {
    http_client: reqwest::Client,
    base: Url,
    key: String,
    webhook_secret: String,
    return_url: Option<String>,
}

/// Stripe's answer, or the message of a refusal that is final.
type Answer = Result<Value, String>;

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
        let base = Url::parse(&settings.stripe_url).ok().filter(|url| !url.cannot_be_a_base());
        Ok(Self {
            http_client,
            base: base
                .ok_or_else(|| Error::Config("payments.stripe_url must be a URL".to_owned()))?,
            key: secret(key, "STRIPE_SECRET_KEY")?,
            webhook_secret: secret(webhook_secret, "STRIPE_WEBHOOK_SECRET")?,
            return_url: settings.return_url.clone(),
        })
    }

    /// Sends a POST if there is an idempotency key, and otherwise a GET.
    async fn send(
        &self,
        path: &[&str],
        fields: &[(&str, &str)],
        key: Option<String>,
    ) -> Result<Answer, ProviderError> {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("it is checked").pop_if_empty().push("v1").extend(path);
        let request = match &key {
            Some(key) => self
                .http_client
                .request(Method::POST, url)
                .header("idempotency-key", key)
                .form(fields),
            None => self.http_client.get(url).query(fields),
        };
        let no_response =
            |error: reqwest::Error| ProviderError::new(format!("{:?}", error.without_url()));
        let response = request
            .bearer_auth(&self.key)
            .header("stripe-version", API_VERSION)
            .send()
            .await
            .map_err(no_response)?;
        let (status, should_retry) = (
            response.status(),
            response.headers().get("stripe-should-retry").map(|value| value == "true"),
        );
        let body: Value = serde_json::from_slice(&response.bytes().await.map_err(no_response)?)
            .unwrap_or_default();
        let message = body["error"]["message"].as_str().unwrap_or("no reason was given").to_owned();
        match status.as_u16() {
            200 if body.is_object() => Ok(Ok(body)),
            400 | 402 | 404
                if should_retry != Some(true) && body["error"]["type"] != "idempotency_error" =>
            {
                Ok(Err(message))
            }
            // Stripe's message is left out, since it quotes part of the secret key.
            401 | 403 => Err(ProviderError::new(format!("{status}: check STRIPE_SECRET_KEY"))),
            code => {
                let is_key_spent =
                    key.is_some() && (code == 400 || code >= 500 && should_retry == Some(false));
                Err(ProviderError { cause: format!("{status}: {message}"), is_key_spent })
            }
        }
    }

    async fn read(&self, path: &[&str], fields: &[(&str, &str)]) -> Result<Value, ProviderError> {
        self.send(path, fields, None).await?.map_err(ProviderError::new)
    }

    async fn open(&self, order: &Order) -> Result<Intent, ProviderError> {
        let (declined, method_id) = (
            |message| Intent {
                message: Some(message),
                ..Intent::new(PaymentStatus::Declined, None)
            },
            &*order.payment.method,
        );
        // The id is checked, since it becomes part of a path that is called with the secret key.
        if !method_id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Ok(declined("that is not the id of a payment method".to_owned()));
        }
        let method = match self.send(&["payment_methods", method_id], &[], None).await? {
            Ok(method) => method,
            Err(message) => return Ok(declined(message)),
        };
        let (kind, amount, currency) = (
            method["type"].as_str().unwrap_or("card"),
            order.total_minor.to_string(),
            order.currency.to_lowercase(),
        );
        let mut fields = vec![
            ("amount", &*amount),
            ("currency", &currency),
            ("payment_method", method_id),
            ("payment_method_types[]", kind),
            ("capture_method", if HOLDABLE.contains(&kind) { "manual" } else { "automatic" }),
            ("metadata[order_id]", order.order_id.as_str()),
        ];
        fields.extend(method["customer"].as_str().map(|customer| ("customer", customer)));
        self.send(&["payment_intents"], &fields, Some(key(order, "open")))
            .await?
            .map_or_else(|message| Ok(declined(message)), |answer| intent(&answer))
    }

    /// Confirms, captures or cancels the intent. If Stripe refuses, the intent is read to find out
    /// why.
    async fn advance(
        &self,
        order: &Order,
        verb: &str,
        fields: &[(&str, &str)],
    ) -> Result<Intent, ProviderError> {
        match self
            .send(&["payment_intents", reference(order), verb], fields, Some(key(order, verb)))
            .await?
        {
            Ok(answer) => intent(&answer),
            Err(message) => match self.look_up(order).await? {
                unchanged if unchanged.status == PaymentStatus::Opened && verb == "confirm" => {
                    Ok(Intent {
                        status: PaymentStatus::Declined,
                        message: Some(message),
                        ..unchanged
                    })
                }
                unchanged if unchanged.status == order.payment.status => {
                    Err(ProviderError { cause: message, is_key_spent: true })
                }
                changed => Ok(changed),
            },
        }
    }

    async fn look_up(&self, order: &Order) -> Result<Intent, ProviderError> {
        intent(&self.read(&["payment_intents", reference(order)], &[]).await?)
    }

    async fn refund(
        &self,
        order: &Order,
        number: usize,
        amount_minor: i64,
    ) -> Result<Intent, ProviderError> {
        let (name, amount) = (format!("refund-{number}"), amount_minor.to_string());
        let has_not_failed =
            |refund: &Value| refund["status"] != "failed" && refund["status"] != "canceled";
        let earlier = self
            .read(&["refunds"], &[("payment_intent", reference(order)), ("limit", "100")])
            .await?;
        let mut earlier = earlier["data"].as_array().into_iter().flatten();
        if !earlier.any(|refund| refund["metadata"]["step"] == name && has_not_failed(refund)) {
            let fields = [
                ("payment_intent", reference(order)),
                ("amount", &amount),
                ("metadata[step]", &name),
            ];
            let made = self.send(&["refunds"], &fields, Some(key(order, &name))).await?;
            let made = made.and_then(|refund| {
                has_not_failed(&refund).then_some(()).ok_or("the refund failed".to_owned())
            });
            made.map_err(|cause| ProviderError { cause, is_key_spent: true })?;
        }
        Ok(Intent::new(PaymentStatus::Captured, order.payment.reference.clone()))
    }
}

fn key(order: &Order, step: &str) -> String {
    format!("{}-{step}-{}", order.order_id.as_str(), order.payment.key_round)
}

fn reference(order: &Order) -> &str {
    order.payment.reference.as_deref().expect("only an opened payment is acted on")
}

fn intent(answer: &Value) -> Result<Intent, ProviderError> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let status =
        match answer["status"].as_str().filter(|_| answer["id"].is_string()).unwrap_or_default() {
            "requires_confirmation" => PaymentStatus::Opened,
            "requires_action" => PaymentStatus::RequiresAction,
            "processing" => PaymentStatus::Processing,
            "requires_payment_method" => PaymentStatus::Declined,
            "requires_capture" => PaymentStatus::Authorised,
            "succeeded" => PaymentStatus::Captured,
            "canceled"
                if ["automatic", "expired"]
                    .iter()
                    .any(|reason| answer["cancellation_reason"] == *reason) =>
            {
                PaymentStatus::Expired
            }
            "canceled" => PaymentStatus::Voided,
            other => {
                return Err(ProviderError::new(format!("an intent has the status {other:?}")));
            }
        };
    let (client_secret, message) =
        (text(&answer["client_secret"]), text(&answer["last_payment_error"]["message"]));
    Ok(Intent { status, reference: text(&answer["id"]), client_secret, message })
}

#[async_trait]
impl Provider for Stripe {
    fn name(&self) -> &'static str {
        "stripe"
    }

    async fn perform(
        &self,
        action: PaymentAction,
        order: &Order,
        _: i64,
    ) -> Result<Intent, ProviderError> {
        match action {
            PaymentAction::Open => self.open(order).await,
            PaymentAction::Confirm => {
                self.advance(
                    order,
                    "confirm",
                    &Vec::from_iter(self.return_url.as_deref().map(|url| ("return_url", url))),
                )
                .await
            }
            PaymentAction::LookUp => self.look_up(order).await,
            PaymentAction::Capture => self.advance(order, "capture", &[]).await,
            PaymentAction::Void => self.advance(order, "cancel", &[]).await,
            PaymentAction::Refund { number, amount_minor } => {
                self.refund(order, number, amount_minor).await
            }
        }
    }

    /// Stripe's events come in any order and more than once, so an event only prompts a look at the
    /// intent.
    fn read_webhook(&self, headers: &HeaderMap, body: &[u8]) -> Result<Option<OrderId>> {
        let header = headers
            .get("stripe-signature")
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default();
        if !signature::verify(&self.webhook_secret, header, body, Timestamp::now()) {
            return Err(Failure::Malformed("the signature is wrong, or too old".to_owned()));
        }
        let event: Value = serde_json::from_slice(body).unwrap_or_default();
        Ok(event["data"]["object"]["metadata"]["order_id"]
            .as_str()
            .and_then(|order_id| order_id.parse().ok()))
    }
}
