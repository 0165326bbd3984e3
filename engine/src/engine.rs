//! The state, and the steps by which a log entry changes it.

use std::collections::BTreeSet;
use std::sync::Arc;

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{Actor, Cause, Id, PingRefusal, Timestamp};

use crate::capacity::{Counters, Holds};
use crate::couriers::Couriers;
use crate::erasure::Erasures;
use crate::fences::{FenceKeys, Fences};
use crate::freeze::Freeze;
use crate::leases::Leases;
use crate::offers::{Jobs, Offers};
use crate::queues::{Areas, KeptPlaces};
use crate::registry::fleets::Fleets;
use crate::retries::Retries;
use crate::storage::Format;
use crate::{
    AreaKey, Audit, AuditedEvent, CourierIds, FenceKey, FleetChange, Input, Now, Outcome,
    RecentEvents, Scrubber, Settings, Slot, Tick,
};

/// Everything that has been decided in one fleet, or in the registry. Its collections share structure, so a clone is cheap, and a
/// snapshot is written from a clone while the engine goes on.
#[derive(Clone, Default, Codec)]
pub struct State {
    /// The time of the last log entry.
    pub now: Now,
    /// This engine's time minus the server's. It is 0 unless the fleet came from another server.
    pub tick_offset: Tick,
    /// The format of the last log entry, in which snapshots are written too.
    #[codec(skip)]
    pub(crate) format: Format,
    /// The latest time at which the server may have failed to hear pings: that of the last entry which
    /// was a start, or in which [`Now::excused`] rose.
    pub(crate) troubled_at: Tick,
    pub(crate) freeze: Option<Freeze>,
    pub(crate) settings: Settings,
    pub(crate) couriers: Couriers,
    pub(crate) areas: Areas,
    pub(crate) offers: Offers,
    pub(crate) jobs: Jobs,
    pub(crate) counters: Counters,
    pub(crate) holds: Holds,
    pub(crate) leases: Leases,
    pub(crate) retries: Retries,
    pub(crate) recent_events: RecentEvents,
    pub(crate) fleets: Fleets,
    pub(crate) audit: Audit,
    pub(crate) fences: Fences,
    pub(crate) erasures: Erasures,
}

impl State {
    /// A state that holds nothing, in the newest format, at the time of `now`.
    pub fn empty_at(now: Now) -> Self {
        Self { now: Now { excused: 0, ..now }, format: Format::NEWEST, ..Self::default() }
    }
}

/// The state machine.
pub struct Engine {
    pub(crate) state: State,
    pub(crate) courier_ids: Arc<dyn CourierIds>,
    /// Every pending deadline. It follows from the state, so it is not stored.
    pub(crate) timers: BTreeSet<(Tick, Timer)>,
    pub(crate) fence_keys: FenceKeys,
    /// These deadlines are not among the timers, since the server's trouble puts them off.
    pub(crate) kept_places: KeptPlaces,
    /// The time that the current input's events get.
    pub(crate) event_time: Timestamp,
    /// Who causes the current input's events.
    pub(crate) actor: Actor,
    /// The name of the token behind the current input.
    pub(crate) token: Option<Id>,
    changes: Vec<Change>,
    pub(crate) fleet_changes: Vec<FleetChange>,
    pub(crate) audited: Vec<AuditedEvent>,
    pub(crate) scrubs: Vec<Scrubber>,
    /// The slot to try before a courier's id is looked up. It changes no outcome.
    pub(crate) likely_slot: Option<Slot>,
    pub(crate) offer_endings: [u64; crate::OFFER_ENDINGS.len()],
}

/// What ends at a deadline.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    Offer(u64),
    Hold(Id),
    Lease(Id),
    Block(Id),
    Pass { courier_id: Id, area_id: Id },
    Freeze,
    Fence(FenceKey),
}

/// A part of the state that lock-free readers can see, and that has changed.
#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    /// One courier's status, profile or place.
    Courier(Slot),
    /// Something that may concern every courier.
    AllCouriers,
    /// The queue of the area with this id.
    Queue(Id),
    /// An area's outline or rules, or whether it exists.
    Area(AreaKey),
    /// The counter with this id.
    Counter(Id),
    /// The names that the bits of couriers' tags stand for.
    TagNames,
    /// Whether the fence with this key exists.
    Fence(FenceKey),
    /// One courier's own fences, or the fences that it is in.
    FencesOf(Slot),
    /// The content of events that have been published already.
    KeptEvents,
    /// A member has missed a reservation. No reader needs this, but the recording does.
    Miss(Slot),
}

/// What became of an [`Input`].
pub enum Applied {
    /// It was taken, and it is not a command.
    Done,
    /// It is a ping's report, and it was refused.
    PingRefused(PingRefusal),
    /// It is a command, and this is what its caller is told.
    Command(Outcome),
    /// It is an offer to the nearest, and an earlier input of the same entry changed a courier that
    /// the search had found. Nothing was done or remembered, and the server must search again.
    SearchOutdated,
}

impl Engine {
    /// Goes on from `state`, all of whose couriers must be in `courier_ids`.
    pub fn new(state: State, courier_ids: Arc<dyn CourierIds>) -> Self {
        let timers = (state.offers.timers())
            .chain(state.holds.timers())
            .chain(state.leases.timers())
            .chain(state.fences.timers())
            .chain(state.couriers.timers(&*courier_ids))
            .chain(state.freeze.as_ref().and_then(Freeze::timer))
            .collect();
        let (event_time, actor) = (state.now.wall, Actor::Server);
        let (token, changes, fleet_changes, audited, scrubs, likely_slot) = Default::default();
        let mut engine = Self {
            offer_endings: Default::default(),
            fence_keys: state.fences.keys(),
            kept_places: state.couriers.kept_places(&*courier_ids),
            state,
            courier_ids,
            timers,
            event_time,
            actor,
            token,
            changes,
            fleet_changes,
            audited,
            scrubs,
            likely_slot,
        };
        engine.find_slots_of_work();
        engine
    }

    /// The state as it stands.
    #[inline]
    pub fn state(&self) -> &State {
        &self.state
    }

    /// When the next offer, hold, lease, block, pass, fence, freeze, kept place or entry of the audit runs out.
    #[inline]
    pub fn next_deadline(&self) -> Option<Tick> {
        let first = self.timers.first().map(|(deadline, _)| *deadline);
        first.into_iter().chain(self.audit_deadline()).chain(self.kept_place_deadline()).min()
    }

    /// Whether something has run out by `now`, so that an entry must be logged to end it.
    #[inline]
    pub fn is_timer_due(&self, now: Now) -> bool {
        self.next_deadline().is_some_and(|deadline| deadline <= now.tick)
    }

    /// Moves time on to that of a new log entry. Whatever has run out by then ends before the
    /// entry's inputs are applied, so none of them can use it.
    pub fn begin_entry(&mut self, format: Format, now: Now) {
        if now.excused > self.state.now.excused {
            self.state.troubled_at = now.tick;
        }
        (self.state.now, self.state.format) = (now, format.max(self.state.format));
        self.expire_audit();
        while self.timers.first().is_some_and(|(deadline, _)| *deadline <= now.tick) {
            let (deadline, timer) = self.timers.pop_first().expect("it is there");
            (self.event_time, self.actor) = (now.wall_at(deadline), Actor::Server);
            match timer {
                Timer::Offer(offer_id) => self.expire_offer(offer_id),
                Timer::Hold(hold_id) => self.expire_hold(&hold_id),
                Timer::Lease(name) => self.expire_lease(&name),
                Timer::Block(courier_id) => self.expire_block(&courier_id),
                Timer::Pass { courier_id, area_id } => self.expire_pass(&courier_id, &area_id),
                Timer::Freeze => self.thaw(),
                Timer::Fence(key) => self.end_fence(key, Cause::Expired),
            }
        }
        self.end_kept_places();
    }

    /// Applies the next input of the entry that has been begun.
    pub fn apply(&mut self, input: &Input) -> Applied {
        (self.event_time, self.actor) = (self.state.now.wall, Actor::Server);
        match input {
            Input::Start(settings) => self.start(settings),
            Input::Settings(settings) => self.change_settings(settings),
            Input::NodeChange(change) => self.record_node_change(change),
            Input::Report(report) => {
                self.token.clone_from(&report.token);
                return self
                    .apply_report(report)
                    .map_or_else(Applied::PingRefused, |()| Applied::Done);
            }
            Input::Silence(silence) => self.apply_silence(silence),
            Input::Forget(courier_id) => self.forget(courier_id),
            Input::Scrub(through) => self.scrub(*through),
            Input::Outage(is_on) => self.set_outage(*is_on),
            Input::Call(call) => {
                self.token.clone_from(&call.token);
                return self.execute_once(call).map_or(Applied::SearchOutdated, Applied::Command);
            }
        }
        Applied::Done
    }

    /// Whether the latest changes come from a ping.
    #[inline]
    pub fn is_applying_ping(&self) -> bool {
        matches!(self.actor, Actor::Ping { .. })
    }

    /// What has changed since the changes were last taken.
    #[inline]
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// Hands over what has changed since the last call, in the order of the changes. `into` must be
    /// empty; its memory is used for the next ones.
    #[inline]
    pub fn take_changes(&mut self, into: &mut Vec<Change>) {
        std::mem::swap(&mut self.changes, into);
    }

    /// Counts everything as changed, for readers who have seen none of it.
    pub fn change_everything(&mut self) {
        self.changes = (self.state.areas.changes())
            .chain(self.state.counters.by_id.keys().cloned().map(Change::Counter))
            .chain([Change::TagNames, Change::AllCouriers, Change::KeptEvents])
            .chain(self.fence_changes())
            .collect();
    }

    #[inline]
    pub(crate) fn note_change(&mut self, change: Change) {
        if self.changes.last() != Some(&change) {
            self.changes.push(change);
        }
    }

    /// Names an operator as the cause of the current command's events.
    pub(crate) fn attribute_to(&mut self, author: &Id, reason: &str) {
        self.actor = Actor::Operator { author: author.clone(), note: reason.to_owned() };
    }

    fn start(&mut self, settings: &Settings) {
        self.state.troubled_at = self.state.now.tick;
        self.change_settings(settings);
    }

    fn change_settings(&mut self, settings: &Settings) {
        self.release_unused_tags();
        // The leader has all of its settings, and must act on no more than the other nodes can read.
        let settings = self.state.format.as_logged(settings);
        if self.state.settings != settings {
            self.state.settings = settings;
            self.apply_area_defaults();
            self.note_change(Change::AllCouriers);
        }
    }
}
