//! Offering to the nearest couriers. The writer searches, and logs whom it found; this decides.

use hexrank_protocol::{Code, NearestOffers, OfferMade, OfferNearest, Reply};

use super::offers::Terms;
use super::{Candidate, Engine, Outcome, refuse};
use crate::clock::ticks;
use crate::positions::Slot;

const OUTRUN: &str = "a courier changed after the search";

/// Whether an operation earlier in the same entry changed a candidate. That outcome is not
/// remembered and never reaches the caller: the writer searches again.
pub fn was_outrun(reply: &Reply) -> bool {
    matches!(reply, Reply::Refused(refusal) if refusal.code == Code::Overloaded && refusal.message == OUTRUN)
}

impl Engine {
    /// Whether the guard would let this courier be offered so many jobs.
    pub fn can_take(&self, slot: Slot, jobs: usize) -> bool {
        let standing = self.standing(slot);
        standing.has_room() && !standing.is_blocked() && self.room_for_jobs(slot) >= jobs
    }

    /// Whether the command would be refused now, whoever was found for it.
    pub fn is_doomed(&self, command: &OfferNearest) -> bool {
        self.guard_jobs(&self.terms(command)).is_err()
            || self.check_capacity(&command.capacity).is_err()
    }

    fn terms<'a>(&self, command: &'a OfferNearest) -> Terms<'a> {
        let OfferNearest { jobs, ttl, lease, capacity, .. } = command;
        let ttl = ttl.unwrap_or(self.state.settings.offer_ttl);
        Terms { jobs, ttl, expected_version: None, lease: lease.as_ref(), capacity }
    }

    pub(super) fn offer_nearest(
        &mut self,
        command: &OfferNearest,
        candidates: &[Candidate],
    ) -> Outcome<NearestOffers> {
        let (terms, radius_m) = (self.terms(command), command.radius_m);
        let Terms { jobs, ttl, .. } = terms;
        self.guard_jobs(&terms)?;
        if candidates.is_empty() {
            return refuse(
                Code::NobodyFree,
                format!("nobody within {radius_m} m can take the offer"),
            );
        }
        let unchanged = |candidate: &Candidate| {
            let slot = self.find_courier(&candidate.courier_id).ok()?;
            (self.standing(slot).version() == candidate.version && self.can_take(slot, jobs.len()))
                .then_some(slot)
        };

        let Some(slots) = candidates.iter().map(unchanged).collect::<Option<Vec<Slot>>>() else {
            return refuse(Code::Overloaded, OUTRUN.to_owned());
        };

        let mut made =
            self.open_offers(&slots, &terms, None)?.zip(candidates).map(|(offer_id, to)| {
                OfferMade::builder()
                    .offer_id(offer_id)
                    .courier_id(&to.courier_id)
                    .distance_m(to.distance_m)
                    .build()
            });
        let (nearest, now) = (made.next().expect("there is a candidate"), self.state.now);
        let expires_at = now.wall_at(now.tick + ticks(ttl));
        Ok(NearestOffers::builder()
            .nearest(nearest)
            .others(made.collect())
            .expires_at(expires_at)
            .build())
    }
}
