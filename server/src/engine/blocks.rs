//! Operators' blocks on couriers.

use hexrank_protocol::{BlockCourier, Courier, Id, Reason, UnblockCourier};

use super::{Engine, Outcome, Timer};
use crate::clock::{Tick, ticks};
use crate::positions::Slot;

#[derive(Debug, Clone, PartialEq)]
pub struct BlockState {
    pub author: Id,
    pub reason: String,
    pub deadline: Option<Tick>,
}

impl Engine {
    pub(super) fn block(&mut self, command: &BlockCourier) -> Outcome<Courier> {
        let BlockCourier { courier_id, author, reason, ttl, .. } = command.clone();
        let slot = self.find_courier(&courier_id)?;
        self.sign(&author, &reason);
        self.take_block(slot);
        let deadline = ttl.map(|ttl| self.state.now.tick + ticks(ttl));
        self.timers.extend(deadline.map(|deadline| (deadline, Timer::Block(courier_id))));
        self.withdraw_offer(slot);
        self.give_up_seat(slot, Reason::Ineligible);
        self.edit(slot, |details| {
            details.block = Some(Box::new(BlockState { author, reason, deadline }))
        });
        self.bump(slot, Reason::Blocked);
        Ok(self.describe_courier(slot))
    }

    pub(super) fn unblock(&mut self, command: &UnblockCourier) -> Outcome<Courier> {
        let slot = self.find_courier(&command.courier_id)?;
        self.sign(&command.author, "");
        if self.take_block(slot) {
            self.bump(slot, Reason::Unblocked);
        }
        Ok(self.describe_courier(slot))
    }

    pub(super) fn expire_block(&mut self, courier_id: &Id) {
        let slot = self.engaged_courier(courier_id);
        self.take_block(slot);
        self.bump(slot, Reason::Unblocked);
    }

    fn take_block(&mut self, slot: Slot) -> bool {
        let Some(block) = self.edit(slot, |details| details.block.take()) else { return false };
        if let Some(deadline) = block.deadline {
            self.timers.remove(&(deadline, Timer::Block(self.courier_id(slot))));
        }
        true
    }
}
