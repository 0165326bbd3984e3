//! Offering to the nearest couriers. The writer searches, and logs whom it found; this decides.

use hexrank_protocol::{Code, Millis, NearestOffers, OfferMade, OfferNearest, Reply, Status};

use super::offers::Terms;
use super::queue::ListKind;
use super::{AreaKey, AreaState, Candidate, Engine, Outcome, SearchResult, refuse};
use crate::clock::{Tick, ticks};
use crate::positions::Slot;

const OUTRUN: &str = "a courier changed after the search";

/// Whether an operation earlier in the same entry changed a candidate. That outcome is not
/// remembered and never reaches the caller: the writer searches again.
pub fn was_outrun(reply: &Reply) -> bool {
    matches!(reply, Reply::Refused(refusal) if refusal.code == Code::Overloaded && refusal.message == OUTRUN)
}

impl Engine {
    /// The members of the `serving` queues who could be reserved at `now`, in the order of their turns.
    pub fn reservable_members<'a>(
        &'a self,
        command: &'a OfferNearest,
        serving: &'a [AreaKey],
        now: Tick,
    ) -> impl Iterator<Item = (Slot, &'a AreaState)> {
        let OfferNearest { filter, exclude, jobs, .. } = command;
        let takes_members = filter.status.is_empty() || filter.status.contains(&Status::Available);
        let areas = serving.iter().filter_map(|key| self.area(*key));
        areas.filter(move |area| takes_members && !area.rules.paused).flat_map(move |area| {
            let free = self.free_members(area, &filter.tags, exclude, now);
            free.filter(|slot| self.can_take(*slot, jobs.len())).map(move |slot| (slot, area))
        })
    }

    /// Whether the courier may be offered this for being near. A member of a serving queue may not:
    /// that would get it past a cooldown, or past those ahead.
    pub fn may_offer_by_distance(
        &self,
        slot: Slot,
        command: &OfferNearest,
        serving: &[AreaKey],
    ) -> bool {
        let seat = self.taken_seat(slot).filter(|taken| taken.list == ListKind::Members);
        let is_held_back = seat.is_some_and(|taken| {
            let rules = self.area(taken.area).map(|area| &area.rules);
            rules.is_some_and(|it| !it.paused && (it.queue_only || serving.contains(&taken.area)))
        });
        self.can_take(slot, command.jobs.len()) && !is_held_back
    }

    /// Whether the command would be refused now, whoever was found for it.
    pub fn refuses_any_candidate(&self, command: &OfferNearest) -> bool {
        self.guard_jobs(&terms(command, self.state.settings.offer_ttl)).is_err()
            || self.check_capacity(&command.capacity).is_err()
    }

    pub(super) fn offer_nearest(
        &mut self,
        command: &OfferNearest,
        SearchResult { serving, candidates }: &SearchResult,
    ) -> Outcome<NearestOffers> {
        let head = self.reservable_members(command, serving, self.state.now.tick).next();
        let life = head.map_or(self.state.settings.offer_ttl, |(_, area)| area.rules.reservation);
        let head = head.map(|(slot, area)| (slot, area.definition.area_id.clone()));
        let terms = terms(command, life);
        self.guard_jobs(&terms)?;

        let unchanged = |candidate: &Candidate| {
            let slot = self.find_courier(&candidate.courier_id).ok()?;
            let is_same = self.packed_status(slot).version() == candidate.version;
            (is_same && self.may_offer_by_distance(slot, command, serving)).then_some(slot)
        };
        let nearest: Option<Vec<Slot>> = candidates.iter().map(unchanged).collect();
        let first_id = match (&head, &candidates[..], nearest) {
            (Some((slot, area_id)), [found], _) if found.courier_id == self.courier_id(*slot) => {
                self.reserve(*slot, &terms, area_id)?.offer_id
            }
            (None, [], _) => {
                let message = format!("nobody within {} m can take the offer", command.radius_m);
                return refuse(Code::NobodyFree, message);
            }
            (None, [first, ..], Some(slots)) if !first.is_from_queue => {
                self.open_offers(&slots, &terms, None)?.start
            }
            _ => return refuse(Code::Overloaded, OUTRUN.to_owned()),
        };

        let mut made = (first_id..).zip(candidates).map(|(offer_id, to)| {
            OfferMade::builder()
                .offer_id(offer_id)
                .courier_id(&to.courier_id)
                .maybe_distance_m(to.distance_m)
                .build()
        });
        let (nearest, now) = (made.next().expect("there is a candidate"), self.state.now);
        Ok(NearestOffers::builder()
            .nearest(nearest)
            .others(made.collect())
            .maybe_area_id(head.map(|(_, area_id)| area_id))
            .expires_at(now.wall_at(now.tick + ticks(terms.ttl)))
            .build())
    }

    /// Whether the guard would let this courier be offered so many jobs.
    fn can_take(&self, slot: Slot, jobs: usize) -> bool {
        let packed_status = self.packed_status(slot);
        packed_status.has_room() && !packed_status.is_blocked() && self.room_for_jobs(slot) >= jobs
    }
}

fn terms(command: &OfferNearest, default_ttl: Millis) -> Terms<'_> {
    let OfferNearest { jobs, ttl, lease, capacity, .. } = command;
    let ttl = ttl.unwrap_or(default_ttl);
    Terms { jobs, ttl, expected_version: None, lease: lease.as_ref(), capacity }
}
