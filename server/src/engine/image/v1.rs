//! The state as a snapshot of format 1 holds it.
//!
//! It is a `u32` count and so many [`Courier`]s in borsh, and then an [`Image`] in rkyv. Couriers
//! are nearly all of a large state, and so are written and read one at a time, without a copy.
//!
//! rkyv has no schema evolution, so these types are frozen: a change of the state gets a `v2.rs`
//! and a conversion from this one. Fields that are `Wire` hold a value in version 1 of the wire
//! encoding, as the log does.

use borsh::{BorshDeserialize, BorshSerialize};
use hexrank_protocol::{BaseStatus, Id};
use rkyv::{Archive, Deserialize, Serialize};

pub type Wire = Vec<u8>;
pub type Turn = (u64, Vec<u64>);

#[derive(Archive, Serialize, Deserialize)]
pub struct Image {
    pub now: Wire,
    pub troubled_at: i64,
    pub freeze: Option<Freeze>,
    pub settings: Wire,
    pub tag_names: Vec<Option<String>>,
    /// For the couriers that have some, in their order.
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
    pub events: Vec<Wire>,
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
    pub by: Wire,
    pub since: i64,
    pub frozen_at: i64,
    pub deadline: Option<i64>,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct History {
    /// One after another.
    pub events: Wire,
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
    pub seat: Option<Seat>,
    pub barred_from: Vec<u64>,
    /// Each an area and a deadline.
    pub passes: Vec<(String, i64)>,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Block {
    pub author: String,
    pub reason: String,
    pub deadline: Option<i64>,
}

#[derive(Archive, Serialize, Deserialize)]
pub enum Seat {
    Taken { area: u64, is_waitlisted: bool, turn: Turn, leaving_since: Option<i64> },
    Kept { area: u64, member: Box<Member>, until: i64 },
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Area {
    pub key: u64,
    pub definition: Wire,
    pub status_by_hand: Option<u8>,
    pub resumed_at: i64,
    pub members: Vec<Member>,
    pub waitlist: Vec<Member>,
    pub last_number: u64,
    pub queue_version: u64,
    /// Each a time, and how many were ahead.
    pub departures: Vec<(i64, u32)>,
    pub history: History,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Member {
    pub turn: Turn,
    pub courier_id: String,
    pub joined_at: i64,
    pub tags: u64,
    pub cooling_until: i64,
    pub misses: u32,
    pub with_pass: bool,
    pub is_reserved: bool,
    pub is_leaving: bool,
    pub has_borrowed_turn: bool,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Offer {
    pub id: u64,
    pub courier_id: String,
    pub jobs: Vec<String>,
    pub state: u8,
    pub area_id: Option<String>,
    pub claims: Vec<Claim>,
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
pub struct Claim {
    pub counter_id: String,
    pub generation: u64,
    pub amount: u64,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Hold {
    pub id: String,
    pub state: u8,
    pub claims: Vec<Claim>,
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
    pub outcomes: Vec<(u64, Wire)>,
    pub remembered_until: i64,
}

#[derive(Archive, Serialize, Deserialize)]
pub struct Key {
    pub key: String,
    pub fingerprint: u128,
    pub reply: Wire,
    pub remembered_until: i64,
}
