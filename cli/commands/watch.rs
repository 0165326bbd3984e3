use std::path::PathBuf;

use anyhow::Result;
use futures_util::TryStreamExt;
use hexrank_client::{EventFilter, EventKind, Id, Millis, Notice};
use serde_json::json;

use crate::kafka::{Kafka, ProducerFlags};
use crate::remote::Remote;
use crate::{output, runtime};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("relay").args(["kafka", "webhook"]))]
pub struct Watch {
    /// Only events about this area; may be repeated
    #[arg(long = "area", value_name = "AREA")]
    areas: Vec<Id>,
    /// Only events about this courier; may be repeated
    #[arg(long = "courier", value_name = "COURIER")]
    couriers: Vec<Id>,
    /// Only events about this fence; may be repeated
    #[arg(long = "fence", value_name = "FENCE")]
    fences: Vec<Id>,
    /// Only events of these types, between commas
    #[arg(long = "type", value_delimiter = ',', value_name = "TYPE")]
    kinds: Vec<EventKind>,
    /// Start after this sequence number [default: from now]
    #[arg(long, value_name = "SEQ")]
    after: Option<u64>,
    /// Follow this courier's position instead of events
    #[arg(long, value_name = "COURIER", conflicts_with_all = ["areas", "couriers", "fences", "kinds", "after", "relay"])]
    positions: Option<Id>,
    /// How often to show the position
    #[arg(long, default_value = "1", requires = "positions", value_name = "SECONDS")]
    interval_s: Millis,
    /// Post each event to this URL, signed with HEXRANK_WEBHOOK_SECRET
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
    /// Keeps the last event that the webhook or Kafka has taken; once it exists, --after no longer counts
    #[arg(long, requires = "relay", default_value = "hexrank-watch.cursor", value_name = "FILE")]
    cursor: PathBuf,
    #[command(flatten)]
    kafka: Kafka,
    #[command(flatten)]
    producer: ProducerFlags,
}

impl Watch {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let filter = EventFilter::builder()
            .kinds(self.kinds)
            .area_ids(self.areas)
            .courier_ids(self.couriers)
            .fence_ids(self.fences)
            .build();
        #[cfg(any(feature = "kafka", feature = "orders"))]
        let relay = async || {
            let (client, cursor_file) = (remote.connect().await?, self.cursor.clone());
            anyhow::Ok(crate::relay::Relay {
                client,
                filter: filter.clone(),
                cursor_file,
                after: self.after,
            })
        };
        if self.kafka.brokers.is_some() {
            #[cfg(not(feature = "kafka"))]
            return Err(crate::kafka::missing());
            #[cfg(feature = "kafka")]
            return runtime::until_stopped(async {
                crate::kafka::publish(&self.kafka, &self.producer, relay().await?).await
            });
        }
        #[cfg(not(feature = "orders"))]
        anyhow::ensure!(
            self.webhook.is_none(),
            "--webhook needs a hexrank that was built with the feature `orders`"
        );
        #[cfg(feature = "orders")]
        if let Some(url) = &self.webhook {
            let webhook = crate::webhook::Webhook::new(url)?;
            return runtime::until_stopped(async { webhook.run(relay().await?).await });
        }
        runtime::block_on(async {
            let client = remote.connect().await?;
            if let Some(courier_id) = self.positions {
                let mut fixes = client.positions(&courier_id, self.interval_s.into());
                while let Some(position) = fixes.try_next().await? {
                    output::print_line(
                        &json!({ "courier_id": courier_id, "position": position }),
                        remote.json,
                    )?;
                }
                return Ok(());
            }
            let mut notices = client.subscribe(filter, self.after).await?;
            while let Some(notice) = notices.try_next().await? {
                match notice {
                    Notice::Event(event) => output::print_line(&json!(event), remote.json)?,
                    Notice::Gap(missed) => output::print_line(
                        &json!({ "type": "gap", "missed": missed }),
                        remote.json,
                    )?,
                    _ => {}
                }
            }
            Ok(())
        })
    }
}
