//! Joining and leaving pickup queues.

use hexrank_protocol::{
    Actor, Code, Courier, EventKind, Id, Member, MemberState, OfferState, Queue, Reason,
    RemoveMember, Timestamp,
};
use imbl::OrdMap;

use super::{AreaKey, AreaState, Change, Engine, Entering, Exit, Outcome, Report};
use crate::clock::{Tick, ticks};
use crate::positions::Slot;

/// One area's queue. A clone is cheap, so readers are given the whole of each version.
#[derive(Clone, Default)]
pub struct Line {
    /// By ticket: the number given at joining, which alone decides the order.
    pub members: OrdMap<u64, Waiting>,
    pub last_ticket: u64,
    pub version: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Waiting {
    pub courier_id: Id,
    pub joined_at: Timestamp,
    pub cooling_until: Tick,
    pub is_reserved: bool,
    pub is_leaving: bool,
}

/// A courier's claim to a place.
#[derive(Debug, Clone, PartialEq)]
pub enum Seat {
    Member {
        area: AreaKey,
        ticket: u64,
        leaving_since: Option<Timestamp>,
    },
    /// Lost to silence, and kept until a healthy tick.
    Kept {
        area: AreaKey,
        ticket: u64,
        joined_at: Timestamp,
        cooling_until: Tick,
        until: Tick,
    },
}

/// As much of a [`Seat`] as the geofence needs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Place {
    Member { area: AreaKey, leaving_since: Option<Timestamp> },
    Kept { area: AreaKey, until: Tick },
}

/// What the engine has decided about a courier and the areas.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Ties {
    pub place: Option<Place>,
    /// An operator removed the courier from these, and it has not been outside them since.
    pub barred_from: Vec<AreaKey>,
}

impl Place {
    fn queue(self) -> Option<AreaKey> {
        match self {
            Self::Member { area, .. } => Some(area),
            Self::Kept { .. } => None,
        }
    }
}

impl Ties {
    /// Whether dwelling in `area` can lead nowhere.
    pub fn closes(&self, area: AreaKey) -> bool {
        self.barred_from.contains(&area) || self.place.and_then(Place::queue) == Some(area)
    }
}

impl Waiting {
    pub fn state(&self) -> MemberState {
        match self {
            Self { is_reserved: true, .. } => MemberState::Reserved,
            Self { is_leaving: true, .. } => MemberState::Leaving,
            _ => MemberState::Waiting,
        }
    }
}

impl Line {
    pub fn read(&self, area_id: Id, offset: u32, limit: usize, now: Timestamp) -> Queue {
        let wanted = (1..).zip(self.members.values()).skip(offset as usize).take(limit);
        let mut couriers = Vec::with_capacity(limit.min(self.members.len()));
        couriers.extend(wanted.map(|(position, member)| {
            Member::builder()
                .courier_id(&member.courier_id)
                .position(position)
                .joined_at(member.joined_at)
                .state(member.state())
                .build()
        }));
        Queue::builder()
            .area_id(area_id)
            .queue_version(self.version)
            .generated_at(now)
            .queue_length(self.members.len() as u32)
            .couriers(couriers)
            .build()
    }
}

impl Engine {
    pub fn ties(&self, slot: Slot) -> Ties {
        let details = self.details(slot);
        let place = details.seat.as_ref().map(|seat| match *seat {
            Seat::Member { area, leaving_since, .. } => Place::Member { area, leaving_since },
            Seat::Kept { area, until, .. } => Place::Kept { area, until },
        });
        Ties { place, barred_from: details.barred_from.clone() }
    }

    pub fn queued_in(&self, slot: Slot) -> Option<&AreaState> {
        self.area(self.membership(slot)?.0)
    }

    pub(super) fn has_kept_place(&self, slot: Slot) -> bool {
        let now = self.state.now.healthy_tick();
        matches!(self.details(slot).seat, Some(Seat::Kept { until, .. }) if now <= until)
    }

    pub(super) fn apply_moves(&mut self, slot: Slot, Report { moves, event_ts, .. }: &Report) {
        if !moves.unbarred.is_empty() {
            self.edit(slot, |it| it.barred_from.retain(|area| !moves.unbarred.contains(area)));
        }
        match moves.exit {
            Some(Exit::Begin) => self.set_leaving(slot, Some(*event_ts)),
            Some(Exit::Return) => self.set_leaving(slot, None),
            Some(Exit::Leave) => drop(self.leave(slot, Reason::LeftArea)),
            None => {}
        }
        match moves.entering {
            Some(Entering::Join(area)) if self.may_enter(slot, area) => {
                self.join(slot, area, *event_ts)
            }
            Some(Entering::Restore(area)) if self.may_enter(slot, area) => self.restore(slot, area),
            _ => {}
        }
    }

    pub(super) fn expire_member(&mut self, slot: Slot, deadline: Tick) {
        let Some(rules) = self.queued_in(slot).map(|area| area.rules).filter(|it| !it.paused)
        else {
            return;
        };
        let Some((area, ticket, member)) = self.leave(slot, Reason::Expired) else { return };
        let Waiting { joined_at, cooling_until, .. } = member;
        let until = deadline - self.state.now.excused + ticks(rules.rejoin);
        self.edit(slot, |it| {
            it.seat = Some(Seat::Kept { area, ticket, joined_at, cooling_until, until })
        });
    }

    pub(super) fn remove_member(&mut self, command: &RemoveMember) -> Outcome<Courier> {
        let (key, _) = self.find_area(&command.area_id)?;
        let slot = self.find_courier(&command.courier_id)?;
        // A kept place counts, or a member could dodge removal by being silent for a moment.
        let has_place = match self.details(slot).seat {
            Some(Seat::Member { area, .. }) => area == key,
            Some(Seat::Kept { area, .. }) => area == key && self.has_kept_place(slot),
            None => false,
        };
        if !has_place {
            return self.conflict(
                slot,
                Code::NotQueued,
                &format!("is not in the queue of {:?}", command.area_id),
            );
        }
        self.cause.1 =
            Actor::Operator { author: command.author.clone(), note: command.reason.clone() };
        self.give_up_seat(slot, Reason::Manual);
        self.edit(slot, |details| details.barred_from.push(key));
        Ok(self.describe_courier(slot))
    }

    /// Ends the courier's membership or kept place, if it has either.
    pub(super) fn give_up_seat(&mut self, slot: Slot, reason: Reason) {
        if self.leave(slot, reason).is_none() && self.details(slot).seat.is_some() {
            self.edit(slot, |details| details.seat = None);
        }
    }

    /// Changes what a read shows of a member, and returns the queue's new version.
    pub(super) fn update_member(
        &mut self,
        slot: Slot,
        change: impl FnOnce(&mut Waiting),
    ) -> Option<u64> {
        let (area, ticket) = self.membership(slot)?;
        let line = self.line_mut(area);
        change(line.members.get_mut(&ticket)?);
        Some(line.version)
    }

    fn may_enter(&self, slot: Slot, area: AreaKey) -> bool {
        self.area(area).is_some_and(|area| !area.rules.paused)
            && self.standing(slot).is_available()
            && !self.ties(slot).closes(area)
    }

    fn join(&mut self, slot: Slot, area: AreaKey, joined_at: Timestamp) {
        self.leave(slot, Reason::LeftArea);
        let line = &mut self.area_mut(area).line;
        line.last_ticket += 1;
        let ticket = line.last_ticket;
        self.seat(slot, area, ticket, joined_at, 0, Reason::Dwelled);
    }

    fn restore(&mut self, slot: Slot, to: AreaKey) {
        if let Some(Seat::Kept { area, ticket, joined_at, cooling_until, .. }) =
            self.details(slot).seat
            && area == to
        {
            self.seat(slot, area, ticket, joined_at, cooling_until, Reason::Restored);
        }
    }

    fn seat(
        &mut self,
        slot: Slot,
        area: AreaKey,
        ticket: u64,
        joined_at: Timestamp,
        cooling_until: Tick,
        reason: Reason,
    ) {
        let courier_id = self.courier_id(slot);
        let member =
            Waiting { courier_id, joined_at, cooling_until, is_reserved: false, is_leaving: false };
        self.line_mut(area).members.insert(ticket, member);
        self.state.areas.queued += 1;
        self.edit(slot, |details| {
            details.seat = Some(Seat::Member { area, ticket, leaving_since: None })
        });
        self.emit_about_member(EventKind::Joined, reason, slot, area);
    }

    fn leave(&mut self, slot: Slot, reason: Reason) -> Option<(AreaKey, u64, Waiting)> {
        let (area, ticket) = self.membership(slot)?;
        let member = self.line_mut(area).members.remove(&ticket)?;
        self.state.areas.queued -= 1;
        self.edit(slot, |details| details.seat = None);
        self.emit_about_member(EventKind::Left, reason, slot, area);
        if let Some(offer_id) = self.details(slot).offer_id.filter(|_| member.is_reserved) {
            self.drop_offer(offer_id, OfferState::Withdrawn);
            self.bump(slot, Reason::Withdrawn);
        }
        Some((area, ticket, member))
    }

    fn set_leaving(&mut self, slot: Slot, leaving_since: Option<Timestamp>) {
        let Some((area, ticket)) = self.membership(slot) else { return };
        self.update_member(slot, |member| member.is_leaving = leaving_since.is_some());
        self.edit(slot, |details| {
            details.seat = Some(Seat::Member { area, ticket, leaving_since })
        });
        let reason = if leaving_since.is_some() { Reason::Leaving } else { Reason::Returned };
        self.emit_about_member(EventKind::Member, reason, slot, area);
    }

    fn membership(&self, slot: Slot) -> Option<(AreaKey, u64)> {
        match self.details(slot).seat {
            Some(Seat::Member { area, ticket, .. }) => Some((area, ticket)),
            _ => None,
        }
    }

    /// The queue, with its version raised for the change that follows.
    fn line_mut(&mut self, key: AreaKey) -> &mut Line {
        let area_id = self.area_mut(key).definition.area_id.clone();
        self.note(Change::Queue(area_id));
        let line = &mut self.area_mut(key).line;
        line.version += 1;
        line
    }

    fn emit_about_member(&mut self, kind: EventKind, reason: Reason, slot: Slot, key: AreaKey) {
        let courier_id = self.courier_id(slot);
        let area = self.area(key).map(|area| (area.definition.area_id.clone(), area.line.version));
        self.emit(kind, reason, |event| {
            event.courier_id = Some(courier_id);
            (event.area_id, event.version) = area.unzip();
        });
    }
}
