//! A write and a sync of the log, in a temporary folder.

use std::sync::Arc;
use std::time::Instant;

use criterion::{Criterion, Throughput};
use hexrank_persistence::{Backend, Entry, Log, OsDisk};

const SEGMENT_LEN: usize = 16 << 20;

pub fn append(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("log");
    // These are the sizes of about one command, and of about a thousand.
    for len in [64, 64 << 10] {
        group.throughput(Throughput::Bytes(len as u64));
        group.bench_function(format!("append/{len}"), |bencher| {
            let (folder, payload) = (tempfile::tempdir().unwrap(), vec![7; len]);
            let disk = Arc::new(OsDisk::lock(folder.path(), Backend::Auto).unwrap());
            let mut log = Log::open(disk, "log", SEGMENT_LEN).unwrap();
            let mut append = || {
                // The server does this work on another thread, so it is not timed.
                let index = log.next_index();
                log.spare().prepare().unwrap();
                log.purge(index - 1).delete().unwrap();

                let started = Instant::now();
                log.append(&[Entry::new(index, 0, &payload)]).unwrap();
                started.elapsed()
            };
            bencher.iter_custom(|appends| (0..appends).map(|_| append()).sum());
        });
    }
}
