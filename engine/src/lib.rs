//! The state machine that makes every decision of the hexrank server. It is a part of
//! `hexrank-server`, and its items may change in any release.
//!
//! ```text
//!  log entry = time + inputs ─► Engine ─┬─► an Outcome for each command
//!                                       ├─► events
//!                                       └─► the Changes that readers must be shown
//! ```
//!
//! The same log must always give the same state. So nothing here consults a clock, a position or
//! chance, does arithmetic with floats, or lets the order of a hash map or of slots show. A command checks
//! everything before it changes anything, so a refusal needs no rollback.
//!
//! `commands.rs` lists every command, and points to its role, check, effect and outcome.

mod capacity;
pub mod checks;
mod commands;
mod couriers;
mod ended;
mod engine;
mod erasure;
mod events;
mod expiring;
mod fences;
mod freeze;
mod input;
mod leases;
mod map;
mod offers;
mod pages;
mod queues;
mod records;
mod registry;
mod restore;
mod retries;
mod role;
mod settings;
pub mod storage;
mod table;
mod time;

pub use commands::{LoggedCommand, Outcome};
pub use couriers::{CourierIds, PackedStatus, Profile, ReportedFix, Slot, TagNames};
pub use engine::{Applied, Change, Engine, State};
pub use erasure::Scrubber;
pub use events::RecentEvents;
pub use fences::{FenceKey, Stay, check_fence};
pub use input::{
    CommandCall, Entering, Exit, FenceStep, Input, NodeChange, PingReport, SessionRequest, Silence,
    Transitions,
};
pub use offers::{Candidate, OfferToCandidates, SearchResult};
pub use queues::{
    AreaKey, AreaMembership, AreaQueue, AreaState, ListKind, MembershipState, QueueToSet, Rules,
    check_area, check_areas, check_policy,
};
pub use records::{Counts, OFFER_ENDINGS, RecordKind};
pub use registry::audit::{Audit, AuditedEvent};
pub use registry::fleets::{FleetChange, FleetKey, FleetRecord, check_fleet_name, unknown_fleet};
pub use restore::{LAST_EPOCH, epoch_at};
pub use role::Role;
pub use settings::Settings;
pub use time::{Now, Tick, ticks};

/// A value, or the refusal that its caller gets instead.
type Result<T, E = hexrank_protocol::Refusal> = std::result::Result<T, E>;
