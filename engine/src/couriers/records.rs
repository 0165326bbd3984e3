//! What is stored of each courier, and the ways to reach it.

use std::slice;

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{BaseStatus, Id};
use prefetch_index::prefetch_index;

use super::blocks::BlockRecord;
use super::packed_status::Flag;
use super::{CourierRecord, Couriers, Extras};
use crate::checks::not_found;
use crate::engine::Timer;
use crate::queues::PlaceRecord;
use crate::queues::passes::PassRecord;
use crate::{AreaKey, Change, CourierIds, Engine, ListKind, PackedStatus, Result, Slot, Tick};

/// What most couriers, most of the time, do not have.
#[derive(Debug, Clone, Default, PartialEq, Codec)]
pub(crate) struct Details {
    pub offer_id: Option<u64>,
    /// Each job, with the id of the offer that carried it.
    pub jobs: Vec<(Id, u64)>,
    /// An accepted offer without jobs, whose capacity is held while the courier is `on_trip`.
    pub trip: Option<u64>,
    pub max_jobs: Option<u8>,
    /// The courier has jobs, and its silence has been reported.
    pub lost: bool,
    pub block: Option<Box<BlockRecord>>,
    /// The courier was removed from these areas, and has not been outside them since.
    pub barred_from: Vec<AreaKey>,
    pub passes: Vec<PassRecord>,
    /// When an operator put the courier in the queue that it is in, or else 0.
    #[codec(tag = 1)]
    pub placed_at: Tick,
}

static NO_DETAILS: Details = Details {
    offer_id: None,
    jobs: Vec::new(),
    trip: None,
    max_jobs: None,
    lost: false,
    block: None,
    barred_from: Vec::new(),
    passes: Vec::new(),
    placed_at: 0,
};

impl Details {
    pub fn is_empty(&self) -> bool {
        *self == NO_DETAILS
    }

    pub fn job_ids(&self) -> Vec<Id> {
        self.jobs.iter().map(|(job_id, _)| job_id.clone()).collect()
    }
}

impl Couriers {
    pub fn timers(&self, courier_ids: &dyn CourierIds) -> impl Iterator<Item = (Tick, Timer)> {
        let with_details = self.slots().filter_map(|slot| {
            let has_timers =
                |details: &&Details| details.block.is_some() || !details.passes.is_empty();
            Some((self.details(slot).filter(has_timers)?, courier_ids.id_of(slot)?))
        });
        with_details.flat_map(|(details, courier_id)| {
            let block = (details.block.as_ref())
                .and_then(|block| Some((block.deadline?, Timer::Block(courier_id.clone()))));
            details.passes.iter().map(move |pass| pass.timer(&courier_id)).chain(block)
        })
    }
}

impl Engine {
    /// The courier's version and status, with every flag.
    #[inline]
    pub fn packed_status(&self, slot: Slot) -> PackedStatus {
        let mut plain = self.courier(slot).status();
        if let Some(profile) = self.shared_profile(slot) {
            plain = plain.with(Flag::HasProfile, true).with(Flag::Kept, profile.is_set_by_command);
        }
        let is_available = plain.is_known() && plain.base() == BaseStatus::Available;
        let extras = self.state.couriers.extras(slot);
        let Some(Extras { place, details, .. }) =
            extras.filter(|extras| extras.has_more_than_history())
        else {
            return plain.with_room(if is_available {
                self.state.settings.max_jobs.into()
            } else {
                0
            });
        };
        let details = details.as_deref().unwrap_or(&NO_DETAILS);
        let list = place.as_ref().and_then(PlaceRecord::location).map(|location| location.list);
        let max_jobs = details.max_jobs.unwrap_or(self.state.settings.max_jobs);
        let room = usize::from(max_jobs).saturating_sub(details.jobs.len());
        let takes_offers = is_available && details.offer_id.is_none();
        plain
            .with(Flag::Blocked, details.block.is_some())
            .with(Flag::HasOffer, details.offer_id.is_some())
            .with(Flag::HasJobs, !details.jobs.is_empty())
            .with(Flag::Queued, list == Some(ListKind::Members))
            .with(Flag::Waitlisted, list == Some(ListKind::Waitlist))
            .with(Flag::Kept, !details.passes.is_empty())
            .with_room(if takes_offers { room } else { 0 })
            .with(Flag::HasDetails, true)
            .with(Flag::Lost, details.lost)
    }

    /// Names the courier that the next input is probably about, which spares a look-up of its id.
    #[inline]
    pub fn hint_courier(&mut self, slot: Option<Slot>) {
        self.likely_slot = slot;
    }

    /// Starts to fetch what commands about these couriers will touch into the processor's cache.
    /// Each step is taken for all of them before the next, so that the waits overlap.
    #[inline]
    pub fn prefetch(&self, slots: impl Iterator<Item = Slot> + Clone) {
        let work_history = |slot: Slot| self.state.couriers.work_histories.get(slot.0 as usize);
        for slot in slots.clone() {
            prefetch_index(slice::from_ref(self.courier(slot)), 0);
            prefetch_index(slice::from_ref(work_history(slot)), 0);
        }
        for slot in slots {
            work_history(slot).prefetch_ends();
            if let Some(extras) = self.state.couriers.extras(slot) {
                prefetch_index(slice::from_ref(extras), 0);
            }
        }
    }

    #[inline]
    pub(crate) fn room_for_jobs(&self, slot: Slot) -> usize {
        usize::from(self.max_jobs(slot)).saturating_sub(self.details(slot).jobs.len())
    }

    #[inline]
    pub(crate) fn max_jobs(&self, slot: Slot) -> u8 {
        self.details(slot).max_jobs.unwrap_or(self.state.settings.max_jobs)
    }

    #[inline]
    pub(crate) fn find_courier(&self, courier_id: &Id) -> Result<Slot> {
        (self.courier_ids.slot_of(courier_id, self.likely_slot))
            .filter(|slot| self.courier(*slot).status().is_known())
            .ok_or_else(|| not_found("courier", courier_id))
    }

    /// The slot of a courier that an offer, a job, a queue or a timer names.
    pub(crate) fn known_courier(&self, courier_id: &Id) -> Slot {
        self.find_courier(courier_id).expect("a courier that a record names is never forgotten")
    }

    #[inline]
    pub(crate) fn courier_id(&self, slot: Slot) -> Id {
        self.courier_ids.id_of(slot).expect("a known courier keeps its slot")
    }

    #[inline]
    pub(crate) fn courier(&self, slot: Slot) -> &CourierRecord {
        self.state.couriers.record(slot)
    }

    #[inline]
    pub(crate) fn courier_mut(&mut self, slot: Slot) -> &mut CourierRecord {
        self.note_change(Change::Courier(slot));
        self.state.couriers.record_mut(slot)
    }

    #[inline]
    pub(crate) fn details(&self, slot: Slot) -> &Details {
        self.state.couriers.details(slot).unwrap_or(&NO_DETAILS)
    }

    #[inline]
    pub(crate) fn place(&self, slot: Slot) -> Option<&PlaceRecord> {
        self.state.couriers.extras(slot)?.place.as_ref()
    }

    pub(crate) fn set_place(&mut self, slot: Slot, place: Option<PlaceRecord>) {
        self.note_change(Change::Courier(slot));
        let new_end = place.as_ref().and_then(PlaceRecord::awaited_end);
        let old = self
            .state
            .couriers
            .edit_extras(slot, |extras| std::mem::replace(&mut extras.place, place));
        if let Some(until) = old.as_ref().and_then(PlaceRecord::awaited_end) {
            self.kept_places.remove(&(until, self.courier_id(slot)));
        }
        if let Some(until) = new_end {
            self.kept_places.insert((until, self.courier_id(slot)));
        }
    }

    /// Changes the courier's details, and frees them if nothing is left in them.
    pub(crate) fn edit_details<T>(
        &mut self,
        slot: Slot,
        change: impl FnOnce(&mut Details) -> T,
    ) -> T {
        self.note_change(Change::Courier(slot));
        self.state.couriers.edit_extras(slot, |Extras { details, .. }| {
            let result = change(details.get_or_insert_default());
            details.take_if(|details| details.is_empty());
            result
        })
    }
}
