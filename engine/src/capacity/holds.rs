//! Holds on capacity, under ids that callers choose.

use std::borrow::Cow;

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{
    Code, ConfirmHold, ConsumeHold, EventKind, Hold, HoldState, Id, ListHolds, Page, PlaceHold,
    Reason, ReleaseHold, Timestamp,
};

use super::{Allocation, CounterChange, amounts};
use crate::checks::{self, not_found, refuse};
use crate::commands::{Definition, Target};
use crate::ended::Ended;
use crate::engine::Timer;
use crate::events::Subject;
use crate::map::Map;
use crate::{Engine, RecordKind, Result, Role, State, Tick, ticks};

pub(crate) const PLACE_HOLD: Definition<PlaceHold, HoldOutcome> = Definition {
    role: Role::Dispatch,
    check: |command, _| {
        checks::require(!command.amounts.is_empty(), "amounts must name a counter")?;
        checks::amounts(&command.amounts).and(checks::ttl(command.ttl))
    },
    target: |_| Target::Nobody,
    growth: |engine, command| RecordKind::Holds.one_unless(engine.hold(&command.hold_id).is_some()),
    effect: Engine::place_hold,
};

pub(crate) const CONFIRM_HOLD: Definition<ConfirmHold, HoldOutcome> = Definition {
    role: Role::Dispatch,
    check: |_, _| Ok(()),
    target: |_| Target::Nobody,
    growth: |_, _| None,
    effect: Engine::confirm_hold,
};

pub(crate) const RELEASE_HOLD: Definition<ReleaseHold, HoldOutcome> = Definition {
    role: Role::Dispatch,
    check: |_, _| Ok(()),
    target: |_| Target::Nobody,
    growth: |_, _| None,
    effect: Engine::release_hold,
};

pub(crate) const CONSUME_HOLD: Definition<ConsumeHold, HoldOutcome> = Definition {
    role: Role::Dispatch,
    check: |_, _| Ok(()),
    target: |_| Target::Nobody,
    growth: |_, _| None,
    effect: Engine::consume_hold,
};

#[derive(Clone, Default, Codec)]
pub(crate) struct Holds {
    /// The holds that are held or confirmed.
    pub open: Map<Id, HoldRecord>,
    pub ended: Ended<Id, HoldRecord>,
}

#[derive(Clone, Codec)]
pub(crate) struct HoldRecord {
    pub state: HoldState,
    pub allocations: Vec<Allocation>,
    /// Only a hold that is still held has a deadline.
    pub deadline: Option<Tick>,
}

/// A hold as a command left it.
#[derive(Debug, Clone, Codec)]
pub struct HoldOutcome {
    hold_id: Id,
    state: HoldState,
    allocations: Vec<Allocation>,
    expires_at: Option<Timestamp>,
}

impl From<HoldOutcome> for Hold {
    fn from(HoldOutcome { hold_id, state, allocations, expires_at }: HoldOutcome) -> Self {
        let hold = Self::builder().hold_id(hold_id).state(state).amounts(amounts(&allocations));
        hold.maybe_expires_at(expires_at).build()
    }
}

impl Holds {
    pub fn timers(&self) -> impl Iterator<Item = (Tick, Timer)> {
        self.open.iter().filter_map(|(id, hold)| Some((hold.deadline?, Timer::Hold(id.clone()))))
    }
}

impl HoldRecord {
    fn is_open(&self) -> bool {
        matches!(self.state, HoldState::Held | HoldState::Confirmed)
    }
}

fn refuse_ended<T>(hold_id: &Id, hold: &HoldRecord) -> Result<T> {
    refuse(Code::HoldEnded, format!("hold {hold_id:?} has ended as {}", hold.state))
}

impl Engine {
    /// Reads a hold.
    pub fn get_hold(&self, hold_id: &Id) -> Result<Hold> {
        Ok(self.hold_outcome(hold_id, &*self.find_hold(hold_id)?).into())
    }

    /// Lists the held and confirmed holds in order of id.
    pub fn list_holds(&self, query: &ListHolds) -> Page<Hold> {
        let holds = self.state.holds.open.after(query.after.as_ref());
        let holds = holds.map(|(hold_id, hold)| Hold::from(self.hold_outcome(hold_id, hold)));
        self.page(holds, query.limit, |hold| hold.hold_id.clone())
    }

    fn place_hold(&mut self, command: &PlaceHold) -> Result<HoldOutcome> {
        let hold_id = &command.hold_id;
        match self.hold(hold_id).as_deref() {
            Some(hold) if !hold.is_open() => refuse_ended(hold_id, hold),
            Some(hold) if amounts(&hold.allocations) == command.amounts => {
                Ok(self.hold_outcome(hold_id, hold))
            }
            Some(_) => refuse(Code::HoldMismatch, format!("hold {hold_id:?} has other amounts")),
            None => {
                let allocations = self.take_capacity(&command.amounts)?;
                let deadline = command.ttl.map(|ttl| self.state.now.tick + ticks(ttl));
                self.timers
                    .extend(deadline.map(|deadline| (deadline, Timer::Hold(hold_id.clone()))));
                let hold = HoldRecord { state: HoldState::Held, allocations, deadline };
                Ok(self.store_hold(hold_id, hold, Reason::Created))
            }
        }
    }

    fn confirm_hold(&mut self, ConfirmHold { hold_id, .. }: &ConfirmHold) -> Result<HoldOutcome> {
        let hold = &*self.find_hold(hold_id)?;
        match hold.state {
            HoldState::Held => {
                let hold =
                    HoldRecord { state: HoldState::Confirmed, ..self.remove_open_hold(hold_id) };
                self.move_capacity(&hold.allocations, CounterChange::Confirm);
                Ok(self.store_hold(hold_id, hold, Reason::Confirmed))
            }
            HoldState::Confirmed => Ok(self.hold_outcome(hold_id, hold)),
            _ => refuse_ended(hold_id, hold),
        }
    }

    fn release_hold(&mut self, ReleaseHold { hold_id, .. }: &ReleaseHold) -> Result<HoldOutcome> {
        match self.hold(hold_id).as_deref() {
            Some(hold) if hold.is_open() => {
                Ok(self.end_hold(hold_id, HoldState::Released, Reason::Released))
            }
            Some(hold) if hold.state == HoldState::Consumed => refuse_ended(hold_id, hold),
            Some(hold) => Ok(self.hold_outcome(hold_id, hold)),
            // The release has overtaken its hold, which must be refused when it comes.
            None => {
                let hold = HoldRecord {
                    state: HoldState::Released,
                    allocations: Vec::new(),
                    deadline: None,
                };
                Ok(self.store_hold(hold_id, hold, Reason::Released))
            }
        }
    }

    fn consume_hold(&mut self, ConsumeHold { hold_id, .. }: &ConsumeHold) -> Result<HoldOutcome> {
        match &*self.find_hold(hold_id)? {
            hold if hold.is_open() => {
                Ok(self.end_hold(hold_id, HoldState::Consumed, Reason::Consumed))
            }
            hold if hold.state == HoldState::Consumed => Ok(self.hold_outcome(hold_id, hold)),
            hold => refuse_ended(hold_id, hold),
        }
    }

    pub(crate) fn expire_hold(&mut self, hold_id: &Id) {
        self.end_hold(hold_id, HoldState::Expired, Reason::Expired);
    }

    /// The hold, if it is open or has ended and is still remembered.
    fn hold(&self, hold_id: &Id) -> Option<Cow<'_, HoldRecord>> {
        let Holds { open, ended } = &self.state.holds;
        let remembered = || ended.get(hold_id, self.state.now.tick).map(Cow::Owned);
        open.get(hold_id).map(Cow::Borrowed).or_else(remembered)
    }

    fn find_hold(&self, hold_id: &Id) -> Result<Cow<'_, HoldRecord>> {
        self.hold(hold_id).ok_or_else(|| not_found("hold", hold_id))
    }

    fn hold_outcome(&self, hold_id: &Id, hold: &HoldRecord) -> HoldOutcome {
        let HoldRecord { state, allocations, deadline } = hold.clone();
        let expires_at = deadline.map(|deadline| self.state.now.wall_at(deadline));
        HoldOutcome { hold_id: hold_id.clone(), state, allocations, expires_at }
    }

    fn end_hold(&mut self, hold_id: &Id, state: HoldState, reason: Reason) -> HoldOutcome {
        let hold = self.remove_open_hold(hold_id);
        let release = match hold.state {
            HoldState::Held => CounterChange::ReleaseHeld,
            _ => CounterChange::ReleaseConfirmed,
        };
        self.move_capacity(&hold.allocations, release);
        if state == HoldState::Consumed {
            self.move_capacity(&hold.allocations, CounterChange::LowerLimit);
        }
        self.store_hold(hold_id, HoldRecord { state, ..hold }, reason)
    }

    fn remove_open_hold(&mut self, hold_id: &Id) -> HoldRecord {
        let mut hold = self.state.holds.open.remove(hold_id).expect("the hold is open");
        if let Some(deadline) = hold.deadline.take() {
            self.timers.remove(&(deadline, Timer::Hold(hold_id.clone())));
        }
        hold
    }

    fn store_hold(&mut self, hold_id: &Id, hold: HoldRecord, reason: Reason) -> HoldOutcome {
        self.emit(EventKind::Hold, reason, Subject::Named { name: hold_id.clone() });
        let outcome = self.hold_outcome(hold_id, &hold);
        if hold.is_open() {
            self.state.holds.open.insert(hold_id.clone(), hold);
        } else {
            let State { holds, now, settings, .. } = &mut self.state;
            let until = now.tick + ticks(settings.remember_holds);
            holds.ended.insert(hold_id.clone(), &hold, until, now.tick, settings);
        }
        outcome
    }
}
