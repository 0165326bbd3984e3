//! Reads pings from a Kafka topic. An offset is committed only once the server has answered for its
//! message, so a crash repeats some pings and loses none. The server recognises a repeated ping as
//! a duplicate.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::StreamExt;
use hexrank_client::{Client, Error, Ping, PingResult};
use hexrank_server::input::PingParser;
use rdkafka::Message;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;

use super::{Kafka, without_values};
use crate::files::RowCounts;
use crate::ping_order::take_sendable;

const BATCH_LEN: usize = 4096;
const SEND_AGAIN_AFTER: Duration = Duration::from_millis(100);
const REPORT_EVERY: Duration = Duration::from_secs(60);

/// Sends the topic's pings to the server until the future is dropped. Dropping it commits the
/// offsets of the pings that have been answered.
pub async fn consume(
    kafka: &Kafka,
    group: &str,
    client: &Client,
    parser: &PingParser,
    counts: &mut RowCounts,
) -> Result<()> {
    let defaults = [
        ("auto.offset.reset", "earliest"),
        ("auto.commit.interval.ms", "1000"),
        ("session.timeout.ms", "10000"),
    ];
    let fixed = [
        ("group.id", group),
        ("enable.auto.commit", "true"),
        ("enable.auto.offset.store", "false"),
    ];
    let consumer: StreamConsumer =
        kafka.settings(&defaults, &fixed)?.create().map_err(without_values)?;
    consumer.subscribe(&[kafka.topic()])?;
    let (mut batches, mut reported_at) =
        (consumer.stream().ready_chunks(BATCH_LEN), Instant::now());
    while let Some(batch) = batches.next().await {
        let (mut messages, mut pings) = (Vec::new(), Vec::new());
        for message in batch {
            match message {
                Ok(message) => messages.push(message),
                Err(error @ KafkaError::MessageConsumptionFatal(_)) => return Err(error.into()),
                Err(error) => tracing::warn!(%error, "cannot read from Kafka; trying on"),
            }
        }
        let mut signs_of_life = Vec::new();
        for message in &messages {
            let row = parser.row(message.payload().unwrap_or_default());
            pings.extend(counts.accept_at(location(message), row.ping).map(|ping| (message, ping)));
            signs_of_life.extend(row.sign_of_life);
        }
        send(client, pings, counts).await?;
        client.ping_all(signs_of_life).await;
        for message in &messages {
            // It fails if the partition has gone to another consumer, who reads the message again.
            let _ = consumer.store_offset_from_message(message);
        }
        if reported_at.elapsed() >= REPORT_EVERY {
            tracing::info!("{counts}");
            (counts.shown, reported_at) = (0, Instant::now());
        }
    }
    Ok(())
}

fn location(message: &BorrowedMessage<'_>) -> impl std::fmt::Display {
    std::fmt::from_fn(|out| {
        write!(
            out,
            "{}: partition {}, offset {}",
            message.topic(),
            message.partition(),
            message.offset()
        )
    })
}

/// Sends the pings, and retries through any outage. It fails only if the server refuses the token.
async fn send(
    client: &Client,
    mut pings: Vec<(&BorrowedMessage<'_>, Ping)>,
    counts: &mut RowCounts,
) -> Result<()> {
    while !pings.is_empty() {
        let (sendable, mut again, mut last_error) = (take_sendable(&mut pings), Vec::new(), None);
        let results = client.ping_all(sendable.iter().map(|(_, ping)| ping.clone())).await;
        for ((message, ping), result) in sendable.into_iter().zip(results) {
            match result {
                Err(Error::Refused(refusal)) => return Err(refusal.into()),
                Ok(result) if result != PingResult::Busy => {
                    counts.count_at(location(message), result)
                }
                unsent => {
                    again.push((message, ping));
                    last_error = unsent.err().or(last_error);
                }
            }
        }
        last_error.inspect(|error| tracing::warn!(%error, "the server does not answer; trying on"));
        if !again.is_empty() {
            pings.splice(..0, again);
            tokio::time::sleep(SEND_AGAIN_AFTER).await;
        }
    }
    Ok(())
}
