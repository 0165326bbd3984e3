//! Publishes events to a Kafka topic. The cursor is saved only once Kafka has all events up to it,
//! so a crash repeats some events and loses none.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use hexrank_client::{AwaitEvents, Client, Error, Event, EventBatch, EventFilter};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::util::Timeout;
use serde_json::json;

use super::{Kafka, without_values};

/// How long the server may hold a request for events. It is too short for the client to take it for
/// a stalled connection.
const WAIT: Duration = Duration::from_millis(400);
/// The server returns at most this many events for one request.
const BATCH_LEN: u32 = 1000;

/// Publishes events until the future is dropped. It starts from the cursor file, or from `after` if
/// there is no such file yet.
pub async fn publish(
    kafka: &Kafka,
    client: &Client,
    filter: EventFilter,
    cursor_file: &Path,
    after: Option<u64>,
    by_courier: bool,
) -> Result<()> {
    // With these settings the producer keeps messages in order, and retries for ever.
    let fixed = [("enable.idempotence", "true"), ("message.timeout.ms", "0")];
    let producer: FutureProducer = kafka.settings(&[], &fixed)?.create().map_err(without_values)?;
    let mut saved = read_cursor(cursor_file).with_context(|| cursor_file.display().to_string())?;
    loop {
        // The starting point is saved at once.
        let wait = if saved.is_some() { WAIT } else { Duration::ZERO };
        let ask = AwaitEvents::builder()
            .filter(filter.clone())
            .maybe_after(saved.or(after))
            .limit(BATCH_LEN)
            .wait(wait);
        let EventBatch { events, missed, cursor, .. } = match client.call(ask.build()).await {
            Err(error @ Error::NotApplied(_)) => {
                tracing::warn!(%error, "the server does not answer; trying on");
                continue;
            }
            batch => batch?,
        };
        let gap = (missed > 0).then(|| {
            tracing::warn!(missed, "the server has dropped events that were not yet published");
            ("gap".to_owned(), json!({ "type": "gap", "missed": missed }).to_string())
        });
        let messages =
            Vec::from_iter(gap.into_iter().chain(
                events.iter().map(|event| (key(event, by_courier), json!(event).to_string())),
            ));
        let sends = messages.iter().map(|(key, json)| {
            producer.send(FutureRecord::to(kafka.topic()).key(key).payload(json), Timeout::Never)
        });
        try_join_all(sends)
            .await
            .map_err(|(error, _)| error)
            .with_context(|| format!("cannot publish to {}", kafka.topic()))?;
        if saved.replace(cursor) != Some(cursor) {
            save_cursor(cursor_file, cursor).with_context(|| cursor_file.display().to_string())?;
        }
    }
}

/// The key of an event's message: its area or its courier, or its type if it has neither.
fn key(event: &Event, by_courier: bool) -> String {
    let (area, courier) = (event.area_id.as_ref(), event.courier_id.as_ref());
    let id = if by_courier { courier.or(area) } else { area.or(courier) };
    id.map_or_else(|| event.kind.to_string(), |id| id.as_str().to_owned())
}

fn read_cursor(path: &Path) -> Result<Option<u64>> {
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => Ok(Some(
            text?
                .trim_start_matches('\u{feff}')
                .trim()
                .parse()
                .context("it must hold an event's number")?,
        )),
    }
}

fn save_cursor(path: &Path, cursor: u64) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))?;
    writeln!(file, "{cursor}")?;
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}
