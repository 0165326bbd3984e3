//! Joining and leaving pickup queues and their waitlists.

use hexrank_protocol::{Actor, EventKind, OfferState, Reason, Timestamp};

use super::queue::{AreaQueue, ListKind, Waiting};
use super::seats::{Seat, Taken};
use super::{AreaKey, Change, Engine, Entering, Exit, PingReport};
use crate::clock::{Tick, ticks};
use crate::positions::Slot;

impl Engine {
    pub(super) fn apply_moves(
        &mut self,
        slot: Slot,
        PingReport { transitions, event_ts, .. }: &PingReport,
    ) {
        if !transitions.unbarred.is_empty() {
            self.edit(slot, |it| {
                it.barred_from.retain(|area| !transitions.unbarred.contains(area))
            });
        }
        match transitions.exit {
            Some(Exit::Begin) => self.set_leaving(slot, Some(*event_ts)),
            Some(Exit::Return) => self.set_leaving(slot, None),
            Some(Exit::Leave) => drop(self.leave(slot, Reason::LeftArea)),
            None => {}
        }
        match transitions.entering {
            Some(Entering::Join(area)) if self.may_enter(slot, area) && !self.is_paused(area) => {
                self.join(slot, area, *event_ts)
            }
            Some(Entering::Restore(area)) if self.may_enter(slot, area) => self.restore(slot, area),
            _ => {}
        }
    }

    pub(super) fn expire_member(&mut self, slot: Slot, deadline: Tick) {
        let running = self.waiting_in(slot).filter(|area| !area.rules.paused);
        let Some(rejoin) = running.map(|area| area.rules.rejoin) else { return };
        let Some((area, member)) = self.leave(slot, Reason::Expired) else { return };
        let member = Box::new(Waiting { is_reserved: false, is_leaving: false, ..member });
        let until = deadline - self.state.now.excused + ticks(rejoin);
        self.edit(slot, |it| it.seat = Some(Seat::Kept { area, member, until }));
    }

    /// For when the courier's tags, or those that its area requires, have changed.
    pub(super) fn review_tags(&mut self, slot: Slot) {
        if self.claimed_area(slot).is_some_and(|area| !self.has_tags_for(slot, area)) {
            return self.give_up_seat(slot, Reason::Ineligible);
        }
        // No read shows the copy, so the version stays.
        let tags = self.tags(slot);
        if let Some(Taken { area, list, turn, .. }) = self.taken_seat(slot).cloned()
            && let Some(member) = self.area_mut(area).queue.list_mut(list).get_mut(&turn)
        {
            member.tags = tags;
        }
    }

    /// Ends the courier's place or kept place, if it has either.
    pub(super) fn give_up_seat(&mut self, slot: Slot, reason: Reason) {
        if self.leave(slot, reason).is_some() || self.details(slot).seat.is_none() {
            return;
        }
        let still_kept = self.claimed_area(slot).filter(|key| self.area(*key).is_some());
        self.edit(slot, |details| details.seat = None);
        if let Some(key) = still_kept {
            let (courier_id, area_id) =
                (self.courier_id(slot), self.area_mut(key).definition.area_id.clone());
            let event = self.emit(EventKind::Forfeited, reason, |event| {
                (event.courier_id, event.area_id) = (Some(courier_id), Some(area_id));
            });
            self.add_to_history(&event, Some(slot), Some(key));
        }
    }

    /// Ends the courier's place in `area`, and keeps it from joining again by just staying there.
    pub(super) fn expel(&mut self, slot: Slot, area: AreaKey, reason: Reason) {
        self.give_up_seat(slot, reason);
        self.edit(slot, |details| details.barred_from.push(area));
    }

    /// Moves a courier within its list. `to` turns the number now ahead of it into the number wanted.
    pub(super) fn move_in_line(
        &mut self,
        slot: Slot,
        reason: Reason,
        to: impl FnOnce(usize) -> usize,
    ) {
        let Some(taken) = self.taken_seat(slot).cloned() else { return };
        let (ahead, mut member) = self.take_out(&taken);
        member.turn = self.area_mut(taken.area).queue.draw_turn_behind(taken.list, to(ahead));
        member.has_borrowed_turn = taken.list == ListKind::Waitlist;
        self.put_in(
            slot,
            Taken { turn: member.turn.clone(), ..taken },
            member,
            EventKind::Member,
            reason,
        );
    }

    /// The courier's entry in its list, with the queue's version raised for the change to it.
    pub(super) fn member_mut(&mut self, slot: Slot) -> Option<&mut Waiting> {
        let Taken { area, list, turn, .. } = self.taken_seat(slot)?.clone();
        self.line_mut(area).list_mut(list).get_mut(&turn)
    }

    /// Fills whatever room the queue has from its waitlist.
    pub(super) fn admit_waitlisted(&mut self, key: AreaKey) {
        while let Some(slot) = self.next_to_admit(key) {
            let taken = self.taken_seat(slot).expect("a waitlisted courier has a seat").clone();
            let (_, member) = self.take_out(&taken);
            let turn = self.area_mut(key).queue.turn_on_admission(&member);
            let member = Waiting { turn: turn.clone(), has_borrowed_turn: false, ..member };
            // What made the room concerns another courier, and has no place in this one's history.
            let cause = std::mem::replace(&mut self.cause, (self.state.now.wall, Actor::Server));
            let taken = Taken { list: ListKind::Members, turn, ..taken };
            self.put_in(slot, taken, member, EventKind::Joined, Reason::Admitted);
            self.cause = cause;
        }
    }

    fn next_to_admit(&self, key: AreaKey) -> Option<Slot> {
        let area = self.area(key).filter(|area| area.has_room() && !area.rules.paused)?;
        Some(self.engaged_courier(&area.queue.waitlist.iter().next()?.courier_id))
    }

    fn is_paused(&self, area: AreaKey) -> bool {
        self.area(area).is_some_and(|area| area.rules.paused)
    }

    fn may_enter(&self, slot: Slot, area: AreaKey) -> bool {
        self.packed_status(slot).is_available()
            && self.has_tags_for(slot, area)
            && !self.area_membership(slot).prevents_joining(area)
    }

    fn has_tags_for(&self, slot: Slot, area: AreaKey) -> bool {
        let has = |required| self.tag_names().includes(self.tags(slot), required);
        self.area(area).is_some_and(|area| has(&area.rules.required_tags))
    }

    fn join(&mut self, slot: Slot, area: AreaKey, joined_at: Timestamp) {
        self.give_up_seat(slot, Reason::LeftArea);
        let with_pass = self.use_pass(slot, area);
        let turn = self.area_mut(area).queue.draw_turn(with_pass);
        let member =
            Waiting::new(turn, self.courier_id(slot), joined_at, self.tags(slot), with_pass);
        self.arrive(slot, area, member, if with_pass { Reason::WithPass } else { Reason::Dwelled });
    }

    fn restore(&mut self, slot: Slot, to: AreaKey) {
        if let Some(Seat::Kept { area, member, .. }) = &self.details(slot).seat
            && *area == to
        {
            let member = Waiting { tags: self.tags(slot), ..Waiting::clone(member) };
            self.arrive(slot, to, member, Reason::Restored);
        }
    }

    fn arrive(&mut self, slot: Slot, area: AreaKey, member: Waiting, reason: Reason) {
        let (list, kind) = match self.area_mut(area).has_room() {
            true => (ListKind::Members, EventKind::Joined),
            false => (ListKind::Waitlist, EventKind::Waitlisted),
        };
        let taken = Taken { area, list, turn: member.turn.clone(), leaving_since: None };
        self.put_in(slot, taken, member, kind, reason);
    }

    fn leave(&mut self, slot: Slot, reason: Reason) -> Option<(AreaKey, Waiting)> {
        let taken = self.taken_seat(slot)?.clone();
        let (area, (ahead, member)) = (taken.area, self.take_out(&taken));
        self.edit(slot, |details| details.seat = None);
        let kind = match taken.list {
            ListKind::Members => {
                let now = self.state.now.healthy_tick();
                self.area_mut(area).pace.note_departure(now, ahead, reason);
                EventKind::Left
            }
            ListKind::Waitlist => EventKind::LeftWaitlist,
        };
        self.announce_change(kind, reason, slot, area, (ahead, member.joined_at));
        if let Some(offer_id) = self.details(slot).offer_id.filter(|_| member.is_reserved) {
            self.drop_offer(offer_id, OfferState::Withdrawn);
            self.bump(slot, Reason::Withdrawn);
        }
        if taken.list == ListKind::Members {
            self.admit_waitlisted(area);
        }
        Some((area, member))
    }

    fn put_in(
        &mut self,
        slot: Slot,
        taken: Taken,
        member: Waiting,
        kind: EventKind,
        reason: Reason,
    ) {
        let (area, joined_at) = (taken.area, member.joined_at);
        let ahead = self.area_mut(area).queue.list_mut(taken.list).insert(member);
        self.state.areas.queued += usize::from(taken.list == ListKind::Members);
        self.edit(slot, |details| details.seat = Some(Seat::Taken(taken)));
        self.announce_change(kind, reason, slot, area, (ahead, joined_at));
    }

    /// Half of a move. Nothing shows until the courier has been put somewhere, or has left.
    fn take_out(&mut self, Taken { area, list, turn, .. }: &Taken) -> (usize, Waiting) {
        self.state.areas.queued -= usize::from(*list == ListKind::Members);
        self.area_mut(*area).queue.list_mut(*list).remove(turn).expect("a seat is in its list")
    }

    fn set_leaving(&mut self, slot: Slot, leaving_since: Option<Timestamp>) {
        let Some(taken) = self.taken_seat(slot).cloned() else { return };
        let (_, member) = self.take_out(&taken);
        let member = Waiting { is_leaving: leaving_since.is_some(), ..member };
        let reason = if member.is_leaving { Reason::Leaving } else { Reason::Returned };
        self.put_in(slot, Taken { leaving_since, ..taken }, member, EventKind::Member, reason);
    }

    /// The queue, with its version raised for the change that follows.
    fn line_mut(&mut self, key: AreaKey) -> &mut AreaQueue {
        let area_id = self.area_mut(key).definition.area_id.clone();
        self.note(Change::Queue(area_id));
        let queue = &mut self.area_mut(key).queue;
        queue.version += 1;
        queue
    }

    /// Raises the queue's version for a change that has been made, and tells of it.
    fn announce_change(
        &mut self,
        kind: EventKind,
        reason: Reason,
        slot: Slot,
        key: AreaKey,
        (ahead, joined_at): (usize, Timestamp),
    ) {
        let (courier_id, version) = (self.courier_id(slot), self.line_mut(key).version);
        let area_id = self.area_mut(key).definition.area_id.clone();
        let event = self.emit(kind, reason, |event| {
            (event.courier_id, event.area_id) = (Some(courier_id), Some(area_id));
            (event.position, event.joined_at) = (Some(ahead as u32 + 1), Some(joined_at));
            event.version = Some(version);
        });
        // A member on the edge of the margin would soon have nothing else in its history.
        if !matches!(reason, Reason::Leaving | Reason::Returned) {
            self.add_to_history(&event, Some(slot), Some(key));
        }
    }
}
