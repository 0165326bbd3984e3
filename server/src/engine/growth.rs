//! What an operation would add to the state, for the writer to weigh against its limits.
//!
//! The counts include expired records that are not yet swept, so they are no function of the log,
//! and the engine itself must not act on them.

use hexrank_protocol::{Command, Id};

use super::{Call, Engine};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Couriers,
    Areas,
    Offers,
    Counters,
    Holds,
    Leases,
    Keys,
    Sessions,
}

impl Kind {
    pub const COUNT: usize = Self::Sessions as usize + 1;
}

impl Engine {
    pub fn count(&self, kind: Kind) -> usize {
        let state = &self.state;
        match kind {
            Kind::Couriers => state.couriers.len,
            Kind::Areas => state.areas.by_key.len(),
            Kind::Offers => {
                state.offers.live.len() + state.offers.underway.len() + state.offers.ended.len()
            }
            Kind::Counters => state.counters.by_id.len(),
            Kind::Holds => state.holds.open.len() + state.holds.ended.len(),
            Kind::Leases => state.leases.held.len(),
            Kind::Keys => state.retries.keys.len(),
            Kind::Sessions => state.retries.sessions.len(),
        }
    }

    /// The records that `command` would add if it succeeded.
    #[inline]
    pub fn growth(&self, command: &Command) -> Option<(Kind, usize)> {
        let one = |kind, is_known: bool| (kind, usize::from(!is_known));
        let hold = |hold_id: &Id| one(Kind::Holds, self.get_hold(hold_id).is_ok());
        Some(match command {
            Command::PutAreas(it) => {
                let areas = it.areas.iter();
                (Kind::Areas, areas.filter(|it| self.area_key(&it.area_id).is_none()).count())
            }
            Command::MakeOffer(_) | Command::ReserveNext(_) => (Kind::Offers, 1),
            Command::OfferNearest(it) => (Kind::Offers, it.count.unwrap_or(1).into()),
            Command::SetCounter(it) => {
                one(Kind::Counters, self.state.counters.by_id.contains_key(&it.counter_id))
            }
            Command::PlaceHold(it) => hold(&it.hold_id),
            Command::ReleaseHold(it) => hold(&it.hold_id),
            Command::AcquireLease(it) => {
                one(Kind::Leases, self.state.leases.held.contains_key(&it.name))
            }
            _ => return None,
        })
    }

    pub fn knows_session(&self, session: u128) -> bool {
        self.state.retries.sessions.get(&session, self.state.now.tick).is_some()
    }

    pub fn knows_key(&self, key: &str) -> bool {
        self.state.retries.keys.get(&key.into(), self.state.now.tick).is_some()
    }

    /// Whether the call would get an earlier outcome, and add nothing.
    pub fn is_repeat(&self, call: &Call) -> bool {
        let is_recalled = call.attempt.is_some_and(|attempt| {
            let session = self.state.retries.sessions.get(&attempt.session, self.state.now.tick);
            session.is_some_and(|session| session.recall(&attempt).is_some())
        });
        is_recalled || call.key.as_deref().is_some_and(|key| self.knows_key(key))
    }
}
