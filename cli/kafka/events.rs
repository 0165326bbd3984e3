//! Publishes events to a Kafka topic.

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use hexrank_client::Event;
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::util::Timeout;

use super::connection::without_values;
use super::failure_log::FailureLog;
use super::{Kafka, ProducerFlags};
use crate::relay::{Message, Relay};

/// The server returns at most this many events for one request.
const BATCH_LEN: u32 = 1000;

/// Publishes events until the future is dropped.
pub async fn publish(kafka: &Kafka, flags: &ProducerFlags, relay: Relay) -> Result<()> {
    // With these settings the producer keeps messages in order, and retries for ever.
    let fixed = [("enable.idempotence", "true"), ("message.timeout.ms", "0")];
    let like_java = (flags.partitioner == "java").then_some(("partitioner", "murmur2_random"));
    let settings = kafka.settings(&[], &Vec::from_iter(fixed.into_iter().chain(like_java)))?;
    kafka.count_partitions(&settings).await?;
    let producer: FutureProducer<_> =
        settings.create_with_context(FailureLog::default()).map_err(without_values)?;
    let deliver = async |messages: &[Message]| {
        let key = |event| key(event, flags.key == "courier");
        let keys = Vec::from_iter(
            messages.iter().map(|message| message.event.as_ref().map_or("gap".to_owned(), key)),
        );
        let sends = keys.iter().zip(messages).map(|(key, Message { json, .. })| {
            producer.send(FutureRecord::to(kafka.topic()).key(key).payload(json), Timeout::Never)
        });
        let sent = try_join_all(sends).await.map(drop).map_err(|(error, _)| error);
        sent.with_context(|| format!("cannot publish to {}", kafka.topic()))
    };
    relay.run(BATCH_LEN, deliver).await
}

/// The key of an event's message: its area or its courier, or its type if it has neither.
fn key(event: &Event, by_courier: bool) -> String {
    let (area, courier) = (event.area_id.as_ref(), event.courier_id.as_ref());
    let id = if by_courier { courier.or(area) } else { area.or(courier) };
    id.map_or_else(|| event.kind.to_string(), |id| id.as_str().to_owned())
}
