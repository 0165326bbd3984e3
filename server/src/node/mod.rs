//! The state that all of one server's threads share. It starts no thread and answers no request.

mod backups;
mod contacts;
mod exports;
mod fleet;
mod fleets;
mod leadership;
mod scans;
mod scope;
mod scrubs;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use hexrank_engine::{Now, Tick, ticks};
use tokio::sync::watch;

pub use backups::BackupOf;
pub use fleet::{Fleet, FleetEngine, PublishedState};
pub use leadership::Leadership;
pub use scans::{RunScan, Scan, ScanQueue};
pub use scope::{Scope, outside_of};
pub use scrubs::Cleaning;

use crate::access::{Tokens, digest};
use crate::admission::Admission;
use crate::clock::Clock;
use crate::config::Config;
use crate::handoff::{ClusterAdminQueue, FeedQueue};
use crate::metrics::{Load, LongestQueues, Metrics, Reading};
use crate::recorder::Recorder;

/// How long a server that is stopping waits for clients to take the replies that they are owed.
pub const STOP_GRACE: Duration = Duration::from_secs(2);

pub struct Node {
    pub config: Config,
    pub clock: Arc<Clock>,
    pub fleets: fleets::Fleets,
    pub tokens: Tokens,
    /// This number rises when the tokens or the fleets have changed. Streams wait on the channel.
    access_version: AtomicU64,
    access_changes: watch::Sender<()>,
    pub admission: Admission,
    pub backups: backups::Backups,
    pub scrubs: scrubs::Scrubs,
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
    /// The uptime at which the writer last ended a round. In a cluster, staleness tells of a stall instead.
    last_round_at: AtomicI64,
    stopping: watch::Sender<bool>,
}

impl Node {
    /// Makes a node whose clock goes on from `last`, the time of the last log entry. It has no fleets
    /// until the writer's rounds open them.
    pub fn new(config: Config, last: Now) -> Self {
        let is_in_cluster = config.cluster.node_id.is_some();
        let of_nodes = is_in_cluster.then(|| digest(config.cluster.forwarding_token().expose()));
        Self {
            clock: Arc::new(Clock::resume(last)),
            fleets: Default::default(),
            tokens: Tokens::new(&config.access.tokens, of_nodes),
            access_version: AtomicU64::new(0),
            access_changes: watch::Sender::new(()),
            admission: Admission::new(&config),
            backups: Default::default(),
            scrubs: scrubs::Scrubs::new(ticks(config.couriers.erase_within)),
            feed: FeedQueue::default(),
            scans: ScanQueue::default(),
            cluster_admin: ClusterAdminQueue::default(),
            logged_through: AtomicU64::new(0),
            metrics: Metrics::default(),
            recorder: OnceLock::new(),
            leadership: is_in_cluster.then(|| Leadership::new(config.cluster.peers.addresses())),
            is_log_writable: AtomicBool::new(true),
            last_round_at: AtomicI64::new(Tick::MAX),
            stopping: watch::Sender::new(false),
            config,
        }
    }

    /// Lets callers into a fleet, once all of its state has been published.
    pub fn add_fleet(&self, fleet: Arc<Fleet>) {
        self.fleets.insert(fleet);
        self.note_access_changed();
    }

    pub fn remove_fleet(&self, fleet: &Fleet) {
        self.fleets.remove(fleet);
        self.fleets.registry().metrics.inherit(&fleet.metrics);
        self.note_access_changed();
        self.feed.announce_events();
    }

    #[inline]
    pub fn access_version(&self) -> u64 {
        self.access_version.load(Acquire)
    }

    /// Makes every open connection and stream check its [`Scope`] again.
    pub fn note_access_changed(&self) {
        self.access_version.fetch_add(1, Release);
        self.access_changes.send_replace(());
    }

    pub fn watch_access(&self) -> watch::Receiver<()> {
        self.access_changes.subscribe()
    }

    /// Notes that no fleet's pings may have been heard between these times of the server.
    pub fn note_trouble(&self, since: Tick, until: Tick) {
        for fleet in self.fleets.all() {
            fleet.clock.note_trouble(fleet.clock.tick_at(since), fleet.clock.tick_at(until));
        }
    }

    /// Notes trouble if a thread that should wake often has not run for `gap`.
    #[inline]
    pub fn note_if_stalled(&self, gap: Tick) {
        const STALL_MS: Tick = 2000;
        if gap > STALL_MS {
            let now = self.clock.tick();
            self.note_trouble(now - gap, now);
        }
    }

    /// Whether any fleet has an erasure that awaits its scrub.
    pub fn has_pending_erasures(&self) -> bool {
        self.fleets.all().iter().any(|fleet| fleet.metrics.counts().pending_erasures > 0)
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

    pub fn note_round_ended(&self) {
        self.last_round_at.store(self.clock.uptime(), Relaxed);
    }

    /// Even an idle writer ends several rounds a second, unless its disk hangs.
    pub fn is_writer_stalled(&self) -> bool {
        const LONGEST_ROUND_MS: Tick = 5000;
        self.last_round_at.load(Relaxed) < self.clock.uptime() - LONGEST_ROUND_MS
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

    /// Reports on the fleet that the caller has named, or else on all that it may use.
    pub fn render_metrics(&self, scope: &Scope) -> String {
        let (admission, registry) = (&self.admission, self.fleets.registry());
        let mut fleets = self.fleets.all();
        fleets.retain(|fleet| {
            scope.grant.may_use(&fleet.name)
                && scope.named_fleet().is_none_or(|name| *name == fleet.name)
        });
        // The registry has the counts of deleted fleets, and of the calls that were in none.
        let unnamed = scope.narrowed_to().is_none().then_some((None, &registry.metrics));
        let named = fleets.iter().map(|fleet| (Some(&fleet.name), &fleet.metrics));
        let (mut queues, now) = (LongestQueues::default(), self.clock.now().wall);
        for fleet in &fleets {
            if let Some(published) = LazyLock::get(&fleet.published.queues) {
                published
                    .pin()
                    .iter()
                    .for_each(|(area_id, queue)| queues.consider(&fleet.name, area_id, queue, now));
            }
        }
        self.metrics.render(&Reading {
            queues,
            is_writer_stalled: self.is_writer_stalled(),
            fleets: named.chain(unnamed).collect(),
            load: scope.grant.fleets.is_empty().then(|| Load {
                connections: admission.binary_connections.open(),
                http_connections: admission.http_connections.open(),
                buffered_bytes: admission.memory.used_bytes(),
                subscriptions: admission.subscriptions.used.get(),
                backlog: admission.backlog.used.get(),
                unfinished_scrubs: self.scrubs.unfinished() as i64,
            }),
            is_log_writable: self.is_log_writable(),
            is_in_cluster: self.leadership.is_some(),
        })
    }
}
