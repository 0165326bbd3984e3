//! The bytes of a log segment. Numbers are little-endian, and checksums are CRC-32.
//!
//! ```text
//! segment   header | record... | zeros
//! header    "HXRKLOG\0" | u16 format | u16 0 | u64 first index | u64 file length | u64 salt | u32 crc
//! record    u32 kind | u64 next index | u32 body length | u32 body crc | u32 crc | body | padding to 8
//! body      entry...
//! entry     u16 format | u16 kind | u64 term | u64 leader | u64 index | u32 length | payload
//! ```
//!
//! A record's own checksum also covers the segment's salt and the record's offset, so neither a
//! payload that imitates a record nor a record in the wrong place can pass for one.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{FORMAT_VERSION, header};

pub(super) const SEGMENT_HEADER_LEN: usize = 40;
pub(super) const RECORD_HEADER_LEN: usize = 24;
pub(super) const ALIGNMENT: usize = 8;
const ENTRY_HEADER_LEN: usize = 32;
const MAGIC: [u8; 8] = *b"HXRKLOG\0";

/// One entry of the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, BorshSerialize)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// The format of the payload.
    pub format: u16,
    /// The kind of payload, in the caller's own numbering.
    pub kind: u16,
    /// The Raft term; 0 on a single node.
    pub term: u64,
    /// The Raft leader's node id; 0 on a single node.
    pub leader: u64,
    /// The entry's position in the log. Indexes count from 1 without gaps.
    pub index: u64,
    /// The bytes that the caller has logged.
    pub payload: &'a [u8],
}

impl<'a> Entry<'a> {
    /// An entry in the current format, as a single node writes it.
    pub fn new(index: u64, kind: u16, payload: &'a [u8]) -> Self {
        Self { format: FORMAT_VERSION, kind, term: 0, leader: 0, index, payload }
    }

    /// Takes an entry off the front of a record's body.
    pub(super) fn read(body: &mut &'a [u8]) -> Option<Self> {
        let (format, kind, term, leader, index, len): (_, _, _, _, _, u32) =
            BorshDeserialize::deserialize(body).ok()?;
        let payload = body.split_off(..len as usize)?;
        Some(Self { format, kind, term, leader, index, payload })
    }
}

#[derive(Debug, Clone, Copy, BorshSerialize, BorshDeserialize)]
pub(super) struct SegmentHeader {
    magic: [u8; 8],
    pub format: u16,
    reserved: u16,
    pub first_index: u64,
    pub file_len: u64,
    salt: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum RecordKind {
    /// Entries that were written and synced together.
    Batch = 1,
    /// Marks a clean stop, so that a bad record before it is damage and not a torn write.
    Seal = 2,
    /// The log goes on in a later segment, which must therefore exist.
    Continued = 3,
}

pub(super) struct Record<'a> {
    pub kind: RecordKind,
    /// The index that follows the record's entries.
    pub next_index: u64,
    /// The record's entries, or `None` if they are cut short or fail their checksum.
    pub body: Option<&'a [u8]>,
    /// The offset of the next record.
    pub end: usize,
}

impl SegmentHeader {
    pub fn new(first_index: u64) -> Self {
        Self {
            magic: MAGIC,
            format: FORMAT_VERSION,
            reserved: 0,
            first_index,
            file_len: 0,
            salt: rand::random(),
        }
    }

    pub fn to_bytes(self) -> Vec<u8> {
        header::encode(&self)
    }

    pub fn read(segment: &[u8]) -> Option<Self> {
        header::decode::<Self>(segment, SEGMENT_HEADER_LEN).filter(|header| header.magic == MAGIC)
    }

    /// Replaces `out` with the record that is to stand at `offset`.
    pub fn write_record(
        &self,
        out: &mut Vec<u8>,
        offset: usize,
        kind: RecordKind,
        next_index: u64,
        entries: &[Entry<'_>],
    ) {
        out.clear();
        out.resize(RECORD_HEADER_LEN, 0);
        for entry in entries {
            entry.serialize(out).expect("integers and bytes can always be written to memory");
        }
        let (header, body) = out.split_at_mut(RECORD_HEADER_LEN);
        let (fields, crc) = header.split_at_mut(RECORD_HEADER_LEN - size_of::<u32>());
        let values = (kind as u32, next_index, body.len() as u32, crc32fast::hash(body));
        values.serialize(&mut &mut *fields).expect("the fields fill the header exactly");
        crc.copy_from_slice(&self.checksum(offset, fields));
        out.resize(out.len().next_multiple_of(ALIGNMENT), 0);
    }

    /// Reads the record at `offset`, if a valid record header is there.
    pub fn read_record<'a>(&self, segment: &'a [u8], offset: usize) -> Option<Record<'a>> {
        let (header, rest) = segment.get(offset..)?.split_at_checked(RECORD_HEADER_LEN)?;
        let (fields, crc) = header.split_last_chunk()?;
        let (kind, next_index, len, body_crc): (u32, u64, u32, u32) =
            borsh::from_slice(fields).ok()?;
        let kinds = [RecordKind::Batch, RecordKind::Seal, RecordKind::Continued];
        let kind = kinds.into_iter().find(|known| *known as u32 == kind)?;
        (self.checksum(offset, fields) == *crc).then(|| Record {
            kind,
            next_index,
            body: rest.get(..len as usize).filter(|body| crc32fast::hash(body) == body_crc),
            end: (offset + RECORD_HEADER_LEN + len as usize).next_multiple_of(ALIGNMENT),
        })
    }

    fn checksum(&self, offset: usize, fields: &[u8]) -> [u8; 4] {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&self.salt.to_le_bytes());
        hasher.update(&(offset as u64).to_le_bytes());
        hasher.update(fields);
        hasher.finalize().to_le_bytes()
    }
}

/// The number of bytes that a record of these entries takes.
pub(super) fn record_len(entries: &[Entry<'_>]) -> usize {
    let body: usize = entries.iter().map(|entry| ENTRY_HEADER_LEN + entry.payload.len()).sum();
    (RECORD_HEADER_LEN + body).next_multiple_of(ALIGNMENT)
}
