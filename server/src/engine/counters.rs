//! Capacity counters, and the claims that holds and offers have on them.

use hexrank_protocol::{
    Amounts, Code, Counter, DeleteCounter, EventKind, Id, RaiseCounter, Reason, ReconcileCounter,
    Reconciled, SetCounter,
};
use imbl::OrdMap;

use super::{Change, Engine, Outcome, not_found, refuse};
use crate::limits::MAX_AMOUNT;

#[derive(Clone, Default)]
pub struct Counters {
    pub by_id: OrdMap<Id, CounterState>,
    pub last_generation: u64,
}

#[derive(Clone, Copy, Default)]
pub struct CounterState {
    /// Tells this counter from a deleted one of the same id.
    pub generation: u64,
    pub limit: u64,
    pub held: u64,
    /// Includes what reconciling added or took away, so it may be less than the confirmed claims.
    pub confirmed: u64,
}

#[derive(Clone)]
pub struct Claim {
    pub counter_id: Id,
    pub generation: u64,
    pub amount: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Shift {
    Confirm,
    ReleaseHeld,
    ReleaseConfirmed,
    LowerLimit,
}

pub(super) fn amounts(claims: &[Claim]) -> Amounts {
    claims.iter().map(|claim| (claim.counter_id.clone(), claim.amount)).collect()
}

impl Counters {
    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        self.by_id.keys()
    }
}

impl CounterState {
    fn used(self) -> u64 {
        self.held + self.confirmed
    }

    pub(super) fn describe(self, counter_id: &Id) -> Counter {
        Counter::builder()
            .counter_id(counter_id)
            .limit(self.limit)
            .used(self.used())
            .held(self.held)
            .confirmed(self.confirmed)
            .build()
    }
}

impl Engine {
    pub fn get_counter(&self, counter_id: &Id) -> Outcome<Counter> {
        Ok(self.find_counter(counter_id)?.describe(counter_id))
    }

    pub(super) fn set_counter(
        &mut self,
        SetCounter { counter_id, limit, .. }: &SetCounter,
    ) -> Counter {
        let (counter, reason) = match self.find_counter(counter_id) {
            Ok(counter) => (counter, Reason::Changed),
            Err(_) => {
                self.state.counters.last_generation += 1;
                let generation = self.state.counters.last_generation;
                (CounterState { generation, ..CounterState::default() }, Reason::Created)
            }
        };
        self.store_counter(counter_id, CounterState { limit: *limit, ..counter }, reason)
    }

    pub(super) fn raise_counter(
        &mut self,
        RaiseCounter { counter_id, amount, .. }: &RaiseCounter,
    ) -> Outcome<Counter> {
        let counter = self.find_counter(counter_id)?;
        let limit = counter.limit + amount;
        if limit > MAX_AMOUNT {
            return refuse(Code::Invalid, format!("the limit would pass {MAX_AMOUNT}"));
        }
        Ok(self.store_counter(counter_id, CounterState { limit, ..counter }, Reason::Changed))
    }

    pub(super) fn reconcile_counter(&mut self, command: &ReconcileCounter) -> Outcome<Reconciled> {
        let before = self.find_counter(&command.counter_id)?;
        let after = CounterState { confirmed: command.confirmed, ..before };
        let counter = self.store_counter(&command.counter_id, after, Reason::Reconciled);
        Ok(Reconciled::builder()
            .drift(after.confirmed as i64 - before.confirmed as i64)
            .counter(counter)
            .build())
    }

    pub(super) fn delete_counter(
        &mut self,
        DeleteCounter { counter_id, .. }: &DeleteCounter,
    ) -> Outcome<Counter> {
        let last = self.store_counter(counter_id, self.find_counter(counter_id)?, Reason::Deleted);
        self.state.counters.by_id.remove(counter_id);
        Ok(last)
    }

    pub(super) fn check_capacity(&self, wanted: &Amounts) -> Outcome<Vec<Claim>> {
        let check = |(counter_id, &amount): (&Id, &u64)| {
            let counter = self.find_counter(counter_id)?;
            let left = counter.limit.saturating_sub(counter.used());
            if amount > left {
                return refuse(
                    Code::NoCapacity,
                    format!("counter {counter_id:?} has {left} left, not {amount}"),
                );
            }
            Ok(Claim { counter_id: counter_id.clone(), generation: counter.generation, amount })
        };
        wanted.iter().map(check).collect()
    }

    /// Holds all of `wanted`, or nothing.
    pub(super) fn take_capacity(&mut self, wanted: &Amounts) -> Outcome<Vec<Claim>> {
        let claims = self.check_capacity(wanted)?;
        self.change_counters(&claims, |counter, amount| counter.held += amount);
        Ok(claims)
    }

    pub(super) fn shift_capacity(&mut self, claims: &[Claim], shift: Shift) {
        self.change_counters(claims, |counter, amount| match shift {
            Shift::Confirm => {
                (counter.held, counter.confirmed) =
                    (counter.held - amount, counter.confirmed + amount)
            }
            Shift::ReleaseHeld => counter.held -= amount,
            Shift::ReleaseConfirmed => counter.confirmed = counter.confirmed.saturating_sub(amount),
            Shift::LowerLimit => counter.limit = counter.limit.saturating_sub(amount),
        });
    }

    fn change_counters(&mut self, claims: &[Claim], change: impl Fn(&mut CounterState, u64)) {
        for claim in claims {
            let counter = self.state.counters.by_id.get_mut(&claim.counter_id);
            if let Some(counter) = counter.filter(|counter| counter.generation == claim.generation)
            {
                change(counter, claim.amount);
                self.note(Change::Counter(claim.counter_id.clone()));
            }
        }
    }

    fn find_counter(&self, counter_id: &Id) -> Outcome<CounterState> {
        self.state
            .counters
            .by_id
            .get(counter_id)
            .copied()
            .ok_or_else(|| not_found("counter", counter_id))
    }

    fn store_counter(&mut self, counter_id: &Id, counter: CounterState, reason: Reason) -> Counter {
        self.state.counters.by_id.insert(counter_id.clone(), counter);
        self.note(Change::Counter(counter_id.clone()));
        self.emit(EventKind::Counter, reason, |event| event.name = Some(counter_id.clone()));
        counter.describe(counter_id)
    }
}
