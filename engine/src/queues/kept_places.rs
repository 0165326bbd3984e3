//! The places of members who have fallen silent: keeping them, giving them back, and their end.

use std::collections::BTreeSet;

use hexrank_protocol::{Actor, EventKind, Evidence, Id, Millis, Reason};

use super::{PlaceRecord, QueueEntry};
use crate::couriers::Couriers;
use crate::events::{Grounds, Subject};
use crate::storage::Format;
use crate::{AreaKey, CourierIds, Engine, Slot, Tick, ticks};

/// The healthy tick until which each place is kept, and whose it is.
pub(crate) type KeptPlaces = BTreeSet<(Tick, Id)>;

impl PlaceRecord {
    /// Until when the place is kept, if it is a kept one whose end is not yet in the history.
    #[inline]
    pub fn awaited_end(&self) -> Option<Tick> {
        if let Self::Kept { until, has_run_out: false, .. } = self { Some(*until) } else { None }
    }
}

impl Couriers {
    pub fn kept_places(&self, courier_ids: &dyn CourierIds) -> KeptPlaces {
        let end = |slot| {
            Some((self.extras(slot)?.place.as_ref()?.awaited_end()?, courier_ids.id_of(slot)?))
        };
        self.slots().filter_map(end).collect()
    }
}

impl Engine {
    pub(crate) fn expire_member(&mut self, slot: Slot, deadline: Tick, heard_at: Option<Tick>) {
        let running = self.waiting_in(slot).filter(|area| !area.rules.paused);
        let Some(rejoin) = running.map(|area| area.rules.rejoin) else { return };
        let silence = heard_at.map(|heard_at| {
            Evidence::builder().silent(Millis::new((deadline - heard_at).max(0) as u64))
        });
        let grounds = Grounds {
            evidence: silence.map(|silence| Box::new(silence.build())),
            other_area_id: None,
        };
        let leaving_since = self
            .queue_location(slot)
            .and_then(|at| at.leaving_since)
            .filter(|_| self.state.format > Format::V1);
        let Some((area, member)) = self.leave(slot, Reason::Expired, grounds) else { return };
        let member = Box::new(QueueEntry { is_reserved: false, is_leaving: false, ..member });
        let until = deadline - self.state.now.excused + ticks(rejoin);
        self.set_place(
            slot,
            Some(PlaceRecord::Kept { area, member, until, has_run_out: false, leaving_since }),
        );
    }

    /// The entry with which the courier would come back to `area`, if it fell silent there.
    pub(super) fn kept_entry(&self, slot: Slot, area: AreaKey) -> Option<QueueEntry> {
        let PlaceRecord::Kept { area: own, member, .. } = self.place(slot)? else { return None };
        (*own == area)
            .then(|| QueueEntry { tags: self.profile(slot).tag_bits, ..QueueEntry::clone(member) })
    }

    /// When the next kept place runs out, if no more time is excused until then. Format 1 has no event for that.
    #[inline]
    pub(crate) fn kept_place_deadline(&self) -> Option<Tick> {
        let (until, _) = self.kept_places.first()?;
        (self.state.format > Format::V1 && !self.is_frozen())
            .then(|| until + self.state.now.excused + 1)
    }

    #[inline]
    pub(crate) fn end_kept_places(&mut self) {
        let now = self.state.now;
        while let Some(deadline) =
            self.kept_place_deadline().filter(|deadline| *deadline <= now.tick)
        {
            let (_, courier_id) = self.kept_places.first().expect("it has a deadline");
            let slot = self.known_courier(courier_id);
            let Some(PlaceRecord::Kept { area, member, until, leaving_since, .. }) =
                self.place(slot).cloned()
            else {
                unreachable!("only kept places are listed")
            };
            self.set_place(
                slot,
                Some(PlaceRecord::Kept { area, member, until, has_run_out: true, leaving_since }),
            );
            (self.event_time, self.actor) = (now.wall_at(deadline - 1), Actor::Server);
            self.emit_forfeit(slot, area, Reason::Expired, Grounds::default());
        }
    }

    /// Says that a kept place has ended, unless its area has been deleted.
    pub(super) fn emit_forfeit(
        &mut self,
        slot: Slot,
        key: AreaKey,
        reason: Reason,
        grounds: Grounds,
    ) {
        let Some(area_id) = self.area(key).map(|area| area.id().clone()) else { return };
        let (courier_id, grounds) = (self.courier_id(slot), self.stored_grounds(grounds));
        let event = self.emit(
            EventKind::Forfeited,
            reason,
            Subject::CourierInArea { courier_id, area_id, grounds },
        );
        self.add_to_histories(&event, Some(slot), Some(key));
    }
}
