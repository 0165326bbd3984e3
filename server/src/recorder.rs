//! Records pings as they arrive, in rotating files of JSON Lines that `replay` reads.
//!
//! Dispatch must never wait for the record. If the disk is slow or full, pings are left out of the
//! record and counted.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use hexrank_protocol::{BaseStatus, Id, Ping, Timestamp};
use prometheus_client::metrics::counter::Counter;
use serde::Serialize;

use crate::config::Record;
use crate::fatal;

/// At most this many pings wait to be written. That is about 30 MB, or seconds of a large fleet's
/// pings.
const MAX_WAITING: usize = 200_000;
const RETRY_AFTER: Duration = Duration::from_secs(1);
const PREFIX: &str = "pings-";
const EXTENSION: &str = ".jsonl";

pub struct Recorder {
    /// The pings to write. Sending `None` asks the thread to end.
    batches: Sender<Option<Vec<Ping>>>,
    waiting: Arc<AtomicUsize>,
    left_out: Counter,
}

struct RotatingFiles {
    folder: PathBuf,
    settings: Record,
    /// The file being written, and how many bytes it has.
    open: Option<(BufWriter<File>, usize)>,
    failed_at: Option<Instant>,
}

#[derive(Serialize)]
struct PingLine<'a> {
    courier_id: &'a Id,
    event_ts: Timestamp,
    #[serde(flatten)]
    position: Option<hexrank_protocol::Position>,
    #[serde(skip_serializing_if = "Option::is_none")]
    availability_status: Option<BaseStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    accuracy_m: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tags: Option<&'a [Id]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event_id: Option<&'a Id>,
}

impl Recorder {
    pub fn start(
        folder: PathBuf,
        settings: Record,
        left_out: Counter,
    ) -> io::Result<(Self, JoinHandle<()>)> {
        let unusable = |error| {
            io::Error::other(format!("cannot record pings in {}: {error}", folder.display()))
        };
        fs::create_dir_all(&folder).map_err(unusable)?;
        let (batches, received) = crossbeam_channel::unbounded();
        let recorder = Self { batches, waiting: Arc::default(), left_out };
        let (waiting, left_out) = (recorder.waiting.clone(), recorder.left_out.clone());
        let files = RotatingFiles { folder, settings, open: None, failed_at: None };
        Ok((recorder, fatal::spawn("recorder", move || files.run(&received, &waiting, &left_out))))
    }

    pub fn record(&self, pings: Vec<Ping>) {
        let count = pings.len();
        if self.waiting.fetch_add(count, Relaxed) >= MAX_WAITING
            || self.batches.send(Some(pings)).is_err()
        {
            self.waiting.fetch_sub(count, Relaxed);
            self.left_out.inc_by(count as u64);
        }
    }

    /// The thread ends once it has written what it has been given.
    pub fn stop(&self) {
        let _ = self.batches.send(None);
    }
}

impl RotatingFiles {
    fn run(
        mut self,
        batches: &Receiver<Option<Vec<Ping>>>,
        waiting: &AtomicUsize,
        left_out: &Counter,
    ) {
        while let Ok(Some(pings)) = batches.recv() {
            let is_backing_off = self.failed_at.is_some_and(|at| at.elapsed() < RETRY_AFTER);
            if is_backing_off
                || self
                    .write(&pings, batches.is_empty())
                    .inspect_err(|error| self.fail(error))
                    .is_err()
            {
                left_out.inc_by(pings.len() as u64);
            }
            waiting.fetch_sub(pings.len(), Relaxed);
        }
    }

    fn fail(&mut self, error: &io::Error) {
        self.open = None;
        if self.failed_at.replace(Instant::now()).is_none() {
            tracing::warn!(%error, folder = %self.folder.display(), "cannot record pings");
        }
    }

    fn write(&mut self, pings: &[Ping], must_flush: bool) -> io::Result<()> {
        let mut text = Vec::new();
        for ping in pings {
            let Ping {
                courier_id,
                event_ts,
                position,
                availability_status,
                accuracy_m,
                tags,
                event_id,
                ..
            } = ping;
            let line = PingLine {
                courier_id,
                event_ts: *event_ts,
                position: *position,
                availability_status: *availability_status,
                accuracy_m: *accuracy_m,
                tags: tags.as_deref(),
                event_id: event_id.as_ref(),
            };
            serde_json::to_writer(&mut text, &line)?;
            text.push(b'\n');
        }
        let (mut file, len) = match self.open.take() {
            Some(open) => open,
            None => (BufWriter::with_capacity(1 << 16, self.next_file()?), 0),
        };
        file.write_all(&text)?;
        let (len, full_len) = (len + text.len(), (self.settings.file_kb.get() as usize) << 10);
        if must_flush || len >= full_len {
            file.flush()?;
        }
        (self.open, self.failed_at) = ((len < full_len).then_some((file, len)), None);
        Ok(())
    }

    /// Files are numbered, not dated, so that their names keep their order whatever the clock does.
    fn next_file(&self) -> io::Result<File> {
        let number = |entry: fs::DirEntry| {
            entry.file_name().to_str()?.strip_prefix(PREFIX)?.strip_suffix(EXTENSION)?.parse().ok()
        };
        let path = |number: u64| self.folder.join(format!("{PREFIX}{number:010}{EXTENSION}"));
        let mut numbers: Vec<u64> =
            fs::read_dir(&self.folder)?.flatten().filter_map(number).collect();
        // Somebody else's pings-2026.jsonl is not ours to delete.
        numbers.retain(|number| path(*number).exists());
        numbers.sort_unstable();
        let next = numbers.last().map_or(1, |last| last + 1);
        // A failed attempt leaves an empty file. Reusing it keeps a full disk from rotating out the
        // good ones.
        if let Some(last) = numbers
            .last()
            .filter(|last| fs::metadata(path(**last)).is_ok_and(|metadata| metadata.len() == 0))
        {
            return File::create(path(*last));
        }
        let surplus = (numbers.len() + 1).saturating_sub(self.settings.files.get().into());
        numbers[..surplus].iter().try_for_each(|number| fs::remove_file(path(*number)))?;
        File::create_new(path(next))
    }
}
