//! The public items of `hexrank-server`.

use std::fmt::{Debug, Display};
use std::io;
use std::io::Read;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use hexrank_protocol as protocol;
use hexrank_server::{
    Access, Cluster, Config, Console, Error, LogFormat, Logging, Peers, Record, Role, Server, Tls,
    input, offline, replay,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::AutoTraits;

implement! {
    Access, Cluster, Config, Console, Logging, Peers, Record, Tls:
        [AutoTraits + Clone + Debug + Default + DeserializeOwned + PartialEq]
    Error: [Send + Sync + Unpin + Debug + Display + std::error::Error]
    LogFormat: [AutoTraits + Clone + Copy + Debug + DeserializeOwned + Eq + PartialEq]
    Role:
        [AutoTraits + Clone + Copy + Debug + DeserializeOwned + Display + Eq + PartialEq +
        Serialize]
    Server, replay::Replay: [Send + Sync + Unpin]
    input::AreaFile, input::AreaOptions, offline::RestoreOptions:
        [AutoTraits + Clone + Debug + Default]
    input::InputError: [AutoTraits + Clone + Debug + Display + Eq + PartialEq + std::error::Error]
    input::PingParser: [AutoTraits]
    input::PingReader: [Send + Unpin]
    input::Row, input::Step: [AutoTraits + Clone + Debug + PartialEq]
    offline::Contents, offline::Problem, offline::Restored: [AutoTraits + Clone + Debug + Serialize]
    offline::Report: [AutoTraits + Clone + Debug + Default + Serialize]
    replay::AreaFigures, replay::Departures: [AutoTraits + Clone + Debug + PartialEq + Serialize]
    replay::Summary: [AutoTraits + Debug + Default]
    Error: [From<hexrank_persistence::Error> + From<io::Error>]
    Peers: [FromStr<Err = String> + TryFrom<String, Error = String>]
    Role: [FromStr<Err = serde::de::value::Error>]
    input::PingReader: [Iterator<Item = Result<input::Row, input::InputError>>]
}

fields! {
    Access { allow_no_tokens: bool }
    Cluster { node_id: Option<u64>, peers: Peers, secret: Option<protocol::Token> }
    Config {
        data_dir: PathBuf, listen: String, http: String, log: Logging, record: Record,
        access: Access, tls: Tls, cluster: Cluster, console: Console
    }
    Console {
        orders_url: Option<String>, orders_token: Option<protocol::Token>,
        tiles_url: Option<String>, tiles_credit: Option<String>
    }
    Logging { level: tracing::Level, format: LogFormat }
    Record { folder: Option<PathBuf> }
    Tls { certificate: Option<PathBuf>, key: Option<PathBuf>, authority: Option<PathBuf> }
    input::AreaFile { areas: Vec<protocol::Area>, invalid: Vec<input::InputError> }
    input::AreaOptions { id_property: Option<String>, file_stem: Option<String> }
    input::Row { line: u64, ping: Result<protocol::Ping, input::InputError> }
    input::Step { line: u64, at: protocol::Timestamp, request: protocol::Request }
    offline::Contents {
        as_of: protocol::Timestamp, couriers: usize, areas: usize, event_seq: u64
    }
    offline::Problem { cause: String, remedy: String }
    offline::Report {
        contents: Option<offline::Contents>, problems: Vec<offline::Problem>,
        warnings: Vec<String>
    }
    offline::RestoreOptions { salvage: bool, epoch: Option<u64> }
    offline::Restored { contents: offline::Contents, epoch: u64 }
    replay::AreaFigures {
        area_id: protocol::Id, joins: u64, restored: u64, waitlisted: u64,
        departures: Vec<replay::Departures>
    }
    replay::Departures {
        reason: protocol::Reason, count: u64, median_wait_s: f64, p90_wait_s: f64,
        max_wait_s: f64
    }
}

codes! {
    LogFormat { Text, Json }
    Role { Read, Ingest, Dispatch, Admin }
}

variants! {
    Error {
        Config(String), Refused(String), Storage(hexrank_persistence::Error), System(io::Error)
    }
}

functions! {
    Access {
        fn has_tokens(this: &Access) -> bool;
    }
    Config {
        fn ephemeral(data_dir: &Path) -> Config;
        fn from_toml(text: &str) -> Result<Config, Error>;
    }
    Server {
        fn start(config: Config) -> Result<Server, Error>;
        fn listen_address(this: &Server) -> SocketAddr;
        fn http_address(this: &Server) -> SocketAddr;
        fn shut_down(this: Server) -> Result<(), Error>;
    }
    input::PingParser {
        fn new(time_zone: Option<&str>) -> Result<input::PingParser, input::InputError>;
        fn parse(this: &input::PingParser, json: &[u8]) -> Result<protocol::Ping, input::InputError>;
    }
    input::PingReader {
        fn new(
            input: impl Read + Send + 'static, time_zone: Option<&str>
        ) -> Result<input::PingReader, input::InputError>;
        fn notes(this: &input::PingReader) -> &[String];
    }
    replay::Replay {
        fn new(
            config: Config, areas: Vec<protocol::Area>
        ) -> Result<replay::Replay, protocol::Refusal>;
        fn ping(this: &mut replay::Replay, ping: protocol::Ping) -> protocol::PingResult;
        fn perform(
            this: &mut replay::Replay, at: protocol::Timestamp, request: protocol::Request
        ) -> protocol::Reply;
        fn clock(this: &replay::Replay) -> Option<protocol::Timestamp>;
        fn take_events(this: &mut replay::Replay) -> Vec<protocol::Event>;
        fn queues(this: &replay::Replay) -> Vec<protocol::Queue>;
    }
    replay::Summary {
        fn add(this: &mut replay::Summary, event: &protocol::Event);
        fn finish(this: replay::Summary) -> Vec<replay::AreaFigures>;
    }
    hexrank_server {
        fn new_token(name: protocol::Id, roles: Vec<Role>) -> (protocol::Token, String);
    }
    input {
        fn read_areas(
            input: impl Read, options: &input::AreaOptions
        ) -> Result<input::AreaFile, input::InputError>;
        fn read_script(input: impl Read) -> Result<Vec<input::Step>, input::InputError>;
        fn set_policy(
            policy: &mut protocol::Policy, name: &str, value: &str
        ) -> Result<(), input::InputError>;
    }
    offline {
        fn restore(
            source: &Path, data_dir: &Path, options: &offline::RestoreOptions
        ) -> Result<offline::Restored, Error>;
        fn verify(source: &Path) -> Result<offline::Report, Error>;
    }
}

/// A caller can match this variant, and cannot make it.
fn cannot_listen(error: Error) -> Option<(String, io::Error)> {
    if let Error::Listen { address, cause, .. } = error { Some((address, cause)) } else { None }
}
