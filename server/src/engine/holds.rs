//! Holds on capacity, under ids that callers choose.

use hexrank_protocol::{
    Code, ConfirmHold, ConsumeHold, EventKind, Hold, HoldState, Id, PlaceHold, Reason, ReleaseHold,
};
use imbl::OrdMap;

use super::counters::{Claim, Shift, amounts};
use super::expiring::Expiring;
use super::{Engine, Outcome, Timer, not_found, refuse};
use crate::clock::{Tick, ticks};

#[derive(Clone, Default)]
pub struct Holds {
    /// Held or confirmed.
    pub open: OrdMap<Id, HoldRecord>,
    pub ended: Expiring<Id, HoldRecord>,
}

#[derive(Clone)]
pub struct HoldRecord {
    pub state: HoldState,
    pub claims: Vec<Claim>,
    /// Only while it is held.
    pub deadline: Option<Tick>,
}

impl Holds {
    pub(super) fn timers(&self) -> impl Iterator<Item = (Tick, Timer)> {
        self.open.iter().filter_map(|(id, hold)| Some((hold.deadline?, Timer::Hold(id.clone()))))
    }
}

fn has_ended<T>(hold: &Hold) -> Outcome<T> {
    refuse(Code::HoldEnded, format!("hold {:?} has ended as {}", hold.hold_id, hold.state))
}

impl Engine {
    pub(super) fn place_hold(&mut self, command: &PlaceHold) -> Outcome<Hold> {
        let hold_id = &command.hold_id;
        match self.get_hold(hold_id) {
            Ok(hold) if !self.state.holds.open.contains_key(hold_id) => has_ended(&hold),
            Ok(hold) if hold.amounts == command.amounts => Ok(hold),
            Ok(_) => refuse(Code::HoldMismatch, format!("hold {hold_id:?} has other amounts")),
            Err(_) => {
                let claims = self.take_capacity(&command.amounts)?;
                let deadline = command.ttl.map(|ttl| self.state.now.tick + ticks(ttl));
                self.timers
                    .extend(deadline.map(|deadline| (deadline, Timer::Hold(hold_id.clone()))));
                Ok(self.store_hold(
                    hold_id,
                    HoldRecord { state: HoldState::Held, claims, deadline },
                    Reason::Created,
                ))
            }
        }
    }

    pub(super) fn confirm_hold(
        &mut self,
        ConfirmHold { hold_id, .. }: &ConfirmHold,
    ) -> Outcome<Hold> {
        match self.get_hold(hold_id)? {
            Hold { state: HoldState::Held, .. } => {
                let hold = self.take_open_hold(hold_id);
                self.shift_capacity(&hold.claims, Shift::Confirm);
                Ok(self.store_hold(
                    hold_id,
                    HoldRecord { state: HoldState::Confirmed, ..hold },
                    Reason::Confirmed,
                ))
            }
            hold @ Hold { state: HoldState::Confirmed, .. } => Ok(hold),
            hold => has_ended(&hold),
        }
    }

    pub(super) fn release_hold(
        &mut self,
        ReleaseHold { hold_id, .. }: &ReleaseHold,
    ) -> Outcome<Hold> {
        match self.get_hold(hold_id) {
            Ok(hold @ Hold { state: HoldState::Released | HoldState::Expired, .. }) => Ok(hold),
            Ok(hold @ Hold { state: HoldState::Consumed, .. }) => has_ended(&hold),
            Ok(_) => Ok(self.end_hold(hold_id, HoldState::Released, Reason::Released)),
            // The release has overtaken its hold, which must be refused when it comes.
            Err(_) => {
                let hold =
                    HoldRecord { state: HoldState::Released, claims: Vec::new(), deadline: None };
                Ok(self.store_hold(hold_id, hold, Reason::Released))
            }
        }
    }

    pub(super) fn consume_hold(
        &mut self,
        ConsumeHold { hold_id, .. }: &ConsumeHold,
    ) -> Outcome<Hold> {
        match self.get_hold(hold_id)? {
            hold @ Hold { state: HoldState::Consumed, .. } => Ok(hold),
            hold @ Hold { state: HoldState::Released | HoldState::Expired, .. } => has_ended(&hold),
            _ => Ok(self.end_hold(hold_id, HoldState::Consumed, Reason::Consumed)),
        }
    }

    pub(super) fn expire_hold(&mut self, hold_id: &Id) {
        self.end_hold(hold_id, HoldState::Expired, Reason::Expired);
    }

    pub(super) fn get_hold(&self, hold_id: &Id) -> Outcome<Hold> {
        let Holds { open, ended } = &self.state.holds;
        let hold = open.get(hold_id).or_else(|| ended.get(hold_id, self.state.now.tick));
        hold.map(|hold| self.describe_hold(hold_id, hold)).ok_or_else(|| not_found("hold", hold_id))
    }

    pub(super) fn describe_hold(&self, hold_id: &Id, hold: &HoldRecord) -> Hold {
        Hold::builder()
            .hold_id(hold_id)
            .state(hold.state)
            .amounts(amounts(&hold.claims))
            .maybe_expires_at(hold.deadline.map(|deadline| self.state.now.wall_at(deadline)))
            .build()
    }

    fn end_hold(&mut self, hold_id: &Id, state: HoldState, reason: Reason) -> Hold {
        let hold = self.take_open_hold(hold_id);
        let was_held = hold.state == HoldState::Held;
        self.shift_capacity(
            &hold.claims,
            if was_held { Shift::ReleaseHeld } else { Shift::ReleaseConfirmed },
        );
        if state == HoldState::Consumed {
            self.shift_capacity(&hold.claims, Shift::LowerLimit);
        }
        self.store_hold(hold_id, HoldRecord { state, ..hold }, reason)
    }

    fn take_open_hold(&mut self, hold_id: &Id) -> HoldRecord {
        let mut hold = self.state.holds.open.remove(hold_id).expect("the hold is open");
        if let Some(deadline) = hold.deadline.take() {
            self.timers.remove(&(deadline, Timer::Hold(hold_id.clone())));
        }
        hold
    }

    fn store_hold(&mut self, hold_id: &Id, hold: HoldRecord, reason: Reason) -> Hold {
        self.emit(EventKind::Hold, reason, |event| event.name = Some(hold_id.clone()));
        let description = self.describe_hold(hold_id, &hold);
        if matches!(hold.state, HoldState::Held | HoldState::Confirmed) {
            self.state.holds.open.insert(hold_id.clone(), hold);
        } else {
            let until = self.state.now.tick + ticks(self.state.settings.remember_holds);
            self.state.holds.ended.insert(hold_id.clone(), hold, until);
        }
        description
    }
}
