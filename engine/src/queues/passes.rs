//! Priority passes.

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{EventKind, GrantPass, Id, Place, Reason, RevokePass};

use crate::commands::{Definition, Target};
use crate::engine::Timer;
use crate::events::Subject;
use crate::{AreaKey, Engine, Result, Role, Slot, Tick, checks, ticks};

pub(crate) const GRANT_PASS: Definition<GrantPass, Place> = Definition {
    role: Role::Admin,
    check: |command, _| checks::reason(&command.reason).and(checks::ttl(command.ttl)),
    target: |command| Target::Courier(&command.courier_id),
    growth: |_, _| None,
    effect: Engine::grant_pass,
};

pub(crate) const REVOKE_PASS: Definition<RevokePass, Place> = Definition {
    role: Role::Admin,
    check: |command, _| checks::reason(&command.reason),
    target: |command| Target::Courier(&command.courier_id),
    growth: |_, _| None,
    effect: Engine::revoke_pass,
};

#[derive(Debug, Clone, PartialEq, Codec)]
pub(crate) struct PassRecord {
    pub area_id: Id,
    pub deadline: Tick,
}

impl PassRecord {
    pub fn timer(&self, courier_id: &Id) -> (Tick, Timer) {
        (
            self.deadline,
            Timer::Pass { courier_id: courier_id.clone(), area_id: self.area_id.clone() },
        )
    }
}

impl Engine {
    fn grant_pass(&mut self, command: &GrantPass) -> Result<Place> {
        let GrantPass { area_id, courier_id, ttl, author, reason, .. } = command;
        self.find_area(area_id)?;
        let slot = self.find_courier(courier_id)?;
        self.attribute_to(author, reason);
        self.remove_pass(slot, area_id);
        let pass =
            PassRecord { area_id: area_id.clone(), deadline: self.state.now.tick + ticks(*ttl) };
        self.timers.insert(pass.timer(courier_id));
        self.edit_details(slot, |details| details.passes.push(pass));
        self.emit_about_pass(slot, area_id, Reason::Created);
        Ok(self.describe_place(slot, self.state.now))
    }

    fn revoke_pass(&mut self, command: &RevokePass) -> Result<Place> {
        let slot = self.find_courier(&command.courier_id)?;
        self.attribute_to(&command.author, &command.reason);
        // A pass may have outlived its area.
        if !self.end_pass(slot, &command.area_id, Reason::Cancelled) {
            self.find_area(&command.area_id)?;
        }
        Ok(self.describe_place(slot, self.state.now))
    }

    pub(crate) fn expire_pass(&mut self, courier_id: &Id, area_id: &Id) {
        self.end_pass(self.known_courier(courier_id), area_id, Reason::Expired);
    }

    /// Uses up the courier's pass for the area, and returns whether it had one.
    pub(crate) fn use_pass(&mut self, slot: Slot, area: AreaKey) -> bool {
        let area_id = self.area_mut(area).id().clone();
        self.end_pass(slot, &area_id, Reason::Consumed)
    }

    pub(crate) fn revoke_all_passes(&mut self, slot: Slot) {
        for pass in self.details(slot).passes.clone() {
            self.end_pass(slot, &pass.area_id, Reason::Cancelled);
        }
    }

    fn end_pass(&mut self, slot: Slot, area_id: &Id, reason: Reason) -> bool {
        let had_one = self.remove_pass(slot, area_id);
        if had_one {
            self.emit_about_pass(slot, area_id, reason);
        }
        had_one
    }

    fn remove_pass(&mut self, slot: Slot, area_id: &Id) -> bool {
        let mut passes = self.details(slot).passes.iter();
        let Some(at) = passes.position(|pass| pass.area_id == *area_id) else { return false };
        let pass = self.edit_details(slot, |details| details.passes.remove(at));
        self.timers.remove(&pass.timer(&self.courier_id(slot)));
        true
    }

    fn emit_about_pass(&mut self, slot: Slot, area_id: &Id, reason: Reason) {
        let subject = Subject::CourierInArea {
            courier_id: self.courier_id(slot),
            area_id: area_id.clone(),
            grounds: None,
        };
        let event = self.emit(EventKind::Pass, reason, subject);
        self.add_to_histories(&event, Some(slot), self.area_key(area_id));
    }
}
