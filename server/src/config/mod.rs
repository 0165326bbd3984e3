//! The server's settings. `examples/hexrank.toml` explains each one.

mod fleet;
mod peers;
pub mod tls;

use std::collections::BTreeSet;
use std::num::{NonZeroU8, NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};

use hexrank_engine::{check_fleet_name, checks};
use hexrank_persistence::Backend;
use hexrank_protocol::{Millis, Policy, Token};
use ring::hmac;
use serde::Deserialize;

pub use fleet::FleetConfig;
pub use peers::Peers;

use crate::access::TokenRecord;
use crate::error::{Error, excerpt};
use crate::positions::MAX_COURIERS;

/// Declares a section in which every key has a default and an unknown key is an error.
macro_rules! section {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field_visibility:vis $field:ident: $kind:ty = $default:expr,)*
    }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        $visibility struct $name {
            $($(#[$field_meta])* $field_visibility $field: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }
    };
}

macro_rules! positive {
    ($number:expr) => {
        const { std::num::NonZero::new($number).unwrap() }
    };
}

section! {
    /// How to run a server. What has no public field is set through [`Config::from_toml`].
    pub struct Config {
        /// The folder for the log and snapshots.
        pub data_dir: PathBuf = "hexrank-data".into(),
        /// The address of the binary protocol.
        pub listen: String = "127.0.0.1:7440".to_owned(),
        /// The address of the HTTP API.
        pub http: String = "127.0.0.1:7441".to_owned(),
        /// The address of the Redis protocol, which is not served without one.
        pub resp: Option<String> = None,
        /// What the program that runs the server should log, and how.
        pub log: Logging = Logging::default(),
        /// Whether and where to record pings.
        pub record: Record = Record::default(),
        /// Who may use the server.
        pub access: Access = Access::default(),
        /// The certificate of all ports.
        pub tls: Tls = Tls::default(),
        /// The other nodes, if there are any.
        pub cluster: Cluster = Cluster::default(),
        /// The order API and the base map that the web console uses.
        pub console: Console = Console::default(),
        pub(crate) io_threads: Option<NonZeroU8> = None,
        pub(crate) pings: Pings = Pings::default(),
        pub(crate) couriers: Couriers = Couriers::default(),
        pub(crate) areas: Policy = Policy::default(),
        pub(crate) offers: Offers = Offers::default(),
        pub(crate) remember: Remember = Remember::default(),
        pub(crate) storage: Storage = Storage::default(),
        pub(crate) limits: Limits = Limits::default(),
    }
}

section! {
    /// The `[log]` section.
    pub struct Logging {
        /// The least severe level to write.
        #[serde(deserialize_with = "level")]
        pub level: tracing::Level = tracing::Level::INFO,
        /// The format of the lines.
        pub format: LogFormat = LogFormat::Text,
    }
}

section! {
    /// The `[record]` section.
    pub struct Record {
        /// The folder to record pings in, for `replay`. Nothing is recorded without one.
        pub folder: Option<PathBuf> = None,
        pub(crate) file_kb: NonZeroU32 = positive!(262_144),
        pub(crate) files: NonZeroU16 = positive!(16),
    }
}

section! {
    /// The `[access]` section.
    pub struct Access {
        /// Lets the server listen beyond loopback, and answer to any host name, even without
        /// tokens.
        pub allow_no_tokens: bool = false,
        pub(crate) tokens: Vec<TokenRecord> = Vec::new(),
    }
}

section! {
    /// The `[tls]` section. With both files given, neither port takes a connection without TLS.
    pub struct Tls {
        /// A PEM file of the server's certificate, and then any that link it to an authority.
        pub certificate: Option<PathBuf> = None,
        /// A PEM file of the certificate's private key.
        pub key: Option<PathBuf> = None,
        /// A PEM file of the certificates that vouch for a cluster's nodes, in place of the system's.
        pub authority: Option<PathBuf> = None,
    }
}

section! {
    /// The `[cluster]` section. Without a `node_id` the server is a single one.
    pub struct Cluster {
        /// This node's number, from 1.
        pub node_id: Option<u64> = None,
        /// Every node's binary port, this one's included.
        pub peers: Peers = Peers::default(),
        /// The secret with which the nodes authenticate each other. It is at least 32 bytes long,
        /// and is never read from the config file.
        #[serde(skip)]
        pub secret: Option<Token> = None,
        #[serde(rename = "election_s")]
        pub(crate) election: Millis = Millis::new(500),
    }
}

section! {
    /// The `[console]` section.
    pub struct Console {
        /// The order API's URL as a browser reaches it. The default is port 7442 of the console's
        /// own host.
        pub orders_url: Option<String> = None,
        /// An operator's token for the order API, which every admin is then given. It is never read
        /// from the config file.
        #[serde(skip)]
        pub orders_token: Option<Token> = None,
        /// The URL of a base map's tiles, with `{z}`, `{x}` and `{y}` in it.
        pub tiles_url: Option<String> = None,
        /// The credit that the base map's provider asks for.
        pub tiles_credit: Option<String> = None,
    }
}

/// How log lines are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LogFormat {
    /// A message and `key=value` fields.
    Text,
    /// One JSON object a line.
    Json,
}

section! {
    pub(crate) struct Pings {
        #[serde(rename = "position_ttl_s")]
        pub position_ttl: Millis = Millis::from_secs(30),
        #[serde(rename = "max_ahead_s")]
        pub max_ahead: Millis = Millis::from_secs(30),
        pub max_speed_mps: Option<f64> = None,
    }
}

section! {
    pub(crate) struct Couriers {
        pub max_jobs: NonZeroU8 = positive!(1),
        #[serde(rename = "lost_after_s")]
        pub lost_after: Millis = Millis::from_secs(30),
        #[serde(rename = "forget_after_s")]
        pub forget_after: Millis = Millis::from_secs(86_400),
        #[serde(rename = "erase_within_s")]
        pub erase_within: Millis = Millis::from_secs(60),
        pub outage_over: u32 = 1000,
    }
}

section! {
    pub(crate) struct Offers {
        #[serde(rename = "ttl_s")]
        pub ttl: Millis = Millis::from_secs(15),
        pub max_jobs: NonZeroU8 = positive!(3),
    }
}

section! {
    pub(crate) struct Remember {
        #[serde(rename = "ended_offers_s")]
        pub ended_offers: Millis = Millis::from_secs(3600),
        #[serde(rename = "ended_holds_s")]
        pub ended_holds: Millis = Millis::from_secs(86_400),
        pub ended_mb: NonZeroU32 = positive!(128),
        #[serde(rename = "ended_at_least_s")]
        pub ended_at_least: Millis = Millis::from_secs(600),
        #[serde(rename = "idempotency_keys_s")]
        pub idempotency_keys: Millis = Millis::from_secs(600),
        #[serde(rename = "sessions_s")]
        pub sessions: Millis = Millis::from_secs(3600),
        #[serde(rename = "audit_s")]
        pub audit: Millis = Millis::from_secs(90 * 86_400),
        pub events_kb: NonZeroU32 = positive!(8192),
        pub courier_history: NonZeroU16 = positive!(20),
        pub area_history: NonZeroU16 = positive!(500),
    }
}

section! {
    pub(crate) struct Storage {
        pub io: Io = Io::Auto,
        pub segment_kb: NonZeroU32 = positive!(8192),
        pub snapshot_after_kb: NonZeroU32 = positive!(131_072),
        #[serde(rename = "save_positions_every_s")]
        pub save_positions_every: Millis = Millis::new(500),
    }
}

section! {
    pub(crate) struct Limits {
        pub connections: NonZeroU32 = positive!(10_000),
        pub in_flight_per_connection: NonZeroU16 = positive!(4096),
        pub subscriptions: NonZeroU32 = positive!(100_000),
        pub backlog: NonZeroU32 = positive!(131_072),
        pub buffers_mb: NonZeroU32 = positive!(1024),
        #[serde(rename = "request_s")]
        pub request: Millis = Millis::from_secs(30),
        #[serde(rename = "idle_s")]
        pub idle: Millis = Millis::from_secs(600),
        pub couriers: NonZeroU32 = positive!(10_000_000),
        pub areas: NonZeroU32 = positive!(1_000_000),
        pub records: NonZeroU32 = positive!(10_000_000),
        pub idempotency_records: NonZeroU32 = positive!(10_000_000),
        pub audit_mb: NonZeroU32 = positive!(1024),
        pub fleets: NonZeroU32 = positive!(10_000),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Io {
    Auto,
    #[allow(clippy::enum_variant_names, reason = "it is the interface's name")]
    IoUring,
    Syscalls,
}

fn level<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<tracing::Level, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}

/// Names the line of a mistake and quotes it, unless somebody may have pasted a secret there.
fn explain(text: &str, error: &toml::de::Error) -> Error {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    let line = before.matches('\n').count();
    let source = text.lines().nth(line).unwrap_or_default().trim();
    let section = before.lines().rfind(|line| line.trim_start().starts_with('['));
    let is_sensitive =
        [source, section.unwrap_or_default()].map(str::to_lowercase).iter().any(|text| {
            ["access", "token", "hxr_", "tls", "secret"].iter().any(|word| text.contains(word))
        });
    let message = error.message();
    Error::Config(match message.split_once(", expected") {
        _ if !is_sensitive => format!("line {} ({}): {message}", line + 1, excerpt(source)),
        Some((_, wanted)) => format!("line {}: expected{wanted}", line + 1),
        None => format!("line {}: {message}", line + 1),
    })
}

impl Config {
    /// Returns the default settings on loopback ports that the system picks, for tests and
    /// demonstrations.
    pub fn ephemeral(data_dir: &Path) -> Self {
        let any_port = || "127.0.0.1:0".to_owned();
        Self {
            data_dir: data_dir.to_owned(),
            listen: any_port(),
            http: any_port(),
            ..Self::default()
        }
    }

    /// Reads and checks the text of a config file. An unknown key is an error.
    pub fn from_toml(text: &str) -> Result<Self, Error> {
        let config: Self = toml::from_str(text).map_err(|error| explain(text, &error))?;
        config.check().map_err(Error::Config)?;
        Ok(config)
    }

    fn check(&self) -> Result<(), String> {
        if self.limits.couriers.get() > MAX_COURIERS {
            return Err(format!("limits.couriers must be at most {MAX_COURIERS}"));
        }
        let mut names = BTreeSet::new();
        for TokenRecord { name, roles, fleets, .. } in &self.access.tokens {
            if !names.insert(name) {
                return Err(format!("access.tokens has {name:?} twice"));
            } else if roles.is_empty() {
                return Err(format!("access.tokens gives {name:?} no role"));
            } else if fleets.as_ref().is_some_and(Vec::is_empty) {
                return Err(format!(
                    "access.tokens gives {name:?} no fleet; leave fleets out for all"
                ));
            }
            let checked = fleets.iter().flatten().try_for_each(check_fleet_name);
            checked
                .map_err(|cause| format!("access.tokens, in the fleets of {name:?}: {cause}"))?;
        }
        if !(100..=60_000).contains(&self.cluster.election.get()) {
            return Err("cluster.election_s must be from 0.1 to 60".to_owned());
        }
        self.console.check()?;
        hexrank_engine::check_policy(&self.areas).map_err(|cause| format!("areas.{cause}"))?;
        checks::duration("pings.max_ahead_s", self.pings.max_ahead)?;
        checks::max_speed(self.pings.max_speed_mps)?;
        let lives = [
            ("pings.position_ttl_s", self.pings.position_ttl),
            ("couriers.lost_after_s", self.couriers.lost_after),
            ("couriers.forget_after_s", self.couriers.forget_after),
            ("couriers.erase_within_s", self.couriers.erase_within),
            ("offers.ttl_s", self.offers.ttl),
            ("remember.ended_offers_s", self.remember.ended_offers),
            ("remember.ended_holds_s", self.remember.ended_holds),
            ("remember.ended_at_least_s", self.remember.ended_at_least),
            ("remember.idempotency_keys_s", self.remember.idempotency_keys),
            ("remember.sessions_s", self.remember.sessions),
            ("remember.audit_s", self.remember.audit),
            ("storage.save_positions_every_s", self.storage.save_positions_every),
            ("limits.request_s", self.limits.request),
            ("limits.idle_s", self.limits.idle),
        ];
        lives.into_iter().try_for_each(|(name, life)| checks::lifetime(name, life))
    }

    /// By default, one core is left for the writer and the rest serve sockets.
    pub(crate) fn io_threads(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.io_threads.map_or_else(|| (cores() - 1).clamp(1, 16), |count| count.get().into())
    }
}

impl Access {
    /// Whether callers need a token.
    pub fn has_tokens(&self) -> bool {
        !self.tokens.is_empty()
    }
}

impl Cluster {
    /// Returns the key with which nodes authenticate each other. Without a secret it is one that
    /// anybody can make.
    pub(crate) fn key(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, self.secret.as_ref().map_or("", Token::expose).as_bytes())
    }

    /// Returns the token with which nodes forward HTTP calls to the leader.
    pub(crate) fn forwarding_token(&self) -> Token {
        Token::new(hex::encode(hmac::sign(&self.key(), b"forwarding"))).expect("it is ASCII")
    }
}

impl Console {
    fn check(&self) -> Result<(), String> {
        let is_web = |url: &String| url.starts_with("http://") || url.starts_with("https://");
        let has_tile = |url: &String| url.contains("{z}") && url.contains("{x}");
        if !self.orders_url.iter().all(is_web) {
            Err("console.orders_url must begin with http:// or https://".to_owned())
        } else if !self.tiles_url.iter().all(|url| is_web(url) && has_tile(url)) {
            Err("console.tiles_url must be like https://HOST/{z}/{x}/{y}.png".to_owned())
        } else {
            Ok(())
        }
    }
}

impl Storage {
    pub fn backend(&self) -> Backend {
        match self.io {
            Io::Auto => Backend::Auto,
            Io::IoUring => Backend::IoUring,
            Io::Syscalls => Backend::Syscalls,
        }
    }

    pub fn segment_len(&self) -> usize {
        (self.segment_kb.get() as usize) << 10
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_key_or_value_is_named_with_its_line() {
        for (text, expected) in [
            (
                "\n[pings]\nposition_ttl = 5",
                "line 3 (position_ttl = 5): unknown field `position_ttl`",
            ),
            ("listne = 'x'", "line 1 (listne = 'x'): unknown field `listne`"),
            ("[areas]\ndwell_s = -1", "line 2 (dwell_s = -1): -1 is not a number of seconds"),
            ("[couriers]\nmax_jobs = 0", "line 2 (max_jobs = 0)"),
            ("[areas]\nheartbeat_s = 0", "areas.heartbeat_s must be"),
            ("[areas]\nexit_margin_m = nan", "areas.exit_margin_m must be"),
            ("[offers]\nttl_s = 0", "offers.ttl_s must be"),
            ("[console]\norders_url = 'localhost:7442'", "console.orders_url must begin"),
            ("[console]\ntiles_url = 'https://tiles.example'", "console.tiles_url must be"),
        ] {
            let message = Config::from_toml(text).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn a_mistake_near_a_secret_does_not_repeat_it() {
        for (text, expected) in [
            ("[[access.tokens]]\nname = 'a'\nsecret = 'hunter2'", "line 3: expected one of `name`"),
            ("[[access.tokens]]\nsha256 = 'hunter22'", "line 2: "),
            ("[[access.tokens]]\nroles = ['hunter2']", "line 2: expected one of `read`"),
            ("[access]\ntokens = ['hunter2']", "line 2: expected struct"),
            ("[access]\nhunter2", "line 2: "),
            ("token = 'hunter2'", "line 1: expected one of"),
        ] {
            let message = Config::from_toml(text).unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let plain = Config::from_toml("[offers]\nttl_s = 2.5\n").unwrap();
        assert_eq!(plain.offers.ttl, Millis::new(2500));
        assert_eq!(Config::from_toml("\u{feff}[offers]\r\nttl_s = 2.5\r\n").unwrap(), plain);
    }
}
