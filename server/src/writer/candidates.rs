//! Finds the couriers for an offer to the nearest.
//!
//! The search runs on the writer, just before the command is logged. Callers who race for the same
//! couriers then get different ones in a single round, whereas on their own threads they would all
//! pick the same few.

use std::cell::Cell;
use std::num::NonZeroU32;

use foldhash::HashSet;
use hexrank_engine::{Candidate, Change, Engine, Now, SearchResult, Slot};
use hexrank_protocol::OfferNearest;

use super::sliced_search::SlicedSearch;
use crate::handoff::SearchStage;
use crate::node::Fleet;
use crate::positions::budget::Budget;
use crate::positions::search::Criteria;
use crate::positions::search::nearest::{NearestQuery, Neighbour};
use crate::sphere::{Haversine, Origin, Point};

/// A search that needs more steps than this, about a millisecond's worth, goes on in slices.
const QUICK_STEPS: u32 = 16_384;
/// Nearly every search takes fewer steps than this.
const USUAL_STEPS: u32 = 512;
/// Once a round's searches have taken this many steps beyond the usual, the others wait for the next.
const EXTRA_STEPS_PER_ROUND: u32 = 8192;

#[derive(Default)]
pub struct CandidateSearch {
    /// The couriers that earlier commands of this round have been given.
    chosen: HashSet<Slot>,
    extra_steps: u32,
    /// The one search that is going on in slices, and its number. Others wait for it to end.
    sliced: Option<(NonZeroU32, SlicedSearch)>,
    has_searched_a_slice: bool,
    sliced_searches: u32,
}

impl CandidateSearch {
    pub fn begin_round(&mut self) {
        self.chosen.clear();
        self.extra_steps = 0;
        if !std::mem::take(&mut self.has_searched_a_slice) {
            self.sliced = None;
        }
    }

    /// Must be told of every change that the engine makes.
    #[inline]
    pub fn note(&mut self, change: &Change) {
        if let Some((_, search)) = &mut self.sliced {
            search.note(change);
        }
    }

    /// Returns what to log, and the candidates' slots. Returns `None` to wait for the next round.
    /// That is if the search is long, or if too few were found and either `more_may_come` or a
    /// courier who was chosen for another command may turn out to be free.
    pub fn find(
        &mut self,
        command: &OfferNearest,
        stage: &mut SearchStage,
        (engine, fleet): (&Engine, &Fleet),
        now: Now,
        more_may_come: bool,
    ) -> Option<(SearchResult, Vec<Slot>)> {
        let must_wait = match stage.sliced_as {
            Some(_) => self.has_searched_a_slice,
            None => self.extra_steps >= EXTRA_STEPS_PER_ROUND,
        };
        if must_wait {
            return None;
        }
        let from = Point::new(command.lat, command.lng).expect("the command has been checked");
        let serving = fleet.published.areas.load().serving(from);
        // A command that will be refused anyway takes no courier from the others, and need not wait
        // for them.
        let (competes, met_chosen) = (!engine.refuses_any_candidate(command), Cell::new(false));
        let is_unchosen = |slot| {
            let is_chosen = competes && self.chosen.contains(&slot);
            met_chosen.update(|met| met | is_chosen);
            !is_chosen
        };

        let mut reservable_members =
            engine.reservable_members(command, &serving, now.tick).map(|(slot, _)| slot);
        let found: Vec<(Slot, Candidate)> = match reservable_members.find(|slot| is_unchosen(*slot))
        {
            Some(slot) => vec![(slot, queue_candidate(fleet, slot, from))],
            None => {
                let sliced = stage.sliced_as.map(|number| {
                    self.has_searched_a_slice = true;
                    self.sliced.take_if(|(going_on, search)| {
                        (*going_on, &search.serving) != (number, &serving)
                    });
                    let begin = || (number, SlicedSearch::new(now.tick, serving.clone()));
                    &mut self.sliced.get_or_insert_with(begin).1
                });
                let began_at = sliced.as_ref().map_or(now.tick, |search| search.began_at);
                let criteria = Criteria::new(
                    &command.filter,
                    engine.tag_names(),
                    began_at,
                    fleet.position_ttl(),
                );
                let excluded: HashSet<Slot> =
                    command.exclude.iter().filter_map(|id| fleet.positions.find(id)).collect();
                let is_eligible = |slot| {
                    engine.may_offer_by_distance(slot, command, &serving)
                        && !excluded.contains(&slot)
                };
                let query = NearestQuery {
                    origin: Origin::new(from),
                    radius: Haversine::from_metres(command.radius_m),
                    limit: command.count.unwrap_or(1).into(),
                    criteria: &criteria.with_room_for(command.jobs.len().max(1)),
                };
                let found = if let Some(search) = sliced {
                    search.advance(&fleet.positions, query, is_eligible, is_unchosen)?
                } else {
                    let mut budget = Budget::of(QUICK_STEPS);
                    let is_wanted = |slot| is_eligible(slot) && is_unchosen(slot);
                    let found = fleet.positions.nearest(query, &mut budget, is_wanted);
                    self.extra_steps += (QUICK_STEPS - USUAL_STEPS).saturating_sub(budget.left());
                    if found.is_err() {
                        self.sliced_searches = self.sliced_searches.wrapping_add(1);
                        stage.sliced_as = NonZeroU32::new(self.sliced_searches);
                    }
                    found.ok()?
                };
                if found.len() < query.limit
                    && (met_chosen.get() || (more_may_come && !stage.has_waited))
                {
                    stage.has_waited = true;
                    return None;
                }
                found.into_iter().map(neighbour).collect()
            }
        };
        drop(reservable_members);
        let (slots, candidates): (Vec<Slot>, _) = found.into_iter().unzip();
        self.chosen.extend(slots.iter().filter(|_| competes));
        Some((SearchResult { serving, candidates }, slots))
    }
}

fn queue_candidate(fleet: &Fleet, slot: Slot, from: Point) -> Candidate {
    let courier = fleet.positions.lock(slot);
    let distance = courier.record.fix().map(|fix| Origin::new(from).distance_to(fix.point));
    Candidate {
        courier_id: courier.id().expect("a member keeps its slot"),
        version: courier.record.packed_status().version(),
        distance_m: distance.map(Haversine::metres),
        is_from_queue: true,
    }
}

fn neighbour(Neighbour { distance, courier }: Neighbour) -> (Slot, Candidate) {
    let (version, distance_m) = (courier.packed_status.version(), Some(distance.metres()));
    (courier.slot, Candidate { courier_id: courier.id, version, distance_m, is_from_queue: false })
}
