//! Couriers' records, and changes of their status.

use std::sync::Arc;

use hexrank_protocol::{
    BaseStatus, Block, Code, Courier, EventKind, Id, OfferState, Reason, Refusal, SetMaxJobs,
    SetStatus,
};

use super::blocks::BlockState;
use super::history::History;
use super::packed_status::Flag;
use super::passes::PassState;
use super::seats::Seat;
use super::table::Table;
use super::{AreaKey, Change, Engine, ListKind, Outcome, PackedStatus, Timer, not_found};
use crate::cache::prefetch;
use crate::clock::Tick;
use crate::positions::{Key, Roster, Slot};

#[derive(Clone, Default)]
pub struct Couriers {
    pub table: Table<CourierState>,
    /// Apart, so that a fleet without tags does not pay for them.
    pub tags: Table<u64>,
    pub len: usize,
    /// The highest version of any forgotten courier. New ones start above it, so none repeats.
    pub version_floor: u64,
}

#[derive(Clone, Default)]
pub struct CourierState {
    /// Without the flags, which follow from the details. Its version is 0 if the slot is free.
    pub packed_status: PackedStatus,
    /// The `event_ts` of the last logged ping, in milliseconds.
    pub reported_at: i64,
    pub extras: Option<Arc<Extras>>,
}

#[derive(Clone, Default)]
pub struct Extras {
    pub details: Option<Box<Details>>,
    pub history: History,
}

/// What most couriers, most of the time, do not have.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Details {
    pub offer_id: Option<u64>,
    /// Each with the offer that carried it.
    pub jobs: Vec<(Id, u64)>,
    /// An accepted offer without jobs, whose capacity is held while the courier is `on_trip`.
    pub trip: Option<u64>,
    pub max_jobs: Option<u8>,
    pub lost: bool,
    pub block: Option<Box<BlockState>>,
    pub seat: Option<Seat>,
    pub barred_from: Vec<AreaKey>,
    pub passes: Vec<PassState>,
}

static NO_DETAILS: Details = Details {
    offer_id: None,
    jobs: Vec::new(),
    trip: None,
    max_jobs: None,
    lost: false,
    block: None,
    seat: None,
    barred_from: Vec::new(),
    passes: Vec::new(),
};

impl CourierState {
    #[inline]
    pub fn details(&self) -> Option<&Details> {
        self.extras.as_ref()?.details.as_deref()
    }

    pub fn extras_mut(&mut self) -> &mut Extras {
        Arc::make_mut(self.extras.get_or_insert_default())
    }
}

impl Details {
    fn job_ids(&self) -> Vec<Id> {
        self.jobs.iter().map(|(job_id, _)| job_id.clone()).collect()
    }
}

impl Couriers {
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.table
            .iter()
            .filter(|(_, courier)| courier.packed_status.is_known())
            .map(|(slot, _)| slot)
    }

    pub(super) fn timers(&self, roster: &Roster) -> impl Iterator<Item = (Tick, Timer)> {
        let detailed =
            self.table.iter().filter_map(|(slot, it)| Some((it.details()?, roster.id(slot)?)));
        detailed.flat_map(|(details, courier_id)| {
            let block = details
                .block
                .as_ref()
                .and_then(|block| Some((block.deadline?, Timer::Block(courier_id.clone()))));
            let pass = move |it: &PassState| {
                (it.deadline, Timer::Pass(courier_id.clone(), it.area_id.clone()))
            };
            details.passes.iter().map(pass).chain(block)
        })
    }
}

impl Engine {
    #[inline]
    pub fn packed_status(&self, slot: Slot) -> PackedStatus {
        let courier = self.courier(slot);
        let plain = courier.packed_status.with(Flag::HasTags, self.tags(slot) != 0);
        let is_available = plain.is_known() && plain.base() == BaseStatus::Available;
        let Some(details) = courier.details() else {
            return plain.with(Flag::HasRoom, is_available);
        };
        let list = self.taken_seat(slot).map(|taken| taken.list);
        let is_open = is_available && details.offer_id.is_none();
        plain
            .with(Flag::Blocked, details.block.is_some())
            .with(Flag::HasOffer, details.offer_id.is_some())
            .with(Flag::HasJobs, !details.jobs.is_empty())
            .with(Flag::Queued, list == Some(ListKind::Members))
            .with(Flag::Waitlisted, list == Some(ListKind::Waitlist))
            .with(Flag::HasPass, !details.passes.is_empty())
            .with(Flag::HasRoom, is_open && self.room_for_jobs(slot) > 0)
            .with(Flag::HasDetails, true)
            .with(Flag::Lost, details.lost)
    }

    #[inline]
    pub fn tags(&self, slot: Slot) -> u64 {
        *self.state.couriers.tags.get(slot)
    }

    /// Names the courier that the next operation is probably about.
    pub fn expect(&mut self, slot: Option<Slot>) {
        self.likely_slot = slot;
    }

    #[inline]
    pub fn prefetch(&self, slot: Slot) {
        prefetch(self.courier(slot));
    }

    pub(super) fn set_status(&mut self, command: &SetStatus) -> Outcome<Courier> {
        let slot = self.find_courier(&command.courier_id)?;
        self.expect_version(slot, command.expected_version)?;
        let status = self.packed_status(slot).status();
        if let Some(expected) = command.expected_status.filter(|expected| *expected != status) {
            return self.conflict(
                slot,
                Code::StatusMismatch,
                &format!("is {status}, not {expected}"),
            );
        }
        self.set_base(slot, command.status);
        // Also when the status stays: of two callers with one expectation, only one may succeed.
        self.bump(slot, Reason::Changed);
        Ok(self.describe_courier(slot))
    }

    pub(super) fn set_max_jobs(&mut self, command: &SetMaxJobs) -> Outcome<Courier> {
        let slot = self.find_courier(&command.courier_id)?;
        self.edit(slot, |details| details.max_jobs = Some(command.max_jobs));
        self.bump(slot, Reason::Changed);
        Ok(self.describe_courier(slot))
    }

    /// Sets the base status with all that follows from it. The caller raises the version.
    pub(super) fn set_base(&mut self, slot: Slot, base: BaseStatus) {
        let courier = self.courier_mut(slot);
        let before = courier.packed_status;
        courier.packed_status = PackedStatus::new(before.version(), base, before.reported());
        if before.base() == base || courier.details().is_none() {
            return;
        }
        self.end_trip(slot);
        if base != BaseStatus::Available {
            let is_offline = base == BaseStatus::Offline;
            self.withdraw_offer(slot);
            self.give_up_seat(slot, if is_offline { Reason::Offline } else { Reason::Matched });
            if is_offline && !self.details(slot).jobs.is_empty() {
                self.announce_loss(slot, Reason::Offline);
            }
        }
    }

    pub(super) fn withdraw_offer(&mut self, slot: Slot) {
        if let Some(offer_id) = self.details(slot).offer_id {
            self.drop_offer(offer_id, OfferState::Withdrawn);
        }
    }

    pub(super) fn announce_loss(&mut self, slot: Slot, reason: Reason) {
        let (courier_id, jobs) = (self.courier_id(slot), self.details(slot).job_ids());
        self.emit(EventKind::CourierLost, reason, |event| {
            event.courier_id = Some(courier_id);
            event.jobs = jobs;
        });
    }

    /// Raises the version, once all of a change has been made.
    pub(super) fn bump(&mut self, slot: Slot, reason: Reason) {
        self.courier_mut(slot).packed_status.raise_version();
        let (courier_id, packed_status) = (self.courier_id(slot), self.packed_status(slot));
        self.emit(EventKind::Courier, reason, |event| {
            event.courier_id = Some(courier_id);
            event.status = Some(packed_status.status());
            event.version = Some(packed_status.version());
        });
    }

    pub(super) fn expect_version(&self, slot: Slot, expected: Option<u64>) -> Outcome<()> {
        let version = self.courier(slot).packed_status.version();
        match expected.filter(|expected| *expected != version) {
            Some(expected) => self.conflict(
                slot,
                Code::VersionMismatch,
                &format!("has version {version}, not {expected}"),
            ),
            None => Ok(()),
        }
    }

    /// A refusal that carries the courier's record, so that the caller need not read it again.
    pub(super) fn conflict<T>(&self, slot: Slot, code: Code, predicate: &str) -> Outcome<T> {
        let current = self.describe_courier(slot);
        let mut refusal =
            Refusal::new(code, format!("courier {:?} {predicate}", current.courier_id));
        refusal.current = Some(Box::new(current));
        Err(refusal)
    }

    pub(super) fn describe_courier(&self, slot: Slot) -> Courier {
        let (details, packed_status) = (self.details(slot), self.packed_status(slot));
        let block = details.block.as_deref().map(|block| {
            let expires_at = block.deadline.map(|deadline| self.state.now.wall_at(deadline));
            Block::builder()
                .author(&block.author)
                .reason(&block.reason)
                .maybe_expires_at(expires_at)
                .build()
        });
        let queue = self.waiting_in(slot).filter(|_| packed_status.is_queued());
        Courier::builder()
            .courier_id(self.courier_id(slot))
            .status(packed_status.status())
            .base_status(packed_status.base())
            .version(packed_status.version())
            .jobs(details.job_ids())
            .max_jobs(self.max_jobs(slot))
            .maybe_offer_id(details.offer_id)
            .tags(self.state.tag_names.names(self.tags(slot)))
            .maybe_area_id(queue.map(|area| area.definition.area_id.clone()))
            .maybe_block(block.map(Box::new))
            .build()
    }

    pub(super) fn room_for_jobs(&self, slot: Slot) -> usize {
        usize::from(self.max_jobs(slot)).saturating_sub(self.details(slot).jobs.len())
    }

    pub(super) fn max_jobs(&self, slot: Slot) -> u8 {
        self.details(slot).max_jobs.unwrap_or(self.state.settings.max_jobs)
    }

    pub(super) fn find_courier(&self, courier_id: &Id) -> Outcome<Slot> {
        let key = Key::of(courier_id);
        let likely = self.likely_slot.filter(|slot| self.roster.holds(*slot, &key));
        (likely.or_else(|| self.roster.find(&key)))
            .filter(|slot| self.courier(*slot).packed_status.is_known())
            .ok_or_else(|| not_found("courier", courier_id))
    }

    /// A courier that an offer, a job, a queue or a timer names.
    pub(super) fn engaged_courier(&self, courier_id: &Id) -> Slot {
        self.find_courier(courier_id).expect("an engaged courier is never forgotten")
    }

    pub(super) fn courier_id(&self, slot: Slot) -> Id {
        self.roster.id(slot).expect("a known courier keeps its slot")
    }

    pub(super) fn courier(&self, slot: Slot) -> &CourierState {
        self.state.couriers.table.get(slot)
    }

    pub(super) fn courier_mut(&mut self, slot: Slot) -> &mut CourierState {
        self.note(Change::Courier(slot));
        self.state.couriers.table.get_mut(slot)
    }

    pub(super) fn details(&self, slot: Slot) -> &Details {
        self.courier(slot).details().unwrap_or(&NO_DETAILS)
    }

    pub(super) fn edit<T>(&mut self, slot: Slot, change: impl FnOnce(&mut Details) -> T) -> T {
        let courier = self.courier_mut(slot);
        let details = &mut courier.extras_mut().details;
        let result = change(details.get_or_insert_default());
        details.take_if(|details| **details == NO_DETAILS);
        courier.extras.take_if(|extras| extras.details.is_none() && extras.history.len == 0);
        result
    }
}
