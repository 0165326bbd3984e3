//! Finds the couriers for an offer to the nearest.
//!
//! The search runs on the writer, just before the command is logged. Callers racing for the same
//! couriers are then dealt different ones in a single round, where searching on their own threads
//! would have them all pick the same few.

use foldhash::HashSet;
use hexrank_protocol::{Id, OfferNearest};

use crate::clock::Now;
use crate::engine::{Candidate, Engine};
use crate::node::Node;
use crate::positions::Slot;
use crate::positions::search::{Criteria, Found};
use crate::sphere::{Haversine, Point};

#[derive(Default)]
pub struct Scout {
    /// The couriers dealt out in this round.
    dealt: HashSet<Slot>,
}

impl Scout {
    pub fn begin_round(&mut self) {
        self.dealt.clear();
    }

    /// `None` if the answer must wait for the next round: too few are left, and one who was dealt
    /// to another caller may turn out to be free after all, or `more_may_come`.
    pub fn find(
        &mut self,
        command: &OfferNearest,
        engine: &Engine,
        node: &Node,
        now: Now,
        more_may_come: bool,
    ) -> Option<Vec<(Slot, Candidate)>> {
        let from = Point::new(command.lat, command.lng).expect("the command has been checked");
        let criteria =
            Criteria::new(&command.filter, engine.tag_names(), now.tick, node.position_ttl());
        let (count, mut met_dealt) = (command.count.unwrap_or(1).into(), false);
        // One that will be refused anyway takes nobody from the others, and need not wait for them.
        let competes = !engine.is_doomed(command);
        let is_wanted = |slot, id: &Id| {
            let is_fit = engine.can_take(slot, command.jobs.len()) && !command.exclude.contains(id);
            let is_dealt = competes && is_fit && self.dealt.contains(&slot);
            met_dealt |= is_dealt;
            is_fit && !is_dealt
        };
        let found = node.fleet.nearest(
            from,
            Haversine::from_metres(command.radius_m),
            count,
            &criteria,
            is_wanted,
        );
        if found.len() < count && (met_dealt || more_may_come) {
            return None;
        }
        self.dealt.extend(found.iter().filter(|_| competes).map(|found| found.courier.slot));
        let candidate = |Found { distance, courier }| {
            let version = courier.standing.version();
            (
                courier.slot,
                Candidate { courier_id: courier.id, version, distance_m: distance.metres() },
            )
        };
        Some(found.into_iter().map(candidate).collect())
    }
}
