//! Offering to the head of a queue.

use std::collections::BTreeSet;

use hexrank_protocol::{Code, Id, MemberState, OfferState, Reservation, ReserveNext};

use super::offers::Terms;
use super::queues::Waiting;
use super::{Engine, Outcome, refuse};
use crate::clock::{Tick, ticks};
use crate::positions::Slot;

impl Engine {
    pub(super) fn reserve_next(&mut self, command: &ReserveNext) -> Outcome<Reservation> {
        let ReserveNext { area_id, exclude, jobs, ttl, expected_version, lease, capacity, .. } =
            command;
        let (_, area) = self.find_area(area_id)?;
        if area.rules.paused {
            return refuse(Code::AreaPaused, format!("area {area_id:?} is paused"));
        }
        let excluded: BTreeSet<&Id> = exclude.iter().collect();
        let is_due = |member: &&Waiting| {
            member.state() == MemberState::Waiting
                && member.cooling_until <= self.state.now.tick
                && !excluded.contains(&member.courier_id)
        };
        let mut slots = area
            .line
            .members
            .values()
            .filter(is_due)
            .map(|it| self.engaged_courier(&it.courier_id));
        // A member with an offer from elsewhere would fail the guard, and hold up everyone behind.
        let Some(slot) = slots.find(|slot| self.details(*slot).offer_id.is_none()) else {
            return refuse(Code::NobodyFree, format!("nobody in the queue of {area_id:?} is free"));
        };

        let ttl = ttl.unwrap_or(area.rules.reservation);
        let terms = Terms {
            jobs,
            ttl,
            expected_version: *expected_version,
            lease: lease.as_ref(),
            capacity,
        };
        let offer = self.offer(slot, &terms, Some(area_id))?;
        let queue_version = self.update_member(slot, |member| member.is_reserved = true);
        Ok(Reservation::builder()
            .area_id(area_id)
            .queue_version(queue_version.expect("the courier was taken from the queue"))
            .courier_id(offer.courier_id)
            .offer_id(offer.offer_id)
            .reservation_expires_at(offer.expires_at)
            .build())
    }

    /// Puts a reserved member back to waiting, if it is still a member.
    pub(super) fn end_reservation(&mut self, slot: Slot, outcome: OfferState, deadline: Tick) {
        let Some(cooldown) = self.queued_in(slot).map(|area| ticks(area.rules.cooldown)) else {
            return;
        };
        let ended_at = self.state.now.tick.min(deadline);
        self.update_member(slot, |member| {
            member.is_reserved = false;
            if matches!(outcome, OfferState::Declined | OfferState::Expired) {
                member.cooling_until = ended_at + cooldown;
            }
        });
    }
}
