//! What the I/O threads do by themselves, from a frame's bytes to the reply.

use std::cell::LazyCell;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput};
use hexrank_protocol::{Nearby, Reply};
use hexrank_server::replay::rig::Port;

use crate::city::{COURIERS, City, frames};

const SEARCHES: usize = 20_000;

/// Serves each of `shares` on a thread of its own, checks that `expected` replies in all are right,
/// and returns the time that it took.
fn serve(
    port: Port<'_>,
    shares: &[Vec<u8>],
    expected: usize,
    is_right: fn(Reply) -> bool,
) -> Duration {
    let started = Instant::now();
    let right: usize = std::thread::scope(|scope| {
        let count = |share| {
            let mut right = 0;
            port.serve(share, |reply| right += usize::from(is_right(reply)));
            right
        };
        let threads: Vec<_> =
            shares.iter().map(|share| scope.spawn(move || count(share))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert_eq!(right, expected);
    started.elapsed()
}

/// Measures `iteration` on one thread and then on two, in the same city.
fn on_one_and_two_threads(
    criterion: &mut Criterion,
    name: &str,
    len: usize,
    iteration: fn(&mut City, usize) -> Duration,
) {
    let (mut group, mut city) = (criterion.benchmark_group(name), LazyCell::new(City::new));
    group.throughput(Throughput::Elements(len as u64));
    for threads in [1, 2] {
        group.bench_function(format!("threads/{threads}"), |bencher| {
            bencher.iter_custom(|iterations| {
                (0..iterations).map(|_| iteration(&mut city, threads)).sum()
            });
        });
    }
}

pub fn ping(criterion: &mut Criterion) {
    on_one_and_two_threads(criterion, "ping", COURIERS, |city, threads| {
        city.advance(1);
        let share =
            |thread| city.pings(thread * COURIERS / threads..(thread + 1) * COURIERS / threads);
        let shares: Vec<_> = (0..threads).map(share).collect();
        let is_applied = |reply| matches!(reply, Reply::Ping(result) if result.is_applied());
        serve(city.rig.port(), &shares, COURIERS, is_applied)
    });
}

pub fn nearest(criterion: &mut Criterion) {
    on_one_and_two_threads(criterion, "nearest", SEARCHES, |city, threads| {
        let mut search = || Nearby::builder().position(city.anywhere()).radius_m(2000.0).build();
        let share = |_| frames(1, std::iter::repeat_with(&mut search).take(SEARCHES / threads));
        let shares: Vec<_> = (0..threads).map(share).collect();
        let has_ten =
            |reply| matches!(reply, Reply::Nearest(nearest) if nearest.couriers.len() == 10);
        serve(city.rig.port(), &shares, SEARCHES, has_ten)
    });
}

pub fn geofence(criterion: &mut Criterion) {
    let (mut group, mut city) = (criterion.benchmark_group("geofence"), LazyCell::new(City::new));
    group.throughput(Throughput::Elements(COURIERS as u64));
    group.bench_function("look_up", |bencher| {
        let positions: Vec<_> = (0..COURIERS).map(|_| city.anywhere()).collect();
        // The lots cover 3.6% of the city.
        bencher
            .iter(|| assert!((3300..3900).contains(&city.rig.port().count_in_areas(&positions))));
    });
}
