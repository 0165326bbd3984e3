//! Couriers' records, and changes of their status.

pub(crate) mod blocks;
mod ids;
mod packed_status;
pub(crate) mod profiles;
mod records;
mod reports;
mod store;
mod tags;

use std::sync::Arc;

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{
    AttributeValue, BaseStatus, Block, Code, Courier, EventKind, Id, OfferState, Reason, Refusal,
    SetMaxJobs, SetStatus, Status,
};

pub use ids::{CourierIds, Slot};
pub use packed_status::PackedStatus;
pub use profiles::Profile;
pub(crate) use records::Details;
pub use reports::ReportedFix;
pub(crate) use store::{CourierRecord, Couriers, Extras};
pub use tags::TagNames;

use crate::checks::require;
use crate::commands::{Definition, Target};
use crate::events::Subject;
use crate::{Change, Engine, Result, Role};

pub(crate) const SET_STATUS: Definition<SetStatus, CourierOutcome> = Definition {
    role: Role::Dispatch,
    check: |command, _| {
        let expects = command.expected_version.is_some() || command.expected_status.is_some();
        require(expects, "give expected_version, expected_status or both")
    },
    target: |command| Target::Courier(&command.courier_id),
    growth: |_, _| None,
    effect: Engine::set_status,
};

pub(crate) const SET_MAX_JOBS: Definition<SetMaxJobs, CourierOutcome> = Definition {
    role: Role::Dispatch,
    check: |command, _| require(command.max_jobs > 0, "max_jobs must be at least 1"),
    target: |command| Target::Courier(&command.courier_id),
    growth: |_, _| None,
    effect: Engine::set_max_jobs,
};

/// A courier as a command left it.
#[derive(Debug, Clone, Codec)]
pub struct CourierOutcome {
    courier_id: Id,
    version: u64,
    status: Status,
    base_status: BaseStatus,
    max_jobs: u8,
    /// Absent for a courier with no offer, job, profile, place or block, which then costs no allocation.
    details: Option<Arc<OutcomeDetails>>,
}

#[derive(Debug, Clone, Default, Codec)]
struct OutcomeDetails {
    jobs: Vec<Id>,
    offer_id: Option<u64>,
    tags: Vec<Id>,
    area_id: Option<Id>,
    block: Option<Box<Block>>,
    #[codec(tag = 1)]
    attributes: Vec<(Id, AttributeValue)>,
}

impl From<CourierOutcome> for Courier {
    fn from(outcome: CourierOutcome) -> Self {
        let OutcomeDetails { jobs, offer_id, tags, area_id, block, attributes } =
            outcome.details.map(Arc::unwrap_or_clone).unwrap_or_default();
        Self::builder()
            .courier_id(outcome.courier_id)
            .status(outcome.status)
            .base_status(outcome.base_status)
            .version(outcome.version)
            .jobs(jobs)
            .max_jobs(outcome.max_jobs)
            .maybe_offer_id(offer_id)
            .tags(tags)
            .maybe_area_id(area_id)
            .maybe_block(block)
            .attributes(attributes.into_iter().collect())
            .build()
    }
}

impl Engine {
    /// Reads a courier's record. The engine knows no positions, so the record has none.
    pub fn get_courier(&self, courier_id: &Id) -> Result<Courier> {
        Ok(self.courier_outcome(self.find_courier(courier_id)?).into())
    }

    fn set_status(&mut self, command: &SetStatus) -> Result<CourierOutcome> {
        let slot = self.find_courier(&command.courier_id)?;
        self.require_version(slot, command.expected_version)?;
        let status = self.packed_status(slot).status();
        if let Some(expected) = command.expected_status.filter(|expected| *expected != status) {
            let predicate = format!("is {status}, not {expected}");
            return self.refuse_with_courier(slot, Code::StatusMismatch, &predicate);
        }
        self.set_base_status(slot, command.status);
        // The version rises even if the status stays, so that of two callers who expect the same
        // version only one succeeds.
        self.raise_version(slot, Reason::Changed);
        Ok(self.courier_outcome(slot))
    }

    fn set_max_jobs(&mut self, command: &SetMaxJobs) -> Result<CourierOutcome> {
        let slot = self.find_courier(&command.courier_id)?;
        self.edit_details(slot, |details| details.max_jobs = Some(command.max_jobs));
        self.raise_version(slot, Reason::Changed);
        Ok(self.courier_outcome(slot))
    }

    /// Makes the record of a new courier, unless no slot is left. The caller raises the version.
    pub(crate) fn add_courier(&mut self, courier_id: &Id, status: BaseStatus) -> Option<Slot> {
        const NO_PING: i64 = -1;
        let slot = self.courier_ids.slot_or_add(courier_id)?;
        let packed = PackedStatus::new(self.state.couriers.version_floor, status, status);
        self.note_change(Change::Courier(slot));
        self.state.couriers.insert(slot, CourierRecord::new(packed, NO_PING));
        if self.has_own_fences(courier_id) {
            self.note_change(Change::FencesOf(slot));
        }
        Some(slot)
    }

    /// Removes the record of a courier who has no work, place, pass, block or stay in a fence.
    pub(crate) fn remove_courier(&mut self, slot: Slot) {
        self.set_profile(slot, Profile::default());
        self.set_place(slot, None);
        self.state.couriers.remove(slot);
    }

    /// Sets the base status, with all that follows from it. The caller raises the version.
    pub(crate) fn set_base_status(&mut self, slot: Slot, base: BaseStatus) {
        let courier = self.courier_mut(slot);
        let before = courier.status();
        courier.set_status(PackedStatus::new(before.version(), base, before.reported()));
        if before.base() == base || self.state.couriers.extras(slot).is_none() {
            return;
        }
        self.end_trip(slot);
        if base != BaseStatus::Available {
            let is_offline = base == BaseStatus::Offline;
            self.withdraw_offer(slot);
            self.give_up_place(slot, if is_offline { Reason::Offline } else { Reason::Matched });
            if is_offline && !self.details(slot).jobs.is_empty() {
                self.emit_courier_lost(slot, Reason::Offline);
            }
        }
    }

    pub(crate) fn withdraw_offer(&mut self, slot: Slot) {
        if let Some(offer_id) = self.details(slot).offer_id {
            self.end_unaccepted_offer(offer_id, OfferState::Withdrawn);
        }
    }

    fn emit_courier_lost(&mut self, slot: Slot, reason: Reason) {
        let (courier_id, jobs) = (self.courier_id(slot), self.details(slot).job_ids());
        self.emit(EventKind::CourierLost, reason, Subject::CourierWithJobs { courier_id, jobs });
    }

    /// Raises the courier's version and emits its event. Call it once all of a change has been made.
    pub(crate) fn raise_version(&mut self, slot: Slot, reason: Reason) {
        self.courier_mut(slot).raise_version();
        let (courier_id, packed) = (self.courier_id(slot), self.packed_status(slot));
        let (status, version) = (packed.status(), packed.version());
        self.emit(
            EventKind::Courier,
            reason,
            Subject::Courier { courier_id, status, version, cause: None },
        );
    }

    /// Refuses unless the courier has the expected version, if one is expected.
    pub(crate) fn require_version(&self, slot: Slot, expected: Option<u64>) -> Result<()> {
        let version = self.courier(slot).status().version();
        let Some(expected) = expected.filter(|expected| *expected != version) else {
            return Ok(());
        };
        let predicate = format!("has version {version}, not {expected}");
        self.refuse_with_courier(slot, Code::VersionMismatch, &predicate)
    }

    /// A refusal that carries the courier's record, so that the caller need not read it again. The
    /// message is the courier's name, followed by `predicate`.
    pub(crate) fn refuse_with_courier<T>(
        &self,
        slot: Slot,
        code: Code,
        predicate: &str,
    ) -> Result<T> {
        let current = Courier::from(self.courier_outcome(slot));
        let mut refusal =
            Refusal::new(code, format!("courier {:?} {predicate}", current.courier_id));
        refusal.current = Some(Box::new(current));
        Err(refusal)
    }

    pub(crate) fn courier_outcome(&self, slot: Slot) -> CourierOutcome {
        let packed = self.packed_status(slot);
        let has_details =
            packed.has_work() || packed.has_profile() || packed.is_queued() || packed.is_blocked();
        CourierOutcome {
            courier_id: self.courier_id(slot),
            version: packed.version(),
            status: packed.status(),
            base_status: packed.base(),
            max_jobs: self.max_jobs(slot),
            details: has_details.then(|| Arc::new(self.outcome_details(slot, packed))),
        }
    }

    fn outcome_details(&self, slot: Slot, packed: PackedStatus) -> OutcomeDetails {
        let details = self.details(slot);
        let queued_in = self.waiting_in(slot).filter(|_| packed.is_queued());
        OutcomeDetails {
            jobs: details.job_ids(),
            offer_id: details.offer_id,
            tags: self.profile(slot).tags.clone(),
            attributes: self.profile(slot).attributes.clone(),
            area_id: queued_in.map(|area| area.id().clone()),
            block: details.block.as_ref().map(|block| Box::new(block.describe(self.state.now))),
        }
    }
}
