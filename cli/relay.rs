//! Hands events on to Kafka or a webhook. The cursor is saved only once all events up to it have been
//! taken, so a crash repeats some events and loses none.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use hexrank_client::{AwaitEvents, Client, Error, Event, EventBatch, EventFilter};
use serde_json::json;

/// How long the server may hold a request for events. It is too short for the client to take it for
/// a stalled connection.
const WAIT: Duration = Duration::from_millis(400);

pub struct Relay {
    pub client: Client,
    pub filter: EventFilter,
    pub cursor_file: PathBuf,
    /// Where to start while there is no cursor file yet.
    pub after: Option<u64>,
}

/// The JSON of an event or, without an event, of a gap.
pub struct Message {
    pub event: Option<Event>,
    pub json: String,
}

impl Relay {
    /// Gives `deliver` up to `batch_len` messages at a time, until the future is dropped.
    pub async fn run(
        self,
        batch_len: u32,
        deliver: impl AsyncFn(&[Message]) -> Result<()>,
    ) -> Result<()> {
        let label = || self.cursor_file.display().to_string();
        let mut saved = self.read_cursor().with_context(label)?;
        loop {
            // The starting point is saved at once.
            let wait = if saved.is_some() { WAIT } else { Duration::ZERO };
            let ask = AwaitEvents::builder()
                .filter(self.filter.clone())
                .maybe_after(saved.or(self.after));
            let answer = self.client.call(ask.limit(batch_len).wait(wait).build()).await;
            let EventBatch { events, missed, cursor, .. } = match answer {
                Err(error @ Error::NotApplied(_)) => {
                    tracing::warn!(%error, "the server does not answer; trying on");
                    continue;
                }
                batch => batch?,
            };
            let gap = (missed > 0).then(|| {
                tracing::warn!(missed, "the server has dropped events that were not yet published");
                Message {
                    event: None,
                    json: json!({ "type": "gap", "missed": missed }).to_string(),
                }
            });
            let messages = events
                .into_iter()
                .map(|event| Message { json: json!(event).to_string(), event: Some(event) });
            deliver(&Vec::from_iter(gap.into_iter().chain(messages))).await?;
            if saved.replace(cursor) != Some(cursor) {
                self.save_cursor(cursor).with_context(label)?;
            }
        }
    }

    fn read_cursor(&self) -> Result<Option<u64>> {
        match std::fs::read_to_string(&self.cursor_file) {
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

    fn save_cursor(&self, cursor: u64) -> Result<()> {
        let path = &self.cursor_file;
        let mut file =
            tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))?;
        writeln!(file, "{cursor}")?;
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop)?)
    }
}
