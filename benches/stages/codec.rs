//! Framing and encoding, for a batch of 64.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use hexrank_protocol::wire::{FrameReader, FrameWriter};
use hexrank_protocol::{BaseStatus, Id, Ping, Request, Timestamp};

use crate::city::frames;

const BATCH: u64 = 64;

pub fn codec(criterion: &mut Criterion) {
    let ping = |number| {
        let id = Id::new(format!("drv_{number:07}")).unwrap();
        Ping::new(id, Timestamp::now()).at(37.6, -122.4).status(BaseStatus::Available).into()
    };
    let pings: Vec<Request> = (0..BATCH).map(ping).collect();
    let bytes = frames(1, pings.clone());

    let mut group = criterion.benchmark_group("codec");
    group.throughput(Throughput::Elements(BATCH));
    group.bench_function("encode", |bencher| {
        let mut writer = FrameWriter::default();
        bencher.iter(|| {
            (1..).zip(&pings).for_each(|(id, ping)| writer.push(1, id, black_box(ping)).unwrap());
            assert!(writer.unsent() == bytes);
            writer.mark_sent(bytes.len());
        });
    });
    group.bench_function("decode", |bencher| {
        bencher.iter(|| {
            let (mut reader, mut input) = (FrameReader::default(), black_box(&bytes[..]));
            for ping in &pings {
                assert!(reader.next_item(&mut input).unwrap().unwrap().request().unwrap() == *ping);
            }
        });
    });
}
