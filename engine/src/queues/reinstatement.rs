//! Giving one courier a lost place back.

use hexrank_protocol::{Code, EventKind, Place, Reason, Reinstate, Timestamp, WhyNot};

use super::{QueueEntry, QueueLocation};
use crate::commands::{Definition, Target};
use crate::{AreaKey, AreaState, Engine, ListKind, Result, Role, Slot, checks};

pub(crate) const REINSTATE: Definition<Reinstate, Place> = Definition {
    role: Role::Admin,
    check: |command, _| {
        checks::require(
            command.position != Some(0),
            "position must be at least 1, which is the head",
        )?;
        checks::reason(&command.reason)
    },
    target: |command| Target::Courier(&command.courier_id),
    growth: |_, _| None,
    effect: Engine::reinstate,
};

impl Engine {
    /// What keeps the courier out of the area's queue, wherever it is.
    pub(super) fn obstacle(&self, slot: Slot, area: AreaKey) -> Option<WhyNot> {
        let status = self.packed_status(slot);
        match self.queue_location(slot) {
            Some(location) => (location.area != area).then_some(WhyNot::InOtherQueue),
            None if status.is_blocked() => Some(WhyNot::Blocked),
            None if !status.is_available() => Some(WhyNot::NotAvailable),
            None => (!self.has_tags_for(slot, area)).then_some(WhyNot::MissingTags),
        }
    }

    /// Readies a courier who is in no queue for a place in `area` that an operator gives it.
    pub(super) fn clear_for_placing(&mut self, slot: Slot, area: AreaKey, reason: Reason) {
        if self.area_of_place(slot) != Some(area) {
            self.give_up_place(slot, reason);
        }
        let now = self.state.now.tick;
        self.edit_details(slot, |details| {
            details.barred_from.retain(|barred| *barred != area);
            details.placed_at = now;
        });
    }

    fn reinstate(&mut self, command: &Reinstate) -> Result<Place> {
        let (key, area) = self.find_area(&command.area_id)?;
        let slot = self.find_courier(&command.courier_id)?;
        if let Some(obstacle) = self.obstacle(slot, key) {
            let (code, predicate) = match obstacle {
                WhyNot::Blocked => (Code::CourierBlocked, "is blocked"),
                WhyNot::InOtherQueue => (Code::CourierUnavailable, "is in another area's queue"),
                WhyNot::MissingTags => {
                    (Code::CourierUnavailable, "lacks one of the area's required_tags")
                }
                _ => (Code::CourierUnavailable, "is offline, on a trip or has a job"),
            };
            return self.refuse_with_courier(slot, code, predicate);
        }
        let (location, kept) = (self.queue_location(slot).cloned(), self.kept_entry(slot, key));
        let present = location.as_ref().and_then(|at| area.queue.list(at.list).find(&at.order_key));
        let present = present.map(|(_, entry)| entry.joined_at);
        let lost = kept
            .as_ref()
            .map(|entry| entry.joined_at)
            .or_else(|| self.lost_joined_at(slot, area, present));
        let Some(joined_at) =
            lost.or(command.position.map(|_| present.unwrap_or(self.state.now.wall)))
        else {
            let predicate = format!(
                "has lost no place in {:?} that its history still shows; give a position",
                area.id()
            );
            return self.refuse_with_courier(slot, Code::NotQueued, &predicate);
        };

        self.attribute_to(&command.author, &command.reason);
        let entry = location.as_ref().map(|location| self.take_out(location).1);
        let queue = &mut self.area_mut(key).queue;
        let order_key = match (command.position, &kept) {
            (Some(position), _) => queue.order_key_at(position as usize - 1),
            (None, Some(kept)) => kept.order_key.clone(),
            (None, None) => queue.order_key_for(joined_at),
        };
        if let Some((location, entry)) = location.zip(entry) {
            let was_moved_on_waitlist =
                entry.was_moved_on_waitlist && location.list == ListKind::Members;
            let member = QueueEntry {
                order_key: order_key.clone(),
                joined_at,
                was_moved_on_waitlist,
                ..entry
            };
            self.put_in(
                slot,
                QueueLocation { order_key, ..location },
                member,
                EventKind::Member,
                Reason::Reinstated,
            );
        } else {
            let (courier_id, with_pass) =
                (self.courier_id(slot), kept.is_some_and(|kept| kept.with_pass));
            let member = QueueEntry::new(
                order_key,
                courier_id,
                joined_at,
                self.profile(slot).tag_bits,
                with_pass,
            );
            self.clear_for_placing(slot, key, Reason::Reinstated);
            self.arrive(slot, key, member, Reason::Reinstated);
        }
        Ok(self.describe_place(slot, self.state.now))
    }

    /// The `joined_at` of the courier's last stay in the area before its `present` one. A stay that has
    /// been given back already counts as that, so that a repeat reaches no further into the past.
    fn lost_joined_at(
        &self,
        slot: Slot,
        area: &AreaState,
        present: Option<Timestamp>,
    ) -> Option<Timestamp> {
        let events = self.courier_events(slot).into_iter().rev();
        events.filter(|event| event.area_id.as_ref() == Some(area.id())).find_map(|event| {
            let is_departure = matches!(event.kind, EventKind::Left | EventKind::LeftWaitlist);
            let is_present = event.joined_at == present;
            event.joined_at.filter(|_| {
                if is_present { event.reason == Reason::Reinstated } else { is_departure }
            })
        })
    }
}
