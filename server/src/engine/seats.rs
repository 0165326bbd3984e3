//! A courier's claim to a place, as the engine keeps it and as the geofence sees it.

use hexrank_protocol::Timestamp;

use super::queue::{ListKind, Turn, Waiting};
use super::{AreaKey, AreaState, Engine};
use crate::clock::{Now, Tick};
use crate::positions::Slot;

#[derive(Debug, Clone, PartialEq)]
pub enum Seat {
    Taken(Taken),
    /// Lost to silence, and kept until a healthy tick.
    Kept {
        area: AreaKey,
        member: Box<Waiting>,
        until: Tick,
    },
}

/// Where to find a courier who is in a queue or on its waitlist.
#[derive(Debug, Clone, PartialEq)]
pub struct Taken {
    pub area: AreaKey,
    pub list: ListKind,
    pub turn: Turn,
    pub leaving_since: Option<Timestamp>,
}

/// As much of a [`Seat`] as the geofence needs. A waitlist has the same rules for staying.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MembershipState {
    Queued { area: AreaKey, leaving_since: Option<Timestamp> },
    Kept { area: AreaKey, until: Tick },
}

/// What the engine has decided about a courier and the areas.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AreaMembership {
    pub state: Option<MembershipState>,
    /// The courier was removed from these, and has not been outside them since.
    pub barred_from: Vec<AreaKey>,
}

impl AreaMembership {
    /// Whether dwelling in `area` can lead nowhere.
    pub fn prevents_joining(&self, area: AreaKey) -> bool {
        self.barred_from.contains(&area)
            || matches!(self.state, Some(MembershipState::Queued { area: own, .. }) if own == area)
    }
}

impl Engine {
    pub fn area_membership(&self, slot: Slot) -> AreaMembership {
        let details = self.details(slot);
        let state = details.seat.as_ref().map(|seat| match *seat {
            Seat::Taken(Taken { area, leaving_since, .. }) => {
                MembershipState::Queued { area, leaving_since }
            }
            Seat::Kept { area, until, .. } => MembershipState::Kept { area, until },
        });
        AreaMembership { state, barred_from: details.barred_from.clone() }
    }

    /// The area in whose queue or on whose waitlist the courier is.
    pub fn waiting_in(&self, slot: Slot) -> Option<&AreaState> {
        self.area(self.taken_seat(slot)?.area)
    }

    pub(super) fn taken_seat(&self, slot: Slot) -> Option<&Taken> {
        match &self.details(slot).seat {
            Some(Seat::Taken(taken)) => Some(taken),
            _ => None,
        }
    }

    /// The area of the courier's place, be it in the queue, on the waitlist, or still kept.
    pub(super) fn claimed_area(&self, slot: Slot) -> Option<AreaKey> {
        self.claimed_area_at(slot, self.state.now)
    }

    pub(super) fn claimed_area_at(&self, slot: Slot, now: Now) -> Option<AreaKey> {
        match *self.details(slot).seat.as_ref()? {
            Seat::Taken(Taken { area, .. }) => Some(area),
            Seat::Kept { area, until, .. } => (now.healthy_tick() <= until).then_some(area),
        }
    }
}
