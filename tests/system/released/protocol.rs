//! A single server speaks protocol 1 as the release did. `cluster/released.rs` has a cluster's part.

use std::collections::BTreeMap;
use std::fs;

use rustix::process::Signal;

use super::SETTINGS;
use super::client::{Codec, Connection, Message, now_ms};
use super::transcript::Transcript;
use crate::{Served, eventually, run, text};

/// What the transcripts cannot reach. The other tests here, and those of a cluster, meet these.
const MET_ELSEWHERE: &str = "
    Hello.token Hello.any_node Welcome.refusal Welcome.nodes PingResult.Busy PingRefusal.FleetFull
    Query.ReadBackup Reply.BackupPart ReadBackup.backup_id ReadBackup.offset BackupPart.len BackupPart.bytes
    Code.KeyReused Code.AlreadyConfirmed Code.Overloaded Code.Unavailable Code.Unauthenticated
    Code.Forbidden Code.NotLeader Code.InDoubt Code.TooStale Reply.Cluster Cluster. ClusterNode. NodeRole.";
/// A place has an estimate only a minute after the first departure from its queue.
const NOT_MET: &str = "Place.estimated_wait";

const ALL_EVENTS: &str = "Query ListEvents{after=0 limit=1000}";
const RAISE: &str = "Command{command=RaiseCounter{counter_id=vans amount=1}}";

fn set_vans(limit: u64) -> String {
    format!("Command{{command=SetCounter{{counter_id=vans limit={limit}}}}}")
}

/// The words of a reply's list of events.
fn events(reply: &Message) -> &[String] {
    let position = |word| reply.0.iter().position(|other| other == word).unwrap();
    if reply.field("events").is_none() {
        return &[];
    }
    &reply.0[position("events=") + 2..position("missed=") - 1]
}

/// Follows the events from the first until the counter `last` is set.
fn follow(address: &str) -> Vec<String> {
    let (mut subscriber, mut cursor, mut seen) =
        (Connection::in_session(address, 0), 0, Vec::new());
    for request_id in 1.. {
        let request = format!("Query AwaitEvents{{after={cursor} limit=7 wait=60000}}");
        let batch = subscriber.ask(request_id, &request);
        assert_eq!(batch.number("missed"), 0);
        cursor = batch.number("cursor");
        seen.extend_from_slice(events(&batch));
        if batch.fields("name").any(|name| name == "last") {
            break;
        }
    }
    seen
}

/// Plays every operation beside a subscriber. Under a key or in a session, each command is sent twice.
fn play_operations(session: u128, has_keys: bool) -> Codec {
    let (started_ms, server) = (now_ms(), Served::configured(SETTINGS));
    let mut connection = Connection::in_session(&server.listen, session);
    let address = server.listen.clone();
    let subscriber = std::thread::spawn(move || follow(&address));
    Transcript::read("protocol-1/operations.txt").play(started_ms, |number, exchange| {
        let key = has_keys.then(|| format!("key-{number}"));
        connection.confirmed = number;
        let reply = exchange.ask(&mut connection, number, key.as_deref());
        if exchange.command().is_some() && (has_keys || session != 0) {
            assert_eq!(exchange.ask(&mut connection, number, key.as_deref()), reply);
        }
        reply
    });
    connection.ask(10_000, "Command{command=SetCounter{counter_id=last limit=1}}");
    assert_eq!(subscriber.join().unwrap(), events(&connection.ask(10_001, ALL_EVENTS)));
    connection.codec
}

#[test]
fn every_request_gets_the_released_reply() {
    let (started_ms, server) = (now_ms(), Served::configured(SETTINGS));
    let mut connection = Connection::in_session(&server.listen, 0);
    Transcript::read("protocol-1/mistakes.txt")
        .play(started_ms, |number, exchange| exchange.ask(&mut connection, number, None));
    for (session, has_keys) in [(0, false), (7, false), (0, true), (u128::MAX >> 1, true)] {
        connection.codec.met.extend(play_operations(session, has_keys).met);
    }

    let is_excused = |part: &String| {
        let mut names = MET_ELSEWHERE.split_whitespace().chain([NOT_MET]);
        names.any(|name| part == name || (name.ends_with('.') && part.starts_with(name)))
    };
    let missing =
        Vec::from_iter(connection.codec.not_met().into_iter().filter(|part| !is_excused(part)));
    assert!(missing.is_empty(), "the transcripts lack {missing:?}");
}

#[test]
fn the_handshake_agrees_on_a_version_or_refuses() {
    let server = Served::start();
    let shake_hands = |versions: &str, later_fields: &[u8]| {
        let mut connection = Connection::open(&server.listen).unwrap();
        let hello = Message::parse(&format!("{{{versions} session=7}}"));
        let hello = [&connection.codec.encode("Hello", &hello), later_fields].concat();
        (connection.shake_hands(&hello).unwrap(), connection)
    };
    for later_fields in [&[][..], &[0; 9], &[0xff; 300]] {
        let (welcome, mut connection) = shake_hands("min_version=1 max_version=1", later_fields);
        assert_eq!(
            connection.codec.decode("Welcome", &welcome).to_string(),
            "{version=1 node_id=0}"
        );
        assert_eq!(connection.ask(1, "Query GetExpiry{}").to_string(), "Expiry{frozen=false}");
    }

    // A later server may pick a later version, and add fields of its own.
    let (welcome, _) = shake_hands("min_version=1 max_version=9", &[0; 9]);
    assert!((1..=9).contains(&welcome[0]) && welcome[1..15] == [0; 14], "{welcome:?}");

    let (welcome, mut connection) = shake_hands("min_version=900 max_version=901", &[]);
    let welcome = connection.codec.decode("Welcome", &welcome);
    assert_eq!((welcome.number("version"), welcome.field("code")), (0, Some("Invalid")));
    assert_eq!(connection.receive(), None);
}

#[test]
fn tokens_and_roles_are_checked() {
    let config = tempfile::NamedTempFile::new().unwrap();
    let token =
        run(&["token", "viewer", "--role", "read", "--config", text(config.path())], "").out;
    let server = Served::configured(&fs::read_to_string(config).unwrap());
    for fields in ["session=0", "session=0 token=wrong"] {
        let mut stranger = Connection::open(&server.listen).unwrap();
        let welcome = stranger.greet(fields).unwrap();
        assert_eq!(
            (welcome.number("version"), welcome.field("code")),
            (0, Some("Unauthenticated"))
        );
        assert_eq!(stranger.receive(), None);
    }
    let mut viewer = Connection::open(&server.listen).unwrap();
    assert_eq!(viewer.greet(&format!("session=0 token={token}")).unwrap().number("version"), 1);
    assert_eq!(viewer.ask(1, ALL_EVENTS).to_string(), "Events{missed=0 event_seq=0}");
    assert_eq!(viewer.ask(2, RAISE).field("code"), Some("Forbidden"));
    assert_eq!(viewer.ask(3, "Ping{courier_id=ana event_ts=now}").field("code"), Some("Forbidden"));
}

#[test]
fn the_items_of_a_frame_stand_alone_and_a_broken_frame_ends_the_connection() {
    let server = Served::start();
    let mut connection = Connection::in_session(&server.listen, 0);
    connection.send(&[]);
    connection.send(&[(1, &set_vans(3)), (2, "Bytes ff"), (3, RAISE), (u64::MAX, RAISE)]);
    let replies = BTreeMap::from_iter((0..4).map(|_| connection.receive().unwrap()));
    assert_eq!([1, 3, u64::MAX].map(|request_id| replies[&request_id].number("limit")), [3, 4, 5]);
    assert_eq!(replies[&2].field("code"), Some("Invalid"));

    let too_long = [&(64u32 << 20 | 1).to_le_bytes()[..], &[0; 20]].concat();
    let item_past_its_frame = [&[21, 0, 0, 0][..], &[0; 8], &[99, 0, 0, 0], &[1; 9]].concat();
    for (frame, code) in [(too_long, "TooLarge"), (item_past_its_frame, "Invalid")] {
        let mut connection = Connection::in_session(&server.listen, 0);
        connection.write(&frame);
        let (request_id, reply) = connection.receive().unwrap();
        assert_eq!((request_id, reply.field("code")), (0, Some(code)));
        assert_eq!(connection.receive(), None);
    }
}

#[test]
fn sessions_and_keys_outlast_a_connection() {
    let server = Served::start();
    let keyed = |amount| {
        format!("Command{{key=once command=RaiseCounter{{counter_id=vans amount={amount}}}}}")
    };
    let mut first = Connection::in_session(&server.listen, 7);
    first.ask(1, &set_vans(3));
    assert_eq!(
        (first.ask(2, RAISE).number("limit"), first.ask(3, &keyed(10)).number("limit")),
        (4, 14)
    );

    let mut second = Connection::in_session(&server.listen, 7);
    assert_eq!(second.ask(2, RAISE).number("limit"), 4);
    second.confirmed = 4;
    assert_eq!(second.ask(4, RAISE).number("limit"), 15);
    assert_eq!(first.ask(2, RAISE).field("code"), Some("AlreadyConfirmed"));

    let mut other = Connection::in_session(&server.listen, 8);
    assert_eq!(other.ask(1, &keyed(10)).number("limit"), 14);
    assert_eq!(other.ask(2, &keyed(11)).field("code"), Some("KeyReused"));
}

#[test]
fn a_backup_is_read_in_parts() {
    let server = Served::start();
    let mut connection = Connection::in_session(&server.listen, 0);
    connection.ask(1, &set_vans(3));
    let mut read = |backup_id, offset| {
        connection.ask(2, &format!("Query ReadBackup{{backup_id={backup_id} offset={offset}}}"))
    };
    assert_eq!(read(1, 0).to_string(), "BackupPart{bytes=\"\"}");
    assert_eq!(read(2, 0).field("code"), Some("Overloaded"));
    assert_eq!(read(2, 5).field("code"), Some("ExportEnded"));
    let whole =
        std::iter::repeat_with(|| read(1, 0)).find(|part| part.field("len").is_some()).unwrap();
    let bytes =
        |part: &Message| hex::decode(part.field("bytes").unwrap().trim_matches('"')).unwrap();
    assert_eq!(bytes(&whole).len() as u64, whole.number("len"));
    assert_eq!(bytes(&read(1, 5)), bytes(&whole)[5..]);

    let file = server.folder.path().join("backup");
    fs::write(&file, bytes(&whole)).unwrap();
    assert!(run(&["verify", text(&file)], "").succeeded);
}

#[test]
fn limits_and_a_stop_are_reported() {
    let ping = |courier_id| format!("Ping{{courier_id={courier_id} event_ts=now}}");
    let server = Served::configured("limits.backlog = 1");
    let mut connection = Connection::in_session(&server.listen, 0);
    connection.send(&[(1, &set_vans(3)), (2, &ping("ana")), (3, RAISE)]);
    let replies = BTreeMap::from_iter((0..3).map(|_| connection.receive().unwrap()));
    assert_eq!(
        (replies[&2].to_string(), replies[&3].field("code")),
        ("Ping Busy".to_owned(), Some("Overloaded"))
    );

    let mut server = Served::configured("limits.couriers = 1\nremember.events_kb = 1");
    let mut connection = Connection::in_session(&server.listen, 0);
    assert_eq!(connection.ask(1, &ping("ana")).to_string(), "Ping Applied{late=false}");
    assert_eq!(connection.ask(2, &ping("ben")).to_string(), "Ping Refused{cause=FleetFull}");

    (3..1000).for_each(|number| connection.send(&[(number, &set_vans(number))]));
    (3..1000).for_each(|_| assert_eq!(connection.receive().unwrap().1.0[0], "Counter"));
    for request in [ALL_EVENTS, "Query AwaitEvents{after=0 limit=1000 wait=0}"] {
        let reply = connection.ask(1000, request);
        let kept = Vec::from_iter(reply.fields("seq").map(|seq| seq.parse::<u64>().unwrap()));
        assert!(reply.number("missed") > 0 && !kept.is_empty(), "{reply}");
        assert_eq!(kept, Vec::from_iter(reply.number("missed") + 1..=998));
    }

    connection.send(&[(1001, "Query AwaitEvents{after=998 wait=60000}")]);
    connection.ask(1002, "Query GetExpiry{}");
    assert!(server.stop(Signal::TERM).success());
    let (request_id, reply) = connection.receive().unwrap();
    assert_eq!((request_id, &*reply.to_string()), (1001, "EventBatch{missed=0 cursor=998}"));
}

#[tokio::test]
async fn a_log_that_cannot_grow_is_reported() {
    let server = Served::configured("storage.segment_kb = 8");
    // A folder in the spare segment's place makes preallocation fail, as a full disk does.
    let spare = server.data().join("decisions.spare");
    eventually(async || fs::remove_file(&spare).and_then(|()| fs::create_dir(&spare)).is_ok())
        .await;
    let mut connection = Connection::in_session(&server.listen, 0);
    let mut replies = (1..10_000).map(|number| connection.ask(number, &set_vans(number)));
    let refusal = replies.find(|reply| reply.0[0] != "Counter").unwrap();
    assert_eq!(refusal.field("code"), Some("Unavailable"));
}
