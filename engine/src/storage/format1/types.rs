//! The frozen types of format 1. Their fields and variants are positional, and must never change.
//!
//! A log entry is a [`Now`] and then any number of [`Input`]s, all in Borsh. A snapshot is a `u32`
//! count and so many [`Courier`]s in Borsh, and then a [`Snapshot`] in rkyv. The protocol's own types
//! stand here in their encoding of protocol 1, which is frozen too.

use borsh::{BorshDeserialize, BorshSerialize};
use hexrank_protocol::{BaseStatus, Command, Id, Millis, OnMiss, Timestamp};
use rkyv::{Archive, Deserialize, Serialize};

/// A value in Borsh, inside a type that rkyv stores.
pub type Encoded = Vec<u8>;
pub type OrderKey = (u64, Vec<u64>);

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Now {
    pub tick: i64,
    pub wall: Timestamp,
    pub excused: i64,
}

#[derive(BorshSerialize, BorshDeserialize)]
#[allow(clippy::large_enum_variant, reason = "a value lives only while one entry is converted")]
pub enum Input {
    Start(Settings),
    Report(PingReport),
    Silence(Silence),
    Forget(Id),
    Call(CommandCall),
    Outage(bool),
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Settings {
    pub max_jobs: u8,
    pub lost_after: Millis,
    pub offer_ttl: Millis,
    pub remember_offers: Millis,
    pub remember_holds: Millis,
    pub remember_keys: Millis,
    pub remember_sessions: Millis,
    pub event_bytes: u64,
    pub courier_history: u32,
    pub area_history: u32,
    pub area_defaults: Rules,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Rules {
    pub dwell: Millis,
    pub exit_margin_m: f64,
    pub exit_grace: Millis,
    pub heartbeat: Millis,
    pub rejoin: Millis,
    pub max_accuracy_m: f64,
    pub reservation: Millis,
    pub cooldown: Millis,
    pub priority: i32,
    pub paused: bool,
    pub on_miss: OnMiss,
    pub back_places: u32,
    pub max_misses: Option<u32>,
    pub required_tags: Vec<Id>,
    pub max_length: Option<u32>,
    pub queue_only: bool,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct PingReport {
    pub courier_id: Id,
    pub event_ts: Timestamp,
    pub event_id: Option<Id>,
    pub status: Option<BaseStatus>,
    pub tags: Option<Vec<Id>>,
    pub transitions: Transitions,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Transitions {
    pub unbarred: Vec<AreaKey>,
    pub exit: Option<Exit>,
    pub entering: Option<Entering>,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct AreaKey(pub u64);

#[derive(BorshSerialize, BorshDeserialize)]
pub enum Exit {
    Begin,
    Return,
    Leave,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub enum Entering {
    Join(AreaKey),
    Restore(AreaKey),
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Silence {
    pub courier_id: Id,
    pub expired_at: Option<i64>,
    pub lost_at: Option<i64>,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct CommandCall {
    pub session_request: Option<SessionRequest>,
    pub key: Option<String>,
    pub command: Command,
    /// Only an offer to the nearest has one.
    pub found: Option<SearchResult>,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct SessionRequest {
    pub session: u128,
    pub sequence: u64,
    pub confirmed: u64,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct SearchResult {
    pub serving: Vec<AreaKey>,
    pub candidates: Vec<Candidate>,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Candidate {
    pub courier_id: Id,
    pub version: u64,
    pub distance_m: Option<f64>,
    pub is_from_queue: bool,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Snapshot {
    pub now: Encoded,
    pub troubled_at: i64,
    pub freeze: Option<Freeze>,
    pub settings: Encoded,
    pub tag_names: Vec<Option<String>>,
    /// The extras of the couriers that have some, in the order of those couriers.
    pub extras: Vec<Extras>,
    pub courier_version_floor: u64,
    pub areas: Vec<Area>,
    pub last_area_key: u64,
    pub queue_version_floor: u64,
    pub offers: Vec<Offer>,
    pub last_offer_id: u64,
    pub jobs: Vec<Job>,
    pub counters: Vec<Counter>,
    pub last_counter_generation: u64,
    pub holds: Vec<Hold>,
    pub leases: Vec<Lease>,
    pub last_lease_token: u64,
    pub sessions: Vec<Session>,
    pub keys: Vec<Key>,
    pub events_dropped_through: u64,
    pub events: Vec<Encoded>,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Courier {
    pub id: Id,
    pub version: u64,
    pub base: BaseStatus,
    pub reported: BaseStatus,
    pub reported_at: i64,
    pub tags: Option<u64>,
    pub has_extras: bool,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Extras {
    #[rkyv(with = rkyv::with::Niche)]
    pub details: Option<Box<Details>>,
    pub history: History,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Freeze {
    pub by: Encoded,
    pub since: i64,
    pub frozen_at: i64,
    pub deadline: Option<i64>,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct History {
    /// The protocol's events, one after another.
    pub events: Encoded,
    pub len: u32,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Details {
    pub offer_id: Option<u64>,
    pub jobs: Vec<(String, u64)>,
    pub trip: Option<u64>,
    pub max_jobs: Option<u8>,
    pub lost: bool,
    pub block: Option<Block>,
    pub place: Option<Place>,
    pub barred_from: Vec<u64>,
    /// The area and the deadline of each pass.
    pub passes: Vec<(String, i64)>,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Block {
    pub author: String,
    pub reason: String,
    pub deadline: Option<i64>,
}

#[derive(Archive, Serialize, Deserialize)]
pub enum Place {
    Queued { area: u64, is_waitlisted: bool, order_key: OrderKey, leaving_since: Option<i64> },
    Kept { area: u64, member: Box<Member>, until: i64 },
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Area {
    pub key: u64,
    pub definition: Encoded,
    pub operator_status: Option<u8>,
    pub resumed_at: i64,
    pub members: Vec<Member>,
    pub waitlist: Vec<Member>,
    pub last_number: u64,
    pub queue_version: u64,
    /// The time of each departure, and how many were ahead.
    pub departures: Vec<(i64, u32)>,
    pub history: History,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Member {
    pub order_key: OrderKey,
    pub courier_id: String,
    pub joined_at: i64,
    pub tags: u64,
    pub cooling_until: i64,
    pub misses: u32,
    pub with_pass: bool,
    pub is_reserved: bool,
    pub is_leaving: bool,
    pub was_moved_on_waitlist: bool,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Offer {
    pub id: u64,
    pub courier_id: String,
    pub jobs: Vec<String>,
    pub state: u8,
    pub area_id: Option<String>,
    pub allocations: Vec<Allocation>,
    pub made_at: i64,
    pub deadline: i64,
    pub group: (u64, u64),
    pub remembered_until: Option<i64>,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    pub state: u8,
    pub courier_id: String,
    pub offer_id: u64,
    pub remembered_until: Option<i64>,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Counter {
    pub id: String,
    pub generation: u64,
    pub limit: u64,
    pub held: u64,
    pub confirmed: u64,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Allocation {
    pub counter_id: String,
    pub generation: u64,
    pub amount: u64,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Hold {
    pub id: String,
    pub state: u8,
    pub allocations: Vec<Allocation>,
    pub deadline: Option<i64>,
    pub remembered_until: Option<i64>,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Lease {
    pub name: String,
    pub holder: String,
    pub token: u64,
    pub deadline: i64,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Session {
    pub id: u128,
    pub confirmed: u64,
    pub outcomes: Vec<(u64, Encoded)>,
    pub remembered_until: i64,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Key {
    pub key: String,
    pub fingerprint: u128,
    pub reply: Encoded,
    pub remembered_until: i64,
}
