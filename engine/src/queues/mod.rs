//! Pickup areas and their queues.

mod area_queue;
pub(crate) mod areas;
mod departures;
mod membership;
mod movement;
pub(crate) mod operators;
mod order_key;
pub(crate) mod passes;
mod places;
mod ranked_list;
mod rules;

pub(crate) use area_queue::QueueEntry;
pub use area_queue::{AreaQueue, ListKind};
pub(crate) use areas::Areas;
pub use areas::{AreaKey, AreaState, check_area};
pub(crate) use departures::{Departure, RecentDepartures};
pub use membership::{AreaMembership, MembershipState};
pub(crate) use membership::{PlaceRecord, QueueLocation};
pub(crate) use order_key::OrderKey;
pub(crate) use rules::check_margin;
pub use rules::{Rules, check_policy};
