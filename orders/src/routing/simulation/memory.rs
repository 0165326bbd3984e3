//! A stand-in for the state server's counters, and an instance's view of them.

use std::sync::Arc;

use hexrank_client::{Id, Timestamp};
use parking_lot::Mutex;

use crate::routing::counters::{Availability, Counter};
use crate::routing::network::Network;
use crate::routing::selector::{CounterStore, HoldOutcome};

pub struct MemoryCounters {
    actual: Arc<Mutex<Availability>>,
    view: Mutex<Availability>,
}

pub fn opening(network: &Network, now: Timestamp) -> Availability {
    let departures = network
        .departures(now)
        .map(|(departure, capacity)| (Counter::Capacity(departure), capacity));
    network
        .opening_stock()
        .chain(departures)
        .map(|(counter, limit)| (counter, limit.into()))
        .collect()
}

impl MemoryCounters {
    pub fn several<const N: usize>(opening: &Availability) -> [Self; N] {
        let actual = Arc::new(Mutex::new(opening.clone()));
        std::array::from_fn(|_| Self { actual: actual.clone(), view: Mutex::new(opening.clone()) })
    }

    pub fn actual(&self) -> Availability {
        self.actual.lock().clone()
    }

    pub fn catch_up(&self) {
        *self.view.lock() = self.actual();
    }
}

impl CounterStore for MemoryCounters {
    fn with_availability<T>(&self, read: impl FnOnce(&Availability) -> T) -> T {
        read(&self.view.lock())
    }

    async fn hold(&self, _: &Id, amounts: &[(Counter, u64)]) -> HoldOutcome {
        if amounts.iter().any(|(counter, amount)| self.actual.lock().left(counter) < *amount) {
            self.read_again(amounts.iter().map(|(counter, _)| counter.clone()).collect()).await;
            return HoldOutcome::Conflict;
        }
        [&*self.actual, &self.view]
            .iter()
            .for_each(|availability| availability.lock().take(amounts));
        HoldOutcome::Placed
    }

    async fn read_again(&self, counters: Vec<Counter>) {
        for counter in counters {
            let left = self.actual.lock().left(&counter);
            self.view.lock().set(counter, left);
        }
    }

    fn abandon(&self, _: Id) {}
}
