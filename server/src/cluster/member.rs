//! One node of a cluster: what it opens, what it runs, and how it answers the others.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hexrank_persistence::{Disk, Snapshot};
use openraft::RaftMetrics;
use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::bootstrap::FolderContents;
use super::link::{Channel, Dial, Dialler, Link, Socket};
use super::log::{HardState, LogFiles, LogStore};
use super::network::{self, Network, PeerReply, PeerRequest};
use super::positions::Unsent;
use super::records::{Leader, RaftEntry};
use super::replica::Replica;
use super::rollback::SyncedIndexes;
use super::state_machine::{StateMachine, read_snapshot};
use super::{Raft, Types, settings};
use crate::config::Config;
use crate::error::Error;
use crate::handoff::{Mailbox, WriterQueue};
use crate::node::{Leadership, Node};
use crate::storage;
use crate::storage::LoadedState;

/// A peer's connection is closed after this long without a request. A peer that needs it asks
/// something every heartbeat.
const IDLE: Duration = Duration::from_secs(600);

pub struct ClusterMember {
    pub node: Arc<Node>,
    pub(super) node_id: u64,
    pub(super) disk: Arc<dyn Disk>,
    pub(super) machine: StateMachine,
    pub(super) mailboxes: Vec<Mailbox>,
    pub(super) writer_queue: WriterQueue,
    /// This is notified when there is work for the replica.
    pub(super) work_ready: Arc<Notify>,
    pub(super) unsent: Arc<Unsent>,
    /// The term that this node has handed over, and must not lead in again.
    pub(super) resigned: Mutex<Option<Leader>>,
    pub(super) joined: OnceLock<Joined>,
    pub(super) is_rolled_back: watch::Sender<bool>,
    /// The last index of the log, the time of an election ago. A node that keeps up has that entry.
    pub(super) due_index: AtomicU64,
    dialler: Arc<Dialler>,
    /// What the folder held when the node started.
    contents: FolderContents,
    files: Mutex<Option<(LogFiles, VecDeque<RaftEntry>)>>,
}

pub(super) struct Joined {
    pub raft: Raft,
    cluster_id: u128,
    pub electable_from: u64,
    pub log: LogStore,
}

impl ClusterMember {
    /// Reads the folder, which may be a cluster's, a single server's or empty.
    pub fn open(
        config: Config,
        disk: Arc<dyn Disk>,
        mailboxes: Vec<Mailbox>,
        dial: Dial,
    ) -> Result<(Arc<Self>, WriterQueue), Error> {
        let (node_id, hard_state) =
            (config.cluster.node_id.expect("it has been checked"), HardState::load(&disk)?);
        let (loaded, meta, contents) = match &hard_state {
            Some(hard_state) if hard_state.node_id != node_id => {
                return Err(Error::Refused(format!(
                    "{} belongs to node {}",
                    config.data_dir.display(),
                    hard_state.node_id
                )));
            }
            Some(hard_state) => {
                let snapshot = Snapshot::load(&*disk)?;
                let meta = snapshot
                    .as_ref()
                    .map(|file| read_snapshot(file).map(|(meta, _)| meta))
                    .transpose()?;
                if hard_state.purged.map(|purged| purged.index)
                    > snapshot.as_ref().map(|file| file.last_entry().index)
                {
                    return Err(hexrank_persistence::Error::Missing {
                        path: disk.path("snapshot-*.snap"),
                    }
                    .into());
                }
                (
                    LoadedState::new(snapshot)?,
                    meta,
                    FolderContents::Cluster(hard_state.cluster_id, None),
                )
            }
            None => {
                let (loaded, decisions, position_log) = LoadedState::single(&disk)?;
                decisions.require(storage::synced_index(&position_log)?)?;
                let is_empty = loaded.progress.snapshot_len + loaded.progress.logged_len == 0;
                (
                    loaded,
                    None,
                    if is_empty {
                        FolderContents::Nothing
                    } else {
                        FolderContents::Data(decisions.indexes().end - 1)
                    },
                )
            }
        };

        let (time_limit, key) = (2 * Duration::from(config.cluster.election), config.cluster.key());
        let (node, work_ready) = (
            Arc::new(Node::new(config, loaded.engines.default_engine().state().now)),
            Arc::new(Notify::new()),
        );
        let (writer_queue, inbox) = WriterQueue::new(Some(work_ready.clone()));
        let (mut replica, meta) = (
            Replica::new(node.clone(), loaded, inbox, mailboxes.clone()),
            meta.unwrap_or_default(),
        );
        (replica.applied, replica.members) = (meta.last_log_id, meta.last_membership);
        let files = hard_state.map(|hard_state| {
            LogFiles::open(node.clone(), disk.clone(), hard_state)
                .and_then(|files| files.read().map(|entries| (files, entries)))
        });
        let member = Self {
            machine: StateMachine::new(node.clone(), replica, disk.clone()),
            dialler: Arc::new(Dialler {
                dial,
                key,
                time_limit,
                granted_leases: Mutex::default(),
                last_errors: Mutex::default(),
                synced_indexes: SyncedIndexes::default(),
            }),
            files: Mutex::new(files.transpose()?),
            unsent: Arc::default(),
            resigned: Mutex::default(),
            joined: OnceLock::new(),
            is_rolled_back: watch::Sender::new(false),
            due_index: AtomicU64::new(0),
            node,
            node_id,
            disk,
            mailboxes,
            writer_queue: writer_queue.clone(),
            work_ready,
            contents,
        };
        Ok((Arc::new(member), writer_queue))
    }

    /// Runs the node, and returns only if the log or a snapshot has failed.
    pub async fn run(&self) -> io::Error {
        let replicate = async {
            let Joined { raft, electable_from, log, .. } = self.join().await?;
            tokio::select! {
                never = self.enable_elections(raft, *electable_from) => match never {},
                never = self.purge(raft, log) => match never {},
                never = self.purge_after_scrubs(raft, log) => match never {},
                never = self.lead(raft) => match never {},
                never = self.follow_positions(raft) => match never {},
                never = self.promote_learners(raft) => match never {},
                never = self.maintain(raft) => match never {},
                never = self.note_synced(raft) => match never {},
                never = self.keep_contact(raft) => match never {},
                () = self.rolled_back() => match self.stay_out(raft).await {},
                _ = until(raft, |metrics| metrics.running_state.is_err()) => {}
            }
            let state = raft.metrics().borrow_watched().running_state.clone();
            Err::<Infallible, _>(
                state.map_or_else(io::Error::other, |()| io::Error::other("openraft has stopped")),
            )
        };
        tokio::select! {
            Err(error) = replicate => error,
            never = self.serve_admin() => match never {},
        }
    }

    async fn join(&self) -> io::Result<&Joined> {
        let opened = self.files.lock().take();
        let (files, entries) = match opened {
            Some(opened) => {
                // Just before it stopped, this node may have granted a leader a lease, which it
                // must wait out.
                tokio::time::sleep(self.election()).await;
                opened
            }
            None => (self.form(self.contents.clone()).await?, VecDeque::new()),
        };
        let HardState { cluster_id, electable_from, .. } = *files.hard_state();
        let log = LogStore::start(files, entries);
        let (tuning, network) = (
            Arc::new(settings::tuning(&self.node.config)),
            Network { dialler: self.dialler.clone(), cluster_id },
        );
        let raft =
            Raft::new(self.node_id, tuning, network, log.clone(), self.machine.clone()).await;
        let joined =
            Joined { raft: raft.map_err(io::Error::other)?, cluster_id, electable_from, log };
        Ok(self.joined.get_or_init(|| joined))
    }

    async fn enable_elections(&self, raft: &Raft, from_index: u64) -> Infallible {
        until(raft, |metrics| {
            metrics.last_log_index.max(metrics.snapshot.map(|snapshot| snapshot.index))
                >= Some(from_index)
        })
        .await;
        raft.runtime_config().elect(true);
        std::future::pending().await
    }

    /// Purges the log after each snapshot. Some of it stays, so that a follower just behind a new
    /// snapshot need not be sent the snapshot.
    async fn purge(&self, raft: &Raft, log: &LogStore) -> Infallible {
        let kept_len = ((self.node.config.storage.snapshot_after_kb.get() as usize) << 10) / 8;
        loop {
            let snapshot = view(raft).snapshot;
            if let Some(index) =
                snapshot.and_then(|snapshot| log.purgeable(snapshot.index, kept_len))
            {
                let _ = raft.trigger().purge_log(index).await;
            }
            until(raft, |metrics| metrics.snapshot != snapshot).await;
            tokio::task::yield_now().await;
        }
    }

    pub(super) async fn close(&self) -> io::Result<()> {
        let Some(Joined { raft, log, .. }) = self.joined.get() else { return Ok(()) };
        raft.shutdown().await.map_err(io::Error::other)?;
        log.seal().await
    }

    pub(super) fn leadership(&self) -> &Leadership {
        self.node.leadership.as_ref().expect("it is a cluster's node")
    }

    pub(super) fn election(&self) -> Duration {
        self.node.config.cluster.election.into()
    }

    /// Returns the shortest lease that any node grants. Their settings differ while a change is
    /// rolled out.
    pub(super) fn shortest_lease(&self) -> Duration {
        self.dialler.granted_leases.lock().values().copied().fold(self.election(), Duration::min)
    }

    pub(super) fn link(&self, node_id: u64, address: &str) -> Link {
        let cluster_id = self.joined.get().map_or(0, |joined| joined.cluster_id);
        Link::new(self.dialler.clone(), cluster_id, node_id, address.to_owned())
    }

    /// Runs `work` on a link to whichever other node leads, and begins again whenever that changes.
    pub(super) async fn with_each_leader<F: Future<Output = Infallible>>(
        &self,
        raft: &Raft,
        work: impl Fn(Link) -> F,
    ) -> Infallible {
        loop {
            let now = view(raft);
            let leader = now.current_leader.filter(|leader| *leader != self.node_id);
            let link = leader.and_then(|leader| {
                Some(self.link(leader, now.membership_config.get_node(&leader)?))
            });
            let has_changed = until(raft, |later| {
                (later.current_leader, &later.membership_config)
                    != (now.current_leader, &now.membership_config)
            });
            match link.map(&work) {
                Some(work) => tokio::select! {
                    () = has_changed => {}
                    never = work => match never {},
                },
                None => has_changed.await,
            }
            tokio::task::yield_now().await;
        }
    }

    pub(super) fn synced_indexes(&self) -> &SyncedIndexes {
        &self.dialler.synced_indexes
    }

    pub(super) async fn greet(&self, socket: Box<dyn Socket>) -> io::Result<Channel> {
        let mut channel = Channel::new(socket);
        channel.admit(&self.dialler.key, self.node_id, self.election()).await.map(|()| channel)
    }

    /// Answers another node until it hangs up.
    pub(super) async fn serve_peer(&self, mut channel: Channel) -> io::Result<()> {
        channel.set_patience(IDLE);
        loop {
            let (cluster_id, ask) = channel.receive(u64::MAX).await?;
            let answer = self.answer(cluster_id, ask).await.map_err(|error| error.to_string());
            channel.send(&answer).await?;
        }
    }

    async fn answer(&self, theirs: u128, ask: PeerRequest) -> io::Result<PeerReply> {
        self.check_not_rolled_back()?;
        match (self.joined.get(), ask) {
            (None, PeerRequest::FolderContents) => {
                Ok(PeerReply::FolderContents(self.contents.clone()))
            }
            (None, _) => Err(io::Error::other("it has not joined the cluster; see its log")),
            (Some(Joined { raft, cluster_id, .. }), PeerRequest::FolderContents) => {
                let now = Some(view(raft)).filter(|metrics| metrics.state.is_leader());
                let led = now.map(|metrics| {
                    (
                        metrics.membership_config.voter_ids().collect(),
                        metrics.last_log_index.unwrap_or(0),
                    )
                });
                Ok(PeerReply::FolderContents(FolderContents::Cluster(*cluster_id, led)))
            }
            (Some(joined), _) if joined.cluster_id != theirs => {
                Err(io::Error::other("it is in another cluster"))
            }
            (_, PeerRequest::Positions { node_id, all }) => {
                Ok(PeerReply::Positions(self.give_positions(node_id, all).await))
            }
            (_, PeerRequest::HurryScrubs) => {
                // A follower's clock is not the cluster's.
                if self.node.is_leading() {
                    self.node.scrubs.hurry(self.node.clock.tick());
                }
                Ok(PeerReply::Done)
            }
            (_, PeerRequest::HttpAddress) => Ok(PeerReply::HttpAddress(
                self.leadership().contacts.own_http().map(|http| http.to_string()),
            )),
            (_, PeerRequest::SyncedIndexes) => {
                Ok(PeerReply::SyncedIndexes(self.synced_indexes().all()))
            }
            (Some(joined), PeerRequest::ExpectEntry(index)) => {
                self.expect_entry(joined, index).map(|()| PeerReply::Done)
            }
            (Some(joined), ask) => network::answer(&joined.raft, ask).await,
        }
    }
}

/// Waits until `holds` is true of openraft's metrics, or openraft has stopped.
pub async fn until(raft: &Raft, holds: impl Fn(&RaftMetrics<Types>) -> bool) {
    let mut metrics = raft.metrics();
    while !holds(&metrics.borrow_watched()) && metrics.changed().await.is_ok() {}
}

pub fn view(raft: &Raft) -> RaftMetrics<Types> {
    raft.metrics().borrow_watched().clone()
}
