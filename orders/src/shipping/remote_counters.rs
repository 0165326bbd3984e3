//! The routing's counters and holds on the state server.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use hexrank_client::{
    Amounts, Code, ConsumeHold, DeleteCounter, GetCounter, HoldState, Id, ListCounters, Millis,
    PlaceHold, ReleaseHold, SetCounter, Timestamp,
};
use jiff::tz::TimeZone;
use parking_lot::RwLock;

use crate::error::Result;
use crate::routing::Day;
use crate::routing::counters::{Availability, CAPACITY_PREFIX, Counter, STOCK_PREFIX};
use crate::routing::network::Network;
use crate::routing::selector::{CounterStore, HOLD_PREFIX, HoldOutcome};
use crate::state_server::StateServer;

const MAX_CONCURRENT_REQUESTS: usize = 500;

/// The state server's counters, and this instance's copy of what is left of each.
pub struct RemoteCounters {
    server: Arc<StateServer>,
    availability: RwLock<Availability>,
    hold_ttl: Millis,
}

/// The counters as one decision uses them: each call to the state server is given up after
/// `timeout`.
pub struct TimedCounters<'a> {
    counters: &'a RemoteCounters,
    timeout: Duration,
}

fn left(counter: &hexrank_client::Counter) -> u64 {
    counter.limit.saturating_sub(counter.used)
}

impl CounterStore for TimedCounters<'_> {
    fn with_availability<T>(&self, read: impl FnOnce(&Availability) -> T) -> T {
        read(&self.counters.availability.read())
    }

    async fn hold(&self, hold_id: &Id, amounts: &[(Counter, u64)]) -> HoldOutcome {
        let by_id =
            Amounts::from_iter(amounts.iter().map(|(counter, amount)| (counter.id(), *amount)));
        let hold = PlaceHold::builder().hold_id(hold_id).amounts(by_id).ttl(self.counters.hold_ttl);
        let placing = self
            .counters
            .server
            .call_unless(hold.build(), &[Code::NoCapacity, Code::NotFound, Code::HoldEnded]);
        match tokio::time::timeout(self.timeout, placing).await {
            Ok(Ok(Some(_))) => {
                self.counters.availability.write().take(amounts);
                HoldOutcome::Placed
            }
            Ok(Ok(None)) => {
                self.read_again(amounts.iter().map(|(counter, _)| counter.clone()).collect()).await;
                HoldOutcome::Conflict
            }
            _ => HoldOutcome::Unanswered,
        }
    }

    async fn read_again(&self, counters: Vec<Counter>) {
        let reads = counters.into_iter().map(async |counter| {
            let get = GetCounter::builder().counter_id(counter.id()).build();
            if let Ok(found) = self.counters.server.find(get).await {
                self.counters.availability.write().set(counter, found.as_ref().map_or(0, left));
            }
        });
        let _ = tokio::time::timeout(self.timeout, join_all(reads)).await;
    }

    /// If the release is lost too, the hold runs out by itself.
    fn abandon(&self, hold_id: Id) {
        let server = self.counters.server.clone();
        tokio::spawn(
            async move { server.call(ReleaseHold::builder().hold_id(hold_id).build()).await },
        );
    }
}

impl RemoteCounters {
    pub fn new(server: Arc<StateServer>, hold_ttl: Millis) -> Self {
        Self { server, availability: RwLock::default(), hold_ttl }
    }

    pub fn with_timeout(&self, timeout: Duration) -> TimedCounters<'_> {
        TimedCounters { counters: self, timeout }
    }

    pub fn availability(&self) -> Availability {
        self.availability.read().clone()
    }

    async fn list(&self, prefix: &str) -> Result<HashMap<Counter, hexrank_client::Counter>> {
        let list = |after, limit| ListCounters::builder().after(after).limit(limit).build();
        let all = self
            .server
            .list(prefix, list, |found: &hexrank_client::Counter| &found.counter_id)
            .await?;
        Ok(all
            .into_iter()
            .filter_map(|found| Some((Counter::parse(&found.counter_id)?, found)))
            .collect())
    }

    async fn set_limits(&self, limits: &[(Counter, u32)]) -> Result<()> {
        for some in limits.chunks(MAX_CONCURRENT_REQUESTS) {
            let set = |(counter, limit): &(Counter, u32)| {
                SetCounter::builder().counter_id(counter.id()).limit((*limit).into()).build()
            };
            try_join_all(Vec::from_iter(some.iter().map(|limit| self.server.call(set(limit)))))
                .await?;
        }
        Ok(())
    }

    pub async fn read_availability(&self) -> Result<()> {
        let all =
            self.list(STOCK_PREFIX).await?.into_iter().chain(self.list(CAPACITY_PREFIX).await?);
        let availability = all.map(|(counter, found)| (counter, left(&found))).collect();
        *self.availability.write() = availability;
        Ok(())
    }

    /// Makes a counter for each row of stock that has none, and returns how many it made. An
    /// existing counter is left alone, or what has been sold would be sold again.
    pub async fn open_stock(&self, network: &Network) -> Result<usize> {
        let known = self.list(STOCK_PREFIX).await?;
        let new = Vec::from_iter(
            network.opening_stock().filter(|(counter, _)| !known.contains_key(counter)),
        );
        self.set_limits(&new).await.map(|()| new.len())
    }

    /// Gives the coming departures their counters, and deletes those of past days.
    pub async fn maintain_departures(&self, network: &Network) -> Result<()> {
        let (known, now) = (self.list(CAPACITY_PREFIX).await?, Timestamp::now());
        let coming = network
            .departures(now)
            .map(|(departure, capacity)| (Counter::Capacity(departure), capacity));
        let wrong = Vec::from_iter(coming.filter(|(counter, capacity)| {
            known.get(counter).is_none_or(|found| found.limit != u64::from(*capacity))
        }));
        self.set_limits(&wrong).await?;

        let today = |warehouse_id: &Id| {
            Day::at(
                now,
                network
                    .warehouses
                    .get(warehouse_id)
                    .map_or(&TimeZone::UTC, |warehouse| &warehouse.zone),
            )
            .0
        };
        let is_past = |counter: &Counter| matches!(counter, Counter::Capacity(departure) if departure.ships_on < today(&departure.warehouse_id));
        let past: HashSet<&Id> = known
            .iter()
            .filter(|(counter, _)| is_past(counter))
            .map(|(_, found)| &found.counter_id)
            .collect();
        if past.is_empty() {
            return Ok(());
        }
        // Goods whose departure is past are taken off the stock for good, and their hold is
        // consumed.
        let has_left = |amounts: &Amounts| {
            amounts
                .keys()
                .filter_map(Counter::parse)
                .all(|counter| matches!(counter, Counter::Stock { .. }) || is_past(&counter))
        };
        let mut holds = self.server.holds(HOLD_PREFIX).await?;
        holds.retain(|hold| hold.state == HoldState::Confirmed && has_left(&hold.amounts));
        for some in holds.chunks(MAX_CONCURRENT_REQUESTS) {
            let consume = |hold_id: &Id| ConsumeHold::builder().hold_id(hold_id).build();
            try_join_all(Vec::from_iter(
                some.iter().map(|hold| {
                    self.server.call_unless(consume(&hold.hold_id), &[Code::HoldEnded])
                }),
            ))
            .await?;
        }
        for counter_id in past {
            self.server
                .call_unless(
                    DeleteCounter::builder().counter_id(counter_id).build(),
                    &[Code::NotFound],
                )
                .await?;
        }
        Ok(())
    }
}
