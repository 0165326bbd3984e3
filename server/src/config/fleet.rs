//! The settings of one fleet: the server's, with the fleet's own in their place.

use std::num::NonZero;
use std::sync::Arc;

use hexrank_engine::{Rules, Settings, Tick, ticks};
use hexrank_protocol::{CourierSettings, FleetLimits, FleetSettings, Millis, PingSettings};

use super::{Config, Limits};
use crate::access::Allowance;

pub struct FleetConfig {
    pub own: Arc<FleetSettings>,
    /// The part on which the engine's outcomes depend, and which is therefore logged.
    pub engine: Settings,
    pub position_ttl: Tick,
    pub max_ahead: Tick,
    pub max_speed_mps: Option<f64>,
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
            ended_bytes: u64::from(remember.ended_mb.get()) << 20,
            ended_at_least: remember.ended_at_least,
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
            max_speed_mps: pings.max_speed_mps.or(server.pings.max_speed_mps),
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

    /// The fleet's settings, with the server's wherever it has none.
    pub fn in_effect(&self) -> FleetSettings {
        let millis = |ticks: Tick| Millis::new(ticks as u64);
        let pings = PingSettings::builder()
            .position_ttl(millis(self.position_ttl))
            .max_ahead(millis(self.max_ahead))
            .maybe_max_speed_mps(self.max_speed_mps);
        let couriers = CourierSettings::builder()
            .max_jobs(self.engine.max_jobs)
            .lost_after(self.engine.lost_after)
            .forget_after(millis(self.forget_after))
            .outage_over(self.outage_over);
        let limits = FleetLimits::builder()
            .couriers(self.limits.couriers.get())
            .areas(self.limits.areas.get())
            .records(self.limits.records.get())
            .maybe_requests_per_s(self.own.limits.requests_per_s);
        let settings = FleetSettings::builder().pings(pings.build()).couriers(couriers.build());
        settings.areas(self.engine.area_defaults.to_policy()).limits(limits.build()).build()
    }
}
