//! Records pings, and whatever else changes a queue, in rotating files of JSON Lines that `replay` and
//! `rebuild` read. Each fleet has a folder of its own.
//!
//! Dispatch must never wait for the record. If the disk is slow or full, lines are left out of the
//! record and counted.

mod blanking;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use hexrank_protocol::{Fleet, Id, Timestamp};
use prometheus_client::metrics::counter::Counter;

pub use blanking::blank_out;

use crate::config::Record;
use crate::fatal;
use crate::input::recorded::Line;

/// At most this many lines wait to be written. That is about 60 MB, or seconds of a large fleet's
/// pings.
const MAX_WAITING: usize = 200_000;
const RETRY_AFTER: Duration = Duration::from_secs(1);
const PREFIX: &str = "pings-";
const EXTENSION: &str = ".jsonl";

pub struct Recorder {
    messages: Sender<Message>,
    waiting: Arc<AtomicUsize>,
    left_out: Counter,
}

enum Message {
    /// A fleet's name, and some of its lines.
    Lines(Id, Vec<Line>),
    /// The sender is dropped once all earlier lines have been written.
    Flush(Sender<()>),
    Stop,
}

struct RotatingFiles {
    folder: PathBuf,
    settings: Record,
    /// The file being written, and how many bytes it has. It is not kept open, since there may be
    /// thousands of fleets.
    current: Option<(PathBuf, usize)>,
    failed_at: Option<Instant>,
    /// The time of the last line. No later line has an earlier one, so that files can be merged by time.
    clock: Timestamp,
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
        let (messages, received) = crossbeam_channel::unbounded();
        let recorder = Self { messages, waiting: Arc::default(), left_out };
        let (waiting, left_out) = (recorder.waiting.clone(), recorder.left_out.clone());
        let run = move || write_batches(&folder, &settings, &received, &waiting, &left_out);
        Ok((recorder, fatal::spawn("recorder", run)))
    }

    pub fn record(&self, fleet: &Id, lines: Vec<Line>) {
        let count = lines.len();
        if self.waiting.fetch_add(count, Relaxed) >= MAX_WAITING
            || self.messages.send(Message::Lines(fleet.clone(), lines)).is_err()
        {
            self.waiting.fetch_sub(count, Relaxed);
            self.left_out.inc_by(count as u64);
        }
    }

    /// Waits until the lines so far are in the files.
    pub fn flush(&self) {
        let (sender, flushed) = crossbeam_channel::bounded(0);
        let _ = self.messages.send(Message::Flush(sender));
        let _ = flushed.recv();
    }

    /// The thread ends once it has written what it has been given.
    pub fn stop(&self) {
        let _ = self.messages.send(Message::Stop);
    }
}

fn write_batches(
    folder: &Path,
    settings: &Record,
    messages: &Receiver<Message>,
    waiting: &AtomicUsize,
    left_out: &Counter,
) {
    const BATCHES_PER_WRITE: usize = 1024;
    let (mut files, mut is_stopping) = (HashMap::new(), false);
    while !is_stopping && let Ok(first) = messages.recv() {
        let mut flushes = Vec::new();
        let mut by_fleet: HashMap<Id, Vec<Line>> = HashMap::new();
        for message in [first].into_iter().chain(messages.try_iter().take(BATCHES_PER_WRITE)) {
            match message {
                Message::Lines(fleet, lines) => by_fleet.entry(fleet).or_default().extend(lines),
                Message::Flush(sender) => flushes.push(sender),
                Message::Stop => is_stopping = true,
            }
        }
        for (fleet, mut lines) in by_fleet {
            let new_files = |fleet: &Id| RotatingFiles::new(folder, fleet, settings.clone());
            let written = files.entry(fleet).or_insert_with_key(new_files).write(&mut lines);
            left_out.inc_by((lines.len() - written) as u64);
            waiting.fetch_sub(lines.len(), Relaxed);
        }
    }
}

fn folder_of(root: &Path, fleet: &Id) -> PathBuf {
    match fleet.as_str() {
        Fleet::DEFAULT => root.to_owned(),
        name => root.join("fleets").join(name),
    }
}

/// Returns the fleet's recordings, in order.
pub fn files_of(root: &Path, fleet: &Id) -> io::Result<Vec<PathBuf>> {
    let folder = folder_of(root, fleet);
    let numbers = if folder.exists() { numbers_in(&folder)? } else { Vec::new() };
    Ok(numbers.into_iter().map(|number| numbered_file(&folder, number)).collect())
}

fn numbered_file(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{PREFIX}{number:010}{EXTENSION}"))
}

/// Returns the numbers of the folder's recordings, in order.
fn numbers_in(folder: &Path) -> io::Result<Vec<u64>> {
    let number = |entry: fs::DirEntry| {
        entry.file_name().to_str()?.strip_prefix(PREFIX)?.strip_suffix(EXTENSION)?.parse().ok()
    };
    let mut numbers: Vec<u64> = fs::read_dir(folder)?.flatten().filter_map(number).collect();
    // Somebody else's pings-2026.jsonl is not ours to change.
    numbers.retain(|number| numbered_file(folder, *number).exists());
    numbers.sort_unstable();
    Ok(numbers)
}

impl RotatingFiles {
    fn new(root: &Path, fleet: &Id, settings: Record) -> Self {
        let folder = folder_of(root, fleet);
        // If this fails, so does the first write, which says why.
        let _ = (folder != root).then(|| fs::create_dir_all(&folder));
        Self { folder, settings, current: None, failed_at: None, clock: Timestamp::from_unix_ms(0) }
    }

    /// Returns how many of the lines were written.
    fn write(&mut self, lines: &mut [Line]) -> usize {
        let mut written = 0;
        while written < lines.len() && self.failed_at.is_none_or(|at| at.elapsed() >= RETRY_AFTER) {
            match self.fill_file(&mut lines[written..]) {
                Ok(count) => (written, self.failed_at) = (written + count, None),
                Err(error) if self.failed_at.replace(Instant::now()).is_none() => {
                    tracing::warn!(%error, folder = %self.folder.display(), "cannot record pings");
                }
                Err(_) => {}
            }
        }
        written
    }

    /// Writes lines until the current file is full, and returns how many that was.
    fn fill_file(&mut self, lines: &mut [Line]) -> io::Result<usize> {
        let (path, len) = match self.current.take() {
            Some(current) => current,
            None => (self.next_file()?, 0),
        };
        let (mut text, full_len) = (Vec::new(), (self.settings.file_kb.get() as usize) << 10);
        let mut count = 0;
        for line in lines {
            self.clock = self.clock.max(line.recorded.at);
            line.recorded.at = self.clock;
            serde_json::to_writer(&mut text, line)?;
            text.push(b'\n');
            count += 1;
            if len + text.len() >= full_len {
                break;
            }
        }
        File::options().append(true).open(&path)?.write_all(&text)?;
        self.current = Some((path, len + text.len())).filter(|(_, len)| *len < full_len);
        Ok(count)
    }

    /// Files are numbered, not dated, so that their names keep their order whatever the clock does.
    fn next_file(&self) -> io::Result<PathBuf> {
        let (numbers, path) =
            (numbers_in(&self.folder)?, |number| numbered_file(&self.folder, number));
        let next = numbers.last().map_or(1, |last| last + 1);
        // A failed attempt leaves an empty file. Reusing it keeps a full disk from rotating out the
        // good ones.
        if let Some(last) = numbers
            .last()
            .filter(|last| fs::metadata(path(**last)).is_ok_and(|metadata| metadata.len() == 0))
        {
            return Ok(path(*last));
        }
        let surplus = (numbers.len() + 1).saturating_sub(self.settings.files.get().into());
        numbers[..surplus].iter().try_for_each(|number| fs::remove_file(path(*number)))?;
        File::create_new(path(next)).map(|_| path(next))
    }
}
