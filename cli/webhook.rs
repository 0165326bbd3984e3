//! Posts events to a URL, one at a time and in order, signed as the order API's notifications are.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hexrank_client::Timestamp;
use reqwest::Url;

use crate::relay::{Message, Relay};

/// After a crash, at most this many events are posted again.
const BATCH_LEN: u32 = 100;
const TIMEOUT: Duration = Duration::from_secs(10);
/// The pause before an event is posted again doubles from the first of these to the second.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub struct Webhook {
    http_client: reqwest::Client,
    /// It may hold a secret, and so is kept out of every message.
    url: Url,
    secret: String,
}

impl Webhook {
    pub fn new(url: &str) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.context("--webhook must be a URL that begins with http:// or https://")?;
        let secret = std::env::var("HEXRANK_WEBHOOK_SECRET").unwrap_or_default();
        ensure!(!secret.is_empty(), "--webhook needs HEXRANK_WEBHOOK_SECRET, to sign with");
        let builder = hexrank_orders::http_client()?.redirect(reqwest::redirect::Policy::none());
        Ok(Self { http_client: builder.timeout(TIMEOUT).build()?, url, secret })
    }

    /// Posts events until the future is dropped.
    pub async fn run(&self, relay: Relay) -> Result<()> {
        let deliver = async |messages: &[Message]| {
            for message in messages {
                self.post_until_taken(message).await;
            }
            Ok(())
        };
        relay.run(BATCH_LEN, deliver).await
    }

    async fn post_until_taken(&self, Message { event, json }: &Message) {
        let mut pause = FIRST_PAUSE;
        while let Err(error) = self.post(json).await {
            let (seq, error) = (event.as_ref().map(|event| event.seq), format!("{error:#}"));
            tracing::warn!(seq, error, "the webhook has not taken an event; trying on");
            tokio::time::sleep(pause).await;
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }

    async fn post(&self, json: &str) -> Result<()> {
        let signature =
            hexrank_orders::sign_webhook(&self.secret, json.as_bytes(), Timestamp::now());
        let request =
            self.http_client.post(self.url.clone()).header("content-type", "application/json");
        let sent =
            request.header("hexrank-signature", signature).body(json.to_owned()).send().await;
        let status = sent.map_err(reqwest::Error::without_url)?.status();
        ensure!(status.is_success(), "it has answered {status}");
        Ok(())
    }
}
