//! One round of the order API's planner.

use criterion::Criterion;
use hexrank_orders::SyntheticZone;

const COUNT: usize = 2000;

pub fn plan(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("plan 2000 orders");
    for side_km in [6, 30] {
        let zone = SyntheticZone::new(COUNT, COUNT, f64::from(side_km) * 1000.0, 1);
        for (name, is_greedy) in [("optimal", false), ("greedy", true)] {
            group.bench_function(format!("{name}/{side_km} km"), |bencher| {
                bencher.iter(|| assert!(zone.plan(is_greedy) > COUNT * 3 / 4));
            });
        }
    }
}
