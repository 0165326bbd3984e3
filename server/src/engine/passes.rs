//! Priority passes.

use hexrank_protocol::{EventKind, GrantPass, Id, Place, Reason, RevokePass};

use super::{AreaKey, Engine, Outcome, Timer};
use crate::clock::{Tick, ticks};
use crate::positions::Slot;

#[derive(Debug, Clone, PartialEq)]
pub struct PassState {
    pub area_id: Id,
    pub deadline: Tick,
}

impl Engine {
    pub(super) fn grant_pass(&mut self, command: &GrantPass) -> Outcome<Place> {
        let GrantPass { area_id, courier_id, ttl, author, reason, .. } = command;
        self.find_area(area_id)?;
        let slot = self.find_courier(courier_id)?;
        self.sign(author, reason);
        self.take_pass(slot, area_id);
        let deadline = self.state.now.tick + ticks(*ttl);
        self.timers.insert((deadline, Timer::Pass(courier_id.clone(), area_id.clone())));
        self.edit(slot, |it| it.passes.push(PassState { area_id: area_id.clone(), deadline }));
        self.announce_pass(slot, area_id, Reason::Created);
        Ok(self.describe_place(slot, self.state.now))
    }

    pub(super) fn revoke_pass(&mut self, command: &RevokePass) -> Outcome<Place> {
        let slot = self.find_courier(&command.courier_id)?;
        self.sign(&command.author, &command.reason);
        // A pass may have outlived its area.
        if !self.end_pass(slot, &command.area_id, Reason::Cancelled) {
            self.find_area(&command.area_id)?;
        }
        Ok(self.describe_place(slot, self.state.now))
    }

    pub(super) fn expire_pass(&mut self, courier_id: &Id, area_id: &Id) {
        self.end_pass(self.engaged_courier(courier_id), area_id, Reason::Expired);
    }

    /// Whether the courier had one.
    pub(super) fn use_pass(&mut self, slot: Slot, area: AreaKey) -> bool {
        let area_id = self.area_mut(area).definition.area_id.clone();
        self.end_pass(slot, &area_id, Reason::Consumed)
    }

    fn end_pass(&mut self, slot: Slot, area_id: &Id, reason: Reason) -> bool {
        let had_one = self.take_pass(slot, area_id);
        if had_one {
            self.announce_pass(slot, area_id, reason);
        }
        had_one
    }

    fn take_pass(&mut self, slot: Slot, area_id: &Id) -> bool {
        let mut passes = self.details(slot).passes.iter();
        let Some(at) = passes.position(|pass| pass.area_id == *area_id) else { return false };
        let PassState { area_id, deadline } = self.edit(slot, |it| it.passes.remove(at));
        self.timers.remove(&(deadline, Timer::Pass(self.courier_id(slot), area_id)));
        true
    }

    fn announce_pass(&mut self, slot: Slot, area_id: &Id, reason: Reason) {
        let courier_id = self.courier_id(slot);
        let event = self.emit(EventKind::Pass, reason, |event| {
            (event.courier_id, event.area_id) = (Some(courier_id), Some(area_id.clone()));
        });
        self.add_to_history(&event, Some(slot), self.area_key(area_id));
    }
}
