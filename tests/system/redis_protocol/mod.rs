//! The Redis protocol, through the crate `redis`.

mod commands;
mod guards;
mod oracle;
mod stock_clients;

use std::time::Duration;

use redis::{Connection, RedisResult, Value};

use crate::Served;

pub const RESP: &str = "resp = '127.0.0.1:0'\n";

pub struct Redis(pub Connection);

impl Redis {
    pub fn connect(address: &str) -> Self {
        Self::open(&format!("redis://{address}")).unwrap()
    }

    pub fn open(url: &str) -> RedisResult<Self> {
        let connection = redis::Client::open(url)?.get_connection()?;
        connection.set_read_timeout(Some(Duration::from_secs(120)))?;
        Ok(Self(connection))
    }

    /// Sends commands in one write. Spaces part their words.
    pub fn send(&mut self, lines: &[impl AsRef<str>]) {
        let pack =
            |line: &str| redis::pack_command(&Vec::from_iter(line.split(' ').map(Vec::from)));
        let bytes = Vec::from_iter(lines.iter().flat_map(|line| pack(line.as_ref())));
        self.0.send_packed_command(&bytes).unwrap();
    }

    pub fn pipeline(&mut self, lines: &[impl AsRef<str>]) -> Vec<Value> {
        self.send(lines);
        lines.iter().map(|_| self.0.recv_response().unwrap()).collect()
    }

    /// Returns the next reply as one line.
    pub fn next(&mut self) -> String {
        shown(&self.0.recv_response().unwrap())
    }

    pub fn ask(&mut self, line: &str) -> String {
        self.send(&[line]);
        self.next()
    }

    #[track_caller]
    pub fn hx(&mut self, line: &str) -> serde_json::Value {
        let reply = self.ask(&format!("HX {line}"));
        serde_json::from_str(&reply).expect(&reply)
    }

    /// Each line has a command, an arrow, and the reply. A reply that ends in three dots only begins so.
    #[track_caller]
    pub fn check(&mut self, script: &str) {
        let lines = script.trim().lines().map(|line| line.trim().split_once(" -> ").unwrap());
        for (command, expected) in lines {
            let reply = self.ask(command);
            let matches = expected
                .strip_suffix("...")
                .map_or(reply == expected, |start| reply.starts_with(start));
            assert!(matches, "{command} got {reply}, and not {expected}");
        }
    }
}

fn shown(value: &Value) -> String {
    let list = |items: Vec<String>| format!("[{}]", items.join(" "));
    match value {
        Value::Nil => "nil".to_owned(),
        Value::Okay => "OK".to_owned(),
        Value::Int(number) => number.to_string(),
        Value::Double(number) => number.to_string(),
        Value::BulkString(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Value::SimpleString(text) | Value::VerbatimString { text, .. } => text.clone(),
        Value::Array(items) => list(items.iter().map(shown).collect()),
        Value::Map(pairs) => {
            list(pairs.iter().flat_map(|(key, value)| [shown(key), shown(value)]).collect())
        }
        Value::ServerError(error) => {
            format!("-{} {}", error.code(), error.details().unwrap_or_default())
        }
        other => panic!("{other:?}"),
    }
}

/// Starts a server that has the area `lot`, around -122.386 37.616.
async fn server_with_lot(settings: &str) -> (Served, Redis) {
    let server = Served::configured(&format!("{RESP}{settings}"));
    crate::load_lot(&server.client().await, Duration::from_secs(600)).await;
    let redis = Redis::connect(&server.resp);
    (server, redis)
}
