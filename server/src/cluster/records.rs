//! openraft's values as they are stored and sent. These types are part of every storage format, and
//! stay as they are whatever openraft does with its own.

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, io};

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use hexrank_engine::storage::Format;
use hexrank_persistence::LogId;
use openraft::alias::{EntryOf, LeaderIdOf, LogIdOf, StoredMembershipOf, VoteOf};
use openraft::{EntryPayload, Membership, StoredMembership};

use super::Types;
use crate::storage::{BLANK, MEMBERS, decisions_format, decisions_kind};

pub type RaftEntry = EntryOf<Types>;
pub type RaftId = LogIdOf<Types>;
pub type Leader = LeaderIdOf<Types>;
pub type RaftVote = VoteOf<Types>;
pub type RaftMembers = StoredMembershipOf<Types>;

/// A round's entry, as a single server logs it.
#[derive(Clone)]
pub struct RoundEntry {
    pub format: Format,
    pub bytes: Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Vote {
    term: u64,
    node_id: u64,
    is_won: bool,
}

#[derive(BorshSerialize, BorshDeserialize)]
struct Nodes {
    /// During a change there are two sets of voters, and a majority of each must agree.
    voters: Vec<BTreeSet<u64>>,
    addresses: BTreeMap<u64, String>,
}

/// The nodes as of a snapshot, and the entry that set them.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct StoredMembers(Option<LogId>, Nodes);

#[derive(BorshSerialize, BorshDeserialize)]
pub struct StoredEntry {
    pub id: LogId,
    pub kind: u16,
    pub payload: Vec<u8>,
}

impl fmt::Display for RoundEntry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} bytes of decisions", self.bytes.len())
    }
}

impl fmt::Debug for RoundEntry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

pub fn our_id(id: RaftId) -> LogId {
    let mut ours = LogId::new(id.index);
    (ours.term, ours.leader) = (id.leader_id.term, id.leader_id.node_id);
    ours
}

pub fn raft_id(id: LogId) -> RaftId {
    RaftId::new(Leader { term: id.term, node_id: id.leader }, id.index)
}

impl From<RaftVote> for Vote {
    fn from(RaftVote { leader_id, committed }: RaftVote) -> Self {
        Self { term: leader_id.term, node_id: leader_id.node_id, is_won: committed }
    }
}

impl From<Vote> for RaftVote {
    fn from(Vote { term, node_id, is_won }: Vote) -> Self {
        Self { leader_id: Leader { term, node_id }, committed: is_won }
    }
}

impl Nodes {
    fn new(membership: &Membership<u64, String>) -> Self {
        let addresses = membership.nodes().map(|(node_id, address)| (*node_id, address.clone()));
        Self { voters: membership.get_joint_config().clone(), addresses: addresses.collect() }
    }

    fn into_raft(self) -> io::Result<Membership<u64, String>> {
        Membership::new(self.voters, self.addresses).map_err(io::Error::other)
    }
}

impl StoredMembers {
    pub fn new(members: &RaftMembers) -> Self {
        Self(members.log_id().map(our_id), Nodes::new(members.membership()))
    }

    pub fn into_raft(self) -> io::Result<RaftMembers> {
        Ok(StoredMembership::new(self.0.map(raft_id), self.1.into_raft()?))
    }
}

impl StoredEntry {
    pub fn new(entry: &RaftEntry) -> Self {
        let (kind, payload) = match &entry.payload {
            EntryPayload::Blank => (BLANK, Vec::new()),
            EntryPayload::Normal(round) => (decisions_kind(round.format), round.bytes.to_vec()),
            EntryPayload::Membership(membership) => (MEMBERS, encode(&Nodes::new(membership))),
        };
        Self { id: our_id(entry.log_id), kind, payload }
    }

    pub fn into_raft(self) -> io::Result<RaftEntry> {
        let payload = match self.kind {
            BLANK => EntryPayload::Blank,
            kind if let Some(format) = decisions_format(kind) => {
                EntryPayload::Normal(RoundEntry { format, bytes: self.payload.into() })
            }
            MEMBERS => {
                EntryPayload::Membership(borsh::from_slice::<Nodes>(&self.payload)?.into_raft()?)
            }
            kind => {
                return Err(io::Error::other(format!(
                    "this release cannot read entries of kind {kind}"
                )));
            }
        };
        Ok(RaftEntry { log_id: raft_id(self.id), payload })
    }
}

pub fn encode(value: &impl BorshSerialize) -> Vec<u8> {
    borsh::to_vec(value).expect("it holds no floats")
}
