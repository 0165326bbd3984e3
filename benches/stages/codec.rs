//! Framing and encoding in each version of the protocol, for a batch of 64 pings.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use hexrank_protocol::wire::{FrameReader, FrameWriter, Version};
use hexrank_protocol::{BaseStatus, Id, Ping, Request, Timestamp};

const BATCH: u64 = 64;

pub fn codec(criterion: &mut Criterion) {
    let ping = |number| {
        let id = Id::new(format!("drv_{number:07}")).unwrap();
        Ping::new(id, Timestamp::now()).at(37.6, -122.4).status(BaseStatus::Available).into()
    };
    let pings: Vec<Request> = (0..BATCH).map(ping).collect();

    let mut group = criterion.benchmark_group("codec");
    group.throughput(Throughput::Elements(BATCH));
    for (version, suffix) in [(Version::NEWEST, ""), (Version::V1, "_protocol_1")] {
        let encode = |writer: &mut FrameWriter| {
            for (request_id, ping) in (1..).zip(&pings) {
                writer.push_request(version, 1, request_id, black_box(ping)).unwrap();
            }
        };
        let mut writer = FrameWriter::default();
        encode(&mut writer);
        let bytes = writer.unsent().to_vec();
        writer.mark_sent(bytes.len());

        group.bench_function(format!("encode{suffix}"), |bencher| {
            bencher.iter(|| {
                encode(&mut writer);
                assert!(writer.unsent() == bytes);
                writer.mark_sent(bytes.len());
            });
        });
        group.bench_function(format!("decode{suffix}"), |bencher| {
            bencher.iter(|| {
                let (mut reader, mut input) = (FrameReader::default(), black_box(&bytes[..]));
                for ping in &pings {
                    let item = reader.next_item(&mut input).unwrap().unwrap();
                    assert!(item.read_request(version).unwrap() == *ping);
                }
            });
        });
    }
}
