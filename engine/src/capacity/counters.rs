//! Capacity counters, and the amounts that holds and offers take from them.

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{
    Amounts, Code, Counter, DeleteCounter, EventKind, Id, ListCounters, Page, RaiseCounter, Reason,
    ReconcileCounter, Reconciled, SetCounter,
};

use crate::checks::{self, MAX_AMOUNT, not_found, refuse};
use crate::commands::{Definition, Target};
use crate::events::Subject;
use crate::map::Map;
use crate::{Change, Engine, RecordKind, Result, Role};

pub(crate) const SET_COUNTER: Definition<SetCounter, CounterOutcome> = Definition {
    role: Role::Dispatch,
    check: |command, _| checks::amount("limit", command.limit),
    target: |_| Target::Nobody,
    growth: |engine, command| {
        RecordKind::Counters
            .one_unless(engine.state.counters.by_id.contains_key(&command.counter_id))
    },
    effect: Engine::set_counter,
};

pub(crate) const RAISE_COUNTER: Definition<RaiseCounter, CounterOutcome> = Definition {
    role: Role::Dispatch,
    check: |command, _| checks::amount("amount", command.amount),
    target: |_| Target::Nobody,
    growth: |_, _| None,
    effect: Engine::raise_counter,
};

pub(crate) const RECONCILE_COUNTER: Definition<ReconcileCounter, ReconciledOutcome> = Definition {
    role: Role::Dispatch,
    check: |command, _| checks::amount("confirmed", command.confirmed),
    target: |_| Target::Nobody,
    growth: |_, _| None,
    effect: Engine::reconcile_counter,
};

pub(crate) const DELETE_COUNTER: Definition<DeleteCounter, CounterOutcome> = Definition {
    role: Role::Dispatch,
    check: |_, _| Ok(()),
    target: |_| Target::Nobody,
    growth: |_, _| None,
    effect: Engine::delete_counter,
};

#[derive(Clone, Default, Codec)]
pub(crate) struct Counters {
    pub by_id: Map<Id, CounterRecord>,
    pub last_generation: u64,
}

#[derive(Debug, Clone, Copy, Default, Codec)]
pub(crate) struct CounterRecord {
    /// It tells this counter from a deleted one of the same id.
    pub generation: u64,
    pub limit: u64,
    pub held: u64,
    /// It includes what reconciling added or took away, so it may be less than the confirmed holds
    /// and offers have.
    pub confirmed: u64,
}

/// The amount that one hold or offer has taken from one counter.
#[derive(Debug, Clone, Codec)]
pub(crate) struct Allocation {
    pub counter_id: Id,
    pub generation: u64,
    pub amount: u64,
}

/// What to do to a counter with the amount of an [`Allocation`].
#[derive(Clone, Copy)]
pub(crate) enum CounterChange {
    Confirm,
    ReleaseHeld,
    ReleaseConfirmed,
    LowerLimit,
}

/// A counter as a command left it.
#[derive(Debug, Clone, Codec)]
pub struct CounterOutcome {
    counter_id: Id,
    counter: CounterRecord,
}

/// A counter as reconciling left it, and by how much its confirmed use changed.
#[derive(Debug, Clone, Codec)]
pub struct ReconciledOutcome {
    drift: i64,
    counter: CounterOutcome,
}

impl From<CounterOutcome> for Counter {
    fn from(CounterOutcome { counter_id, counter }: CounterOutcome) -> Self {
        Self::builder()
            .counter_id(counter_id)
            .limit(counter.limit)
            .used(counter.used())
            .held(counter.held)
            .confirmed(counter.confirmed)
            .build()
    }
}

impl From<ReconciledOutcome> for Reconciled {
    fn from(ReconciledOutcome { drift, counter }: ReconciledOutcome) -> Self {
        Self::builder().drift(drift).counter(counter.into()).build()
    }
}

pub(crate) fn amounts(allocations: &[Allocation]) -> Amounts {
    allocations
        .iter()
        .map(|allocation| (allocation.counter_id.clone(), allocation.amount))
        .collect()
}

impl CounterRecord {
    fn used(self) -> u64 {
        self.held + self.confirmed
    }

    fn outcome(self, counter_id: &Id) -> CounterOutcome {
        CounterOutcome { counter_id: counter_id.clone(), counter: self }
    }
}

impl Engine {
    /// Reads a counter.
    pub fn get_counter(&self, counter_id: &Id) -> Result<Counter> {
        Ok(self.find_counter(counter_id)?.outcome(counter_id).into())
    }

    /// Lists counters in order of id.
    pub fn list_counters(&self, query: &ListCounters) -> Page<Counter> {
        let counters = self.state.counters.by_id.after(query.after.as_ref());
        let counters = counters.map(|(id, counter)| Counter::from(counter.outcome(id)));
        self.page(counters, query.limit, |counter| counter.counter_id.clone())
    }

    fn set_counter(&mut self, command: &SetCounter) -> Result<CounterOutcome> {
        let SetCounter { counter_id, limit, plus_confirmed, .. } = command;
        let (counter, reason) = match self.state.counters.by_id.get(counter_id) {
            Some(counter) => (*counter, Reason::Changed),
            None => {
                self.state.counters.last_generation += 1;
                let generation = self.state.counters.last_generation;
                (CounterRecord { generation, ..CounterRecord::default() }, Reason::Created)
            }
        };
        let limit = limit + if *plus_confirmed { counter.confirmed } else { 0 };
        self.set_limit(counter_id, counter, limit, reason)
    }

    fn raise_counter(&mut self, command: &RaiseCounter) -> Result<CounterOutcome> {
        let RaiseCounter { counter_id, amount, .. } = command;
        let counter = self.find_counter(counter_id)?;
        self.set_limit(counter_id, counter, counter.limit + amount, Reason::Changed)
    }

    fn set_limit(
        &mut self,
        counter_id: &Id,
        counter: CounterRecord,
        limit: u64,
        reason: Reason,
    ) -> Result<CounterOutcome> {
        if limit > MAX_AMOUNT {
            return refuse(Code::Invalid, format!("the limit would pass {MAX_AMOUNT}"));
        }
        Ok(self.store_counter(counter_id, CounterRecord { limit, ..counter }, reason))
    }

    fn reconcile_counter(&mut self, command: &ReconcileCounter) -> Result<ReconciledOutcome> {
        let before = self.find_counter(&command.counter_id)?;
        let after = CounterRecord { confirmed: command.confirmed, ..before };
        let counter = self.store_counter(&command.counter_id, after, Reason::Reconciled);
        Ok(ReconciledOutcome { drift: after.confirmed as i64 - before.confirmed as i64, counter })
    }

    fn delete_counter(&mut self, command: &DeleteCounter) -> Result<CounterOutcome> {
        let counter_id = &command.counter_id;
        let last = self.store_counter(counter_id, self.find_counter(counter_id)?, Reason::Deleted);
        self.state.counters.by_id.remove(counter_id);
        Ok(last)
    }

    /// Refuses unless every counter has the wanted amount left. It takes nothing.
    pub(crate) fn check_capacity(&self, wanted: &Amounts) -> Result<Vec<Allocation>> {
        let check = |(counter_id, &amount): (&Id, &u64)| {
            let counter = self.find_counter(counter_id)?;
            let left = counter.limit.saturating_sub(counter.used());
            if amount > left {
                return refuse(
                    Code::NoCapacity,
                    format!("counter {counter_id:?} has {left} left, not {amount}"),
                );
            }
            Ok(Allocation {
                counter_id: counter_id.clone(),
                generation: counter.generation,
                amount,
            })
        };
        wanted.iter().map(check).collect()
    }

    /// Holds all of `wanted`, or nothing.
    pub(crate) fn take_capacity(&mut self, wanted: &Amounts) -> Result<Vec<Allocation>> {
        let allocations = self.check_capacity(wanted)?;
        self.change_counters(&allocations, |counter, amount| counter.held += amount);
        Ok(allocations)
    }

    pub(crate) fn move_capacity(&mut self, allocations: &[Allocation], change: CounterChange) {
        self.change_counters(allocations, |counter, amount| match change {
            CounterChange::Confirm => {
                (counter.held, counter.confirmed) =
                    (counter.held - amount, counter.confirmed + amount)
            }
            CounterChange::ReleaseHeld => counter.held -= amount,
            CounterChange::ReleaseConfirmed => {
                counter.confirmed = counter.confirmed.saturating_sub(amount)
            }
            CounterChange::LowerLimit => counter.limit = counter.limit.saturating_sub(amount),
        });
    }

    fn change_counters(
        &mut self,
        allocations: &[Allocation],
        change: impl Fn(&mut CounterRecord, u64),
    ) {
        for allocation in allocations {
            let counter = self.state.counters.by_id.get_mut(&allocation.counter_id);
            if let Some(counter) =
                counter.filter(|counter| counter.generation == allocation.generation)
            {
                change(counter, allocation.amount);
                self.note_change(Change::Counter(allocation.counter_id.clone()));
            }
        }
    }

    fn find_counter(&self, counter_id: &Id) -> Result<CounterRecord> {
        self.state
            .counters
            .by_id
            .get(counter_id)
            .copied()
            .ok_or_else(|| not_found("counter", counter_id))
    }

    fn store_counter(
        &mut self,
        counter_id: &Id,
        counter: CounterRecord,
        reason: Reason,
    ) -> CounterOutcome {
        self.state.counters.by_id.insert(counter_id.clone(), counter);
        self.note_change(Change::Counter(counter_id.clone()));
        self.emit(EventKind::Counter, reason, Subject::Named { name: counter_id.clone() });
        counter.outcome(counter_id)
    }
}
