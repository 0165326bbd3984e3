//! The writer's round for a batch of compare-and-sets: encode the entry, apply, publish.

use std::cell::LazyCell;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput};
use hexrank_protocol::{BaseStatus, Courier, GetCourier, Id, SetStatus, Timestamp};

use crate::city::{City, frames};

const BATCH: usize = 1000;

/// Turns the couriers who are not queued from available to on a trip and back, batch after batch.
struct StatusChanges {
    city: City,
    couriers: Vec<Courier>,
    sent: usize,
}

impl StatusChanges {
    fn new() -> Self {
        let mut city = City::new();
        let read = |id: &Id| {
            let request = GetCourier::builder().courier_id(id).build().into();
            city.rig.0.perform(Timestamp::from_unix_ms(0), request).try_into().unwrap()
        };
        let unqueued = city.couriers.iter().filter(|courier| !courier.is_queued);
        let couriers = unqueued.map(|courier| &courier.id).map(read).collect();
        Self { city, couriers, sent: 0 }
    }

    fn batch(&mut self) -> Duration {
        let first = self.sent % self.couriers.len();
        let couriers = &mut self.couriers[first..first + BATCH];
        let change = |courier: &Courier| {
            let is_free = courier.base_status == BaseStatus::Available;
            let status = if is_free { BaseStatus::OnTrip } else { BaseStatus::Available };
            let command = SetStatus::builder().courier_id(&courier.courier_id).status(status);
            command.expected_version(courier.version).build()
        };
        let commands = frames(1 + self.sent as u64, couriers.iter().map(change));
        let deferred = self.city.rig.port().serve(&commands, |reply| panic!("{reply:?}"));
        let mut replies = Vec::with_capacity(BATCH);

        let started = Instant::now();
        self.city.rig.decide(deferred, |reply| replies.push(reply));
        let elapsed = started.elapsed();

        assert_eq!(replies.len(), BATCH);
        for (courier, reply) in couriers.iter_mut().zip(replies) {
            let before = std::mem::replace(courier, reply.try_into().unwrap());
            assert!(courier.version > before.version);
        }
        self.sent += BATCH;
        elapsed
    }
}

pub fn apply(criterion: &mut Criterion) {
    let (mut group, mut changes) =
        (criterion.benchmark_group("engine"), LazyCell::new(StatusChanges::new));
    group.throughput(Throughput::Elements(BATCH as u64));
    group.bench_function("apply", |bencher| {
        LazyCell::force(&changes);
        bencher.iter_custom(|batches| (0..batches).map(|_| changes.batch()).sum());
    });
}
