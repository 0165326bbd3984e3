//! Erasing a courier, in two steps. The command removes the courier's record at once. A little later,
//! when subscribers have had its events, the server logs a *scrub*, which removes the traces.

mod scrubber;

use std::sync::Arc;

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{Cause, Code, EraseCourier, Erasure, EventKind, Id, Reason, Status};

pub use scrubber::Scrubber;

use crate::commands::{Definition, Target};
use crate::events::Subject;
use crate::map::Map;
use crate::{Change, Engine, RecordKind, Result, Role, Slot, Tick};

pub(crate) const ERASE_COURIER: Definition<EraseCourier, Erasure> = Definition {
    role: Role::Admin,
    check: |_, _| Ok(()),
    target: |command| Target::Courier(&command.courier_id),
    growth: |_, _| Some((RecordKind::Erasures, 1)),
    effect: Engine::erase_courier,
};

#[derive(Clone, Default, Codec)]
pub(crate) struct Erasures {
    /// The erasures that await a scrub, by the number of their last event.
    pub pending: Map<u64, PendingErasure>,
    /// How many scrubs there have been.
    scrubs: u64,
}

#[derive(Clone, Codec)]
pub(crate) struct PendingErasure {
    courier_id: Id,
    erased_at: Tick,
    /// Later offers and versions are those of a new courier of the same id.
    last_offer_id: u64,
    last_version: u64,
}

impl Engine {
    /// When the oldest erasure that still awaits its scrub took place.
    #[inline]
    pub fn oldest_erasure(&self) -> Option<Tick> {
        self.state.erasures.pending.get_min().map(|(_, erasure)| erasure.erased_at)
    }

    /// How many scrubs there have been. A node that is sent a snapshot sees by this that it missed one.
    pub fn scrub_count(&self) -> u64 {
        self.state.erasures.scrubs
    }

    /// Whether [`take_scrubs`](Self::take_scrubs) would return any.
    #[inline]
    pub fn has_untaken_scrubs(&self) -> bool {
        !self.scrubs.is_empty()
    }

    /// Hands over the scrubs since the last call, which the audit and the server's files must follow.
    #[inline]
    pub fn take_scrubs(&mut self) -> Vec<Scrubber> {
        std::mem::take(&mut self.scrubs)
    }

    /// Removes the traces of the couriers who were erased up to the time `through`.
    pub fn scrub(&mut self, through: Tick) {
        let (state, mut due) = (&mut self.state, Vec::new());
        while state
            .erasures
            .pending
            .get_min()
            .is_some_and(|(_, oldest)| oldest.erased_at <= through)
        {
            let (seq, oldest) = state.erasures.pending.get_min().cloned().expect("it is there");
            state.erasures.pending.remove(&seq);
            due.push((seq, oldest));
        }
        if due.is_empty() {
            return;
        }
        let scrubber = Scrubber::new(due);
        state.erasures.scrubs += 1;
        state.recent_events.rewrite(|event| scrubber.event(event));
        for (key, area) in state.areas.by_key.clone().iter() {
            if scrubber.may_concern(&area.history.to_bytes()) {
                let history = &mut Arc::make_mut(&mut state.areas.by_key[key]).history;
                history.rewrite(|event| scrubber.event(event));
            }
        }
        state.offers.ended.change_where(
            |offer_id, offer| scrubber.concerns_offer(&offer.courier_id, *offer_id),
            |offer| scrubber.offer(Arc::make_mut(offer)),
        );
        state.jobs.ended.change_where(
            |_, job| scrubber.concerns_offer(&job.courier_id, job.offer_id),
            |job| job.courier_id = scrubber::placeholder(),
        );
        state.retries.change_outcomes(
            |outcome| scrubber.may_concern(outcome),
            |outcome| scrubber.outcome(outcome),
        );
        self.scrubs.push(scrubber);
        self.note_change(Change::KeptEvents);
    }

    fn erase_courier(
        &mut self,
        EraseCourier { courier_id, force, .. }: &EraseCourier,
    ) -> Result<Erasure> {
        let known = self.find_courier(courier_id).ok();
        if let Some(slot) = known {
            let details = self.details(slot);
            if !force && (!details.jobs.is_empty() || details.trip.is_some()) {
                let predicate = "has a job or is on a trip; end that first, or give force";
                return self.refuse_with_courier(slot, Code::CourierHasJobs, predicate);
            }
            self.leave_fences(slot, Cause::Erased);
        }
        self.own_fences(courier_id).into_iter().for_each(|key| self.end_fence(key, Cause::Erased));
        let version = known.map_or(self.state.couriers.version_floor, |slot| self.end_all_of(slot));
        let (status, cause) = (Status::Offline, Some(Cause::Erased));
        let subject = Subject::Courier { courier_id: courier_id.clone(), status, version, cause };
        let seq = self.emit(EventKind::Courier, Reason::Deleted, subject).seq;

        let (erased_at, last_offer_id) = (self.state.now.tick, self.state.offers.last_id);
        let pending = PendingErasure {
            courier_id: courier_id.clone(),
            erased_at,
            last_offer_id,
            last_version: version,
        };
        self.state.erasures.pending.insert(seq, pending);
        Ok(Erasure::builder().courier_id(courier_id).was_known(known.is_some()).build())
    }

    /// Ends everything that the courier has, removes its record, and returns its last version.
    fn end_all_of(&mut self, slot: Slot) -> u64 {
        self.withdraw_offer(slot);
        self.release_all_jobs(slot);
        self.end_trip(slot);
        self.give_up_place(slot, Reason::Deleted);
        self.revoke_all_passes(slot);
        self.remove_block(slot);
        self.courier_mut(slot).raise_version();
        let version = self.courier(slot).status().version();
        self.remove_courier(slot);
        version
    }
}
