//! Sends requests to Stripe at a steady pace, and tells what each kind of failure means.

use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{StatusCode, Url};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Interval, MissedTickBehavior};

use crate::error::Error;
use crate::model::CallFault;
use crate::payments::provider::ProviderError;

/// The version is pinned, so that the account's own setting cannot change what the answers mean.
const API_VERSION: &str = "2024-06-20";

/// Stripe limits the rate of each endpoint by itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Endpoint {
    ReadMethod,
    ListIntents,
    ReadIntent,
    CreateIntent,
    Confirm,
    Capture,
    Cancel,
    ListRefunds,
    CreateRefund,
}

const ENDPOINTS: usize = Endpoint::CreateRefund as usize + 1;

pub enum ApiError {
    /// Stripe does not accept the secret key.
    BadKey(StatusCode),
    /// The customer's card or bank has said no. The message is meant for the customer.
    Declined(String),
    NotFound(String),
    /// Stripe has done nothing, and would say the same again.
    Refused(String),
    /// Stripe has stored a failure under the idempotency key, and may still carry the request out.
    Unknown(String),
    /// The request can be sent again under the same key.
    Temporary(String),
}

pub struct Api {
    http_client: reqwest::Client,
    base: Url,
    key: String,
    /// A request waits for a tick of its endpoint, in the order of arrival.
    ticks: [Mutex<Interval>; ENDPOINTS],
}

pub type Fields<'a> = [(&'a str, &'a str)];

impl Api {
    pub fn new(
        http_client: reqwest::Client,
        url: &str,
        key: String,
        requests_per_s: f64,
    ) -> Result<Self, Error> {
        let base = Url::parse(url).ok().filter(|url| !url.cannot_be_a_base());
        let base =
            base.ok_or_else(|| Error::Config("payments.stripe_url must be a URL".to_owned()))?;
        let ticks = std::array::from_fn(|_| {
            let mut ticks = tokio::time::interval(Duration::from_secs_f64(1.0 / requests_per_s));
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            Mutex::new(ticks)
        });
        Ok(Self { http_client, base, key, ticks })
    }

    /// Sends a POST if there is an idempotency key, and otherwise a GET. `id` is that of the object,
    /// for an endpoint that has one in its path.
    pub async fn send(
        &self,
        endpoint: Endpoint,
        id: &str,
        fields: &Fields<'_>,
        idempotency_key: Option<String>,
    ) -> Result<Value, ApiError> {
        let path: &[&str] = match endpoint {
            Endpoint::ReadMethod => &["payment_methods", id],
            Endpoint::ListIntents | Endpoint::CreateIntent => &["payment_intents"],
            Endpoint::ReadIntent => &["payment_intents", id],
            Endpoint::Confirm => &["payment_intents", id, "confirm"],
            Endpoint::Capture => &["payment_intents", id, "capture"],
            Endpoint::Cancel => &["payment_intents", id, "cancel"],
            Endpoint::ListRefunds | Endpoint::CreateRefund => &["refunds"],
        };
        let mut url = self.base.clone();
        url.path_segments_mut().expect("it is checked").pop_if_empty().push("v1").extend(path);
        let request = match idempotency_key {
            Some(key) => self.http_client.post(url).header("idempotency-key", key).form(fields),
            None => self.http_client.get(url).query(fields),
        };
        let request = request.bearer_auth(&self.key).header("stripe-version", API_VERSION);

        self.ticks[endpoint as usize].lock().await.tick().await;
        let no_response =
            |error: reqwest::Error| ApiError::Temporary(format!("{:?}", error.without_url()));
        let response = request.send().await.map_err(no_response)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = response.bytes().await.map_err(no_response)?;
        match serde_json::from_slice::<Value>(&body).unwrap_or_default() {
            body if status == StatusCode::OK && body.is_object() => Ok(body),
            body => Err(ApiError::new(status, &headers, &body["error"])),
        }
    }
}

impl ApiError {
    fn new(status: StatusCode, headers: &HeaderMap, error: &Value) -> Self {
        let flag = |name| headers.get(name).map(|value| value == "true");
        let should_retry = flag("stripe-should-retry");
        let is_stored = should_retry == Some(false) || flag("idempotent-replayed") == Some(true);
        let message = error["message"].as_str().unwrap_or("no reason was given");
        let (cause, code) =
            (format!("{status}: {message}"), error["code"].as_str().unwrap_or_default());
        match status.as_u16() {
            // Stripe's message is left out, since it quotes part of the secret key.
            401 | 403 => Self::BadKey(status),
            _ if should_retry == Some(true) => Self::Temporary(cause),
            400 | 402 if error["type"] == "card_error" => Self::Declined(message.to_owned()),
            // The key has been used with other fields, by an earlier release or other settings.
            400 if error["type"] == "idempotency_error" => Self::Unknown(cause),
            // Wallets and banks decline by a code, under another type.
            402 if code.contains("decline") || code.contains("payment_attempt") => {
                Self::Declined(super::DECLINED.to_owned())
            }
            404 => Self::NotFound(cause),
            400 | 402 => Self::Refused(cause),
            500.. if is_stored => Self::Unknown(cause),
            _ => Self::Temporary(cause),
        }
    }
}

impl From<ApiError> for ProviderError {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::BadKey(status) => {
                Self::temporary(format!("{status}: check STRIPE_SECRET_KEY"))
            }
            ApiError::Temporary(cause) => Self::temporary(cause),
            ApiError::Unknown(cause) => Self { cause, fault: Some(CallFault::Unknown) },
            ApiError::Declined(cause) | ApiError::NotFound(cause) | ApiError::Refused(cause) => {
                Self::refused(cause)
            }
        }
    }
}
