//! Rebuilds the engines' state from a snapshot and the log that follows it.

use std::sync::Arc;

use hexrank_engine::Scrubber;
use hexrank_engine::storage::Format;
use hexrank_persistence::{Disk, Error, Log, LogScan, Snapshot};
use hexrank_protocol::Id;

use super::decision_log::{Progress, stored_len};
use super::snapshot::load_new_engines;
use super::{
    BLANK, DECISION_LOG, Engines, HARD_STATE_LOG, MEMBERS, POSITION_LOG, decisions_format, payload,
    unreadable,
};
use crate::config::Config;

/// The engines' state, as far as the files have been read.
pub struct LoadedState {
    pub engines: Engines,
    pub progress: Progress,
    /// Whether a cluster's leader made any of the decisions.
    pub is_replicated: bool,
    /// The scrubs in the log, by fleet. No snapshot has followed them, so files may still have traces.
    pub scrubs: Vec<(Id, Scrubber)>,
}

impl LoadedState {
    pub fn new(snapshot: Option<Snapshot>) -> Result<Self, Error> {
        let mut progress = Progress::default();
        let is_replicated =
            snapshot.as_ref().is_some_and(|snapshot| snapshot.last_entry().term > 0);
        let engines = snapshot.map_or_else(
            || Ok(Engines::default()),
            |snapshot| {
                progress.snapshot_index = snapshot.last_entry().index;
                progress.snapshot_len = snapshot.state().len();
                let has_members = snapshot.last_entry().leader != 0;
                let bytes =
                    if has_members { split_members(&snapshot)?.1 } else { snapshot.state() };
                load_new_engines(format_of(&snapshot)?, bytes)
                    .map_err(|cause| snapshot.damaged(cause.to_string()))
            },
        )?;
        Ok(Self { engines, progress, is_replicated, scrubs: Vec::new() })
    }

    /// Loads a single server's folder. Returns the state, the log of decisions and the log of
    /// positions.
    pub fn single(disk: &Arc<dyn Disk>) -> Result<(Self, LogScan, LogScan), Error> {
        let mut loaded = Self::new(Snapshot::load(&**disk)?)?;
        let scan = |name| LogScan::take(disk.clone(), name, 0)?.into_sound();
        let (decisions, position_log) = (scan(DECISION_LOG)?, scan(POSITION_LOG)?);
        if decisions.is_absent() && (loaded.needed_from() > 1 || !position_log.is_absent()) {
            return Err(missing(&**disk, DECISION_LOG));
        }
        loaded.replay(&decisions)?;
        if loaded.is_replicated {
            return Err(missing(&**disk, HARD_STATE_LOG));
        }
        Ok((loaded, decisions, position_log))
    }

    /// Returns the index of the first entry that the snapshot does not cover.
    pub fn needed_from(&self) -> u64 {
        self.progress.snapshot_index.saturating_add(1)
    }

    pub fn replay(&mut self, log: &LogScan) -> Result<(), Error> {
        log.read(self.needed_from(), |entry| {
            self.progress.logged_len += stored_len(entry.payload);
            self.is_replicated |= entry.term > 0;
            if [BLANK, MEMBERS].contains(&entry.kind) {
                return Ok(());
            }
            let format = decisions_format(entry.kind).ok_or_else(|| unreadable(&entry))?;
            let replayed = self.engines.replay(format, payload(&entry, entry.kind)?);
            self.scrubs.extend(replayed.map_err(|error| error.to_string())?);
            Ok(())
        })
    }
}

pub fn format_of(snapshot: &Snapshot) -> Result<Format, Error> {
    let unknown = || snapshot.damaged(format!("there is no format {}", snapshot.format()));
    Format::from_number(snapshot.format()).ok_or_else(unknown)
}

/// A cluster's snapshot has its list of nodes before the state, after a `u32` length.
pub fn split_members(snapshot: &Snapshot) -> Result<(&[u8], &[u8]), Error> {
    let parts = snapshot.state().split_first_chunk();
    let parts =
        parts.and_then(|(len, rest)| rest.split_at_checked(u32::from_le_bytes(*len) as usize));
    parts.ok_or_else(|| snapshot.damaged("its list of nodes is cut short".to_owned()))
}

pub fn missing(disk: &dyn Disk, log: &str) -> Error {
    Error::Missing { path: disk.path(&format!("{log}-*.log")) }
}

pub fn resume(scan: LogScan, config: &Config) -> Result<Log, Error> {
    if let Some(tear) = scan.tear() {
        tracing::warn!(
            file = %tear.path.display(),
            offset = tear.bytes.start,
            bytes = tear.bytes.len(),
            "dropped a torn write from the end of the log"
        );
    }
    Log::resume(scan, config.storage.segment_len())
}
