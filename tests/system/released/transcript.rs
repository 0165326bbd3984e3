//! Requests, and the replies that the released program gave to them.
//!
//! ```text
//! # A remark.
//! > Command SetCounter{counter_id=vans limit=3}
//! < Counter{counter_id=vans limit=3 used=0 held=0 confirmed=0}
//! > until Expired: Query GetHold{hold_id=brief}
//! < Hold{hold_id=brief state=Expired ...
//! ```
//!
//! A request after `until` is repeated until its reply has that word. An indented line continues
//! the one above.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::client::{Connection, Message, now_ms};
use super::{fixture, is_recording};

/// These follow the wall clock even in stored data, since engine time stands still while the
/// server is down.
const DEADLINES: [&str; 6] = [
    "generated_at=",
    "expires_at=",
    "reservation_expires_at=",
    "thaws_at=",
    "kept_until=",
    "cooldown_until=",
];
const HOUR_MS: f64 = 3_600_000.0;

pub struct Exchange {
    remarks: String,
    pub request: String,
    pub reply: Option<Message>,
}

impl Exchange {
    pub fn new(request: &str, reply: Message) -> Self {
        Self { remarks: String::new(), request: request.to_owned(), reply: Some(reply) }
    }

    /// The operation alone, if the request is a command.
    pub fn command(&self) -> Option<&str> {
        self.request.strip_prefix("Command ")
    }

    /// Sends the request, with a command under `key` if there is one.
    pub fn ask(&self, connection: &mut Connection, request_id: u64, key: Option<&str>) -> Message {
        if let Some(command) = self.command() {
            let key = key.map(|key| format!("key={key}")).unwrap_or_default();
            return connection.ask(request_id, &format!("Command{{{key} command={command}}}"));
        }
        let Some(condition) = self.request.strip_prefix("until ") else {
            return connection.ask(request_id, &self.request);
        };
        let ((awaited, request), started) = (condition.split_once(": ").unwrap(), Instant::now());
        loop {
            let reply = connection.ask(request_id, request);
            if reply.0.iter().any(|word| word == awaited) {
                return reply;
            }
            assert!(started.elapsed().as_secs() < 120, "{} still gets {reply}", self.request);
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// A refusal's message is for people and may change, so a difference in it is only printed.
    #[track_caller]
    pub fn assert_reply(&self, found: &Message) {
        let expected = self.reply.as_ref().expect("no reply has been recorded");
        let comparable =
            |reply| map_fields(reply, |name, _| (name == "message=").then(String::new));
        let report = format!("{}\nexpected {expected}\n   found {found}", self.request);
        assert!(
            comparable(found) == comparable(expected) && found.field("message") != Some("\"\""),
            "{report}"
        );
        if found != expected {
            println!("a message has changed: {report}");
        }
    }
}

pub struct Transcript {
    pub path: PathBuf,
    pub exchanges: Vec<Exchange>,
}

impl Transcript {
    pub fn read(name: &str) -> Self {
        let (path, mut remarks, mut exchanges) = (fixture(name), String::new(), Vec::new());
        for line in fs::read_to_string(&path).unwrap().replace("\n    ", " ").lines() {
            if let Some(request) = line.strip_prefix("> ") {
                let remarks = std::mem::take(&mut remarks);
                exchanges.push(Exchange { remarks, request: request.to_owned(), reply: None });
            } else if let Some(reply) = line.strip_prefix("< ") {
                exchanges.last_mut().unwrap().reply = Some(Message::parse(reply));
            } else {
                remarks += &format!("{line}\n");
            }
        }
        Self { path, exchanges }
    }

    pub fn write(&self) {
        let lines = self.exchanges.iter().map(|Exchange { remarks, request, reply }| {
            let reply = reply.as_ref().unwrap().to_string().replace(" {seq=", "\n    {seq=");
            format!("{remarks}> {request}\n< {reply}\n")
        });
        fs::write(&self.path, String::from_iter(lines)).unwrap();
    }

    /// Has `ask` send each request under its number, from 1, and compares the replies. A request
    /// that has no reply yet gets it while recording.
    pub fn play(&mut self, started_ms: i64, mut ask: impl FnMut(u64, &Exchange) -> Message) {
        let is_incomplete = self.exchanges.iter().any(|exchange| exchange.reply.is_none());
        for (number, exchange) in (1..).zip(&mut self.exchanges) {
            let found = steady(&ask(number, exchange), started_ms);
            if is_recording() {
                exchange.reply.get_or_insert_with(|| found.clone());
            }
            exchange.assert_reply(&found);
        }
        if is_incomplete {
            self.write();
        }
    }
}

/// Replaces the values for which `replacement` has one, given a field's name and value.
fn map_fields(message: &Message, replacement: impl Fn(&str, &str) -> Option<String>) -> Message {
    let mut words = message.0.clone();
    for (at, pair) in message.0.windows(2).enumerate() {
        if let Some(word) = replacement(&pair[0], &pair[1]) {
            words[at + 1] = word;
        }
    }
    Message(words)
}

/// Leaves out what differs from run to run. Deadlines, and the times since `started_ms`, become
/// whole hours from now.
pub fn steady(reply: &Message, started_ms: i64) -> Message {
    let now = now_ms();
    let mut reply = map_fields(reply, |name, value| match name {
        "age_ms=" | "staleness_ms=" => Some("some".to_owned()),
        // The last digits depend on the system's trigonometry.
        "distance_m=" => Some(format!("{:.3}", value.parse::<f64>().unwrap())),
        _ => {
            let time: i64 = value.strip_prefix('@')?.parse().unwrap();
            // The server's clock may be a few milliseconds off the system's.
            let is_recent = (started_ms - 1000..now + 1000).contains(&time);
            let hours = ((time - now) as f64 / HOUR_MS).round() as i64;
            (is_recent || DEADLINES.contains(&name))
                .then(|| if hours == 0 { "now".to_owned() } else { format!("now{hours:+}h") })
        }
    });
    // It appears a minute after the first departure, and so only in a slow run.
    if let Some(at) = reply.0.iter().position(|word| word == "estimated_wait=") {
        reply.0.drain(at..at + 2);
    }
    reply
}
