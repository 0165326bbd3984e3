//! Reads pings from a Kafka topic. An offset is committed only once the server has answered for its
//! message, so a crash repeats some pings and loses none. The server recognises a repeated ping as
//! a duplicate.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use hexrank_client::{Client, Error, Ping, PingResult};
use hexrank_server::input::PingParser;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use tokio::time::{Instant, timeout_at};

use super::connection::{ASK_TIMEOUT, without_values};
use super::failure_log::{FailureLog, LoggingConsumer};
use super::health::Health;
use super::{ConsumerFlags, Kafka};
use crate::files::RowCounts;
use crate::ping_order::take_sendable;

const BATCH_LEN: usize = 4096;
const SEND_AGAIN_AFTER: Duration = Duration::from_millis(100);
const REPORT_EVERY: Duration = Duration::from_secs(60);
/// A new group that finds no sound ping within this time of its first message has the wrong topic.
const FIRST_PING_WITHIN: Duration = Duration::from_secs(10);

/// Sends the topic's pings to the server until the future is dropped. Dropping it commits the
/// offsets of the pings that have been answered.
pub async fn consume(
    kafka: &Kafka,
    flags: &ConsumerFlags,
    client: &Client,
    parser: &PingParser,
    counts: &mut RowCounts,
) -> Result<()> {
    let (topic, health) = (kafka.topic(), Health::default());
    let settings = settings(kafka, &flags.group)?;
    if let Some(address) = &flags.http {
        health.serve(address).await.with_context(|| format!("cannot listen on {address}"))?;
    }
    let partitions = kafka.count_partitions(&settings).await?;
    let consumer: Arc<LoggingConsumer> =
        Arc::new(settings.create_with_context(FailureLog::default()).map_err(without_values)?);
    consumer.subscribe(&[topic])?;
    if flags.http.is_some() {
        health.watch_lag(&consumer, &settings);
    }

    // A new group commits nothing before its first sound ping, so that a wrong start loses no message.
    let (mut has_begun, mut gives_up_at) = (false, None);
    let (mut batches, mut answered) = (consumer.stream().ready_chunks(BATCH_LEN), BTreeMap::new());
    let mut reported_at = Instant::now();
    loop {
        let batch = match gives_up_at {
            None => batches.next().await,
            Some(at) => timeout_at(at, batches.next()).await.unwrap_or(Some(Vec::new())),
        };
        let messages = readable(batch.unwrap_or_default(), consumer.context())?;
        deliver(&messages, client, parser, counts, &health).await?;
        answered.extend(messages.iter().map(|message| (message.partition(), message.offset())));

        has_begun |= counts.has_sound_row();
        if !has_begun && gives_up_at.is_none() && !answered.is_empty() {
            has_begun = has_committed(&consumer, topic, partitions).await?;
            gives_up_at = Some(Instant::now() + FIRST_PING_WITHIN);
        }
        if has_begun {
            gives_up_at = None;
            for (partition, offset) in std::mem::take(&mut answered) {
                // It fails if the partition has gone to another consumer, who reads the message again.
                let _ = consumer.store_offset(topic, partition, offset);
            }
        } else if gives_up_at.is_some_and(|at| Instant::now() >= at) {
            bail!(
                "no message of the topic {topic:?} is a sound ping ({counts}); none was committed"
            );
        }
        if reported_at.elapsed() >= REPORT_EVERY {
            tracing::info!("{counts}");
            (counts.shown, reported_at) = (0, Instant::now());
        }
    }
}

fn settings(kafka: &Kafka, group: &str) -> Result<ClientConfig> {
    let defaults = [
        ("auto.offset.reset", "earliest"),
        ("auto.commit.interval.ms", "1000"),
        ("allow.auto.create.topics", "false"),
    ];
    let fixed = [
        ("group.id", group),
        ("enable.auto.commit", "true"),
        ("enable.auto.offset.store", "false"),
    ];
    let mut settings = kafka.settings(&defaults, &fixed)?;
    // Under the newer protocol the broker chooses this time, and librdkafka refuses the setting.
    let is_classic =
        !settings.get("group.protocol").is_some_and(|name| name.eq_ignore_ascii_case("consumer"));
    if is_classic && settings.get("session.timeout.ms").is_none() {
        settings.set("session.timeout.ms", "10000");
    }
    Ok(settings)
}

/// Returns the messages. It fails on an error that no wait would end, and passes over the others.
fn readable<'a>(
    batch: Vec<KafkaResult<BorrowedMessage<'a>>>,
    log: &FailureLog,
) -> Result<Vec<BorrowedMessage<'a>>> {
    let mut messages = Vec::new();
    for message in batch {
        match message {
            Ok(message) => messages.push(message),
            Err(
                error @ (KafkaError::MessageConsumptionFatal(_)
                | KafkaError::MessageConsumption(
                    RDKafkaErrorCode::BadCompression
                    | RDKafkaErrorCode::NotImplemented
                    | RDKafkaErrorCode::GroupAuthorizationFailed
                    | RDKafkaErrorCode::TopicAuthorizationFailed,
                )),
            ) => return Err(error).context("cannot read from Kafka"),
            Err(error) => log.warn(&error, &error.to_string()),
        }
    }
    Ok(messages)
}

/// Whether the group has read this topic before. If Kafka does not say, it is taken to have.
async fn has_committed(
    consumer: &Arc<LoggingConsumer>,
    topic: &str,
    partitions: i32,
) -> Result<bool> {
    let (consumer, mut all) = (consumer.clone(), TopicPartitionList::new());
    all.add_partition_range(topic, 0, partitions - 1);
    let committed =
        tokio::task::spawn_blocking(move || consumer.committed_offsets(all, 5 * ASK_TIMEOUT))
            .await?;
    let has_offset = |all: TopicPartitionList| {
        all.elements().iter().any(|one| matches!(one.offset(), Offset::Offset(_)))
    };
    Ok(committed.ok().is_none_or(has_offset))
}

async fn deliver(
    messages: &[BorrowedMessage<'_>],
    client: &Client,
    parser: &PingParser,
    counts: &mut RowCounts,
    health: &Health,
) -> Result<()> {
    let (mut pings, mut signs_of_life) = (Vec::new(), Vec::new());
    for message in messages {
        let row = parser.row(message.payload().unwrap_or_default());
        pings.extend(counts.accept_at(location(message), row.ping).map(|ping| (message, ping)));
        signs_of_life.extend(row.sign_of_life);
    }
    health.note_sending();
    send(client, pings, counts).await?;
    client.ping_all(signs_of_life).await;
    health.note_answered(counts);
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
