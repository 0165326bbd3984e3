//! What is stored of each courier, and the ways to reach it.

use std::sync::Arc;

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{BaseStatus, Id};

use super::blocks::BlockRecord;
use super::packed_status::Flag;
use super::table::Table;
use crate::checks::not_found;
use crate::engine::Timer;
use crate::events::History;
use crate::queues::PlaceRecord;
use crate::queues::passes::PassRecord;
use crate::{AreaKey, Change, CourierIds, Engine, ListKind, PackedStatus, Result, Slot, Tick};

/// A snapshot holds the tables as a list of couriers with their ids, since slots are not stored.
#[derive(Clone, Default, Codec)]
pub(crate) struct Couriers {
    #[codec(skip)]
    pub table: Table<CourierRecord>,
    /// The tags have a table of their own, so that a fleet without tags does not pay for them.
    #[codec(skip)]
    pub tags: Table<u64>,
    #[codec(skip)]
    pub len: usize,
    /// The highest version of any forgotten courier. New ones start above it, so none repeats.
    pub version_floor: u64,
}

#[derive(Clone, Default)]
pub(crate) struct CourierRecord {
    /// It lacks the flags, which follow from the details. Its version is 0 if the slot is free.
    pub packed_status: PackedStatus,
    /// The `event_ts` of the last logged ping, in milliseconds.
    pub reported_at: i64,
    pub extras: Option<Arc<Extras>>,
}

/// The part of a record that is allocated only for the couriers who need it.
#[derive(Clone, Default, Codec)]
pub(crate) struct Extras {
    pub details: Option<Box<Details>>,
    pub history: History,
}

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
    pub place: Option<PlaceRecord>,
    /// The courier was removed from these areas, and has not been outside them since.
    pub barred_from: Vec<AreaKey>,
    pub passes: Vec<PassRecord>,
}

static NO_DETAILS: Details = Details {
    offer_id: None,
    jobs: Vec::new(),
    trip: None,
    max_jobs: None,
    lost: false,
    block: None,
    place: None,
    barred_from: Vec::new(),
    passes: Vec::new(),
};

impl CourierRecord {
    #[inline]
    pub fn details(&self) -> Option<&Details> {
        self.extras.as_ref()?.details.as_deref()
    }

    pub fn extras_mut(&mut self) -> &mut Extras {
        Arc::make_mut(self.extras.get_or_insert_default())
    }
}

impl Details {
    pub fn job_ids(&self) -> Vec<Id> {
        self.jobs.iter().map(|(job_id, _)| job_id.clone()).collect()
    }
}

impl Couriers {
    /// The slots of the known couriers.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        let known = self.table.iter().filter(|(_, courier)| courier.packed_status.is_known());
        known.map(|(slot, _)| slot)
    }

    /// Adds a courier from a snapshot.
    #[inline]
    pub fn insert(&mut self, slot: Slot, courier: CourierRecord, tags: Option<u64>) {
        *self.table.get_mut(slot) = courier;
        if let Some(tags) = tags {
            *self.tags.get_mut(slot) = tags;
        }
        self.len += 1;
    }

    pub fn timers(&self, courier_ids: &dyn CourierIds) -> impl Iterator<Item = (Tick, Timer)> {
        let with_details = (self.table.iter())
            .filter_map(|(slot, courier)| Some((courier.details()?, courier_ids.id_of(slot)?)));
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
        let courier = self.courier(slot);
        let plain = courier.packed_status.with(Flag::HasTags, self.tags(slot) != 0);
        let is_available = plain.is_known() && plain.base() == BaseStatus::Available;
        let Some(details) = courier.details() else {
            return plain.with(Flag::HasRoom, is_available);
        };
        let list = self.queue_location(slot).map(|location| location.list);
        let takes_offers = is_available && details.offer_id.is_none();
        plain
            .with(Flag::Blocked, details.block.is_some())
            .with(Flag::HasOffer, details.offer_id.is_some())
            .with(Flag::HasJobs, !details.jobs.is_empty())
            .with(Flag::Queued, list == Some(ListKind::Members))
            .with(Flag::Waitlisted, list == Some(ListKind::Waitlist))
            .with(Flag::HasPass, !details.passes.is_empty())
            .with(Flag::HasRoom, takes_offers && self.room_for_jobs(slot) > 0)
            .with(Flag::HasDetails, true)
            .with(Flag::Lost, details.lost)
    }

    /// The courier's tags, as a bit for each of the [`TagNames`](super::TagNames).
    #[inline]
    pub fn tags(&self, slot: Slot) -> u64 {
        *self.state.couriers.tags.get(slot)
    }

    /// Names the courier that the next input is probably about, which spares a look-up of its id.
    #[inline]
    pub fn hint_courier(&mut self, slot: Option<Slot>) {
        self.likely_slot = slot;
    }

    /// Starts to fetch the courier's record into the processor's cache.
    #[inline]
    pub fn prefetch(&self, slot: Slot) {
        prefetch_index::prefetch_index(std::slice::from_ref(self.courier(slot)), 0);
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
            .filter(|slot| self.courier(*slot).packed_status.is_known())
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
        self.state.couriers.table.get(slot)
    }

    #[inline]
    pub(crate) fn courier_mut(&mut self, slot: Slot) -> &mut CourierRecord {
        self.note_change(Change::Courier(slot));
        self.state.couriers.table.get_mut(slot)
    }

    #[inline]
    pub(crate) fn details(&self, slot: Slot) -> &Details {
        self.courier(slot).details().unwrap_or(&NO_DETAILS)
    }

    /// Changes the courier's details, and frees them if nothing is left in them.
    pub(crate) fn edit_details<T>(
        &mut self,
        slot: Slot,
        change: impl FnOnce(&mut Details) -> T,
    ) -> T {
        let courier = self.courier_mut(slot);
        let details = &mut courier.extras_mut().details;
        let result = change(details.get_or_insert_default());
        details.take_if(|details| **details == NO_DETAILS);
        courier.extras.take_if(|extras| extras.details.is_none() && extras.history.is_empty());
        result
    }
}
