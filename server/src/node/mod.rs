//! The state that all of one server's threads share. It starts no thread and answers no request.

mod backups;
mod exports;
mod fleet;
mod leadership;
mod scans;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hexrank_engine::Now;
use tokio::sync::watch;

pub use fleet::{Fleet, PublishedState};
pub use leadership::Leadership;
pub use scans::{RunScan, Scan, ScanQueue};

use crate::admission::Admission;
use crate::clock::Clock;
use crate::config::Config;
use crate::handoff::{ClusterAdminQueue, FeedQueue};
use crate::metrics::{Levels, Metrics};
use crate::positions::Roster;
use crate::recorder::Recorder;

/// How long a server that is stopping waits for clients to take the replies that they are owed.
pub const STOP_GRACE: Duration = Duration::from_secs(2);

pub struct Node {
    pub config: Config,
    pub clock: Clock,
    pub fleet: Fleet,
    pub admission: Admission,
    pub backups: backups::Backups,
    pub feed: FeedQueue,
    pub scans: ScanQueue,
    pub cluster_admin: ClusterAdminQueue,
    /// The index of the last decision that has been synced.
    pub logged_through: AtomicU64,
    pub metrics: Metrics,
    pub recorder: OnceLock<Recorder>,
    /// A single server has none.
    pub leadership: Option<Leadership>,
    is_log_writable: AtomicBool,
    stopping: watch::Sender<bool>,
}

impl Node {
    /// Makes a node whose clock goes on from `last`, the time of the last log entry.
    pub fn new(config: Config, roster: Arc<Roster>, last: Now) -> Self {
        let is_in_cluster = config.cluster.node_id.is_some();
        Self {
            clock: Clock::resume(last),
            fleet: Fleet::new(&config, roster),
            admission: Admission::new(&config),
            backups: Default::default(),
            feed: FeedQueue::default(),
            scans: ScanQueue::default(),
            cluster_admin: ClusterAdminQueue::default(),
            logged_through: AtomicU64::new(0),
            metrics: if is_in_cluster { Metrics::for_cluster() } else { Metrics::default() },
            recorder: OnceLock::new(),
            leadership: is_in_cluster.then(|| Leadership::new(config.cluster.peers.addresses())),
            is_log_writable: AtomicBool::new(true),
            stopping: watch::Sender::new(false),
            config,
        }
    }

    /// Whether no other node can have acknowledged anything that this one lacks.
    pub fn is_leading(&self) -> bool {
        self.leadership.as_ref().is_none_or(Leadership::is_leading)
    }

    /// How long ago this node last had everything that was acknowledged, or `None` if it never had.
    pub fn staleness(&self) -> Option<Duration> {
        self.leadership.as_ref().map_or(Some(Duration::ZERO), Leadership::staleness)
    }

    /// The log cannot be written while the disk is full.
    pub fn is_log_writable(&self) -> bool {
        self.is_log_writable.load(Relaxed)
    }

    pub fn set_log_writable(&self, is_writable: bool) {
        self.is_log_writable.store(is_writable, Relaxed);
    }

    pub fn begin_stopping(&self) {
        self.stopping.send_replace(true);
    }

    pub fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    pub async fn until_stopping(&self) {
        let _ = self.stopping.subscribe().wait_for(|is_stopping| *is_stopping).await;
    }

    pub fn render_metrics(&self) -> String {
        let admission = &self.admission;
        self.metrics.render(&Levels {
            connections: admission.binary_connections.open(),
            http_connections: admission.http_connections.open(),
            buffered_bytes: admission.memory.used_bytes(),
            subscriptions: admission.subscriptions.used.get(),
            backlog: admission.backlog.used.get(),
            is_log_writable: self.is_log_writable(),
        })
    }
}
