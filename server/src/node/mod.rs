//! What all threads share, and how a request is answered from it or handed to the writer.

mod backups;
mod exports;
mod reads;
mod route;
mod work;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwap;
use hexrank_protocol::{Counter, Id};
use tokio::sync::watch;

pub use route::{Caller, Router};
pub use work::{ReplyTo, Task, Work, WriterQueue};

use crate::Config;
use crate::clock::{Clock, Now, Tick, ticks};
use crate::cluster::Leadership;
use crate::engine::{Journal, Line, TagNames};
use crate::feed::FeedQueue;
use crate::geofence::AreaIndex;
use crate::limits::MemoryBudget;
use crate::metrics::Metrics;
use crate::positions::{PositionStore, Roster};
use crate::storage::Recorder;

pub struct Node {
    pub config: Config,
    pub clock: Clock,
    pub positions: PositionStore,
    pub published: PublishedState,
    pub backups: backups::Backups,
    pub budget: MemoryBudget,
    pub exports: exports::Exports,
    pub feed: FeedQueue,
    /// The index of the last decision that has been synced.
    pub logged_through: AtomicU64,
    pub metrics: Metrics,
    pub recorder: OnceLock<Recorder>,
    /// `None` on a single server.
    pub leadership: Option<Leadership>,
    stopping: watch::Sender<bool>,
}

/// Decisions as the writer has published them, after they were synced. Reading takes no lock.
#[derive(Default)]
pub struct PublishedState {
    pub areas: ArcSwap<AreaIndex>,
    pub tag_names: ArcSwap<TagNames>,
    pub queues: papaya::HashMap<Id, Line>,
    pub counters: papaya::HashMap<Id, Counter>,
    pub journal: ArcSwap<Journal>,
}

impl Node {
    /// `last` is the time of the last log entry.
    pub fn new(config: Config, roster: Arc<Roster>, last: Now) -> Self {
        let metrics =
            config.cluster.node_id.map_or_else(Metrics::default, |_| Metrics::for_cluster());
        Self {
            backups: Default::default(),
            budget: MemoryBudget::new(
                metrics.buffered_bytes.clone(),
                config.limits.buffers_mb.get(),
            ),
            leadership: config.cluster.node_id.map(|_| Leadership::new(&config.cluster.peers)),
            config,
            clock: Clock::resume(last),
            positions: PositionStore::new(roster),
            published: PublishedState::default(),
            exports: Default::default(),
            feed: FeedQueue::default(),
            logged_through: AtomicU64::new(0),
            metrics,
            recorder: OnceLock::new(),
            stopping: watch::Sender::new(false),
        }
    }

    /// Whether no other node can have acknowledged anything that this one lacks.
    pub fn is_leading(&self) -> bool {
        self.leadership.as_ref().is_none_or(Leadership::is_leading)
    }

    /// How long ago that was last known to be so.
    pub fn staleness(&self) -> Option<Duration> {
        self.leadership.as_ref().map_or(Some(Duration::ZERO), Leadership::staleness)
    }

    pub fn position_ttl(&self) -> Tick {
        ticks(self.config.pings.position_ttl)
    }

    pub fn begin_stopping(&self) {
        self.stopping.send_replace(true);
    }

    pub fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    pub async fn until_stopping(&self) {
        let _ = self.stopping.subscribe().wait_for(|it| *it).await;
    }

    /// Pings are shed from half the backlog on, which leaves the other half for commands.
    pub fn has_room_for_pings(&self) -> bool {
        self.metrics.backlog.get() < i64::from(self.config.limits.backlog.get().div_ceil(2))
    }

    pub fn has_room_for_commands(&self) -> bool {
        self.metrics.backlog.get() < i64::from(self.config.limits.backlog.get())
    }
}
