//! What is fuzzed. Each takes any bytes, and must neither panic, hang nor take much memory.

use std::io::Cursor;
use std::sync::Arc;

use hexrank_persistence::{Disk, Entry, Log, LogScan, Snapshot};
use hexrank_protocol::codec::Decoder;
use hexrank_protocol::wire::{FrameReader, FrameWriter, Hello, Version, Welcome, read_handshake};
use hexrank_protocol::{Ping, Query, Request, Timestamp};
use hexrank_server::Config;
use hexrank_server::input::{self, AreaOptions, PingReader};
use hexrank_server::replay::{Replay, rig};
use hexrank_testkit::SimulatedDisk;

pub type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 9] = [
    ("frames", frames),
    ("requests", requests),
    ("log", log),
    ("snapshot", snapshot),
    ("pings", pings),
    ("areas", areas),
    ("script", script),
    ("resp", resp),
    ("config", config),
];

const START_MS: i64 = 1_700_000_000_000;
const FORMATS: [u16; 2] = [1, 2];
const VERSIONS: [Version; 2] = [Version::V1, Version::V2];

/// The items of a stream, and whether it is sound, must not depend on how it arrives.
fn frames(bytes: &[u8]) {
    let _ = (read_handshake::<Hello>(&mut &*bytes), read_handshake::<Welcome>(&mut &*bytes));
    let read = |piece_len: usize| {
        let (mut reader, mut items, mut rest) = (FrameReader::default(), Vec::new(), bytes);
        for arrived in (0..bytes.len()).step_by(piece_len).map(|at| bytes.len().min(at + piece_len))
        {
            let mut input = &rest[..rest.len() - (bytes.len() - arrived)];
            loop {
                match reader.next_item(&mut input) {
                    Ok(Some(item)) => {
                        let reads = |version| {
                            (item.read_request(version).is_ok(), item.read_reply(version).is_ok())
                        };
                        items.push((item.request_id, VERSIONS.map(reads)))
                    }
                    Ok(None) => break,
                    Err(error) => return (items, Some(error)),
                }
            }
            rest = &bytes[arrived - input.len()..];
        }
        (items, None)
    };
    assert_eq!(read(3), read(1 << 20));
}

/// Requests, each after a byte for its length and one for the seconds before it, go through the real
/// checks and engine. Every reply can be sent, and the state that they leave can be stored.
fn requests(bytes: &[u8]) {
    VERSIONS.into_iter().for_each(|version| requests_in(version, bytes));
}

fn requests_in(version: Version, mut bytes: &[u8]) {
    let (mut replay, mut now_ms) = (Replay::new(Config::default(), Vec::new()).unwrap(), START_MS);
    while let Some((&[len, seconds], rest)) = bytes.split_first_chunk() {
        let (mut request, rest) = rest.split_at(rest.len().min(len.into()));
        (bytes, now_ms) = (rest, now_ms + 1000 * i64::from(seconds));
        let request = match version {
            Version::V1 => borsh::BorshDeserialize::deserialize(&mut request).ok(),
            _ => Decoder::strict(request).read().ok(),
        };
        let reply = match request {
            None | Some(Request::Query(Query::AwaitEvents(_))) => continue,
            Some(request) => replay.perform(Timestamp::from_unix_ms(now_ms), request),
        };
        serde_json::to_vec(&reply).unwrap();
        FrameWriter::default().push_reply(version, 1, &reply).unwrap();
    }
    rig::read_snapshot(2, &rig::Rig(replay).snapshot()).unwrap();
}

/// The bytes are tried as an entry and as a segment, and then as changes to a sound, sealed log:
/// what is still read of it must be right, and whole unless it says otherwise.
fn log(bytes: &[u8]) {
    let _ = FORMATS.map(|format| rig::read_decisions(format, bytes));
    let disk = Arc::new(SimulatedDisk::new(0));
    disk.create("raw-0000000001.log").unwrap().write(0, bytes).unwrap();
    let raw = LogScan::take(disk.clone(), "raw", 0).unwrap();
    let _ = raw.read(raw.indexes().start, |entry| {
        rig::read_decisions(entry.format.clamp(1, 2), entry.payload)
            .map_err(|error| error.to_string())
    });

    let mut log = Log::open(disk.clone(), "sound", 256).unwrap();
    (1..=7).for_each(|index| log.append(&[Entry::new(index, 1, &[index as u8; 20])]).unwrap());
    log.seal().unwrap();
    // More changes than these could wipe out the last batch together with its seal.
    for &[segment, offset, value] in bytes.as_chunks().0.iter().take(8) {
        disk.open(&format!("sound-{:010}.log", segment % 4 + 1))
            .unwrap()
            .write(offset.into(), &[value])
            .unwrap();
    }
    let (scan, mut read) = (LogScan::take(disk, "sound", 0).unwrap(), 0);
    let _ = scan.read(1, |entry| {
        read += 1;
        assert_eq!(entry.payload, [read; 20]);
        Ok(())
    });
    assert!(read == 7 || scan.damage().is_some() || (read == 6 && scan.tear().is_some()));
}

fn snapshot(bytes: &[u8]) {
    let _ = Snapshot::from_file("fuzzed".into(), bytes.to_vec());
    let _ = FORMATS.map(|format| rig::read_snapshot(format, bytes));
}

fn pings(bytes: &[u8]) {
    let rows = PingReader::new(Cursor::new(bytes.to_vec()), Some("UTC")).into_iter().flatten();
    rows.flatten().for_each(drop);
}

/// An area that the reader passes must load, and must judge a ping.
fn areas(bytes: &[u8]) {
    let file = input::read_areas(bytes, &AreaOptions::default());
    let Some(file) = file.ok().filter(|file| !file.areas.is_empty()) else { return };
    let mut replay = Replay::new(Config::default(), file.areas).unwrap();
    for (n, (lat, lng)) in (0..).zip([(37.616, -122.386), (10.0, 10.0), (90.0, 180.0), (0.0, 0.0)])
    {
        replay.ping(Ping::new(1, Timestamp::from_unix_ms(START_MS + 9000 * n)).at(lat, lng));
    }
}

fn script(bytes: &[u8]) {
    let Ok(steps) = input::read_script(bytes) else { return };
    let mut replay = Replay::new(Config::default(), Vec::new()).unwrap();
    steps.into_iter().for_each(|step| drop(replay.perform(step.at, step.request)));
}

/// The Redis protocol, from its parser to the engine.
fn resp(bytes: &[u8]) {
    let mut rig = rig::Rig(Replay::new(Config::default(), Vec::new()).unwrap());
    rig.advance_to(Timestamp::from_unix_ms(START_MS));
    let replies = rig.serve_resp(bytes);
    assert!(replies.is_empty() || replies.ends_with(b"\r\n"));
}

fn config(bytes: &[u8]) {
    let _ = Config::from_toml(&String::from_utf8_lossy(bytes));
}
