//! What readers see of one fleet: its couriers' positions, and what the writer has published.

use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwap;
use hexrank_engine::{
    AreaQueue, Engine, FleetKey, FleetRecord, Now, RecentEvents, Slot, TagNames, Tick,
};
use hexrank_protocol::{Counter, Courier, Fix, Id, PingResult};

use super::exports::Exports;
use crate::admission::Count;
use crate::clock::{Clock, FleetClock};
use crate::config::{Config, FleetConfig};
use crate::geofence::AreaIndex;
use crate::geofence::fences::FenceIndex;
use crate::metrics::FleetMetrics;
use crate::positions::ping::Accepted;
use crate::positions::{LockedCourier, PositionStore, Roster};
use crate::sphere::Point;

/// A search or a read of a queue needs nothing but this.
pub struct Fleet {
    pub name: Id,
    pub key: FleetKey,
    pub config: ArcSwap<FleetConfig>,
    pub clock: FleetClock,
    pub positions: PositionStore,
    pub published: PublishedState,
    pub exports: Exports,
    pub metrics: FleetMetrics,
    /// How many of its requests wait for the writer, and how many for the scanner.
    pub backlog: Count,
    pub waiting_scans: Count,
}

/// A fleet's engine as it has been loaded or created, before it is served.
pub struct FleetEngine {
    pub record: FleetRecord,
    pub engine: Engine,
    pub roster: Arc<Roster>,
}

/// Decisions as the writer has published them, after they were synced. Reading takes no lock.
#[derive(Default)]
pub struct PublishedState {
    pub areas: ArcSwap<AreaIndex>,
    pub fences: ArcSwap<FenceIndex>,
    pub tag_names: ArcSwap<TagNames>,
    pub queues: LazyMap<AreaQueue>,
    pub counters: LazyMap<Counter>,
    pub recent_events: ArcSwap<RecentEvents>,
}

/// A map is made on first use, since its collector of old values takes 16 KB or more. Maps must not
/// share a collector: dropping one map frees values of the others that are still being read.
pub type LazyMap<V> = LazyLock<papaya::HashMap<Id, V>>;

impl Fleet {
    /// Makes a fleet that goes on from the server's time `tick`, and has published nothing yet.
    pub fn new(config: &Config, clock: Arc<Clock>, loaded: &FleetEngine, tick: Tick) -> Self {
        let FleetRecord { name, key, settings, .. } = loaded.record.clone();
        let (published, exports, metrics, backlog, waiting_scans) = Default::default();
        Self {
            name,
            key,
            config: ArcSwap::from_pointee(FleetConfig::new(config, settings)),
            clock: FleetClock::new(clock, &loaded.engine, tick),
            positions: PositionStore::new(loaded.roster.clone()),
            published,
            exports,
            metrics,
            backlog,
            waiting_scans,
        }
    }

    /// How long a position stays visible.
    pub fn position_ttl(&self) -> Tick {
        self.config.load().position_ttl
    }

    /// Stores what a ping changes outside the engine, and returns its result.
    #[inline(always)]
    pub fn commit_ping(
        &self,
        courier: &mut LockedCourier<'_>,
        Accepted { update, notes }: Accepted,
        now: Tick,
        position_ttl: Tick,
    ) -> PingResult {
        courier.commit(update, now - position_ttl);
        if let Some(notes) = notes {
            if notes.held.is_some_and(|held| held.event_ts == update.event_ts) {
                self.metrics.count_held_back();
            }
            courier.set_notes(notes);
        }
        self.clock.note_heard(now);
        PingResult::Applied {
            late: update.fix.is_some_and(|fix| {
                fix.at <= update.heard_at - position_ttl && fix.point != Point::NO_FIX
            }),
        }
    }

    /// The fleet as a read shows it.
    pub fn describe(&self) -> hexrank_protocol::Fleet {
        let (counts, settings) = (self.metrics.counts(), self.config.load().own.as_ref().clone());
        let fleet = hexrank_protocol::Fleet::builder().name(&self.name).settings(settings);
        fleet.couriers(counts.couriers as u64).areas(counts.areas as u64).build()
    }

    /// Adds the position and the time of the last ping, which the engine does not know, to a reply.
    pub fn add_position(&self, courier: &mut Courier, slot: Slot, now: Now) {
        let (record, motion) = (self.positions.record(slot), self.positions.motion(slot));
        let visible = record.fix().filter(|fix| fix.at > now.tick - self.position_ttl());
        courier.position = visible.map(|fix| {
            Fix::builder()
                .lat(fix.point.lat())
                .lng(fix.point.lng())
                .age_ms(fix.age_ms(now))
                .maybe_heading_deg(motion.heading_deg())
                .maybe_speed_mps(motion.speed_mps())
                .build()
        });
        courier.last_ping_at = Some(record.event_ts()).filter(|time| time.unix_ms() >= 0);
    }
}
