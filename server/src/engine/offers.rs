//! Offers: the guard that gives a courier, or a job, to one taker at a time.

use std::inputs::Range;
use std::sync::Arc;

use hexrank_protocol::{
    AcceptOffer, Amounts, BaseStatus, CancelOffer, Code, DeclineOffer, Event, EventKind, Id,
    JobState, LeaseGuard, MakeOffer, Millis, Offer, OfferState, Reason,
};
use imbl::OrdMap;

use super::counters::{Claim, Shift, amounts};
use super::expiring::Expiring;
use super::{Engine, Outcome, Timer, not_found, refuse};
use crate::clock::{Tick, ticks};
use crate::positions::Slot;

#[derive(Clone, Default)]
pub struct Offers {
    pub live: OrdMap<u64, Arc<OfferRecord>>,
    /// Accepted, with work that has not ended, so their capacity is still in use.
    pub underway: OrdMap<u64, Arc<OfferRecord>>,
    pub ended: Expiring<u64, Arc<OfferRecord>>,
    pub last_id: u64,
}

#[derive(Clone)]
pub struct OfferRecord {
    pub courier_id: Id,
    pub jobs: Vec<Id>,
    pub state: OfferState,
    pub area_id: Option<Id>,
    pub claims: Vec<Claim>,
    pub made_at: Tick,
    pub deadline: Tick,
    /// The ids of the offers made together for these jobs, its own included. They share the claims.
    pub group: Range<u64>,
}

/// What an offer asks for, whichever way its courier was chosen.
pub(super) struct Terms<'a> {
    pub jobs: &'a [Id],
    pub ttl: Millis,
    pub expected_version: Option<u64>,
    pub lease: Option<&'a LeaseGuard>,
    pub capacity: &'a Amounts,
}

impl OfferRecord {
    pub(super) fn was_missed(&self) -> bool {
        matches!(self.state, OfferState::Declined | OfferState::Expired)
    }
}

impl Offers {
    pub(super) fn timers(&self) -> impl Iterator<Item = (Tick, Timer)> {
        self.live.iter().map(|(offer_id, offer)| (offer.deadline, Timer::Offer(*offer_id)))
    }
}

fn reason(state: OfferState) -> Reason {
    match state {
        OfferState::Live => Reason::Offered,
        OfferState::Accepted => Reason::Accepted,
        OfferState::Declined => Reason::Declined,
        OfferState::Cancelled => Reason::Cancelled,
        OfferState::Expired => Reason::Expired,
        _ => Reason::Withdrawn,
    }
}

impl Engine {
    pub(super) fn make_offer(&mut self, command: &MakeOffer) -> Outcome<Offer> {
        let MakeOffer { courier_id, jobs, ttl, expected_version, lease, capacity, .. } = command;
        let ttl = ttl.unwrap_or(self.state.settings.offer_ttl);
        let terms = Terms {
            jobs,
            ttl,
            expected_version: *expected_version,
            lease: lease.as_ref(),
            capacity,
        };
        self.offer(self.find_courier(courier_id)?, &terms, None)
    }

    pub(super) fn offer(
        &mut self,
        slot: Slot,
        terms: &Terms<'_>,
        area_id: Option<&Id>,
    ) -> Outcome<Offer> {
        self.guard_jobs(terms)?;
        self.guard_courier(slot, terms)?;
        let offer_id = self.open_offers(&[slot], terms, area_id)?.start;
        self.get_offer(offer_id)
    }

    /// Takes the capacity, and makes an offer to each of these couriers, who have passed the guard.
    pub(super) fn open_offers(
        &mut self,
        slots: &[Slot],
        terms: &Terms<'_>,
        area_id: Option<&Id>,
    ) -> Outcome<Range<u64>> {
        let claims = self.take_capacity(terms.capacity)?;
        let first = self.state.offers.last_id + 1;
        let group = first..first + slots.len() as u64;
        self.state.offers.last_id = group.end - 1;
        for (offer_id, &slot) in group.clone().zip(slots) {
            let offer = OfferRecord {
                courier_id: self.courier_id(slot),
                jobs: terms.jobs.to_vec(),
                state: OfferState::Live,
                area_id: area_id.cloned(),
                claims: claims.clone(),
                made_at: self.state.now.tick,
                deadline: self.state.now.tick + ticks(terms.ttl),
                group: group.clone(),
            };
            if offer_id == first {
                self.open_jobs(offer_id, &offer, JobState::Offered);
            }
            self.timers.insert((offer.deadline, Timer::Offer(offer_id)));
            self.edit(slot, |details| details.offer_id = Some(offer_id));
            self.emit_about_offer(offer_id, &offer);
            self.bump(slot, Reason::Offered);
            self.state.offers.live.insert(offer_id, Arc::new(offer));
        }
        Ok(group)
    }

    /// The conditions that no other courier could meet either. They come first, so that a caller
    /// going down a list of candidates learns at once that it should stop.
    pub(super) fn guard_jobs(&self, terms: &Terms<'_>) -> Outcome<()> {
        if let Some(fence) = terms.lease {
            self.held_lease(&fence.name, fence.token)?;
        }
        match terms.jobs.iter().find_map(|id| Some((id, self.state.jobs.open.get(id)?))) {
            Some((job_id, job)) => refuse(
                Code::JobTaken,
                format!("job {job_id:?} is {} to courier {:?}", job.state, job.courier_id),
            ),
            None => Ok(()),
        }
    }

    fn guard_courier(&self, slot: Slot, terms: &Terms<'_>) -> Outcome<()> {
        self.expect_version(slot, terms.expected_version)?;
        let (packed_status, details) = (self.packed_status(slot), self.details(slot));
        if packed_status.is_blocked() {
            self.conflict(slot, Code::CourierBlocked, "is blocked")
        } else if packed_status.base() != BaseStatus::Available {
            self.conflict(slot, Code::CourierUnavailable, &format!("is {}", packed_status.base()))
        } else if let Some(offer_id) = details.offer_id {
            self.conflict(
                slot,
                Code::CourierHasOffer,
                &format!("has yet to answer offer {offer_id}"),
            )
        } else if self.room_for_jobs(slot) < terms.jobs.len().max(1) {
            let (more, held, max) =
                (terms.jobs.len().max(1), details.jobs.len(), self.max_jobs(slot));
            self.conflict(
                slot,
                Code::NoRoom,
                &format!("has {held} jobs and max_jobs {max}, so no room for {more}"),
            )
        } else {
            Ok(())
        }
    }

    pub(super) fn accept_offer(&mut self, command: &AcceptOffer) -> Outcome<Offer> {
        self.answer(command.offer_id, OfferState::Accepted)
    }

    pub(super) fn decline_offer(&mut self, command: &DeclineOffer) -> Outcome<Offer> {
        self.answer(command.offer_id, OfferState::Declined)
    }

    pub(super) fn cancel_offer(&mut self, command: &CancelOffer) -> Outcome<Offer> {
        self.answer(command.offer_id, OfferState::Cancelled)
    }

    pub(super) fn expire_offer(&mut self, offer_id: u64) {
        let slot = self.drop_offer(offer_id, OfferState::Expired);
        self.bump(slot, Reason::Expired);
    }

    fn answer(&mut self, offer_id: u64, answer: OfferState) -> Outcome<Offer> {
        let mut offer = self.get_offer(offer_id)?;
        if offer.state == OfferState::Live {
            let slot = match answer {
                OfferState::Accepted => self.take_up_offer(offer_id),
                _ => self.drop_offer(offer_id, answer),
            };
            self.bump(slot, reason(answer));
            offer.state = answer;
        }
        if offer.state == answer {
            Ok(offer)
        } else {
            refuse(Code::OfferEnded, format!("offer {offer_id} has ended as {}", offer.state))
        }
    }

    fn take_up_offer(&mut self, offer_id: u64) -> Slot {
        for rival in self.state.offers.live[&offer_id].group.clone() {
            if rival != offer_id && self.state.offers.live.contains_key(&rival) {
                let slot = self.drop_offer(rival, OfferState::Withdrawn);
                self.bump(slot, Reason::Withdrawn);
            }
        }
        let (slot, offer) = self.close_offer(offer_id, OfferState::Accepted);
        self.shift_capacity(&offer.claims, Shift::Confirm);
        self.open_jobs(offer_id, &offer, JobState::Assigned);
        self.give_up_seat(slot, Reason::Matched);
        let jobs = offer.jobs.iter().map(|job_id| (job_id.clone(), offer_id));
        self.edit(slot, |details| details.jobs.extend(jobs));
        if offer.jobs.is_empty() {
            self.set_base(slot, BaseStatus::OnTrip);
            self.edit(slot, |details| details.trip = Some(offer_id));
        }
        self.state.offers.underway.insert(offer_id, offer);
        slot
    }

    /// Ends a live offer in any way but acceptance. The caller raises the courier's version.
    pub(super) fn drop_offer(&mut self, offer_id: u64, outcome: OfferState) -> Slot {
        let (slot, offer) = self.close_offer(offer_id, outcome);
        let rival = self.state.offers.live.range(offer.group.clone()).next();
        if let Some((rival_id, rival)) = rival.map(|(rival_id, rival)| (*rival_id, rival.clone())) {
            self.open_jobs(rival_id, &rival, JobState::Offered);
        } else {
            self.shift_capacity(&offer.claims, Shift::ReleaseHeld);
            for job_id in &offer.jobs {
                self.state.jobs.open.remove(job_id);
            }
        }
        if offer.area_id.is_some() {
            self.end_reservation(slot, &offer);
        }
        self.remember_offer(offer_id, offer);
        slot
    }

    fn close_offer(&mut self, offer_id: u64, outcome: OfferState) -> (Slot, Arc<OfferRecord>) {
        let mut offer = self.state.offers.live.remove(&offer_id).expect("the offer is live");
        Arc::make_mut(&mut offer).state = outcome;
        self.timers.remove(&(offer.deadline, Timer::Offer(offer_id)));
        let slot = self.engaged_courier(&offer.courier_id);
        self.edit(slot, |details| details.offer_id = None);
        let event = self.emit_about_offer(offer_id, &offer);
        if let Some(area_id) = offer.area_id.as_ref().filter(|_| offer.was_missed()) {
            self.add_to_history(&event, Some(slot), self.area_key(area_id));
        }
        (slot, offer)
    }

    /// Ends the work of an accepted offer without jobs, if the courier has one.
    pub(super) fn end_trip(&mut self, slot: Slot) {
        if let Some(offer_id) = self.details(slot).trip {
            self.edit(slot, |details| details.trip = None);
            self.finish_offer(offer_id);
        }
    }

    /// Frees the capacity of an accepted offer whose work has all ended.
    pub(super) fn finish_offer(&mut self, offer_id: u64) {
        let offer = self.state.offers.underway.remove(&offer_id).expect("the offer is underway");
        self.shift_capacity(&offer.claims, Shift::ReleaseConfirmed);
        self.remember_offer(offer_id, offer);
    }

    fn remember_offer(&mut self, offer_id: u64, offer: Arc<OfferRecord>) {
        let until = self.state.now.tick + ticks(self.state.settings.remember_offers);
        self.state.offers.ended.insert(offer_id, offer, until);
    }

    pub(super) fn get_offer(&self, offer_id: u64) -> Outcome<Offer> {
        let Offers { live, underway, ended, .. } = &self.state.offers;
        let offer = live.get(&offer_id).or_else(|| underway.get(&offer_id));
        let offer = offer.or_else(|| ended.get(&offer_id, self.state.now.tick));
        offer
            .map(|offer| self.describe_offer(offer_id, offer))
            .ok_or_else(|| not_found("offer", offer_id))
    }

    pub(super) fn describe_offer(&self, offer_id: u64, offer: &OfferRecord) -> Offer {
        Offer::builder()
            .offer_id(offer_id)
            .courier_id(&offer.courier_id)
            .jobs(offer.jobs.clone())
            .state(offer.state)
            .maybe_area_id(offer.area_id.clone())
            .capacity(amounts(&offer.claims))
            .expires_at(self.state.now.wall_at(offer.deadline))
            .build()
    }

    fn emit_about_offer(&mut self, offer_id: u64, offer: &OfferRecord) -> Event {
        self.emit(EventKind::Offer, reason(offer.state), |event| {
            event.offer_id = Some(offer_id);
            event.courier_id = Some(offer.courier_id.clone());
            event.area_id = offer.area_id.clone();
            event.jobs = offer.jobs.clone();
        })
    }
}
