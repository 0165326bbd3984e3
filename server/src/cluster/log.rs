//! Our log as openraft's log store. What no snapshot covers is in memory too, and is read from there.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::time::Instant;

use borsh::{BorshDeserialize, BorshSerialize};
use hexrank_persistence::{Disk, Entry, Error, Log, LogId, LogScan};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogState, RaftLogReader};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::records::{RaftEntry, RaftId, RaftVote, StoredEntry, Vote, encode, our_id, raft_id};
use super::{Types, off_thread};
use crate::config::Config;
use crate::node::{Leadership, Node};
use crate::storage;
use crate::storage::{DECISION_LOG, HARD_STATE, HARD_STATE_LOG, stored_len};

const HARD_STATE_SEGMENT_LEN: usize = 64 << 10;
/// One message to a follower takes no more entries once it is this long.
const BATCH_LEN: usize = 4 << 20;

/// What a node must remember besides its log, in storage format 1. The last one in its own log is
/// the current one.
#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct HardState {
    pub node_id: u64,
    /// The id is random, so that two clusters never take each other's entries.
    pub cluster_id: u128,
    /// The node stands for no election until it has the entry of this index. An earlier list of
    /// nodes may have a former node of the same id as the only voter, and this node would then
    /// elect itself.
    pub electable_from: u64,
    vote: Option<Vote>,
    /// The last entry that has been purged from the log, which a snapshot covers.
    pub purged: Option<LogId>,
    /// The log of decisions is being replaced by an empty one that starts here.
    restarts_at: Option<u64>,
}

pub struct LogFiles {
    node: Arc<Node>,
    disk: Arc<dyn Disk>,
    entries: Log,
    hard_state_log: Log,
    hard_state: HardState,
    /// How many bytes have been logged since the spare segment was last prepared.
    unchecked_len: usize,
}

type DiskTask = Box<dyn FnOnce(&mut LogFiles) + Send>;

#[derive(Clone)]
pub struct LogStore {
    node: Arc<Node>,
    cache: Arc<Mutex<Cache>>,
    /// These tasks are run in order. openraft has at most one for each entry in flight.
    tasks: mpsc::UnboundedSender<DiskTask>,
}

struct Cache {
    entries: VecDeque<RaftEntry>,
    vote: Option<RaftVote>,
    purged: Option<RaftId>,
}

impl Cache {
    fn last_id(&self) -> Option<RaftId> {
        self.entries.back().map(|entry| entry.log_id).or(self.purged)
    }
}

impl HardState {
    pub fn new(node_id: u64, cluster_id: u128, purged: Option<LogId>, electable_from: u64) -> Self {
        Self { node_id, cluster_id, purged, electable_from, ..Self::default() }
    }

    /// Returns `None` if the folder is not yet a cluster's.
    pub fn load(disk: &Arc<dyn Disk>) -> Result<Option<Self>, Error> {
        let (log, mut last) = (LogScan::take(disk.clone(), HARD_STATE_LOG, 0)?.into_sound()?, None);
        log.read(log.indexes().start, |entry| {
            last = Some(
                borsh::from_slice(storage::payload(&entry, HARD_STATE)?)
                    .map_err(|error| error.to_string())?,
            );
            Ok(())
        })?;
        Ok(last)
    }
}

impl LogFiles {
    /// Makes the folder a cluster's. Any log of decisions that it has goes on.
    pub fn create(
        node: Arc<Node>,
        disk: Arc<dyn Disk>,
        hard_state: HardState,
    ) -> Result<Self, Error> {
        let entries = storage::resume(LogScan::take(disk.clone(), DECISION_LOG, 0)?, &node.config)?;
        let mut files = Self::new(node, disk, entries, hard_state)?;
        files.save_hard_state()?;
        storage::delete_log(&*files.disk, storage::POSITION_LOG).map(|()| files)
    }

    pub fn open(
        node: Arc<Node>,
        disk: Arc<dyn Disk>,
        hard_state: HardState,
    ) -> Result<Self, Error> {
        let entries = match hard_state.restarts_at {
            Some(index) => empty_log(&node.config, &disk, index)?,
            None => match LogScan::take(disk.clone(), DECISION_LOG, 0)? {
                scan if scan.is_absent() => return Err(storage::missing(&*disk, DECISION_LOG)),
                scan => storage::resume(scan, &node.config)?,
            },
        };
        let mut files = Self::new(node, disk, entries, hard_state)?;
        files
            .hard_state
            .restarts_at
            .take()
            .map_or(Ok(()), |_| files.save_hard_state())
            .map(|()| files)
    }

    fn new(
        node: Arc<Node>,
        disk: Arc<dyn Disk>,
        entries: Log,
        hard_state: HardState,
    ) -> Result<Self, Error> {
        let hard_state_log = Log::open(disk.clone(), HARD_STATE_LOG, HARD_STATE_SEGMENT_LEN)?;
        Ok(Self { node, disk, entries, hard_state_log, hard_state, unchecked_len: usize::MAX })
    }

    pub fn hard_state(&self) -> &HardState {
        &self.hard_state
    }

    /// Reads the entries that no snapshot covers.
    pub fn read(&self) -> Result<VecDeque<RaftEntry>, Error> {
        let mut entries = VecDeque::new();
        let from =
            self.hard_state.purged.map_or(self.entries.first_index(), |purged| purged.index + 1);
        self.entries.read(from, |entry| {
            let (mut id, payload) =
                (LogId::new(entry.index), storage::payload(&entry, entry.kind)?.to_vec());
            (id.term, id.leader) = (entry.term, entry.leader);
            entries.push_back(
                StoredEntry { id, kind: entry.kind, payload }
                    .into_raft()
                    .map_err(|error| error.to_string())?,
            );
            Ok(())
        })?;
        Ok(entries)
    }

    /// A vote that was given must never be taken for a torn write, so the log is sealed each time.
    fn save_hard_state(&mut self) -> Result<(), Error> {
        let index = self.hard_state_log.next_index();
        self.hard_state_log.append(&[Entry::new(index, HARD_STATE, &encode(&self.hard_state))])?;
        self.hard_state_log.seal()?;
        self.hard_state_log.purge(index - 1).delete()
    }

    fn append(&mut self, records: &[StoredEntry]) -> Result<(), Error> {
        let entries = Vec::from_iter(records.iter().map(|StoredEntry { id, kind, payload }| {
            let mut entry = storage::new_entry(id.index, *kind, payload);
            (entry.term, entry.leader) = (id.term, id.leader);
            entry
        }));
        let Some(first) = entries.first() else { return Ok(()) };
        if first.index != self.entries.next_index() {
            self.restart_at(first.index)?;
        }
        let started = Instant::now();
        self.entries.append(&entries)?;
        let len: usize = records.iter().map(|record| record.payload.len()).sum();
        self.node.metrics.log_sync_seconds.observe(started.elapsed().as_secs_f64());
        self.node.metrics.log_bytes.inc_by(len as u64);
        self.unchecked_len = self.unchecked_len.saturating_add(stored_len(&[]) + len);
        Ok(())
    }

    fn purge(&mut self, through: LogId) -> Result<(), Error> {
        self.hard_state.purged = Some(through);
        if through.index >= self.entries.next_index() {
            return self.restart_at(through.index + 1);
        }
        self.save_hard_state()?;
        self.entries.purge(through.index).delete()
    }

    /// Replaces the log with an empty one that starts at `index`. The hard state records this
    /// meanwhile, since a log with a hole would be taken for damage.
    fn restart_at(&mut self, index: u64) -> Result<(), Error> {
        self.hard_state.restarts_at = Some(index);
        self.save_hard_state()?;
        (self.entries, self.hard_state.restarts_at) =
            (empty_log(&self.node.config, &self.disk, index)?, None);
        self.save_hard_state()
    }

    async fn work(mut self, mut tasks: mpsc::UnboundedReceiver<DiskTask>) {
        let mut preparing: Option<tokio::task::JoinHandle<_>> = None;
        while let Some(task) = tasks.recv().await {
            if self.unchecked_len >= self.node.config.storage.segment_len() / 8
                && preparing.as_ref().is_none_or(|task| task.is_finished())
            {
                let spare = self.entries.spare();
                // An error is ignored here, since the append that needs the segment will meet it
                // again.
                (self.unchecked_len, preparing) =
                    (0, Some(tokio::spawn(off_thread(move || spare.prepare()))));
            }
            self = off_thread(move || {
                task(&mut self);
                self
            })
            .await;
        }
    }
}

fn decisions(entry: &RaftEntry) -> &[u8] {
    if let EntryPayload::Normal(round) = &entry.payload { &round.bytes } else { &[] }
}

fn empty_log(config: &Config, disk: &Arc<dyn Disk>, first_index: u64) -> Result<Log, Error> {
    storage::delete_log(&**disk, DECISION_LOG)?;
    Log::create(disk.clone(), DECISION_LOG, config.storage.segment_len(), first_index)
}

impl LogStore {
    pub fn last_index(&self) -> u64 {
        self.cache.lock().last_id().map_or(0, |id| id.index)
    }

    /// Starts the task that writes the files. `entries` must be those that `files` holds.
    pub fn start(files: LogFiles, entries: VecDeque<RaftEntry>) -> Self {
        let HardState { vote, purged, .. } = files.hard_state;
        let cache = Cache { entries, vote: vote.map(Into::into), purged: purged.map(raft_id) };
        let ((tasks, queue), node) = (mpsc::unbounded_channel(), files.node.clone());
        tokio::spawn(files.work(queue));
        Self { node, cache: Arc::new(Mutex::new(cache)), tasks }
    }

    /// Returns the last entry to purge, so that `kept_len` bytes of the entries that a snapshot
    /// covers stay.
    pub fn purgeable(&self, snapshot_index: u64, kept_len: usize) -> Option<u64> {
        let (Cache { entries, .. }, mut len) = (&*self.cache.lock(), 0);
        let mut covered =
            entries.iter().rev().skip_while(|entry| entry.log_id.index > snapshot_index);
        let is_too_much = |entry: &&RaftEntry| {
            len += stored_len(decisions(entry));
            len > kept_len
        };
        covered.find(is_too_much).map(|entry| entry.log_id.index)
    }

    /// Ends the present segment, and returns the index of its last entry.
    pub async fn end_segment(&self) -> io::Result<u64> {
        self.write(|files| match files.entries.end_segment() {
            Err(error) if !matches!(error, Error::NoRoom { .. }) => {
                crate::fatal::untrustworthy_disk(&error)
            }
            ended => ended.map(|()| files.entries.next_index().saturating_sub(1)),
        })
        .await
    }

    /// Deletes the segments that hold only purged entries. A purge may have come before their end.
    pub async fn delete_purged(&self) -> io::Result<()> {
        self.write(|files| match files.hard_state.purged {
            Some(purged) => files.entries.purge(purged.index).delete(),
            None => Ok(()),
        })
        .await
    }

    pub async fn seal(&self) -> io::Result<()> {
        self.write(|files| files.entries.seal()).await
    }

    async fn write<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut LogFiles) -> Result<T, Error> + Send + 'static,
    ) -> io::Result<T> {
        let (report, outcome) = oneshot::channel();
        self.enqueue(|files| drop(report.send(write(files))))?;
        outcome.await.map_err(io::Error::other)?.map_err(io::Error::other)
    }

    fn enqueue(&self, task: impl FnOnce(&mut LogFiles) + Send + 'static) -> io::Result<()> {
        self.tasks.send(Box::new(task)).map_err(|_| io::Error::other("the log has been closed"))
    }

    fn read(&self, range: impl RangeBounds<u64>, max_len: usize) -> Vec<RaftEntry> {
        let Cache { entries, .. } = &*self.cache.lock();
        let from = (range.start_bound(), Bound::Unbounded);
        let skipped = entries.partition_point(|entry| !from.contains(&entry.log_id.index));
        let mut len = 0;
        let has_room = |entry: &&RaftEntry| {
            let more = decisions(entry).len();
            len += more;
            len - more < max_len && range.contains(&entry.log_id.index)
        };
        entries.range(skipped..).take_while(has_room).cloned().collect()
    }
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<RaftEntry>> {
        Ok(self.read(range, usize::MAX))
    }

    async fn limited_get_log_entries(
        &mut self,
        start: u64,
        end: u64,
    ) -> io::Result<Vec<RaftEntry>> {
        Ok(self.read(start..end, BATCH_LEN))
    }

    async fn read_vote(&mut self) -> io::Result<Option<RaftVote>> {
        Ok(self.cache.lock().vote)
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let cache = self.cache.lock();
        Ok(LogState { last_purged_log_id: cache.purged, last_log_id: cache.last_id() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &RaftVote) -> io::Result<()> {
        // The lease ends before anybody can learn of the vote and be elected by it.
        self.node.leadership.iter().for_each(Leadership::resign);
        let vote = *vote;
        self.write(move |files| {
            files.hard_state.vote = Some(vote.into());
            files.save_hard_state()
        })
        .await?;
        self.cache.lock().vote = Some(vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = RaftEntry, IntoIter: Send> + Send,
    {
        let entries = Vec::from_iter(entries);
        self.cache.lock().entries.extend(entries.iter().cloned());
        self.enqueue(move |files| {
            let records = Vec::from_iter(entries.iter().map(StoredEntry::new));
            // A failure ends the process, since a later append would leave a hole in the log.
            files.append(&records).unwrap_or_else(|error| crate::fatal::untrustworthy_disk(&error));
            callback.io_completed(Ok(()));
        })
    }

    async fn truncate_after(&mut self, last: Option<RaftId>) -> io::Result<()> {
        let from = last.map_or(0, |log_id| log_id.index + 1);
        while self.cache.lock().entries.pop_back_if(|entry| entry.log_id.index >= from).is_some() {}
        self.write(move |files| files.entries.cut(from.max(files.entries.first_index()))).await
    }

    async fn purge(&mut self, through: RaftId) -> io::Result<()> {
        let dropped = {
            let Cache { entries, purged, .. } = &mut *self.cache.lock();
            *purged = Some(through);
            let kept = entries
                .split_off(entries.partition_point(|entry| entry.log_id.index <= through.index));
            std::mem::replace(entries, kept)
        };
        self.enqueue(move |files| {
            drop(dropped);
            files
                .purge(our_id(through))
                .unwrap_or_else(|error| crate::fatal::untrustworthy_disk(&error))
        })
    }
}
