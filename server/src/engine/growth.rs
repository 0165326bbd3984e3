//! What an operation would add to the state, for the writer to weigh against its limits.
//!
//! The counts include expired records that are not yet swept, so they are no function of the log,
//! and the engine itself must not act on them.

use hexrank_protocol::{Command, Id};

use super::{CommandCall, Engine};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RecordKind {
    Couriers,
    Areas,
    Offers,
    Counters,
    Holds,
    Leases,
    Keys,
    Sessions,
}

impl RecordKind {
    pub const COUNT: usize = Self::Sessions as usize + 1;
}

impl Engine {
    pub fn count(&self, kind: RecordKind) -> usize {
        let state = &self.state;
        match kind {
            RecordKind::Couriers => state.couriers.len,
            RecordKind::Areas => state.areas.by_key.len(),
            RecordKind::Offers => {
                state.offers.live.len() + state.offers.underway.len() + state.offers.ended.len()
            }
            RecordKind::Counters => state.counters.by_id.len(),
            RecordKind::Holds => state.holds.open.len() + state.holds.ended.len(),
            RecordKind::Leases => state.leases.held.len(),
            RecordKind::Keys => state.retries.keys.len(),
            RecordKind::Sessions => state.retries.sessions.len(),
        }
    }

    /// The records that `command` would add if it succeeded.
    #[inline]
    pub fn growth(&self, command: &Command) -> Option<(RecordKind, usize)> {
        let one = |kind, is_known: bool| (kind, usize::from(!is_known));
        let hold = |hold_id: &Id| one(RecordKind::Holds, self.get_hold(hold_id).is_ok());
        Some(match command {
            Command::PutAreas(it) => {
                let areas = it.areas.iter();
                (RecordKind::Areas, areas.filter(|it| self.area_key(&it.area_id).is_none()).count())
            }
            Command::MakeOffer(_) | Command::ReserveNext(_) => (RecordKind::Offers, 1),
            Command::OfferNearest(it) => (RecordKind::Offers, it.count.unwrap_or(1).into()),
            Command::SetCounter(it) => {
                one(RecordKind::Counters, self.state.counters.by_id.contains_key(&it.counter_id))
            }
            Command::PlaceHold(it) => hold(&it.hold_id),
            Command::ReleaseHold(it) => hold(&it.hold_id),
            Command::AcquireLease(it) => {
                one(RecordKind::Leases, self.state.leases.held.contains_key(&it.name))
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
    pub fn is_repeat(&self, call: &CommandCall) -> bool {
        let is_recalled = call.session_request.is_some_and(|session_request| {
            let session =
                self.state.retries.sessions.get(&session_request.session, self.state.now.tick);
            session.is_some_and(|session| session.recall(&session_request).is_some())
        });
        is_recalled || call.key.as_deref().is_some_and(|key| self.knows_key(key))
    }
}
