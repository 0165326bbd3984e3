//! The first message of each side, by which the two agree on a version.
//!
//! These messages are always in the encoding of version 1, since no other has been agreed yet.

use std::io;
use std::ops::RangeInclusive;

use borsh::{BorshDeserialize, BorshSerialize};

use super::WireError;
use crate::{Code, Id, Refusal, Token};

pub(super) const MAGIC: [u8; 4] = *b"HXRK";

/// A version of the protocol that this crate speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Version {
    /// Its fields and codes are fixed. It leaves out whatever has been added since.
    V1 = 1,
    /// Its structs take added fields, and a client passes over what it does not know.
    V2 = 2,
}

impl Version {
    /// The version that can express everything.
    pub const NEWEST: Self = Self::V2;
    /// Every version, for a [`Hello`] that lets the server choose.
    pub const ALL: RangeInclusive<Self> = Self::V1..=Self::NEWEST;

    /// The version with this number, if this crate speaks it.
    pub fn from_number(number: u16) -> Option<Self> {
        [Self::V1, Self::V2].into_iter().find(|version| version.number() == number)
    }

    /// The number that stands for this version in a handshake.
    pub const fn number(self) -> u16 {
        self as u16
    }
}

/// The client's first message.
#[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Hello {
    /// The oldest version that the client speaks.
    pub min_version: u16,
    /// The newest version that the client speaks.
    pub max_version: u16,
    /// A random number that the client keeps across reconnects, or 0 to go without safe retries.
    pub session: u128,
    /// The client's token, which a server that has tokens requires.
    pub token: Option<Token>,
    /// Whether a cluster's follower will do, though it answers only stale reads and `GetCluster`.
    pub any_node: bool,
    /// The fleet of every request. Without it, that is the token's only fleet or else `default`. A
    /// server that speaks only version 1 would ignore it, so do not offer that version with it.
    #[borsh(serialize_with = "write_trailing", deserialize_with = "read_trailing")]
    pub fleet: Option<Id>,
}

/// A field that was added at the end of a message takes no bytes while it has no value.
fn write_trailing(id: &Option<Id>, writer: &mut impl io::Write) -> io::Result<()> {
    if id.is_some() { id.serialize(writer) } else { Ok(()) }
}

fn read_trailing(reader: &mut impl io::Read) -> io::Result<Option<Id>> {
    let mut is_present = [0];
    match (reader.read(&mut is_present)?, is_present) {
        (1, [1]) => Id::deserialize_reader(reader).map(Some),
        _ => Ok(None),
    }
}

impl Hello {
    /// Offers version 1 alone, without a token.
    pub fn new(session: u128) -> Self {
        Self::offering(Version::V1..=Version::V1, session)
    }

    /// Offers these versions, without a token. The server picks the newest that it speaks.
    pub fn offering(versions: RangeInclusive<Version>, session: u128) -> Self {
        let (min_version, max_version) = (versions.start().number(), versions.end().number());
        Self { min_version, max_version, session, token: None, any_node: false, fleet: None }
    }

    /// The answer of a server that speaks version 1 alone, and has no other reason to refuse.
    pub fn welcome(&self) -> Welcome {
        self.welcome_among(Version::V1..=Version::V1)
    }

    /// The answer of a server that speaks these versions, and has no other reason to refuse.
    pub fn welcome_among(&self, versions: RangeInclusive<Version>) -> Welcome {
        let Self { min_version, max_version, .. } = *self;
        let (oldest, newest) = (versions.start().number(), versions.end().number());
        let version = newest.min(max_version);
        if version >= oldest.max(min_version) {
            return Welcome { version, refusal: None, node_id: 0, nodes: Vec::new() };
        }
        let message = format!(
            "the server speaks protocol versions {oldest} to {newest}, and the client {min_version} to {max_version}"
        );
        Welcome::refusing(Refusal::new(Code::Invalid, message))
    }
}

/// The server's first message.
#[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Welcome {
    /// The version that both will speak, or 0 if the server is closing the connection.
    pub version: u16,
    /// Why the server is closing the connection.
    pub refusal: Option<Refusal>,
    /// The server's id in its cluster, or 0 for a single server.
    pub node_id: u64,
    /// The addresses of a cluster's nodes, the leader's first if it is known. A single server has none.
    pub nodes: Vec<String>,
}

impl Welcome {
    /// Turns a client away.
    pub fn refusing(mut refusal: Refusal) -> Self {
        super::version1::adapt_refusal(&mut refusal);
        Self { version: 0, refusal: Some(refusal), node_id: 0, nodes: Vec::new() }
    }
}

/// Takes a [`Hello`] or a [`Welcome`] off the front of `input`, once all of it is there.
///
/// Fields that a later version adds at its end are skipped.
pub fn read_handshake<M: BorshDeserialize>(input: &mut &[u8]) -> Result<Option<M>, WireError> {
    if !input.iter().zip(MAGIC).all(|(byte, expected)| *byte == expected) {
        return Err(WireError::NotHexrank);
    }
    let Some(([.., low, high], rest)) = input.split_first_chunk::<6>() else { return Ok(None) };
    let len = usize::from(u16::from_le_bytes([*low, *high]));
    let Some((mut fields, rest)) = rest.split_at_checked(len) else { return Ok(None) };
    *input = rest;
    M::deserialize(&mut fields).map(Some).map_err(|_| WireError::BadLength)
}
