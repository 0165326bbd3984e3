//! Sends signed notifications to the configured URLs.

use std::sync::Arc;

use hexrank_client::Timestamp;
use serde_json::json;

use crate::error::{Failure, Result};
use crate::model::{EventKind, Order};
use crate::store::Store;
use crate::support::fingerprint::fingerprint;
use crate::support::signature::sign;

pub struct Webhooks {
    store: Arc<Store>,
    http_client: reqwest::Client,
    urls: Vec<String>,
    secret: Option<String>,
}

impl Webhooks {
    pub fn new(
        store: Arc<Store>,
        http_client: reqwest::Client,
        urls: Vec<String>,
        secret: Option<String>,
    ) -> Self {
        Self { store, http_client, urls, secret }
    }

    /// Does the notify step. A URL that has since been taken out of the settings gets nothing.
    pub async fn notify(&self, order: &Order, version: i64, url: u64) -> Result<()> {
        let url = self.urls.iter().find(|known| fingerprint(known) == url);
        let event = self.store.events(&order.order_id, version - 1).await?.into_iter().next();
        let (Some(url), Some(event), Some(secret)) = (url, event, &self.secret) else {
            return Ok(());
        };
        // An event that the first release stored does not name its alert.
        let current = order.alerts.first().copied().filter(|_| event.kind == EventKind::Alert);
        let alert = event.alert.or(current);
        let mut body = json!(event.for_outsiders());
        body["event_id"] = format!("{}-{version}", order.order_id.as_str()).into();
        (body["customer_id"], body["restaurant_id"]) =
            (json!(order.customer_id), json!(order.restaurant_id));
        body["alert"] = json!(alert);
        let body = body.to_string();

        let request = self.http_client.post(url).header("content-type", "application/json");
        let sent = request
            .header("hexrank-signature", sign(secret, body.as_bytes(), Timestamp::now()))
            .body(body)
            .send()
            .await;
        // The URL is kept out of the error, since it may hold a secret.
        match sent
            .map_err(|error| format!("{:?}", error.without_url()))
            .map(|response| response.status())
        {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => Err(Failure::unavailable("a webhook's receiver", status)),
            Err(cause) => Err(Failure::unavailable("a webhook's receiver", cause)),
        }
    }
}
