//! Offering to the head of a queue, and what turning that down costs.

use std::collections::BTreeSet;

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{
    Code, Filter, Id, MemberState, OfferState, OnMiss, Reason, Reservation, ReserveNext,
};

use super::{OfferOutcome, OfferRecord, Terms};
use crate::checks::{self, MAX_LIST_LEN, refuse};
use crate::commands::{Definition, Target};
use crate::engine::Timer;
use crate::queues::QueueEntry;
use crate::{
    AreaKey, AreaState, Change, Engine, ListKind, RecordKind, Result, Role, Slot, Tick, ticks,
};

pub(crate) const RESERVE_NEXT: Definition<ReserveNext, ReservationOutcome> = Definition {
    role: Role::Dispatch,
    check: |command, context| {
        checks::jobs(&command.jobs, context)?;
        checks::filter(&filter_of(command)).and(checks::payload(command.payload.as_deref()))?;
        checks::ttl(command.ttl).and(checks::amounts(&command.capacity))?;
        checks::at_most("exclude", command.exclude.len(), MAX_LIST_LEN)
    },
    target: |_| Target::Nobody,
    growth: |_, _| Some((RecordKind::Offers, 1)),
    effect: Engine::reserve_next,
};

fn filter_of(ReserveNext { tags, any_tags, not_tags, conditions, .. }: &ReserveNext) -> Filter {
    let filter = Filter::builder().tags(tags.clone()).any_tags(any_tags.clone());
    filter.not_tags(not_tags.clone()).conditions(conditions.clone()).build()
}

/// The offer that reserved a member, and the queue's version with the reservation in it.
#[derive(Debug, Clone, Codec)]
pub struct ReservationOutcome {
    offer: OfferOutcome,
    queue_version: u64,
}

impl From<ReservationOutcome> for Reservation {
    fn from(ReservationOutcome { offer, queue_version }: ReservationOutcome) -> Self {
        let OfferOutcome { offer_id, offer, expires_at } = offer;
        Self::builder()
            .area_id(offer.area_id.as_ref().expect("a reservation has an area"))
            .queue_version(queue_version)
            .courier_id(&offer.courier_id)
            .offer_id(offer_id)
            .reservation_expires_at(expires_at)
            .build()
    }
}

impl Engine {
    fn reserve_next(&mut self, command: &ReserveNext) -> Result<ReservationOutcome> {
        let ReserveNext { area_id, exclude, tags, jobs, ttl, lease, capacity, .. } = command;
        let (key, area) = self.find_area(area_id)?;
        if area.rules.paused {
            return refuse(Code::AreaPaused, format!("area {area_id:?} is paused"));
        }
        let filter = filter_of(command);
        let Some(slot) = self.free_members(area, &filter, exclude, self.state.now.tick).next()
        else {
            let with = match &tags[..] {
                _ if filter != Filter::builder().tags(tags.clone()).build() => {
                    " who matches".to_owned()
                }
                [] => String::new(),
                tags => format!(" with {tags:?}"),
            };
            let message = format!("nobody{with} in the queue of {area_id:?} is free");
            return refuse(Code::NobodyFree, message);
        };
        let terms = Terms {
            jobs,
            ttl: ttl.unwrap_or(area.rules.reservation),
            expected_version: command.expected_version,
            lease: lease.as_ref(),
            capacity,
            payload: command.payload.as_deref(),
        };
        let offer = self.reserve(slot, &terms, area_id)?;
        Ok(ReservationOutcome { offer, queue_version: self.area_mut(key).queue.version })
    }

    /// The members who could be reserved at `now`, from the head on.
    pub(super) fn free_members<'a>(
        &'a self,
        area: &'a AreaState,
        filter: &'a Filter,
        exclude: &'a [Id],
        now: Tick,
    ) -> impl Iterator<Item = Slot> + use<'a> {
        let excluded: BTreeSet<&Id> = exclude.iter().collect();
        // Nobody has a tag that the server has never heard of.
        let with_tags = self.tag_names().mask(&filter.tags).into_iter().flat_map(|wanted| {
            area.queue.members.iter().filter(move |member| member.tags & wanted == wanted)
        });
        let may_be_reserved = move |member: &&QueueEntry| {
            member.state() == MemberState::Waiting
                && member.cooling_until <= now
                && !excluded.contains(&member.courier_id)
        };
        let slots =
            with_tags.filter(may_be_reserved).map(|member| self.known_courier(&member.courier_id));
        // A member with an offer from elsewhere would be refused, and hold up everyone behind.
        slots.filter(|slot| {
            self.details(*slot).offer_id.is_none() && self.profile(*slot).passes(filter)
        })
    }

    pub(super) fn reserve(
        &mut self,
        slot: Slot,
        terms: &Terms<'_>,
        area_id: &Id,
    ) -> Result<OfferOutcome> {
        let offer = self.offer_to(slot, terms, Some(area_id))?;
        self.member_mut(slot).expect("the courier was taken from the queue").is_reserved = true;
        Ok(offer)
    }

    /// When the earliest reservation to lapse by `now` was made, if there is one.
    pub fn lapsed_reservation(&self, now: Tick) -> Option<Tick> {
        let mut due = self.timers.iter().take_while(|(deadline, _)| *deadline <= now);
        due.find_map(|(_, timer)| {
            let Timer::Offer(offer_id) = timer else { return None };
            let offer = self.state.offers.live.get(offer_id)?;
            offer.area_id.is_some().then_some(offer.made_at)
        })
    }

    /// Puts a reserved member back to waiting, if it is still a member.
    pub(super) fn end_reservation(&mut self, slot: Slot, offer: &OfferRecord) {
        let Some(key) = self.queue_location(slot).map(|location| location.area) else { return };
        let rules = &self.area_mut(key).rules;
        let (cooldown, ended_at) = (ticks(rules.cooldown), self.state.now.tick.min(offer.deadline));
        // The courier may have answered while the server could not hear it.
        let is_excused =
            offer.state == OfferState::Expired && self.has_had_trouble_since(offer.made_at);
        let Some(member) = self.member_mut(slot) else { return };
        member.is_reserved = false;
        if offer.was_missed() {
            member.cooling_until = ended_at + cooldown;
            if !is_excused {
                member.misses = member.misses.saturating_add(1);
                let misses = member.misses;
                self.penalise(slot, key, misses);
            }
        }
    }

    /// Counts a miss against the courier, if it is in a queue, with whatever the area's policy makes of
    /// that. It is for a replay of the misses that the recorded server counted.
    pub fn count_miss(&mut self, courier_id: &Id) {
        let Ok(slot) = self.find_courier(courier_id) else { return };
        let Some(key) =
            self.queue_location(slot).filter(|at| at.list == ListKind::Members).map(|at| at.area)
        else {
            return;
        };
        let member = self.member_mut(slot).expect("it has a place");
        member.misses = member.misses.saturating_add(1);
        let misses = member.misses;
        self.penalise(slot, key, misses);
    }

    fn penalise(&mut self, slot: Slot, key: AreaKey, misses: u32) {
        self.note_change(Change::Miss(slot));
        let rules = &self.area_mut(key).rules;
        let back_places = rules.back_places as usize;
        match rules.on_miss {
            _ if rules.max_misses.is_some_and(|max| misses >= max) => {
                self.remove_and_bar(slot, key, Reason::Missed)
            }
            OnMiss::Back => self.move_in_list(slot, Reason::Missed, |ahead| ahead + back_places),
            OnMiss::Tail => self.move_in_list(slot, Reason::Missed, |_| usize::MAX),
            _ => {}
        }
    }
}
