//! What the stages of one dispatch round pass to each other.

use hexrank_client::Id;

use crate::config::DispatchSettings;
use crate::model::Order;
use crate::support::time::{MinuteClock, in_minutes};

/// The zone's settings, and the moment from which the round counts its minutes.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub settings: &'a DispatchSettings,
    pub clock: MinuteClock,
}

/// An order that no pickup queue took, and that goes to the planner.
pub struct UnqueuedOrder {
    pub order: Order,
    /// The areas whose queues serve its pickup, but had nobody for it.
    pub area_ids: Vec<Id>,
}

impl Round<'_> {
    /// Returns the couriers who turned the order down too recently to be offered it again.
    pub fn turned_down_by<'o>(&self, order: &'o Order) -> impl Iterator<Item = &'o Id> + use<'o> {
        let since = self.clock.time_in(-in_minutes(self.settings.offer_again_s));
        let recent = order.delivery.tried.iter().filter(move |(_, at)| *at > since);
        recent.map(|(courier_id, _)| courier_id)
    }
}
