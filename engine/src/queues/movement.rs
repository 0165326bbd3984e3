//! Joining, leaving and moving within pickup queues and their waitlists.

use std::sync::Arc;

use hexrank_protocol::{Actor, EventKind, OfferState, Reason, Timestamp};

use super::{PlaceRecord, QueueEntry, QueueLocation};
use crate::events::{Grounds, Subject};
use crate::storage::Format;
use crate::{
    AreaKey, AreaQueue, Change, Engine, Entering, Exit, ListKind, PingReport, Profile, Slot, State,
};

impl State {
    /// No read shows an entry's copy of the tags, so the queue's version stays.
    pub(crate) fn copy_tags_to_queue(&mut self, slot: Slot) {
        let place = self.couriers.extras(slot).and_then(|extras| extras.place.as_ref());
        if let Some(QueueLocation { area, list, order_key, .. }) =
            place.and_then(PlaceRecord::location)
            && let Some(area) = self.areas.by_key.get_mut(area)
            && let Some(member) = Arc::make_mut(area).queue.list_mut(*list).get_mut(order_key)
        {
            member.tags = Profile::or_empty(self.couriers.profiles.get(slot)).tag_bits;
        }
    }
}

impl Engine {
    pub(crate) fn apply_transitions(&mut self, slot: Slot, report: &PingReport) {
        let PingReport { transitions, event_ts, .. } = report;
        if !transitions.unbarred.is_empty() {
            self.edit_details(slot, |details| {
                details.barred_from.retain(|area| !transitions.unbarred.contains(area))
            });
        }
        let is_open = |area: &AreaKey| self.may_enter(slot, *area) && !self.is_paused(*area);
        let joins =
            if let Some(Entering::Join(area)) = transitions.entering { Some(area) } else { None };
        let other_area_id =
            joins.filter(is_open).and_then(|area| Some(self.area(area)?.id().clone()));
        let grounds =
            || Grounds { evidence: report.evidence.clone(), other_area_id: other_area_id.clone() };
        match transitions.exit {
            Some(Exit::Begin) => self.set_leaving(slot, Some(*event_ts)),
            Some(Exit::Return) => self.set_leaving(slot, None),
            // Late pings may show that a member who has expired had driven off.
            Some(Exit::Leave) if self.state.format > Format::V1 => {
                self.end_place(slot, Reason::LeftArea, grounds())
            }
            Some(Exit::Leave) => drop(self.leave(slot, Reason::LeftArea, grounds())),
            None => {}
        }
        match transitions.entering {
            Some(Entering::Join(area)) if other_area_id.is_some() => {
                // A member who has not left by now is still within the margin of its own area.
                let is_taken_over =
                    self.queue_location(slot).is_some() && self.state.format > Format::V1;
                self.end_place(
                    slot,
                    if is_taken_over { Reason::TakenOver } else { Reason::LeftArea },
                    grounds(),
                );
                self.join(slot, area, report)
            }
            Some(Entering::Restore(area)) if self.may_enter(slot, area) => {
                if let Some(member) = self.kept_entry(slot, area) {
                    self.arrive(slot, area, member, Reason::Restored);
                }
            }
            _ => {}
        }
    }

    /// Checks the courier's place again after its tags, or those that its area requires, have changed.
    pub(crate) fn review_tags(&mut self, slot: Slot) {
        if self.area_of_place(slot).is_some_and(|area| !self.has_tags_for(slot, area)) {
            return self.give_up_place(slot, Reason::Ineligible);
        }
        self.state.copy_tags_to_queue(slot);
    }

    /// Ends the courier's place or kept place, if it has either.
    pub(crate) fn give_up_place(&mut self, slot: Slot, reason: Reason) {
        self.end_place(slot, reason, Grounds::default());
    }

    fn end_place(&mut self, slot: Slot, reason: Reason, grounds: Grounds) {
        match self.place(slot) {
            Some(PlaceRecord::Queued(_)) => drop(self.leave(slot, reason, grounds)),
            Some(PlaceRecord::Kept { .. }) => {
                let still_kept = self.area_of_place(slot);
                self.set_place(slot, None);
                if let Some(key) = still_kept {
                    self.emit_forfeit(slot, key, reason, grounds);
                }
            }
            None => {}
        }
    }

    /// Ends the courier's place in `area`, and keeps it from joining again by just staying there.
    pub(crate) fn remove_and_bar(&mut self, slot: Slot, area: AreaKey, reason: Reason) {
        self.give_up_place(slot, reason);
        self.edit_details(slot, |details| details.barred_from.push(area));
    }

    /// Moves a courier within its list. `to` turns the number now ahead of it into the number wanted.
    pub(crate) fn move_in_list(
        &mut self,
        slot: Slot,
        reason: Reason,
        to: impl FnOnce(usize) -> usize,
    ) {
        let Some(location) = self.queue_location(slot).cloned() else { return };
        let (ahead, mut member) = self.take_out(&location);
        member.order_key =
            self.area_mut(location.area).queue.order_key_behind(location.list, to(ahead));
        member.was_moved_on_waitlist = location.list == ListKind::Waitlist;
        self.put_in(
            slot,
            QueueLocation { order_key: member.order_key.clone(), ..location },
            member,
            EventKind::Member,
            reason,
        );
    }

    /// The courier's entry in its list, with the queue's version raised for the change to it.
    pub(crate) fn member_mut(&mut self, slot: Slot) -> Option<&mut QueueEntry> {
        let QueueLocation { area, list, order_key, .. } = self.queue_location(slot)?.clone();
        self.queue_mut(area).list_mut(list).get_mut(&order_key)
    }

    /// Fills whatever room the queue has from its waitlist.
    pub(crate) fn admit_waitlisted(&mut self, key: AreaKey) {
        while let Some(slot) = self.next_to_admit(key) {
            let location =
                self.queue_location(slot).expect("a waitlisted courier has a place").clone();
            let (_, member) = self.take_out(&location);
            let order_key = self.area_mut(key).queue.order_key_on_admission(&member);
            let member =
                QueueEntry { order_key: order_key.clone(), was_moved_on_waitlist: false, ..member };
            // What made the room concerns another courier, and has no place in this one's history.
            let event_time = std::mem::replace(&mut self.event_time, self.state.now.wall);
            let actor = std::mem::replace(&mut self.actor, Actor::Server);
            let location = QueueLocation { list: ListKind::Members, order_key, ..location };
            self.put_in(slot, location, member, EventKind::Joined, Reason::Admitted);
            (self.event_time, self.actor) = (event_time, actor);
        }
    }

    fn next_to_admit(&self, key: AreaKey) -> Option<Slot> {
        let area = self.area(key).filter(|area| area.has_room() && !area.rules.paused)?;
        Some(self.known_courier(&area.queue.waitlist.iter().next()?.courier_id))
    }

    fn is_paused(&self, area: AreaKey) -> bool {
        self.area(area).is_some_and(|area| area.rules.paused)
    }

    fn may_enter(&self, slot: Slot, area: AreaKey) -> bool {
        self.packed_status(slot).is_available()
            && self.has_tags_for(slot, area)
            && !self.area_membership(slot).prevents_joining(area)
    }

    pub(super) fn has_tags_for(&self, slot: Slot, area: AreaKey) -> bool {
        self.area(area).is_some_and(|area| self.profile(slot).has_tags(&area.rules.required_tags))
    }

    fn join(&mut self, slot: Slot, area: AreaKey, report: &PingReport) {
        let with_pass = self.use_pass(slot, area);
        let queue = &mut self.area_mut(area).queue;
        let order_key = match report.joined_at.filter(|_| !with_pass) {
            Some(joined_at) => queue.order_key_for(joined_at),
            None => queue.next_order_key(with_pass),
        };
        let (joined_at, tags) =
            (report.joined_at.unwrap_or(report.event_ts), self.profile(slot).tag_bits);
        let member = QueueEntry::new(order_key, self.courier_id(slot), joined_at, tags, with_pass);
        self.arrive(slot, area, member, if with_pass { Reason::WithPass } else { Reason::Dwelled });
    }

    /// Puts a courier who has no place in the queue or, if that is full, on the waitlist.
    pub(super) fn arrive(&mut self, slot: Slot, area: AreaKey, member: QueueEntry, reason: Reason) {
        let (list, kind) = match self.area_mut(area).has_room() {
            true => (ListKind::Members, EventKind::Joined),
            false => (ListKind::Waitlist, EventKind::Waitlisted),
        };
        let location =
            QueueLocation { area, list, order_key: member.order_key.clone(), leaving_since: None };
        self.put_in(slot, location, member, kind, reason);
    }

    pub(super) fn leave(
        &mut self,
        slot: Slot,
        reason: Reason,
        grounds: Grounds,
    ) -> Option<(AreaKey, QueueEntry)> {
        let makes_room = self.queue_location(slot)?.list == ListKind::Members;
        let (area, member) = self.leave_unfilled(slot, reason, grounds)?;
        if makes_room {
            self.admit_waitlisted(area);
        }
        Some((area, member))
    }

    /// Ends the courier's place, and admits nobody to the room that this makes.
    pub(super) fn leave_unfilled(
        &mut self,
        slot: Slot,
        reason: Reason,
        grounds: Grounds,
    ) -> Option<(AreaKey, QueueEntry)> {
        let location = self.queue_location(slot)?.clone();
        let (area, (ahead, member)) = (location.area, self.take_out(&location));
        self.set_place(slot, None);
        if self.placed_at(slot) != 0 {
            self.edit_details(slot, |details| details.placed_at = 0);
        }
        let kind = match location.list {
            ListKind::Members => {
                let now = self.state.now.healthy_tick();
                self.area_mut(area).departures.note_departure(now, ahead, reason);
                EventKind::Left
            }
            ListKind::Waitlist => EventKind::LeftWaitlist,
        };
        self.emit_queue_change(kind, reason, slot, area, (ahead, member.joined_at), grounds);
        if let Some(offer_id) = self.details(slot).offer_id.filter(|_| member.is_reserved) {
            self.end_unaccepted_offer(offer_id, OfferState::Withdrawn);
            self.raise_version(slot, Reason::Withdrawn);
        }
        Some((area, member))
    }

    pub(super) fn put_in(
        &mut self,
        slot: Slot,
        location: QueueLocation,
        member: QueueEntry,
        kind: EventKind,
        reason: Reason,
    ) {
        let (area, joined_at) = (location.area, member.joined_at);
        let ahead = self.area_mut(area).queue.list_mut(location.list).insert(member);
        self.state.areas.queued += usize::from(location.list == ListKind::Members);
        self.set_place(slot, Some(PlaceRecord::Queued(location)));
        self.emit_queue_change(kind, reason, slot, area, (ahead, joined_at), Grounds::default());
    }

    /// The first half of a move. Nothing shows until the courier has been put somewhere, or has left.
    pub(super) fn take_out(
        &mut self,
        QueueLocation { area, list, order_key, .. }: &QueueLocation,
    ) -> (usize, QueueEntry) {
        self.state.areas.queued -= usize::from(*list == ListKind::Members);
        self.area_mut(*area)
            .queue
            .list_mut(*list)
            .remove(order_key)
            .expect("a place is in its list")
    }

    fn set_leaving(&mut self, slot: Slot, leaving_since: Option<Timestamp>) {
        let Some(location) = self.queue_location(slot).cloned() else { return };
        let (_, member) = self.take_out(&location);
        let member = QueueEntry { is_leaving: leaving_since.is_some(), ..member };
        let reason = if member.is_leaving { Reason::Leaving } else { Reason::Returned };
        self.put_in(
            slot,
            QueueLocation { leaving_since, ..location },
            member,
            EventKind::Member,
            reason,
        );
    }

    /// The queue, with its version raised for the change that follows.
    fn queue_mut(&mut self, key: AreaKey) -> &mut AreaQueue {
        let area_id = self.area_mut(key).id().clone();
        self.note_change(Change::Queue(area_id));
        let queue = &mut self.area_mut(key).queue;
        queue.version += 1;
        queue
    }

    /// Format 1 has no room for any grounds.
    pub(super) fn stored_grounds(&self, grounds: Grounds) -> Option<Box<Grounds>> {
        let has_any = grounds.evidence.is_some() || grounds.other_area_id.is_some();
        (has_any && self.state.format > Format::V1).then(|| Box::new(grounds))
    }

    /// Raises the queue's version for a change that has been made, and emits its event.
    fn emit_queue_change(
        &mut self,
        kind: EventKind,
        reason: Reason,
        slot: Slot,
        key: AreaKey,
        (ahead, joined_at): (usize, Timestamp),
        grounds: Grounds,
    ) {
        let (courier_id, queue_version) = (self.courier_id(slot), self.queue_mut(key).version);
        let area_id = self.area_mut(key).id().clone();
        let (position, grounds) = (ahead as u32 + 1, self.stored_grounds(grounds));
        let subject =
            Subject::Place { courier_id, area_id, queue_version, position, joined_at, grounds };
        let event = self.emit(kind, reason, subject);
        // A member on the edge of the margin would soon have nothing else in its history.
        if !matches!(reason, Reason::Leaving | Reason::Returned) {
            self.add_to_histories(&event, Some(slot), Some(key));
        }
    }
}
