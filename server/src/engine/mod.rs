//! The state machine that makes every decision.
//!
//! It takes logged operations in order and returns their outcomes. The same log must always give
//! the same state, so nothing here may consult a clock, a position or chance, compute with floats,
//! or let the order of a hash map or of slots show. An operation checks everything first and then
//! changes things, so a refusal needs no rollback.

mod areas;
mod blocks;
mod counters;
mod couriers;
mod epoch;
mod expiring;
mod freeze;
mod growth;
mod history;
mod holds;
pub mod image;
mod input;
mod jobs;
mod leases;
mod nearest;
mod offers;
mod operators;
mod pace;
mod packed_status;
mod passes;
mod places;
mod queries;
mod queue;
mod queues;
mod recent_events;
mod reports;
mod reservations;
mod retries;
mod seats;
mod settings;
mod table;
mod tags;

use std::collections::BTreeSet;
use std::sync::Arc;

use hexrank_protocol::{Actor, Code, Command, Id, Query, Refusal, Reply, Timestamp};

pub use areas::{AreaKey, AreaState};
pub use epoch::{LAST_EPOCH, epoch_at};
pub use growth::RecordKind;
pub use input::{
    Candidate, CommandCall, Entering, Exit, Input, PingReport, SearchResult, SessionRequest,
    Silence, Transitions, read_entry,
};
pub use nearest::was_outrun;
pub use packed_status::PackedStatus;
pub use queue::{AreaQueue, ListKind};
pub use recent_events::RecentEvents;
pub use seats::{AreaMembership, MembershipState};
pub use settings::{Rules, Settings};
pub use tags::TagNames;

use crate::clock::{Now, Tick};
use crate::positions::{Roster, Slot};

/// Everything that is decided. Its collections share structure, so a clone is cheap, and a
/// snapshot is written from one while the engine goes on.
#[derive(Clone)]
pub struct State {
    pub now: Now,
    /// The last log entry's time that showed the server to have been in trouble, or started.
    troubled_at: Tick,
    freeze: Option<freeze::Freeze>,
    settings: Settings,
    tag_names: TagNames,
    couriers: couriers::Couriers,
    areas: areas::Areas,
    offers: offers::Offers,
    jobs: jobs::Jobs,
    counters: counters::Counters,
    holds: holds::Holds,
    leases: leases::Leases,
    retries: retries::Retries,
    recent_events: RecentEvents,
}

pub struct Engine {
    state: State,
    roster: Arc<Roster>,
    /// Every live deadline. It follows from the state, so it is not stored.
    timers: BTreeSet<(Tick, Timer)>,
    /// When and by whom the current operation's events happen.
    cause: (Timestamp, Actor),
    changes: Vec<Change>,
    /// Tried before the roster is searched. It changes no outcome.
    likely_slot: Option<Slot>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Offer(u64),
    Hold(Id),
    Lease(Id),
    Block(Id),
    /// The courier, and the area.
    Pass(Id, Id),
    Freeze,
}

/// Something that lock-free readers can see has changed.
#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    Courier(Slot),
    AllCouriers,
    Queue(Id),
    Area(AreaKey),
    Counter(Id),
    TagNames,
}

/// How much the engine holds.
pub struct Counts {
    pub couriers: usize,
    pub areas: usize,
    pub queued: usize,
    pub live_offers: usize,
    pub open_jobs: usize,
    pub open_holds: usize,
    pub is_frozen: bool,
}

type Outcome<T> = Result<T, Refusal>;

fn refuse<T>(code: Code, message: String) -> Outcome<T> {
    Err(Refusal::new(code, message))
}

pub fn not_found(kind: &str, id: impl std::fmt::Debug) -> Refusal {
    Refusal::new(Code::NotFound, format!("there is no {kind} {id:?}"))
}

impl Default for State {
    fn default() -> Self {
        Self {
            now: Now::START,
            troubled_at: 0,
            freeze: None,
            settings: Settings::default(),
            tag_names: TagNames::default(),
            couriers: Default::default(),
            areas: Default::default(),
            offers: Default::default(),
            jobs: Default::default(),
            counters: Default::default(),
            holds: Default::default(),
            leases: Default::default(),
            retries: Default::default(),
            recent_events: Default::default(),
        }
    }
}

impl Engine {
    /// `roster` must hold the couriers of `state`.
    pub fn new(state: State, roster: Arc<Roster>) -> Self {
        let cause = (state.now.wall, Actor::Server);
        let timers = (state.offers.timers())
            .chain(state.holds.timers())
            .chain(state.leases.timers())
            .chain(state.couriers.timers(&roster))
            .chain(state.freeze.as_ref().and_then(freeze::Freeze::timer))
            .collect();
        Self { state, roster, timers, cause, changes: Vec::new(), likely_slot: None }
    }

    /// Counts everything as changed, for readers who have seen none of it.
    pub fn change_everything(&mut self) {
        self.changes = (self.state.areas.changes())
            .chain(self.state.counters.ids().cloned().map(Change::Counter))
            .chain([Change::TagNames, Change::AllCouriers])
            .collect();
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// The state as a snapshot holds it.
    pub fn image(&self) -> Vec<u8> {
        image::save(&self.state, &self.roster)
    }

    pub fn tag_names(&self) -> &TagNames {
        &self.state.tag_names
    }

    pub fn next_deadline(&self) -> Option<Tick> {
        self.timers.first().map(|(deadline, _)| *deadline)
    }

    pub fn is_timer_due(&self, now: Now) -> bool {
        self.next_deadline().is_some_and(|deadline| deadline <= now.tick)
    }

    /// Moves time on to a new log entry's. Whatever has run out by then ends before the entry's
    /// operations are applied, so none of them can use it.
    pub fn advance(&mut self, now: Now) {
        if now.excused > self.state.now.excused {
            self.state.troubled_at = now.tick;
        }
        self.state.now = now;
        while self.is_timer_due(now) {
            let Some((deadline, timer)) = self.timers.pop_first() else { break };
            self.cause = (now.wall_at(deadline), Actor::Server);
            match timer {
                Timer::Offer(offer_id) => self.expire_offer(offer_id),
                Timer::Hold(hold_id) => self.expire_hold(&hold_id),
                Timer::Lease(name) => self.expire_lease(&name),
                Timer::Block(courier_id) => self.expire_block(&courier_id),
                Timer::Pass(courier_id, area_id) => self.expire_pass(&courier_id, &area_id),
                Timer::Freeze => self.thaw(),
            }
        }
    }

    /// The reply is `None` if the operation has nothing to say.
    pub fn apply(&mut self, input: &Input) -> Option<Reply> {
        self.cause = (self.state.now.wall, Actor::Server);
        match input {
            Input::Start(settings) => self.start(settings),
            Input::Report(report) => return self.report(report).err().map(Reply::from),
            Input::Silence(silence) => self.fall_silent(silence),
            Input::Forget(courier_id) => self.forget(courier_id),
            Input::Outage(is_on) => self.set_outage(*is_on),
            Input::Call(call) => return Some(self.call_once(call)),
        }
        None
    }

    /// Hands over what has changed since the last call, in the order in which it did.
    pub fn take_changes(&mut self, into: &mut Vec<Change>) {
        std::mem::swap(&mut self.changes, into);
    }

    /// Frees memory that has outlived its use, looking at `extra` more records of each kind than
    /// is needed to keep up. No outcome depends on when this is called.
    pub fn sweep(&mut self, now: Tick, extra: usize) {
        self.state.offers.ended.sweep(now, extra);
        self.state.jobs.ended.sweep(now, extra);
        self.state.holds.ended.sweep(now, extra);
        self.state.retries.sweep(now, extra);
    }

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
        }
    }

    /// The courier that a command is about without naming it.
    pub fn implied_courier(&self, command: &Command) -> Option<Slot> {
        let of_offer = |offer_id| self.state.offers.live.get(offer_id).map(|it| &it.courier_id);
        let of_job = |job_id| self.state.jobs.open.get::<Id>(job_id).map(|it| &it.courier_id);
        let courier_id = match command {
            Command::AcceptOffer(it) => of_offer(&it.offer_id),
            Command::DeclineOffer(it) => of_offer(&it.offer_id),
            Command::CancelOffer(it) => of_offer(&it.offer_id),
            Command::CompleteJob(it) => of_job(&it.job_id),
            Command::ReleaseJob(it) => of_job(&it.job_id),
            _ => None,
        };
        self.find_courier(courier_id?).ok()
    }

    fn start(&mut self, settings: &Settings) {
        self.state.troubled_at = self.state.now.tick;
        self.release_unused_tags();
        if self.state.settings != *settings {
            self.state.settings = settings.clone();
            self.apply_area_defaults();
            self.note(Change::AllCouriers);
        }
    }

    fn execute(&mut self, call: &CommandCall) -> Reply {
        self.cause.1 = Actor::Caller;
        match &call.command {
            Command::SetStatus(it) => self.set_status(it).into(),
            Command::SetMaxJobs(it) => self.set_max_jobs(it).into(),
            Command::BlockCourier(it) => self.block(it).into(),
            Command::UnblockCourier(it) => self.unblock(it).into(),
            Command::PutAreas(it) => self.put_areas(it).into(),
            Command::DeleteArea(it) => self.delete_area(it).into(),
            Command::ReserveNext(it) => self.reserve_next(it).into(),
            Command::RemoveMember(it) => self.remove_member(it).into(),
            Command::MoveMember(it) => self.move_member(it).into(),
            Command::PauseArea(it) => self.pause_area(it).into(),
            Command::ResumeArea(it) => self.resume_area(it).into(),
            Command::GrantPass(it) => self.grant_pass(it).into(),
            Command::RevokePass(it) => self.revoke_pass(it).into(),
            Command::FreezeExpiry(it) => self.freeze_expiry(it).into(),
            Command::ThawExpiry(it) => self.thaw_expiry(it).into(),
            Command::MakeOffer(it) => self.make_offer(it).into(),
            Command::OfferNearest(it) => self
                .offer_nearest(it, call.findings.as_ref().expect("the writer has searched"))
                .into(),
            Command::AcceptOffer(it) => self.accept_offer(it).into(),
            Command::DeclineOffer(it) => self.decline_offer(it).into(),
            Command::CancelOffer(it) => self.cancel_offer(it).into(),
            Command::CompleteJob(it) => self.complete_job(it).into(),
            Command::ReleaseJob(it) => self.release_job(it).into(),
            Command::SetCounter(it) => self.set_counter(it).into(),
            Command::RaiseCounter(it) => self.raise_counter(it).into(),
            Command::ReconcileCounter(it) => self.reconcile_counter(it).into(),
            Command::DeleteCounter(it) => self.delete_counter(it).into(),
            Command::PlaceHold(it) => self.place_hold(it).into(),
            Command::ConfirmHold(it) => self.confirm_hold(it).into(),
            Command::ReleaseHold(it) => self.release_hold(it).into(),
            Command::ConsumeHold(it) => self.consume_hold(it).into(),
            Command::AcquireLease(it) => self.acquire_lease(it).into(),
            Command::RenewLease(it) => self.renew_lease(it).into(),
            Command::ReleaseLease(it) => self.release_lease(it).into(),
            _ => unsupported(),
        }
    }

    /// Answers the reads that are not served from published memory. On a quiet server, `now` may be
    /// long after the last log entry.
    pub fn query(&self, query: &Query, now: Now) -> Reply {
        match query {
            Query::GetCourier(it) => self.get_courier(&it.courier_id).into(),
            Query::GetArea(it) => self.get_area(&it.area_id).into(),
            Query::ListAreas(it) => self.list_areas(it).into(),
            Query::GetPlace(it) => self.get_place(&it.courier_id, now).into(),
            Query::CourierHistory(it) => self.courier_history(it).into(),
            Query::AreaHistory(it) => self.area_history(it).into(),
            Query::GetExpiry(_) => self.describe_expiry().into(),
            Query::GetOffer(it) => self.get_offer(it.offer_id).into(),
            Query::ListOffers(it) => self.list_offers(it).into(),
            Query::GetJob(it) => self.get_job(&it.job_id).into(),
            Query::ListJobs(it) => self.list_jobs(it).into(),
            Query::ListCounters(it) => self.list_counters(it).into(),
            Query::GetHold(it) => self.get_hold(&it.hold_id).into(),
            Query::ListHolds(it) => self.list_holds(it).into(),
            Query::GetLease(it) => self.get_lease(&it.name).into(),
            Query::ListLeases(it) => self.list_leases(it).into(),
            Query::ListEvents(it) => self.list_events(it).into(),
            _ => unsupported(),
        }
    }

    fn note(&mut self, change: Change) {
        if self.changes.last() != Some(&change) {
            self.changes.push(change);
        }
    }
}

pub fn unsupported() -> Reply {
    Refusal::new(Code::Invalid, "this server does not know the operation").into()
}
