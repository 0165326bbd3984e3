//! The settings of one fleet: the server's, with the fleet's own in their place.

use std::num::NonZero;
use std::sync::Arc;

use hexrank_engine::{Rules, Settings, Tick, ticks};
use hexrank_protocol::FleetSettings;

use super::{Config, Limits};
use crate::access::Allowance;

pub struct FleetConfig {
    pub own: Arc<FleetSettings>,
    /// The part on which the engine's outcomes depend, and which is therefore logged.
    pub engine: Settings,
    pub position_ttl: Tick,
    pub max_ahead: Tick,
    pub forget_after: Tick,
    pub outage_over: u32,
    pub(crate) limits: Limits,
    pub allowance: Option<Allowance>,
}

impl FleetConfig {
    pub fn new(server: &Config, own: Arc<FleetSettings>) -> Self {
        let FleetSettings { pings, couriers, areas, limits, .. } = &*own;
        let remember = &server.remember;
        let position_ttl = pings.position_ttl.unwrap_or(server.pings.position_ttl);
        let engine = Settings {
            max_jobs: couriers.max_jobs.unwrap_or(server.couriers.max_jobs.get()),
            lost_after: couriers.lost_after.unwrap_or(server.couriers.lost_after),
            exit_after: position_ttl,
            offer_ttl: server.offers.ttl,
            remember_offers: remember.ended_offers,
            remember_holds: remember.ended_holds,
            remember_keys: remember.idempotency_keys,
            remember_sessions: remember.sessions,
            remember_audit: remember.audit,
            event_bytes: u64::from(remember.events_kb.get()) << 10,
            courier_history: remember.courier_history.get().into(),
            area_history: remember.area_history.get().into(),
            area_defaults: Rules::DEFAULT.overridden_by(&server.areas).overridden_by(areas),
        };
        let limit = |own: Option<u32>, of_server| own.and_then(NonZero::new).unwrap_or(of_server);
        Self {
            engine,
            position_ttl: ticks(position_ttl),
            max_ahead: ticks(pings.max_ahead.unwrap_or(server.pings.max_ahead)),
            forget_after: ticks(couriers.forget_after.unwrap_or(server.couriers.forget_after)),
            outage_over: couriers.outage_over.unwrap_or(server.couriers.outage_over),
            limits: Limits {
                couriers: limit(limits.couriers, server.limits.couriers),
                areas: limit(limits.areas, server.limits.areas),
                records: limit(limits.records, server.limits.records),
                ..server.limits.clone()
            },
            allowance: limits.requests_per_s.and_then(NonZero::new).map(Allowance::new),
            own,
        }
    }
}
