//! The binary port, as a client that is not ours might treat it.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use hexrank_protocol::wire::{FrameReader, FrameWriter, Hello, Version, Welcome, read_handshake};
use hexrank_protocol::{Code, CountCouriers, ListEvents, ReadQueue, Reply, Request, SetCounter};

use crate::{Served, eventually, id, load_lot, ping_in_lot, put_in_lot};

/// Sends `bytes`, hangs up its own side, and returns all that comes back.
pub fn exchange(server: &Served, bytes: &[u8], piece_len: usize) -> Vec<u8> {
    let (mut stream, mut received) = (TcpStream::connect(&server.listen).unwrap(), Vec::new());
    stream.set_nodelay(true).unwrap();
    bytes.chunks(piece_len).for_each(|piece| stream.write_all(piece).unwrap());
    stream.shutdown(Shutdown::Write).unwrap();
    stream.read_to_end(&mut received).unwrap();
    received
}

pub fn replies(bytes: &[u8]) -> Vec<(u64, Reply)> {
    replies_in(Version::V1, bytes)
}

pub fn replies_in(version: Version, mut bytes: &[u8]) -> Vec<(u64, Reply)> {
    assert_eq!(read_handshake::<Welcome>(&mut bytes).unwrap().unwrap().version, version.number());
    let mut reader = FrameReader::default();
    std::iter::from_fn(|| {
        let item = reader.next_item(&mut bytes).unwrap()?;
        Some((item.request_id, item.read_reply(version).unwrap()))
    })
    .collect()
}

#[test]
fn a_client_that_dribbles_and_then_hangs_up_gets_every_reply() {
    let server = Served::configured("[limits]\nin_flight_per_connection = 2");
    let mut writer = FrameWriter::after_handshake(&Hello::new(0));
    for limit in 1..=20 {
        writer
            .push(
                0,
                limit,
                &Request::from(SetCounter::builder().counter_id(id("c")).limit(limit).build()),
            )
            .unwrap();
    }
    writer.push(0, 21, &[9u8, 9]).unwrap();
    for piece_len in [1, 10_000] {
        let mut replies = replies(&exchange(&server, writer.unsent(), piece_len));
        replies.sort_by_key(|(request_id, _)| *request_id);
        assert!(
            matches!(replies.pop(), Some((21, Reply::Refused(refusal))) if refusal.code == Code::Invalid)
        );
        assert_eq!(replies.len(), 20);
        assert!(replies.iter().all(
            |reply| matches!(reply, (request_id, Reply::Counter(counter)) if counter.limit == *request_id)
        ));
    }
}

#[test]
fn what_is_not_the_protocol_is_turned_away() {
    let server = Served::start();
    assert_eq!(exchange(&server, b"GET / HTTP/1.1\r\n\r\n", 100), b"");
    let mut from_the_future = Hello::new(0);
    (from_the_future.min_version, from_the_future.max_version) = (7, 9);
    let answer = exchange(&server, FrameWriter::after_handshake(&from_the_future).unsent(), 100);
    let Welcome { version, refusal, .. } = read_handshake(&mut &answer[..]).unwrap().unwrap();
    assert!(
        version == 0 && refusal.unwrap().message.contains("versions 1 to 2, and the client 7 to 9")
    );
    let too_long = [FrameWriter::after_handshake(&Hello::new(0)).unsent(), &[0xff; 4]].concat();
    assert!(
        matches!(&replies(&exchange(&server, &too_long, 100))[..], [(0, Reply::Refused(refusal))] if refusal.code == Code::TooLarge)
    );
    crate::run(&["queue", "lot", "--server", &server.http], "")
        .assert_failed_with("cannot reach a hexrank server");
}

#[tokio::test]
async fn a_client_that_never_reads_is_not_read_from_and_harms_no_other() {
    let server = Served::start();
    let client = server.client().await;
    load_lot(&client, Duration::from_secs(600)).await;
    client.ping_all((0..100).map(ping_in_lot)).await;

    let mut writer = FrameWriter::after_handshake(&Hello::new(0));
    let read = Request::from(ReadQueue::builder().area_id(id("lot")).build());
    (1..=2_000_000).for_each(|request_id| writer.push(0, request_id, &read).unwrap());
    let mut never_reading = TcpStream::connect(&server.listen).unwrap();
    never_reading.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    assert!(never_reading.write_all(writer.unsent()).is_err());
    assert!(server.metric("hexrank_queries_total") < 100_000.0);
    assert_eq!(client.queue(id("lot"), 1).await.unwrap().queue_length, 100);
    drop(never_reading);
    eventually(async || server.metric("hexrank_connections") == 1.0).await;
}

#[tokio::test]
async fn a_pile_of_costly_reads_is_served_a_little_at_a_time() {
    let server = Served::configured("io_threads = 1");
    let client = server.client().await;
    put_in_lot(&client, 0..5000).await;
    let scan = Request::from(CountCouriers::builder().resolution(0).build());
    let long_list = Request::from(ListEvents::builder().limit(100_000).build());
    for request in [long_list, scan] {
        let before = server.metric("hexrank_queries_total");
        let mut writer = FrameWriter::after_handshake(&Hello::new(0));
        (1..=3000).for_each(|request_id| writer.push(0, request_id, &request).unwrap());
        let mut greedy = TcpStream::connect(&server.listen).unwrap();
        greedy.write_all(writer.unsent()).unwrap();
        eventually(async || server.metric("hexrank_queries_total") > before).await;
        client.ping(ping_in_lot(0)).await.unwrap();
        assert!(server.metric("hexrank_queries_total") - before < 1500.0);
    }
}
