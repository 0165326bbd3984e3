//! Telling a courier where it stands.

use hexrank_protocol::{EventKind, Id, MemberState, Pass, Place, PlaceState};

use super::queue::ListKind;
use super::seats::Seat;
use super::{Engine, Outcome};
use crate::clock::Now;
use crate::positions::Slot;

impl Engine {
    pub(super) fn get_place(&self, courier_id: &Id, now: Now) -> Outcome<Place> {
        Ok(self.describe_place(self.find_courier(courier_id)?, now))
    }

    pub(super) fn describe_place(&self, slot: Slot, now: Now) -> Place {
        let details = self.details(slot);
        let passes = details.passes.iter().map(|pass| {
            Pass::builder().area_id(&pass.area_id).expires_at(now.wall_at(pass.deadline)).build()
        });
        let departures = (self.courier_events(slot)).filter(|event| {
            matches!(event.kind, EventKind::Left | EventKind::LeftWaitlist | EventKind::Forfeited)
        });
        let mut place = Place::builder()
            .courier_id(self.courier_id(slot))
            .state(PlaceState::NotQueued)
            .passes(passes.collect())
            .maybe_last_departure(departures.last().map(Box::new))
            .build();
        let area = self.claimed_area_at(slot, now).and_then(|key| self.area(key));
        let Some((area, seat)) = area.zip(details.seat.as_ref()) else { return place };

        let member = match seat {
            Seat::Kept { member, until, .. } => {
                place.state = PlaceState::Kept;
                place.kept_until = Some(now.wall_at(until + now.excused));
                member
            }
            Seat::Taken(taken) => {
                let list = area.queue.list(taken.list);
                let (ahead, member) = list.find(&taken.turn).expect("a seat is in its list");
                let (state, members_ahead) = match (taken.list, member.state()) {
                    (ListKind::Waitlist, _) => (PlaceState::Waitlisted, area.queue.members.len()),
                    (_, MemberState::Reserved) => (PlaceState::Reserved, 0),
                    (_, MemberState::Leaving) => (PlaceState::Leaving, 0),
                    _ => (PlaceState::Waiting, 0),
                };
                let wait = area.pace.estimate(members_ahead + ahead, now.healthy_tick());
                (place.state, place.position) = (state, Some(ahead as u32 + 1));
                place.estimated_wait = wait.filter(|_| !area.rules.paused);
                member
            }
        };
        place.area_id = Some(area.definition.area_id.clone());
        place.queue_length = Some(area.queue.members.len() as u32);
        place.queue_version = Some(area.queue.version);
        (place.joined_at, place.misses) = (Some(member.joined_at), member.misses);
        place.cooldown_until =
            (member.cooling_until > now.tick).then(|| now.wall_at(member.cooling_until));
        place
    }
}
