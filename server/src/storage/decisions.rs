//! The log of decisions, kept short by snapshots. All slow work happens off the writer's thread.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use hexrank_persistence::{Disk, Entry, Error, Log, LogId, Purged, Snapshot};

use super::DECISIONS;
use crate::engine::{Engine, State, image};
use crate::fatal;
use crate::node::Node;
use crate::positions::Roster;

/// Each attempt on a full disk writes up to a segment, or a snapshot, before it fails.
const RETRY_LOG_AFTER: Duration = Duration::from_millis(250);
const RETRY_SNAPSHOT_AFTER: Duration = Duration::from_secs(5);

pub struct DecisionLog {
    log: Log,
    disk: Arc<dyn Disk>,
    node: Arc<Node>,
    roster: Arc<Roster>,
    progress: Progress,
    /// When the disk was last found full.
    full_at: Option<Instant>,
    snapshot: Option<Snapshotting>,
    snapshot_failed_at: Option<Instant>,
    /// Bytes logged since the spare segment was last seen to.
    unchecked_len: usize,
    chores: (Sender<Option<Purged>>, JoinHandle<()>),
}

pub(super) struct Progress {
    pub snapshot_index: u64,
    pub snapshot_len: usize,
    /// Bytes logged since that snapshot.
    pub logged_len: usize,
}

struct Snapshotting {
    index: u64,
    logged_len: usize,
    thread: JoinHandle<Result<usize, Error>>,
}

/// Roughly. Small entries are mostly headers, which must count toward the next snapshot too.
pub(super) fn stored_len(payload: &[u8]) -> usize {
    payload.len() + 64
}

impl DecisionLog {
    pub(super) fn new(
        log: Log,
        disk: Arc<dyn Disk>,
        node: Arc<Node>,
        roster: Arc<Roster>,
        progress: Progress,
    ) -> Self {
        let (sender, chores) = crossbeam_channel::bounded::<Option<Purged>>(16);
        let spare = log.spare();
        let thread = fatal::spawn("log chores", move || {
            for purged in [None].into_iter().chain(chores) {
                if let Err(error) = purged.map_or(Ok(()), Purged::delete) {
                    fatal::untrustworthy_disk(&error);
                }
                if let Err(error) = spare.prepare() {
                    tracing::warn!(%error, "the next log segment is not ready");
                }
            }
        });
        node.metrics.log_writable.set(1);
        Self {
            log,
            disk,
            node,
            roster,
            progress,
            full_at: None,
            snapshot: None,
            snapshot_failed_at: None,
            unchecked_len: 0,
            chores: (sender, thread),
        }
    }

    pub fn is_writable(&self) -> bool {
        self.full_at.is_none()
    }

    pub fn is_snapshotting(&self) -> bool {
        self.snapshot.is_some()
    }

    pub fn append(&mut self, payload: &[u8]) -> Result<(), Error> {
        let started = Instant::now();
        self.log.append(&[Entry::new(self.log.next_index(), DECISIONS, payload)])?;
        self.node.metrics.log_sync_seconds.observe(started.elapsed().as_secs_f64());
        self.node.metrics.log_bytes.inc_by(payload.len() as u64);
        let len = stored_len(payload);
        self.progress.logged_len += len;
        self.unchecked_len += len;
        Ok(())
    }

    /// False if the disk is full. Any other failure ends the process.
    pub fn try_append(&mut self, payload: &[u8]) -> bool {
        if self.is_writable() {
            match self.append(payload) {
                Ok(()) => {}
                Err(error @ Error::NoRoom { .. }) => {
                    tracing::error!(%error, "refusing decisions until the log can be written");
                    self.set_full(true);
                }
                Err(error) => fatal::untrustworthy_disk(&error),
            }
        }
        self.is_writable()
    }

    /// Does what is due between rounds. `engine` has applied every entry.
    pub fn maintain(&mut self, engine: &Engine) {
        if self.full_at.is_some_and(|since| since.elapsed() >= RETRY_LOG_AFTER) {
            self.set_full(self.log.spare().prepare().is_err());
            if self.is_writable() {
                tracing::info!("the log can be written again");
            }
        }
        if self.unchecked_len >= self.node.config.storage.segment_len() / 8 {
            self.unchecked_len = 0;
            // If the queue is full, so many reminders are waiting already.
            let _ = self.chores.0.try_send(None);
        }
        if let Some(finished) = self.snapshot.take_if(|it| it.thread.is_finished()) {
            self.adopt(finished);
        }
        // Twice the last snapshot, so that snapshots are at most a third of what is written.
        let enough = ((self.node.config.storage.snapshot_after_kb.get() as usize) << 10)
            .max(2 * self.progress.snapshot_len);
        let may_retry =
            self.snapshot_failed_at.is_none_or(|at| at.elapsed() >= RETRY_SNAPSHOT_AFTER);
        if self.progress.logged_len >= enough && may_retry && !self.is_snapshotting() {
            self.snapshot = Some(self.begin_snapshot(engine.state().clone()));
        }
    }

    /// Seals the log, and leaves a snapshot so that the next start has nothing to replay.
    pub fn close(mut self, engine: &Engine) -> Result<(), Error> {
        self.log.seal()?;
        if let Some(running) = self.snapshot.take() {
            self.adopt(running);
        }
        if self.progress.snapshot_index + 1 < self.log.next_index() {
            self.adopt(self.begin_snapshot(engine.state().clone()));
        }
        let (sender, thread) = self.chores;
        drop(sender);
        fatal::join(thread);
        Ok(())
    }

    fn set_full(&mut self, is_full: bool) {
        self.full_at = is_full.then(Instant::now);
        self.node.metrics.log_writable.set((!is_full).into());
    }

    fn begin_snapshot(&self, state: State) -> Snapshotting {
        let (disk, roster, index) =
            (self.disk.clone(), self.roster.clone(), self.log.next_index() - 1);
        let thread = fatal::spawn("snapshot", move || {
            let bytes = image::save(&state, &roster);
            drop(state);
            Snapshot::save(&*disk, LogId::new(index), &bytes).map(|()| bytes.len())
        });
        Snapshotting { index, logged_len: self.progress.logged_len, thread }
    }

    /// Waits for a snapshot, and lets go of the log that it covers.
    fn adopt(&mut self, Snapshotting { index, logged_len, thread }: Snapshotting) {
        match fatal::join(thread) {
            Ok(snapshot_len) => {
                tracing::info!(index, bytes = snapshot_len, "wrote a snapshot");
                self.node.metrics.snapshots.inc();
                let logged_len = self.progress.logged_len - logged_len;
                self.progress = Progress { snapshot_index: index, snapshot_len, logged_len };
                self.chores
                    .0
                    .send(Some(self.log.purge(index)))
                    .expect("the thread outlives its sender");
            }
            Err(error @ Error::NoRoom { .. }) => {
                tracing::warn!(%error, "cannot write a snapshot; the log keeps everything meanwhile");
                self.snapshot_failed_at = Some(Instant::now());
            }
            Err(error) => fatal::untrustworthy_disk(&error),
        }
    }
}
