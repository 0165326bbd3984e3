//! The log of decisions, kept short by snapshots. All slow work happens off the writer's thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::time::Instant;

use crossbeam_channel::Receiver;
use hexrank_engine::Tick;
use hexrank_engine::storage::LogEntry;
use hexrank_persistence::{Disk, Error, Log, LogId, Snapshot};

use super::{BackgroundTasks, SavedState, StateCopy, decisions_kind, new_entry};
use crate::config::Config;
use crate::fatal;
use crate::node::{BackupOf, Node};

/// Retries on a full disk are spaced out, since each writes up to a segment or a snapshot before it
/// fails.
const RETRY_LOG_AFTER_MS: Tick = 250;
const RETRY_SNAPSHOT_AFTER_MS: Tick = 5000;

pub struct DecisionLog {
    log: Log,
    disk: Arc<dyn Disk>,
    node: Arc<Node>,
    progress: Progress,
    /// When the disk was last found full.
    full_at: Option<Tick>,
    snapshot: Option<Snapshotting>,
    snapshot_failed_at: Option<Tick>,
    /// How many bytes have been logged since the spare segment was last prepared.
    unchecked_len: usize,
    /// The room on the disk at that time.
    free_bytes: Option<u64>,
    /// How many of the node's scrubs the last snapshot has followed.
    scrubs_covered: u64,
    background_tasks: BackgroundTasks,
}

#[derive(Default)]
pub struct Progress {
    pub snapshot_index: u64,
    pub snapshot_len: usize,
    /// How many bytes have been logged since the last snapshot.
    pub logged_len: usize,
}

impl Progress {
    /// A snapshot waits until the log is twice as long as the last one, so that snapshots are at
    /// most a third of what is written. On a disk that is filling, it comes as soon as it can free a
    /// segment, while there is still room to write it.
    pub fn wants_snapshot(&self, config: &Config, free_bytes: Option<u64>) -> bool {
        let (usual, segment_len) =
            ((config.storage.snapshot_after_kb.get() as usize) << 10, config.storage.segment_len());
        let needed = 2 * (self.logged_len + self.snapshot_len + segment_len) as u64;
        self.logged_len >= usual.max(2 * self.snapshot_len)
            || (self.logged_len >= segment_len && free_bytes.is_some_and(|free| free < needed))
    }
}

struct Snapshotting {
    index: u64,
    logged_len: usize,
    scrubs: u64,
    /// Receives the snapshot's length once it is written.
    outcome: Receiver<Result<usize, Error>>,
}

/// Estimates the bytes that an entry takes on disk. Small entries are mostly headers, which must
/// count toward the next snapshot too.
pub fn stored_len(payload: &[u8]) -> usize {
    payload.len() + 64
}

impl DecisionLog {
    pub fn new(
        log: Log,
        disk: Arc<dyn Disk>,
        node: Arc<Node>,
        progress: Progress,
        background_tasks: BackgroundTasks,
    ) -> Self {
        let mut decisions = Self {
            log,
            free_bytes: disk.free_bytes(),
            disk,
            node,
            progress,
            full_at: None,
            snapshot: None,
            snapshot_failed_at: None,
            unchecked_len: 0,
            scrubs_covered: 0,
            background_tasks,
        };
        decisions.prepare_spare();
        // A crash may have come between a snapshot and its purge.
        decisions.purge();
        decisions
    }

    pub fn is_writable(&self) -> bool {
        self.full_at.is_none()
    }

    /// Whether a snapshot or a backup is reading couriers' ids.
    pub fn is_reading_roster(&self) -> bool {
        self.snapshot.is_some() || self.node.backups.is_making()
    }

    pub fn append(&mut self, entry: &LogEntry) -> Result<(), Error> {
        let started = Instant::now();
        let (index, payload) = (self.log.next_index(), entry.bytes());
        self.log.append(&[new_entry(index, decisions_kind(entry.format()), payload)])?;
        self.node.logged_through.store(index, Release);
        self.node.metrics.log_sync_seconds.observe(started.elapsed().as_secs_f64());
        self.node.metrics.log_bytes.inc_by(payload.len() as u64);
        let len = stored_len(payload);
        self.progress.logged_len += len;
        self.unchecked_len += len;
        Ok(())
    }

    /// Appends an entry, and returns false if the disk is full. Any other failure ends the process.
    pub fn try_append(&mut self, entry: &LogEntry) -> bool {
        if self.is_writable() {
            match self.append(entry) {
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

    /// Does what is due between rounds. `copy_state` must give a state that has applied every entry.
    pub fn maintain(&mut self, copy_state: impl Fn() -> StateCopy) {
        let now = self.node.clock.tick();
        if self.full_at.is_some_and(|since| now - since >= RETRY_LOG_AFTER_MS) {
            self.set_full(self.log.spare().prepare().is_err());
            if self.is_writable() {
                tracing::info!("the log can be written again");
            }
        }
        if self.unchecked_len >= self.node.config.storage.segment_len() / 8 {
            (self.unchecked_len, self.free_bytes) = (0, self.disk.free_bytes());
            self.prepare_spare();
        }
        if let Some(finished) = self.snapshot.take_if(|snapshot| !snapshot.outcome.is_empty()) {
            self.adopt(finished);
        }
        if let Some(of) = self.node.backups.begin() {
            self.make_backup(of, copy_state());
        }
        let may_retry =
            self.snapshot_failed_at.is_none_or(|at| now - at >= RETRY_SNAPSHOT_AFTER_MS);
        let is_wanted = self.progress.wants_snapshot(&self.node.config, self.free_bytes)
            || self.has_traces_of_erased();
        if is_wanted && may_retry && self.snapshot.is_none() && self.node.scrubs.allow_snapshot() {
            let (snapshot, write) = self.plan_snapshot(copy_state());
            self.background_tasks.snapshots.push(write);
            self.snapshot = Some(snapshot);
        }
    }

    /// Seals the log, and leaves a snapshot so that the next start has nothing to replay.
    pub fn close(mut self, copy_state: impl Fn() -> StateCopy) -> Result<(), Error> {
        self.log.seal()?;
        if let Some(running) = self.snapshot.take() {
            self.adopt(running);
        }
        if self.progress.snapshot_index + 1 < self.log.next_index()
            && self.node.scrubs.allow_snapshot()
        {
            let (snapshot, write) = self.plan_snapshot(copy_state());
            write();
            self.adopt(snapshot);
        }
        // The snapshot may have begun a segment.
        self.log.seal()
    }

    fn has_traces_of_erased(&self) -> bool {
        self.node.scrubs.requested() > self.scrubs_covered
    }

    /// Lets go of the log that the last snapshot covers.
    fn purge(&mut self) {
        let (purged, node, scrubs) =
            (self.log.purge(self.progress.snapshot_index), self.node.clone(), self.scrubs_covered);
        self.background_tasks.segments.push(move || {
            purged.delete().unwrap_or_else(|error| fatal::untrustworthy_disk(&error));
            node.scrubs.note_finished(scrubs);
        });
    }

    fn set_full(&mut self, is_full: bool) {
        self.full_at = is_full.then(|| self.node.clock.tick());
        self.node.set_log_writable(!is_full);
    }

    fn prepare_spare(&self) {
        let spare = self.log.spare();
        if self.background_tasks.segments.is_empty() {
            self.background_tasks.segments.push(move || {
                if let Err(error) = spare.prepare() {
                    tracing::warn!(%error, "the next log segment is not ready");
                }
            });
        }
    }

    fn make_backup(&self, of: BackupOf, state: StateCopy) {
        let (node, index) = (self.node.clone(), self.log.next_index() - 1);
        let make = move || node.backups.finish(state.into_backup(of, index));
        self.background_tasks.snapshots.push(make);
    }

    fn plan_snapshot(&mut self, state: StateCopy) -> (Snapshotting, impl FnOnce() + Send + use<>) {
        // Without room for a new segment the snapshot is still worth trying, since it frees some.
        let ended = self.has_traces_of_erased().then(|| self.log.end_segment());
        let scrubs = match ended {
            Some(Ok(())) => self.node.scrubs.requested(),
            Some(Err(Error::NoRoom { .. })) => {
                self.snapshot_failed_at = Some(self.node.clock.tick());
                self.scrubs_covered
            }
            Some(Err(error)) => fatal::untrustworthy_disk(&error),
            None => self.scrubs_covered,
        };
        let (disk, index) = (self.disk.clone(), self.log.next_index() - 1);
        let (report, outcome) = crossbeam_channel::bounded(1);
        let write = move || {
            let SavedState { format, bytes } = state.save();
            drop(state);
            let saved =
                Snapshot::save_in_format(&*disk, format.number(), LogId::new(index), &bytes);
            // The writer is gone only if it has failed.
            let _ = report.send(saved.map(|()| bytes.len()));
        };
        (Snapshotting { index, logged_len: self.progress.logged_len, scrubs, outcome }, write)
    }

    /// Waits for a snapshot, and lets go of the log that it covers.
    fn adopt(&mut self, Snapshotting { index, logged_len, scrubs, outcome }: Snapshotting) {
        match outcome.recv().expect("every background task is run") {
            Ok(snapshot_len) => {
                tracing::info!(index, bytes = snapshot_len, "wrote a snapshot");
                self.node.metrics.snapshots.inc();
                let logged_len = self.progress.logged_len - logged_len;
                self.progress = Progress { snapshot_index: index, snapshot_len, logged_len };
                self.scrubs_covered = scrubs;
                self.purge();
            }
            Err(error @ Error::NoRoom { .. }) => {
                tracing::warn!(%error, "cannot write a snapshot; the log keeps everything meanwhile");
                self.snapshot_failed_at = Some(self.node.clock.tick());
            }
            Err(error) => fatal::untrustworthy_disk(&error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_comes_early_only_if_the_disk_is_filling_and_it_can_free_a_segment() {
        let config = Config::from_toml("").unwrap();
        let is_wanted = |(logged_mb, free_mb): (usize, u64)| {
            let progress = Progress { logged_len: logged_mb << 20, ..Progress::default() };
            progress.wants_snapshot(&config, Some(free_mb << 20))
        };
        assert_eq!(
            [(127, 1000), (128, 1000), (9, 30), (7, 1)].map(is_wanted),
            [false, true, true, false]
        );
    }
}
