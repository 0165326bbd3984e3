//! Pickup areas and their queues.

mod area_queue;
pub(crate) mod areas;
mod departures;
mod kept_places;
mod membership;
mod movement;
pub(crate) mod operators;
mod order_key;
pub(crate) mod passes;
mod places;
mod ranked_list;
pub(crate) mod rebuild;
pub(crate) mod reinstatement;
mod rules;

pub(crate) use area_queue::QueueEntry;
pub use area_queue::{AreaQueue, ListKind};
pub(crate) use areas::Areas;
pub use areas::{AreaKey, AreaState, check_area, check_areas};
pub(crate) use departures::{Departure, RecentDepartures};
pub(crate) use kept_places::KeptPlaces;
pub use membership::{AreaMembership, MembershipState};
pub(crate) use membership::{PlaceRecord, QueueLocation};
pub(crate) use order_key::OrderKey;
pub use rebuild::QueueToSet;
pub(crate) use rules::check_margin;
pub use rules::{Rules, check_policy};
