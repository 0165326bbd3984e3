//! Finds the couriers for an offer to the nearest.
//!
//! The search runs on the writer, just before the command is logged. Callers who race for the same
//! couriers then get different ones in a single round, whereas on their own threads they would all
//! pick the same few.

use std::cell::Cell;

use foldhash::HashSet;
use hexrank_engine::{Candidate, Engine, Now, SearchResult, Slot};
use hexrank_protocol::OfferNearest;

use crate::node::Fleet;
use crate::positions::nearest::Neighbour;
use crate::positions::search::Criteria;
use crate::sphere::{Haversine, Origin, Point};

#[derive(Default)]
pub struct CandidateSearch {
    /// The couriers that earlier commands of this round have been given.
    chosen: HashSet<Slot>,
}

impl CandidateSearch {
    pub fn begin_round(&mut self) {
        self.chosen.clear();
    }

    /// Returns what to log, and the candidates' slots. Returns `None` to wait for the next round if
    /// too few were found, and either `more_may_come` or a courier who was chosen for another
    /// command may turn out to be free.
    pub fn find(
        &mut self,
        command: &OfferNearest,
        engine: &Engine,
        fleet: &Fleet,
        now: Now,
        more_may_come: bool,
    ) -> Option<(SearchResult, Vec<Slot>)> {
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
                let criteria = Criteria::new(
                    &command.filter,
                    engine.tag_names(),
                    now.tick,
                    fleet.position_ttl,
                );
                let excluded: HashSet<Slot> =
                    command.exclude.iter().filter_map(|id| fleet.positions.find(id)).collect();
                let is_wanted = |slot| {
                    engine.may_offer_by_distance(slot, command, &serving)
                        && !excluded.contains(&slot)
                        && is_unchosen(slot)
                };
                let radius = Haversine::from_metres(command.radius_m);
                let count = command.count.unwrap_or(1).into();
                let found = fleet.positions.nearest(from, radius, count, &criteria, is_wanted);
                if found.len() < count && (met_chosen.get() || more_may_come) {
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
