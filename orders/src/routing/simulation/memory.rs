//! A stand-in for the state server's counters, and an instance's view of them.

use std::sync::Arc;

use hexrank_client::{Id, Timestamp};
use parking_lot::Mutex;

use crate::routing::counters::{Availability, Counter};
use crate::routing::decider::{Held, Ledger};
use crate::routing::network::Network;

pub struct Memory {
    truth: Arc<Mutex<Availability>>,
    view: Mutex<Availability>,
}

pub fn opening(network: &Network, now: Timestamp) -> Availability {
    let departures =
        network.departures(now).map(|(it, capacity)| (Counter::Capacity(it), capacity));
    network
        .opening_stock()
        .chain(departures)
        .map(|(counter, limit)| (counter, limit.into()))
        .collect()
}

impl Memory {
    pub fn several<const N: usize>(opening: &Availability) -> [Self; N] {
        let truth = Arc::new(Mutex::new(opening.clone()));
        std::array::from_fn(|_| Self { truth: truth.clone(), view: Mutex::new(opening.clone()) })
    }

    pub fn truth(&self) -> Availability {
        self.truth.lock().clone()
    }

    pub fn catch_up(&self) {
        *self.view.lock() = self.truth();
    }
}

impl Ledger for Memory {
    fn with_availability<T>(&self, read: impl FnOnce(&Availability) -> T) -> T {
        read(&self.view.lock())
    }

    async fn hold(&self, _: &Id, claims: &[(Counter, u64)]) -> Held {
        if claims.iter().any(|(counter, amount)| self.truth.lock().left(counter) < *amount) {
            self.read_again(claims.iter().map(|(counter, _)| counter.clone()).collect()).await;
            return Held::Conflict;
        }
        [&*self.truth, &self.view].iter().for_each(|it| it.lock().take(claims));
        Held::Yes
    }

    async fn read_again(&self, counters: Vec<Counter>) {
        for counter in counters {
            let left = self.truth.lock().left(&counter);
            self.view.lock().set(counter, left);
        }
    }

    fn abandon(&self, _: Id) {}
}
