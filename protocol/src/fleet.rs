use macro_rules_attribute::apply;

use crate::derives::{record, request};
use crate::{Id, Millis, Policy};

/// A namespace with its own couriers, areas, offers, jobs, counters, holds, leases and events.
#[apply(record!)]
pub struct Fleet {
    /// The fleet's name.
    pub name: Id,
    /// The settings in which the fleet differs from the server.
    #[builder(default, into)]
    pub settings: Box<FleetSettings>,
    /// How many couriers it has. Only a read gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub couriers: Option<u64>,
    /// How many areas it has. Only a read gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub areas: Option<u64>,
    /// Its settings, with the server's wherever it has none. Only [`GetFleet`] gives them.
    #[codec(tag = 1)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_effect: Option<Box<FleetSettings>>,
}

impl Fleet {
    /// The name of the fleet that every server has, and that a call is in unless it names another.
    pub const DEFAULT: &'static str = "default";
}

/// A fleet's own settings. What is absent follows the same key of the server's config.
#[apply(request!)]
#[derive(Default)]
#[serde(default)]
pub struct FleetSettings {
    /// How its pings are judged.
    #[builder(default)]
    pub pings: PingSettings,
    /// How its couriers are treated.
    #[builder(default)]
    pub couriers: CourierSettings,
    /// The rules that apply wherever the policy of one of its areas is silent.
    #[builder(default)]
    pub areas: Policy,
    /// How much it may hold and ask.
    #[builder(default)]
    pub limits: FleetLimits,
}

/// A fleet's part of the `[pings]` section.
#[apply(request!)]
#[derive(Default)]
pub struct PingSettings {
    /// How long a position stays visible.
    #[serde(rename = "position_ttl_s")]
    pub position_ttl: Option<Millis>,
    /// How far ahead of the server's clock a ping's time may be.
    #[serde(rename = "max_ahead_s")]
    pub max_ahead: Option<Millis>,
    /// A fix that implies a greater speed counts only as a heartbeat.
    #[codec(tag = 1)]
    pub max_speed_mps: Option<f64>,
}

/// A fleet's part of the `[couriers]` section.
#[apply(request!)]
#[derive(Default)]
pub struct CourierSettings {
    /// How many jobs a courier may have at once, unless it has a limit of its own.
    pub max_jobs: Option<u8>,
    /// How long a courier with jobs may be silent before it is reported lost.
    #[serde(rename = "lost_after_s")]
    pub lost_after: Option<Millis>,
    /// How long an idle courier may be silent before it is forgotten.
    #[serde(rename = "forget_after_s")]
    pub forget_after: Option<Millis>,
    /// Expiry freezes by itself when more couriers than this were at work and all fall silent.
    pub outage_over: Option<u32>,
}

/// A fleet's part of the `[limits]` section.
#[apply(request!)]
#[derive(Default)]
pub struct FleetLimits {
    /// The most couriers.
    pub couriers: Option<u32>,
    /// The most areas.
    pub areas: Option<u32>,
    /// The most offers, the most counters, the most holds and the most leases.
    pub records: Option<u32>,
    /// The most pings, reads and commands in a second, together.
    pub requests_per_s: Option<u32>,
}

/// Creates a fleet, or replaces its settings.
#[apply(request!)]
pub struct PutFleet {
    /// Letters, digits and `-_.:`, beginning with a letter or a digit.
    pub name: Id,
    /// All of the fleet's own settings. If it is absent, a fleet that exists keeps those that it has.
    #[builder(into)]
    pub settings: Option<Box<FleetSettings>>,
}

/// Deletes a fleet and all that it holds. Its entries in the audit stay.
#[apply(request!)]
pub struct DeleteFleet {
    /// The fleet's name.
    pub name: Id,
    /// The name again. Without it, a fleet that holds anything is not deleted.
    pub confirm: Option<Id>,
}

/// Creates a fleet from a backup. `hexrank_server::offline::read_fleet` makes this command.
#[apply(request!)]
pub struct RestoreFleet {
    /// The name that the fleet is to have. No fleet may have it yet.
    pub name: Id,
    /// The fleet's own settings.
    #[builder(default, into)]
    pub settings: Box<FleetSettings>,
    /// What the fleet holds, in storage format 2.
    pub state: Vec<u8>,
}

/// Reads a fleet's settings and size.
#[apply(request!)]
pub struct GetFleet {
    /// The fleet's name.
    pub name: Id,
}

/// Lists the fleets that the caller's token may use, in order of name.
#[apply(request!)]
#[derive(Default)]
pub struct ListFleets {
    /// The `next` of the previous page, or absent for the first page.
    pub after: Option<Id>,
    /// The size of the page; 100 if absent.
    pub limit: Option<u32>,
}
