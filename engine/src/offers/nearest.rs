//! Offering to the nearest couriers. The engine knows no positions, so the server searches, and logs
//! whom it found together with the command. The engine then checks that those couriers are unchanged.

use std::borrow::Borrow;
use std::sync::Arc;

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{Code, Id, Millis, NearestOffers, OfferMade, OfferNearest, Refusal, Status};

use super::{OfferOutcome, Terms};
use crate::checks::{self, CheckContext, MAX_LIST_LEN, invalid};
use crate::commands::{Definition, Failure, Target};
use crate::{AreaKey, AreaState, Engine, ListKind, Outcome, RecordKind, Result, Role, Slot, Tick};

/// The most couriers who are offered the same jobs at once. Each is kept from other offers meanwhile.
const MAX_COUNT: u8 = 16;

pub(crate) const OFFER_NEAREST: Definition<OfferToCandidates, NearestOffersOutcome, NotOffered> =
    Definition {
        role: Role::Dispatch,
        check: |command, context| check(&command.request, context),
        target: |_| Target::Nobody,
        growth: |_, command| Some((RecordKind::Offers, command.request.count.unwrap_or(1).into())),
        effect: Engine::offer_nearest,
    };

fn check(request: &OfferNearest, context: &CheckContext) -> Result<()> {
    if request.count.is_some_and(|count| !(1..=MAX_COUNT).contains(&count)) {
        return Err(invalid(format!("count must be from 1 to {MAX_COUNT}")));
    }
    (context.check_point)(request.lat, request.lng)?;
    checks::radius(request.radius_m).and(checks::filter(&request.filter))?;
    checks::jobs(&request.jobs, context).and(checks::payload(request.payload.as_deref()))?;
    checks::ttl(request.ttl).and(checks::amounts(&request.capacity))?;
    checks::at_most("exclude", request.exclude.len(), MAX_LIST_LEN)
}

/// An offer to the nearest, as the log holds it.
#[derive(Debug, Clone, Codec)]
pub struct OfferToCandidates {
    /// What the caller sent.
    pub request: OfferNearest,
    /// What the server found just before it logged the command.
    pub found: SearchResult,
}

/// What the server found out from positions for an offer to the nearest.
#[derive(Debug, Clone, Default, Codec)]
pub struct SearchResult {
    /// The areas whose queues serve the pickup, best first.
    pub serving: Vec<AreaKey>,
    /// The first free member of one of those queues, or else the nearest couriers.
    pub candidates: Vec<Candidate>,
}

/// A courier whom the search found.
#[derive(Debug, Clone, Codec)]
pub struct Candidate {
    /// The courier's id.
    pub courier_id: Id,
    /// The courier's version then. While that is unchanged, the courier still matches the filter.
    pub version: u64,
    /// How far the courier was from the pickup, if it had a position.
    pub distance_m: Option<f64>,
    /// Whether the courier was chosen for its place in a queue, and not for its distance.
    pub is_from_queue: bool,
}

impl From<OfferNearest> for Box<OfferToCandidates> {
    fn from(request: OfferNearest) -> Self {
        Self::new(OfferToCandidates { request, found: SearchResult::default() })
    }
}

impl Borrow<OfferNearest> for Box<OfferToCandidates> {
    fn borrow(&self) -> &OfferNearest {
        &self.request
    }
}

/// The offers that went to the nearest couriers. Their ids follow that of the first.
#[derive(Debug, Clone, Codec)]
pub struct NearestOffersOutcome {
    first: OfferOutcome,
    distance_m: Option<f64>,
    others: Option<Arc<Vec<Candidate>>>,
}

impl From<NearestOffersOutcome> for NearestOffers {
    fn from(NearestOffersOutcome { first, distance_m, others }: NearestOffersOutcome) -> Self {
        let made = |offer_id, courier_id: &Id, distance_m| {
            OfferMade::builder()
                .offer_id(offer_id)
                .courier_id(courier_id)
                .maybe_distance_m(distance_m)
                .build()
        };
        let others = (first.offer_id + 1..).zip(others.iter().flat_map(|others| others.iter()));
        Self::builder()
            .nearest(made(first.offer_id, &first.offer.courier_id, distance_m))
            .others(
                others.map(|(id, other)| made(id, &other.courier_id, other.distance_m)).collect(),
            )
            .maybe_area_id(first.offer.area_id.clone())
            .expires_at(first.expires_at)
            .build()
    }
}

/// An earlier input of the same entry has changed what the search would find.
pub(crate) struct SearchOutdated;

/// Why an offer to the nearest was not made.
pub(crate) enum NotOffered {
    Refused(Refusal),
    SearchOutdated,
}

impl From<Refusal> for NotOffered {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl Failure for NotOffered {
    fn into_outcome(self) -> Result<Outcome, SearchOutdated> {
        match self {
            Self::Refused(refusal) => Ok(refusal.into()),
            Self::SearchOutdated => Err(SearchOutdated),
        }
    }
}

impl Engine {
    /// The members of the `serving` queues who could be reserved at `now`, from the head on.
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
            let free = self.free_members(area, filter, exclude, now);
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
        let location =
            self.queue_location(slot).filter(|location| location.list == ListKind::Members);
        let is_held_back = location.is_some_and(|location| {
            let rules = self.area(location.area).map(|area| &area.rules);
            rules.is_some_and(|rules| {
                !rules.paused && (rules.queue_only || serving.contains(&location.area))
            })
        });
        self.can_take(slot, command.jobs.len()) && !is_held_back
    }

    /// Whether the command would be refused now, whoever was found for it.
    pub fn refuses_any_candidate(&self, command: &OfferNearest) -> bool {
        self.check_jobs_and_lease(&terms(command, self.state.settings.offer_ttl)).is_err()
            || self.check_capacity(&command.capacity).is_err()
    }

    fn offer_nearest(
        &mut self,
        logged: &OfferToCandidates,
    ) -> Result<NearestOffersOutcome, NotOffered> {
        let OfferToCandidates { request: command, found: SearchResult { serving, candidates } } =
            logged;
        let head = self.reservable_members(command, serving, self.state.now.tick).next();
        let life = head.map_or(self.state.settings.offer_ttl, |(_, area)| area.rules.reservation);
        let head = head.map(|(slot, area)| (slot, area.id().clone()));
        let terms = terms(command, life);
        self.check_jobs_and_lease(&terms)?;

        let unchanged = |candidate: &Candidate| {
            let slot = self.find_courier(&candidate.courier_id).ok()?;
            let is_same = self.packed_status(slot).version() == candidate.version;
            (is_same && self.may_offer_by_distance(slot, command, serving)).then_some(slot)
        };
        let nearest: Option<Vec<Slot>> = candidates.iter().map(unchanged).collect();
        let first = match (&head, &candidates[..], nearest) {
            (Some((slot, area_id)), [found], _) if found.courier_id == self.courier_id(*slot) => {
                self.reserve(*slot, &terms, area_id)?
            }
            (None, [], _) => {
                let message = format!("nobody within {} m can take the offer", command.radius_m);
                return Err(Refusal::new(Code::NobodyFree, message).into());
            }
            (None, [first, ..], Some(slots)) if !first.is_from_queue => {
                self.create_offers(&slots, &terms, None)?
            }
            _ => return Err(NotOffered::SearchOutdated),
        };

        let others = &candidates[1..];
        Ok(NearestOffersOutcome {
            first,
            distance_m: candidates[0].distance_m,
            others: (!others.is_empty()).then(|| Arc::new(others.to_vec())),
        })
    }

    /// Whether the courier could be offered so many jobs now.
    #[inline]
    fn can_take(&self, slot: Slot, jobs: usize) -> bool {
        let packed = self.packed_status(slot);
        packed.has_room() && !packed.is_blocked() && self.room_for_jobs(slot) >= jobs
    }
}

fn terms(command: &OfferNearest, default_ttl: Millis) -> Terms<'_> {
    let OfferNearest { jobs, ttl, lease, capacity, payload, .. } = command;
    let (ttl, payload) = (ttl.unwrap_or(default_ttl), payload.as_deref());
    Terms { jobs, ttl, expected_version: None, lease: lease.as_ref(), capacity, payload }
}
