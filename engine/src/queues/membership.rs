//! A courier's place in a queue, as the engine stores it and as the geofence sees it.

use hexrank_protocol::Timestamp;
use hexrank_protocol::codec::Codec;

use super::{OrderKey, QueueEntry};
use crate::{AreaKey, AreaState, Engine, ListKind, Now, Slot, Tick};

#[derive(Debug, Clone, PartialEq, Codec)]
#[repr(u8)]
pub(crate) enum PlaceRecord {
    Queued(QueueLocation) = 0,
    /// The courier fell silent, and can have the place back until the healthy tick `until`.
    Kept {
        area: AreaKey,
        member: Box<QueueEntry>,
        until: Tick,
        /// The history says that the time has passed. Only a late fix from before then can still use the place.
        #[codec(tag = 1)]
        has_run_out: bool,
        /// When the member had gone beyond the margin, if it fell silent out there.
        #[codec(tag = 2)]
        leaving_since: Option<Timestamp>,
    } = 1,
}

impl PlaceRecord {
    #[inline]
    pub fn location(&self) -> Option<&QueueLocation> {
        if let Self::Queued(location) = self { Some(location) } else { None }
    }
}

/// Where to find the entry of a courier who is in a queue or on its waitlist.
#[derive(Debug, Clone, PartialEq, Codec)]
pub(crate) struct QueueLocation {
    pub area: AreaKey,
    pub list: ListKind,
    pub order_key: OrderKey,
    pub leaving_since: Option<Timestamp>,
}

/// As much of a courier's place as the geofence needs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MembershipState {
    /// The courier is in the queue or on the waitlist, which have the same rules for staying.
    Queued {
        /// The area whose queue it is.
        area: AreaKey,
        /// When the courier went beyond the margin, if it has not come back.
        leaving_since: Option<Timestamp>,
    },
    /// The courier fell silent, and can have its place back by returning in time.
    Kept {
        /// The area in whose queue the place is.
        area: AreaKey,
        /// The last healthy tick at which the courier can return.
        until: Tick,
        /// When the courier had gone beyond the margin, if it fell silent out there.
        leaving_since: Option<Timestamp>,
    },
}

/// What the engine has decided about a courier and the areas.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AreaMembership {
    /// The courier's place, if it has one.
    pub state: Option<MembershipState>,
    /// The courier was removed from these areas, and has not been outside them since.
    pub barred_from: Vec<AreaKey>,
}

impl AreaMembership {
    /// Whether the courier is barred from `area` or already in its queue, so that it cannot join.
    #[inline]
    pub fn prevents_joining(&self, area: AreaKey) -> bool {
        self.barred_from.contains(&area)
            || matches!(self.state, Some(MembershipState::Queued { area: own, .. }) if own == area)
    }
}

impl Engine {
    /// The courier's place and bars, for the geofence.
    #[inline]
    pub fn area_membership(&self, slot: Slot) -> AreaMembership {
        let state = self.place(slot).map(|place| match *place {
            PlaceRecord::Queued(QueueLocation { area, leaving_since, .. }) => {
                MembershipState::Queued { area, leaving_since }
            }
            PlaceRecord::Kept { area, until, leaving_since, .. } => {
                MembershipState::Kept { area, until, leaving_since }
            }
        });
        AreaMembership { state, barred_from: self.details(slot).barred_from.clone() }
    }

    /// The area in whose queue or on whose waitlist the courier is.
    pub fn waiting_in(&self, slot: Slot) -> Option<&AreaState> {
        self.area(self.queue_location(slot)?.area)
    }

    /// When an operator put the courier in its queue, or else 0. Its silence counts from no earlier.
    pub fn placed_at(&self, slot: Slot) -> Tick {
        self.details(slot).placed_at
    }

    #[inline]
    pub(crate) fn queue_location(&self, slot: Slot) -> Option<&QueueLocation> {
        self.place(slot)?.location()
    }

    /// The area of the courier's place, whether that is in the queue, on the waitlist or still kept.
    pub(crate) fn area_of_place(&self, slot: Slot) -> Option<AreaKey> {
        self.area_of_place_at(slot, self.state.now)
    }

    pub(crate) fn area_of_place_at(&self, slot: Slot, now: Now) -> Option<AreaKey> {
        match *self.place(slot)? {
            PlaceRecord::Queued(QueueLocation { area, .. }) => Some(area),
            PlaceRecord::Kept { area, until, .. } => (now.healthy_tick() <= until).then_some(area),
        }
    }
}
