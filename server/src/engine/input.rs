//! What the log holds. An entry's payload is a [`Now`] and then any number of
//! [`Input`]s, in the encoding of the wire protocol. These types are part of storage format 1.

use std::io;

use borsh::{BorshDeserialize, BorshSerialize};
use hexrank_protocol::{BaseStatus, Command, Id, Timestamp};

use super::{AreaKey, Settings};
use crate::clock::{Now, Tick};

/// An entry's time, and its operations. The caller must stop at the first that cannot be read.
pub fn read_entry(
    mut payload: &[u8],
) -> io::Result<(Now, impl Iterator<Item = io::Result<Input>>)> {
    let now = Now::deserialize(&mut payload)?;
    let next_op = move || (!payload.is_empty()).then(|| Input::deserialize(&mut payload));
    Ok((now, std::iter::from_fn(next_op)))
}

#[derive(Debug, Clone, BorshSerialize, BorshDeserialize)]
pub enum Input {
    /// The server started. Its settings are logged because outcomes depend on them.
    Start(Box<Settings>),
    Report(Box<PingReport>),
    Silence(Box<Silence>),
    /// The courier has not pinged for a long time.
    Forget(Id),
    Call(Box<CommandCall>),
    /// The whole fleet has fallen silent, or has been heard from again.
    Outage(bool),
}

/// The part of a ping that is a decision.
#[derive(Debug, Clone, BorshSerialize, BorshDeserialize)]
pub struct PingReport {
    pub courier_id: Id,
    pub event_ts: Timestamp,
    pub event_id: Option<Id>,
    /// Only if it differs from the one reported before.
    pub status: Option<BaseStatus>,
    /// Only if they differ.
    pub tags: Option<Vec<Id>>,
    pub transitions: Transitions,
}

/// What the geofence proposes. The engine checks status and area again.
#[derive(Debug, Clone, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Transitions {
    /// Areas that the courier was removed from, and that it has now been outside.
    pub unbarred: Vec<AreaKey>,
    pub exit: Option<Exit>,
    pub entering: Option<Entering>,
}

#[derive(Debug, Clone, Copy, PartialEq, BorshSerialize, BorshDeserialize)]
pub enum Exit {
    /// The member went beyond the margin.
    Begin,
    /// The member came back in time.
    Return,
    /// The grace ran out.
    Leave,
}

#[derive(Debug, Clone, Copy, PartialEq, BorshSerialize, BorshDeserialize)]
pub enum Entering {
    Join(AreaKey),
    Restore(AreaKey),
}

/// The deadlines for a ping that a courier has missed.
#[derive(Debug, Clone, BorshSerialize, BorshDeserialize)]
pub struct Silence {
    pub courier_id: Id,
    /// The one for keeping its place in a queue.
    pub expired_at: Option<Tick>,
    /// The one for a courier with jobs.
    pub lost_at: Option<Tick>,
}

/// A command, with what makes it safe to retry.
#[derive(Debug, Clone, BorshSerialize, BorshDeserialize)]
pub struct CommandCall {
    pub session_request: Option<SessionRequest>,
    pub key: Option<String>,
    pub command: Command,
    pub findings: Option<Box<SearchResult>>,
    /// The writer has already put its search off for a round.
    #[borsh(skip)]
    pub has_waited: bool,
}

/// What the writer found out for a command that depends on positions.
#[derive(Debug, Clone, BorshSerialize, BorshDeserialize)]
pub struct SearchResult {
    /// The areas whose queues supply the pickup, best first.
    pub serving: Vec<AreaKey>,
    /// The head of one of those, or else the nearest couriers.
    pub candidates: Vec<Candidate>,
}

#[derive(Debug, Clone, BorshSerialize, BorshDeserialize)]
pub struct Candidate {
    pub courier_id: Id,
    /// If it is still this, the courier still matches the filter.
    pub version: u64,
    pub distance_m: Option<f64>,
    /// It was chosen for its turn, and not for its distance.
    pub is_from_queue: bool,
}

#[derive(Debug, Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct SessionRequest {
    pub session: u128,
    pub sequence: u64,
    /// The client needs no outcome below this sequence number any more.
    pub confirmed: u64,
}
