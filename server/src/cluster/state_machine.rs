//! The engine as openraft's state machine, with our snapshot files as its snapshots.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, TryStreamExt};
use hexrank_persistence::{self as persistence, Disk};
use openraft::alias::{SnapshotMetaOf, SnapshotOf};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{RaftSnapshotBuilder, Snapshot, SnapshotMeta};
use tokio::sync::{Mutex, MutexGuard};

use super::records::{RaftId, RaftMembers, StoredMembers, encode, our_id, raft_id};
use super::replica::{CountedCopy, Replica};
use super::{Types, off_thread};
use crate::node::Node;
use crate::storage::{SavedState, format_of, split_members};

const CHECK_AGAIN_AFTER: Duration = Duration::from_millis(20);

pub type Meta = SnapshotMetaOf<Types>;
pub type RaftSnapshot = SnapshotOf<Types, SavedState>;

#[derive(Clone)]
pub struct StateMachine {
    node: Arc<Node>,
    replica: Arc<Mutex<Replica>>,
    /// The disk is locked, since saving a snapshot deletes the one that another thread may be about
    /// to read.
    disk: Arc<parking_lot::Mutex<Arc<dyn Disk>>>,
}

pub struct Builder {
    machine: StateMachine,
    copy: Option<CountedCopy>,
    meta: Meta,
    logged_len: usize,
}

/// Splits a cluster's snapshot file into openraft's metadata and the bytes of the engine's state.
pub fn read_snapshot(file: &persistence::Snapshot) -> Result<(Meta, &[u8]), persistence::Error> {
    let (members, bytes) = split_members(file)?;
    let members = borsh::from_slice(members).and_then(StoredMembers::into_raft);
    let last_membership = members.map_err(|cause| file.damaged(cause.to_string()))?;
    Ok((SnapshotMeta { last_log_id: Some(raft_id(file.last_entry())), last_membership }, bytes))
}

impl StateMachine {
    pub fn new(node: Arc<Node>, replica: Replica, disk: Arc<dyn Disk>) -> Self {
        Self {
            node,
            replica: Arc::new(Mutex::new(replica)),
            disk: Arc::new(parking_lot::Mutex::new(disk)),
        }
    }

    /// Runs `work` on the replica, off the cluster's thread. If the future is dropped, `work` is
    /// either done whole before any later work, or never begun.
    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Replica) -> T + Send + 'static,
    ) -> T {
        let mut replica = self.replica.clone().lock_owned().await;
        off_thread(move || work(&mut replica)).await
    }

    /// Locks the replica on the cluster's own thread, which only a brief read may do.
    pub async fn lock(&self) -> MutexGuard<'_, Replica> {
        self.replica.lock().await
    }

    pub async fn wants_snapshot(&self) -> bool {
        // The disk is locked for as long as a snapshot takes to write.
        let free_bytes = self.disk.try_lock().and_then(|disk| disk.free_bytes());
        let is_due = self.lock().await.progress.wants_snapshot(&self.node.config, free_bytes);
        is_due && self.may_snapshot().await
    }

    pub async fn may_snapshot(&self) -> bool {
        !self.lock().await.is_being_copied() && self.node.scrubs.allow_snapshot()
    }

    fn save(&self, meta: &Meta, SavedState { format, bytes }: &SavedState) -> io::Result<()> {
        let last_entry = meta.last_log_id.map(our_id).unwrap_or_default();
        let members = encode(&encode(&StoredMembers::new(&meta.last_membership)));
        let saved = persistence::Snapshot::save_in_format(
            &**self.disk.lock(),
            format.number(),
            last_entry,
            &[&members[..], bytes].concat(),
        );
        saved.map_err(io::Error::other)?;
        tracing::info!(index = last_entry.index, bytes = bytes.len(), "wrote a snapshot");
        self.node.metrics.snapshots.inc();
        Ok(())
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = SavedState;
    type SnapshotBuilder = Builder;

    async fn applied_state(&mut self) -> io::Result<(Option<RaftId>, RaftMembers)> {
        let replica = self.lock().await;
        Ok((replica.applied, replica.members.clone()))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let (entries, responders): (Vec<_>, Vec<_>) = entries.try_collect().await?;
        self.with(move |replica| entries.iter().try_for_each(|entry| replica.apply(entry))).await?;
        responders.into_iter().flatten().for_each(|responder| responder.send(()));
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Builder {
        let replica = self.lock().await;
        let meta =
            SnapshotMeta { last_log_id: replica.applied, last_membership: replica.members.clone() };
        Builder {
            machine: self.clone(),
            copy: Some(replica.copy_state()),
            meta,
            logged_len: replica.progress.logged_len,
        }
    }

    async fn install_snapshot(&mut self, meta: &Meta, saved: SavedState) -> io::Result<()> {
        while self.lock().await.is_being_copied() {
            tokio::time::sleep(CHECK_AGAIN_AFTER).await;
        }
        let (machine, meta) = (self.clone(), meta.clone());
        self.with(move |replica| {
            replica.install(&saved)?;
            machine.save(&meta, &saved)?;
            (replica.applied, replica.members) = (meta.last_log_id, meta.last_membership);
            (replica.progress.snapshot_len, replica.progress.logged_len) = (saved.bytes.len(), 0);
            Ok(())
        })
        .await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<RaftSnapshot>> {
        let disk = self.disk.clone();
        let read = move || {
            let Some(file) = persistence::Snapshot::load(&**disk.lock())? else { return Ok(None) };
            let ((meta, bytes), format) = (read_snapshot(&file)?, format_of(&file)?);
            let snapshot = SavedState { format, bytes: bytes.to_vec() };
            Ok::<_, persistence::Error>(Some(Snapshot { meta, snapshot }))
        };
        off_thread(read).await.map_err(io::Error::other)
    }
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = SavedState;

    async fn build_snapshot(&mut self) -> io::Result<RaftSnapshot> {
        let (machine, meta) = (self.machine.clone(), self.meta.clone());
        let copy =
            self.copy.take().ok_or_else(|| io::Error::other("the snapshot has been built"))?;
        let (saved, copy) = off_thread(move || {
            let saved = copy.state.save();
            machine.save(&meta, &saved).map(|()| (saved, copy))
        })
        .await?;
        {
            let progress = &mut self.machine.lock().await.progress;
            (progress.snapshot_len, progress.logged_len) =
                (saved.bytes.len(), progress.logged_len.saturating_sub(self.logged_len));
        }
        off_thread(|| drop(copy)).await;
        Ok(Snapshot { meta: self.meta.clone(), snapshot: saved })
    }
}
