//! The workloads that measure a rate, each with every form in which the peer could do it.

use super::FLEET;
use super::driver::Concurrency;
use crate::city::Layout;

/// How many couriers a search asks for.
pub const NEAREST: usize = 10;
pub const RADIUS_M: f64 = 2000.0;
/// How many members a queue read asks for.
pub const QUEUE_HEAD: usize = 20;

/// The operation that a workload repeats. Hexrank has one way to do each, and the fields choose
/// among the peer's forms.
#[derive(Clone, Copy)]
pub enum Operation {
    Ping {
        guard: Guard,
        per_call: usize,
    },
    Nearby {
        radius_m: f64,
    },
    CompareAndSet {
        is_script: bool,
    },
    QueueRead,
    /// An offer, its acceptance and its job's completion, which count as three operations.
    Offers,
}

/// Where the peer keeps each courier's last time, so that it can turn down an older ping.
#[derive(Clone, Copy, PartialEq)]
pub enum Guard {
    Hash,
    SortedSet,
    Unguarded,
}

#[derive(Clone, Copy)]
pub struct Rate {
    pub name: &'static str,
    pub layout: Layout,
    pub concurrency: Concurrency,
    pub forms: &'static [Operation],
}

const BATCH: usize = Concurrency::PIPELINED.in_flight;
const GUARDED_PINGS: [Operation; 3] = [
    Operation::Ping { guard: Guard::Hash, per_call: 1 },
    Operation::Ping { guard: Guard::SortedSet, per_call: 1 },
    Operation::Ping { guard: Guard::Hash, per_call: BATCH },
];
const BARE_PINGS: [Operation; 2] = [
    Operation::Ping { guard: Guard::Unguarded, per_call: 1 },
    Operation::Ping { guard: Guard::Unguarded, per_call: BATCH },
];
const COMPARE_AND_SETS: [Operation; 2] =
    [Operation::CompareAndSet { is_script: true }, Operation::CompareAndSet { is_script: false }];

/// Lists the workloads in the order in which they run. Neighbours with the same fleet share their
/// servers, and compare-and-set is the last of those, since it leaves couriers on trips.
pub fn rates(is_quick: bool) -> [Rate; 10] {
    let layout = Layout { first_queue: 1000, ..FLEET };
    let rate = |name, forms| Rate { name, layout, concurrency: Concurrency::PIPELINED, forms };
    // In this fleet a courier's turn comes only every several seconds, so every ping has to be saved.
    let large = Layout { couriers: if is_quick { 500_000 } else { 5_000_000 }, ..FLEET };
    [
        rate("ping", &GUARDED_PINGS[..]),
        rate("ping_bare", &BARE_PINGS),
        Rate {
            concurrency: Concurrency::ONE_AT_A_TIME,
            ..rate("ping_single", &GUARDED_PINGS[..2])
        },
        rate("nearby", &[Operation::Nearby { radius_m: RADIUS_M }]),
        // The tuned radii hold 22 available couriers on average, so that few answers are short.
        rate("nearby_tuned", &[Operation::Nearby { radius_m: 250.0 }]),
        rate("queue_read", &[Operation::QueueRead]),
        rate("offers", &[Operation::Offers]),
        rate("cas", &COMPARE_AND_SETS),
        Rate {
            layout: Layout { is_busy: true, ..FLEET },
            ..rate("nearby_busy", &[Operation::Nearby { radius_m: 790.0 }])
        },
        Rate { layout: large, ..rate("ping_large", &GUARDED_PINGS[2..]) },
    ]
}
