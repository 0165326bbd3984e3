//! Format 1 opens whole: every record reads as it did in the release, what follows from it is the
//! same, and no remembered command is applied again. `formats.rs` has the older checks of `killed/`,
//! `stopped/` and `backup`, through the command line.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rustix::process::Signal;

use super::client::{Connection, Message, now_ms};
use super::transcript::{Exchange, Transcript};
use super::{SETTINGS, fixture};
use crate::{Served, copy_folder, run, text};

/// The session of the commands in `retries/`. It has confirmed none of them.
const SESSION: u128 = 0x0102_0304_0506_0708_090a_0b0c_0d0e_0f10;
/// A session there that has confirmed its first command, and not its second.
const CONFIRMING_SESSION: u128 = 8;
const RAISE: &str = "Command{command=RaiseCounter{counter_id=bays amount=1}}";

#[derive(Clone, Copy)]
enum Kind {
    Single,
    /// The only voter of a cluster. Its address is in its folder, and nobody calls it there.
    Node(&'static str),
}

fn serve(kind: Kind, settings: &str, fill_data: impl FnOnce(&Path)) -> Served {
    let folder = tempfile::tempdir().unwrap();
    // Even a sole voter refuses requests after a stall that outlasts its lease.
    let lease = if matches!(kind, Kind::Node(_)) { "cluster.election_s = 4\n" } else { "" };
    fs::write(folder.path().join("hexrank.toml"), format!("{lease}{settings}")).unwrap();
    if let Kind::Node(address) = kind {
        let flags =
            format!("--listen 127.0.0.1:0 --http 127.0.0.1:0 --node-id 1 --peers 1={address}");
        fs::write(folder.path().join("flags"), flags).unwrap();
    }
    fill_data(&folder.path().join("data"));
    Served::start_in(folder, "")
}

fn assert_verified(path: &Path) {
    let report = run(&["verify", text(path), "--json"], "").lines().remove(0);
    assert!(report["couriers"].is_u64(), "{report}");
}

fn open(kind: Kind, name: &str) -> Served {
    let source = fixture("format-1").join(name);
    assert_verified(&source);
    serve(kind, SETTINGS, |data| copy_folder(&source, data))
}

fn restore(source: &Path) -> Served {
    serve(Kind::Single, SETTINGS, |data| {
        let ran = run(&["restore", text(source), "--epoch", "9", "--data-dir", text(data)], "");
        assert!(ran.succeeded, "{}", ran.err);
    })
}

/// Waits until a node leads.
fn connect(server: &Served, session: u128) -> Connection {
    for _ in 0..12_000 {
        let mut connection = Connection::open(&server.listen).unwrap();
        if connection.greet(&format!("session={session}")).unwrap().number("version") == 1 {
            return connection;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("the node never led");
}

/// Sends each command again, first in its session and then under its key.
fn assert_remembered(server: &Served, replies: &str) {
    let (mut in_session, mut sessionless) = (connect(server, SESSION), connect(server, 0));
    let last_event = |connection: &mut Connection| {
        connection.ask(1, "Query ListEvents{after=0 limit=1}").number("event_seq")
    };
    let before = last_event(&mut sessionless);
    for (number, exchange) in (1..).zip(Transcript::read(replies).exchanges) {
        exchange.assert_reply(&exchange.ask(&mut in_session, number, None));
        exchange.assert_reply(&exchange.ask(&mut sessionless, 1, Some(&format!("key-{number}"))));
        let other =
            format!("Command{{key=key-{number} command=SetCounter{{counter_id=other limit=1}}}}");
        assert_eq!(
            sessionless.ask(1, &other).field("code"),
            Some("KeyReused"),
            "{}",
            exchange.request
        );
    }
    let mut confirming = connect(server, CONFIRMING_SESSION);
    assert_eq!(confirming.ask(1, RAISE).field("code"), Some("AlreadyConfirmed"));
    assert_eq!(confirming.ask(2, RAISE).number("limit"), 31);
    assert_eq!(last_event(&mut sessionless), before);
}

/// The replies to a transcript's reads, without what a kill may lose: positions, and times of pings.
fn durable_state(server: &Served, transcript: &Transcript, started_ms: i64) -> Vec<Message> {
    let mut connection = connect(server, 0);
    let reads =
        transcript.exchanges.iter().filter(|exchange| exchange.request.starts_with("Query "));
    let replies = reads.map(|exchange| {
        let mut reply =
            super::transcript::steady(&exchange.ask(&mut connection, 1, None), started_ms);
        if reply.0[0] == "Courier" {
            let is_position = |word: &String| word == "position=" || word == "last_ping_at=";
            reply.0.truncate(reply.0.iter().position(is_position).unwrap_or(reply.0.len() - 1));
        }
        reply
    });
    replies.collect()
}

/// Plays a transcript that reads every record and then changes many. The result must outlast both
/// kinds of stop. `replies` has the commands that the folder remembers.
fn assert_whole(start: impl FnOnce() -> Served, transcript: &str, replies: Option<&str>) {
    let started_ms = now_ms();
    let (mut server, mut transcript) = (start(), Transcript::read(transcript));
    let assert_retries =
        |server: &Served| replies.iter().for_each(|replies| assert_remembered(server, replies));
    assert_retries(&server);
    let mut connection = connect(&server, 0);
    transcript.play(started_ms, |number, exchange| exchange.ask(&mut connection, number, None));

    let state = durable_state(&server, &transcript, started_ms);
    for signal in [Signal::KILL, Signal::TERM] {
        server.stop(signal);
        assert_verified(&server.data());
        server.resume().unwrap();
        assert_retries(&server);
        for (found, expected) in durable_state(&server, &transcript, started_ms).iter().zip(&state)
        {
            assert!(found == expected, "after {signal:?}\nexpected {expected}\n   found {found}");
        }
    }
}

#[test]
fn a_log_and_a_snapshot_with_every_logged_operation_open_whole() {
    for name in ["killed", "stopped"] {
        assert_whole(|| open(Kind::Single, name), "format-1/opened.txt", None);
    }
}

#[test]
fn a_backup_and_both_folders_are_restored_whole() {
    assert_verified(&fixture("format-1/backup"));
    for name in ["backup", "killed", "stopped"] {
        assert_whole(|| restore(&fixture("format-1").join(name)), "format-1/restored.txt", None);
    }
}

#[test]
fn retries_are_remembered_from_a_log_and_from_a_snapshot() {
    for name in ["retries/killed", "retries/stopped"] {
        let replies = "format-1/retries/replies.txt";
        assert_whole(|| open(Kind::Single, name), "format-1/retries/opened.txt", Some(replies));
        assert_remembered(&restore(&fixture("format-1").join(name)), replies);
    }
}

#[test]
fn the_folder_of_a_node_with_a_learner_opens_whole() {
    assert_whole(|| open(Kind::Node("127.255.1.1:7440"), "node"), "format-1/node-opened.txt", None);
}

#[test]
fn retries_are_remembered_from_a_nodes_snapshot_and_the_log_after_it() {
    let replies = "format-1/retries/node-replies.txt";
    let start = || open(Kind::Node("127.255.2.1:7440"), "retries/node");
    assert_whole(start, "format-1/retries/node-opened.txt", Some(replies));
    assert_remembered(&restore(&fixture("format-1/retries/node")), replies);
}

/// Plays every operation, with each command both in a session and under a key.
fn write_retries(server: &Served, replies: &str) {
    let (mut in_session, mut sessionless) = (connect(server, SESSION), connect(server, 0));
    let mut commands = Transcript { path: fixture(replies), exchanges: Vec::new() };
    for exchange in Transcript::read("protocol-1/operations.txt").exchanges {
        let number = commands.exchanges.len() as u64 + 1;
        if exchange.command().is_some() {
            let reply = exchange.ask(&mut in_session, number, Some(&format!("key-{number}")));
            commands.exchanges.push(Exchange::new(&exchange.request, reply));
        } else {
            exchange.ask(&mut sessionless, 1, None);
        }
    }
    commands.write();
    let mut confirming = connect(server, CONFIRMING_SESSION);
    confirming.ask(1, RAISE);
    confirming.confirmed = 2;
    confirming.ask(2, RAISE);
}

#[test]
#[ignore = "it writes the fixtures, which never change once their format is released"]
fn write_the_fixtures() {
    let keep = |server: &mut Served, signal, name: &str| {
        server.stop(signal);
        let mut spares = server.files("").into_iter().filter(|path| text(path).ends_with("spare"));
        spares.try_for_each(fs::remove_file).unwrap();
        let _ = fs::remove_dir_all(fixture(name));
        copy_folder(&server.data(), &fixture(name));
    };
    let mut single = serve(Kind::Single, SETTINGS, |_| ());
    write_retries(&single, "format-1/retries/replies.txt");
    // Positions are written behind.
    std::thread::sleep(Duration::from_secs(1));
    keep(&mut single, Signal::KILL, "format-1/retries/killed");
    single.resume().unwrap();
    keep(&mut single, Signal::TERM, "format-1/retries/stopped");

    let settings = format!("{SETTINGS}storage.snapshot_after_kb = 12");
    let mut node = serve(Kind::Node("127.255.2.1:7440"), &settings, |_| ());
    write_retries(&node, "format-1/retries/node-replies.txt");
    keep(&mut node, Signal::KILL, "format-1/retries/node");
}
