//! Who is inside which fence. The server finds what a ping does at the fences, and the engine keeps
//! the result, so that every `entered` is followed by exactly one `exited`.

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{
    Cause, CourierInFence, CouriersInFence, EventKind, Id, Page, Reason, Timestamp,
};

use super::{FenceKey, FenceRecord};
use crate::events::Subject;
use crate::{Change, Engine, FenceStep, Result, Slot, Tick, ticks};

/// A courier's time in one fence.
#[derive(Debug, Clone, Copy, Codec)]
pub struct Stay {
    /// When the courier entered, or began to dwell if it has not entered yet.
    pub since: Timestamp,
    /// Whether `entered` has been reported.
    pub has_entered: bool,
}

impl Engine {
    /// The fences in which the courier is, or is dwelling.
    pub fn stays_of(&self, courier_id: &Id) -> impl Iterator<Item = (FenceKey, Stay)> {
        let keys = self.fence_keys.stayed_in.of(courier_id).into_iter();
        keys.map(move |key| (key, self.state.fences.by_key[&key].stays[courier_id]))
    }

    /// For how long a courier may be silent before it leaves its fences.
    pub fn exit_after(&self) -> Tick {
        ticks(self.state.settings.exit_after)
    }

    /// Lists the couriers who have entered a fence and not left it.
    pub fn couriers_in_fence(&self, query: &CouriersInFence) -> Result<Page<CourierInFence>> {
        let stays = &self.state.fences.by_key[&self.find_fence(&query.fence_id)?].stays;
        let inside = stays.after(query.after.as_ref()).filter(|(_, stay)| stay.has_entered);
        let couriers = inside.map(|(courier_id, stay)| {
            CourierInFence::builder().courier_id(courier_id).entered_at(stay.since).build()
        });
        Ok(self.page(couriers, query.limit, |courier| courier.courier_id.clone()))
    }

    /// An earlier input of the same entry may have ended the fence, or changed the courier's tags.
    pub(crate) fn apply_fence_step(&mut self, slot: Slot, step: FenceStep) {
        let (FenceStep::Leave(key)
        | FenceStep::Cross(key)
        | FenceStep::Arrive(key)
        | FenceStep::CompleteDwell(key)) = step;
        let Some(FenceRecord { definition, stays, .. }) = self.state.fences.by_key.get(&key) else {
            return;
        };
        let is_eligible = self.profile(slot).has_tags(&definition.tags);
        match (step, stays.get(&self.courier_id(slot))) {
            (FenceStep::Leave(_), Some(_)) => self.end_stay(slot, key, None),
            (FenceStep::Cross(_), None) if is_eligible => self.report(slot, key, Reason::Crossed),
            (FenceStep::Arrive(_), None) if is_eligible => match definition.dwell.get() {
                0 => self.report(slot, key, Reason::Entered),
                _ => self.set_stay(slot, key, false),
            },
            (FenceStep::CompleteDwell(_), Some(Stay { has_entered: false, .. })) => {
                self.report(slot, key, Reason::Entered)
            }
            _ => {}
        }
    }

    /// Ends the courier's stays in the fences for which it no longer has the tags.
    pub(crate) fn review_fences(&mut self, slot: Slot) {
        for key in self.fence_keys.stayed_in.of(&self.courier_id(slot)) {
            if !self.profile(slot).has_tags(&self.state.fences.by_key[&key].definition.tags) {
                self.end_stay(slot, key, Some(Cause::Ineligible));
            }
        }
    }

    pub(crate) fn leave_fences(&mut self, slot: Slot, cause: Cause) {
        for key in self.fence_keys.stayed_in.of(&self.courier_id(slot)) {
            self.end_stay(slot, key, Some(cause));
        }
    }

    pub(super) fn end_stay(&mut self, slot: Slot, key: FenceKey, cause: Option<Cause>) {
        let (courier_id, fence) = (self.courier_id(slot), &mut self.state.fences.by_key[&key]);
        let has_entered = fence.stays.remove(&courier_id).is_some_and(|stay| stay.has_entered);
        fence.inside -= u32::from(has_entered);
        self.fence_keys.stayed_in.0.remove(&(courier_id, key));
        self.note_change(Change::FencesOf(slot));
        if has_entered {
            self.emit_about_fence(slot, key, Reason::Exited, cause);
        }
    }

    /// Reports an entry or a crossing. Nobody has ever entered a fence that ends with its first event.
    fn report(&mut self, slot: Slot, key: FenceKey, reason: Reason) {
        self.emit_about_fence(slot, key, reason, None);
        if self.state.fences.by_key[&key].definition.once {
            self.end_fence(key, Cause::Deleted);
        } else if reason == Reason::Entered {
            self.set_stay(slot, key, true);
        }
    }

    fn set_stay(&mut self, slot: Slot, key: FenceKey, has_entered: bool) {
        let (courier_id, fence) = (self.courier_id(slot), &mut self.state.fences.by_key[&key]);
        fence.stays.insert(courier_id.clone(), Stay { since: self.event_time, has_entered });
        fence.inside += u32::from(has_entered);
        self.fence_keys.stayed_in.0.insert((courier_id, key));
        self.note_change(Change::FencesOf(slot));
    }

    fn emit_about_fence(
        &mut self,
        slot: Slot,
        key: FenceKey,
        reason: Reason,
        cause: Option<Cause>,
    ) {
        let FenceRecord { definition, offer_id, .. } = &self.state.fences.by_key[&key];
        let subject = Subject::Fence {
            courier_id: self.courier_id(slot),
            fence_id: definition.fence_id.clone(),
            offer_id: *offer_id,
            job_id: definition.job_id.clone(),
            cause,
            once: definition.once,
        };
        self.emit(EventKind::Fence, reason, subject);
    }
}
