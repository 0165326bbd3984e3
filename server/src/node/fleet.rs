//! What readers see of one fleet: its couriers' positions, and what the writer has published.

use std::sync::Arc;

use arc_swap::ArcSwap;
use hexrank_engine::{AreaQueue, Now, RecentEvents, TagNames, Tick, ticks};
use hexrank_protocol::{Counter, Courier, Fix, Id};

use super::exports::Exports;
use crate::config::Config;
use crate::geofence::AreaIndex;
use crate::positions::{CourierRecord, PositionStore, Roster};

/// A search or a read of a queue needs nothing but this.
pub struct Fleet {
    pub positions: PositionStore,
    pub published: PublishedState,
    pub exports: Exports,
    /// How long a position stays visible.
    pub position_ttl: Tick,
    /// How many jobs a courier may have at once, unless it has a limit of its own.
    pub default_max_jobs: u8,
}

/// Decisions as the writer has published them, after they were synced. Reading takes no lock.
#[derive(Default)]
pub struct PublishedState {
    pub areas: ArcSwap<AreaIndex>,
    pub tag_names: ArcSwap<TagNames>,
    pub queues: papaya::HashMap<Id, AreaQueue>,
    pub counters: papaya::HashMap<Id, Counter>,
    pub recent_events: ArcSwap<RecentEvents>,
}

impl Fleet {
    pub fn new(config: &Config, roster: Arc<Roster>) -> Self {
        Self {
            positions: PositionStore::new(roster),
            published: PublishedState::default(),
            exports: Exports::default(),
            position_ttl: ticks(config.pings.position_ttl),
            default_max_jobs: config.couriers.max_jobs.get(),
        }
    }

    /// Adds the position and the time of the last ping, which the engine does not know, to a reply.
    pub fn add_position(&self, courier: &mut Courier, record: &CourierRecord, now: Now) {
        let visible = record.fix().filter(|fix| fix.at > now.tick - self.position_ttl);
        courier.position = visible.map(|fix| {
            Fix::builder().lat(fix.point.lat()).lng(fix.point.lng()).age_ms(fix.age_ms(now)).build()
        });
        courier.last_ping_at = Some(record.event_ts()).filter(|time| time.unix_ms() >= 0);
    }
}
