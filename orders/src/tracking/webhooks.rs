//! Sends signed notifications to the configured URLs.

use std::sync::Arc;

use hexrank_client::{GetOffer, OfferState, Timestamp};
use serde_json::{Value, json};

use crate::error::{Failure, Result};
use crate::model::{EventKind, Order};
use crate::state_server::StateServer;
use crate::store::Store;
use crate::support::fingerprint::fingerprint;
use crate::support::signature::sign;

pub struct Webhooks {
    pub store: Arc<Store>,
    pub server: Arc<StateServer>,
    pub http_client: reqwest::Client,
    pub urls: Vec<String>,
    pub secret: String,
}

impl Webhooks {
    /// Does the notify step: tells of one event, and then of each offer that it has made or ended.
    /// A URL that has since been taken out of the settings gets nothing.
    pub async fn notify(&self, order: &Order, version: i64, url: u64) -> Result<()> {
        let url = self.urls.iter().find(|known| fingerprint(known) == url);
        let event = self.store.events(&order.order_id, version - 1).await?.into_iter().next();
        let (Some(url), Some(event)) = (url, event) else { return Ok(()) };
        // An event that the first release stored does not name its alert.
        let current = order.alerts.first().copied().filter(|_| event.kind == EventKind::Alert);
        let mut body = json!(event.clone().for_outsiders());
        body["event_id"] = format!("{}-{version}", order.order_id.as_str()).into();
        (body["customer_id"], body["restaurant_id"]) =
            (json!(order.customer_id), json!(order.restaurant_id));
        (body["alert"], body["metadata"]) =
            (json!(event.alert.or(current)), json!(order.personal.metadata));
        if event.kind != EventKind::Detail {
            self.post(url, &body).await?;
        }
        for (offer_ids, has_ended) in [(event.ended_offers, true), (event.made_offers, false)] {
            for offer_id in offer_ids {
                let Some(offer) = self.describe_offer(order, offer_id, has_ended).await? else {
                    continue;
                };
                let kind = if has_ended { "offer_ended" } else { "offer" };
                (body["type"], body["offer"]) = (kind.into(), offer);
                body["event_id"] = format!("{}-{kind}-{offer_id}", order.order_id.as_str()).into();
                self.post(url, &body).await?;
            }
        }
        Ok(())
    }

    /// Returns `None` if the state server has forgotten the offer, or if this is not the first of
    /// its orders, which speaks for the whole bundle.
    async fn describe_offer(
        &self,
        order: &Order,
        offer_id: u64,
        has_ended: bool,
    ) -> Result<Option<Value>> {
        let offer = self.server.find(GetOffer::builder().offer_id(offer_id).build()).await?;
        let offer = offer.filter(|offer| offer.jobs.first() == Some(&order.order_id.job_id()));
        Ok(offer.map(|offer| {
            let state = match offer.state {
                _ if !has_ended => OfferState::Live,
                // The order has ended, and its dispatch step is about to cancel the offer.
                OfferState::Live => OfferState::Cancelled,
                ended => ended,
            };
            json!({
                "offer_id": offer_id, "courier_id": offer.courier_id, "order_ids": offer.jobs,
                "expires_at": offer.expires_at, "state": state,
            })
        }))
    }

    async fn post(&self, url: &str, body: &Value) -> Result<()> {
        let body = body.to_string();
        let signature = sign(&self.secret, body.as_bytes(), Timestamp::now());
        let request = self.http_client.post(url).header("content-type", "application/json");
        match request.header("hexrank-signature", signature).body(body).send().await {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(Failure::unavailable("a webhook's receiver", response.status())),
            // The URL is kept out of the error, since it may hold a secret.
            Err(error) => Err(Failure::unavailable(
                "a webhook's receiver",
                format!("{:?}", error.without_url()),
            )),
        }
    }
}
