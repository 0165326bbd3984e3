//! What an operator does to a queue by hand.

use hexrank_protocol::{
    AreaStatus, AreaSummary, Code, Id, MoveMember, PauseArea, Place, Reason, RemoveMember,
    ResumeArea,
};

use crate::commands::{Definition, Target};
use crate::couriers::CourierOutcome;
use crate::{AreaKey, Engine, Result, Role, Slot, Tick, checks};

pub(crate) const REMOVE_MEMBER: Definition<RemoveMember, CourierOutcome> = Definition {
    role: Role::Admin,
    check: |command, _| checks::reason(&command.reason),
    target: |command| Target::Courier(&command.courier_id),
    growth: |_, _| None,
    effect: Engine::remove_member,
};

pub(crate) const MOVE_MEMBER: Definition<MoveMember, Place> = Definition {
    role: Role::Admin,
    check: |command, _| {
        checks::require(command.position > 0, "position must be at least 1, which is the head")?;
        checks::reason(&command.reason)
    },
    target: |command| Target::Courier(&command.courier_id),
    growth: |_, _| None,
    effect: Engine::move_member,
};

pub(crate) const PAUSE_AREA: Definition<PauseArea, AreaSummary> = Definition {
    role: Role::Admin,
    check: |command, _| checks::reason(&command.reason),
    target: |_| Target::Nobody,
    growth: |_, _| None,
    effect: Engine::pause_area,
};

pub(crate) const RESUME_AREA: Definition<ResumeArea, AreaSummary> = Definition {
    role: Role::Admin,
    check: |command, _| checks::reason(&command.reason),
    target: |_| Target::Nobody,
    growth: |_, _| None,
    effect: Engine::resume_area,
};

impl Engine {
    fn remove_member(&mut self, command: &RemoveMember) -> Result<CourierOutcome> {
        let (key, _) = self.find_area(&command.area_id)?;
        let slot = self.find_courier(&command.courier_id)?;
        // A kept place counts, or a member could dodge removal by being silent for a moment.
        if self.area_of_place(slot) != Some(key) {
            return self.not_queued(slot, &command.area_id);
        }
        self.attribute_to(&command.author, &command.reason);
        self.remove_and_bar(slot, key, Reason::Manual);
        Ok(self.courier_outcome(slot))
    }

    fn move_member(&mut self, command: &MoveMember) -> Result<Place> {
        let (key, _) = self.find_area(&command.area_id)?;
        let slot = self.find_courier(&command.courier_id)?;
        if self.queue_location(slot).is_none_or(|location| location.area != key) {
            return self.not_queued(slot, &command.area_id);
        }
        self.attribute_to(&command.author, &command.reason);
        self.move_in_list(slot, Reason::Manual, |_| command.position as usize - 1);
        Ok(self.describe_place(slot, self.state.now))
    }

    fn pause_area(&mut self, command: &PauseArea) -> Result<AreaSummary> {
        let (key, area) = self.find_area(&command.area_id)?;
        let is_news =
            !area.rules.paused || command.keep_places != (area.keeps_places_until == Tick::MAX);
        if is_news {
            self.attribute_to(&command.author, &command.reason);
            self.area_mut(key).keeps_places_until = if command.keep_places { Tick::MAX } else { 0 };
            self.set_area_status(key, AreaStatus::Paused, Reason::Paused);
        }
        Ok(self.area_mut(key).summary())
    }

    fn resume_area(&mut self, command: &ResumeArea) -> Result<AreaSummary> {
        let (key, area) = self.find_area(&command.area_id)?;
        if area.rules.paused {
            self.attribute_to(&command.author, &command.reason);
            self.set_area_status(key, AreaStatus::Active, Reason::Resumed);
        }
        Ok(self.area_mut(key).summary())
    }

    fn set_area_status(&mut self, key: AreaKey, status: AreaStatus, reason: Reason) {
        self.area_mut(key).operator_status = Some(status);
        self.emit_about_area(key, reason, Vec::new());
        self.resolve_rules(key);
    }

    fn not_queued<T>(&self, slot: Slot, area_id: &Id) -> Result<T> {
        self.refuse_with_courier(
            slot,
            Code::NotQueued,
            &format!("is not in the queue of {area_id:?}"),
        )
    }
}
