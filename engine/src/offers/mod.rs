//! Offers, which give a courier, or a job, to one taker at a time.

pub(crate) mod jobs;
pub(crate) mod nearest;
pub(crate) mod reservations;

use std::ops::Range;
use std::sync::Arc;

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{
    AcceptOffer, Amounts, BaseStatus, CancelOffer, Code, DeclineOffer, EventKind, Id, JobState,
    LeaseGuard, ListOffers, MakeOffer, Millis, Offer, OfferState, Page, Reason, Timestamp,
};

use jobs::JobRecord;
pub(crate) use jobs::Jobs;
pub(crate) use nearest::SearchOutdated;
pub use nearest::{Candidate, OfferToCandidates, SearchResult};

use crate::capacity::{Allocation, CounterChange, amounts};
use crate::checks::{self, not_found, refuse};
use crate::commands::{Definition, Target};
use crate::ended::Ended;
use crate::engine::Timer;
use crate::events::Subject;
use crate::map::Map;
use crate::pages::numeric_cursor;
use crate::{Engine, RecordKind, Result, Role, Slot, State, Tick, fences, ticks};

pub(crate) const MAKE_OFFER: Definition<MakeOffer, OfferOutcome> = Definition {
    role: Role::Dispatch,
    check: |command, context| {
        checks::jobs(&command.jobs, context).and(checks::payload(command.payload.as_deref()))?;
        checks::ttl(command.ttl).and(checks::amounts(&command.capacity))
    },
    target: |command| Target::Courier(&command.courier_id),
    growth: |_, _| Some((RecordKind::Offers, 1)),
    effect: Engine::make_offer,
};

pub(crate) const ACCEPT_OFFER: Definition<AcceptOffer, OfferOutcome> = Definition {
    role: Role::Dispatch,
    check: |command, context| fences::check_all(&command.fences, context),
    target: |command| Target::Offer(command.offer_id),
    growth: |engine, command| engine.growth_by_fences(&command.fences),
    effect: Engine::accept_offer,
};

pub(crate) const DECLINE_OFFER: Definition<DeclineOffer, OfferOutcome> = Definition {
    role: Role::Dispatch,
    check: |command, _| command.reason.as_deref().map_or(Ok(()), checks::reason),
    target: |command| Target::Offer(command.offer_id),
    growth: |_, _| None,
    effect: Engine::decline_offer,
};

pub(crate) const CANCEL_OFFER: Definition<CancelOffer, OfferOutcome> = Definition {
    role: Role::Dispatch,
    check: |_, _| Ok(()),
    target: |command| Target::Offer(command.offer_id),
    growth: |_, _| None,
    effect: |engine, command| engine.answer_offer(command.offer_id, OfferState::Cancelled),
};

#[derive(Clone, Default, Codec)]
pub(crate) struct Offers {
    pub live: Map<u64, Arc<OfferRecord>>,
    /// The accepted offers whose work has not ended, so that their capacity is still in use.
    pub underway: Map<u64, Arc<OfferRecord>>,
    pub ended: Ended<u64, Arc<OfferRecord>>,
    pub last_id: u64,
}

#[derive(Debug, Clone, Codec)]
pub(crate) struct OfferRecord {
    pub courier_id: Id,
    /// The courier's slot while the offer is live. It is looked up again when a state is loaded.
    #[codec(skip)]
    pub slot: Slot,
    pub jobs: Vec<Id>,
    pub state: OfferState,
    /// The area, if the offer is a reservation.
    pub area_id: Option<Id>,
    pub allocations: Vec<Allocation>,
    pub made_at: Tick,
    pub deadline: Tick,
    /// The ids of the offers that were made together for these jobs, its own included. They share
    /// the allocations, and the first to be accepted ends the others.
    pub group: Range<u64>,
    #[codec(tag = 1)]
    pub payload: Option<Arc<str>>,
    #[codec(tag = 2)]
    pub decline_reason: Option<Arc<str>>,
}

/// An offer as a command left it. It shares the record with the state.
#[derive(Debug, Clone, Codec)]
pub struct OfferOutcome {
    offer_id: u64,
    offer: Arc<OfferRecord>,
    expires_at: Timestamp,
}

impl From<OfferOutcome> for Offer {
    fn from(OfferOutcome { offer_id, offer, expires_at }: OfferOutcome) -> Self {
        Self::builder()
            .offer_id(offer_id)
            .courier_id(&offer.courier_id)
            .jobs(offer.jobs.clone())
            .state(offer.state)
            .maybe_area_id(offer.area_id.clone())
            .capacity(amounts(&offer.allocations))
            .expires_at(expires_at)
            .maybe_payload(offer.payload.as_deref())
            .maybe_decline_reason(offer.decline_reason.as_deref())
            .build()
    }
}

/// What an offer asks for, whichever way its courier was chosen.
struct Terms<'a> {
    jobs: &'a [Id],
    ttl: Millis,
    expected_version: Option<u64>,
    lease: Option<&'a LeaseGuard>,
    capacity: &'a Amounts,
    payload: Option<&'a str>,
}

impl OfferRecord {
    fn was_missed(&self) -> bool {
        matches!(self.state, OfferState::Declined | OfferState::Expired)
    }
}

impl Offers {
    pub fn timers(&self) -> impl Iterator<Item = (Tick, Timer)> {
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
    /// Reads an offer.
    pub fn get_offer(&self, offer_id: u64) -> Result<Offer> {
        self.find_offer(offer_id).map(Offer::from)
    }

    /// Lists the live offers, oldest first.
    pub fn list_offers(&self, query: &ListOffers) -> Result<Page<Offer>> {
        let cursor = numeric_cursor(query.after.as_ref(), "an offer id")?;
        let offers = self.state.offers.live.after(cursor.as_ref());
        let offers =
            offers.map(|(offer_id, offer)| Offer::from(self.offer_outcome(*offer_id, offer)));
        Ok(self.page(offers, query.limit, |offer| offer.offer_id.into()))
    }

    fn make_offer(&mut self, command: &MakeOffer) -> Result<OfferOutcome> {
        let MakeOffer { courier_id, jobs, ttl, expected_version, lease, capacity, .. } = command;
        let ttl = ttl.unwrap_or(self.state.settings.offer_ttl);
        let terms = Terms {
            jobs,
            ttl,
            expected_version: *expected_version,
            lease: lease.as_ref(),
            capacity,
            payload: command.payload.as_deref(),
        };
        self.offer_to(self.find_courier(courier_id)?, &terms, None)
    }

    fn offer_to(
        &mut self,
        slot: Slot,
        terms: &Terms<'_>,
        area_id: Option<&Id>,
    ) -> Result<OfferOutcome> {
        self.check_jobs_and_lease(terms)?;
        self.check_courier(slot, terms)?;
        self.create_offers(&[slot], terms, area_id)
    }

    /// Takes the capacity, and makes an offer to each of these couriers, who have passed their checks.
    /// Returns the first of the offers.
    fn create_offers(
        &mut self,
        slots: &[Slot],
        terms: &Terms<'_>,
        area_id: Option<&Id>,
    ) -> Result<OfferOutcome> {
        let allocations = self.take_capacity(terms.capacity)?;
        let first = self.state.offers.last_id + 1;
        let group = first..first + slots.len() as u64;
        self.state.offers.last_id = group.end - 1;
        let mut outcome = None;
        for (offer_id, &slot) in group.clone().zip(slots) {
            let offer = Arc::new(OfferRecord {
                courier_id: self.courier_id(slot),
                slot,
                jobs: terms.jobs.to_vec(),
                state: OfferState::Live,
                area_id: area_id.cloned(),
                allocations: allocations.clone(),
                made_at: self.state.now.tick,
                deadline: self.state.now.tick + ticks(terms.ttl),
                group: group.clone(),
                payload: terms.payload.map(Arc::from),
                decline_reason: None,
            });
            if offer_id == first {
                self.set_open_jobs(offer_id, &offer, JobState::Offered);
                outcome = Some(self.offer_outcome(offer_id, &offer));
            }
            self.timers.insert((offer.deadline, Timer::Offer(offer_id)));
            self.edit_details(slot, |details| details.offer_id = Some(offer_id));
            self.emit_about_offer(offer_id, &offer);
            self.raise_version(slot, Reason::Offered);
            self.state.offers.live.insert(offer_id, offer);
        }
        Ok(outcome.expect("there is at least one courier"))
    }

    /// Checks the conditions that are the same for every courier. They come first, so that a caller
    /// who is going down a list of candidates learns at once that it should stop.
    fn check_jobs_and_lease(&self, terms: &Terms<'_>) -> Result<()> {
        if let Some(guard) = terms.lease {
            self.held_lease(&guard.name, guard.token)?;
        }
        match terms.jobs.iter().find_map(|id| Some((id, self.state.jobs.open.get(id)?))) {
            Some((job_id, job)) => refuse(
                Code::JobTaken,
                format!("job {job_id:?} is {} to courier {:?}", job.state, job.courier_id),
            ),
            None => Ok(()),
        }
    }

    fn check_courier(&self, slot: Slot, terms: &Terms<'_>) -> Result<()> {
        self.require_version(slot, terms.expected_version)?;
        let (packed, details) = (self.packed_status(slot), self.details(slot));
        if packed.is_blocked() {
            self.refuse_with_courier(slot, Code::CourierBlocked, "is blocked")
        } else if packed.base() != BaseStatus::Available {
            self.refuse_with_courier(
                slot,
                Code::CourierUnavailable,
                &format!("is {}", packed.base()),
            )
        } else if let Some(offer_id) = details.offer_id {
            self.refuse_with_courier(
                slot,
                Code::CourierHasOffer,
                &format!("has yet to answer offer {offer_id}"),
            )
        } else if self.room_for_jobs(slot) < terms.jobs.len().max(1) {
            let (more, held, max) =
                (terms.jobs.len().max(1), details.jobs.len(), self.max_jobs(slot));
            self.refuse_with_courier(
                slot,
                Code::NoRoom,
                &format!("has {held} jobs and max_jobs {max}, so no room for {more}"),
            )
        } else {
            Ok(())
        }
    }

    pub(crate) fn expire_offer(&mut self, offer_id: u64) {
        let slot = self.end_unaccepted_offer(offer_id, OfferState::Expired).slot;
        self.raise_version(slot, Reason::Expired);
    }

    fn accept_offer(
        &mut self,
        AcceptOffer { offer_id, fences, .. }: &AcceptOffer,
    ) -> Result<OfferOutcome> {
        let live = self.state.offers.live.get(offer_id).filter(|_| !fences.is_empty());
        let fences = live.map(|offer| self.fences_for_offer(fences, offer)).transpose()?;
        let outcome = self.answer_offer(*offer_id, OfferState::Accepted)?;
        fences.into_iter().flatten().for_each(|fence| _ = self.put_fence(fence, Some(*offer_id)));
        Ok(outcome)
    }

    fn decline_offer(
        &mut self,
        DeclineOffer { offer_id, reason, .. }: &DeclineOffer,
    ) -> Result<OfferOutcome> {
        if let Some(reason) = reason
            && let Some(live) = self.state.offers.live.get_mut(offer_id)
        {
            Arc::make_mut(live).decline_reason = Some(reason.as_str().into());
        }
        self.answer_offer(*offer_id, OfferState::Declined)
    }

    /// Ends a live offer in this state. An offer that has ended so already stays as it is.
    fn answer_offer(&mut self, offer_id: u64, answer: OfferState) -> Result<OfferOutcome> {
        if let Some(live) = self.state.offers.live.get(&offer_id) {
            let offer = match answer {
                OfferState::Accepted => self.accept_live_offer(offer_id, live.group.clone()),
                _ => self.end_unaccepted_offer(offer_id, answer),
            };
            self.raise_version(offer.slot, reason(answer));
            return Ok(self.offer_outcome(offer_id, &offer));
        }
        let outcome = self.find_offer(offer_id)?;
        match outcome.offer.state {
            state if state == answer => Ok(outcome),
            state => refuse(Code::OfferEnded, format!("offer {offer_id} has ended as {state}")),
        }
    }

    fn accept_live_offer(&mut self, offer_id: u64, group: Range<u64>) -> Arc<OfferRecord> {
        for other in group {
            if other != offer_id && self.state.offers.live.contains_key(&other) {
                let slot = self.end_unaccepted_offer(other, OfferState::Withdrawn).slot;
                self.raise_version(slot, Reason::Withdrawn);
            }
        }
        let (slot, offer) = self.close_offer(offer_id, OfferState::Accepted);
        self.move_capacity(&offer.allocations, CounterChange::Confirm);
        self.set_open_jobs(offer_id, &offer, JobState::Assigned);
        self.give_up_place(slot, Reason::Matched);
        let jobs = offer.jobs.iter().map(|job_id| (job_id.clone(), offer_id));
        self.edit_details(slot, |details| details.jobs.extend(jobs));
        if offer.jobs.is_empty() {
            self.set_base_status(slot, BaseStatus::OnTrip);
            self.edit_details(slot, |details| details.trip = Some(offer_id));
        }
        self.state.offers.underway.insert(offer_id, offer.clone());
        offer
    }

    /// Ends a live offer in any way but acceptance. The caller raises the courier's version.
    pub(crate) fn end_unaccepted_offer(
        &mut self,
        offer_id: u64,
        state: OfferState,
    ) -> Arc<OfferRecord> {
        let (slot, offer) = self.close_offer(offer_id, state);
        let other = self.state.offers.live.range(offer.group.clone()).next();
        if let Some((other_id, other)) = other.map(|(other_id, other)| (*other_id, other.clone())) {
            self.set_open_jobs(other_id, &other, JobState::Offered);
        } else {
            self.move_capacity(&offer.allocations, CounterChange::ReleaseHeld);
            for job_id in &offer.jobs {
                self.state.jobs.open.remove(job_id);
            }
        }
        if offer.area_id.is_some() {
            self.end_reservation(slot, &offer);
        }
        self.remember_offer(offer_id, offer.clone());
        offer
    }

    fn close_offer(&mut self, offer_id: u64, state: OfferState) -> (Slot, Arc<OfferRecord>) {
        let mut offer = self.state.offers.live.remove(&offer_id).expect("the offer is live");
        Arc::make_mut(&mut offer).state = state;
        self.timers.remove(&(offer.deadline, Timer::Offer(offer_id)));
        self.offer_endings[state as usize - 1] += 1;
        let slot = offer.slot;
        self.edit_details(slot, |details| details.offer_id = None);
        self.emit_about_offer(offer_id, &offer);
        (slot, offer)
    }

    /// Gives the live offers and the open jobs their couriers' slots, which no snapshot holds.
    pub(crate) fn find_slots_of_work(&mut self) {
        let (State { offers, jobs, .. }, ids) = (&mut self.state, &self.courier_ids);
        let slot_of = |courier_id: &Id| ids.slot_of(courier_id, None).unwrap_or_default();
        for (offer_id, offer) in offers.live.clone().iter() {
            let offer =
                OfferRecord { slot: slot_of(&offer.courier_id), ..OfferRecord::clone(offer) };
            offers.live.insert(*offer_id, Arc::new(offer));
        }
        for (job_id, job) in jobs.open.clone().iter() {
            jobs.open.insert(
                job_id.clone(),
                JobRecord { slot: slot_of(&job.courier_id), ..job.clone() },
            );
        }
    }

    /// Ends the work of an accepted offer without jobs, if the courier has one.
    pub(crate) fn end_trip(&mut self, slot: Slot) {
        if let Some(offer_id) = self.details(slot).trip {
            self.edit_details(slot, |details| details.trip = None);
            self.finish_offer(offer_id);
        }
    }

    /// Frees the capacity of an accepted offer whose work has all ended.
    fn finish_offer(&mut self, offer_id: u64) {
        let offer = self.state.offers.underway.remove(&offer_id).expect("the offer is underway");
        self.move_capacity(&offer.allocations, CounterChange::ReleaseConfirmed);
        self.end_fences_of(&offer.courier_id, |fence| fence.offer_id == Some(offer_id));
        self.remember_offer(offer_id, offer);
    }

    fn remember_offer(&mut self, offer_id: u64, offer: Arc<OfferRecord>) {
        let State { offers, now, settings, .. } = &mut self.state;
        let until = now.tick + ticks(settings.remember_offers);
        offers.ended.insert(offer_id, &offer, until, now.tick, settings);
    }

    /// The offer, if it is live, underway, or has ended and is still remembered.
    fn find_offer(&self, offer_id: u64) -> Result<OfferOutcome> {
        let Offers { live, underway, ended, .. } = &self.state.offers;
        let offer = live.get(&offer_id).or_else(|| underway.get(&offer_id));
        let offer = offer.cloned().or_else(|| ended.get(&offer_id, self.state.now.tick));
        Ok(self.offer_outcome(offer_id, &offer.ok_or_else(|| not_found("offer", offer_id))?))
    }

    fn offer_outcome(&self, offer_id: u64, offer: &Arc<OfferRecord>) -> OfferOutcome {
        let expires_at = self.state.now.wall_at(offer.deadline);
        OfferOutcome { offer_id, offer: offer.clone(), expires_at }
    }

    fn emit_about_offer(&mut self, offer_id: u64, offer: &OfferRecord) {
        let subject = Subject::Offer {
            offer_id,
            courier_id: offer.courier_id.clone(),
            area_id: offer.area_id.clone(),
            jobs: offer.jobs.clone(),
            payload: offer.payload.clone().filter(|_| offer.state == OfferState::Live),
            decline_reason: offer.decline_reason.clone(),
        };
        let mut event = self.emit(EventKind::Offer, reason(offer.state), subject);
        // A payload is too large to keep for long.
        if let Subject::Offer { payload, .. } = &mut event.subject {
            *payload = None;
        }
        // A missed reservation may cost a place, and so counts as a queue event.
        match offer.area_id.as_ref().filter(|_| offer.was_missed()) {
            Some(area_id) => {
                self.add_to_histories(&event, Some(offer.slot), self.area_key(area_id))
            }
            None => self.add_to_work_history(&event, offer.slot),
        }
    }
}
