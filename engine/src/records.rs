//! How many records the engine holds, for the server's limits and metrics, and freeing old ones.
//!
//! The counts of keys and sessions include expired ones that have not been freed yet. They are therefore no function
//! of the log, and the engine itself must not act on them.

use hexrank_protocol::OfferState;

use crate::{Engine, FleetRecord, Tick};

/// The final states of an offer, in the order of their codes.
pub const OFFER_ENDINGS: [OfferState; 5] = [
    OfferState::Accepted,
    OfferState::Declined,
    OfferState::Cancelled,
    OfferState::Expired,
    OfferState::Withdrawn,
];

/// A kind of record whose number the server limits.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RecordKind {
    /// Known couriers.
    Couriers,
    /// Pickup areas.
    Areas,
    /// Offers that are live, or whose work has not ended.
    Offers,
    /// Capacity counters.
    Counters,
    /// Holds that are held or confirmed.
    Holds,
    /// Leases that are held.
    Leases,
    /// Fences.
    Fences,
    /// Erasures that await their scrub.
    Erasures,
    /// Idempotency keys.
    Keys,
    /// Clients' sessions.
    Sessions,
    /// Fleets, which only the registry has.
    Fleets,
}

impl RecordKind {
    /// The number of kinds.
    pub const COUNT: usize = Self::Fleets as usize + 1;

    /// The growth of a command that creates one record of this kind, unless it exists already.
    pub(crate) fn one_unless(self, exists: bool) -> Growth {
        Some((self, usize::from(!exists)))
    }
}

/// The kind and the number of the records that a command would add, if it can add any.
pub(crate) type Growth = Option<(RecordKind, usize)>;

/// How much is going on in the engine.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// Known couriers.
    pub couriers: usize,
    /// Pickup areas.
    pub areas: usize,
    /// The members of all queues, without their waitlists.
    pub queued: usize,
    /// Offers that have not been answered.
    pub live_offers: usize,
    /// Jobs that are offered or assigned.
    pub open_jobs: usize,
    /// Holds that are held or confirmed.
    pub open_holds: usize,
    /// Whether expiry is frozen.
    pub is_frozen: bool,
    /// Counters and leases.
    pub counters_and_leases: usize,
    /// Fences, including those for one courier.
    pub fences: usize,
    /// Erasures that await their scrub.
    pub pending_erasures: usize,
}

impl Engine {
    /// How many records of this kind take up memory.
    pub fn count(&self, kind: RecordKind) -> usize {
        let state = &self.state;
        match kind {
            RecordKind::Couriers => state.couriers.len,
            RecordKind::Areas => state.areas.by_key.len(),
            RecordKind::Offers => state.offers.live.len() + state.offers.underway.len(),
            RecordKind::Counters => state.counters.by_id.len(),
            RecordKind::Holds => state.holds.open.len(),
            RecordKind::Leases => state.leases.held.len(),
            RecordKind::Fences => state.fences.by_key.len(),
            RecordKind::Erasures => state.erasures.pending.len(),
            RecordKind::Keys => state.retries.keys.len(),
            RecordKind::Sessions => state.retries.sessions.len(),
            RecordKind::Fleets => {
                let has_default =
                    state.fleets.by_name.contains_key(&FleetRecord::of_default().name);
                state.fleets.by_name.len() + usize::from(!has_default)
            }
        }
    }

    /// The figures that the server's metrics show.
    pub fn counts(&self) -> Counts {
        let state = &self.state;
        Counts {
            couriers: state.couriers.len,
            areas: state.areas.by_key.len(),
            queued: state.areas.queued,
            live_offers: state.offers.live.len(),
            open_jobs: state.jobs.open.len(),
            open_holds: state.holds.open.len(),
            is_frozen: self.is_frozen(),
            counters_and_leases: state.counters.by_id.len() + state.leases.held.len(),
            fences: state.fences.by_key.len(),
            pending_erasures: state.erasures.pending.len(),
        }
    }

    /// How many offers have come to each of the [`OFFER_ENDINGS`] since the last call.
    pub fn take_offer_endings(&mut self) -> [u64; OFFER_ENDINGS.len()] {
        std::mem::take(&mut self.offer_endings)
    }

    /// Frees records that have expired by `now`. It looks at `extra` more records of each kind than
    /// are needed to keep up. No outcome depends on when it is called.
    pub fn sweep(&mut self, now: Tick, extra: usize) {
        self.state.sweep(now, extra);
    }
}

impl crate::State {
    pub(crate) fn sweep(&mut self, now: Tick, extra: usize) {
        self.offers.ended.sweep(now, extra);
        self.jobs.ended.sweep(now, extra);
        self.holds.ended.sweep(now, extra);
        self.retries.sessions.sweep(now, extra);
        self.retries.keys.sweep(now, extra);
    }

    /// Puts what is remembered in the order in which it runs out.
    pub(crate) fn sort_remembered(&mut self) {
        self.offers.ended.sort();
        self.jobs.ended.sort();
        self.holds.ended.sort();
        self.retries.sessions.sort();
        self.retries.keys.sort();
    }

    /// Frees every record that has expired, so that no snapshot holds one.
    pub(crate) fn remove_expired(&mut self) {
        let now = self.now.tick;
        self.offers.ended.remove_expired(now);
        self.jobs.ended.remove_expired(now);
        self.holds.ended.remove_expired(now);
        self.retries.sessions.remove_expired(now);
        self.retries.keys.remove_expired(now);
    }
}
