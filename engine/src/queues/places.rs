//! Telling a courier where it stands.

use hexrank_protocol::{EventKind, Id, MemberState, Pass, Place, PlaceState, Reason};

use super::PlaceRecord;
use crate::{Engine, ListKind, Now, Result, Slot};

impl Engine {
    /// Reads where a courier stands. On a quiet server, `now` may be long after the last log entry.
    pub fn get_place(&self, courier_id: &Id, now: Now) -> Result<Place> {
        Ok(self.describe_place(self.find_courier(courier_id)?, now))
    }

    pub(crate) fn describe_place(&self, slot: Slot, now: Now) -> Place {
        let details = self.details(slot);
        let passes = details.passes.iter().map(|pass| {
            Pass::builder().area_id(&pass.area_id).expires_at(now.wall_at(pass.deadline)).build()
        });
        let last_departure = self.courier_events(slot).into_iter().rfind(|event| {
            match event.kind {
                // A kept place that runs out adds nothing to the expiry, which has the evidence.
                EventKind::Forfeited => event.reason != Reason::Expired,
                kind => matches!(kind, EventKind::Left | EventKind::LeftWaitlist),
            }
        });
        let mut place = Place::builder()
            .courier_id(self.courier_id(slot))
            .state(PlaceState::NotQueued)
            .passes(passes.collect())
            .maybe_last_departure(last_departure.map(Box::new))
            .build();
        let area = self.area_of_place_at(slot, now).and_then(|key| self.area(key));
        let Some((area, record)) = area.zip(self.place(slot)) else { return place };

        let member = match record {
            PlaceRecord::Kept { member, until, .. } => {
                place.state = PlaceState::Kept;
                place.kept_until = Some(now.wall_at(until + now.excused));
                member
            }
            PlaceRecord::Queued(location) => {
                let list = area.queue.list(location.list);
                let (ahead, member) =
                    list.find(&location.order_key).expect("a place is in its list");
                let (state, members_ahead) = match (location.list, member.state()) {
                    (ListKind::Waitlist, _) => (PlaceState::Waitlisted, area.queue.members.len()),
                    (_, MemberState::Reserved) => (PlaceState::Reserved, 0),
                    (_, MemberState::Leaving) => (PlaceState::Leaving, 0),
                    _ => (PlaceState::Waiting, 0),
                };
                let wait = area.departures.estimate(members_ahead + ahead, now.healthy_tick());
                (place.state, place.position) = (state, Some(ahead as u32 + 1));
                place.estimated_wait = wait.filter(|_| !area.rules.paused);
                member
            }
        };
        place.area_id = Some(area.id().clone());
        place.queue_length = Some(area.queue.members.len() as u32);
        place.queue_version = Some(area.queue.version);
        (place.joined_at, place.misses) = (Some(member.joined_at), member.misses);
        place.cooldown_until =
            (member.cooling_until > now.tick).then(|| now.wall_at(member.cooling_until));
        place
    }
}
