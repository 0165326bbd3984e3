//! What an operator does to a queue by hand.

use hexrank_protocol::{
    Actor, AreaStatus, AreaSummary, Code, Courier, Id, MoveMember, PauseArea, Place, Reason,
    RemoveMember, ResumeArea,
};

use super::{Engine, Outcome};
use crate::positions::Slot;

impl Engine {
    /// Puts the current operation's events down to this author.
    pub(super) fn sign(&mut self, author: &Id, reason: &str) {
        self.cause.1 = Actor::Operator { author: author.clone(), note: reason.to_owned() };
    }

    pub(super) fn remove_member(&mut self, command: &RemoveMember) -> Outcome<Courier> {
        let (key, _) = self.find_area(&command.area_id)?;
        let slot = self.find_courier(&command.courier_id)?;
        // A kept place counts, or a member could dodge removal by being silent for a moment.
        if self.claimed_area(slot) != Some(key) {
            return self.not_queued(slot, &command.area_id);
        }
        self.sign(&command.author, &command.reason);
        self.expel(slot, key, Reason::Manual);
        Ok(self.describe_courier(slot))
    }

    pub(super) fn move_member(&mut self, command: &MoveMember) -> Outcome<Place> {
        let (key, _) = self.find_area(&command.area_id)?;
        let slot = self.find_courier(&command.courier_id)?;
        if self.taken_seat(slot).is_none_or(|taken| taken.area != key) {
            return self.not_queued(slot, &command.area_id);
        }
        self.sign(&command.author, &command.reason);
        self.move_in_line(slot, Reason::Manual, |_| command.position as usize - 1);
        Ok(self.describe_place(slot, self.state.now))
    }

    pub(super) fn pause_area(&mut self, command: &PauseArea) -> Outcome<AreaSummary> {
        self.sign(&command.author, &command.reason);
        self.set_area_status(&command.area_id, AreaStatus::Paused, Reason::Paused)
    }

    pub(super) fn resume_area(&mut self, command: &ResumeArea) -> Outcome<AreaSummary> {
        self.sign(&command.author, &command.reason);
        self.set_area_status(&command.area_id, AreaStatus::Active, Reason::Resumed)
    }

    fn set_area_status(
        &mut self,
        area_id: &Id,
        status: AreaStatus,
        reason: Reason,
    ) -> Outcome<AreaSummary> {
        let (key, area) = self.find_area(area_id)?;
        if area.rules.status() != status {
            self.area_mut(key).status_by_hand = Some(status);
            self.announce_area(key, reason);
            self.resolve_rules(key);
        }
        Ok(self.area_mut(key).summary())
    }

    fn not_queued<T>(&self, slot: Slot, area_id: &Id) -> Outcome<T> {
        self.conflict(slot, Code::NotQueued, &format!("is not in the queue of {area_id:?}"))
    }
}
