//! Operators' blocks on couriers.

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{Block, BlockCourier, Id, Reason, UnblockCourier};

use super::CourierOutcome;
use crate::commands::{Definition, Target};
use crate::engine::Timer;
use crate::{Engine, Now, Result, Role, Slot, Tick, checks, ticks};

pub(crate) const BLOCK_COURIER: Definition<BlockCourier, CourierOutcome> = Definition {
    role: Role::Admin,
    check: |command, _| checks::reason(&command.reason).and(checks::ttl(command.ttl)),
    target: |command| Target::Courier(&command.courier_id),
    growth: |_, _| None,
    effect: Engine::block_courier,
};

pub(crate) const UNBLOCK_COURIER: Definition<UnblockCourier, CourierOutcome> = Definition {
    role: Role::Admin,
    check: |_, _| Ok(()),
    target: |command| Target::Courier(&command.courier_id),
    growth: |_, _| None,
    effect: Engine::unblock_courier,
};

#[derive(Debug, Clone, PartialEq, Codec)]
pub(crate) struct BlockRecord {
    pub author: Id,
    pub reason: String,
    pub deadline: Option<Tick>,
}

impl BlockRecord {
    pub fn describe(&self, now: Now) -> Block {
        let expires_at = self.deadline.map(|deadline| now.wall_at(deadline));
        Block::builder()
            .author(&self.author)
            .reason(&self.reason)
            .maybe_expires_at(expires_at)
            .build()
    }
}

impl Engine {
    fn block_courier(&mut self, command: &BlockCourier) -> Result<CourierOutcome> {
        let BlockCourier { courier_id, author, reason, ttl, .. } = command.clone();
        let slot = self.find_courier(&courier_id)?;
        self.attribute_to(&author, &reason);
        self.remove_block(slot);
        let deadline = ttl.map(|ttl| self.state.now.tick + ticks(ttl));
        self.timers.extend(deadline.map(|deadline| (deadline, Timer::Block(courier_id))));
        self.withdraw_offer(slot);
        self.give_up_place(slot, Reason::Ineligible);
        let block = Box::new(BlockRecord { author, reason, deadline });
        self.edit_details(slot, |details| details.block = Some(block));
        self.raise_version(slot, Reason::Blocked);
        Ok(self.courier_outcome(slot))
    }

    fn unblock_courier(&mut self, command: &UnblockCourier) -> Result<CourierOutcome> {
        let slot = self.find_courier(&command.courier_id)?;
        self.attribute_to(&command.author, "");
        if self.remove_block(slot) {
            self.raise_version(slot, Reason::Unblocked);
        }
        Ok(self.courier_outcome(slot))
    }

    pub(crate) fn expire_block(&mut self, courier_id: &Id) {
        let slot = self.known_courier(courier_id);
        self.remove_block(slot);
        self.raise_version(slot, Reason::Unblocked);
    }

    /// Returns whether the courier was blocked.
    pub(crate) fn remove_block(&mut self, slot: Slot) -> bool {
        let Some(block) = self.edit_details(slot, |details| details.block.take()) else {
            return false;
        };
        if let Some(deadline) = block.deadline {
            self.timers.remove(&(deadline, Timer::Block(self.courier_id(slot))));
        }
        true
    }
}
